"""What the workflow layer costs, and how it scales: `python -m benchmarks.scale [PART ...]` on a quiet machine."""

import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import psutil
import yaml

from wavemake import Plan, Shard, Task, Variable, share_path
from wavemake.core.driver import drive
from wavemake.core.pool.client import pool_workers
from wavemake.core.pool.owner import Owner
from wavemake.core.pool.record import Record
from wavemake.core.project import Project
from wavemake.core.task import Values

_REPEATS = 3


def _snakemake(config: dict[str, Any], *arguments: str) -> tuple[float, str]:
    """The seconds and messages of a whole run in a new folder."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(yaml.safe_dump({"device": "cpu"} | config))
        command = [sys.executable, "-m", "snakemake", *arguments, "-s", str(share_path("Snakefile"))]
        start = time.perf_counter()
        run = subprocess.run([*command, "--configfile", "config.yaml"], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start, run.stderr.decode()


def _shots(count: int, side: int) -> dict[str, Any]:
    example = yaml.safe_load(share_path("config/diffraction.yaml").read_text())["diffraction"]["shots"]
    detector = {"flat": {"shape": [side, side], "pixel_mm": 140 / side}, "distance_mm": 90}
    return {"diffraction": {"a": example | {"detector": detector, "shots": count, "export": []}}}


def workers() -> None:
    """The example simulation, as a step and as a whole run."""
    target, config = "results/diffraction/a/image.zarr", _shots(256, 512)
    _snakemake(_shots(1, 512), target)  # compiles
    for cores in "2", "1":
        seconds, messages = _snakemake(config, target, "--cores", cores)
        print(f"--cores {cores}: whole run {seconds:.1f} s; step", re.findall(r"image.zarr: (done in .*)", messages)[0])


def rule() -> None:
    """The time that each further tiny job adds to a run on one core."""
    job: dict[str, Any] = {"model": {"sinusoid": {}, "shape": dict.fromkeys("xyz", 8)}}
    job["sources"] = {"s": {"seeds": [dict.fromkeys("xyz", 0)]}}

    def seconds(count: int) -> float:
        targets = [f"results/traveltime/j{number}/model.zarr" for number in range(count)]
        config = {"traveltime": {f"j{number}": job for number in range(count)}}
        return min(_snakemake(config, *targets, "--cores", "1")[0] for _ in range(_REPEATS))

    print(f"a warm rule: {(seconds(13) - seconds(1)) / 12:.2f} s")


def million() -> None:
    config = _shots(10**6, 1024)
    print(f"a million shots: dry run {_snakemake(config, '--dry-run')[0]:.1f} s")
    task = Project(config).tasks[Path("results/diffraction/a/image.zarr")]
    start = time.perf_counter()
    shards = sum(1 for _ in task.plan().regions())
    print(f"its plan: {time.perf_counter() - start:.2f} s for {shards} shards")


class _Empty(Task):
    """A million shots with nothing to compute, but with what a driver gathers for each."""

    variables: ClassVar = {
        "image": Variable(("shot", "pixel"), "int32", "1", ""),
        "spectrum": Variable(("shot", "energy"), "float32", "1", "", gathered=True),
    }

    def plan(self) -> Plan:
        return Plan({"shot": 10**6, "pixel": 1, "energy": 100}, self.variables, {"shot": 200})

    def compute(self, shard: Shard) -> Values:
        return {"image": np.ones((200, 1), "int32"), "spectrum": np.ones((200, 100), "float32")}


def shard() -> None:
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # where workers find the task
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        owner, task = Owner.claim(2, "cpu"), _Empty()
        with pool_workers(owner):
            processes = psutil.Process(), psutil.Process(Record.read(owner.pool_folder).pid)
        before = [sum(process.cpu_times()[:2]) for process in processes]
        drive(task, Path("empty.zarr"), "cpu", lambda _: pool_workers(owner))
        shards = task.plan().shard_count
        driver, scheduler = (
            1e3 * (sum(process.cpu_times()[:2]) - start) / shards
            for process, start in zip(processes, before, strict=True)
        )
        os.chdir(Path(folder).parent)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"CPU for each of {shards} shards: driver {driver:.1f} ms, scheduler {scheduler:.1f} ms; peak {peak:.0f} MB")


if __name__ == "__main__":
    from benchmarks import scale  # workers cannot import from __main__

    for part in sys.argv[1:] or ["shard", "million", "rule", "workers"]:
        getattr(scale, part)()
        print(f"  (load average {os.getloadavg()[0]:.1f})")
