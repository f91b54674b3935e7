"""One tile of the block fast iterative method, held with a one-node halo in a small scratch array.

A visit loads the tile, then alternates two steps until no node can improve: a survey, in which nodes that can
improve vote for the direction that their wave comes from, and one Gauss-Seidel sweep in that direction.
Most tiles lie in one octant of the wave and need a single sweep. Neighbours that a change can reach are woken.

What is solved is a *scheme*: a named tuple with `values`, `layout` and `anisotropy` (None without diagonal
neighbours), a method `scratch_size`, and a body for each of the functions that `by_class` makes here.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import int32, like, present, signed, smaller, within
from wavemake.traveltime.kernels.dispatch import by_class

SIDE = 8
ROW = SIDE + 2
# One spare element per plane spreads a sweep's diagonal over the GPU's memory banks.
PLANE = ROW * ROW + 1
LAYER = PLANE * ROW
"""The scratch space of one quantity. The scheme's values come first."""
THIN_LAYER = PLANE * SIDE
"""The same without a halo above and below."""
FACES = 6
EDGES = 4

type Triple = tuple[int, int, int]
type Corner = tuple[int, int, int, int]
"""A tile's source, and its first node."""

describe_source = by_class()
"""(scheme, source): what the other functions need to know about a source."""
load_node = by_class()
"""(scheme, scratch, corner, described, z, y, x)"""
load_halo_node = by_class()
"""(scheme, scratch, corner, described, z, y, x)"""
propose = by_class()
"""(scheme, scratch, described, slot): a new value, whether to take it, and on each axis a `vote`."""
news = by_class()
"""(scheme, scratch, corner, described, near, far): when a changed node reaches one of the halo; or infinity."""


class Layout(NamedTuple):
    """One source's grid. Triples are ordered (z, y, x), and the sources of a batch follow each other."""

    shape: Triple
    tiles: Triple


def layout_of(shape: tuple[int, ...]) -> Layout:
    nz, ny, nx = map(int, shape)
    return Layout((nz, ny, nx), (-(-nz // SIDE), -(-ny // SIDE), -(-nx // SIDE)))


def tile_count(scheme: Any) -> int:
    """Of the whole batch."""
    return scheme.values.size // math.prod(scheme.layout.shape) * math.prod(scheme.layout.tiles)


def tiles_near(nodes: np.ndarray, layout: Layout) -> np.ndarray:
    """The tiles that hold these flat indices of a batch, or a neighbour of one."""
    sources = int(nodes.max()) // math.prod(layout.shape) + 1
    source, *indices = np.unravel_index(nodes, (sources, *layout.shape))
    z, y, x = (
        np.stack([np.maximum(index - 1, 0), np.minimum(index + 1, size - 1)]) // SIDE
        for index, size in zip(indices, layout.shape, strict=True)
    )
    nz, ny, nx = layout.tiles
    near = np.zeros(sources * nz * ny * nx, bool)
    near[((source * nz + z[:, None, None]) * ny + y[:, None]) * nx + x] = True
    return np.flatnonzero(near).astype(np.int32)


@shared
def tile_corner(layout: Layout, tile: int) -> Corner:
    rows, x = divmod(np.uint32(tile), np.uint32(layout.tiles[2]))
    planes, y = divmod(np.uint32(rows), np.uint32(layout.tiles[1]))
    source, z = divmod(np.uint32(planes), np.uint32(layout.tiles[0]))
    return signed(source), signed(z) * SIDE, signed(y) * SIDE, signed(x) * SIDE


@shared
def slot(z: int, y: int, x: int) -> int:
    """Where a node of the tile, or of its halo at -1 and SIDE, lies in a layer of the scratch array."""
    return (z + 1) * PLANE + (y + 1) * ROW + x + 1


@shared
def locate(layout: Layout, corner: Corner, z: int, y: int, x: int) -> tuple[int, bool]:
    """Where a node, counted from the corner, lies in the batch; and whether it is inside the grid."""
    z, y, x = corner[1] + z, corner[2] + y, corner[3] + x
    nz, ny, nx = layout.shape
    return ((corner[0] * nz + z) * ny + y) * nx + x, within(z, nz) & within(y, ny) & within(x, nx)


@shared
def side_count(scheme: Any) -> int:
    """Sides are the faces -z, +z, -y, +y, -x, +x, then the upright edges if diagonal neighbours count."""
    return FACES + EDGES if present(scheme.anisotropy) else FACES


@shared
def side_node(side: int, a: int, b: int, outward: int) -> Triple:
    """Node (a, b) of a side, or with `outward` 1 the halo node beyond it. An edge has only b = 0."""
    depth = SIDE - 1 + outward if side & 1 else -outward
    if side >= FACES:
        return a, SIDE - 1 + outward if side & 2 else -outward, depth
    if side < 2:
        return depth, a, b
    return (a, depth, b) if side < 4 else (a, b, depth)


@shared
def tile_beyond(layout: Layout, tile: int, side: int) -> int:
    _, rows, columns = layout.tiles
    if side >= FACES:
        return tile + (columns if side & 2 else -columns) + (1 if side & 1 else -1)
    stride = rows * columns if side < 2 else columns if side < 4 else 1
    return tile + stride if side & 1 else tile - stride


@shared
def load_halo(scheme: Any, scratch: Pointer, corner: Corner, described: Any, side: int, a: int, b: int) -> None:
    if side < FACES or b == 0:
        z, y, x = side_node(side, a, b, 1)
        load_halo_node(scheme, scratch, corner, described, z, y, x)


@shared
def survey(scheme: Any, scratch: Pointer, described: Any, at: int) -> tuple[Any, Any, Any, Any]:
    """1 if the node can improve, then its votes."""
    _, stale, z, y, x = propose(scheme, scratch, described, at)
    return int32(stale), z if stale else int32(0), y if stale else int32(0), x if stale else int32(0)


@shared
def vote(below: Any, above: Any) -> Any:
    """For a sweep that starts on the side with the smaller number."""
    return int32(int32(below < above) - int32(above < below))


@shared
def relax(scheme: Any, scratch: Pointer, described: Any, at: int) -> bool:
    old = scratch[at]
    new, better, _, _, _ = propose(scheme, scratch, described, at)
    scratch[at] = new if better else old
    return better


@shared
def news_across(scheme: Any, scratch: Pointer, corner: Corner, described: Any, side: int, a: int, b: int) -> Any:
    """When a change in a side's node reaches the tile beyond; infinity if it does not.

    Call it before the tile is stored. No change is too small to pass on: ignored ones add up along a ray.
    """
    earliest = like(scratch, math.inf)
    near, far = side_node(side, a, b, 0), side_node(side, a, b, 1)
    if side < FACES or b == 0:
        earliest = news(scheme, scratch, corner, described, near, far)
    if present(scheme.anisotropy) and 2 <= side < FACES:
        for shift in (-1, 1):
            if within(b + shift, SIDE):
                aslant = side_node(side, a, b + shift, 1)
                earliest = smaller(news(scheme, scratch, corner, described, near, aslant), earliest)
    if earliest < math.inf and locate(scheme.layout, corner, far[0], far[1], far[2])[1]:
        index, _ = locate(scheme.layout, corner, near[0], near[1], near[2])
        if scratch[slot(near[0], near[1], near[2])] != scheme.values[index]:
            return earliest
    return like(scratch, math.inf)


@shared
def store_node(scheme: Any, scratch: Pointer, corner: Corner, z: int, y: int, x: int) -> None:
    index, inside = locate(scheme.layout, corner, z, y, x)
    if inside:
        scheme.values[index] = scratch[slot(z, y, x)]
