"""The exact gradient of times with respect to the model: each step of a solve, transposed and taken in reverse."""

import math

import numpy as np

from wavemake.core.device import Array, to_device, to_host
from wavemake.traveltime.fields import Fields, Readings
from wavemake.traveltime.grid import UPPER
from wavemake.traveltime.kernels.defect import (
    BY_ETA,
    BY_NEIGHBOUR,
    BY_OWN,
    BY_SLOWNESS,
    BY_XI,
    DIRECTIONS,
    FASTEST,
    REACHES,
    SLOWEST,
    H,
    Linearise,
    Stencil,
)
from wavemake.traveltime.kernels.flow import Flow
from wavemake.traveltime.kernels.front import CEILING, Front, square_at
from wavemake.traveltime.kernels.points import Scatter
from wavemake.traveltime.kernels.tile import SIDE
from wavemake.traveltime.solver import Solver


def gradient(fields: Fields, readings: Readings, pull: np.ndarray) -> Array:
    """The derivatives of sum(pull × time) by slowness and, in an anisotropic medium, by xi and eta.

    They are (1 or 3, node) in float64 on the device, summed over the batch. The solve must have kept its stages.
    """
    solver, start = fields.solver, fields.start
    xp, size = solver.xp, solver.grid.size
    anisotropic = solver.anisotropy is not None
    nodes = fields.stages[-1].values.size
    supply, by_ceiling = _through_readings(fields, readings, pull)
    planes = xp.empty((BY_NEIGHBOUR + len(REACHES) * (5 if anisotropic else 3), nodes), solver.dtype)
    total = xp.zeros((3 if anisotropic else 1, nodes), solver.dtype)
    by_used = xp.zeros(nodes, solver.dtype)
    by_start = np.zeros(start.nodes.size)

    def through_h(by_h: Array) -> Array:
        """Takes off what passes through H, and returns the part that belongs to the slowness that was used."""
        if anisotropic:
            total[1:] -= by_h * planes[BY_XI : BY_ETA + 1]
        return by_h * (1 - planes[BY_SLOWNESS])

    for number, stage in reversed(list(enumerate(fields.stages))):
        _linearise(solver, stage, Stencil(solver.dtype(0), solver.dtype(0)), planes)
        solved = planes[H] > 0
        inverse_own = solved / xp.where(solved, planes[BY_OWN], 1)
        by_value = _transport(fields, stage, supply, planes, inverse_own)
        by_start += to_host(by_value[start.nodes])
        by_used += through_h(by_value * inverse_own)
        if number == 0:
            break
        earlier = fields.stages[number - 1]
        _linearise(solver, earlier, solver.stencil, planes)
        defect = 1 / xp.where(solved, earlier.speed, 1) - planes[H]
        ratio = 1 + (defect.reshape(-1, size) * solver.speed.ravel()).ravel()
        free = (ratio > FASTEST) & (ratio < SLOWEST)
        total[0] += by_used * xp.where(free, 1, xp.clip(ratio, FASTEST, SLOWEST))
        by_used *= free
        supply = _through_stencil(solver, by_used, planes)
        by_used = through_h(by_used)
    total[0] += by_used

    summed = total.reshape(len(total), -1, size).sum(axis=1, dtype=np.float64)
    summed[0] += by_ceiling
    if start.inputs is not None and start.derivatives is not None:
        for target, derivatives in zip(summed, start.derivatives, strict=False):
            _add_at(solver, target, start.inputs, by_start[:, None] * derivatives)
    return summed


def _through_readings(fields: Fields, readings: Readings, pull: np.ndarray) -> tuple[Array, Array]:
    """The derivatives by the fields' values, and by the model's slowness where reading uses that."""
    solver = fields.solver
    xp, corners = solver.xp, UPPER * (np.array(solver.grid.shape) - 1)
    farthest = np.sqrt(square_at(fields.start.origins.T[..., None], *corners.T).max())
    unit = max(CEILING * farthest * np.abs(pull).sum(), 1e-200) / 2**62  # so that no sum overflows
    by_value, by_slowness = xp.zeros(fields.stages[-1].values.size, np.int64), xp.zeros(solver.grid.size, np.int64)
    solver.kernels.for_each_point(Scatter(readings.probe, to_device(pull / unit, solver.device), by_value, by_slowness))
    return (by_value * float(unit)).astype(solver.dtype), by_slowness * float(unit)


def _add_at(solver: Solver, target: Array, nodes: np.ndarray, amounts: np.ndarray) -> None:
    """Repeated nodes are summed on the host, where the order is fixed."""
    unique, position = np.unique(nodes.ravel(), return_inverse=True)
    target[unique] += to_device(np.bincount(position, amounts.ravel()), solver.device, target.dtype)


def _linearise(solver: Solver, stage: Front, stencil: Stencil, planes: Array) -> None:
    solver.kernels.for_each_node(Linearise(stage, stencil, planes.ravel(), stage.values.size))


def _through_stencil(solver: Solver, by_used: Array, planes: Array) -> Array:
    """The derivative by the values that H was formed from."""
    _, ny, nx = solver.grid.shape
    by_value = -by_used * planes[BY_OWN]
    offsets = [reach * ((z * ny + y) * nx + x) for z, y, x in DIRECTIONS for reach in REACHES]
    # A plane is 0 where its neighbour is outside the grid, so flat shifts carry nothing across a face.
    for offset, plane in zip(offsets, planes[BY_NEIGHBOUR:], strict=False):
        if offset > 0:
            by_value[offset:] -= by_used[:-offset] * plane[:-offset]
        elif offset < 0:
            by_value[:offset] -= by_used[-offset:] * plane[-offset:]
    return by_value


def _transport(fields: Fields, stage: Front, supply: Array, planes: Array, inverse_own: Array) -> Array:
    """The derivative by each node's value, counting all that is downstream of it."""
    solver = fields.solver
    xp, size = solver.xp, solver.grid.size
    shares = planes[BY_NEIGHBOUR + 2 :: len(REACHES)] - planes[BY_NEIGHBOUR + 1 :: len(REACHES)]
    shares *= inverse_own
    scale = xp.maximum(abs(supply).reshape(-1, size).max(axis=1, keepdims=True), solver.dtype(1e-30))
    supply = (supply.reshape(-1, size) / scale).ravel()
    diagonals = None if solver.anisotropy is None else 2
    flow = Flow(xp.zeros(supply.size, solver.dtype), stage.layout, supply, shares.ravel(), supply.size, diagonals)

    def latest_first() -> np.ndarray:
        shape = solver.grid.shape
        middles = np.minimum(SIDE * np.moveaxis(np.indices(stage.layout.tiles), 0, -1) + SIDE // 2, np.array(shape) - 1)
        origins, (z, y, x) = fields.start.origins.T[..., None, None, None], np.moveaxis(middles, -1, 0)
        values = stage.values.reshape(-1, *shape)[:, z, y, x]
        return -(np.minimum(values + origins[11], 1e30) * np.sqrt(square_at(origins, z, y, x))).ravel()

    all_tiles = np.arange(len(scale) * math.prod(stage.layout.tiles), dtype=np.int32)
    solver.kernels.converge(flow, all_tiles, latest_first)
    return (flow.values.reshape(-1, size) * scale).ravel()
