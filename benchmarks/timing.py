"""How a benchmark is timed and reported."""

import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypedDict

import psutil

from wavemake.core.device import Device, array_module


class Row(TypedDict):
    workload: str
    device: Device
    seconds: float
    baseline: str
    baseline_seconds: float
    ratio: float
    target: float
    correct: bool


type Benchmark = Callable[[], Iterator[Row]]


def row(
    workload: str, device: Device, seconds: float, baseline: str, baseline_seconds: float, target: float, correct: Any
) -> Row:
    """`target` is the ratio, baseline over ours, that must be reached."""
    return Row(
        workload=workload,
        device=device,
        seconds=seconds,
        baseline=baseline,
        baseline_seconds=baseline_seconds,
        ratio=baseline_seconds / seconds,
        target=target,
        correct=bool(correct),
    )


def cpu_seconds[T](
    call: Callable[[], T], repeats: int = 5, warm_up: bool = True, before: Callable[[], Any] = list
) -> tuple[float, T]:
    """The median process time of a call, and its last result. `before` is not timed."""
    return _median(call, time.process_time, repeats, warm_up, before)


@contextmanager
def one_core() -> Iterator[None]:
    """For code with threads, which take more CPU time in all when they run side by side."""

    def confine(cores: set[int]) -> None:
        for thread in psutil.Process().threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, cores)

    confine({max(allowed := os.sched_getaffinity(0))})
    try:
        yield
    finally:
        confine(allowed)


def wall_seconds[T](call: Callable[[], T], repeats: int = 5) -> tuple[float, T]:
    return _median(call, time.perf_counter, repeats, True, list)


def seconds_and_memory(call: Callable[[], Any]) -> tuple[float, float]:
    """The wall time of one call, and the most GB by which this process grew."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    try:
        call()
    finally:
        done.set()
    return time.perf_counter() - start, (max(sizes) - sizes[0]) / 1e9


def _median[T](
    call: Callable[[], T], clock: Callable[[], float], repeats: int, warm_up: bool, before: Callable[[], Any]
) -> tuple[float, T]:
    if warm_up:
        before()
        call()
    times = []
    for _ in range(repeats):
        before()
        start = clock()
        result = call()
        times.append(clock() - start)
    return statistics.median(times), result


def gpu_seconds[T](call: Callable[[int], T], burst: int = 8, repeats: int = 9) -> tuple[float, T]:
    """The median time per call, between events around a burst of calls 0, 1, ...; and the last result.

    The GPU is idle when a burst starts, so the host's share counts wherever the GPU has to wait for it.
    """
    cuda = array_module("gpu").cuda
    start, stop = cuda.Event(), cuda.Event()
    times = []
    for _ in range(repeats + 1):
        cuda.Device().synchronize()
        start.record()
        for turn in range(burst):
            result = call(turn)
        stop.record()
        stop.synchronize()
        times.append(cuda.get_elapsed_time(start, stop) / 1000 / burst)
    return statistics.median(times[1:]), result
