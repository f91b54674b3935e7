"""The adjoint scheme: each node hands what it holds to the neighbours that its time came from, in given shares."""

import math
from typing import Any, NamedTuple

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import is_single, larger, like, present, within
from wavemake.traveltime.kernels import tile
from wavemake.traveltime.kernels.tile import (
    LAYER,
    PLANE,
    ROW,
    SIDE,
    THIN_LAYER,
    Corner,
    Layout,
    Triple,
    locate,
    slot,
    vote,
)

_Z = LAYER
_Y, _X, _SUPPLY, _RISING, _FALLING = (2 * LAYER - PLANE + n * THIN_LAYER for n in range(5))


class Flow(NamedTuple):
    values: Pointer
    layout: Layout
    supply: Pointer
    """What enters at each node. Its largest magnitude should be near 1."""
    shares: Pointer
    """(direction, node of the batch): positive towards the lower neighbour, negative towards the upper."""
    nodes: int
    anisotropy: int | None
    """Not None if there are shares for the two diagonals."""

    @staticmethod
    def scratch_size(anisotropic: bool) -> int:
        return (_FALLING if anisotropic else _SUPPLY) + PLANE + THIN_LAYER


@tile.describe_source.of(Flow)
def _describe_source(flow: Flow, source: int) -> int:
    return 0


@shared
def _load_shares(flow: Flow, scratch: Pointer, corner: Corner, described: int, z: int, y: int, x: int) -> None:
    (index, inside), at, zero = locate(flow.layout, corner, z, y, x), slot(z, y, x), like(scratch, 0)
    scratch[at] = flow.values[index] if inside else zero
    scratch[_Z + at] = flow.shares[index] if inside else zero
    if within(z, SIDE):
        scratch[_Y + at] = flow.shares[flow.nodes + index] if inside else zero
        scratch[_X + at] = flow.shares[2 * flow.nodes + index] if inside else zero
        if present(flow.anisotropy):
            scratch[_RISING + at] = flow.shares[3 * flow.nodes + index] if inside else zero
            scratch[_FALLING + at] = flow.shares[4 * flow.nodes + index] if inside else zero


tile.load_halo_node.of(Flow)(_load_shares)


@tile.load_node.of(Flow)
def _load_node(flow: Flow, scratch: Pointer, corner: Corner, described: int, z: int, y: int, x: int) -> None:
    _load_shares(flow, scratch, corner, described, z, y, x)
    index, inside = locate(flow.layout, corner, z, y, x)
    scratch[_SUPPLY + slot(z, y, x)] = flow.supply[index] if inside else like(scratch, 0)


@shared
def _gather(scratch: Pointer, at: int, layer: int, stride: int, sums: tuple[Any, Any]) -> tuple[Any, Any]:
    zero = like(scratch, 0)
    above = larger(scratch[layer + at + stride], zero) * scratch[at + stride]
    below = larger(-scratch[layer + at - stride], zero) * scratch[at - stride]
    return sums[0] + (above + below), sums[1] + (abs(above) + abs(below))


@tile.propose.of(Flow)
def _propose(flow: Flow, scratch: Pointer, described: int, at: int) -> tuple[Any, bool, Any, Any, Any]:
    supply, zero = scratch[_SUPPLY + at], like(scratch, 0)
    # The floor keeps the thin tails of a beam from being followed down to the smallest float.
    sums = supply, abs(supply) + like(scratch, 1e-4)
    sums = _gather(scratch, at, _X, 1, _gather(scratch, at, _Y, ROW, _gather(scratch, at, _Z, PLANE, sums)))
    if present(flow.anisotropy):
        sums = _gather(scratch, at, _FALLING, ROW - 1, _gather(scratch, at, _RISING, ROW + 1, sums))
    # Nodes that depend on each other could trade their last digits for ever.
    changed = abs(sums[0] - scratch[at]) > sums[1] * like(scratch, 1e-6 if is_single(scratch) else 1e-13)
    return sums[0], changed, vote(scratch[_Z + at], zero), vote(scratch[_Y + at], zero), vote(scratch[_X + at], zero)


@tile.news.of(Flow)
def _news(flow: Flow, scratch: Pointer, corner: Corner, described: int, near: Triple, far: Triple) -> Any:
    at = slot(near[0], near[1], near[2])
    step = slot(far[0], far[1], far[2]) - at
    stride = abs(step)
    layer = _Z if stride == PLANE else _Y if stride == ROW else _X if stride == 1 else _RISING
    share = scratch[(_FALLING if stride == ROW - 1 else layer) + at]
    return like(scratch, 0 if (share > 0 if step < 0 else share < 0) else math.inf)
