"""Running a task: one submission for each unfinished shard, then publication."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from wavemake.core import registry
from wavemake.core.device import DeviceChoice
from wavemake.core.errors import WavemakeError
from wavemake.core.identity import fingerprint, identities
from wavemake.core.iterative import IterativeTask, run_loop
from wavemake.core.pool.executor import ClientExecutor, this_process
from wavemake.core.progress import Progress
from wavemake.core.store.reader import FORMAT, Store, is_store
from wavemake.core.store.writer import StoreWriter
from wavemake.core.task import Plan, Task, wants_gpu
from wavemake.core.worker import Assignment, run_shard

if TYPE_CHECKING:
    from distributed import Client

_log = logging.getLogger("wavemake")

type Need = Literal["one core", "cores", "gpus"]
type Workers = Callable[[Need], AbstractContextManager[tuple[Executor, int]]]
"""Opens an executor, and tells how many shards it can work on at once."""


def run_task(
    task: Task, output: str | PathLike[str], *, device: DeviceChoice = "auto", client: "Client | None" = None
) -> Path:
    """Make a task's store, here or on a Dask client whose workers see the same files. Interrupted work resumes."""
    if client is None:
        return drive(task, Path(output), device, lambda _: this_process())
    threads = max(sum(client.nthreads().values()), 1)
    return drive(task, Path(output), device, lambda _: nullcontext((ClientExecutor(client), threads)))


def drive(task: Task, output: Path, device: DeviceChoice, workers: Workers) -> Path:
    start = time.perf_counter()
    provenance = {
        "task": registry.task_name(type(task)),
        "revision": task.revision,
        "parameters": task.model_dump(mode="json"),
        "inputs": identities(task.input_paths()),
    }
    for store in filter(is_store, task.input_paths().values()):
        Store(store).check_files()
    plan = task.plan()
    layout = [
        FORMAT,
        dict(plan.sizes),
        dict(plan.split),
        dict(plan.piece),
        [repr(item) for item in plan.variables.items()],
    ]
    mark = fingerprint([provenance, layout])
    with StoreWriter(output, plan, mark) as writer:
        finished = writer.finished_shards()
        if finished:
            _log.info(f"resuming: {len(finished)} of {plan.shard_count} shards are done")
        seconds = np.zeros(2)
        looped, is_iterative = None, isinstance(task, IterativeTask)
        if len(finished) < plan.shard_count or is_iterative:
            # A worker's current folder need not be ours.
            located = task.parse(task.model_dump(), base=Path.cwd())
            is_small = plan.shard_count == 1 and not task.accelerated and not is_iterative
            with workers("one core" if is_small else "gpus" if wants_gpu(task, device) else "cores") as (pool, slots):
                assignment = Assignment(located, mark, device, writer.for_shard)
                seconds = _run_shards(assignment, plan, finished, pool, slots)
                if isinstance(task, IterativeTask):
                    looped = run_loop(task, plan, assignment, pool, slots, output, provenance["inputs"])
        if identities(task.input_paths()) != provenance["inputs"]:
            writer.discard()
            raise WavemakeError("an input changed while it was being read; run again")
        attrs = {"wavemake_version": version("wavemake"), **provenance, "fingerprint": mark}
        devices = writer.publish(looped or task.finish(plan, writer.summaries()), {**attrs, **plan.attrs})
    _log.info(
        f"done in {time.perf_counter() - start:.1f} s on {devices}"
        + ("" if looped else f"; workers computed for {seconds[0]:.2f} s and wrote for {seconds[1]:.2f} s")
    )
    return output


def _run_shards(assignment: Assignment, plan: Plan, finished: set[int], executor: Executor, slots: int) -> np.ndarray:
    waiting = ((number, region) for number, region in enumerate(plan.regions()) if number not in finished)
    progress, seconds = Progress(plan.shard_count, len(finished), slots), np.zeros(2)
    running: set[Future[Any]] = set()
    try:
        while True:
            # Few at a time keeps the driver small.
            for number, region in islice(waiting, 2 * slots - len(running)):
                running.add(executor.submit(run_shard, assignment, number, region, plan.note_for(region)))
            if not running:
                return seconds
            done, running = wait(running, timeout=0.5, return_when=FIRST_COMPLETED)
            if any(future.cancelled() for future in done | running):
                raise WavemakeError("the workers were shut down; finished shards are kept for the next run")
            for future in done:
                seconds += future.result()
            progress.advance(len(done))
    finally:
        for future in running:
            future.cancel()
