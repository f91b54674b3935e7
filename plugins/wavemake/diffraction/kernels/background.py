"""Scattering by amorphous matter."""

import math
from typing import NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import int32, signed
from wavemake.diffraction.kernels.optics import (
    RAY_NUMBERS,
    Camera,
    Sources,
    dot,
    first_above,
    look,
    minus,
    polarisation,
    vector_at,
)


class Matter(NamedTuple):
    stol: Pointer
    """The table's values of sin(θ)/λ."""
    nodes: int
    pieces: Pointer
    """Four polynomial coefficients about the node before, for the range below, each interval, and the range above."""
    oversample: int
    scale: float
    points: int
    points_per_unit: float
    """With `points`: the grid of |direction - ray| on which each ray's sum over its sources is tabulated."""


@shared
def ray_intensity(sources: Sources, matter: Matter, ray: int, transfer: float) -> float:
    """The sum of weight × F|F| over a ray's sources, which depends on the scattering angle alone."""
    total = 0.0
    start, stop = sources.starts[ray], sources.starts[ray + 1]
    piece = 0
    for source in range(start, stop):
        stol = transfer * sources.wavenumber[source] / 2
        if piece < matter.nodes and matter.stol[piece] <= stol:
            piece = first_above(matter.stol, piece, matter.nodes, stol)
        t = stol - matter.stol[max(piece - 1, 0)]
        c0, c1, c2 = vector_at(matter.pieces, 4 * piece)
        amplitude = c0 + t * (c1 + t * (c2 + t * matter.pieces[4 * piece + 3]))
        total += sources.weight[source] * amplitude * abs(amplitude)
    return total


@shared
def tabulate(sources: Sources, matter: Matter, profile: Pointer, index: int) -> None:
    ray, point = divmod(np.uint32(index), np.uint32(matter.points))
    profile[index] = ray_intensity(sources, matter, signed(ray), point / matter.points_per_unit)


@shared
def background_photons(
    camera: Camera, sources: Sources, matter: Matter, profile: Pointer, pixel: tuple[int, int, int]
) -> float:
    """`profile` holds the tabulated sums, or is None to form them at each point."""
    total = 0.0
    for sample in range(matter.oversample**2 * camera.layers):
        direction, weight = look(camera, pixel, matter.oversample, sample)
        for ray in range(sources.n_rays):
            change = minus(direction, vector_at(sources.rays, ray * RAY_NUMBERS))
            transfer = math.sqrt(dot(change, change))
            if profile is None:
                intensity = ray_intensity(sources, matter, ray, transfer)
            else:
                place = transfer * matter.points_per_unit
                below = min(int32(place), matter.points - 2)
                low, high = profile[ray * matter.points + below], profile[ray * matter.points + below + 1]
                intensity = low + (high - low) * (place - below)
            total += weight * polarisation(sources, ray, direction) * intensity
    return total * matter.scale
