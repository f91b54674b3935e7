"""What a profile says about a SLURM cluster, and what the cluster says itself."""

import subprocess
from functools import cache
from typing import Annotated, Self

from pydantic import Field, model_validator

from wavemake.core.parameters import Count, Index, NonNegative, Parameters
from wavemake.core.pool.posts import THREADS_PER_GPU

# These become lines of a job script, where a line break would start a command.
Word = Annotated[str, Field(pattern=r"^[\w.,:@+-]+$")]
Option = Annotated[str, Field(pattern=r"^-[^\r\n]+$")]


class Slurm(Parameters):
    """Set by the profile. None of it changes a result, or reruns anything."""

    pool_jobs: Index = 0
    """The most SLURM jobs that the run's pool works in at once. 0 leaves submitting to Snakemake's executor."""
    gpus: Index | None = None
    """The most GPUs in one job. By default 1 if `device` is `gpu` or a CUDA extra is installed, else 0."""
    cpus: Count = 8
    """The most cores in one job without GPUs. Each GPU comes with four."""
    walltime_min: Count = 240
    """Of each pool job, and the most that a rule asks for."""
    partition: Word | None = None
    gpu_partition: Word | None = None
    """For jobs with GPUs, if it is another."""
    account: Word | None = None
    """Pool only."""
    memory_mb: Count = 16000
    """Pool only: of each job."""
    reserve_min: NonNegative | None = None
    """Pool only: this long before its walltime a job takes no more shards, and is replaced. By default a tenth."""
    interface: Word | None = None
    """Pool only: the network interface, such as `ib0`, by which compute nodes reach this host. By default its name."""
    options: list[Option] = []
    """Pool only: more options for `sbatch`, such as `--constraint=h100`."""

    @model_validator(mode="after")
    def _leaves_time(self) -> Self:
        if self.working_seconds <= 0:
            raise ValueError("reserve_min must be less than walltime_min")
        return self

    @property
    def working_seconds(self) -> float:
        return 60 * (self.walltime_min - (self.walltime_min / 10 if self.reserve_min is None else self.reserve_min))

    def cores_for(self, gpus: int, shards: int | None = None) -> int:
        """Of one job."""
        return THREADS_PER_GPU * gpus or min(self.cpus, shards or self.cpus)

    def partition_for(self, gpus: int) -> str | None:
        return (self.gpu_partition if gpus else None) or self.partition


def ask(*command: str) -> str | None:
    """The output of one of SLURM's commands, if it works."""
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None


@cache
def has_accounting() -> bool:
    return ask("sacct", "--noheader", "--starttime=now") is not None
