"""The Bragg scattering that reaches one pixel.

Along one ray, the fractional index H of a sample point is a fixed vector times the wavenumber. We follow that
line through the lattice, and for each lattice point sum the run of sources to which it is the nearest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import (
    add_in_any_order,
    add_to,
    advanced,
    int32,
    larger,
    like,
    nearest,
    present,
    quick_exp2,
    quick_sqrt,
)
from wavemake.diffraction.kernels.amplitudes import Amplitudes, box_index, row_start, tricubic
from wavemake.diffraction.kernels.optics import (
    RAY_NUMBERS,
    Camera,
    Sources,
    Vector,
    dot,
    first_above,
    look,
    minus,
    polarisation,
    scaled,
    step,
    times_matrix,
    vector_at,
)
from wavemake.diffraction.kernels.shapes import round_amplitude, square_amplitude

TALLY_NUMBERS = 4
RUNNING_NUMBERS = 3 + TALLY_NUMBERS
# Sums of multiples of this are exact, so the order in which threads add them cannot matter.
_TALLY_QUANTUM = 2.0**-26


class Lattice(NamedTuple):
    domains: Pointer
    """Each domain's a, b and c."""
    n_domains: int
    square: int | None
    round: int | None
    tricubic: int | None
    """These three are None when off, which compiles a kernel without them."""
    cells: tuple[float, float, float]
    real_cells: Vector
    """The same in the working precision."""
    fudge: float
    """ρ² is fudge × sum((cells × distance from the lattice point)²)."""
    decay: float
    reach: float
    """Any other spot is 2^(-decay × ρ²) up to ρ² = reach, and 0 beyond."""
    dmin_A: float
    oversample: int
    scale: float


class Scene(NamedTuple):
    camera: Camera
    sources: Sources
    lattice: Lattice
    table: Amplitudes


class Tally(NamedTuple):
    """For each reflection of a box of indices: its photons, and photons times their direction."""

    sums: Pointer
    first: tuple[int, int, int]
    shape: tuple[int, int, int]


class Share(NamedTuple):
    """The samples and domains of a pixel that one thread takes."""

    first_sample: int
    sample_step: int
    first_domain: int
    domain_step: int


@shared
def pixel_photons(scene: Scene, pixel: tuple[int, int, int], share: Share, tally: Tally, running: Pointer) -> float:
    """`tally` may be None; else `running` is scratch for it."""
    camera, sources, lattice, _ = scene
    total = 0.0
    for number in range(RUNNING_NUMBERS if present(tally) else 0):
        running[number] = 0.0
    for sample in range(share.first_sample, lattice.oversample**2 * camera.layers, share.sample_step):
        direction, weight = look(camera, pixel, lattice.oversample, sample)
        for ray in range(sources.n_rays):
            transfer = minus(direction, vector_at(sources.rays, ray * RAY_NUMBERS))
            start, stop = sources.starts[ray], sources.starts[ray + 1]
            if lattice.dmin_A:
                limit = 1 / (lattice.dmin_A * math.sqrt(dot(transfer, transfer)))
                stop = first_above(sources.wavenumber, start, stop, limit)
            if start == stop:
                continue
            factor = lattice.scale * weight * polarisation(sources, ray, direction)
            domain = int32(share.first_domain)
            while domain < int32(lattice.n_domains):
                slope = times_matrix(lattice.domains, 9 * domain, transfer)
                total += _follow(scene, slope, start, stop, factor, direction, tally, running)
                domain = int32(domain + share.domain_step)
    _flush(tally, running)
    return total


@shared
def _nearest_point(a: Vector) -> Vector:
    return nearest(a[0]), nearest(a[1]), nearest(a[2])


@shared
def _differ(a: Vector, b: Vector) -> bool:
    return (a[0] != b[0]) | (a[1] != b[1]) | (a[2] != b[2])


@shared
def _in_cells(lattice: Lattice, a: Vector) -> Vector:
    return lattice.cells[0] * a[0], lattice.cells[1] * a[1], lattice.cells[2] * a[2]


