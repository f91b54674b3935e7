"""Workloads T1, C1 and T2."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.seismic_cases import C1_SOURCE, T2_SOURCE, c1, t2
from benchmarks.timing import Benchmark, Row, cpu_seconds, gpu_seconds, row, wall_seconds
from benchmarks.workloads import T1_CHECKS, t1_speed
from wavemake.core.device import Device, array_module, to_host
from wavemake.traveltime import first_arrivals, travel_times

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


def _errors_ms(time: np.ndarray, exact: np.ndarray) -> np.ndarray:
    error = 1e3 * np.abs(time - exact)
    return np.array([error.max(), error.mean()])


def _c1_on_cpu() -> Iterator[Row]:
    import eikonalfm

    peer = "eikonalfm, factored, order 2"
    for n, target in (101, 2), (201, 4):
        (speed, exact), step = c1(n), 100 / (n - 1)
        node = tuple(round(position / step) for position in C1_SOURCE)
        march = partial(eikonalfm.factored_fast_marching, speed.values, node, (step,) * 3, 2)
        baseline, factor = cpu_seconds(march, 3 if n == 101 else 1, warm_up=False)
        seconds, time = cpu_seconds(partial(travel_times, speed, [C1_SOURCE], device="cpu"), 3)
        correct = np.all(_errors_ms(time.values[0], exact) <= (0.08, 0.02))
        yield row(f"C1 {n}³", "cpu", seconds, peer, baseline, target, correct)
    peer_errors = _errors_ms(factor * eikonalfm.distance(exact.shape, (step,) * 3, node, indexing="ij"), exact)
    speed, exact = c1(81)
    seconds, time = cpu_seconds(partial(travel_times, speed, [C1_SOURCE], device="cpu"))
    correct = np.all(_errors_ms(time.values[0], exact) <= peer_errors)
    yield row("C1 to the peer's 201³ error, on 81³", "cpu", seconds, peer, baseline, 20, correct)


def _t2_on_gpu() -> Iterator[Row]:
    cupy = array_module("gpu")
    peer = "TomoATT's kernels with their axis fault repaired, under a separate host loop, on an H100 (stated)"
    for n, count, baseline, target in (101, 32, 1.14, 0.011), (201, 1, 6.4, 0.064):
        model, exact = t2((n, n, n))
        cupy.get_default_memory_pool().free_all_blocks()
        resident = model.copy(data={name: cupy.asarray(model[name].values, np.float32) for name in model})
        others = np.random.default_rng(0).uniform((0, 30, 100), (400, 40, 112), (count - 1, 3))
        solve = partial(travel_times, resident, np.vstack([T2_SOURCE, others]))
        seconds, time = gpu_seconds(lambda _, call=solve: call(), burst=1, repeats=3)  # type: ignore[misc]
        correct = np.all(_errors_ms(to_host(time.data[0]), exact) <= (5.5, 1.5))
        name = f"T2 {n}³, per source of {count}"
        if count == 1:
            name += f", {cupy.get_default_memory_pool().total_bytes() / 1e9:.2f} GB"
        yield row(name, "gpu", seconds / count, peer, baseline, baseline / target, correct)
        del resident, solve, time


BENCHMARKS: dict[Device, dict[str, Benchmark]] = {
    "cpu": {"T1": _t1_on_cpu, "C1": _c1_on_cpu},
    "gpu": {"T1": _t1_on_gpu, "T2": _t2_on_gpu},
}
