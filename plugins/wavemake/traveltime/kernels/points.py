"""Fields between their nodes: reading them, and the transpose of that. All of it is work on one point, in float64.

T / d is interpolated, as it is smooth at the source. Its excess over the ceiling is interpolated as time.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import add_to, signed
from wavemake.traveltime.kernels.dispatch import by_class
from wavemake.traveltime.kernels.front import CEILING, Anisotropy, Front, origin_of, square_at
from wavemake.traveltime.kernels.tile import Triple, locate

TIME, SLOPE, HEADING, PLANES = 0, 1, 4, 7
"""What `Read` fills. The slope is by index, and the heading, in indices too, is where energy goes."""

type Vector = tuple[Any, Any, Any]

at_point = by_class()
"""(work, number): `work` has a `probe`."""


class Probe(NamedTuple):
    """Points, each in the field of its own source of the batch."""

    front: Front
    model_speed: Pointer
    source: Pointer
    indices: Pointer
    """(point, axis), fractional."""
    points: int


class Read(NamedTuple):
    probe: Probe
    planes: Pointer


class Scatter(NamedTuple):
    """Adds each point's pull times its derivatives. Sums of whole numbers do not depend on the order of their terms."""

    probe: Probe
    pull: Pointer
    by_value: Pointer
    by_slowness: Pointer


@shared
def place_of(probe: Probe, number: int) -> Vector:
    return probe.indices[3 * number], probe.indices[3 * number + 1], probe.indices[3 * number + 2]


@shared
def _along(at: Any, size: int, upper: int) -> tuple[int, Any, Any]:
    """On one axis: the lower or upper node of a cell, its linear weight, and the slope of that."""
    first = max(min(signed(at), size - 2), 0)
    part = at - first
    return min(first + upper, size - 1), part if upper else 1 - part, 2.0 * upper - 1


@shared
def _corner(front: Front, at: Vector, number: int) -> tuple[Triple, Any, Vector]:
    """One of the eight nodes around a point, its weight, and the slopes of that."""
    nz, ny, nx = front.layout.shape
    z, wz, sz = _along(at[0], nz, number >> 2)
    y, wy, sy = _along(at[1], ny, number >> 1 & 1)
    x, wx, sx = _along(at[2], nx, number & 1)
    return (z, y, x), wz * wy * wx, (sz * wy * wx, wz * sy * wx, wz * wy * sx)


@shared
def _flat(front: Front, source: int, node: Triple) -> int:
    return locate(front.layout, (source, 0, 0, 0), node[0], node[1], node[2])[0]


@shared
def distance_to(origin: Any, at: Vector) -> Any:
    return math.sqrt(square_at(origin, np.float64(at[0]), np.float64(at[1]), np.float64(at[2])))


@shared
def ratio_at(front: Front, source: int, origin: Any, node: Triple) -> Any:
    """T / d; infinite where no wave arrives."""
    return np.float64(front.values[_flat(front, source, node)]) + origin[11]


@shared
def _excess(probe: Probe, node: Triple, ratio: Any) -> Any:
    return ratio - CEILING / max(np.float64(probe.model_speed[_flat(probe.front, 0, node)]), 1e-30)


@shared
def sample(probe: Probe, source: int, at: Vector) -> tuple[Any, Vector, Any]:
    """The time, its slopes by index, and the weight of the corners that a wave reaches. The others take their mean."""
    front = probe.front
    origin = origin_of(front, source)
    distance = distance_to(origin, at)
    reached = mean = beyond = 0.0
    by_z = by_y = by_x = share_z = share_y = share_x = 0.0
    for number in range(8):
        node, weight, slopes = _corner(front, at, number)
        ratio = ratio_at(front, source, origin, node)
        if ratio < math.inf:
            reached, mean = reached + weight, mean + weight * ratio
            by_z, by_y, by_x = by_z + ratio * slopes[0], by_y + ratio * slopes[1], by_x + ratio * slopes[2]
            share_z, share_y, share_x = share_z + slopes[0], share_y + slopes[1], share_x + slopes[2]
            excess = _excess(probe, node, ratio)
            if excess > 0:
                beyond += weight * excess * (distance_to(origin, node) - distance)
    mean /= max(reached, 1e-300)
    z, y, x = at[0] - origin[0] - origin[3], at[1] - origin[1] - origin[4], at[2] - origin[2] - origin[5]
    outward = mean / max(distance, 1e-30)
    slope = (
        outward * origin[6] * z + distance * (by_z - mean * share_z),
        outward * (origin[7] * y + origin[9] * x / 2) + distance * (by_y - mean * share_y),
        outward * (origin[8] * x + origin[9] * y / 2) + distance * (by_x - mean * share_x),
    )
    return distance * mean + beyond / reached if reached > 0 else math.inf, slope, reached


@shared
def _doubled_terms(anisotropy: Anisotropy | None, index: int) -> Vector:
    if anisotropy is None:
        return 0.0, 0.0, 0.0
    two = np.float64(2)
    return two * anisotropy.xi[index], two * anisotropy.eta[index], two * anisotropy.zeta[index]


@shared
def heading(front: Front, at: Vector, slope: Vector) -> Vector:
    """Where energy goes, in indices, for these slopes of time."""
    north = east = xi = eta = zeta = 0.0
    for number in range(8):
        node, weight, _ = _corner(front, at, number)
        terms = _doubled_terms(front.anisotropy, _flat(front, 0, node))
        north += weight * front.north[node[0]]
        east += weight * front.east[node[0] * front.layout.shape[1] + node[1]]
        xi, eta, zeta = xi + weight * terms[0], eta + weight * terms[1], zeta + weight * terms[2]
    y, x = north * slope[1], east * slope[2]
    return (1 + zeta) * slope[0], north * ((1 - xi) * y + eta * x), east * ((1 + xi) * x + eta * y)


@at_point.of(Read)
def _read(work: Read, number: int) -> None:
    probe, at = work.probe, place_of(work.probe, number)
    time, slope, _ = sample(probe, probe.source[number], at)
    ahead = heading(probe.front, at, slope)
    work.planes[TIME * probe.points + number] = time
    for axis in range(3):
        work.planes[(SLOPE + axis) * probe.points + number] = slope[axis]
        work.planes[(HEADING + axis) * probe.points + number] = ahead[axis]


@at_point.of(Scatter)
def _scatter(work: Scatter, number: int) -> None:
    probe, front, at = work.probe, work.probe.front, place_of(work.probe, number)
    source = probe.source[number]
    origin, reached = origin_of(front, source), sample(probe, source, at)[2]
    distance = distance_to(origin, at)
    for corner in range(8):
        node, weight, _ = _corner(front, at, corner)
        ratio = ratio_at(front, source, origin, node)
        if ratio < math.inf and weight > 0:
            amount, lever = work.pull[number] * weight / reached, distance
            if _excess(probe, node, ratio) > 0:
                lever = distance_to(origin, node)
                add_to(work.by_slowness, _flat(front, 0, node), signed(CEILING * amount * (distance - lever)))
            add_to(work.by_value, _flat(front, source, node), signed(amount * lever))