@shared
def _follow(
    scene: Scene, slope: Vector, start: int, stop: int, factor: float, direction: Vector, tally: Tally, running: Pointer
) -> float:
    lattice, wavenumber = scene.lattice, scene.sources.wavenumber
    last_point = _nearest_point(scaled(slope, wavenumber[stop - 1]))
    total = 0.0
    while start < stop:
        index = scaled(slope, wavenumber[start])
        point = _nearest_point(index)
        end = stop
        if _differ(point, last_point):
            end = first_above(wavenumber, int32(start + 1), stop, _leaving(slope, point))
        # An error in H is multiplied by the number of cells, so its distance from the point is formed in float64.
        if present(lattice.square) or present(lattice.round) or present(lattice.tricubic):
            intensity = _whole_run(scene, point, minus(index, point), slope, start, end)
        else:
            intensity = _run_in_reach(scene, point, minus(index, point), slope, start, end)
        total += _count(tally, running, point, factor * intensity, direction)
        start = end
    return total


@shared
def _leaving(slope: Vector, point: Vector) -> float:
    """The wavenumber at which another lattice point becomes the nearest."""
    distance, speed = abs(point[0]) + 0.5, abs(slope[0])
    for other_distance, other_speed in (abs(point[1]) + 0.5, abs(slope[1])), (abs(point[2]) + 0.5, abs(slope[2])):
        if other_distance * speed < distance * other_speed:
            distance, speed = other_distance, other_speed
    return distance / speed


@shared
def _run_in_reach(scene: Scene, point: Vector, offset: Vector, slope: Vector, start: int, end: int) -> Any:
    """ρ² is a parabola in the wavenumber, which gives the sources within a bounded spot without visiting others."""
    _, sources, lattice, table = scene
    real, wavenumber = sources.weight, sources.wavenumber
    away, heading = _in_cells(lattice, offset), _in_cells(lattice, slope)
    curvature = dot(heading, heading) + 1e-200  # the direct beam has no slope
    approach, reach = dot(away, heading), lattice.reach * (1 / lattice.fudge)
    intensity = like(real, 0)
    if (dot(away, away) - reach) * curvature >= approach * approach:
        return intensity
    row = row_start(table, point)
    if row < 0:
        return intensity
    flatness = 1 / curvature
    closest = wavenumber[start] - approach * flatness
    miss = dot(away, away) - approach * approach * flatness
    half_width = quick_sqrt(like(real, larger(reach - miss, 0.0) * flatness))
    decay = lattice.decay * lattice.fudge
    floor, rise = like(real, -decay * miss), like(real, -decay * curvature)
    if sources.spacing:
        before = closest - wavenumber[start]
        per_wavenumber, most = like(real, 1 / sources.spacing), int32(end - start)
        skipped = _terms_up_to((like(real, before) - half_width) * per_wavenumber, most)
        count = int32(_terms_up_to((like(real, before) + half_width) * per_wavenumber, most) - skipped)
        weights, channel = advanced(real, int32(start + skipped)), sources.channel[start]
        amplitudes = advanced(table.values, int32(row + channel + skipped * int32(sources.channel_step)))
        gaps = like(real, skipped * sources.spacing - before), like(real, sources.spacing)
        if sources.channel_step:  # two loops, each compiled for its own step
            return _even_run(weights, amplitudes, 1, count, gaps, floor, rise)
        return _even_run(weights, amplitudes, 0, count, gaps, floor, rise)
    # Both ends are found first, because a counted loop lets the loads of several terms overlap.
    if wavenumber[end - 1] > closest + half_width:
        end = first_above(wavenumber, start, end, closest + half_width)
    if wavenumber[start] <= closest - half_width:
        start = first_above(wavenumber, start, end, closest - half_width)
    source = int32(start)
    while source < int32(end):  # `range` costs a GPU five more instructions for each term
        gap = like(real, wavenumber[source] - closest)
        amplitude = table.values[int32(row + sources.channel[source])]
        intensity = add_in_any_order(intensity, _gaussian_term(real[source], amplitude, gap, floor, rise))
        source = int32(source + 1)
    return intensity


