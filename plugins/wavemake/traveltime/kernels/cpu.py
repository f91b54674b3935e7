"""CPU scheduling: tiles come off a heap in order of arrival, so few are visited twice."""

import heapq
import itertools
import math
from collections.abc import Callable

import numpy as np

from wavemake.core.kernels.jit import Pointer, cpu_kernel, shared
from wavemake.core.kernels.primitives import as_pointers, int32, like, signed, smaller
from wavemake.traveltime.kernels.tile import (
    FACES,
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

_NODES = SIDE**3
_FIRST_SLOT = slot(0, 0, 0)
_SURVEY_SLOTS = 800  # from the first node to the last, rounded up to whole vectors


def _sweep_orders() -> np.ndarray:
    """Slots for each octant, diagonal by diagonal: nodes of one diagonal are independent, so the CPU overlaps them."""
    nodes = np.array(sorted(itertools.product(range(SIDE), repeat=3), key=sum))
    octants = itertools.product([False, True], repeat=3)
    return np.array([slot(*np.where(downwards, SIDE - 1 - nodes, nodes).T) for downwards in octants], np.uint16)


_SWEEP_ORDERS = _sweep_orders()


def solve(field: Field, seeds: np.ndarray, first_tiles: np.ndarray) -> Callable[[], bool]:
    """Fill `field.time` from seeds at flat indices. Call the result to finish; it tells if the input was valid."""
    valid = _all_valid(field.speed) and bool(field.speed[seeds].all())
    if valid:
        field.time.fill(math.inf)
        field.time[seeds] = 0
        scratch = np.zeros((2, SCRATCH + 16), field.time.dtype)
        _propagate(field, first_tiles, scratch[0], scratch[1], _SWEEP_ORDERS)
    return lambda: valid


@cpu_kernel
def _all_valid(speed: np.ndarray) -> bool:
    valid = True
    for node in range(speed.size):
        valid &= is_valid_speed(speed[node])
    return valid


@cpu_kernel
def _propagate(field: Field, first_tiles: np.ndarray, time: Pointer, rate: Pointer, orders: Pointer) -> None:
    field, time, rate, orders = as_pointers(field), as_pointers(time), as_pointers(rate), as_pointers(orders)
    due = np.full(field.tiles[0] * field.tiles[1] * field.tiles[2], math.inf)
    heap = [(0.0, signed(tile)) for tile in first_tiles]
    for tile in first_tiles:
        due[tile] = 0.0
    while heap:
        arrival, tile = heapq.heappop(heap)
        if arrival != due[tile]:  # superseded by an earlier entry
            continue
        due[tile] = math.inf
        corner = tile_corner(field, tile)
        _load(field, corner, time, rate)
        if not _converge(field, time, rate, orders):
            continue
        for face in range(FACES):
            news = _earliest_news(field, corner, time, face)
            beyond = tile_beyond(field, tile, face)
            if news < math.inf and news < due[beyond]:
                due[beyond] = news
                heapq.heappush(heap, (news, beyond))
        _store(field, corner, time)


@shared
def _load(field: Field, corner: tuple[int, int, int], time: Pointer, rate: Pointer) -> None:
    for z in range(SIDE):
        for y in range(SIDE):
            for x in range(SIDE):
                index = node_index(field, corner, z, y, x)
                time[slot(z, y, x)] = time_at(field, index)
                rate[slot(z, y, x)] = rate_at(field, index)
    for face in range(FACES):
        for a in range(SIDE):
            for b in range(SIDE):
                load_halo(field, corner, time, face, a, b)


@shared
def _converge(field: Field, time: Pointer, rate: Pointer, orders: Pointer) -> bool:
    """Returns whether any node improved."""
    improved = False
    while True:
        stale = vote_z = vote_y = vote_x = int32(0)
        # One flat loop vectorises. The halo slots on its way have rate 0, like walls.
        for at in range(_FIRST_SLOT, _FIRST_SLOT + _SURVEY_SLOTS):
            can_improve, z, y, x = survey(field, time, rate, at)
            stale = int32(stale | can_improve)
            vote_z, vote_y, vote_x = int32(vote_z + z), int32(vote_y + y), int32(vote_x + x)
        if not stale:
            return improved
        start = _NODES * (4 * (vote_z < 0) + 2 * (vote_y < 0) + (vote_x < 0))
        changed = False
        for position in range(start, start + _NODES):
            changed |= relax(field, time, rate, signed(orders[position]))
        if not changed:  # the survey may round differently
            return improved
        improved = True


@shared
def _earliest_news(field: Field, corner: tuple[int, int, int], time: Pointer, face: int) -> float:
    earliest = like(time, math.inf)
    for a in range(SIDE):
        for b in range(SIDE):
            earliest = smaller(news_across(field, corner, time, face, a, b), earliest)
    return np.float64(earliest)


@shared
def _store(field: Field, corner: tuple[int, int, int], time: Pointer) -> None:
    for z in range(SIDE):
        for y in range(SIDE):
            for x in range(SIDE):
                index = node_index(field, corner, z, y, x)
                if index >= 0:
                    field.time[index] = time[slot(z, y, x)]
