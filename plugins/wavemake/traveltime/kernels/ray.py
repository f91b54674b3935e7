"""A ray, from a point back to the source of its field.

It follows the gradient while that leads downhill, and else hops to the earliest node around it. Each hop ends earlier
than the last, so every ray ends.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import signed
from wavemake.traveltime.kernels.front import Front, origin_of
from wavemake.traveltime.kernels.points import Probe, Vector, at_point, distance_to, heading, place_of, ratio_at, sample
from wavemake.traveltime.kernels.tile import Triple

STEP_CELLS = 0.5


class Trace(NamedTuple):
    """Without `marks` it measures the rays. Run again, it takes the same steps and sets marks evenly along them."""

    probe: Probe
    lengths: Pointer
    """In cells. NaN for a point that no wave reaches."""
    rays: Pointer
    """(point, mark, axis), in fractional indices."""
    marks: int


@shared
def _stride(front: Front, at: Vector, slope: Vector) -> Vector:
    (nz, ny, nx), (z, y, x) = front.layout.shape, heading(front, at, slope)
    z, y, x = z if nz > 1 else 0.0, y if ny > 1 else 0.0, x if nx > 1 else 0.0
    scale = -STEP_CELLS / max(max(abs(z), abs(y)), max(abs(x), 1e-300))
    return scale * z, scale * y, scale * x


@shared
def _inside(at: Any, size: int) -> Any:
    return (at if at < size - 1 else np.float64(size - 1)) if at > 0 else np.float64(0)


@shared
def _moved(front: Front, at: Vector, step: Vector, part: Any) -> Vector:
    nz, ny, nx = front.layout.shape
    return _inside(at[0] + part * step[0], nz), _inside(at[1] + part * step[1], ny), _inside(at[2] + part * step[2], nx)


@shared
def _nearest_node(at: Vector) -> Triple:
    return signed(at[0] + 0.5), signed(at[1] + 0.5), signed(at[2] + 0.5)


@shared
def _earliest_around(front: Front, source: int, origin: Any, at: Vector) -> tuple[Vector, Any]:
    best, earliest = at, math.inf
    for number in range(27):
        node = _nearest_node(_moved(front, at, (number // 9 - 1, number // 3 % 3 - 1, number % 3 - 1), 1.0))
        time = distance_to(origin, node) * ratio_at(front, source, origin, node)
        if time < earliest:
            best, earliest = (np.float64(node[0]), np.float64(node[1]), np.float64(node[2])), time
    return best, earliest


@shared
def _mark(work: Trace, number: int, start: Vector, end: Vector, done: tuple[Any, int]) -> tuple[Any, int]:
    """Sets the marks on one straight piece. `done` is the length, and the number of marks, before it."""
    z, y, x = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    piece, mark = math.sqrt(z * z + y * y + x * x), done[1]
    while mark < work.marks - 1:
        rest = work.lengths[number] * mark / (work.marks - 1) - done[0]
        if rest > piece:
            break
        _set(work, number, mark, _moved(work.probe.front, start, (z, y, x), rest / max(piece, 1e-300)))
        mark += 1
    return done[0] + piece, mark


@shared
def _set(work: Trace, number: int, mark: int, at: Vector) -> None:
    for axis in range(3):
        work.rays[3 * (number * work.marks + mark) + axis] = at[axis]


@at_point.of(Trace)
def _trace(work: Trace, number: int) -> None:
    probe, front, at = work.probe, work.probe.front, place_of(work.probe, number)
    source = probe.source[number]
    origin = origin_of(front, source)
    goal = np.float64(origin[0]) + origin[3], np.float64(origin[1]) + origin[4], np.float64(origin[2]) + origin[5]
    time, slope, _ = sample(probe, source, at)
    if not time < math.inf:
        return
    is_point, last_hop, done = origin[10] == 0, math.inf, (0.0, signed(0))
    while not is_point or max(max(abs(at[0] - goal[0]), abs(at[1] - goal[1])), abs(at[2] - goal[2])) > 1:
        middle = _moved(front, at, _stride(front, at, slope), 0.5)
        step = _stride(front, middle, sample(probe, source, middle)[1])
        there = _moved(front, at, step, 1.0)
        wanted = time - 0.2 * abs(slope[0] * step[0] + slope[1] * step[1] + slope[2] * step[2]) - 1e-9 * time
        time, slope, _ = sample(probe, source, there)
        if not (time < wanted and ratio_at(front, source, origin, _nearest_node(there)) < math.inf):
            there, hop = _earliest_around(front, source, origin, at)
            if not hop < last_hop:
                break
            last_hop = hop
            time, slope, _ = sample(probe, source, there)
        done, at = _mark(work, number, at, there, done), there
    end = goal if is_point else at
    length, marked = _mark(work, number, at, end, done)
    work.lengths[number] = length
    for mark in range(marked, work.marks):
        _set(work, number, mark, end)
