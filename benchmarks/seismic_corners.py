"""Time each seismic feature at a usual size and at ten times that, and check its result.

On a CPU the features' times are process times. Whole runs are timed by the clock, and only if they are named.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.seismic_features import FEATURES, Trial
from benchmarks.seismic_runs import RUNS
from wavemake.core.device import Device, array_module, kernels_for, resolve_device
from wavemake.core.errors import InputError

_WARM_UP = 0.1


def _timed(trial: Trial, device: Device) -> tuple[float, float, bool]:
    """The seconds in all, those outside the kernels, and whether the result is right."""
    clock, in_kernels = time.process_time if device == "cpu" else time.perf_counter, 0.0

    def now() -> float:
        if device == "gpu":
            array_module(device).cuda.Device().synchronize()
        return clock()

    def counted(launch: Callable[..., None]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            nonlocal in_kernels
            start = now()
            launch(*arguments)
            in_kernels += now() - start

        return call

    with ExitStack() as stack:
        kernels = kernels_for("wavemake.traveltime", device)
        for name in "converge", "for_each_node", "for_each_point":
            stack.enter_context(patch.object(kernels, name, counted(getattr(kernels, name))))
        start = now()
        result = trial.run()
        seconds = now() - start
    return seconds, seconds - in_kernels, bool(trial.is_right(result))


def _feature(name: str, device: Device, scales: list[float]) -> bool:
    line, all_right = f"{name:<20}", True
    for scale in _WARM_UP, *scales:
        with tempfile.TemporaryDirectory() as folder:
            trial = FEATURES[name](scale, device, Path(folder))
            seconds, outside, right = _timed(trial, device)
        if scale in scales:
            line, all_right = line + f"{seconds:>9.2f}{outside:>9.2f}", all_right and right
    print(f"{line}  {'ok' if all_right else 'WRONG':<7}{trial.size}", flush=True)
    return all_right


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.seismic_corners", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--only", nargs="+", choices=[*FEATURES, *RUNS], default=list(FEATURES))
    parser.add_argument("--scales", nargs="+", type=float, default=[1, 10], help="multiples of the usual size")
    options = parser.parse_args()
    try:
        device = resolve_device(options.device)
    except InputError as error:
        parser.error(str(error))
    if FEATURES.keys() & options.only:
        columns = "".join(f"{f'{scale:g}x, s':>9}{'outside':>9}" for scale in options.scales)
        print(f"{'feature':<20}{columns}  {'':<7}at {options.scales[-1]:g}x")
    right = [_feature(name, device, options.scales) for name in options.only if name in FEATURES]
    for name in filter(RUNS.__contains__, options.only):
        with tempfile.TemporaryDirectory() as folder:
            for text, is_right in RUNS[name](device, Path(folder).resolve()):
                right.append(is_right)
                print(f"{name}: {'ok' if is_right else 'WRONG'}; {text}", flush=True)
    return int(not all(right))


if __name__ == "__main__":
    sys.exit(main())
