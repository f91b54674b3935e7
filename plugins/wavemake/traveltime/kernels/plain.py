"""The scheme for seeds on an isotropic Cartesian grid at first order: the update alone, on the times themselves."""

import math
from typing import Any, NamedTuple

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import like, smaller
from wavemake.traveltime.kernels import tile
from wavemake.traveltime.kernels.tile import LAYER, PLANE, ROW, Corner, Layout, Triple, locate, slot, vote
from wavemake.traveltime.kernels.update import upwind_time

_RATE = LAYER


class Plain(NamedTuple):
    values: Pointer
    layout: Layout
    speed: Pointer
    inverse_step: Any
    """1 over the smallest grid step."""
    weights: tuple[Any, Any, Any]
    """(smallest step / step)² on each axis."""
    anisotropy: None = None

    @staticmethod
    def scratch_size(_anisotropic: bool) -> int:
        return 2 * LAYER


@shared
def is_valid_speed(speed: Any) -> bool:
    return (speed >= 0) & (speed < math.inf)


@tile.describe_source.of(Plain)
def _describe_source(plain: Plain, source: int) -> int:
    return 0


@tile.load_halo_node.of(Plain)
def _load_time(plain: Plain, scratch: Pointer, corner: Corner, described: int, z: int, y: int, x: int) -> None:
    index, inside = locate(plain.layout, corner, z, y, x)
    scratch[slot(z, y, x)] = plain.values[index] if inside else like(scratch, math.inf)


@tile.load_node.of(Plain)
def _load_node(plain: Plain, scratch: Pointer, corner: Corner, described: int, z: int, y: int, x: int) -> None:
    index, inside = locate(plain.layout, corner, z, y, x)
    time = plain.values[index] if inside else like(scratch, math.inf)
    rate = plain.speed[index] * plain.inverse_step if inside else like(scratch, 0)
    scratch[slot(z, y, x)], scratch[_RATE + slot(z, y, x)] = time, rate


@tile.propose.of(Plain)
def _propose(plain: Plain, time: Pointer, described: int, at: int) -> tuple[Any, bool, Any, Any, Any]:
    z, y, x = (time[at - PLANE], time[at + PLANE]), (time[at - ROW], time[at + ROW]), (time[at - 1], time[at + 1])
    arrivals = smaller(z[0], z[1]), smaller(y[0], y[1]), smaller(x[0], x[1])
    new = upwind_time(time, arrivals, time[_RATE + at], plain.weights, (False, like(time, 0), like(time, 0)))
    return new, new < time[at], vote(z[0], z[1]), vote(y[0], y[1]), vote(x[0], x[1])


@tile.news.of(Plain)
def _news(plain: Plain, time: Pointer, corner: Corner, described: int, near: Triple, far: Triple) -> Any:
    new = time[slot(near[0], near[1], near[2])]
    return new if new < time[slot(far[0], far[1], far[2])] else like(time, math.inf)