@shared
def _terms_up_to(position: Any, most: int) -> int:
    """How many of 0, 1, ... `most` - 1 are not above a position."""
    return int32(0) if position < 0 else most if position >= np.float32(most) else int32(int32(position) + 1)


@shared
def _even_run(
    weights: Pointer, amplitudes: Pointer, channel_step: int, count: int, gaps: tuple[Any, Any], floor: Any, rise: Any
) -> Any:
    """Needs no source's wavenumber or channel, which halves the loads. `gaps` has the first one, and their step."""
    intensity, turn, source = like(weights, 0), like(weights, 0), int32(0)
    while source < count:
        amplitude, gap = amplitudes[int32(source * channel_step)], gaps[0] + turn * gaps[1]
        intensity = add_in_any_order(intensity, _gaussian_term(weights[source], amplitude, gap, floor, rise))
        turn, source = add_in_any_order(turn, like(weights, 1)), int32(source + 1)
    return intensity


@shared
def _gaussian_term(weight: Any, amplitude: Any, gap: Any, floor: Any, rise: Any) -> Any:
    return weight * amplitude * amplitude * quick_exp2(floor + rise * gap * gap)


@shared
def _whole_run(scene: Scene, point: Vector, offset: Vector, slope: Vector, start: int, end: int) -> Any:
    _, sources, lattice, table = scene
    real, row = sources.weight, row_start(table, point)
    intensity = like(real, 0)
    if row < 0 and not present(lattice.tricubic):
        return intensity
    base, along, cells = _narrow(real, offset), _narrow(real, slope), lattice.real_cells
    source, first_wavenumber = int32(start), sources.wavenumber[start]
    while source < int32(end):
        here = step(base, along, like(real, sources.wavenumber[source] - first_wavenumber))
        if present(lattice.tricubic):
            amplitude = tricubic(table, point, here, sources.channel[source])
        else:
            amplitude = table.values[int32(row + sources.channel[source])]
        intensity += real[source] * amplitude * amplitude * _lattice_intensity(real, lattice, cells, here)
        source = int32(source + 1)
    return intensity


@shared
def _narrow(real: Pointer, a: Vector) -> Vector:
    return like(real, a[0]), like(real, a[1]), like(real, a[2])


@shared
def _lattice_intensity(real: Pointer, lattice: Lattice, cells: Vector, offset: Vector) -> Any:
    if present(lattice.square):
        amplitude = square_amplitude(real, cells, offset)
        return amplitude * amplitude
    away = cells[0] * offset[0], cells[1] * offset[1], cells[2] * offset[2]
    rho_squared = like(real, lattice.fudge) * dot(away, away)
    if present(lattice.round):
        amplitude = round_amplitude(real, rho_squared)
        return amplitude * amplitude
    inside = rho_squared < like(real, lattice.reach)
    return quick_exp2(like(real, -lattice.decay) * rho_squared) if inside else like(real, 0)


@shared
def _count(tally: Tally, running: Pointer, point: Vector, photons: float, direction: Vector) -> float:
    """Credit photons to a reflection. A pixel mostly sees one, so they gather in `running` until it changes."""
    if tally is not None:  # noqa: SIM102 (Numba prunes only a plain test for None)
        if photons:
            if _differ(point, vector_at(running, 0)):
                _flush(tally, running)
                running[0], running[1], running[2] = point
            running[3] += photons
            for axis in range(3):
                running[4 + axis] += photons * direction[axis]
    return photons


@shared
def _flush(tally: Tally, running: Pointer) -> None:
    if tally is not None:
        index = box_index(tally.first, tally.shape, vector_at(running, 0))
        worth_adding = index >= 0 and running[3] > _TALLY_QUANTUM / 2
        for number in range(TALLY_NUMBERS):
            if worth_adding:
                amount = nearest(running[3 + number] * (1 / _TALLY_QUANTUM)) * _TALLY_QUANTUM
                add_to(tally.sums, TALLY_NUMBERS * index + number, amount)
            running[3 + number] = 0.0
