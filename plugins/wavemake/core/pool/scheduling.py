"""A pool's scheduler behind TLS, and its requests for workers."""

import asyncio
import contextlib
import os
import socket
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from distributed import Scheduler, Security
from distributed.utils import get_ip_interface

from wavemake.core.device import visible_gpus
from wavemake.core.errors import WavemakeError
from wavemake.core.pool.owner import Owner
from wavemake.core.pool.posts import Post, posts_for
from wavemake.core.pool.private import PrivateScheduler, configure_dask
from wavemake.core.pool.record import Record, spare_cores_folder


async def schedule(owner: Owner, crew: Connection | None) -> None:
    """Without a crew, the workers are SLURM jobs. It ends only if no worker can be had."""
    configure_dask()
    folder, security, host = owner.pool_folder, Security.temporary(), _host(owner)
    listen = partial(PrivateScheduler, host=host, port=0, protocol="tls://", security=security, dashboard=False)

    def announce(place: Path, address: str, slots: int) -> None:
        Record(os.getpid(), address, slots, security.tls_ca_file, security.tls_client_key).write(place)

    scheduler = await listen()
    if crew is None:
        from wavemake.core.pool.batch import Batch
        from wavemake.core.slurm import Slurm

        batch = Batch(folder, Slurm.parse(owner.slurm))
        slots, working = batch.slots, [batch.meet(scheduler)]
    else:
        posts = posts_for(folder, owner.cores, visible_gpus() if owner.device != "cpu" else [])
        slots, working = sum(post.threads for post in posts), [_fill(posts, scheduler, crew), _watch(crew)]
        if slots < owner.cores:  # the GPUs' workers have too few threads for the steps that use no GPU
            # A second scheduler, because Dask cannot keep queued shards to one kind of worker.
            spare, for_cores = spare_cores_folder(folder), await listen()
            spare.mkdir(0o700, exist_ok=True)
            working.append(_fill(posts_for(spare, owner.cores, []), for_cores, crew))
            announce(spare, for_cores.address, owner.cores)
    announce(folder, scheduler.address, slots)
    await asyncio.gather(*working)


async def _fill(posts: list[Post], scheduler: Scheduler, crew: Connection) -> None:
    """CPU workers start as shards for them appear: a small job on a large machine needs few."""
    for post in posts:
        while post.gpu is None and len(scheduler.tasks) <= post.number:
            await asyncio.sleep(0.02)
        with contextlib.suppress(ConnectionError):  # `_watch` says why
            crew.send(post)


async def _watch(crew: Connection) -> None:
    while not crew.poll():
        await asyncio.sleep(0.2)
    try:
        raise WavemakeError(crew.recv())
    except (EOFError, ConnectionError):
        raise WavemakeError("the process that starts its workers has ended") from None


def _host(owner: Owner) -> str:
    if owner.slurm is None:
        return "127.0.0.1"
    interface = owner.slurm.get("interface")
    return get_ip_interface(interface) if interface else socket.gethostbyname(socket.gethostname())
