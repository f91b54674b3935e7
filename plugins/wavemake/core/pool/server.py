"""The pool's own process, from its start to the end of its workers."""

import asyncio
import contextlib
import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, Pipe
from typing import NoReturn

import psutil
from filelock import FileLock

from wavemake.core.errors import WavemakeError
from wavemake.core.pool.owner import Owner, cancel_batch
from wavemake.core.pool.record import Record, failure_note


def _start_crew() -> Connection:
    ours, theirs = Pipe()
    with theirs:
        subprocess.Popen([sys.executable, "-P", "-m", "wavemake.core.pool.crew"], stdin=theirs.fileno())
    return ours


async def _serve(owner: Owner) -> None:
    crew = None if owner.slurm else _start_crew()  # first, so that it imports while we do
    from wavemake.core.pool.scheduling import schedule

    try:
        await schedule(owner, crew)
    except WavemakeError as error:
        failure_note(owner.pool_folder, os.getpid()).write_text(str(error))
        Record.path(owner.pool_folder).unlink()
        _end_workers(owner)
        os._exit(1)


def _end_workers(owner: Owner) -> None:
    """At once: a shard that is cut short is simply not marked as done."""
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            child.kill()
    if owner.slurm:
        cancel_batch(owner.pool_folder)


def shut_down(owner: Owner) -> NoReturn:
    _end_workers(owner)
    shutil.rmtree(owner.pool_folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        owner.pool_folder.parent.rmdir()
    os._exit(0)


def main() -> None:
    owner = Owner.inherited()
    assert owner, "a pool is started by a job of a Snakemake run"
    gc.set_threshold(100_000)
    signal.signal(signal.SIGTERM, lambda *_: shut_down(owner))

    def watch() -> None:
        owner.wait_until_gone()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
    with FileLock(owner.pool_folder / "alive"):
        asyncio.run(_serve(owner))


if __name__ == "__main__":
    main()
