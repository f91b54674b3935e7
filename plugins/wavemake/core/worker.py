"""What a worker does with one shard."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavemake.core.device import Device, DeviceChoice, describe_device, release_memory, resolve_device
from wavemake.core.store.writer import ShardWriter
from wavemake.core.task import Region, Shard, Task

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
    task, writer = assignment.task, assignment.writer(number, region)
    on_cpu = not task.accelerated or (task.io_bound and assignment.device == "auto")
    device = "cpu" if on_cpu else resolve_device(assignment.device)
    with _computing if device == "gpu" and not task.io_bound else nullcontext():
        start = time.perf_counter()
        values = task.compute(Shard(region, device, _prepare(assignment, device), note, writer.write))
    computed = time.perf_counter()
    writer.finish({**values, "_device": np.array(describe_device(device))})
    return computed - start, time.perf_counter() - computed


def _prepare(assignment: Assignment, device: Device) -> Any:
    key = assignment.fingerprint, device
    with _preparing:
        if key not in _prepared:
            if len(_prepared) >= _TASKS_KEPT_READY:
                del _prepared[next(iter(_prepared))]
            release_memory(device)
            _prepared[key] = assignment.task.prepare(device)
        return _prepared[key]
