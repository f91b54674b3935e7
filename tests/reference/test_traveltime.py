"""Against closed forms, StructuredEikonal, eikonalfm, TomoATT and TauP. `pytest -rP` shows the figures."""

import numpy as np
import pytest
import xarray as xr

import cases
from benchmarks import seismic_cases, workloads
from wavemake import traveltime
from wavemake.core.project import run_job
from wavemake.traveltime.grid import arc_degrees


@pytest.mark.parametrize("name", cases.names("traveltime", "fim_*.json"))
def test_first_order_fields(name, device):
    case, expected = cases.inputs("traveltime", name), cases.arrays("traveltime", name)["T"]
    speed = getattr(traveltime, case["map"])(case["shape_xyz"][::-1])
    time = traveltime.first_arrivals(speed, np.fliplr(case["seeds"]), spacing_km=case["spacing"][::-1], device=device)
    stride = slice(None, None, case["stride"])
    np.testing.assert_allclose(time.values.T[stride, stride, stride], expected, rtol=2e-6)


@pytest.mark.parametrize(("n", "pattern"), workloads.T1_CHECKS)
def test_benchmark_values(n, pattern, device):
    time = traveltime.first_arrivals(workloads.t1_speed(n, pattern), [(n // 2,) * 3], device=device).values
    assert (time[0, 0, 0], time.mean(dtype=float)) == pytest.approx(workloads.T1_CHECKS[n, pattern], rel=1e-5)


def test_marmousi_is_as_close_as_the_first_order_peer(public, device):
    case, expected = cases.inputs("traveltime", "marmousi"), cases.arrays("traveltime", "marmousi")["T_stride5"]
    speed = np.load(public / "traveltime" / "marmousi.npy")[:, None] / 1000
    (z, x), (dz, dx) = case["source_index_zx"], case["spacing"]
    time = traveltime.first_arrivals(speed, [(z, 0, x)], spacing_km=(dz, 1, dx), device=device)
    error = np.abs(time.values[::5, 0, ::5] - expected)
    peer = case["peer_error_all_nodes"]["eikonalfm plain order 1"]
    assert error.max() <= peer["max"]
    assert error.mean() == pytest.approx(peer["mean"], rel=0.02)  # the peer's mean is over all nodes


def assert_within(found, expected, *peers):
    """No worse than the best of the peers, in the largest and in the mean error."""
    error = np.abs(np.asarray(found) - expected)
    print(f"largest and mean error: {1e3 * error.max():.3g} and {1e3 * error.mean():.3g} ms")
    assert error.max() <= min(peer["max"] for peer in peers)
    assert error.mean() <= min(peer["mean"] for peer in peers)


def cartesian_axes(case):
    parts = zip("xyz", case["origin"], case["spacing"], case["shape_xyz"], strict=True)
    return {axis: xr.DataArray(o + step * np.arange(n), dims=axis) for axis, o, step, n in parts}


def spherical_axes(grid):
    ends = grid["dep"], grid["lat"], grid["lon"]
    parts = zip(("depth", "lat", "lon"), ends, grid["n_rtp"], strict=True)
    return {axis: xr.DataArray(np.linspace(*span, n), dims=axis) for axis, span, n in parts}


@pytest.mark.parametrize("name", cases.names("traveltime", "gradient_*.json"))
def test_gradients(name, device):
    case, expected = cases.inputs("traveltime", name), cases.arrays("traveltime", name)
    axes, source = cartesian_axes(case), [case["source"][::-1]]
    speed = sum(slope * axis for slope, axis in zip(case["gradient"], axes.values(), strict=True)) + case["v0"]
    speed, peers = speed.assign_coords(axes), case["peer_error_all_nodes"].values()
    time = traveltime.travel_times(speed, source, device=device)
    assert_within(time.values[0].T[::4, ::4, ::4], expected["T_exact_stride4"], *peers)
    at_receivers = traveltime.arrival_times(speed, source, np.fliplr(expected["receivers"]), device=device)
    assert_within(at_receivers["time"][0], expected["t_exact"], *peers)


def test_elliptical(device):
    case, expected = cases.inputs("traveltime", "elliptical"), cases.arrays("traveltime", "elliptical")
    values = {name: (("x", "y", "z"), np.full(case["shape_xyz"], case[name])) for name in ("vel", "xi", "eta", "zeta")}
    model, source = xr.Dataset(values, cartesian_axes(case)), [case["source"][::-1]]
    time = traveltime.travel_times(model, source, device=device)
    np.testing.assert_allclose(time.values[0].T[::4, ::4, ::4], expected["T_exact_stride4"], rtol=1e-5)
    at_receivers = traveltime.arrival_times(model, source, np.fliplr(expected["receivers"]), device=device)
    np.testing.assert_allclose(at_receivers["time"][0], expected["t_exact"], rtol=1e-5)


@pytest.mark.parametrize("name", cases.names("traveltime", "spherical_*.json"))
def test_spherical(name, device):
    case, expected = cases.inputs("traveltime", name), cases.arrays("traveltime", name)
    grid, source, peers = case["grid"], case["source"], case["peer_error"].values()
    ranges = grid["dep"], grid["lat"], grid["lon"]
    model, _ = seismic_cases.t2(grid["n_rtp"], ranges, source, case["v0"], case["g"], case["A"])
    np.testing.assert_allclose(model["speed"].values[::-4, ::4, ::4], expected["vel_stride4"], rtol=1e-6)
    time = traveltime.travel_times(model, [source], device=device).values[0]
    assert_within(time[::-4, ::4, ::4], expected["T_exact_stride4"], *(peer["all_nodes"] for peer in peers))
    at_receivers = traveltime.arrival_times(model, [source], expected["receivers"], device=device)
    assert_within(at_receivers["time"][0], expected["t_exact"], *(peer["receivers"] for peer in peers))


def test_heterogeneous_anisotropic(device):
    name = "heterogeneous_anisotropic"
    case, expected = cases.inputs("traveltime", name), cases.arrays("traveltime", name)
    axes = spherical_axes(case["grid"])
    depth, lat, lon = xr.broadcast(*axes.values())
    a, b, c = np.pi * (lat - lat.min()), np.pi * (lon - lon.min()), np.pi * depth / 40
    speed = (5.8 + 0.035 * depth) * (1 + 0.06 * np.sin(a) * np.sin(b) * np.cos(c))
    anisotropy = {"xi": 0.04 * np.cos(a) * np.sin(b) * np.cos(c), "eta": 0.04 * np.sin(a) * np.cos(b)}
    model = xr.Dataset({"vel": speed, **anisotropy}, axes)
    found = traveltime.arrival_times(model, expected["sources"], expected["receivers"], device=device)
    assert_within(found["time"], expected["t_fine"], *case["peer_difference_from_t_fine"].values())


def test_ak135_is_twice_as_close_as_pykonal(device):
    case, expected = cases.inputs("traveltime", "ak135_first_p"), cases.arrays("traveltime", "ak135_first_p")
    grid = {"depth_km": [0, 900, 361], "lat_deg": [0, 0, 1], "lon_deg": [0, 20.5, 411]}
    sources = [(depth, 0, 0) for depth in expected["source_depth"]]
    receivers = [(case["receiver_depth"], 0, distance) for distance in expected["distance_deg"]]
    model = traveltime.load_model(earth_model=case["model"], grid=grid)
    found = traveltime.arrival_times(model, sources, receivers, device=device)
    peer = next(errors for name, errors in case["peer_error"].items() if "2.5 km" in name)
    assert_within(found["time"], expected["t_first"], {key: error / 2 for key, error in peer.items()})


def test_marmousi_is_as_close_as_the_second_order_peer(public, device):
    case, expected = cases.inputs("traveltime", "marmousi"), cases.arrays("traveltime", "marmousi")["T_stride5"]
    speed = np.load(public / "traveltime" / "marmousi.npy")[:, None] / 1000
    (z, x), (dz, dx) = case["source_index_zx"], case["spacing"]
    time = traveltime.travel_times(speed, [(z * dz, 0, x * dx)], spacing_km=(dz, 1, dx), device=device)
    assert_within(time.values[0, ::5, 0, ::5], expected, case["peer_error_all_nodes"]["eikonalfm factored order 2"])


def test_c1_and_t2(device):
    for (model, exact), source, bound in (
        (seismic_cases.c1(101), seismic_cases.C1_SOURCE, {"max": 0.08e-3, "mean": 0.02e-3}),
        (seismic_cases.t2((101,) * 3), seismic_cases.T2_SOURCE, {"max": 5.5e-3, "mean": 1.5e-3}),
    ):
        assert_within(traveltime.travel_times(model, [source], device=device)[0], exact, bound)


@pytest.mark.parametrize(
    ("phase", "depth", "distance"), [("P", 33, 35), ("P", 550, 75), ("S", 100, 60), ("P", 10, 105)]
)
def test_teleseismic_times_agree_with_taup(phase, depth, distance, device):
    taup = pytest.importorskip("obspy.taup").TauPyModel("ak135")
    grid = {"depth_km": [0, 300, 61], "lat_deg": [-2, 2, 21], "lon_deg": [-2, 2, 21]}
    source, receivers = (
        np.array([depth, 0.4 * distance, -0.95 * distance]),
        np.array([(0, 0, 0), (0, -1.3, 1.9), (150, 1, -1)]),
    )
    model = traveltime.load_model(earth_model="ak135", grid=grid)
    found = traveltime.arrival_times(model, [source], receivers, phase=phase, teleseismic="ak135", device=device)
    expected = [
        # TauP takes only receivers above the source.
        taup.get_travel_times(max(depth, z), arc, [f"tt{phase.lower()}"], min(depth, z))[0].time
        for z, arc in zip(receivers[:, 0], arc_degrees(source, receivers)[0], strict=True)
    ]
    print(f"largest difference: {1e3 * np.abs(found['time'].values[0] - expected).max():.0f} ms")
    np.testing.assert_allclose(found["time"][0], expected, rtol=0, atol=0.1)


def test_california_picks(public, tmp_path, device):
    case, peer = cases.inputs("traveltime", "california_forward"), cases.arrays("traveltime", "california_forward")
    keys = zip(("depth_km", "lat_deg", "lon_deg"), ("dep", "lat", "lon"), case["grid"]["n_rtp"], strict=True)
    layers = [{"depth_km": z, "vp_km_s": v} for z, v in zip(case["model"]["depth"], case["model"]["vel"], strict=True)]
    model = {"layers": layers, "between_layers": "linear", "grid": {k: [*case["grid"][a], n] for k, a, n in keys}}
    job = {"model": model, "survey": {"picks": public / "traveltime/src_rec_california.dat"}, "tables": False}
    times = run_job("traveltime", job, tmp_path, device=device)["times"]
    assert dict(times.sizes) == {"event": 2501, "station": 152, "pick": 19885}
    print(f"RMS residual: {(rms := np.sqrt(np.mean(times['residual'].values ** 2))):.3f} s")
    assert rms == pytest.approx(case["peer"]["rms"], abs=0.02)
    assert np.abs(times["predicted"].values - peer["t_upwind1"]).mean() < 0.1  # the peer's grid error
