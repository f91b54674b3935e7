"""Workloads D1 to D5, and shots that culling does not favour."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks import workloads
from benchmarks.every_term import every_term
from benchmarks.timing import Benchmark, Row, cpu_seconds, gpu_seconds, row
from benchmarks.workloads import Shot, d_shot
from wavemake.core.device import Device, to_host
from wavemake.diffraction import Beam, Crystal, StructureFactors, mosaic_domains, oversample_for

_SIMTBX = "simtbx on an H100, float32 kernel (stated)"
_PLAIN = "plain float64 Numba loop on one core, scaled from a cut"
# simtbx's time and our target, in ms
_GPU_MS = {"D1": (108, 0.5), "D2": (105, 25), "D3": (1048, 5), "D4": (2.7, 2.7), "D4b": (2.6, 0.26), "D5": (8.1, 0.4)}
_CPU_TARGETS = {"D1": 300, "D2": 8}


def _matches_simtbx(name: str, image: np.ndarray) -> bool:
    total, peak = workloads.D_CHECKS[name]
    of_sum, of_peak = workloads.D_TOLERANCE.get(name, workloads.DEFAULT_TOLERANCE)
    return bool(abs(image.sum(dtype=float) / total - 1) <= of_sum and abs(image.max() / peak - 1) <= of_peak)


def _time(shot: Shot, device: Device, repeats: int = 9, burst: int = 8) -> tuple[float, np.ndarray]:
    if device == "gpu":
        seconds, image = gpu_seconds(lambda _: shot(device="gpu", keep_on_gpu=True), burst, repeats)
    else:
        replace(shot, detector=shot.detector.select(pixels=[0]))(device="cpu")  # compiles, and loads the tables
        seconds, image = cpu_seconds(partial(shot, device="cpu"), repeats, warm_up=repeats > 1)
    return seconds, to_host(image.data)


def _plain_loop(shot: Shot, image: np.ndarray, box: np.ndarray, terms: float = 1e8) -> tuple[float, bool]:
    """The plain loop's time for the whole image, from pixels spread over it; and whether the image agrees with it."""
    beam, (crystal,) = shot.beam(), shot.crystals()
    beam = beam.with_sources(
        beam.wavelength_A, beam.weight, beam.direction, np.where(beam.weight > 0, beam.channel, -1)
    )
    side = oversample_for(crystal, shot.detector, beam.wavelength_A.min(), shot.options["oversample"])
    per_pixel = side**2 * np.count_nonzero(beam.weight) * len(crystal.domain_cells_A)
    # Runs of neighbouring pixels, so that the loop's caches are as warm as on a whole image.
    starts = np.linspace(0, image.size - 100, max(int(terms / per_pixel / 100), 1)).astype(int)
    cut = shot.detector.select(pixels=np.append(starts[:, None] + np.arange(100), image.argmax()))
    assert isinstance(shot.factors, StructureFactors)
    loop = partial(every_term, beam=beam, crystal=crystal, box=box, hkl_min=workloads.D1_HKL_MIN, oversample=side)
    loop = partial(loop, default_F=shot.factors.default_F)
    fixed_cost, _ = cpu_seconds(partial(loop, shot.detector.select(pixels=[0])), 1)
    seconds, expected = cpu_seconds(partial(loop, cut), 1, warm_up=False)
    agrees = np.abs(image - expected)[cut.selected].max() <= 1e-4 * expected.max()
    return (seconds - fixed_cost) * image.size / np.count_nonzero(cut.selected), agrees


def _on_gpu(name: str) -> Iterator[Row]:
    shot, (peer, target) = d_shot(name), _GPU_MS[name]
    seconds, image = _time(shot, "gpu")
    yield row(name, "gpu", seconds, _SIMTBX, peer / 1e3, peer / target, _matches_simtbx(name, image))
    if name == "D1":
        finer = replace(shot, options={"oversample": 7})
        seconds, image = _time(finer, "gpu")
        _, agrees = _plain_loop(finer, image, workloads.d1_amplitudes(), 2e7)
        yield row("D1 at oversample 7", "gpu", seconds, f"49 × {_SIMTBX}", 49 * peer / 1e3, 49 * peer / 5, agrees)


def _on_cpu(name: str) -> Iterator[Row]:
    shot = d_shot(name)
    seconds, image = _time(shot, "cpu", 5 if name == "D1" else 1)
    baseline, agrees = _plain_loop(shot, image, workloads.d1_amplitudes(), 2e8)
    yield row(name, "cpu", seconds, _PLAIN, baseline, _CPU_TARGETS[name], agrees and _matches_simtbx(name, image))


def _unfavourable(device: Device) -> Iterator[Row]:
    """Changes to D1. On the CPU the detector has 500 × 500 pixels of six times the size."""
    pink = np.linspace(7120 * 0.975, 7120 * 1.025, 100)
    long_cell = workloads.D1_CELL * [[1], [1], [264 / 47.2]]
    box = workloads.d1_amplitudes()
    shots = {
        "3 cells a side": d_shot("D1", cells=3),
        "a 264 Å cell": replace(
            d_shot("D1"),
            crystals=lambda: [Crystal(long_cell, (72, 72, 13), mosaic=workloads.d1_mosaic())],
            factors=StructureFactors.from_box(box, workloads.D1_HKL_MIN, default_F=50),
        ),
        "a 5% pink beam": replace(d_shot("D1"), beam=lambda: Beam.from_spectrum(pink, fluence_per_m2=1e23)),
        "1,000 domains": d_shot("D1", mosaic=mosaic_domains(0.06, 1000)),
        "the round shape": d_shot("D1", shape="round"),
        "the tophat shape": d_shot("D1", shape="tophat"),
    }
    for label, shot in shots.items():
        if device == "cpu":
            shot = replace(shot, detector=shot.detector.flat((500, 500), 0.66, 141.7))
        seconds, image = _time(shot, device, repeats=3 if device == "gpu" else 1, burst=1)
        baseline, agrees = _plain_loop(shot, image, box, 2e7)
        yield row(f"D1 with {label}", device, seconds, _PLAIN, baseline, 1, agrees)


BENCHMARKS: dict[Device, dict[str, Benchmark]] = {
    "cpu": {name: partial(_on_cpu, name) for name in _CPU_TARGETS} | {"D1-variants": partial(_unfavourable, "cpu")},
    "gpu": {name: partial(_on_gpu, name) for name in _GPU_MS} | {"D1-variants": partial(_unfavourable, "gpu")},
}
