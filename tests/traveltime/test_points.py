"""Point sources: orders, hard models, receivers and rays."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.seismic_cases import c1
from wavemake.core.errors import InputError
from wavemake.traveltime import arrival_times, first_arrivals, ray_paths, travel_times
from wavemake.traveltime.profiles import built_in
from wavemake.traveltime.teleseismic import Mantle


def uniform(shape=(9, 12, 14), axes=("z", "y", "x"), ranges=((0, 8), (0, 11), (0, 13)), **values):
    coordinates = {axis: np.linspace(*ends, size) for axis, ends, size in zip(axes, ranges, shape, strict=True)}
    return xr.Dataset(
        {name: (axes, np.full(shape, value)) for name, value in {"vp": 5.0, **values}.items()}, coordinates
    )


def maze():
    speed = np.ones((1, 41, 41))
    speed[0, 3::8, :-4] = speed[0, 7::8, 4:] = 0
    return speed


@pytest.mark.parametrize(("order", "least"), [(1, 0.9), (2, 1.8), (3, 2.5)])
def test_order_of_convergence(order, least, device):
    errors = []
    for n in 33, 65:
        speed, exact = c1(n, source := (31.7, 48.2, 53.9))
        # Zero anisotropy would be dropped; this much changes nothing and shares the adjoint tests' kernels.
        model = xr.Dataset({"vp": speed, "zeta": xr.full_like(speed, 1e-15)})
        time = travel_times(model, [source], order=order, dtype="float64", device=device)
        errors.append(np.abs(time.values[0] - exact)[(slice(n // 8, -(n // 8)),) * 3].mean())
    print(f"order {np.log2(errors[0] / errors[1]):.2f}")
    assert np.log2(errors[0] / errors[1]) > least


@given(
    shape=st.tuples(*[st.integers(1, 11)] * 3),
    part=st.tuples(*[st.sampled_from([0, 1, 0.5, 0.37, 1e-7])] * 3),
    steps=st.tuples(*[st.sampled_from([0.2, 1, 3])] * 3),
    order=st.sampled_from([1, 2, 3]),
)
def test_a_uniform_medium_is_exact_from_anywhere(shape, part, steps, order, device):
    source = np.array(part) * (np.array(shape) - 1) * steps
    time = travel_times(np.full(shape, 3.0), [source], spacing_km=steps, order=order, device=device)
    distance = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) * steps - source, axis=-1)
    np.testing.assert_allclose(time[0], distance / 3, rtol=1e-5, atol=1e-7)


@given(seed=st.integers(0, 999), order=st.sampled_from([1, 2, 3]), walls=st.booleans())
def test_white_noise_stays_near_the_plain_scheme(seed, order, walls, device):
    random = np.random.default_rng(seed)
    speed = 10 ** random.uniform(-1, 1, (12, 17, 20)) * (random.random((12, 17, 20)) > 0.3 * walls)
    node = random.integers(0, speed.shape)
    speed[*node] = 1
    time = travel_times(speed, [node], order=order, device=device).values[0]
    plain = first_arrivals(speed, [node], device=device).values
    reached = np.isfinite(plain)
    np.testing.assert_array_equal(np.isfinite(time), reached)
    distance = np.linalg.norm(np.moveaxis(np.indices(speed.shape), 0, -1) - node, axis=-1)
    assert not np.isnan(time).any() and np.all(time >= 0.95 * distance / speed.max())
    # The two differ in how they leave the source: by at most the slowest cell's diagonal.
    assert np.all(time[reached] <= 1.5 * plain[reached] + np.sqrt(3) / speed[speed > 0].min())


def test_a_maze_is_not_late(device):
    time, first_order = (travel_times(maze(), [(0, 17, 20)], order=n, device=device).values[0] for n in (None, 1))
    plain = first_arrivals(maze(), [(0, 17, 20)], device=device).values
    far = np.isfinite(plain) & (plain > 30)
    np.testing.assert_array_equal(np.isfinite(time), np.isfinite(plain))
    np.testing.assert_allclose(time[far], plain[far], rtol=0.04)
    # Running at the source from r cells away costs first order up to 2 ln(r) cells, however long the detour.
    assert np.all(first_order[far] < plain[far] + 2 * np.log(20))


@pytest.mark.parametrize("order", [1, None])
def test_a_source_in_a_pocket_a_hundred_times_slower(order, device):
    radius = np.linalg.norm(np.indices((41, 41, 41)) - 20, axis=0)
    time = travel_times(np.where(radius < 4.5, 0.1, 10), [(20, 20, 20)], order=order, device=device).values[0]
    assert 35 < time[0, 20, 20] < 47  # the pocket's edge is between 4 and 4.5 cells out
    assert time[0, 20, 20] - time[10, 20, 20] == pytest.approx(1, rel=0.15)


def test_seeds_with_start_times(device):
    seeds, starts = [(0, 0, 0), (0, 0, 3), (0, 0, 19)], [100, 150, 104]
    time = first_arrivals(np.ones((1, 1, 20)), seeds, start_times_s=starts, device=device).values.ravel()
    np.testing.assert_allclose(time, np.minimum(100 + np.arange(20), 123 - np.arange(20)), rtol=1e-6)


def test_results_depend_on_neither_run_nor_batch(device):
    model = uniform((20, 30, 30), xi=0.05, eta=0.04, ranges=((0, 20), (0, 30), (0, 30)))
    model["vp"] = model["vp"] + np.random.default_rng(0).random((20, 30, 30))
    sources = [(1.2, 3, 4), (15, 22.5, 9), (20, 30, 0)]
    together = travel_times(model, sources, device=device)
    np.testing.assert_array_equal(together[1], travel_times(model, sources[1], device=device)[0])
    np.testing.assert_array_equal(together, travel_times(model, sources, device=device))


def test_any_longitude_convention_across_the_date_line(device):
    axes, ranges = ("depth", "lat", "lon"), ((0, 80), (-1, 1), (179, 181))
    model = uniform(axes=axes, ranges=ranges, eta=0.05)
    expected = travel_times(model, [(10, 0.2, 180.4)], device=device).values
    wrapped = model.assign_coords(lon=(model["lon"] + 180) % 360 - 180)
    np.testing.assert_allclose(travel_times(wrapped, [(10, 0.2, -179.6)], device=device), expected, rtol=1e-5)
    flipped = travel_times(model.isel(lat=slice(None, None, -1)), [(10, 0.2, 540.4)], device=device)
    np.testing.assert_allclose(flipped[:, :, ::-1], expected, rtol=1e-5)


def test_reciprocity_and_s_waves(device):
    model = uniform(vs=2.5)
    many, few = np.random.default_rng(0).random((7, 3)) * 8, [(0, 1, 2), (8, 11, 13)]
    expected = np.linalg.norm(many[:, None] - few, axis=-1)
    np.testing.assert_allclose(arrival_times(model, many, few, device=device)["time"], expected / 5, rtol=1e-5)
    swapped = arrival_times(model, few, many, phase="S", device=device)
    np.testing.assert_allclose(swapped["time"].T, expected / 2.5, rtol=1e-5)


def test_rays_and_angles_in_a_gradient_are_circular(device):
    speed, _ = c1(41)
    source, receiver = (20, 50, 10), (0, 50, 90)
    centre = (90**2 + 100**2 - 10**2 - 120**2) / (2 * 80)  # at z = -100, where the speed would be 0
    ray = ray_paths(speed, source, [receiver], device=device).isel(receiver=0)
    np.testing.assert_allclose(np.hypot(ray["x"] - centre, ray["z"] + 100), np.hypot(10 - centre, 120), atol=0.05)
    found = arrival_times(speed, [source], [receiver], angles=True, device=device)
    assert found["takeoff"].item() == pytest.approx(np.degrees(np.arctan2(120, centre - 10)), abs=0.3)
    assert found["azimuth"].item() == pytest.approx(90, abs=0.3)


def test_rays_reach_the_source_through_a_maze_and_noise(device):
    noise = 10 ** np.random.default_rng(0).uniform(-1, 1, (1, 41, 41))
    for speed in maze(), noise:
        rays = ray_paths(speed, (0, 17.3, 20.2), [(0, 0, 0), (0, 40, 40), (0, 26, 3)], device=device)
        points = rays.to_dataarray().transpose(..., "variable").values
        np.testing.assert_allclose(points[:, 0], [(0, 17.3, 20.2)] * 3, atol=1e-5)
        assert np.linalg.norm(np.diff(points, axis=1), axis=-1).max() < 1.5
        assert (speed[*np.rint(points).astype(int).T] > 0).mean() > 0.98


def test_a_ray_that_does_not_exist_is_nan(device):
    speed = np.ones((1, 5, 9))
    speed[..., 5] = 0
    rays = ray_paths(speed, (0, 2, 0.5), [(0, 2, 3.5), (0, 2, 8), (0, 2, 0.5)], device=device)["x"].values
    np.testing.assert_allclose(rays[0], np.linspace(0.5, 3.5, rays.shape[1]), atol=1e-6)
    assert np.isnan(rays[1]).all() and (rays[2] == 0.5).all()


@pytest.mark.parametrize(("source", "arcs"), [(0, (0, 25)), (100, (3, 30)), (600, (1, 12)), (33, (90, 110))])
def test_distant_times_do_not_depend_on_which_others_are_asked_for(source, arcs):
    mantle, depths, arcs = Mantle(built_in("ak135"), "P"), np.array([0, 35, 400.0]), np.linspace(*arcs, 12)
    alone = [[mantle.times(source, np.array([z]), np.array([arc])).item() for arc in arcs] for z in depths]
    np.testing.assert_allclose(mantle.times(source, depths, arcs), alone, rtol=1e-12)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (uniform(), {"sources": [(9, 0, 0)]}, r"source 0 \(z 9, y 0, x 0\) is outside"),
        (uniform(), {"sources": [(np.nan, 0, 0)]}, "finite"),
        (uniform(), {"order": 4}, "order"),
        (uniform(), {"phase": "S"}, "no S speeds"),
        (uniform(), {"teleseismic": "ak135", "sources": [(99, 0, 0)]}, "spherical"),
        (uniform(vp=5000), {}, "look like m/s"),
        (np.full((3, 3, 3), 5000), {}, "look like m/s"),
        (uniform(vp=np.nan), {}, "NaN"),
        (uniform(vp=0), {}, "in a wall"),
        (uniform(xi=0.6), {}, "hypot"),
        (uniform(eta=0.2, ranges=((0, 8), (0, 11), (0, 99))), {}, "cells of this shape"),
        (np.broadcast_to(np.float32(1), (2048,) * 3), {}, r"needs \d+\.\d GB"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(InputError, match=message):
        travel_times(model, **{"sources": [(1, 1, 1)], "dtype": "float64", "device": "cpu", **options})
