"""The general scheme: factored sources, spherical grids and anisotropy, for a batch of sources.

Time is T = d (s0 + u). The distance d from the source takes the singularity; s0 is the slowness there, and the
unknown u is small and so keeps its digits. Seeds that are not points have d = 1 and s0 = 0.
Along a grid direction e, the upwind derivative of T over d is (1 + g)(s0 + u) - (s0 + u[x - e]), g = e·∇d / d.

That is accurate while T / d is near the local slowness. After a detour or a slow start it is far above, and its
truncation error would grow with T. So only `CEILING` × the local slowness is factored; the excess is differenced
as plain time.
"""

import math
from typing import Any, NamedTuple

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import (
    int32,
    is_single,
    larger,
    like,
    present,
    quick_divide,
    quick_sqrt,
    smaller,
    within,
)
from wavemake.traveltime.kernels import tile
from wavemake.traveltime.kernels.tile import LAYER, PLANE, ROW, THIN_LAYER, Corner, Layout, Triple, locate, slot, vote
from wavemake.traveltime.kernels.update import upwind_time

CEILING = 2
ORIGIN_NUMBERS = 12
_SQUARE = LAYER
_SPEED, _NORTH, _EAST, _DIAGONAL = (2 * LAYER - PLANE + n * THIN_LAYER for n in range(4))


class Anisotropy(NamedTuple):
    xi: Pointer
    eta: Pointer
    zeta: Pointer


class Front(NamedTuple):
    values: Pointer
    """u, for each source."""
    layout: Layout
    speed: Pointer
    """For each source. 0 at walls, and at nodes whose value is given."""
    origins: Pointer
    """For each source: nearest node (3), offset from it (3), d² as a form in indices (zz, yy, xx, yx, 1), and s0."""
    inverse_step: Any
    """1 over the vertical step."""
    north: Pointer
    """The vertical step over the northward one, by z."""
    east: Pointer
    """The vertical step over the eastward one, by (z, y)."""
    anisotropy: Anisotropy | None

    @staticmethod
    def scratch_size(anisotropic: bool) -> int:
        return (_DIAGONAL if anisotropic else _EAST) + PLANE + THIN_LAYER


@tile.describe_source.of(Front)
def origin_of(front: Front, source: int) -> tuple[Any, ...]:
    o, n = front.origins, source * ORIGIN_NUMBERS
    place = o[n], o[n + 1], o[n + 2], o[n + 3], o[n + 4], o[n + 5]
    return place + (o[n + 6], o[n + 7], o[n + 8], o[n + 9], o[n + 10], o[n + 11])  # noqa: RUF005


@shared
def square_at(origin: Any, z: Any, y: Any, x: Any) -> Any:
    """d² at fractional indices."""
    dz, dy, dx = z - origin[0] - origin[3], y - origin[1] - origin[4], x - origin[2] - origin[5]
    return (origin[6] * dz * dz + origin[7] * dy * dy + origin[10]) + (origin[8] * dx + origin[9] * dy) * dx


@shared
def square_distance(front: Front, origin: tuple[Any, ...], z: int, y: int, x: int) -> Any:
    return square_at(origin, like(front.values, int32(z)), like(front.values, int32(y)), like(front.values, int32(x)))


@shared
def weights_at(front: Front, anisotropy: Anisotropy | None, z: int, y: int, x: int) -> tuple[Any, Any, Any, Any]:
    """The tensor as non-negative terms along grid directions (Selling's decomposition), over the vertical term.

    Returns north, east, diagonal (negative for north-west), and the factor on vertical speed.
    """
    row = z * front.layout.shape[1] + y
    north, east, one = front.north[z], front.east[row], like(front.values, 1)
    if anisotropy is None:
        return north * north, east * east, like(front.values, 0), one
    node, two = row * front.layout.shape[2] + x, like(front.values, 2)
    xi, diagonal = two * anisotropy.xi[node], two * anisotropy.eta[node] * north * east
    gain = one + two * anisotropy.zeta[node]
    scale = quick_divide(one, gain)
    return (
        ((one - xi) * north * north - abs(diagonal)) * scale,
        ((one + xi) * east * east - abs(diagonal)) * scale,
        diagonal * scale,
        quick_sqrt(gain),
    )


