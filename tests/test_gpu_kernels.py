"""Every GPU kernel compiles, and gives the CPU's result in the CUDA simulator."""

import numpy as np
import pytest

pytest.importorskip("numba_cuda", reason="install the nvvm extra")

import simulated_gpu
from wavemake.core.device import visible_gpus
from wavemake.detector import Constants, Corrector, calibrate, correct
from wavemake.diffraction import (
    Background,
    Beam,
    Crystal,
    Noise,
    StructureFactors,
    add_noise,
    list_spots,
    mosaic_domains,
    simulate,
)
from wavemake.geometry import Detector, Sensor

pytestmark = pytest.mark.skipif(bool(visible_gpus()), reason="the other tests run the kernels on the real GPU")


@pytest.fixture(autouse=True)
def simulator(monkeypatch):
    simulated_gpu.install(monkeypatch)


def assert_same(on_gpu, on_cpu):
    assert set(on_gpu) == set(on_cpu)
    for name in on_cpu:
        np.testing.assert_allclose(on_gpu[name], on_cpu[name], rtol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("model", "shape", "options"),
    [
        ("dssc", (3, 3), {"dtype": "float16", "lit_threshold": 3e4}),
        ("dssc", (3, 3), {"lit_threshold": 1, "unscored": np.tri(3, dtype=bool)}),
        ("lpd", (2, 4), {"dtype": "uint8", "photon": 9, "common_mode": {"block": (2, 4), "limit_adu": 1e4}}),
        ("agipd", (2, 4), {"with_mask": True, "with_stage": True, "demote_below_adu": 2e4}),
    ],
)
def test_correction(model, shape, options):
    random, stages = np.random.default_rng(0), 1 if model == "dssc" else 3
    raw = random.integers(0, 2**16, (5, 2 if model == "agipd" else 1, *shape), np.uint16)
    raw[1, 0, 0, 0] = 65535
    offset = random.normal(5, 1, (stages, 2, *shape))
    offset[0, 0, 1, 1] = np.nan
    threshold = np.multiply.outer([2e4, 4e4], np.ones(offset.shape[1:]))
    constants = Constants(offset, [1, 2, 3][:stages], threshold if model == "agipd" else None)
    cells, keep = [1, 0, 7, 1, 0], [0, 1, 2, 4]
    on_gpu, on_cpu = (correct(model, raw, cells, constants, keep=keep, **options, device=d) for d in ("gpu", "cpu"))
    assert_same(on_gpu, on_cpu)
    plain = Corrector(model, constants, **options, device="gpu").correct(raw, cells, keep=keep)
    np.testing.assert_array_equal(plain.data, on_gpu["data"])


def test_darks():
    raw = np.random.default_rng(0).integers(0, 9000, (3, 6, 2, 3, 3), np.uint16)
    assert_same(*(calibrate("agipd", [(run, [0, 1] * 3) for run in raw], device=d) for d in ("gpu", "cpu")))


@pytest.mark.parametrize(("shape", "dtype"), [("gauss", "float32"), ("gauss", "float64"), ("square", "float32")])
def test_diffraction(shape, dtype):
    scene = (
        Detector.flat((3, 4), 3.0, 50, sensor=Sensor(0.3, 0.2, 2)),
        Beam.from_spectrum([9000, 9400, 9900 if dtype == "float64" else 9800], fluence_per_m2=1e28),
        Crystal(np.diag([20, 25, 30]), 3, shape=shape, mosaic=mosaic_domains(1, 3)),
        StructureFactors([(0, 0, 0), (1, 0, 0)], [0, 300], default_F=100),
    )
    options = {"background": Background([0, 1], [3, 2], 1e7), "oversample": 2, "dtype": dtype}
    on_gpu, on_cpu = (simulate(*scene, **options, device=device) for device in ("gpu", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-5)
    if dtype == "float64":
        # The simulator starts a thread for each reflection that the beam can reach, and long waves reach few.
        scene = Detector.flat((3, 4), 15.0, 50), Beam.from_spectrum([2200, 2400], fluence_per_m2=1e28), *scene[2:]
        on_gpu, on_cpu = (list_spots(*scene, oversample=2, device=device) for device in ("gpu", "cpu"))
        assert_same(on_gpu, on_cpu)
        assert on_cpu["photons"].size > 10


def test_noise():
    photons = np.geomspace(0.1, 1e4, 24, dtype=np.float32).reshape(2, 3, 4)
    for noise in Noise(), Noise(flicker=0.1, calibration=0.1, readout_adu=1, point_spread={"fwhm_px": 1}):
        on_gpu, on_cpu = (add_noise(photons, noise, device=device) for device in ("gpu", "cpu"))
        np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-5)
