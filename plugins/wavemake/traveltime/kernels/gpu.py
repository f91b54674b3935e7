"""GPU scheduling: rounds over lists of woken tiles that never leave the device.

Tiles are coloured so that neighbours differ, and rounds take the colours in turn. No tile is read while it is
written, so the result depends neither on timing nor on the batch. A block takes one tile, and each thread one column.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from wavemake.core.device import array_module
from wavemake.core.kernels.cuda import cuda, exchange, fetch_add
from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.launch import Arguments, gpu_kernel, multiprocessors
from wavemake.core.kernels.primitives import as_pointers, int32, present, signed, within
from wavemake.traveltime.kernels.defect import at_node
from wavemake.traveltime.kernels.front import origin_of
from wavemake.traveltime.kernels.plain import Plain, is_valid_speed
from wavemake.traveltime.kernels.points import at_point
from wavemake.traveltime.kernels.tile import (
    PLANE,
    SIDE,
    describe_source,
    load_halo,
    load_node,
    news_across,
    relax,
    side_count,
    slot,
    store_node,
    survey,
    tile_beyond,
    tile_corner,
    tile_count,
)

_BLOCKS_PER_MULTIPROCESSOR = 16
_ROUNDS_BETWEEN_CHECKS = 16
_RESET_PER_THREAD = 8
_HANDED_OUT = 8
_INVALID = 16
_COUNTERS = 17


class Queue(NamedTuple):
    tiles: Pointer
    """A list for each colour, interleaved."""
    due: Pointer
    """For each tile, the last round that it was listed for."""
    counters: Pointer
    """By round modulo 8: the length of its list, then how many tiles were handed out. Last, a flag for bad input."""


def spread(plain: Plain, seeds: np.ndarray, first_tiles: np.ndarray) -> Callable[[], bool]:
    """Fill the times from seeds at flat indices. Call the result to finish; it tells if the input was valid."""
    queue, nodes = _new_queue(plain), plain.values.size
    arguments = Arguments(plain, queue, seeds)
    _reset.launch(-(-nodes // (_reset.threads * _RESET_PER_THREAD)), arguments, nodes)
    _seed.launch(-(-seeds.size // _seed.threads), arguments, seeds.size)
    return _start(plain, queue, first_tiles)


def converge(scheme: Any, first_tiles: np.ndarray, rank: Any = None) -> None:
    """Take a scheme's values to their fixed point."""
    _start(scheme, _new_queue(scheme), first_tiles)()


