"""Higher orders by defect correction, and the derivatives that the adjoint needs. All of it is work on one node.

H is the slowness that a field of times implies. A first-order field is exact for the slowness s' that it was solved
with; higher-order differences find H instead. Solving again with s' + s - H removes the leading error, and is as
stable as first order. The differences may depart from first order by only a part of it, so H is continuous in
the times, and kinks in a front do little harm.
"""

import math
from typing import Any, NamedTuple

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import larger, like, present, quick_divide, quick_sqrt, smaller
from wavemake.traveltime.kernels.dispatch import by_class
from wavemake.traveltime.kernels.front import (
    CEILING,
    Front,
    face_gain,
    missing_diagonal,
    one_sided,
    square_distance,
    weights_at,
)
from wavemake.traveltime.kernels.tile import Corner, Triple, locate

SLOWEST, FASTEST = 1.5, 0.5
"""The bounds of s' over s."""
DIRECTIONS = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 1, 1), (0, 1, -1))
REACHES = (-2, -1, 1, 2)
H, BY_OWN, BY_SLOWNESS, BY_XI, BY_ETA, BY_NEIGHBOUR = range(6)
"""The planes that `Linearise` fills. The last is the first of one for each direction and reach."""

at_node = by_class()
"""(work, origin, node): `work` has a `front`, and `node` is (source, z, y, x)."""


class Stencil(NamedTuple):
    limit: Any
    """How far a difference may depart from the first-order one, as a part of it. 0 is first order."""
    central: Any
    """The share of the central second difference beside the upwind one: 0 for second order, 2/3 for third."""


class Correct(NamedTuple):
    """Renews `front.speed`."""

    front: Front
    stencil: Stencil
    model_speed: Pointer


class Linearise(NamedTuple):
    """H and its derivatives. All are 0 where nothing was solved."""

    front: Front
    stencil: Stencil
    planes: Pointer
    nodes: int


class Unfactor(NamedTuple):
    """Turns `front.values` into times."""

    front: Front


class Slope(NamedTuple):
    """A derivative of T over d, and how it changes with u here, 1 and 2 nodes behind, 1 ahead, and with the ceiling."""

    value: Any
    own: Any
    behind: Any
    further: Any
    ahead: Any
    ceiling: Any


@shared
def _sample(front: Front, origin: Any, node: Corner, e: Triple, reach: int) -> tuple[Any, Any]:
    """u and d² at a neighbour."""
    z, y, x = reach * e[0], reach * e[1], reach * e[2]
    index, inside = locate(front.layout, node, z, y, x)
    u = front.values[index] if inside else like(front.values, math.inf)
    return u, square_distance(front, origin, node[1] + z, node[2] + y, node[3] + x)


@shared
def _side(values: Pointer, stencil: Stencil, here: Any, ahead: Any, behind: Any, further: Any) -> Slope:
    u, square, inverse_square, s0, ceiling = here
    zero, half, one, two = like(values, 0), like(values, 0.5), like(values, 1), like(values, 2)
    g = like(values, 0.25) * (ahead[1] - behind[1]) * inverse_square
    factor, level, excess, part = one_sided(values, behind[0], g, behind[1] * inverse_square, s0, ceiling)
    first = larger(factor * u - level, zero)
    has_further, has_ahead = further[0] < like(values, math.inf), ahead[0] < like(values, math.inf)
    central = stencil.central if has_further else one if stencil.central > zero else zero
    central = half * central if has_ahead else zero
    upwind = half - central if has_further else zero
    change = upwind * ((u - behind[0]) - (behind[0] - further[0])) if has_further else zero
    change += central * ((ahead[0] - u) - (u - behind[0])) if has_ahead else zero
    bend = zero
    if excess > zero:  # the excess is a constant time, and so goes as 1 / d
        tiny = like(values, 1e-12) * square
        bend = (upwind - two * central) * quick_sqrt(behind[1] * inverse_square) + (central - two * upwind)
        bend += upwind * quick_sqrt(quick_divide(behind[1], larger(further[1], tiny)))
        bend += central * quick_sqrt(quick_divide(behind[1], larger(ahead[1], tiny)))
        change -= excess * bend
    if abs(change) < stencil.limit * first:
        by_behind = central - two * upwind - one - part - bend
        return Slope(first + change, factor + upwind - two * central, by_behind, upwind, central, part + bend)
    gain = one + (stencil.limit if change > zero else -stencil.limit)
    return Slope(gain * first, gain * factor, -gain * (one + part), zero, zero, gain * part)


@shared
def _slope(front: Front, stencil: Stencil, origin: Any, node: Corner, e: Triple, here: Any) -> tuple[Slope, bool]:
    """The steeper side along a direction, and whether that is the lower one."""
    below, above = _sample(front, origin, node, e, -1), _sample(front, origin, node, e, 1)
    low = _side(front.values, stencil, here, above, below, _sample(front, origin, node, e, -2))
    high = _side(front.values, stencil, here, below, above, _sample(front, origin, node, e, 2))
    return low if low.value > high.value else high, low.value > high.value


