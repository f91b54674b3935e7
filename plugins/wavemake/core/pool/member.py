"""One worker's process. It ends when the process that started it does, however that ends."""

import asyncio
import mmap
import os
import sys
import threading
import time

import numpy as np
from distributed import Status
from distributed.comm import get_address_host
from distributed.utils import get_ip

from wavemake.core.pool.posts import Post
from wavemake.core.pool.private import PrivateWorker, configure_dask
from wavemake.core.pool.record import Record

_JOIN_SECONDS = 60


async def _work(post: Post, name: str, retire_at: float, joined: mmap.mmap) -> None:
    record = Record.read(post.folder)
    worker = await PrivateWorker(
        record.address,
        host=get_ip(get_address_host(record.address)),  # the one that leads to the scheduler; by default, all
        name=name,
        nthreads=post.threads,
        memory_limit=0,  # shards are sized by their task; Dask would pause on page cache
        local_directory=str(post.folder),
        security=record.security(),
        protocol="tls://",
        dashboard=False,
        death_timeout=_JOIN_SECONDS,
    )
    joined[0] = 1
    # However slow its start, it does one shard, so that the run advances.
    while worker.status == Status.running and (time.time() < retire_at or not worker.state.executed_count):
        await asyncio.sleep(0.2)
    if worker.status == Status.running:
        worker.status = Status.paused
        while worker.status == Status.paused and worker.state.executing_count:
            await asyncio.sleep(0.2)
        await worker.close_gracefully()
    os._exit(0)  # without waiting for a shard that nobody wants any more


def serve(post: Post, name: str, retire_at: float, joined: mmap.mmap, lifeline: tuple[int, int]) -> None:
    """`lifeline` is a pipe that the parent holds open and never writes to."""

    def follow_parent() -> None:
        os.read(lifeline[0], 1)
        os._exit(0)

    os.close(lifeline[1])
    threading.Thread(target=follow_parent, daemon=True).start()
    if post.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = post.gpu
    np.random.seed()  # noqa: NPY002 - else a plugin that draws from it gets the same numbers in every worker
    configure_dask()
    sys.setswitchinterval(2e-4)  # else the thread that feeds a GPU waits 5 ms for those that write, at each launch
    asyncio.run(_work(post, name, retire_at, joined))