def for_each_node(work: Any) -> None:
    nodes = work.front.values.size
    _each_node.launch(-(-nodes // _each_node.threads), Arguments(work), nodes)


def for_each_point(work: Any) -> None:
    if points := work.probe.points:
        _each_point.launch(-(-points // _each_point.threads), Arguments(work), points)


def _new_queue(scheme: Any) -> Queue:
    n_tiles = tile_count(scheme)
    memory = array_module("gpu").zeros(_COUNTERS + (1 + _colours(scheme)) * n_tiles, np.int32)
    return Queue(memory[_COUNTERS + n_tiles :], memory[_COUNTERS:], memory[:_COUNTERS])


def _start(scheme: Any, queue: Queue, first_tiles: np.ndarray) -> Callable[[], bool]:
    _wake.launch(-(-first_tiles.size // _wake.threads), Arguments(scheme, queue, first_tiles), first_tiles.size)
    arguments, colours = Arguments(scheme, queue), _colours(scheme)
    kernel = _visit_small_tiles if isinstance(scheme, Plain) else _visit_large_tiles
    blocks = min(tile_count(scheme) // 2 + 1, kernel.bounds[1] * multiprocessors())

    def queue_rounds(start: int, count: int) -> int:
        for round_number in range(start, start + count):
            kernel.launch(blocks, arguments, round_number)
        return start + count

    def finish(next_round: int) -> bool:
        while not (counters := queue.counters.get())[_INVALID]:
            if not any(counters[next_round + ahead & 7] for ahead in range(colours)):
                return True
            next_round = queue_rounds(next_round, _ROUNDS_BETWEEN_CHECKS)
        return False

    # A wave needs about this many rounds just to get from the middle to a corner.
    return partial(finish, queue_rounds(1, 2 + sum(scheme.layout.tiles) * colours // 4))


@shared
def _colours(scheme: Any) -> int:
    return 4 if present(scheme.anisotropy) else 2


@shared
def _enlist(scheme: Any, queue: Queue, tile: int, after: int) -> None:
    """For the next round of its colour."""
    _, z, y, x = tile_corner(scheme.layout, tile)
    colours = _colours(scheme)
    round_number = after + 1 + ((z + y + x * (colours // 2)) // SIDE - after & colours - 1)
    if exchange(queue.due, tile, round_number) != round_number:
        position = fetch_add(queue.counters, round_number & 7, 1)
        queue.tiles[colours * position + (round_number & colours - 1)] = tile


@gpu_kernel(threads=256)
def _reset(plain: Plain, queue: Queue, seeds: Pointer, nodes: int) -> None:
    first = cuda.blockIdx.x * _RESET_PER_THREAD * cuda.blockDim.x + cuda.threadIdx.x
    valid = True
    for turn in range(_RESET_PER_THREAD):
        valid &= is_valid_speed(plain.speed[min(first + turn * cuda.blockDim.x, nodes - 1)])
    for turn in range(_RESET_PER_THREAD):
        plain.values[min(first + turn * cuda.blockDim.x, nodes - 1)] = math.inf
    if not valid:
        queue.counters[_INVALID] = 1


@gpu_kernel(threads=64)
def _seed(plain: Plain, queue: Queue, seeds: Pointer, count: int) -> None:
    position = cuda.grid(1)
    if position < count:
        plain.values[seeds[position]] = 0
        if plain.speed[seeds[position]] == 0:
            queue.counters[_INVALID] = 1


@gpu_kernel(threads=64)
def _wake(scheme: Any, queue: Queue, tiles: Pointer, count: int) -> None:
    position = cuda.grid(1)
    if position < count and not queue.counters[_INVALID]:
        _enlist(scheme, queue, tiles[position], 0)


@gpu_kernel(threads=128)
def _each_node(work: Any, nodes: int) -> None:
    index = signed(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
    if index < nodes:
        nz, ny, nx = work.front.layout.shape
        rows, x = divmod(np.uint64(index), np.uint64(nx))
        planes, y = divmod(rows, np.uint64(ny))
        source, z = divmod(planes, np.uint64(nz))
        at_node(work, origin_of(work.front, signed(source)), (signed(source), signed(z), signed(y), signed(x)))


@gpu_kernel(threads=64)
def _each_point(work: Any, points: int) -> None:
    number = signed(cuda.blockIdx.x) * cuda.blockDim.x + cuda.threadIdx.x
    if number < points:
        at_point(work, number)


def _scratch(scheme: Any) -> Pointer:
    return cuda.shared.array(scheme.scratch_size(scheme.anisotropy is not None), scheme.values.dtype)


@overload(_scratch, target="cuda", strict=False, jit_options={"forceinline": True})
def _compiled_scratch(scheme: Any) -> Any:
    fields = dict(zip(scheme.fields, scheme.types, strict=True))
    size, dtype = scheme.instance_class.scratch_size(fields["anisotropy"] != types.none), fields["values"].dtype
    return lambda scheme: as_pointers(cuda.shared.array(size, dtype))


def _visit_tiles(scheme: Any, queue: Queue, round_number: int) -> None:
    scratch, ticket = _scratch(scheme), cuda.shared.array(1, np.int32)
    thread, colours = cuda.threadIdx.x, _colours(scheme)
    if cuda.grid(1) < 2:
        queue.counters[_HANDED_OUT * thread + (round_number + 4 & 7)] = 0
    position = np.int64(cuda.blockIdx.x)
    listed = queue.counters[round_number & 7]
    while position < listed:
        _visit(scheme, queue, queue.tiles[colours * position + (round_number & colours - 1)], round_number, scratch)
        if listed <= cuda.gridDim.x:
            return
        # Visits differ in length, so a block asks for its next tile when it is free.
        if thread == 0:
            ticket[0] = fetch_add(queue.counters, _HANDED_OUT + (round_number & 7), 1)
        cuda.syncthreads()
        position = cuda.gridDim.x + ticket[0]


_visit_small_tiles = gpu_kernel(threads=SIDE * SIDE, resident=_BLOCKS_PER_MULTIPROCESSOR)(_visit_tiles)
_visit_large_tiles = gpu_kernel(threads=SIDE * SIDE, resident=10)(_visit_tiles)


@shared
def _visit(scheme: Any, queue: Queue, tile: int, round_number: int, scratch: Pointer) -> None:
    y, x = cuda.threadIdx.x >> 3 & 7, cuda.threadIdx.x & 7
    corner = tile_corner(scheme.layout, tile)
    described = describe_source(scheme, corner[0])
    for z in range(SIDE):
        load_node(scheme, scratch, corner, described, z, y, x)
    for side in range(side_count(scheme)):
        load_halo(scheme, scratch, corner, described, side, y, x)
    cuda.syncthreads()
    if not _converge(scheme, scratch, described, y, x):
        return
    to_wake = 0
    for side in range(side_count(scheme)):
        to_wake |= (news_across(scheme, scratch, corner, described, side, y, x) < math.inf) << side
    wakes = False
    for side in range(side_count(scheme)):
        if cuda.syncthreads_or(int32(to_wake >> side & 1)) and cuda.threadIdx.x == side:
            wakes = True
    for z in range(SIDE):
        store_node(scheme, scratch, corner, z, y, x)
    if wakes:
        _enlist(scheme, queue, tile_beyond(scheme.layout, tile, cuda.threadIdx.x), round_number)


@shared
def _converge(scheme: Any, scratch: Pointer, described: Any, y: int, x: int) -> bool:
    """Returns whether any node improved."""
    improved = x_leads = False
    while True:
        stale = vote_z = vote_y = vote_x = int32(0)
        for z in range(SIDE):
            can_improve, for_z, for_y, for_x = survey(scheme, scratch, described, slot(z, y, x))
            stale = int32(stale | can_improve)
            vote_z, vote_y, vote_x = int32(vote_z + for_z), int32(vote_y + for_y), int32(vote_x + for_x)
        if not cuda.syncthreads_or(stale):
            return improved
        down_z, down_y, down_x = _downwards(vote_z), _downwards(vote_y), _downwards(vote_x)
        # Each column starts one step after the columns upwind of it.
        row, column = SIDE - 1 - y if down_y else y, SIDE - 1 - x if down_x else x
        delay, steps = row + column, 3 * SIDE - 2
        if present(scheme.anisotropy):  # diagonal neighbours must not share a step
            delay, steps, x_leads = delay + (column if x_leads else row), 4 * SIDE - 3, not x_leads
        at, step = slot(SIDE - 1 if down_z else 0, y, x), -PLANE if down_z else PLANE
        changed = False
        depth = int32(-delay)
        for _ in range(steps):
            if within(depth, SIDE):
                changed |= relax(scheme, scratch, described, at)
                at += step
            depth = int32(depth + 1)
            cuda.syncthreads()
        if not cuda.syncthreads_or(int32(changed)):  # the survey may round differently
            return improved
        improved = True


@shared
def _downwards(vote: int) -> bool:
    return cuda.syncthreads_count(int32(vote < 0)) > cuda.syncthreads_count(int32(vote > 0))
