"""The travel-time kernels compile for a GPU, and give the CPU's result in the CUDA simulator."""

import numpy as np
import pytest

pytest.importorskip("numba_cuda", reason="install the nvvm extra")

import simulated_gpu
from wavemake.core.device import to_host, visible_gpus
from wavemake.traveltime import first_arrivals, rays, sinusoid
from wavemake.traveltime.adjoint import gradient
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.medium import Medium
from wavemake.traveltime.solver import Solver

pytestmark = pytest.mark.skipif(bool(visible_gpus()), reason="the other tests run the kernels on the real GPU")


@pytest.fixture(autouse=True)
def simulator(monkeypatch):
    simulated_gpu.install(monkeypatch)


def test_first_arrivals():
    speed = sinusoid((3, 10, 19))
    speed[:, 2:, 9] = 0
    arguments = speed, [(0, 9, 0), (2, 7, 8)]
    on_gpu, on_cpu = (first_arrivals(*arguments, spacing_km=(1, 2, 0.5), device=device) for device in ("gpu", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-6)


@pytest.mark.parametrize(("shape", "dtype", "order"), [((3, 2, 10), "float32", 2), ((1, 9, 9), "float64", 1)])
def test_times_rays_and_gradient(shape, dtype, order):
    random = np.random.default_rng(0)
    anisotropy = {"eta": 0.1 + 0.02 * random.random(shape)} if dtype == "float64" else {}
    medium = Medium(Grid(shape, (0, 10, 20), (10, 0.1, 0.1), True), {"P": 5 + random.random(shape)}, anisotropy)
    last, results = np.array(shape) - 1, []
    for device in "gpu", "cpu":
        fields = Solver(medium, "P", device, order=order, dtype=dtype).solve(0.3 * last[None], keep_stages=True)
        readings = fields.read(np.zeros(2, int), np.outer([0.99, 0.9], last))
        found = [readings.time, readings.gradient(), readings.heading(), rays.trace(readings, 5)]
        results.append([*found, to_host(gradient(fields, readings, np.array([1, -0.5]))), to_host(fields.into_times())])
    for on_gpu, on_cpu in zip(*results, strict=True):
        np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-4, atol=1e-5 * np.abs(on_cpu).max())
