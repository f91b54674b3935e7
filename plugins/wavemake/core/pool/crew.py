"""The process that keeps one machine's workers running, for a local pool or as a SLURM job.

It imports their libraries once and forks them, so it must start no thread and must not touch CUDA.
"""

import argparse
import gc
import math
import mmap
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from wavemake.core.pool.posts import Post, posts_for
from wavemake.core.pool.record import Record

_FORK = multiprocessing.get_context("fork")
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
_FAILED_STARTS = 5


def _load_libraries() -> None:
    gc.disable()
    for name in "wavemake.core.pool.member", "wavemake.core.worker", "xarray":
        import_module(name)
    import_module("numba").njit(lambda: 0)()  # Numba loads most of itself at the first call
    gc.freeze()  # else each worker's first collection copies all of their pages
    gc.enable()


class _Crew:
    def __init__(self, job: str, retire_at: float = math.inf) -> None:
        _load_libraries()
        self._job, self._retire_at, self._lifeline = job, retire_at, os.pipe()
        self.running: dict[int, tuple[Any, Post, mmap.mmap]] = {}

    def start(self, post: Post) -> None:
        from wavemake.core.pool.member import serve

        joined, name = mmap.mmap(-1, 1), f"{self._job}-{os.urandom(4).hex()}"
        worker = _FORK.Process(target=serve, args=(post, name, self._retire_at, joined, self._lifeline))
        worker.start()
        self.running[worker.sentinel] = worker, post, joined

    def ended(self, sentinel: Any) -> tuple[Post, bool, int]:
        """The worker's post, whether it had joined the pool, and its exit status."""
        worker, post, joined = self.running.pop(sentinel)
        worker.join()
        return post, bool(joined[0]), worker.exitcode


def _serve_pool(pool: Connection) -> None:
    """Fills each post that the pool sends, until the pool ends. If that fails, it sends the reason back."""
    crew, failures = _Crew("local"), dict[Post, int]()
    while True:
        for ready in wait([pool, *crew.running]):
            if ready is pool:
                try:
                    post = pool.recv()
                except (EOFError, ConnectionError):
                    return
            else:
                post, joined, status = crew.ended(ready)
                failures[post] = 0 if joined else failures.get(post, 0) + 1
                if failures[post] == _FAILED_STARTS:
                    pool.send(f"its workers end with status {status} as they start")
                    return
            crew.start(post)


def _serve_job(folder: Path, cores: int, retire_at: float) -> None:
    """Until each worker has retired or lost the pool. One that is killed is started again."""
    from wavemake.core.device import visible_gpus

    if not Record.path(folder).exists():
        sys.exit(f"{folder}: the pool has ended, or this node does not see that folder")
    with ProcessPoolExecutor(1, _FORK) as elsewhere:
        gpus = elsewhere.submit(visible_gpus)
        crew = _Crew(os.environ["SLURM_JOB_ID"], retire_at)
    for post in posts_for(folder, cores, gpus.result()):
        crew.start(post)
    while crew.running:
        for post, joined, status in map(crew.ended, wait(crew.running)):
            if joined and status:
                crew.start(post)


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("folder", type=Path, nargs="?", help="without one, standard input leads to a local pool")
    parser.add_argument("--nthreads", type=int)
    parser.add_argument("--working-seconds", type=float)
    options, _ = parser.parse_known_args()  # dask-jobqueue adds those of Dask's own worker
    os.environ.update(_ONE_THREAD)
    if options.folder:
        _serve_job(options.folder, options.nthreads, time.time() + options.working_seconds)
    else:
        _serve_pool(Connection(sys.stdin.fileno()))
    os._exit(0)  # the workers follow; Python would wait for them


if __name__ == "__main__":
    main()
