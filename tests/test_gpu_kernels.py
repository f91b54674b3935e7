"""Every GPU kernel compiles, and gives the CPU's result in the CUDA simulator."""

import numpy as np
import pytest

pytest.importorskip("numba_cuda", reason="install the nvvm extra")

import simulated_gpu
from wavemake.core.device import visible_gpus
from wavemake.detector import correct_dssc
from wavemake.detector.correct import Corrector
from wavemake.diffraction import Background, Beam, Crystal, Noise, StructureFactors, add_noise, mosaic_domains, simulate
from wavemake.geometry import Detector, Sensor
from wavemake.traveltime import first_arrivals, sinusoid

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


@pytest.mark.parametrize(("dtype", "shape"), [("float32", (2, 4)), ("float16", (3, 3))])
def test_correction(dtype, shape):
    random = np.random.default_rng(0)
    raw = random.integers(0, 512, (5, *shape), np.uint16)
    raw[1, 0, 0] = 65535
    offset = random.normal(5, 1, (2, *shape))
    offset[0, 1, 1] = np.nan
    cells, options = [1, 0, 7, 1, 0], {"keep": [0, 1, 2, 4], "dtype": dtype}
    on_gpu, on_cpu = (correct_dssc(raw, cells, offset, **options, device=device) for device in ("gpu", "cpu"))
    for name in on_cpu:
        np.testing.assert_allclose(on_gpu[name], on_cpu[name], rtol=1e-7, err_msg=name)
    plain = Corrector(offset, dtype=dtype, device="gpu").correct(raw, cells, keep=options["keep"])
    np.testing.assert_array_equal(plain.data, on_cpu["data"])


@pytest.mark.parametrize(("shape", "dtype"), [("gauss", "float32"), ("gauss", "float64"), ("square", "float32")])
def test_diffraction(shape, dtype):
    scene = (
        Detector.flat((3, 4), 3.0, 50, sensor=Sensor(0.3, 0.2, 2)),
        Beam.from_spectrum([9000, 9400, 9900], fluence_per_m2=1e28),
        Crystal(np.diag([20, 25, 30]), 3, shape=shape, mosaic=mosaic_domains(1, 3)),
        StructureFactors([(0, 0, 0), (1, 0, 0)], [0, 300], default_F=100),
    )
    options = {"background": Background([0, 1], [3, 2], 1e7), "oversample": 2, "dtype": dtype}
    on_gpu, on_cpu = (simulate(*scene, **options, device=device) for device in ("gpu", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-5)


def test_noise():
    photons = np.geomspace(0.1, 1e4, 24, dtype=np.float32).reshape(2, 3, 4)
    for noise in Noise(), Noise(flicker=0.1, calibration=0.1, readout_adu=1, point_spread={"fwhm_px": 1}):
        on_gpu, on_cpu = (add_noise(photons, noise, device=device) for device in ("gpu", "cpu"))
        np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-5)
