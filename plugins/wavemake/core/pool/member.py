"""One worker's process. It ends when the process that started it does, however that ends."""

import asyncio
import math
import os
import sys
import threading
import time
from pathlib import Path

from distributed import Status
from distributed.comm import get_address_host
from distributed.utils import get_ip

from wavemake.core.pool.private import PrivateWorker, configure_dask
from wavemake.core.pool.record import Record

_JOIN_SECONDS = 60


async def work(folder: Path, name: str, threads: int, retire_at: float) -> None:
    record = Record.read(folder)
    worker = await PrivateWorker(
        record.address,
        host=get_ip(get_address_host(record.address)),  # the one that leads to the scheduler; by default, all
        name=name,
        nthreads=threads,
        memory_limit=0,  # shards are sized by their task; Dask would pause on page cache
        local_directory=str(folder),
        security=record.security(),
        protocol="tls://",
        dashboard=False,
        death_timeout=_JOIN_SECONDS,
    )
    print("joined", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # However slow its start, it does one shard, so that the run advances.
    while worker.status == Status.running and (time.time() < retire_at or not worker.state.executed_count):
        await asyncio.sleep(0.2)
    if worker.status == Status.running:
        worker.status = Status.paused
        while worker.status == Status.paused and worker.state.executing_count:
            await asyncio.sleep(0.2)
        await worker.close_gracefully()
    os._exit(0)  # without waiting for a shard that nobody wants any more


def _follow_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main() -> None:
    folder, name, threads, *retire_at = sys.argv[1:]
    threading.Thread(target=_follow_parent, daemon=True).start()
    configure_dask()
    sys.setswitchinterval(2e-4)  # else the thread that feeds a GPU waits 5 ms for those that write, at each launch
    asyncio.run(work(Path(folder), name, int(threads), float(*retire_at) or math.inf))


if __name__ == "__main__":
    main()
