"""The inputs of the named workloads. The tests check their results against the peers'."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from wavemake import diffraction, traveltime
from wavemake.detector import Constants
from wavemake.diffraction import Background, Beam, Crystal, StructureFactors, rotation
from wavemake.geometry import Detector, Panel, Sensor

_CHECKS_FILE = Path(__file__).parents[1] / "tests/reference/data/diffraction/benchmark_checks.npz"

T1_CHECKS = {
    (256, "constant"): (224.4891, 124.7237),
    (256, "sinusoid"): (29.21463, 20.60773),
    (256, "checker"): (35.21019, 20.23213),
    (512, "constant"): (446.5814, 247.9489),
    (512, "sinusoid"): (57.95431, 40.92085),
    (512, "checker"): (59.50555, 34.33267),
}
"""StructuredEikonal's time at the origin, and its mean."""

D_CHECKS = {
    "D1": (9375577.7, 444133.8),
    "D2": (9525111, 402578),
    "D3": (4030110, 290340),
    "D4": (11216.912, 5173.452),
    "D4b": (9375577.7, 444133.8),
    "D5": (2.4662952e9, 829.3662),
}
"""simtbx's image sum and peak."""
D_TOLERANCE = {"D2": (1e-3, 1e-3), "D3": (1e-3, 1e-3)}
"""Of sum and peak. Where a pixel has several samples, simtbx gives all the polarisation of the last."""
DEFAULT_TOLERANCE = (1e-5, 1e-4)


