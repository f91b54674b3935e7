"""The pool's own process: a scheduler behind TLS, and whatever starts its workers."""

import asyncio
import contextlib
import os
import shutil
import signal
import socket
import threading
from functools import partial
from pathlib import Path
from typing import NoReturn

import psutil
from distributed import Security
from distributed.utils import get_ip_interface
from filelock import FileLock

from wavemake.core.errors import WavemakeError
from wavemake.core.pool.crew import Crew
from wavemake.core.pool.owner import Owner, cancel_batch
from wavemake.core.pool.private import PrivateScheduler, configure_dask
from wavemake.core.pool.record import Record, failure_note, spare_cores_folder
from wavemake.core.slurm import Slurm


async def serve(owner: Owner) -> None:
    site, folder = Slurm.parse(owner.slurm) if owner.slurm else None, owner.pool_folder
    security = Security.temporary()
    listen = partial(PrivateScheduler, host=_host(site), port=0, protocol="tls://", security=security, dashboard=False)

    def announce(place: Path, address: str, slots: int) -> None:
        Record(os.getpid(), address, slots, security.tls_ca_file, security.tls_client_key).write(place)

    scheduler = await listen()
    if site:
        from wavemake.core.pool.batch import Batch

        batch = Batch(folder, site)
        slots, working = batch.slots, [batch.meet(scheduler)]
    else:
        crew = Crew(folder, owner.cores, owner.device)
        slots, working = crew.slots, [crew.meet(lambda: len(scheduler.tasks))]
        if slots < owner.cores:  # the GPUs' workers have too few threads for the steps that use no GPU
            # A second scheduler, because Dask cannot keep queued shards to one kind of worker.
            spare, for_cores = spare_cores_folder(folder), await listen()
            spare.mkdir(0o700, exist_ok=True)
            working.append(Crew(spare, owner.cores, "cpu").meet(lambda: len(for_cores.tasks), at_once=0))
            announce(spare, for_cores.address, owner.cores)
    announce(folder, scheduler.address, slots)
    try:
        await asyncio.gather(*working)
    except* WavemakeError as errors:
        failure_note(folder, os.getpid()).write_text(str(errors.exceptions[0]))
        Record.path(folder).unlink()
        _end_workers(owner)
        os._exit(1)


def _host(site: Slurm | None) -> str:
    if site is None:
        return "127.0.0.1"
    return get_ip_interface(site.interface) if site.interface else socket.gethostbyname(socket.gethostname())


def _end_workers(owner: Owner) -> None:
    """At once: a shard that is cut short is simply not marked as done."""
    for child in psutil.Process().children():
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
    configure_dask()
    signal.signal(signal.SIGTERM, lambda *_: shut_down(owner))

    def watch() -> None:
        owner.wait_until_gone()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
    with FileLock(owner.pool_folder / "alive"):
        asyncio.run(serve(owner))


if __name__ == "__main__":
    main()
