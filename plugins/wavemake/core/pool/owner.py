"""The Snakemake process that a pool lives and dies with."""

import atexit
import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import psutil

from wavemake.core.device import DeviceChoice
from wavemake.core.identity import fingerprint
from wavemake.core.pool.record import Record

_VARIABLE = "WAVEMAKE_OWNER"


@dataclass(frozen=True)
class Owner:
    host: str
    pid: int
    started: float
    workdir: str
    cores: int
    device: DeviceChoice
    slurm: dict[str, Any] | None = None
    """The settings of a pool whose workers are SLURM jobs."""

    @classmethod
    def claim(cls, cores: int, device: DeviceChoice, slurm: dict[str, Any] | None = None) -> Self:
        """Become the owner for every job that this process starts, whoever was before. Starts nothing."""
        started = psutil.Process().create_time()
        owner = cls(socket.gethostname(), os.getpid(), started, os.getcwd(), cores, device, slurm)
        os.environ[_VARIABLE] = json.dumps(asdict(owner))
        atexit.register(owner._close_pool)
        return owner

    @classmethod
    def inherited(cls) -> Self | None:
        owner = cls(**json.loads(os.environ[_VARIABLE])) if _VARIABLE in os.environ else None
        return owner if owner and owner.host == socket.gethostname() else None

    @property
    def pool_folder(self) -> Path:
        """A job in another Python environment gets a pool of its own."""
        return self._pools / fingerprint(sys.prefix)[:8]

    @property
    def _pools(self) -> Path:
        return Path(self.workdir, ".snakemake", "wavemake", f"pool-{fingerprint(asdict(self))}")

    @property
    def pool_log(self) -> Path:
        return Path(self.workdir, "logs", "pool.log")

    def wait_until_gone(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            if abs(process.create_time() - self.started) < 5:  # else the number was reused; clocks may be adjusted
                while _is_alive(process):
                    time.sleep(0.2)

    def _close_pool(self) -> None:
        """A pool would notice the owner's end by itself. This way it is gone before the prompt returns."""
        if os.getpid() != self.pid:
            return
        members = []
        folders = list(self._pools.glob("*/"))
        for folder in folders:
            with contextlib.suppress(psutil.Error, OSError):
                pool = psutil.Process(Record.read(folder).pid)
                if "wavemake.core.pool.server" in pool.cmdline():
                    members += [pool, *pool.children(recursive=True)]
                    pool.terminate()
        deadline = time.monotonic() + 5
        while any(map(_is_alive, members)) and time.monotonic() < deadline:
            time.sleep(0.02)
        for folder in folders if self.slurm else ():
            cancel_batch(folder)  # in case the pool was killed
        shutil.rmtree(self._pools, ignore_errors=True)


def batch_name(folder: Path) -> str:
    """Of a pool's SLURM jobs, and of no other's."""
    return f"wavemake-{fingerprint(str(folder))[:12]}"


def cancel_batch(folder: Path) -> None:
    cancel_jobs(batch_name(folder))


def cancel_jobs(name: str) -> None:
    with contextlib.suppress(OSError):
        subprocess.run(["scancel", "--quiet", f"--user={os.getuid()}", f"--name={name}"], check=False)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