def t1_speed(n: int, pattern: str) -> np.ndarray:
    shape = (n, n, n)
    if pattern == "constant":
        return np.ones(shape, np.float32)
    return traveltime.sinusoid(shape) if pattern == "sinusoid" else traveltime.checker(shape, n // 16)


@dataclass(frozen=True)
class Train:
    model: str
    raw: np.ndarray
    constants: Constants
    expected: np.ndarray
    """By plain NumPy."""

    @property
    def cells(self) -> np.ndarray:
        return np.arange(len(self.raw), dtype=np.uint16)


def x_train(name: str) -> Train:
    """One train of X1-400, X2, X3 or X4."""
    random = np.random.default_rng(0)

    def normal(mean: float, deviation: float, shape: tuple[int, ...]) -> np.ndarray:
        return mean + deviation * random.standard_normal(shape, np.float32)

    if name == "X1":
        offset = normal(55, 8, (400, 128, 512))
        signal = normal(0, 1.2, offset.shape) + np.float32(9) * (random.random(offset.shape, np.float32) < 0.1)
        raw = np.rint(offset + signal).astype(np.uint16)
        return Train("dssc", raw[:, None], Constants(offset), raw - offset)
    model, shape, offsets, gains, signals = {
        "X2": ("agipd", (352, 512, 128), (5000, 200), (1, 0.03), (5200, 200)),
        "X3": ("jungfrau", (16, 512, 1024), (2500, 200), (40, 1), (3000, 300)),
        "X4": ("lpd", (512, 256, 256), (1000, 50), (1, 0.03), (1200, 80)),
    }[name]
    draw = random.random(shape, np.float32)
    stage = (draw < 0.01).astype(np.uint16) + (draw < 0.001)
    offset, gain, signal = (
        normal(*offsets, (3, *shape)),
        normal(*gains, (3, *shape)),
        normal(*signals, shape).astype(np.uint16),
    )
    gain = 1 / gain if name == "X3" else gain
    bad = None if name == "X3" else (random.random((3, *shape), np.float32) < 0.005).astype(np.uint32)
    expected = (signal - stage.choose(offset)) * stage.choose(gain)
    if bad is not None:
        expected[stage.choose(bad) != 0] = np.nan
    if name == "X2":
        threshold = np.stack([normal(7000, 50, shape), normal(9000, 50, shape)])
        raw = np.stack([signal, normal(6000, 40, shape).astype(np.uint16) + 2000 * stage], axis=1)
        return Train(model, raw, Constants(offset, gain, threshold, bad), expected)
    raw = signal | (stage << 12 if name == "X4" else (stage + (stage == 2)) << 14)
    return Train(model, raw[:, None], Constants(offset, gain, bad=bad), expected)


D1_CELL = diffraction.cell_vectors(67.2, 59.8, 47.2, 90, 110.3, 90) @ rotation((1, 2, 3), 40).T
D1_ENERGY = 7070.0 + np.arange(100)
D1_WEIGHT = np.exp(-((np.arange(100) - 50) ** 2) / 800) * (1 + 0.8 * np.sin(1.7 * np.arange(100)))
D1_HKL_MIN = (-40, -36, -28)


def d1_mosaic() -> np.ndarray:
    j = np.arange(25)
    z = 1 - (2 * (7 * j % 25) + 1) / 25
    r = np.sqrt(1 - z**2)
    return rotation(np.stack([r * np.cos(2.4 * j), r * np.sin(2.4 * j), z], axis=1), 0.004 * (j + 0.5))


@cache
def d1_amplitudes() -> np.ndarray:
    h, k, l = np.ogrid[-40:41, -36:37, -28:29]
    inverse = np.linalg.inv(D1_CELL)
    inverse_d_squared = sum((row[0] * h + row[1] * k + row[2] * l) ** 2 for row in inverse)
    present = ((h + k) % 2 == 0) & (inverse_d_squared <= 1.7**-2) & (inverse_d_squared > 0)
    base = present * 200 * np.exp(-4 * inverse_d_squared) * (1.1 + np.sin(0.7 * h + 1.3 * k + 2.1 * l))
    return np.array([base * (1 + 0.05 * np.sin(0.37 * h - 0.59 * k + 0.83 * l + 0.11 * c)) for c in range(100)])


@cache
def d1_factors() -> StructureFactors:
    return StructureFactors.from_box(d1_amplitudes(), D1_HKL_MIN)


@dataclass(frozen=True)
class Shot:
    """The beam and crystals are made anew for each call, as they are for each shot of a data set."""

    detector: Detector
    beam: Callable[[], Beam]
    crystals: Callable[[], list[Crystal]]
    factors: StructureFactors | tuple[()]
    options: dict[str, Any]

    def __call__(self, **options: Any) -> xr.DataArray:
        return diffraction.simulate(self.detector, self.beam(), self.crystals(), self.factors, **self.options | options)


def d_shot(name: str, **crystal_options: Any) -> Shot:
    detector = Detector.flat((3000, 3000), 0.11, 141.7)
    energy, weight = D1_ENERGY, D1_WEIGHT
    options: dict[str, Any] = {"oversample": 1}
    crystal: dict[str, Any] = {"cells": 72, "mosaic": d1_mosaic(), "spot_scale": 1000}
    y, x = np.ogrid[:3000, :3000]
    if name == "D2":
        crystal["shape"], options["oversample"] = "square", 2
        weight = np.where(np.arange(100) % 10 == 5, weight, 0)
    elif name == "D3":
        energy = 9450.0 + np.arange(100)
        origins = [(-156 + 19.5 * (j % 16), 156 - 19.5 * (j // 16), -200) for j in range(256)]
        slow_steps = rotation((1, 0, 0), 0.3 * np.sin(np.arange(256))) @ (0, -0.075, 0)
        panels = [Panel(o, (0.075, 0, 0), slow, (254, 254)) for o, slow in zip(origins, slow_steps, strict=True)]
        detector = Detector(panels, Sensor(0.32, 0.115, layers=4))
    elif name == "D4":
        detector = detector.select(mask=(x // 10 + 37 * (y // 10)) % 100 == 0)
    elif name == "D4b":
        brightest = np.load(_CHECKS_FILE)["D4b_tiles"]
        detector = detector.select(mask=np.isin(300 * (y // 10) + x // 10, brightest))

    def beam() -> Beam:
        return Beam.from_spectrum(energy, weight, fluence_per_m2=1e23)

    if name == "D5":
        stol = 0.0125 * np.arange(49)
        amplitude = 2.57 + 5.5 * np.exp(-(((stol - 0.16) / 0.05) ** 2)) + 3 * np.exp(-(((stol - 0.25) / 0.12) ** 2))
        return Shot(detector, beam, list, (), {"background": Background(stol, amplitude, 3e13)})
    return Shot(detector, beam, lambda: [Crystal(D1_CELL, **crystal | crystal_options)], d1_factors(), options)
