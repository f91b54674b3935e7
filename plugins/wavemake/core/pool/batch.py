"""A pool's workers as SLURM jobs: submitted as shards appear, replaced as they end, and given back when idle."""

import asyncio
import logging
import math
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from dask_jobqueue.slurm import SLURMJob
from distributed import Scheduler, Status

from wavemake.core.errors import WavemakeError
from wavemake.core.pool.owner import batch_name, cancel_batch
from wavemake.core.pool.record import waiting_note
from wavemake.core.slurm import Slurm

_IDLE_SECONDS = 60
_FAILURES = 3
_LOGS = Path("logs", "workers")
_log = logging.getLogger("distributed.wavemake")


class Batch:
    def __init__(self, folder: Path, site: Slurm) -> None:
        self._folder, self._site, self._gpus = folder, site, site.gpus or 0
        self._cores = site.cores_for(self._gpus)
        self.slots = site.pool_jobs * self._cores
        self._last_needed: dict[str, float] = {}  # for each job that is waiting or running
        self._joined: set[str] = set()
        self._failures = 0
        self._changed = self._polled = self._refused = -math.inf

    async def meet(self, scheduler: Scheduler) -> None:
        cancel_batch(self._folder)  # left by a pool of this run that was killed
        _LOGS.mkdir(parents=True, exist_ok=True)
        present: set[str] = set()
        while True:
            await asyncio.sleep(0.2)
            now, workers = time.monotonic(), defaultdict[str, list[Any]](list)
            for worker in scheduler.workers.values():
                workers[str(worker.name).partition("-")[0]].append(worker)
            if workers.keys() != present:
                self._failures *= workers.keys() <= self._joined
                present, self._changed = set(workers), now
                self._joined |= present
            # Soon after a change and seldom otherwise, to spare the controller.
            if self._last_needed and now - self._polled > min(max((now - self._changed) / 2, 1), 30):
                await self._poll(has_workers=bool(present))
            retiring = {job for job in present if any(worker.status != Status.running for worker in workers[job])}
            busy = {job for job in present if any(worker.processing for worker in workers[job])}
            wanted = min(math.ceil(len(scheduler.tasks) / (self._gpus or self._cores)), self._site.pool_jobs)
            await self._resize(wanted, [job for job in self._last_needed if job not in retiring], busy)

    async def _resize(self, wanted: int, jobs: list[str], busy: set[str]) -> None:
        now = time.monotonic()
        if len(jobs) < wanted and (not jobs or now - self._refused > _IDLE_SECONDS):
            await self._submit()
        for job in jobs:
            if job in busy or len(jobs) <= wanted:
                self._last_needed[job] = now
            elif now - self._last_needed[job] > _IDLE_SECONDS:
                del self._last_needed[job]
                await asyncio.to_thread(subprocess.run, ["scancel", job], check=False)
                return

    def job(self) -> SLURMJob:
        site = self._site
        options = [f"--output={_LOGS}/%j.log", "--export=ALL", "--no-requeue", "--nodes=1"]
        # dask-jobqueue joins the words of its command without quoting them.
        return SLURMJob(
            scheduler=shlex.quote(str(self._folder)),
            python=f"{shlex.quote(sys.executable)} -P",
            worker_command="wavemake.core.pool.crew",
            worker_extra_args=["--working-seconds", str(site.working_seconds)],
            name="wavemake",
            job_name=batch_name(self._folder),
            cores=self._cores,
            processes=1,
            memory=f"{site.memory_mb}MB",
            job_mem=f"{site.memory_mb}M",
            walltime=str(site.walltime_min),
            queue=site.partition_for(self._gpus),
            account=site.account,
            job_extra_directives=[*options, *[f"--gpus={self._gpus}"] * bool(self._gpus), *site.options],
            # Not every site hides the GPUs that a job did not ask for.
            job_script_prologue=[] if self._gpus else ["export CUDA_VISIBLE_DEVICES="],
        )

    async def _submit(self) -> None:
        job = self.job()
        try:
            await job.start()
        except (RuntimeError, OSError) as error:
            cause = " ".join(str(error).rpartition("stderr:")[2].split())
            if not self._last_needed:
                raise WavemakeError(f"SLURM refused a worker job: {cause}") from None
            _log.warning("SLURM refused one more worker job: %s", cause)  # a limit for each user, most likely
            self._refused = time.monotonic()
        else:
            self._last_needed[job.job_id] = self._changed = time.monotonic()

    async def _poll(self, has_workers: bool) -> None:
        states = "--states=PENDING,CONFIGURING,RUNNING,SUSPENDED"
        command = ["squeue", "--noheader", f"--name={batch_name(self._folder)}", states, "--format=%i %t %r"]
        listing = await asyncio.to_thread(subprocess.run, command, stdout=subprocess.PIPE, text=True, check=False)
        self._polled = time.monotonic()
        if listing.returncode:  # a busy controller times out now and then
            return
        rows = [line.split(maxsplit=2) for line in listing.stdout.splitlines()]
        reasons = ", ".join(sorted({reason for _, state, reason in rows if state == "PD" and reason != "None"}))
        waiting = f"waiting for SLURM to start a worker ({reasons})" if reasons and not has_workers else ""
        waiting_note(self._folder).write_text(waiting)
        for job in sorted(self._last_needed.keys() - {row[0] for row in rows}):
            del self._last_needed[job]
            self._failures += job not in self._joined
            if self._failures >= _FAILURES and not has_workers:
                log = _LOGS / f"{job}.log"
                cause = log.read_text(errors="replace").strip().rpartition("\n")[2] if log.exists() else "no output"
                raise WavemakeError(f"its SLURM jobs end before a worker joins it: {cause} (more in {log})")
