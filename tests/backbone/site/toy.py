"""A plugin with nothing to compile, which tests steer through files in the folder $TOY_CONTROL.

journal   gets a line as each shard starts
limit     shards from this number on wait until it is raised
fault     `raise`, `kill` or `memory`: what shard 2 does instead of its work
"""

import json
import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import numpy as np

from wavemake import InputError, InputPath, Job, Parameters, Plan, Store, Task, Variable

VALUE = Variable(("row", "column"), "float32", "1", "random numbers", compress=False)


@contextmanager
def leaving(device):
    """A worker's threads reach its GPU in any order, so a shard that waits there could keep out an earlier one."""
    from wavemake.core.worker import _computing

    if device == "gpu":
        _computing.release()
    try:
        yield
    finally:
        if device == "gpu":
            _computing.acquire()


def obey(task, shard):
    if "TOY_CONTROL" not in os.environ:
        return
    control, number = Path(os.environ["TOY_CONTROL"]), shard.region["row"].start
    where = {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID", "SLURMD_NODENAME")}
    where["unseeded"] = np.random.random()  # noqa: NPY002
    with (control / "journal").open("a") as journal:
        journal.write(json.dumps({"task": task, "shard": number, "pid": os.getpid(), **where}) + "\n")
    with leaving(shard.device):
        while number >= int((control / "limit").read_text()):
            time.sleep(0.02)
    fault = (control / "fault").read_text() if number == 2 else ""
    if fault == "raise":
        raise ZeroDivisionError("the toy broke")
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "memory":
        np.empty(2**60, "uint8")


class Recipe(Parameters):
    rows: int = 6
    columns: int = 8
    seed: int = 0
    seconds: float = 0
    offset_file: InputPath | None = None


class Noise(Task, Recipe):
    revision: ClassVar = int(os.environ.get("TOY_REVISION", 1))
    variables: ClassVar = {"value": VALUE, "total": Variable(("row",), "float64", "1", "row sums", gathered=True)}

    def plan(self):
        return Plan({"row": self.rows, "column": self.columns}, self.variables, {"row": 1})

    def prepare(self, device):
        return float(self.offset_file.read_text()) if self.offset_file else 0

    def compute(self, shard):
        obey("noise", shard)
        time.sleep(self.seconds)
        random = np.random.default_rng([self.seed, self.revision, shard.region["row"].start])
        value = random.random((1, self.columns), "float32") + shard.prepared
        return {"value": value, "total": value.sum(axis=1)}


class Scaled(Task):
    source: InputPath
    factor: float

    accelerated: ClassVar = False
    variables: ClassVar = {"value": VALUE}

    def plan(self):
        rows, columns = Store(self.source).array("value").shape
        return Plan({"row": rows, "column": columns}, self.variables, {"row": 4})

    def compute(self, shard):
        obey("scaled", shard)
        return {"value": self.factor * Store(self.source).read("value", shard.region["row"])}


class ToyJob(Job, Recipe):
    factor: float | None = None

    def steps(self, folder):
        noise = {"noise": Noise(**self.model_dump(exclude={"factor"}))}
        return noise | ({"scaled": Scaled(source=folder / "noise.zarr", factor=self.factor)} if self.factor else {})

    def targets(self):
        return ["scaled.zarr" if self.factor else "noise.zarr"]

    def check(self):
        if self.rows < 1:
            raise InputError("rows: must be positive")