@shared
def missing_diagonal(front: Front, origin: Any, z: int, y: int, x: int, rising: bool) -> Any:
    """(e·∇d / vertical step)² if the diagonal neighbour on the source's side is beyond a face, and else 0.

    Its term is then taken from the straight ray, which amounts to a higher speed. Without it, waves along a face lag.
    """
    (_, ny, nx), across = front.layout.shape, 1 if rising else -1
    if 0 < y < ny - 1 and 0 < x < nx - 1:
        return like(front.values, 0)
    change = square_distance(front, origin, z, y + 1, x + across) - square_distance(front, origin, z, y - 1, x - across)
    back = -1 if change > 0 else 1
    if within(y + back, ny) and within(x + back * across, nx):
        return like(front.values, 0)
    change *= like(front.values, 0.25) * front.inverse_step
    return quick_divide(change * change, larger(square_distance(front, origin, z, y, x), like(front.values, 1e-30)))


@shared
def face_gain(front: Front, missing: Any, weights: tuple[Any, Any, Any, Any]) -> Any:
    """The factor on speed that stands in for a missing diagonal term."""
    rest = like(front.values, 1) - missing * abs(weights[2]) * weights[3] * weights[3]
    return quick_divide(like(front.values, 1), quick_sqrt(larger(rest, like(front.values, 0.1))))


@shared
def one_sided(values: Pointer, behind: Any, g: Any, square_ratio: Any, s0: Any, ceiling: Any) -> tuple[Any, ...]:
    """The derivative from the neighbour `behind`, as factor × u - level; then the excess, and its part in the level."""
    one, zero = like(values, 1), like(values, 0)
    # Beside the source the far side would drop out, though a detour may arrive from there.
    g = larger(g, like(values, -0.5))
    level, excess, part = behind - g * s0, zero, zero
    if ceiling < behind < like(values, math.inf):
        excess, part = behind - ceiling, (one + g) * quick_sqrt(square_ratio) - one
        level += excess * part
    return one + g, level, excess, part


@shared
def _load_value(front: Front, scratch: Pointer, corner: Corner, origin: Any, z: int, y: int, x: int) -> None:
    index, inside = locate(front.layout, corner, z, y, x)
    scratch[slot(z, y, x)] = front.values[index] if inside else like(scratch, math.inf)
    scratch[_SQUARE + slot(z, y, x)] = square_distance(front, origin, corner[1] + z, corner[2] + y, corner[3] + x)


tile.load_halo_node.of(Front)(_load_value)


@tile.load_node.of(Front)
def _load_node(front: Front, scratch: Pointer, corner: Corner, origin: Any, z: int, y: int, x: int) -> None:
    _load_value(front, scratch, corner, origin, z, y, x)
    index, inside = locate(front.layout, corner, z, y, x)
    (nz, ny, nx), at = front.layout.shape, slot(z, y, x)
    z, y, x = min(corner[1] + z, nz - 1), min(corner[2] + y, ny - 1), min(corner[3] + x, nx - 1)
    north, east, diagonal, gain = weights = weights_at(front, front.anisotropy, z, y, x)
    if present(front.anisotropy):
        gain *= face_gain(front, missing_diagonal(front, origin, z, y, x, diagonal >= 0), weights)
        scratch[_DIAGONAL + at] = diagonal
    scratch[_SPEED + at] = front.speed[index] * gain if inside else like(scratch, 0)
    scratch[_NORTH + at], scratch[_EAST + at] = north, east


