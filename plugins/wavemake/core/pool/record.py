"""The file by which drivers and workers find a pool. It holds the key, so only its user may read it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from distributed import Security


@dataclass(frozen=True)
class Record:
    pid: int
    address: str
    slots: int
    """How many shards the pool can work on at once when it is at full size."""
    certificate: str
    key: str

    @staticmethod
    def path(folder: Path) -> Path:
        return folder / "pool.json"

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(**json.loads(cls.path(folder).read_text()))

    def write(self, folder: Path) -> None:
        draft = folder / "pool.draft"
        draft.touch(0o600)
        draft.write_text(json.dumps(asdict(self)))
        draft.rename(self.path(folder))

    def security(self) -> "Security":
        from distributed import Security

        return Security(
            require_encryption=True,
            tls_ca_file=self.certificate,
            tls_client_cert=self.certificate,
            tls_client_key=self.key,
            tls_worker_cert=self.certificate,
            tls_worker_key=self.key,
        )


def spare_cores_folder(folder: Path) -> Path:
    """Has a record of its own if the pool has GPUs, and also workers for the steps that use none."""
    return folder / "cores"


def failure_note(folder: Path, pid: int) -> Path:
    """Why that pool gave up."""
    return folder / f"failure-{pid}"


def waiting_note(folder: Path) -> Path:
    """What the pool is waiting for; empty if it has workers."""
    return folder / "waiting"
