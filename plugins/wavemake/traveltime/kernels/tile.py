"""One tile of the block fast iterative method, held with a one-node halo in a small scratch array.

A visit loads the tile, then alternates two steps until no node can improve: a survey, in which nodes that can
improve vote for the direction that their wave comes from, and one Gauss-Seidel sweep in that direction.
Most tiles lie in one octant of the wave and need a single sweep. Neighbours that a change can reach are woken.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import int32, like, signed, smaller, within
from wavemake.traveltime.kernels.update import upwind_time

SIDE = 8
ROW = SIDE + 2
# One spare element per plane spreads a sweep's diagonal over the GPU's memory banks.
PLANE = ROW * ROW + 1
SCRATCH = PLANE * ROW
DIAGONALS = 3 * SIDE - 2
FACES = 6


class Field(NamedTuple):
    """A solve in progress. Triples are ordered (z, y, x)."""

    time: Pointer
    speed: Pointer
    shape: tuple[int, int, int]
    tiles: tuple[int, int, int]
    inverse_step: Any
    """1 over the smallest grid step."""
    weights: tuple[Any, Any, Any]
    """(smallest step / step)² on each axis."""


def tile_counts(shape: tuple[int, ...]) -> tuple[int, int, int]:
    nz, ny, nx = (-(-size // SIDE) for size in shape)
    return nz, ny, nx


def tiles_near(nodes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The tiles that hold these (z, y, x) nodes or one of their neighbours."""
    steps = np.concatenate([np.eye(3, dtype=int), -np.eye(3, dtype=int), [[0, 0, 0]]])
    near = np.clip(nodes[:, None] + steps, 0, np.array(shape) - 1).reshape(-1, 3) // SIDE
    return np.unique(np.ravel_multi_index(tuple(near.T), tile_counts(shape))).astype(np.int32)


@shared
def is_valid_speed(speed: Any) -> bool:
    return (speed >= 0) & (speed < math.inf)


@shared
def tile_corner(field: Field, tile: int) -> tuple[int, int, int]:
    rows, x = divmod(np.uint32(tile), np.uint32(field.tiles[2]))
    z, y = divmod(np.uint32(rows), np.uint32(field.tiles[1]))
    return signed(z) * SIDE, signed(y) * SIDE, signed(x) * SIDE


@shared
def slot(z: int, y: int, x: int) -> int:
    """Where a node of the tile, or of its halo at -1 and SIDE, lies in the scratch arrays."""
    return (z + 1) * PLANE + (y + 1) * ROW + x + 1


@shared
def node_index(field: Field, corner: tuple[int, int, int], z: int, y: int, x: int) -> int:
    """Where a node of the tile or its halo lies in the field; -1 outside the grid."""
    z, y, x = corner[0] + z, corner[1] + y, corner[2] + x
    nz, ny, nx = field.shape
    inside = within(z, nz) & within(y, ny) & within(x, nx)
    return (z * ny + y) * nx + x if inside else -1


@shared
def time_at(field: Field, index: int) -> Any:
    return field.time[index] if index >= 0 else like(field.time, math.inf)


@shared
def rate_at(field: Field, index: int) -> Any:
    return field.speed[index] * field.inverse_step if index >= 0 else like(field.time, 0)


@shared
def face_node(face: int, a: int, b: int, outward: int) -> tuple[int, int, int]:
    """Node (a, b) of a face, or with `outward` 1 the halo node beyond it. Faces go -z, +z, -y, +y, -x, +x."""
    depth = SIDE - 1 + outward if face & 1 else -outward
    if face < 2:
        return depth, a, b
    return (a, depth, b) if face < 4 else (a, b, depth)


@shared
def tile_beyond(field: Field, tile: int, face: int) -> int:
    stride = field.tiles[1] * field.tiles[2] if face < 2 else field.tiles[2] if face < 4 else 1
    return tile + stride if face & 1 else tile - stride


@shared
def load_halo(field: Field, corner: tuple[int, int, int], time: Pointer, face: int, a: int, b: int) -> None:
    z, y, x = face_node(face, a, b, 1)
    time[slot(z, y, x)] = time_at(field, node_index(field, corner, z, y, x))


@shared
def best_time(field: Field, time: Pointer, rate: Pointer, at: int) -> Any:
    arrivals = (
        smaller(time[at - PLANE], time[at + PLANE]),
        smaller(time[at - ROW], time[at + ROW]),
        smaller(time[at - 1], time[at + 1]),
    )
    return upwind_time(time, arrivals, rate[at], field.weights)


@shared
def survey(field: Field, time: Pointer, rate: Pointer, at: int) -> tuple[Any, Any, Any, Any]:
    """1 if the node can improve, then its vote on each axis: 1 for a sweep upwards, -1 for one downwards."""
    stale = int32(best_time(field, time, rate, at) < time[at])
    return (
        stale,
        _vote(time, at, PLANE) if stale else int32(0),
        _vote(time, at, ROW) if stale else int32(0),
        _vote(time, at, 1) if stale else int32(0),
    )


@shared
def _vote(time: Pointer, at: int, stride: int) -> Any:
    below, above = time[at - stride], time[at + stride]
    return int32(int32(below < above) - int32(above < below))


@shared
def relax(field: Field, time: Pointer, rate: Pointer, at: int) -> bool:
    old = time[at]
    new = smaller(best_time(field, time, rate, at), old)
    time[at] = new
    return new < old


@shared
def news_across(field: Field, corner: tuple[int, int, int], time: Pointer, face: int, a: int, b: int) -> Any:
    """A face node's time, if it has improved and is earlier than the node beyond; otherwise infinity.

    Call it before the tile is stored. No change is too small to pass on: ignored ones add up along a ray.
    """
    z, y, x = face_node(face, a, b, 0)
    far_z, far_y, far_x = face_node(face, a, b, 1)
    new = time[slot(z, y, x)]
    if (
        new < time[slot(far_z, far_y, far_x)]
        and node_index(field, corner, far_z, far_y, far_x) >= 0
        and new < field.time[node_index(field, corner, z, y, x)]
    ):
        return new
    return like(time, math.inf)