@shared
def _slopes(front: Front, stencil: Stencil, origin: Any, node: Corner) -> tuple[Any, ...]:
    """The sides along z, y, x and the diagonal; the weights; the factor on speed; H² over the sum of terms; and H."""
    values, (index, _) = front.values, locate(front.layout, node, 0, 0, 0)
    weights = weights_at(front, front.anisotropy, node[1], node[2], node[3])
    square, s0 = square_distance(front, origin, node[1], node[2], node[3]), origin[11]
    gain = weights[3]
    if present(front.anisotropy):
        gain *= face_gain(front, missing_diagonal(front, origin, node[1], node[2], node[3], weights[2] >= 0), weights)
    ceiling = quick_divide(like(values, CEILING), front.speed[index] * gain) - s0
    here = values[index], square, quick_divide(like(values, 1), square), s0, ceiling
    z = _slope(front, stencil, origin, node, (1, 0, 0), here)
    y = _slope(front, stencil, origin, node, (0, 1, 0), here)
    diagonal = x = _slope(front, stencil, origin, node, (0, 0, 1), here)
    total = z[0].value * z[0].value + weights[0] * y[0].value * y[0].value + weights[1] * x[0].value * x[0].value
    if present(front.anisotropy):
        diagonal = _slope(front, stencil, origin, node, (0, 1, 1 if weights[2] >= 0 else -1), here)
        total += abs(weights[2]) * diagonal[0].value * diagonal[0].value
    scale = square * (gain * front.inverse_step) * (gain * front.inverse_step)
    return (z, y, x, diagonal), weights, gain, scale, quick_sqrt(scale * total)


@at_node.of(Correct)
def _correct(work: Correct, origin: Any, node: Corner) -> None:
    front, values = work.front, work.front.values
    index, _ = locate(front.layout, node, 0, 0, 0)
    used, true = front.speed[index], work.model_speed[locate(front.layout, (0, 0, 0, 0), node[1], node[2], node[3])[0]]
    implied = _slopes(front, work.stencil, origin, node)[4]
    ratio = like(values, 1) + (quick_divide(like(values, 1), used) - implied) * true
    renewed = true / smaller(larger(ratio, like(values, FASTEST)), like(values, SLOWEST))
    front.speed[index] = renewed if (used > 0) & (values[index] < like(values, math.inf)) else used


@shared
def _write_neighbours(work: Linearise, index: int, direction: int, side: tuple[Slope, bool], pull: Any) -> None:
    (slope, low), zero = side, like(work.planes, 0)
    first = (BY_NEIGHBOUR + 4 * direction) * work.nodes + index
    work.planes[first] = pull * slope.further if low else zero
    work.planes[first + work.nodes] = pull * (slope.behind if low else slope.ahead)
    work.planes[first + 2 * work.nodes] = pull * (slope.ahead if low else slope.behind)
    work.planes[first + 3 * work.nodes] = zero if low else pull * slope.further


@at_node.of(Linearise)
def _linearise(work: Linearise, origin: Any, node: Corner) -> None:
    front, planes, nodes = work.front, work.planes, work.nodes
    index, _ = locate(front.layout, node, 0, 0, 0)
    (z, y, x, d), weights, gain, scale, implied = _slopes(front, work.stencil, origin, node)
    if not (front.speed[index] > 0 and 0 < implied < math.inf):
        for plane in range(BY_NEIGHBOUR + (20 if present(front.anisotropy) else 12)):
            planes[plane * nodes + index] = 0
        return
    scale = quick_divide(scale, implied)
    pz, py, px = scale * z[0].value, scale * weights[0] * y[0].value, scale * weights[1] * x[0].value
    pd, zero = scale * abs(weights[2]) * d[0].value, like(planes, 0)
    by_ceiling = pz * z[0].ceiling + py * y[0].ceiling + px * x[0].ceiling + pd * d[0].ceiling
    planes[H * nodes + index] = implied
    planes[BY_OWN * nodes + index] = pz * z[0].own + py * y[0].own + px * x[0].own + pd * d[0].own
    planes[BY_SLOWNESS * nodes + index] = by_slowness = by_ceiling * quick_divide(like(planes, CEILING), gain)
    _write_neighbours(work, index, 0, z, pz)
    _write_neighbours(work, index, 1, y, py)
    _write_neighbours(work, index, 2, x, px)
    if present(front.anisotropy):
        _write_neighbours(work, index, 3, d, pd if weights[2] >= 0 else zero)
        _write_neighbours(work, index, 4, d, zero if weights[2] >= 0 else pd)
        north, east = front.north[node[1]], front.east[node[1] * front.layout.shape[1] + node[2]]
        yy, xx, dd = y[0].value * y[0].value, x[0].value * x[0].value, d[0].value * d[0].value
        scale = quick_divide(scale, weights[3] * weights[3])
        planes[BY_XI * nodes + index] = scale * (east * east * xx - north * north * yy)
        missing = missing_diagonal(front, origin, node[1], node[2], node[3], weights[2] >= 0)
        boost = quick_divide(gain * gain, weights[3] * weights[3])
        at_face = missing * boost * (implied - quick_divide(by_slowness, front.speed[index]))
        by_size = north * east * (scale * (dd - yy - xx) + at_face)
        planes[BY_ETA * nodes + index] = by_size if weights[2] >= 0 else -by_size


@at_node.of(Unfactor)
def _unfactor(work: Unfactor, origin: Any, node: Corner) -> None:
    front = work.front
    index, _ = locate(front.layout, node, 0, 0, 0)
    u, square = front.values[index], square_distance(front, origin, node[1], node[2], node[3])
    front.values[index] = math.sqrt(square) * (origin[11] + u) if u < like(front.values, math.inf) else u