@shared
def _around(scratch: Pointer, at: int, stride: int) -> tuple[Any, Any, Any, Any]:
    return scratch[at - stride], scratch[at + stride], scratch[_SQUARE + at - stride], scratch[_SQUARE + at + stride]


@shared
def _term(scratch: Pointer, around: tuple[Any, Any, Any, Any], node: tuple[Any, ...]) -> tuple[Any, Any, Any]:
    """Along one direction: the arrival, the factor on the weight, and a vote."""
    u, inverse_square, s0, ceiling = node
    lower, upper, below, above = around
    g = like(scratch, 0.25) * (above - below) * inverse_square
    low = one_sided(scratch, lower, g, below * inverse_square, s0, ceiling)
    high = one_sided(scratch, upper, -g, above * inverse_square, s0, ceiling)
    # Any choice of side gives an upper bound. The steeper at the present value is exact once that has settled.
    guess = u if u < like(scratch, math.inf) else smaller(low[1], high[1])
    guess = smaller(guess, like(scratch, 1e30))
    from_low, from_high = low[1] - low[0] * guess, high[1] - high[0] * guess
    factor, level = (low[0], low[1]) if from_low < from_high else (high[0], high[1])
    return quick_divide(level, factor), factor * factor, vote(from_low, from_high)


@shared
def _diagonal_term(anisotropy: Anisotropy | None, scratch: Pointer, at: int, node: tuple[Any, ...]) -> Any:
    if anisotropy is None:
        return False, like(scratch, 0), like(scratch, 0)
    weight = scratch[_DIAGONAL + at]
    rising, falling = _around(scratch, at, ROW + 1), _around(scratch, at, ROW - 1)
    arrival, factor, _ = _term(scratch, rising if weight >= 0 else falling, node)
    return True, arrival if abs(weight) > like(scratch, 1e-12) else like(scratch, math.inf), factor * abs(weight)


@tile.propose.of(Front)
def _propose(front: Front, scratch: Pointer, origin: Any, at: int) -> tuple[Any, bool, Any, Any, Any]:
    u, square, speed, s0 = scratch[at], scratch[_SQUARE + at], scratch[_SPEED + at], origin[11]
    node = u, quick_divide(like(scratch, 1), square), s0, quick_divide(like(scratch, CEILING), speed) - s0
    z = _term(scratch, _around(scratch, at, PLANE), node)
    y = _term(scratch, _around(scratch, at, ROW), node)
    x = _term(scratch, _around(scratch, at, 1), node)
    new = upwind_time(
        scratch,
        (z[0], y[0], x[0]),
        speed * quick_sqrt(square) * front.inverse_step,
        (z[1], y[1] * scratch[_NORTH + at], x[1] * scratch[_EAST + at]),
        _diagonal_term(front.anisotropy, scratch, at, node),
    )
    # Nodes astride a ridge depend on each other. They stop well below the last digit of T.
    return new, new < u - s0 * like(scratch, 2e-8 if is_single(scratch) else 1e-15), z[2], y[2], x[2]


@tile.news.of(Front)
def _news(front: Front, scratch: Pointer, corner: Corner, origin: Any, near: Triple, far: Triple) -> Any:
    here, there = slot(near[0], near[1], near[2]), slot(far[0], far[1], far[2])
    ours, theirs = scratch[here] + origin[11], scratch[there] + origin[11]
    square, far_square = scratch[_SQUARE + here], scratch[_SQUARE + there]
    z, y, x = 2 * far[0] - near[0], 2 * far[1] - near[1], 2 * far[2] - near[2]
    further = square_distance(front, origin, corner[1] + z, corner[2] + y, corner[3] + x)
    # The far node's derivative lies between the wholly factored one and the plain one.
    growth = larger(like(scratch, 0.25) * (further - square), like(scratch, -0.5) * far_square)
    factored = ours * far_square < theirs * (far_square + growth)
    plain = ours * ours * square < theirs * theirs * far_square
    return ours * quick_sqrt(square) if factored | plain else like(scratch, math.inf)
