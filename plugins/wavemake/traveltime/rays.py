"""Ray paths and directions, from solved fields."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from wavemake.traveltime.solver import Fields

_STEP_CELLS = 0.5
_AROUND = np.array(list(np.ndindex(3, 3, 3))) - 1


def angles(fields: "Fields", indices: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the ray that leaves each point for the field's source: degrees from straight down, and from north."""
    down, north, east = -fields.solver.ray_directions(indices, gradient).T
    return np.degrees(np.arctan2(np.hypot(north, east), down)), np.degrees(np.arctan2(east, north)) % 360


def trace(fields: "Fields", source: np.ndarray, indices: np.ndarray) -> list[np.ndarray]:
    """Fractional indices along the way from each point back to its source; none for a point that no wave reaches.

    A ray follows the gradient while that leads downhill, and else hops to the earliest node around it. Each hop ends
    earlier than the last, so every ray ends.
    """
    grid, origins = fields.solver.grid, fields.start.origins[source]
    last, goal, is_point = np.array(grid.shape) - 1, origins[:, :3] + origins[:, 3:6], origins[:, 10] == 0

    def stride(at: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        step = -fields.solver.ray_directions(at, gradient) / grid.steps_at(at) * (last > 0)
        return step * _STEP_CELLS / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1e-300)

    position, (time, gradient, *_) = indices.astype(float), fields.read(source, indices)
    reached, last_hop = np.flatnonzero(np.isfinite(time)), np.full(len(time), np.inf)
    going, owners, points = reached, [reached], [position[reached]]
    while (going := going[~is_point[going] | (np.abs(position[going] - goal[going]).max(axis=1) > 1)]).size:
        here, own = position[going], source[going]
        middle = np.clip(here + stride(here, gradient[going]) / 2, 0, last)
        step = stride(middle, fields.read(own, middle).gradient)
        there = np.clip(here + step, 0, last)
        drop = np.abs((gradient[going] * step * grid.steps_at(here)).sum(axis=1))
        moves = fields.read(own, there).time < time[going] - 0.2 * drop - 1e-9 * time[going]
        moves &= np.isfinite(fields.read(own, np.rint(there)).time)
        if (stuck := np.flatnonzero(~moves)).size:
            nodes = np.clip(np.rint(here[stuck])[:, None] + _AROUND, 0, last)
            times = fields.read(np.repeat(own[stuck], len(_AROUND)), nodes.reshape(-1, 3)).time.reshape(stuck.size, -1)
            there[stuck] = nodes[np.arange(stuck.size), times.argmin(axis=1)]
            moves[stuck] = times.min(axis=1) < last_hop[going[stuck]]
            last_hop[going[stuck]] = times.min(axis=1)
        going = going[moves]
        position[going] = there[moves]
        time[going], gradient[going], *_ = fields.read(source[going], position[going])
        owners.append(going)
        points.append(position[going])
    ends = reached[is_point[reached]]
    owner, path = np.concatenate([*owners, ends]), np.concatenate([*points, goal[ends]])
    counts = np.bincount(owner, minlength=len(indices))
    return np.split(path[np.argsort(owner, kind="stable")], np.cumsum(counts)[:-1])


def evenly(rays: list[np.ndarray], count: int) -> np.ndarray:
    """(ray, point, axis), with the same number of points on each; NaN for a ray that does not exist."""
    result = np.full((len(rays), count, 3), np.nan)
    for target, ray in zip(result, rays, strict=True):
        if len(ray):
            along = np.concatenate([[0], np.linalg.norm(np.diff(ray, axis=0), axis=1).cumsum()])
            target.T[:] = [np.interp(np.linspace(0, along[-1], count), along, axis) for axis in ray.T]
    return result
