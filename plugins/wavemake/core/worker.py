"""What a worker does with one shard."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from wavemake.core.device import Device, DeviceChoice, describe_device, release_memory, resolve_device
from wavemake.core.errors import WavemakeError
from wavemake.core.store.writer import ShardWriter
from wavemake.core.task import Region, Shard, Task, Values, wants_gpu

# A GPU worker has several threads so that writing overlaps computing. One shard at a time has the device.
_computing = threading.Lock()
_preparing = threading.Lock()
_prepared: dict[tuple[str, Device], Any] = {}
_TASKS_KEPT_READY = 2


@dataclass(frozen=True)
class Assignment:
    """What all shards of one store have in common."""

    task: Task
    fingerprint: str
    device: DeviceChoice
    writer: Callable[[int, Region], ShardWriter]


def run_shard(assignment: Assignment, number: int, region: Region, note: Any) -> tuple[float, float]:
    """Returns the seconds spent computing and writing."""
    writer = assignment.writer(number, region)
    if writer.is_done():
        return 0.0, 0.0
    with _claim_device(assignment) as device:
        start = time.perf_counter()
        values = _compute(assignment, device, lambda prepared: Shard(region, device, prepared, note, writer.write))
    computed = time.perf_counter()
    writer.finish(values, describe_device(device))
    return computed - start, time.perf_counter() - computed


def answer(assignment: Assignment, note: Any) -> Values:
    """One piece of a round of an iterative task. It writes nothing."""
    with _claim_device(assignment) as device:
        return _compute(assignment, device, lambda prepared: Shard({}, device, prepared, note, lambda *_: None))


@contextmanager
def _claim_device(assignment: Assignment) -> Iterator[Device]:
    task = assignment.task
    device = resolve_device(assignment.device) if wants_gpu(task, assignment.device) else "cpu"
    with _computing if device == "gpu" and not task.io_bound else nullcontext():
        yield device


def _compute(assignment: Assignment, device: Device, shard: Callable[[Any], Shard]) -> Values:
    """If memory runs out, tries once more without what was kept for other tasks."""
    for _ in range(2):
        try:
            return assignment.task.compute(shard(_prepare(assignment, device)))
        except MemoryError as error:  # CuPy's and NumPy's name the size
            shortage = str(error) or "the size is unknown"
        with _preparing:
            _prepared.clear()
        gc.collect()
        release_memory(device)
    remedy = "Free the GPU, take a larger one, or set device: cpu" if device == "gpu" else "Try fewer --cores"
    raise WavemakeError(f"a shard does not fit in {device.upper()} memory: {shortage.rstrip('.')}. {remedy}")


def _prepare(assignment: Assignment, device: Device) -> Any:
    key = assignment.fingerprint, device
    with _preparing:
        if key not in _prepared:
            if len(_prepared) >= _TASKS_KEPT_READY:
                del _prepared[next(iter(_prepared))]
            release_memory(device)
            _prepared[key] = assignment.task.prepare(device)
        return _prepared[key]
