"""Every step, export and figure of X-ray jobs at a usual size and at ten times that. They work in TMPDIR."""

import argparse
import contextlib
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from benchmarks.timing import seconds_and_memory
from benchmarks.workflows import public_folder, run_snakemake
from wavemake import share_path
from wavemake.core import outputs
from wavemake.core.device import Device, resolve_device
from wavemake.core.driver import run_task
from wavemake.core.project import Project
from wavemake.core.store.reader import Store

type Config = dict[str, Any]

_SCALE = 10
_CRYSTAL = {"structure": {"file": "results/examples/iron-cluster.pdb"}, "cells": 15, "volume_um3": 10}
_EXPORTS = {
    "diffraction.image": {"nxmx": ["a.nxs"], "cxi": ["a.cxi", "a.geom"]},
    "detector.assembled": {"detector-nxmx": ["a.nxs"], "detector-cxi": ["a.cxi", "a.geom"]},
    "detector.corrected": {"frames-last": ["a.h5"]},
}


def _shots(side: int, shots: int, **keys: Any) -> Config:
    spectrum = {"energy_eV": 9300, "fwhm_eV": 20, "channels": 10} | keys.pop("spectrum", {})
    job = {
        "detector": {"flat": {"shape": [side, side], "pixel_mm": 150 / side}, "distance_mm": 120},
        "beam": {"spectrum": spectrum, "fluence_per_m2": 1e22},
        "crystals": {"protein": _CRYSTAL},
        "background": {"water": {"volume_um3": 15}},
        "shots": shots,
    }
    return {"diffraction": {"job": job | keys}}


def _noise(scale: int) -> Config:
    """More pixels, with SASE spectra and the whole noise chain."""
    noise = {"flicker": 0.01, "calibration": 0.02, "point_spread": {"fwhm_px": 1.5}, "gain_adu": 8, "readout_adu": 2}
    return _shots(round(1000 * scale**0.5), 8, noise=noise, powder=True, spectrum={"sase_spike_eV": 3})


def _rotation(scale: int) -> Config:
    return _shots(1000, 10 * scale, noise={}, rotation={"step_deg": 0.2})


def _channels(scale: int) -> Config:
    return _shots(1000, 2, keep_channels=True, spectrum={"channels": 10 * scale})


def _structure(scale: int) -> Config:
    """More reflections of a 264 Å cell, in 100 channels."""
    structure = {"file": public_folder() / "diffraction/5wp2.pdb", "dmin_A": 3.2 / scale ** (1 / 3)}
    crystals = {"cytochrome": {"structure": structure, "cells": 5}}
    return _shots(1000, 1, crystals=crystals, spectrum={"channels": 100})


def _beamline(scale: int) -> Config:
    """More shots and cells of the example, with common mode."""
    config = yaml.safe_load(share_path("config/beamline.yaml").read_text())
    config["diffraction"]["beamline"]["shots"] = 64 * scale
    config["detector"]["beamline"]["simulation"]["frames_per_train"] = 8 * scale
    config["detector"]["beamline"]["correction"]["common_mode"] = {"limit_adu": 30}
    return config


JOBS: dict[str, Callable[[int], Config]] = {
    job.__name__[1:]: job for job in (_noise, _rotation, _channels, _structure, _beamline)
}


def _steps(config: Config, device: Device) -> Iterator[tuple[str, Callable[[], Any]]]:
    tasks = Project(config).tasks
    for store in sorted(tasks, key=lambda store: list(config).index(store.parts[1])):
        label = f"{store.parts[1]} {Path(*store.parts[3:]).with_suffix('')}"
        yield label, partial(run_task, tasks[store], store, device=device)
        yield f"{label}, figure", partial(outputs.plot, [store], Path("a.png"))
        for name, files in _EXPORTS.get(Store(store).attrs["task"], {}).items():
            yield f"{label}, {name}", partial(outputs.export, name, store, list(map(Path, files)))


def _measure(config: Config, device: Device, whole: bool) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        outputs.make_example(Path("results/examples/iron-cluster.pdb"))
        found = {label: seconds_and_memory(step) for label, step in _steps(config, device)}
    if whole:
        with tempfile.TemporaryDirectory() as folder:
            found["all of it by snakemake"] = run_snakemake(Path(folder).resolve(), config | {"device": device})
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.xray_corners", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--only", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--snakemake", action="store_true", help="also run each job through snakemake")
    options = parser.parse_args()
    device = resolve_device(options.device)
    print(f"{'':<52}{'first, s':>9}{'usual, s':>9}{'10x, s':>9}{'usual, GB':>11}{'10x, GB':>9}")
    for name in options.only:
        first = _measure(JOBS[name](1), device, False)
        usual = _measure(JOBS[name](1), device, options.snakemake)
        large = _measure(JOBS[name](_SCALE), device, options.snakemake)
        for label, (seconds, memory) in usual.items():
            print(
                f"{f'{name}: {label}':<52}{first.get(label, usual[label])[0]:>9.2f}{seconds:>9.2f}"
                f"{large[label][0]:>9.2f}{memory:>11.2f}{large[label][1]:>9.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
