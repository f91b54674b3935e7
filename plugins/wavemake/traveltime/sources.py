"""How a solve begins: the nodes whose values are given, and the distance that is factored out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.device import Array, to_host
from wavemake.core.errors import InputError
from wavemake.traveltime.grid import Grid, describe_node, describe_shape, flat_index
from wavemake.traveltime.medium import slowness_of

_BOX = np.array(list(np.ndindex(3, 3, 3))) - 1
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Seeds:
    """A source that is a set of nodes."""

    nodes: np.ndarray
    """(n, 3) indices."""
    times: np.ndarray
    held: bool = False
    """Whether the times stand even if a wave from another seed comes earlier. Held seeds in walls are left out."""


type Sources = np.ndarray | Sequence[Seeds]
"""Points as (n, 3) fractional indices, or seeds."""


@dataclass(frozen=True)
class Start:
    origins: np.ndarray
    """As `Front.origins`."""
    delays: np.ndarray
    """For each source, a time that is added to its field."""
    nodes: np.ndarray
    """Flat indices into the batch."""
    values: np.ndarray
    held: np.ndarray
    inputs: np.ndarray | None = None
    """For each of a point's nodes, the nodes of the model that its value depends on."""
    derivatives: np.ndarray | None = None
    """By slowness at those; if asked for, in an anisotropic medium, by xi and eta too."""


