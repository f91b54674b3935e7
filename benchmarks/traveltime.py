"""Workload T1."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.timing import Benchmark, Row, cpu_seconds, gpu_seconds, row, wall_seconds
from benchmarks.workloads import T1_CHECKS, t1_speed
from wavemake.core.device import Device, array_module, to_host
from wavemake.traveltime import first_arrivals

_PATTERNS = ("constant", "sinusoid", "checker")
# StructuredEikonal's solver loop for each pattern in ms, our target ratio, and its whole call in s
_PEER = {256: ((7.8, 14.3, 12.7), 3, 0.45), 512: ((58, 128, 90), 4, 3.8)}


def _is_right(time: np.ndarray, n: int, pattern: str) -> bool:
    return np.allclose([time[0, 0, 0], time.mean(dtype=float)], T1_CHECKS[n, pattern], rtol=1e-5, atol=0)


def _t1_on_cpu(n: int = 256) -> Iterator[Row]:
    import eikonalfm
    import skfmm

    seed = (n // 2,) * 3
    level = np.ones((n, n, n))
    level[seed] = 0
    for pattern in _PATTERNS:
        speed = t1_speed(n, pattern)
        seconds, time = cpu_seconds(partial(first_arrivals, speed, [seed], device="cpu"), 3)
        peers = {
            "eikonalfm": partial(eikonalfm.fast_marching, speed.astype(float), seed, (1, 1, 1), 1),
            "scikit-fmm": partial(skfmm.travel_time, level, speed.astype(float), order=1),
        }
        baseline, peer = min((cpu_seconds(call, 1, warm_up=False)[0], name) for name, call in peers.items())
        yield row(f"T1 {n}³ {pattern}", "cpu", seconds, peer, baseline, 5, _is_right(time.values, n, pattern))


def _t1_on_gpu() -> Iterator[Row]:
    for n, (loops_ms, target, whole_call) in _PEER.items():
        for pattern, loop_ms in zip(_PATTERNS, loops_ms, strict=True):
            speed, solve = t1_speed(n, pattern), partial(first_arrivals, seeds=[(n // 2,) * 3], device="gpu")
            resident = partial(solve, array_module("gpu").asarray(speed))
            seconds, time = gpu_seconds(lambda _, call=resident: call(), burst=1)  # type: ignore[misc]
            peer, correct = "StructuredEikonal's {} on an H100 (stated)", _is_right(to_host(time.data), n, pattern)
            yield row(f"T1 {n}³ {pattern}", "gpu", seconds, peer.format("loop"), loop_ms / 1e3, target, correct)
            seconds, time = wall_seconds(partial(solve, speed), 9)
            name, correct = f"T1 {n}³ {pattern}, host to host", _is_right(time.values, n, pattern)
            yield row(name, "gpu", seconds, peer.format("whole call"), whole_call, 15, correct)


BENCHMARKS: dict[Device, dict[str, Benchmark]] = {"cpu": {"T1": _t1_on_cpu}, "gpu": {"T1": _t1_on_gpu}}
