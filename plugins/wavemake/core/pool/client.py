"""A driver's way to the pool, which the first driver starts."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from typing import Any

from filelock import FileLock, Timeout

from wavemake.core.errors import WavemakeError
from wavemake.core.pool.owner import Owner

_START_SECONDS = 300


@contextmanager
def pool_workers(owner: Owner) -> Iterator[tuple[Executor, int]]:
    record = _find_or_start(owner)
    from distributed import Client, KilledWorker, Security

    certificate, key = record["certificate"], record["key"]
    security = Security(
        require_encryption=True, tls_ca_file=certificate, tls_client_cert=certificate, tls_client_key=key
    )
    try:
        with Client(record["address"], security=security, set_as_default=False, timeout=10) as client:
            yield client.get_executor(pure=False), record["slots"]
    except KilledWorker:
        raise WavemakeError(
            "a shard killed every worker that tried it, most likely by using up the memory. "
            f"Try fewer --cores or a smaller job; the workers' own messages are in {owner.pool_log}"
        ) from None
    except CancelledError:
        raise WavemakeError(f"the worker pool ended; see {owner.pool_log}. Finished shards are kept") from None


def _find_or_start(owner: Owner) -> dict[str, Any]:
    folder = owner.pool_folder
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    record = folder / "pool.json"
    with FileLock(folder / "starting"):
        if not _is_held(FileLock(folder / "alive")):
            record.unlink(missing_ok=True)
            owner.pool_log.parent.mkdir(exist_ok=True)
            with owner.pool_log.open("ab") as log:
                pool = subprocess.Popen(
                    [sys.executable, "-P", "-m", "wavemake.core.pool.server"],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Ctrl-C, or the end of this job, must not reach it
                )
            import distributed  # noqa: F401 (half a second that the pool is spending too)

            deadline = time.monotonic() + _START_SECONDS
            while not record.exists():
                if pool.poll() is not None or time.monotonic() > deadline:
                    pool.kill()
                    cause = owner.pool_log.read_text(errors="replace").strip().rpartition("\n")[2]
                    raise WavemakeError(f"the worker pool did not start: {cause} (more in {owner.pool_log})")
                time.sleep(0.02)
        return json.loads(record.read_text())


def _is_held(lock: FileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True
