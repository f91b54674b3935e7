"""The Bragg scattering that reaches one pixel.

Along one ray, the fractional index H of a sample point is a fixed vector times the wavenumber. Spots with a
finite reach are summed by following that line through the lattice; the others by visiting every source.
"""

import math
from typing import Any, NamedTuple

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import add_to, larger, like, nearest, quick_exp, signed, smaller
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

BOUNDED, ROUND, SQUARE = range(3)
TALLY_NUMBERS = 4
RUNNING_NUMBERS = 3 + TALLY_NUMBERS
# Sums of multiples of this are exact, so the order in which threads add them cannot matter.
_TALLY_QUANTUM = 2.0**-26


class Lattice(NamedTuple):
    domains: Pointer
    """Each domain's a, b and c."""
    count: int
    """Of domains."""
    kind: int
    cells: tuple[float, float, float]
    fudge: float
    """ρ² is fudge × sum((cells × distance from the lattice point)²)."""
    decay: float
    reach: float
    """A BOUNDED spot is exp(-decay × ρ²) up to ρ² = reach, and 0 beyond."""
    dmin_A: float
    oversample: int
    scale: float
    tricubic: int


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
def pixel_photons(
    scene: Scene, culled: Any, pixel: tuple[int, int, int], share: Share, tally: Tally, running: Pointer
) -> float:
    """`culled` is None to visit every term. `tally` may be None; else `running` is scratch for it."""
    camera, sources, lattice, _ = scene
    total = 0.0
    for number in range(RUNNING_NUMBERS):
        running[number] = 0.0
    for sample in range(share.first_sample, lattice.oversample**2 * camera.layers, share.sample_step):
        direction, weight = look(camera, pixel, lattice.oversample, sample)
        for ray in range(sources.count):
            transfer = minus(direction, vector_at(sources.rays, ray * RAY_NUMBERS))
            start, stop = signed(sources.starts[ray]), signed(sources.starts[ray + 1])
            if lattice.dmin_A:
                limit = 1 / (lattice.dmin_A * math.sqrt(dot(transfer, transfer)))
                stop = first_above(sources.wavenumber, start, stop, limit)
            if start == stop:
                continue
            factor = lattice.scale * weight * polarisation(sources, ray, direction)
            domain = share.first_domain
            while domain < lattice.count:
                slope = times_matrix(lattice.domains, 9 * domain, transfer)
                if culled is None:
                    total += _every_term(scene, slope, start, stop, factor, direction, tally, running)
                else:
                    total += _terms_in_reach(scene, slope, start, stop, factor, direction, tally, running)
                domain += share.domain_step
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
def _terms_in_reach(
    scene: Scene, slope: Vector, start: int, stop: int, factor: float, direction: Vector, tally: Tally, running: Pointer
) -> float:
    _, sources, lattice, table = scene
    real, wavenumber = sources.weight, sources.wavenumber
    last_point = _nearest_point(scaled(slope, wavenumber[stop - 1]))
    heading = _in_cells(lattice, slope)
    curvature = dot(heading, heading) + 1e-200  # the direct beam has no slope
    reach = lattice.reach / lattice.fudge
    total = 0.0
    while start < stop:
        here = wavenumber[start]
        point = _nearest_point(scaled(slope, here))
        end = stop
        if _differ(point, last_point):  # only the nearest lattice point counts
            leaves = smaller(_leaves(slope[0], point[0]), _leaves(slope[1], point[1]))
            end = first_above(wavenumber, start + 1, stop, smaller(leaves, _leaves(slope[2], point[2])))
        # ρ² is a parabola in the wavenumber.
        away = _in_cells(lattice, minus(scaled(slope, here), point))
        approach = dot(away, heading)
        if (dot(away, away) - reach) * curvature < approach * approach:
            row = row_start(table, point)
            if row >= 0:
                flatness = 1 / curvature
                closest = here - approach * flatness
                miss = dot(away, away) - approach * approach * flatness
                half_width = math.sqrt(larger(reach - miss, 0.0) * flatness)
                decay = lattice.decay * lattice.fudge
                floor, rise = like(real, -decay * miss), like(real, -decay * curvature)
                intensity = like(real, 0)
                source = first_above(wavenumber, start, end, closest - half_width)
                while source < end and wavenumber[source] - closest < half_width:
                    gap = like(real, wavenumber[source] - closest)
                    amplitude = table.values[row + sources.channel[source]]
                    intensity += real[source] * amplitude * amplitude * quick_exp(floor + rise * gap * gap)
                    source += 1
                total += _count(tally, running, point, factor * intensity, direction)
        start = end
    return total


@shared
def _leaves(slope: float, index: float) -> float:
    """The wavenumber at which the line passes on to the next index."""
    return (abs(index) + 0.5) / abs(slope)


@shared
def _every_term(
    scene: Scene, slope: Vector, start: int, stop: int, factor: float, direction: Vector, tally: Tally, running: Pointer
) -> float:
    _, sources, lattice, table = scene
    real = sources.weight
    # An error in H is multiplied by the number of cells. So H is formed in float64 once, and stepped from there.
    middle = sources.wavenumber[(start + stop) >> 1]
    anchor = _nearest_point(scaled(slope, middle))
    base, along = _narrow(real, minus(scaled(slope, middle), anchor)), _narrow(real, slope)
    cells = _narrow(real, lattice.cells)
    moved = _narrow(real, (0.0, 0.0, 0.0))
    point, row = anchor, row_start(table, anchor)
    total, intensity = 0.0, like(real, 0)
    for source in range(start, stop):
        offset = step(base, along, like(real, sources.wavenumber[source] - middle))
        moves = _nearest_point(offset)
        if _differ(moves, moved):
            total += _count(tally, running, point, factor * intensity, direction)
            moved, intensity = moves, like(real, 0)
            point = step(anchor, moved, 1.0)
            row = row_start(table, point)
        offset = minus(offset, moves)
        if lattice.tricubic:
            amplitude = tricubic(table, point, offset, sources.channel[source])
        elif row >= 0:
            amplitude = table.values[row + sources.channel[source]]
        else:
            continue
        intensity += real[source] * amplitude * amplitude * _lattice_intensity(real, lattice, cells, offset)
    return total + _count(tally, running, point, factor * intensity, direction)


@shared
def _narrow(real: Pointer, a: Vector) -> Vector:
    return like(real, a[0]), like(real, a[1]), like(real, a[2])


@shared
def _lattice_intensity(real: Pointer, lattice: Lattice, cells: Vector, offset: Vector) -> Any:
    if lattice.kind == SQUARE:
        amplitude = square_amplitude(real, cells, offset)
        return amplitude * amplitude
    away = cells[0] * offset[0], cells[1] * offset[1], cells[2] * offset[2]
    rho_squared = like(real, lattice.fudge) * dot(away, away)
    if lattice.kind == ROUND:
        amplitude = round_amplitude(real, rho_squared)
        return amplitude * amplitude
    inside = rho_squared < like(real, lattice.reach)
    return quick_exp(like(real, -lattice.decay) * rho_squared) if inside else like(real, 0)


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
