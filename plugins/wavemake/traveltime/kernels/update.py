"""The first-order upwind update of one node."""

from typing import Any

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import larger, like, quick_divide, quick_sqrt, smaller

# Stands in for an unreached neighbour, in crossing times of one cell: infinity would give 0 × inf below.
_FAR = 1e9


@shared
def upwind_time(
    time: Pointer, arrivals: tuple[Any, Any, Any], rate: Any, weights: tuple[Any, Any, Any], diagonal: Any
) -> Any:
    """Solve sum(weight × max(0, T - arrival)²) = 1 / rate² for T, in the precision of `time`.

    `arrivals` holds the earlier neighbour on each axis. `diagonal` is (whether there is one, arrival, weight).
    A wall (rate 0) or a node without reached neighbours gives infinity or NaN, and neither is ever an improvement.
    """
    zero, one, far = like(time, 0), like(time, 1), like(time, _FAR)
    wz, wy, wx = weights
    first = smaller(smaller(arrivals[0], arrivals[1]), arrivals[2])
    has_diagonal, aslant, wd = diagonal
    if has_diagonal:
        first = smaller(first, aslant)
    z = smaller((arrivals[0] - first) * rate, far)
    y = smaller((arrivals[1] - first) * rate, far)
    x = smaller((arrivals[2] - first) * rate, far)
    zy, zx, yx = (z - y) * abs(z - y), (z - x) * abs(z - x), (y - x) * abs(y - x)
    # A term takes part if the sum is still short of 1 at that term's own arrival. This needs no sorting.
    at_z = wy * larger(zy, zero) + wx * larger(zx, zero)
    at_y = wx * larger(yx, zero) - wz * smaller(zy, zero)
    at_x = -wz * smaller(zx, zero) - wy * smaller(yx, zero)
    if has_diagonal:
        d = smaller((aslant - first) * rate, far)
        dz, dy, dx = (d - z) * abs(d - z), (d - y) * abs(d - y), (d - x) * abs(d - x)
        at_z -= wd * smaller(dz, zero)
        at_y -= wd * smaller(dy, zero)
        at_x -= wd * smaller(dx, zero)
    az, ay, ax = wz if at_z < one else zero, wy if at_y < one else zero, wx if at_x < one else zero
    total, delay = az + ay + ax, az * z + ay * y + ax * x
    # Written in differences, the discriminant does not cancel when the weights are very unequal.
    discriminant = total - az * (ay * abs(zy) + ax * abs(zx)) - ay * ax * abs(yx)
    if has_diagonal:
        ad = wd if wz * larger(dz, zero) + wy * larger(dy, zero) + wx * larger(dx, zero) < one else zero
        total += ad
        delay += ad * d
        discriminant += ad * (one - az * abs(dz) - ay * abs(dy) - ax * abs(dx))
    return first + quick_divide(delay + quick_sqrt(larger(discriminant, zero)), total * rate)
