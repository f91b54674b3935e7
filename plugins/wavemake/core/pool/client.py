"""A driver's way to the pool, which the first driver starts."""

import contextlib
import logging
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from wavemake.core.errors import InputError, WavemakeError
from wavemake.core.pool.executor import ClientExecutor, this_process
from wavemake.core.pool.owner import Owner
from wavemake.core.pool.record import Record, failure_note, spare_cores_folder, waiting_note

if TYPE_CHECKING:
    from distributed import Client

    from wavemake.core.driver import Need

_START_SECONDS = 300
_DYING_SECONDS = 2
_log = logging.getLogger("wavemake")


def _watch(client: "Client", executor: ClientExecutor, note: Path) -> None:
    """Pass on what the pool is waiting for, until the connection ends."""
    reported = ""
    while client.status == "running":
        time.sleep(1)
        with contextlib.suppress(OSError):
            if (waiting := note.read_text()) and waiting != reported:
                _log.info(reported := waiting)
    executor.cancel_all()  # Dask leaves one unresolved if it was just fetching its result


@contextlib.contextmanager
def starting_pool(owner: Owner) -> Iterator[None]:
    """The pool, which takes a second or two to start, does so meanwhile. `pool_workers` reports any failure."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_find_or_start, owner)
        yield


@contextlib.contextmanager
def pool_workers(owner: Owner, need: "Need" = "gpus") -> Iterator[tuple[Executor, int]]:
    if need == "one core" and not owner.slurm:
        with this_process() as here:
            yield here
        return
    from distributed import Client, KilledWorker

    record, spare = _find_or_start(owner), spare_cores_folder(owner.pool_folder)
    serving = Record.read(spare) if need == "cores" and Record.path(spare).exists() else record
    for name in "distributed", "distributed.client", "tornado.application":  # what matters arrives as an exception
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        with Client(serving.address, security=serving.security(), set_as_default=False, timeout=15) as client:
            # The oldest job goes first: taking turns would make workers load each job's inputs again and again.
            executor, note = ClientExecutor(client, priority=-time.time()), waiting_note(owner.pool_folder)
            threading.Thread(target=_watch, args=[client, executor, note], daemon=True).start()
            yield executor, serving.slots
    except KilledWorker:
        remedy = "a larger slurm.memory_mb or walltime_min" if owner.slurm else "fewer --cores or a smaller job"
        logs = owner.pool_log.with_name("workers") if owner.slurm else owner.pool_log
        raise WavemakeError(
            "a shard killed every worker that tried it, most likely by using up the memory. "
            f"Finished shards are kept. Try {remedy}; the workers' own messages are in {logs}"
        ) from None
    except Exception as error:
        if isinstance(error, InputError) or _is_running(owner.pool_folder, record):
            raise
        note = failure_note(owner.pool_folder, record.pid)
        cause = f"gave up: {note.read_text()}" if note.exists() else "was ended from outside"
        raise WavemakeError(f"the worker pool {cause}. Finished shards are kept; see also {owner.pool_log}") from None


def _find_or_start(owner: Owner) -> Record:
    folder = owner.pool_folder
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    with FileLock(folder / "starting").acquire(poll_interval=0.01):
        if not _is_held(FileLock(folder / "alive")) or not Record.path(folder).exists():
            return _start(owner)
        return Record.read(folder)


def _start(owner: Owner) -> Record:
    Record.path(owner.pool_folder).unlink(missing_ok=True)
    owner.pool_log.parent.mkdir(exist_ok=True)
    # If a killed driver left a pool that was still starting, ours waits for its lock, and that one serves.
    with owner.pool_log.open("ab") as log:
        pool = subprocess.Popen(
            [sys.executable, "-P", "-m", "wavemake.core.pool.server"],
            cwd=owner.workdir,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C, or the end of this job, must not reach it
        )
    deadline = time.monotonic() + _START_SECONDS
    while pool.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError):
            if (record := Record.read(owner.pool_folder)).pid != pool.pid:
                pool.kill()
            return record
        time.sleep(0.02)
    pool.kill()
    note = failure_note(owner.pool_folder, pool.pid)
    cause = (note if note.exists() else owner.pool_log).read_text(errors="replace").strip().rpartition("\n")[2]
    raise WavemakeError(f"the worker pool did not start: {cause} (more in {owner.pool_log})")


def _is_running(folder: Path, record: Record) -> bool:
    """It waits a moment, because a killed pool's connections can close before its lock is free."""
    try:
        return Record.read(folder) == record and _is_held(FileLock(folder / "alive"), _DYING_SECONDS)
    except OSError:
        return False


def _is_held(lock: FileLock, seconds: float = 0) -> bool:
    try:
        with lock.acquire(timeout=seconds):
            return False
    except Timeout:
        return True
