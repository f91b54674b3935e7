"""Against StructuredEikonal and eikonalfm."""

import numpy as np
import pytest

import cases
from benchmarks import workloads
from wavemake import traveltime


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
