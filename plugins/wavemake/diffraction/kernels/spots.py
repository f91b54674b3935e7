"""From a reflection's tallied photons to its place on the detector."""

import math

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.diffraction.kernels.bragg import TALLY_NUMBERS, Tally
from wavemake.diffraction.kernels.optics import PANEL_NUMBERS, Camera, cross, dot, vector_at

SPOT_NUMBERS = 5


@shared
def describe_spot(
    camera: Camera,
    sizes: Pointer,
    panels: int,
    tally: Tally,
    reflection: int,
    row: int,
    wholes: Pointer,
    reals: Pointer,
) -> None:
    """Fill a row with the reflection, panel, slow, fast and photons. `wholes` and `reals` are the same memory.

    The position is where the photons' mean direction meets the entrance face of the panel nearest to it.
    """
    direction = vector_at(tally.sums, TALLY_NUMBERS * reflection + 1)
    least_outside, best = math.inf, (-1, math.nan, math.nan)
    for panel in range(panels):
        at = panel * PANEL_NUMBERS
        origin = vector_at(camera.panels, at)
        fast_step, slow_step = vector_at(camera.panels, at + 3), vector_at(camera.panels, at + 6)
        if dot(direction, vector_at(camera.panels, at + 9)) > 0:
            scale = 1 / dot(direction, cross(slow_step, fast_step))
            slow = dot(direction, cross(fast_step, origin)) * scale
            fast = dot(direction, cross(origin, slow_step)) * scale
            outside = max(max(-slow, slow - sizes[2 * panel]), max(-fast, fast - sizes[2 * panel + 1]))
            if outside < least_outside:
                least_outside, best = outside, (panel, slow, fast)
    at = SPOT_NUMBERS * row
    wholes[at], wholes[at + 1] = reflection, best[0]
    reals[at + 2], reals[at + 3], reals[at + 4] = best[1], best[2], tally.sums[TALLY_NUMBERS * reflection]
