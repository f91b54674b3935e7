"""The first-order upwind update of one node."""

from typing import Any

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import larger, like, quick_divide, quick_sqrt, smaller

# Stands in for an unreached neighbour, in crossing times of one cell: infinity would give 0 × inf below.
_FAR = 1e9


@shared
def upwind_time(time: Pointer, arrivals: tuple[Any, Any, Any], rate: Any, weights: tuple[Any, Any, Any]) -> Any:
    """Solve sum(weight × max(0, T - arrival)²) = 1 / rate² for T, in the precision of `time`.

    `arrivals` holds the earlier neighbour on each axis and `rate` is speed over the smallest grid step.
    A wall (rate 0) or a node without reached neighbours gives infinity or NaN, and neither is ever an improvement.
    """
    zero, one, far = like(time, 0), like(time, 1), like(time, _FAR)
    wz, wy, wx = weights
    first = smaller(smaller(arrivals[0], arrivals[1]), arrivals[2])
    z = smaller((arrivals[0] - first) * rate, far)
    y = smaller((arrivals[1] - first) * rate, far)
    x = smaller((arrivals[2] - first) * rate, far)
    zy, zx, yx = (z - y) * abs(z - y), (z - x) * abs(z - x), (y - x) * abs(y - x)
    # An axis takes part if the sum is still short of 1 at that axis's own arrival. This needs no sorting.
    az = wz if wy * larger(zy, zero) + wx * larger(zx, zero) < one else zero
    ay = wy if wx * larger(yx, zero) - wz * smaller(zy, zero) < one else zero
    ax = wx if wz * smaller(zx, zero) + wy * smaller(yx, zero) > -one else zero
    total = az + ay + ax
    # Written in differences, the discriminant does not cancel when the weights are very unequal.
    discriminant = total - az * (ay * abs(zy) + ax * abs(zx)) - ay * ax * abs(yx)
    delay = az * z + ay * y + ax * x + quick_sqrt(larger(discriminant, zero))
    return first + quick_divide(delay, total * rate)
