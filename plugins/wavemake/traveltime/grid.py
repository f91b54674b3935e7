"""Checks of speeds and seeds that the solver and the workflow share."""

import math

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.device import Array, to_host
from wavemake.core.errors import InputError

AXES = ("z", "y", "x")
MAX_NODES = 2**33


def describe_node(node: ArrayLike) -> str:
    z, y, x = np.asarray(node)
    return f"(x={x}, y={y}, z={z})"


def describe_shape(shape: tuple[int, ...]) -> str:
    return "{2} × {1} × {0} nodes (x, y, z)".format(*shape)


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 3 or 0 in shape:
        raise InputError(f"expected a 3-D grid with at least one node, got shape {shape}")
    if math.prod(shape) > MAX_NODES or max(shape) >= 2**30:
        raise InputError(f"{describe_shape(shape)} are more than the limit of 2^33 nodes, or 2^30 on one axis")


def check_speeds(speed: Array) -> None:
    if speed.min() >= 0 and speed.max() < math.inf:  # false for NaN
        return
    faulty = ~((speed >= 0) & (speed < math.inf))
    node = np.unravel_index(int(faulty.argmax()), speed.shape)
    value = float(speed[node])
    fault = "NaN" if math.isnan(value) else "infinite" if math.isinf(value) else f"negative ({value:g})"
    raise InputError(
        f"the speed at node {describe_node(node)} is {fault}; {int(faulty.sum())} of {speed.size} nodes have "
        "no finite speed of 0 or more (0 is a wall)"
    )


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
