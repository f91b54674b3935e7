"""What makes one piece of work the same as another."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wavemake.core.errors import InputError, about
from wavemake.core.store.reader import is_store

_LARGEST_HASHED_FILE = 16 * 2**20


def canonical_json(value: Any) -> str:
    """Mappings keep their order, because that is the order of sources or crystals in a store."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def fingerprint(value: Any) -> str:
    return hashlib.sha256(canonical_json(value).encode()).hexdigest()[:24]


def identities(paths: Mapping[str, Path]) -> dict[str, str]:
    """For each field, something that changes when its file does."""
    found = {}
    for field, path in paths.items():
        with about(field):
            found[field] = _identity(path)
    return found


def _identity(path: Path) -> str:
    if not path.exists():
        raise InputError(f"{path}: no such file")
    if path.is_dir():
        if is_store(path):  # its metadata holds the fingerprint of the work that made it
            return _identity(path / "zarr.json")
        files = sorted(entry for entry in path.rglob("*") if entry.is_file())
        return "files:" + fingerprint([(str(entry.relative_to(path)), _stamp(entry)) for entry in files])
    if path.stat().st_size > _LARGEST_HASHED_FILE:
        return _stamp(path)
    try:
        return "sha256:" + hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"size:{status.st_size},mtime_ns:{status.st_mtime_ns}"
