"""Ray paths and directions, from solved fields."""

import numpy as np

from wavemake.core.device import to_host
from wavemake.traveltime.fields import Fields, Readings
from wavemake.traveltime.kernels.ray import STEP_CELLS, Trace

_FAN_RAYS = 24


def angles(readings: Readings) -> np.ndarray:
    """Of the ray that leaves each point for its field's source: degrees from straight down, and from north."""
    down, north, east = -readings.heading().T
    return np.degrees(np.column_stack([np.arctan2(np.hypot(north, east), down), np.arctan2(east, north)])) % 360


def trace(readings: Readings, marks: int | None = None) -> np.ndarray:
    """(point, mark, axis): fractional indices, evenly along the way from each point back to its source.

    They are NaN for a point that no wave reaches. By default the longest ray has a mark for each of its steps.
    """
    solver, probe = readings.solver, readings.probe
    lengths = solver.xp.full(probe.points, np.nan)
    solver.kernels.for_each_point(Trace(probe, lengths, lengths, 0))
    marks = marks or int(np.nan_to_num(to_host(lengths)).max() / STEP_CELLS) + 2
    rays = solver.xp.full((probe.points, marks, 3), np.nan)
    solver.kernels.for_each_point(Trace(probe, lengths, rays.ravel(), marks))
    return to_host(rays)


def fan(fields: Fields, targets: np.ndarray, marks: int) -> np.ndarray:
    """Rays for a figure: to some of the first source's targets, or else to the edges of the sections through it."""
    last = np.array(fields.solver.grid.shape) - 1
    if not targets.size:
        origin = fields.start.origins[0]
        centre, turn = origin[:3] + origin[3:6] if origin[10] == 0 else last / 2, np.linspace(0, 2 * np.pi, 13)[1:]
        rim = np.clip(0.5 + 0.7 * np.stack([np.sin(turn), np.cos(turn)], axis=1), 0, 1)
        targets = np.tile(centre, (2, len(rim), 1))
        targets[0, :, ::2], targets[1, :, :2] = rim * last[::2], rim * last[:2]
        targets = targets.reshape(-1, 3)
    targets = targets[:: -(-len(targets) // _FAN_RAYS)]
    return trace(fields.read(np.zeros(len(targets), int), targets), marks)[:, ::-1]
