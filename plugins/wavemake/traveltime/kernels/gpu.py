"""GPU scheduling: rounds over a list of woken tiles that never leaves the device.

Rounds alternate between the two colours of a checkerboard of tiles. No tile is read while it is written,
so the result does not depend on timing. A block takes one tile, and each thread one column of it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from wavemake.core.device import array_module
from wavemake.core.kernels.cuda import cuda, exchange, fetch_add
from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.launch import Arguments, gpu_kernel, multiprocessors
from wavemake.core.kernels.primitives import as_pointers, int32, within
from wavemake.traveltime.kernels.tile import (
    DIAGONALS,
    FACES,
    PLANE,
    SCRATCH,
    SIDE,
    Field,
    is_valid_speed,
    load_halo,
    news_across,
    node_index,
    rate_at,
    relax,
    slot,
    survey,
    tile_beyond,
    tile_corner,
    time_at,
)

_BLOCKS_PER_MULTIPROCESSOR = 16
_ROUNDS_BETWEEN_CHECKS = 16
_RESET_PER_THREAD = 8
_INVALID = 8
_COUNTERS = 9


class Queue(NamedTuple):
    tiles: Pointer
    """Two lists, one for even rounds and one for odd, interleaved."""
    due: Pointer
    """For each tile, the last round that it was listed for."""
    counters: Pointer
    """By round modulo 4: the length of its list, then how many tiles were handed out. Last, a flag for bad input."""


def solve(field: Field, seeds: np.ndarray, first_tiles: np.ndarray) -> Callable[[], bool]:
    """Fill `field.time` from seeds at flat indices. Call the result to finish; it tells if the input was valid."""
    n_tiles = math.prod(field.tiles)
    memory = array_module("gpu").zeros(_COUNTERS + 2 * n_tiles + 2, np.int32)
    queue = Queue(memory[_COUNTERS + n_tiles :], memory[_COUNTERS:], memory[:_COUNTERS])
    arguments = Arguments(field, queue)
    blocks = min(n_tiles // 2 + 1, _BLOCKS_PER_MULTIPROCESSOR * multiprocessors())
    _reset.launch(-(-field.time.size // (_reset.threads * _RESET_PER_THREAD)), arguments, field.time.size)
    _seed.launch(
        -(-max(seeds.size, first_tiles.size) // _seed.threads),
        Arguments(field, queue, seeds, first_tiles),
        seeds.size,
        first_tiles.size,
    )

    def queue_rounds(start: int, count: int) -> int:
        for round_number in range(start, start + count):
            _visit_tiles.launch(blocks, arguments, round_number)
        return start + count

    def finish(next_round: int) -> bool:
        while not (counters := queue.counters.get())[_INVALID] and counters[next_round & 3]:
            next_round = queue_rounds(next_round, _ROUNDS_BETWEEN_CHECKS)
        return not counters[_INVALID]

    # A wave needs about this many rounds just to get from the middle to a corner.
    return partial(finish, queue_rounds(1, 2 + sum(field.tiles) // 2))


@shared
def _enlist(queue: Queue, tile: int, round_number: int) -> None:
    if exchange(queue.due, tile, round_number) != round_number:
        position = fetch_add(queue.counters, round_number & 3, 1)
        queue.tiles[2 * position + (round_number & 1)] = tile


@gpu_kernel(threads=256)
def _reset(field: Field, queue: Queue, nodes: int) -> None:
    first = cuda.blockIdx.x * _RESET_PER_THREAD * cuda.blockDim.x + cuda.threadIdx.x
    valid = True
    for turn in range(_RESET_PER_THREAD):
        valid &= is_valid_speed(field.speed[min(first + turn * cuda.blockDim.x, nodes - 1)])
    for turn in range(_RESET_PER_THREAD):
        field.time[min(first + turn * cuda.blockDim.x, nodes - 1)] = math.inf
    if not valid:
        queue.counters[_INVALID] = 1


@gpu_kernel(threads=64)
def _seed(field: Field, queue: Queue, seeds: Pointer, tiles: Pointer, n_seeds: int, n_tiles: int) -> None:
    position = cuda.grid(1)
    if position < n_seeds:
        field.time[seeds[position]] = 0
        if field.speed[seeds[position]] == 0:
            queue.counters[_INVALID] = 1
    if position < n_tiles and not queue.counters[_INVALID]:
        z, y, x = tile_corner(field, tiles[position])
        _enlist(queue, tiles[position], 1 + ((z + y + x) // SIDE & 1))


@gpu_kernel(threads=SIDE * SIDE, resident=_BLOCKS_PER_MULTIPROCESSOR)
def _visit_tiles(field: Field, queue: Queue, round_number: int) -> None:
    time = as_pointers(cuda.shared.array(SCRATCH, np.float32))
    rate = as_pointers(cuda.shared.array(SCRATCH, np.float32))
    ticket = cuda.shared.array(1, np.int32)
    thread = cuda.threadIdx.x
    if cuda.grid(1) < 2:
        queue.counters[4 * thread + (round_number + 2 & 3)] = 0
    position = np.int64(cuda.blockIdx.x)
    listed = queue.counters[round_number & 3]
    while position < listed:
        _visit(field, queue, queue.tiles[2 * position + (round_number & 1)], round_number, time, rate)
        if listed <= cuda.gridDim.x:
            return
        # Visits differ in length, so a block asks for its next tile when it is free.
        if thread == 0:
            ticket[0] = fetch_add(queue.counters, 4 + (round_number & 3), 1)
        cuda.syncthreads()
        position = cuda.gridDim.x + ticket[0]


@shared
def _visit(field: Field, queue: Queue, tile: int, round_number: int, time: Pointer, rate: Pointer) -> None:
    y, x = cuda.threadIdx.x >> 3 & 7, cuda.threadIdx.x & 7
    corner = tile_corner(field, tile)
    for z in range(SIDE):
        index = node_index(field, corner, z, y, x)
        time[slot(z, y, x)] = time_at(field, index)
        rate[slot(z, y, x)] = rate_at(field, index)
    for face in range(FACES):
        load_halo(field, corner, time, face, y, x)
    cuda.syncthreads()
    if not _converge(field, time, rate, y, x):
        return
    to_wake = 0
    for face in range(FACES):
        to_wake |= (news_across(field, corner, time, face, y, x) < math.inf) << face
    wakes = False
    for face in range(FACES):
        if cuda.syncthreads_or(int32(to_wake >> face & 1)) and cuda.threadIdx.x == face:
            wakes = True
    for z in range(SIDE):
        index = node_index(field, corner, z, y, x)
        if index >= 0:
            field.time[index] = time[slot(z, y, x)]
    if wakes:
        _enlist(queue, tile_beyond(field, tile, cuda.threadIdx.x), round_number + 1)


@shared
def _converge(field: Field, time: Pointer, rate: Pointer, y: int, x: int) -> bool:
    """Returns whether any node improved."""
    improved = False
    while True:
        stale = vote_z = vote_y = vote_x = int32(0)
        for z in range(SIDE):
            can_improve, for_z, for_y, for_x = survey(field, time, rate, slot(z, y, x))
            stale = int32(stale | can_improve)
            vote_z, vote_y, vote_x = int32(vote_z + for_z), int32(vote_y + for_y), int32(vote_x + for_x)
        if not cuda.syncthreads_or(stale):
            return improved
        down_z, down_y, down_x = _downwards(vote_z), _downwards(vote_y), _downwards(vote_x)
        # Each column starts one step after the columns upwind of it.
        delay = (SIDE - 1 - y if down_y else y) + (SIDE - 1 - x if down_x else x)
        at, step = slot(SIDE - 1 if down_z else 0, y, x), -PLANE if down_z else PLANE
        changed = False
        depth = int32(-delay)
        for _ in range(DIAGONALS):
            if within(depth, SIDE):
                changed |= relax(field, time, rate, at)
                at += step
            depth = int32(depth + 1)
            cuda.syncthreads()
        if not cuda.syncthreads_or(int32(changed)):  # the survey may round differently
            return improved
        improved = True


@shared
def _downwards(vote: int) -> bool:
    return cuda.syncthreads_count(int32(vote < 0)) > cuda.syncthreads_count(int32(vote > 0))
