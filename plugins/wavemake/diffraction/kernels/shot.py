"""The small tables that change with every shot. They are compiled too: in NumPy they took longer than a GPU's shot."""

import math

import numpy as np

from wavemake.core.kernels.jit import Pointer, cpu_kernel, shared
from wavemake.diffraction.kernels.optics import RAY_NUMBERS, Vector, cross, dot, minus, scaled, step, vector_at


@shared
def _unit(a: Vector) -> Vector:
    return scaled(a, 1 / math.sqrt(dot(a, a)))


@shared
def _put(numbers: Pointer, start: int, a: Vector) -> None:
    numbers[start], numbers[start + 1], numbers[start + 2] = a


@cpu_kernel
def arrange_sources(
    order: Pointer,
    directions: Pointer,
    wavelength: Pointer,
    weight: Pointer,
    channel: Pointer,
    axis: Pointer,
    channels: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, Vector, tuple[float, float, float, float], int]:
    """The sources that shine, from an `order` by direction and then wavenumber. `channels` is 0 if they play no part.

    Returns the arrays of `Sources`; the mean direction; the furthest that a ray is from it, the least sine of a ray
    to `axis`, and the range of wavenumbers; and the largest channel.
    """
    rays, starts = np.empty(min(order.size, directions.size // 3) * RAY_NUMBERS), np.empty(order.size + 1, np.int32)
    wavenumber, shares, chosen = np.empty(order.size), np.empty(order.size), np.empty(order.size, np.int32)
    count = n_rays = last_channel = 0
    previous, total = (math.nan, math.nan, math.nan), (0.0, 0.0, 0.0)
    least_sine, lowest, highest = 1.0, math.inf, 0.0
    for source in order:
        if weight[source] <= 0 or (channels and channel[source] < 0):
            continue
        direction = vector_at(directions, 3 * source if directions.size > 3 else 0)
        if direction[0] != previous[0] or direction[1] != previous[1] or direction[2] != previous[2]:
            along = _unit(direction)
            across = cross(_unit(vector_at(axis, 0)), along)
            sine = math.sqrt(dot(across, across))
            least_sine = min(least_sine, sine) if sine == sine else 0.0
            _put(rays, n_rays * RAY_NUMBERS, along)
            _put(rays, n_rays * RAY_NUMBERS + 3, cross(along, _unit(across)))
            _put(rays, n_rays * RAY_NUMBERS + 6, _unit(across))
            starts[n_rays], previous, total = count, direction, step(total, along, 1.0)
            n_rays += 1
        wavenumber[count], shares[count] = 1 / wavelength[source], weight[source]
        chosen[count] = channel[source] if channels > 1 else 0
        lowest, highest = min(lowest, wavenumber[count]), max(highest, wavenumber[count])
        last_channel = max(last_channel, chosen[count])
        count += 1
    starts[n_rays] = count
    mean = _unit(total) if dot(total, total) > 1e-12 else vector_at(rays, 0)
    divergence = 0.0
    for ray in range(n_rays):
        gap = minus(vector_at(rays, ray * RAY_NUMBERS), mean)
        divergence = np.maximum(divergence, math.sqrt(dot(gap, gap)))  # keeps NaN
    bounds = divergence, least_sine, lowest, highest
    rays, starts = rays[: n_rays * RAY_NUMBERS], starts[: n_rays + 1]
    return rays, starts, wavenumber[:count], shares[:count], chosen[:count], mean, bounds, last_channel


@cpu_kernel
def even_spacing(starts: Pointer, wavenumber: Pointer, channel: Pointer, channel_step: int) -> float:
    """`Sources.spacing`. Wavenumbers may differ from an even series only by their rounding."""
    last = starts[1] - 1
    spacing = (wavenumber[last] - wavenumber[0]) / max(last, 1)
    for ray in range(starts.size - 1):
        first = starts[ray]
        for turn in range(starts[ray + 1] - first):
            off_series = abs(wavenumber[first + turn] - wavenumber[first] - turn * spacing) > 1e-15 * wavenumber[first]
            if off_series or channel[first + turn] != channel[first] + turn * channel_step:
                return 0.0
    return spacing


@cpu_kernel
def arrange_domains(
    cell: Pointer, turns: Pointer, mean_cell: Pointer, cells: Pointer, beam: Vector
) -> tuple[np.ndarray, np.ndarray, float, float, float]:
    """The cell under each turn; an Envelope's numbers; the longest scattering vector per unit of ρ at fudge 1;
    the Envelope's tilt; and the furthest that a turn is from a rotation.
    """
    a, b, c = vector_at(mean_cell, 0), vector_at(mean_cell, 3), vector_at(mean_cell, 6)
    volume = dot(a, cross(b, c))
    reciprocal = scaled(cross(b, c), 1 / volume), scaled(cross(c, a), 1 / volume), scaled(cross(a, b), 1 / volume)
    numbers, domains = np.empty(24), np.empty(turns.size)
    widest = tilt = defect = 0.0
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
    for start in range(0, turns.size, 9):
        squares = 0.0
        for column in range(3):
            turned = vector_at(turns, start + 3 * column)
            along = dot(turned, vector_at(cell, 0)), dot(turned, vector_at(cell, 3)), dot(turned, vector_at(cell, 6))
            for row in range(3):
                domains[start + 3 * row + column] = along[row]
                squares += (dot(vector_at(numbers, 9 + 3 * row), along) - (row == column)) ** 2
                defect = max(defect, abs(dot(turned, vector_at(turns, start + 3 * row)) - (row == column)))
        tilt = max(tilt, math.sqrt(squares / 2))  # of a rotation less the identity, this is the spectral norm
    return domains, numbers, math.sqrt(widest), tilt + 2 * defect, defect
