"""Dask's scheduler and worker, set up so that only the holder of the pool's key can reach them."""

import logging
from typing import Any

import dask
from distributed import Scheduler, Worker

_SETTINGS: dict[str, Any] = {
    "distributed.comm.require-encryption": True,
    "distributed.diagnostics.nvml": False,
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.worker.use-file-locking": False,
    "distributed.admin.tick.limit": "1h",
}


def configure_dask() -> None:
    dask.config.set(_SETTINGS)
    logging.getLogger("distributed").setLevel(logging.WARNING)
    logging.getLogger("distributed.gc").setLevel(logging.ERROR)


class _WithoutHttp:
    """TLS does not cover Dask's HTTP pages, and Dask has no switch for them."""

    def start_http_server(self, routes: Any, *args: Any, **kwargs: Any) -> None:
        super().start_http_server([], "127.0.0.1:0")  # type: ignore[misc]
        self.http_server.stop()  # type: ignore[attr-defined]


class PrivateScheduler(_WithoutHttp, Scheduler):
    def is_rootish(self, ts: Any) -> bool:
        """Shards wait here, not on the first worker, so that a worker which joins later gets its share."""
        return True


class PrivateWorker(_WithoutHttp, Worker):
    pass
