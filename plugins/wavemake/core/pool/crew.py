"""The workers of one machine: one for each visible GPU, else one for each core. Run as a module in a SLURM job."""

import argparse
import asyncio
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE

from wavemake.core.device import DeviceChoice, visible_gpus
from wavemake.core.errors import WavemakeError
from wavemake.core.pool.record import Record
from wavemake.core.slurm import THREADS_PER_GPU

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
_FAILED_STARTS = 5


class Crew:
    def __init__(self, folder: Path, cores: int, device: DeviceChoice) -> None:
        self._folder = folder
        self._gpus = visible_gpus() if device != "cpu" else []
        self._environments = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in self._gpus] or [{}] * cores
        self._threads = THREADS_PER_GPU if self._gpus else 1
        self.slots = self._threads * len(self._environments)

    async def meet(self, demand: Callable[[], int], at_once: int = 1) -> None:
        """Further CPU workers start as shards for them appear: a small job on a large machine needs few."""
        async with asyncio.TaskGroup() as workers:
            for number, environment in enumerate(self._environments):
                while number >= at_once and not self._gpus and demand() <= number:
                    await asyncio.sleep(0.05)
                workers.create_task(self._keep_running(environment))

    async def _keep_running(self, environment: dict[str, str]) -> None:
        failures = 0
        while failures < _FAILED_STARTS:
            joined, status = await self._run_worker(environment, "local")
            failures = 0 if joined else failures + 1
        raise WavemakeError(f"its workers end with status {status} as they start")

    async def serve_job(self, job: str, retire_at: float) -> None:
        """Until each worker has retired or lost the pool. One that is killed is started again."""

        async def serve(environment: dict[str, str]) -> None:
            joined, status = True, 1
            while joined and status:
                joined, status = await self._run_worker(environment, job, str(retire_at))

        await asyncio.gather(*map(serve, self._environments))

    async def _run_worker(self, environment: dict[str, str], job: str, *retire_at: str) -> tuple[bool, int]:
        """Whether it joined the pool, and its exit status. It watches its standard input for our end."""
        arguments = [str(self._folder), f"{job}-{os.urandom(4).hex()}", str(self._threads), *retire_at]
        command = [sys.executable, "-P", "-m", "wavemake.core.pool.member", *arguments]
        worker = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, env=os.environ | _ONE_THREAD | environment
        )
        assert worker.stdout
        joined = b"joined" in await worker.stdout.read()
        return joined, await worker.wait()


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nthreads", type=int, required=True)
    parser.add_argument("--working-seconds", type=float, required=True)
    options, _ = parser.parse_known_args()  # dask-jobqueue adds those of Dask's own worker
    if not Record.path(options.folder).exists():
        sys.exit(f"{options.folder}: the pool has ended, or this node does not see that folder")
    retire_at = time.time() + options.working_seconds
    asyncio.run(Crew(options.folder, options.nthreads, "auto").serve_job(os.environ["SLURM_JOB_ID"], retire_at))


if __name__ == "__main__":
    main()
