"""CPU scheduling: tiles come off a heap in order of arrival, so few are visited twice."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wavemake.core.kernels.jit import Pointer, cpu_kernel, shared
from wavemake.core.kernels.primitives import as_pointers, int32, like, present, signed, smaller
from wavemake.traveltime.kernels.defect import at_node
from wavemake.traveltime.kernels.front import origin_of
from wavemake.traveltime.kernels.plain import Plain, is_valid_speed
from wavemake.traveltime.kernels.points import at_point
from wavemake.traveltime.kernels.tile import (
    PLANE,
    SIDE,
    Corner,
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

_NODES = SIDE**3
_FIRST_SLOT = slot(0, 0, 0)
_SURVEY_SLOTS = 800  # from the first node to the last, rounded up to whole vectors


def _sweep_orders() -> np.ndarray:
    """Slots for each octant, diagonal by diagonal: nodes of one diagonal are independent, so the CPU overlaps them.

    Two further sets, in which y and then x leads, serve diagonal neighbours.
    """
    orders = []
    for pace in (1, 1, 1), (1, 2, 1), (1, 1, 2):
        nodes = np.array(list(itertools.product(range(SIDE), repeat=3)))
        nodes = nodes[np.argsort(nodes @ pace, kind="stable")]
        octants = itertools.product([False, True], repeat=3)
        orders += [slot(*np.where(downwards, SIDE - 1 - nodes, nodes).T) for downwards in octants]
    return np.array(orders, np.uint16)


_SWEEP_ORDERS = _sweep_orders()


def spread(plain: Plain, seeds: np.ndarray, first_tiles: np.ndarray) -> Callable[[], bool]:
    """Fill the times from seeds at flat indices. Call the result to finish; it tells if the input was valid."""
    valid = _all_valid(plain.speed) and bool(plain.speed[seeds].all())
    if valid:
        plain.values.fill(math.inf)
        plain.values[seeds] = 0
        converge(plain, first_tiles)
    return lambda: valid


def converge(scheme: Any, first_tiles: np.ndarray, rank: Callable[[], np.ndarray] | None = None) -> None:
    """Take a scheme's values to their fixed point. `rank` gives a number for each tile; low ones go first."""
    # No slot that is never loaded can then improve.
    scratch = np.full(scheme.scratch_size(scheme.anisotropy is not None) + PLANE, math.nan, scheme.values.dtype)
    _propagate(scheme, first_tiles, rank() if rank else np.zeros(tile_count(scheme)), scratch, _SWEEP_ORDERS)


def for_each_node(work: Any) -> None:
    _each_node(work, work.front.values.size // math.prod(work.front.layout.shape))


@cpu_kernel
def _each_node(work: Any, sources: int) -> None:
    work = as_pointers(work)
    nz, ny, nx = work.front.layout.shape
    for source in range(sources):
        origin = origin_of(work.front, source)
        for z in range(nz):
            for y in range(ny):
                for x in range(nx):
                    at_node(work, origin, (source, z, y, x))


@cpu_kernel
def for_each_point(work: Any) -> None:
    work = as_pointers(work)
    for number in range(work.probe.points):
        at_point(work, number)


@cpu_kernel
def _all_valid(speed: np.ndarray) -> bool:
    valid = True
    for node in range(speed.size):
        valid &= is_valid_speed(speed[node])
    return valid


@cpu_kernel
def _propagate(scheme: Any, first_tiles: np.ndarray, rank: np.ndarray, scratch: Pointer, orders: Pointer) -> None:
    scheme, scratch, orders = as_pointers(scheme), as_pointers(scratch), as_pointers(orders)
    due = np.empty(rank.size)
    for tile in range(rank.size):
        due[tile] = math.inf
    heap = [(0.0, 0) for _ in range(0)]
    for tile in first_tiles:
        due[tile] = rank[tile]
        heapq.heappush(heap, (rank[tile], signed(tile)))
    while heap:
        arrival, tile = heapq.heappop(heap)
        if arrival != due[tile]:  # superseded by an earlier entry
            continue
        due[tile] = math.inf
        corner = tile_corner(scheme.layout, tile)
        described = describe_source(scheme, corner[0])
        _load(scheme, scratch, corner, described)
        if not _converge(scheme, scratch, described, orders):
            continue
        for side in range(side_count(scheme)):
            news = _earliest_news(scheme, scratch, corner, described, side)
            beyond = tile_beyond(scheme.layout, tile, side)
            if news < math.inf and news + rank[beyond] < due[beyond]:
                due[beyond] = news + rank[beyond]
                heapq.heappush(heap, (due[beyond], beyond))
        for z in range(SIDE):
            for y in range(SIDE):
                for x in range(SIDE):
                    store_node(scheme, scratch, corner, z, y, x)


@shared
def _load(scheme: Any, scratch: Pointer, corner: Corner, described: Any) -> None:
    for z in range(SIDE):
        for y in range(SIDE):
            for x in range(SIDE):
                load_node(scheme, scratch, corner, described, z, y, x)
    for side in range(side_count(scheme)):
        for a in range(SIDE):
            for b in range(SIDE):
                load_halo(scheme, scratch, corner, described, side, a, b)


@shared
def _converge(scheme: Any, scratch: Pointer, described: Any, orders: Pointer) -> bool:
    """Returns whether any node improved."""
    sweeps = 0
    while True:
        stale = vote_z = vote_y = vote_x = int32(0)
        # One flat loop vectorises. It passes over halo slots, which hold NaN in some layer.
        for at in range(_FIRST_SLOT, _FIRST_SLOT + _SURVEY_SLOTS):
            can_improve, z, y, x = survey(scheme, scratch, described, at)
            stale = int32(stale + can_improve)
            vote_z, vote_y, vote_x = int32(vote_z + z), int32(vote_y + y), int32(vote_x + x)
        if not stale:
            return sweeps > 0
        pace = 1 + (sweeps & 1) if present(scheme.anisotropy) else 0
        start = _NODES * (8 * pace + 4 * (vote_z < 0) + 2 * (vote_y < 0) + (vote_x < 0))
        changed = False
        for position in range(start, start + _NODES):
            changed |= relax(scheme, scratch, described, signed(orders[position]))
        if not changed:  # the survey may round differently
            return sweeps > 0
        sweeps += 1


@shared
def _earliest_news(scheme: Any, scratch: Pointer, corner: Corner, described: Any, side: int) -> float:
    earliest = like(scratch, math.inf)
    for a in range(SIDE):
        for b in range(SIDE):
            earliest = smaller(news_across(scheme, scratch, corner, described, side, a, b), earliest)
    return np.float64(earliest)
