"""Workload X1."""

from collections.abc import Iterator

import numpy as np

from benchmarks.timing import Benchmark, Row, cpu_seconds, gpu_seconds, row
from benchmarks.workloads import x1_inputs
from wavemake.core.device import Device, array_module, to_host
from wavemake.detector import Corrector

_CALNG = "calng's early kernel on an H100 (stated)"
_FRAMES = 400
_CELLS = np.arange(_FRAMES, dtype=np.uint16)


def _x1_on_cpu() -> Iterator[Row]:
    raw, offset = x1_inputs(_FRAMES, 0)
    ours, theirs = np.empty_like(offset), np.empty_like(offset)
    corrector = Corrector(offset, device="cpu")

    def frame_by_frame() -> None:
        for frame, cell in enumerate(_CELLS):
            np.subtract(raw[frame, 0], offset[cell], out=theirs[frame])

    seconds, _ = cpu_seconds(lambda: corrector.correct(raw, _CELLS, out=ours), 25)
    baseline, _ = cpu_seconds(frame_by_frame, 25)
    yield row("X1-400", "cpu", seconds, "NumPy per frame with out=", baseline, 1.3, np.array_equal(ours, theirs))


def _x1_on_gpu() -> Iterator[Row]:
    cupy = array_module("gpu")
    raw, offset = x1_inputs(_FRAMES, 0)
    expected = raw[:, 0] - offset
    corrector, to_half = Corrector(offset, device="gpu"), Corrector(offset, dtype="float16", device="gpu")
    trains = [cupy.asarray(raw) for _ in range(4)]
    outputs = [cupy.empty(offset.shape, np.float32) for _ in trains]

    seconds, stack = gpu_seconds(lambda turn: corrector.correct(trains[turn % 4], _CELLS, out=outputs[turn % 4]), 16)
    yield row("X1-400", "gpu", seconds, _CALNG, 280e-6, 2.8, np.array_equal(to_host(stack.data), expected))

    halves = [cupy.empty(offset.shape, np.float16) for _ in trains]
    seconds, stack = gpu_seconds(lambda turn: to_half.correct(trains[turn % 4], _CELLS, out=halves[turn % 4]), 16)
    correct = np.array_equal(to_host(stack.data), expected.astype(np.float16))
    yield row("X1-400 to float16", "gpu", seconds, f"{_CALNG}, to float32", 280e-6, 2.8, correct)

    seconds, stack = gpu_seconds(
        lambda turn: corrector.correct(trains[turn % 4], _CELLS, previews=["corrected"], out=outputs[turn % 4]), 16
    )
    _, brightest, mean, _, deviation = to_host(stack.previews["corrected"].images)
    correct = (
        np.array_equal(brightest, expected[expected.sum(axis=(1, 2), dtype=float).argmax()])
        and np.allclose(mean, expected.mean(axis=0, dtype=float), rtol=1e-6, atol=1e-6)
        and np.allclose(deviation, expected.std(axis=0, dtype=float), rtol=1e-6)
    )
    yield row("X1-400 with mean, deviation, brightest frame", "gpu", seconds, _CALNG, 2.2e-3, 11, correct)

    batches, cells = [cupy.tile(train, (8, 1, 1, 1)) for train in trains], np.tile(_CELLS, 8)
    outputs = [cupy.empty((cells.size, *offset.shape[1:]), np.float32) for _ in batches]
    seconds, stack = gpu_seconds(lambda turn: corrector.correct(batches[turn % 4], cells, out=outputs[turn % 4]))
    correct = bool((stack.data.reshape(8, *offset.shape) == cupy.asarray(expected)).all())
    yield row("X1-400 per train in batches of 8", "gpu", seconds / 8, _CALNG, 280e-6, 280 / 65, correct)


BENCHMARKS: dict[Device, dict[str, Benchmark]] = {"cpu": {"X1": _x1_on_cpu}, "gpu": {"X1": _x1_on_gpu}}
