"""The small tables that change with every shot. They are compiled too: in NumPy they took longer than a GPU's shot."""

import math

import numpy as np

from wavemake.core.kernels.jit import Pointer, cpu_kernel, shared
from wavemake.diffraction.kernels.optics import RAY_NUMBERS, Vector, cross, dot, minus, scaled, vector_at


@shared
def _unit(a: Vector) -> Vector:
    return scaled(a, 1 / math.sqrt(dot(a, a)))


@shared
def _put(numbers: Pointer, start: int, a: Vector) -> None:
    numbers[start], numbers[start + 1], numbers[start + 2] = a


@cpu_kernel
def ray_table(directions: Pointer, axis: Pointer) -> tuple[np.ndarray, Vector, float, float]:
    """Each ray's frame; their mean direction; the furthest that one is from it; the least sine of one to `axis`."""
    count = directions.size // 3
    rays = np.empty(count * RAY_NUMBERS)
    total, least_sine = (0.0, 0.0, 0.0), 1.0
    for ray in range(count):
        along = _unit(vector_at(directions, 3 * ray))
        across = cross(_unit(vector_at(axis, 0)), along)
        sine = math.sqrt(dot(across, across))
        least_sine = min(least_sine, sine) if sine == sine else 0.0
        _put(rays, ray * RAY_NUMBERS, along)
        _put(rays, ray * RAY_NUMBERS + 3, cross(along, _unit(across)))
        _put(rays, ray * RAY_NUMBERS + 6, _unit(across))
        total = minus(total, scaled(along, -1.0))
    mean = _unit(total) if dot(total, total) > 1e-12 else vector_at(rays, 0)
    divergence = 0.0
    for ray in range(count):
        gap = minus(vector_at(rays, ray * RAY_NUMBERS), mean)
        divergence = np.maximum(divergence, math.sqrt(dot(gap, gap)))  # keeps NaN
    return rays, mean, divergence, least_sine


@cpu_kernel
def lattice_bounds(
    mean_cell: Pointer, domains: Pointer, cells: Pointer, beam: Vector
) -> tuple[np.ndarray, float, float]:
    """An Envelope's numbers; the longest scattering vector per unit of ρ at fudge 1; the Envelope's tilt."""
    a, b, c = vector_at(mean_cell, 0), vector_at(mean_cell, 3), vector_at(mean_cell, 6)
    volume = dot(a, cross(b, c))
    reciprocal = scaled(cross(b, c), 1 / volume), scaled(cross(c, a), 1 / volume), scaled(cross(a, b), 1 / volume)
    numbers = np.empty(24)
    widest = 0.0
    for row, edge in enumerate((a, b, c)):
        _put(numbers, 3 * row, edge)
        _put(numbers, 9 + 3 * row, (reciprocal[0][row], reciprocal[1][row], reciprocal[2][row]))
        numbers[18 + row] = math.sqrt(dot(edge, edge))
        # Gershgorin's bound on the largest eigenvalue; exact for a rectangular cell.
        row_sum = 0.0
        for column in range(3):
            row_sum += abs(dot(reciprocal[row], reciprocal[column])) / (cells[row] * cells[column])
        widest = max(widest, row_sum)
    _put(numbers, 21, beam)
    tilt = 0.0
    for start in range(0, domains.size, 9):
        squares = 0.0
        for row in range(3):
            for column in range(3):
                along = domains[start + column], domains[start + 3 + column], domains[start + 6 + column]
                squares += (dot(vector_at(numbers, 9 + 3 * row), along) - (row == column)) ** 2
        tilt = max(tilt, math.sqrt(squares / 2))  # of a rotation less the identity, this is the spectral norm
    return numbers, math.sqrt(widest), tilt + 1e-5  # a rotation matrix may be rounded
