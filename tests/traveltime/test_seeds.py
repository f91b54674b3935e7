"""First arrivals from seed nodes."""

import heapq

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from wavemake.core.errors import InputError
from wavemake.traveltime import first_arrivals, sinusoid


def fast_marching(speed, seeds, steps):
    """The same scheme, solved in the textbook way."""
    time, heap = np.full(speed.shape, np.inf), [(0.0, seed) for seed in seeds]
    padded = np.pad(time, 1, constant_values=np.inf)
    time, units = padded[1:-1, 1:-1, 1:-1], np.eye(3, dtype=int)
    while heap:
        arrival, node = heapq.heappop(heap)
        if np.isfinite(time[node]):
            continue
        time[node] = arrival
        for near in np.array(node) + np.concatenate([units, -units]):
            if np.all((near >= 0) & (near < speed.shape)) and speed[*near] and np.isinf(time[*near]):
                known = np.array([min(padded[*near + 1 + unit], padded[*near + 1 - unit]) for unit in units])
                order, best = np.argsort(known), np.inf
                for count in 1, 2, 3:
                    u, w = known[order[:count]], steps[order[:count]] ** -2.0
                    if u[-1] < best:
                        best = np.roots([w.sum(), -2 * w @ u, w @ u**2 - float(speed[*near]) ** -2]).real.max()
                heapq.heappush(heap, (best, tuple(near)))
    return time


@given(shape=st.tuples(st.integers(1, 3), st.integers(1, 10), st.integers(1, 18)), seed=st.integers(0, 999))
def test_random_models_with_walls_match_fast_marching(shape, seed, device):
    random = np.random.default_rng(seed)
    speed = (10 ** random.uniform(-1, 1, shape) * (random.random(shape) > 0.2)).astype(np.float32)
    seeds = [tuple(node) for node in random.integers(0, shape, (2, 3))]
    speed[*np.transpose(seeds)] = 1
    steps = random.uniform(0.5, 2, 3)
    time = first_arrivals(speed, seeds, spacing_km=tuple(steps), device=device)
    np.testing.assert_allclose(time, fast_marching(speed, seeds, steps), rtol=1e-5)


def test_a_maze_is_followed_to_its_end(device):
    speed = np.ones((1, 41, 41), np.float32)
    speed[0, 1::4, :-1] = speed[0, 3::4, 1:] = 0
    assert first_arrivals(speed, [(0, 0, 0)], device=device).values[0, -1, -1] == pytest.approx(21 * 40 + 40, rel=1e-5)


def test_a_mask_is_a_wall(device):
    mask = np.ones((3, 4, 20), bool)
    mask[..., 9] = False
    time = first_arrivals(np.ones(mask.shape), [(0, 0, 0)], mask=mask, device=device).values
    assert np.isfinite(time[..., :9]).all() and np.isinf(time[..., 9:]).all()


def test_a_data_array_is_taken_by_its_names(device):
    speed = sinusoid((5, 6, 7))
    coordinates = {"z": 2.0 * np.arange(5), "y": 10 - np.arange(6.0), "x": 0.5 * np.arange(7)}
    named = first_arrivals(xr.DataArray(speed, coordinates, ("z", "y", "x")).T, [(1, 2, 3)], device=device)
    np.testing.assert_array_equal(named, first_arrivals(speed, [(1, 2, 3)], spacing_km=(2, 1, 0.5), device=device))
    np.testing.assert_array_equal(named["y"], coordinates["y"])


def test_runs_are_identical(device):
    first, second = (first_arrivals(sinusoid((40, 50, 60)), [(3, 4, 5)], device=device) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("value", "seed", "message"),
    [
        (np.nan, (0, 0, 0), r"\(x=3, y=2, z=1\) is NaN"),
        (-1, (0, 0, 0), "negative"),
        (np.inf, (0, 0, 0), "infinite"),
        (0, (1, 2, 3), "in a wall"),
        (1, (0, 0, 4), "outside the grid"),
        (1, (0, -1, 0), "outside the grid"),
        (1, (0, 0.5, 0), "whole node"),
    ],
)
def test_bad_input_is_named(value, seed, message, device):
    speed = np.ones((4, 4, 4))
    speed[1, 2, 3] = value
    with pytest.raises(InputError, match=message):
        first_arrivals(speed, [seed], device=device)
