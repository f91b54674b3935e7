"""What a rule asks a batch system for, estimated from its task's plan."""

import math

import numpy as np

from wavemake.core.device import DeviceChoice
from wavemake.core.iterative import IterativeTask
from wavemake.core.slurm import Slurm
from wavemake.core.task import Plan, ShardCost, Task, wants_gpu

_DRIVER_MB, _CPU_WORKER_MB, _GPU_WORKER_MB = 1500, 750, 3000
_COPIES = 4  # inputs, working arrays, the result and its encoded form
_START_MINUTES = 10  # imports from a slow file system, and compiling
_WRITTEN_BYTES_PER_SECOND = 50e6
_SHARDS_PER_GPU = 32
_ROUND_PIECES = 10**6


def estimate(task: Task, plan: Plan, site: Slurm, device: DeviceChoice, attempt: int) -> dict[str, int | str | None]:
    """Snakemake's resources. They need not be tight: a retry gets more, and keeps the finished shards."""
    shards, growth = max(plan.shard_count, 1), 2 ** (attempt - 1)
    if isinstance(task, IterativeTask):  # its plan does not show its rounds, so it gets all that the site allows
        shards = _ROUND_PIECES
    gpus = min(site.gpus or 0, shards, math.ceil(shards / _SHARDS_PER_GPU) * growth) if wants_gpu(task, device) else 0
    cpus = site.cores_for(gpus, shards)
    whole, in_driver, in_shard = _bytes_held(plan)
    cost = task.shard_cost(plan) if plan.variables else ShardCost()  # empty until the inputs exist
    memory = _DRIVER_MB + (gpus * _GPU_WORKER_MB or cpus * _CPU_WORKER_MB)
    memory += math.ceil((_COPIES * in_driver + min(cpus, shards) * (cost.memory_bytes or _COPIES * in_shard)) / 1e6)
    seconds = math.ceil(shards / (gpus or cpus)) * cost.seconds + whole / _WRITTEN_BYTES_PER_SECOND
    return {
        "gpu": gpus or None,
        "cpus_per_task": cpus,
        "mem_mb": memory * attempt,
        # Each retry must also redo the shards that were cut short, so time grows faster than memory.
        "runtime": min((_START_MINUTES + math.ceil(seconds / 60)) * growth, site.walltime_min),
        "slurm_partition": site.partition_for(gpus),
    }


def _bytes_held(plan: Plan) -> tuple[int, int, int]:
    """By the whole store, by its variables that the driver holds, and by one shard."""
    whole = in_driver = in_shard = 0
    steps = {**plan.split, **plan.piece}
    for name, variable in plan.variables.items():
        item = 16 if variable.dtype == "str" else np.dtype(variable.dtype).itemsize
        size = item * math.prod(map(plan.length, variable.dims))
        whole += size
        if name in plan.known or not plan.cut_dims <= set(variable.dims):
            in_driver += size
        if name not in plan.known:
            in_shard += item * math.prod(min(steps.get(dim, size), plan.length(dim)) for dim in variable.dims)
    return whole, in_driver, in_shard
