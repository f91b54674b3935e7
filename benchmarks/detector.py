"""Workloads X1 to X5."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from benchmarks.timing import Benchmark, Row, cpu_seconds, gpu_seconds, one_core, row, wall_seconds
from benchmarks.workloads import Train, x_train
from wavemake import run_task
from wavemake.core.device import Device, array_module, host_buffer, to_host
from wavemake.detector import Corrector
from wavemake.detector.job import DetectorJob
from wavemake.detector.models import MODELS
from wavemake.detector.runs.euxfel_writer import write_module_file

_CALNG = "calng's early kernel on an H100 (stated)"
_CUPY = "a fused CuPy kernel on an H100 (stated)"
# Trains in a batch, the baseline, and its time and our target per train in µs
_BATCHED = {
    "X1": (8, _CALNG, 280, 65),
    "X2": (8, _CUPY, 249, 120),
    "X3": (10, "psana's CUDA kernel on an H100 (stated)", 54, 27),
    "X4": (8, _CUPY, 246, 120),
}


def _same(ours: Any, expected: np.ndarray) -> bool:
    return all(np.array_equal(part, expected, equal_nan=True) for part in to_host(ours).reshape(-1, *expected.shape))


def _x1_on_cpu() -> Iterator[Row]:
    train = x_train("X1")
    raw, cells, offset = train.raw, train.cells, train.constants.offset[0]
    ours, theirs = np.empty_like(offset), np.empty_like(offset)
    corrector = Corrector("dssc", train.constants, device="cpu")

    def frame_by_frame() -> None:
        for frame, cell in enumerate(cells):
            np.subtract(raw[frame, 0], offset[cell], out=theirs[frame])

    seconds, _ = cpu_seconds(lambda: corrector.correct(raw, cells, out=ours), 25)
    baseline, _ = cpu_seconds(frame_by_frame, 25)
    yield row("X1-400", "cpu", seconds, "NumPy per frame with out=", baseline, 1.3, np.array_equal(ours, theirs))


def _x3_on_cpu() -> Iterator[Row]:
    import aare

    train = x_train("X3")
    raw, cells = np.tile(train.raw[:, 0], (10, 1, 1)), np.tile(train.cells, 10)
    corrector = Corrector("jungfrau", train.constants, device="cpu")
    # aare has no cells, so it gets each cell's frames and constants together. Both sides reuse their memory.
    by_cell = [
        [
            np.ascontiguousarray(part)
            for part in (raw[cell::16], train.constants.offset[:, cell], 1 / train.constants.gain[:, cell])
        ]
        for cell in train.cells
    ]
    out = np.empty(raw.shape, np.float32)

    def with_aare() -> np.ndarray:
        for words, offset, adu_per_kev in by_cell:
            last = aare.apply_calibration(words, pd=offset, cal=adu_per_kev, n_threads=1)
        return last

    seconds, _ = cpu_seconds(lambda: corrector.correct(raw, cells, out=out), 9)
    baseline, theirs = cpu_seconds(with_aare, 9)
    correct = _same(out, train.expected) and np.allclose(theirs[0], train.expected[-1], rtol=1e-5)
    yield row("X3 per train", "cpu", seconds / 10, "aare", baseline / 10, 2, correct)


def _x5_on_cpu() -> Iterator[Row]:
    from extra_data import H5File

    train, folder = x_train("X1"), Path(tempfile.mkdtemp())
    offset, file = train.constants.offset[0], folder / "RAW-R0001-DSSC00-S00000.h5"
    trains, position = np.divmod(np.arange(4000), 400)
    write_module_file(
        file, MODELS["dssc"], 0, 10_000 + trains, position, position, lambda span: train.raw[: span.stop - span.start]
    )
    np.save(folder / "Offset.npy", offset)

    def script() -> None:
        run = H5File(str(file))
        (source,) = run.instrument_sources
        store = zarr.create_array(
            folder / "output.zarr", shape=(4000, 128, 512), chunks=(40, 128, 512), dtype="f4", compressors=None
        )
        for number, part in enumerate(run.split_trains(trains_per_part=1)):
            raw, cells = part[source, "image.data"].ndarray()[:, 0], part[source, "image.cellId"].ndarray()[:, 0]
            store[400 * number : 400 * (number + 1)] = raw.astype(np.float32) - offset[cells]
        for path in (path for path in (folder / "output.zarr").rglob("*") if path.is_file()):
            with path.open() as written:
                os.fsync(written.fileno())

    timed = one_core()(partial(cpu_seconds, before=partial(shutil.rmtree, folder / "output.zarr", ignore_errors=True)))
    job = {
        "model": "dssc",
        "runs": {"run": file},
        "constants": {"files": {0: folder / "Offset.npy"}},
        "frames_per_chunk": 40,
    }
    try:
        run_task(DetectorJob.parse(job).steps(folder)["constants"], folder / "constants.zarr")
        baseline, _ = timed(script)
        for name, options, target in ("X5", {"previews": []}, 2.5), ("X5 with all previews as well", {}, 1):
            task = DetectorJob.parse(job | options).steps(folder)["run/corrected"]
            seconds, store = timed(partial(run_task, task, folder / "output.zarr", device="cpu"))
            correct = _same(zarr.open_array(store / "data", mode="r")[:], train.expected)
            yield row(name, "cpu", seconds, "EXtra-data, NumPy and zarr-python", baseline, target, correct)
    finally:
        shutil.rmtree(folder)


def _resident(train: Train, corrector: Corrector, trains: int = 1, **options: Any) -> tuple[float, Any]:
    """Seconds per train, with four inputs and outputs in rotation."""
    cupy = array_module("gpu")
    inputs, cells = (
        [cupy.tile(cupy.asarray(train.raw), (trains, 1, 1, 1)) for _ in range(4)],
        np.tile(train.cells, trains),
    )
    outputs = [cupy.empty((cells.size, *train.expected.shape[1:]), corrector.dtype) for _ in inputs]
    seconds, stack = gpu_seconds(
        lambda turn: corrector.correct(inputs[turn % 4], cells, out=outputs[turn % 4], **options), 16
    )
    return seconds / trains, stack


def _previews_are_right(stack: Any, expected: np.ndarray) -> bool:
    _, brightest, mean, _, deviation = to_host(stack.previews["corrected"].images)
    return (
        np.array_equal(brightest, expected[expected.sum(axis=(1, 2), dtype=float).argmax()])
        and np.allclose(mean, expected.mean(axis=0, dtype=float), rtol=1e-6, atol=1e-6)
        and np.allclose(deviation, expected.std(axis=0, dtype=float), rtol=1e-6)
    )


def _on_gpu(name: str) -> Iterator[Row]:
    train, (trains, baseline, theirs, target) = x_train(name), _BATCHED[name]
    corrector = Corrector(train.model, train.constants, device="gpu")
    if name == "X1":
        yield from _single_trains(train, corrector)
    seconds, stack = _resident(train, corrector, trains)
    label = f"{'X1-400' if name == 'X1' else name} per train in batches of {trains}"
    yield row(label, "gpu", seconds, baseline, theirs / 1e6, theirs / target, _same(stack.data, train.expected))


def _single_trains(train: Train, corrector: Corrector) -> Iterator[Row]:
    seconds, stack = _resident(train, corrector)
    yield row("X1-400", "gpu", seconds, _CALNG, 280e-6, 2.8, _same(stack.data, train.expected))
    seconds, stack = _resident(train, Corrector("dssc", train.constants, dtype="float16", device="gpu"))
    yield row("X1-400 to float16", "gpu", seconds, _CALNG, 280e-6, 2.8, _same(stack.data, train.expected.astype("f2")))
    seconds, stack = _resident(train, corrector, previews=["corrected"])
    correct = _previews_are_right(stack, train.expected)
    yield row("X1-400 with mean, deviation, brightest frame", "gpu", seconds, _CALNG, 2.2e-3, 11, correct)

    raw, out = host_buffer(train.raw.shape, np.uint16, "gpu"), host_buffer(train.expected.shape, np.float32, "gpu")
    raw[:], baseline = train.raw, "copy, correct, copy back on an H100 (stated)"
    seconds, _ = wall_seconds(lambda: corrector.correct(raw, train.cells, out=out), 15)
    yield row(
        "X1-400 pinned host to pinned host", "gpu", seconds, baseline, 3658e-6, 3658 / 3200, _same(out, train.expected)
    )

    def scores_only() -> Any:
        stack = corrector.correct(raw, train.cells, previews=["corrected"], out=False)
        return stack, to_host(stack.previews["corrected"].images), to_host(stack.frame_sum), to_host(stack.frame_counts)

    seconds, (stack, *_) = wall_seconds(scores_only, 15)
    correct = _previews_are_right(stack, train.expected)
    yield row("X1-400 pinned host to scores and previews", "gpu", seconds, baseline, 3658e-6, 3658 / 1400, correct)


BENCHMARKS: dict[Device, dict[str, Benchmark]] = {
    "cpu": {"X1": _x1_on_cpu, "X3": _x3_on_cpu, "X5": _x5_on_cpu},
    "gpu": {name: partial(_on_gpu, name) for name in _BATCHED},
}
