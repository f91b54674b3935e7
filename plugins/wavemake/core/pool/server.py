"""The pool's own process: a scheduler and its workers, on loopback and behind TLS."""

import asyncio
import contextlib
import json
import logging
import os
import shutil
import signal
import threading
from typing import Any, NoReturn

import dask
import psutil
from distributed import Nanny, Scheduler, Security, Worker
from filelock import FileLock

from wavemake.core.device import visible_gpus
from wavemake.core.pool.owner import Owner

_GPU_WORKER_THREADS = 4
_SETTINGS: dict[str, Any] = {
    "distributed.comm.require-encryption": True,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.limit": "1h",
    # Dask's default makes malloc return memory at once, which slows arithmetic on large temporaries.
    "distributed.nanny.pre-spawn-environ": {"OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1, "MKL_NUM_THREADS": 1},
}
_LOOPBACK: dict[str, Any] = {"host": "127.0.0.1", "protocol": "tls://", "dashboard_address": "127.0.0.1:0"}


class _WithoutHttp:
    """TLS does not cover Dask's HTTP pages, and Dask has no switch for them."""

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        super().start_http_server(*args, **kwargs)  # type: ignore[misc]
        self.http_server.stop()  # type: ignore[attr-defined]


class PrivateScheduler(_WithoutHttp, Scheduler):
    pass


class PrivateWorker(_WithoutHttp, Worker):
    pass


async def serve(owner: Owner) -> None:
    security = Security.temporary()
    scheduler = await PrivateScheduler(port=0, security=security, dashboard=False, **_LOOPBACK)
    gpus = visible_gpus() if owner.device != "cpu" else []
    environments = [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus] or [{}] * owner.cores
    threads = _GPU_WORKER_THREADS if gpus else 1

    async def start_worker(environment: dict[str, str]) -> None:
        await Nanny(
            scheduler.address,
            worker_class=PrivateWorker,
            nthreads=threads,
            memory_limit=0,  # shards are sized by their task; Dask would pause or kill on page cache
            env=environment | {"NUMBA_NUM_THREADS": "1"},
            local_directory=str(owner.pool_folder),
            security=security,
            **_LOOPBACK,
        )

    record = {
        "pid": os.getpid(),
        "address": scheduler.address,
        "slots": threads * len(environments),
        "certificate": security.tls_ca_file,
        "key": security.tls_client_key,
    }
    draft = owner.pool_folder / "pool.draft"
    draft.touch(0o600)
    draft.write_text(json.dumps(record))
    draft.rename(draft.with_suffix(".json"))

    # CPU workers start as work for them appears: a small job on a large machine needs few.
    started = 0
    async with asyncio.TaskGroup() as starting:
        while True:
            while started < min(max(len(scheduler.tasks), len(gpus), 1), len(environments)):
                starting.create_task(start_worker(environments[started]))
                started += 1
            await asyncio.sleep(0.05)


def shut_down(owner: Owner) -> NoReturn:
    """At once: a shard that is cut short is simply not marked as done."""
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            # Python's resource tracker ignores this, tidies up after the others, and ends.
            child.terminate()
    shutil.rmtree(owner.pool_folder, ignore_errors=True)
    with contextlib.suppress(OSError):
        owner.pool_folder.parent.rmdir()
    os._exit(0)


def main() -> None:
    owner = Owner.inherited()
    assert owner, "a pool is started by a job of a Snakemake run"
    dask.config.set(_SETTINGS)
    logging.getLogger("distributed").setLevel(logging.WARNING)
    signal.signal(signal.SIGTERM, lambda *_: shut_down(owner))

    def watch() -> None:
        owner.wait_until_gone()
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
    with FileLock(owner.pool_folder / "alive"):
        asyncio.run(serve(owner))


if __name__ == "__main__":
    # Workers unpickle their class by its module's real name.
    from wavemake.core.pool import server

    server.main()