def checked_seeds(seeds: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Seeds as (n, 3) node indices in (z, y, x) order, each inside the grid."""
    nodes = np.atleast_2d(to_host(seeds))
    if nodes.ndim != 2 or nodes.shape[1] != 3 or not nodes.size or np.any(nodes != np.round(nodes)):
        raise InputError("seeds must be one or more triples of whole node indices (z, y, x)")
    nodes = nodes.astype(np.int64)
    outside = np.any((nodes < 0) | (nodes >= shape), axis=1)
    if outside.any():
        raise InputError(
            f"seed {describe_node(nodes[outside][0])} is outside the grid of {describe_shape(shape)}; "
            "indices start at 0"
        )
    return nodes


def check_off_walls(nodes: np.ndarray, speed: Array) -> None:
    walled = to_host(speed[tuple(nodes.T)]) == 0
    if walled.any():
        raise InputError(f"seed {describe_node(nodes[walled][0])} is in a wall (speed 0 or masked)")


def start_from_seeds(grid: Grid, speed: Array, sources: Sequence[Seeds]) -> Start:
    origins = np.zeros((len(sources), 12))
    origins[:, 10] = 1
    delays = np.array([seeds.times.min() for seeds in sources])
    parts = []
    for number, seeds in enumerate(sources):
        if not seeds.held:
            check_off_walls(seeds.nodes, speed)
        flat = flat_index(seeds.nodes, grid.shape)
        order = np.argsort(flat, kind="stable")
        first = np.flatnonzero(np.diff(flat[order], prepend=-1))
        nodes = flat[order[first]]
        is_open = to_host(speed.ravel()[nodes]) > 0
        if not is_open.any():
            raise InputError("the wave meets only walls where it enters the grid")
        values = np.minimum.reduceat(seeds.times[order], first) - delays[number]  # the earliest on each node
        parts.append((number * grid.size + nodes[is_open], values[is_open], np.full(is_open.sum(), seeds.held)))
    nodes, values, held = map(np.concatenate, zip(*parts, strict=True))
    return Start(origins, delays, nodes, values, held)


def start_from_points(
    grid: Grid,
    points: np.ndarray,
    speed: Array,
    tensor: Mapping[str, Array],
    factored: Mapping[str, Array],
    with_derivatives: bool,
) -> Start:
    """Nodes within a cell of a point get the time along the straight ray, by Simpson's rule.

    `factored` is the anisotropy that shapes the distance.
    """
    nearest, dtype = np.rint(points), speed.dtype
    offset = np.where(np.abs(points - nearest) < _ROUNDING, 0, points - nearest).astype(dtype).astype(float)
    box = nearest.astype(np.int64)[:, None] + _BOX
    inside = np.all((box >= 0) & (box < grid.shape), axis=-1)
    box = np.clip(box, 0, np.array(grid.shape) - 1)
    flat = flat_index(box, grid.shape)

    def near(values: Array | None) -> np.ndarray:
        return np.zeros(flat.shape) if values is None else to_host(values.ravel()[flat]).astype(float)

    speeds = near(speed) * inside
    is_open = speeds > 0
    slowness = slowness_of(speeds)

    def shares(at: np.ndarray) -> np.ndarray:
        z, y, x = np.maximum(1 - np.abs(np.moveaxis(at, -1, 0)[..., None] - (-1, 0, 1)), 0)
        weights = z[..., _BOX[:, 0] + 1] * y[..., _BOX[:, 1] + 1] * x[..., _BOX[:, 2] + 1] * is_open[:, None]
        return weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)

    at_source, rays = shares(offset[:, None]), _BOX - offset[:, None]
    if not (in_the_open := at_source.any(axis=(1, 2))).all():
        raise InputError(f"the source at {grid.positions(points[in_the_open.argmin()]).round(4)} is in a wall")
    # Beside a wall, only the source's own cell is sure to be in sight of it.
    walled = (inside & ~is_open).any(axis=1, keepdims=True)
    given = np.where(walled, at_source[:, 0] > 0, is_open & np.all(np.abs(rays) <= 1, axis=-1))
    simpson = (at_source + 4 * shares(offset[:, None] + rays / 2) + np.eye(len(_BOX))) / 6

    at_origin = [(at_source[:, 0] * near(factored.get(name))).sum(axis=1) for name in ("xi", "eta", "zeta")]
    form = _form(grid, points, *at_origin).astype(dtype).astype(float)
    rays[~rays.any(axis=-1)] = np.eye(3)[np.argmax(grid.shape)]
    products = rays[..., [0, 1, 2, 1]] * rays[..., [0, 1, 2, 2]]

    def stretch(xi: np.ndarray, eta: np.ndarray) -> np.ndarray:
        local = _form(grid, box, xi, eta, near(tensor.get("zeta")))
        return simpson * np.sqrt(products @ local.transpose(0, 2, 1) / (products @ form[..., None]))

    xi, eta, tiny = near(tensor.get("xi")), near(tensor.get("eta")), 1e-20
    by_slowness = stretch(xi, eta)
    derivatives = [by_slowness[given]]
    if tensor and with_derivatives:  # a complex step gives them to the last digit
        for pair in (xi + tiny * 1j, eta), (xi, eta + tiny * 1j):
            derivatives.append((stretch(*pair).imag / tiny * slowness[:, None])[given])
    s0 = (at_source[:, 0] * slowness).sum(axis=1, keepdims=True).astype(dtype).astype(float)
    source = np.nonzero(given)[0]
    return Start(
        origins=np.hstack([nearest, offset, form, np.zeros_like(s0), s0]),
        delays=np.zeros(len(points)),
        nodes=source * grid.size + flat[given],
        values=((by_slowness * slowness[:, None]).sum(axis=-1) - s0)[given],
        held=np.ones(source.size, bool),
        inputs=flat[source],
        derivatives=np.stack(derivatives),
    )


def _form(grid: Grid, at: np.ndarray, xi: np.ndarray, eta: np.ndarray, zeta: np.ndarray) -> np.ndarray:
    """The squared length of an offset in indices, at unit slowness: the factors of zz, yy, xx and yx."""
    down, north, east = grid.steps_km(at[..., 0], at[..., 1])
    determinant = 1 - 4 * (xi * xi + eta * eta)
    across = north**2 * (1 + 2 * xi), east**2 * (1 - 2 * xi), -4 * eta * north * east
    return np.stack([down**2 / (1 + 2 * zeta), *(term / determinant for term in across)], axis=-1)
