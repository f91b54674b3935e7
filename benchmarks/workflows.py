"""Large jobs through `snakemake`, start-up included, with kernels already compiled. They work in TMPDIR."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import psutil
import zarr

from benchmarks.timing import Benchmark, Row, row
from benchmarks.workloads import x_train
from wavemake import share_path
from wavemake.core.device import Device, host_buffer
from wavemake.detector.models import MODELS
from wavemake.detector.runs.euxfel_writer import write_module_file

_SHOTS_A_SECOND = 300
_BLOCK = 64 * 2**20


def public_folder() -> Path:
    if "WAVEMAKE_PUBLIC" not in os.environ:
        sys.exit("set WAVEMAKE_PUBLIC to the folder of public files that docs/performance.md lists")
    return Path(os.environ["WAVEMAKE_PUBLIC"]).absolute()


def run_snakemake(folder: Path, config: dict[str, Any], *targets: str) -> tuple[float, float]:
    """The seconds taken, and the most memory that one process held, in GB."""
    (folder / "config.json").write_text(json.dumps(config, default=str))
    command = [sys.executable, "-m", "snakemake", *targets, "-s", str(share_path("Snakefile")), "--cores", "all"]
    start, peak, ours = time.perf_counter(), 0, {}
    run = subprocess.Popen([*command, "--configfile", "config.json", "--quiet", "rules", "progress"], cwd=folder)
    while run.poll() is None:
        for process in psutil.process_iter():  # the pool is no child of Snakemake, but shares its folder
            with contextlib.suppress(psutil.Error):
                if process.pid not in ours:
                    ours[process.pid] = process.cwd() == str(folder)
                peak = max(peak, process.memory_info().rss if ours[process.pid] else 0)
        time.sleep(0.1)
    if run.returncode:
        raise RuntimeError("snakemake failed")
    return time.perf_counter() - start, peak / 1e9


def _shots(device: Device) -> Iterator[Row]:
    public = public_folder() / "diffraction"
    crystal = {"cells": 30, "volume_um3": 5, "mosaic": {"spread_deg": 0.05, "domains": 25}}
    job = {
        "detector": {"file": public / "agipd_p700000_r0030.geom"},
        "beam": {"spectrum": {"energy_eV": 9300, "fwhm_eV": 30, "channels": 100}, "fluence_per_m2": 1e22},
        "crystals": {"lysozyme": {"structure": {"file": public / "4bs7.pdb"}, **crystal}},
        "background": {"water": {"volume_um3": 20}},
        "noise": {},
    }
    first = None
    for shots in (1, 1000, 10_000) if device == "gpu" else (1, 16):
        with tempfile.TemporaryDirectory() as name:
            config = {"device": device, "diffraction": {"job": job | {"shots": shots}}}
            start, store = time.time(), "results/diffraction/job/image.zarr"
            # The largest also draws its figure, which takes a few seconds whatever the size.
            whole, peak = run_snakemake(Path(name).resolve(), config, *[store] * (shots < 10_000))
            seconds = Path(name, store, ".snakemake_timestamp").stat().st_mtime - start
            images = zarr.open_array(Path(name, "results/diffraction/job/image.zarr/image"), mode="r")
            first = images[0] if first is None else first
            correct = np.array_equal(images[0], first) and np.asarray(images[-1]).sum() > 1e5
        if shots > 1:
            label, target = (
                f"shots: {shots} of 4BS7 on AGIPD-1M, {peak:.2f} GB, ended at {whole:.1f} s",
                float(shots == 10_000),
            )
            yield row(
                label, device, seconds, f"{_SHOTS_A_SECOND} shots a second", shots / _SHOTS_A_SECOND, target, correct
            )


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file()]


def _forget(paths: list[Path]) -> None:
    """Out of the page cache, as a run's files are when it is first corrected."""
    for path in paths:
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read_and_write(inputs: list[Path], output: Path, size: int) -> float:
    """Only the input and output of a correction, in several threads and past the page cache."""
    block, scratch = (host_buffer((_BLOCK,), np.uint8, "cpu") for _ in range(2))

    def read(path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
        while os.readv(descriptor, [scratch.data]) == _BLOCK:
            pass
        os.close(descriptor)

    block[:] = np.random.default_rng(0).integers(0, 256, _BLOCK, np.uint8)

    def write(number: int) -> None:
        descriptor = os.open(output / str(number), os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        os.write(descriptor, block.data)
        os.fsync(descriptor)
        os.close(descriptor)

    output.mkdir()
    start = time.perf_counter()
    with ThreadPoolExecutor(4) as readers, ThreadPoolExecutor(4) as writers:
        results = readers.map(read, inputs), writers.map(write, range(size // _BLOCK))
        list(map(list, results))
    seconds = time.perf_counter() - start
    shutil.rmtree(output)
    return seconds


def _run(device: Device) -> Iterator[Row]:
    """16 AGIPD modules of X2's trains, to float32 with all previews."""
    train, trains = x_train("X2"), int(os.environ.get("WAVEMAKE_RUN_TRAINS", 14))
    number, position = np.divmod(np.arange(trains * len(train.raw)), len(train.raw))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        (folder / "raw").mkdir()
        for module in range(16):
            path = folder / "raw" / f"RAW-R0001-AGIPD{module:02d}-S00000.h5"
            write_module_file(
                path, MODELS["agipd"], module, 1 + number, position, position, lambda s: train.raw[: s.stop - s.start]
            )
        with h5py.File(folder / "constants.h5", "w") as file:
            file["Offset"], file["Threshold"] = train.constants.offset, train.constants.threshold
        constants = {"files": dict.fromkeys(range(16), "constants.h5"), "stage_gains": [1, 33, 150]}
        job = {"model": "agipd", "runs": {"run": "raw"}, "constants": constants}
        results, config = folder / "results/detector/job", {"detector": {"job": job}}
        run_snakemake(folder, config, "results/detector/job/constants.zarr")
        inputs, size = _files(folder / "raw") + _files(results / "constants.zarr"), 16 * trains * train.expected.nbytes
        _forget(inputs)
        baseline = _read_and_write(inputs, folder / "plain", size)
        stage = (train.raw[:, 1] > train.constants.threshold).sum(axis=0)
        expected = (train.raw[:, 0] - stage.choose(train.constants.offset)) * np.array([1, 33, 150], np.float32)[stage]
        for choice in ("auto", "gpu") if device == "gpu" else ("cpu",):
            compiling = {"device": choice, "detector": {"small": job | {"select": {"frames": [0], "modules": [0]}}}}
            run_snakemake(folder, compiling, "results/detector/small/run/corrected.zarr")
            shutil.rmtree(results.with_name("small") / "run")
            _forget(inputs)
            seconds, peak = run_snakemake(
                folder, config | {"device": choice}, "results/detector/job/run/corrected.zarr"
            )
            last = zarr.open_array(results / "run/corrected.zarr/data", mode="r")[-len(expected) :, 15]
            label = f"run: {size / 1e9:.1f} GB, device {choice}, {peak:.2f} GB"
            yield row(label, device, seconds, "only reading and writing", baseline, 0.8, np.array_equal(last, expected))
            shutil.rmtree(results / "run")


BENCHMARKS: dict[Device, dict[str, Benchmark]] = {
    device: {"shots": partial(_shots, device), "run": partial(_run, device)} for device in ("cpu", "gpu")
}
