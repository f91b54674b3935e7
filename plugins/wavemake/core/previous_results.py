"""Keeping a store under its name until its replacement is published.

Snakemake spares an output marked `update()`, but first copies it, which a terabyte store cannot afford. After a
failure it also records the restored copy as the result of the new parameters. Neither can be switched off, so
four methods of its bookkeeping are replaced here, for our stores only.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any

_stores: set[Path] = set()
_failed: set[Path] = set()


def keep_in_place(stores: set[Path]) -> None:
    _stores.update(stores)
    _replace_backups()


@cache
def _replace_backups() -> None:
    from snakemake.persistence import PersistenceBase

    bookkeeping: Any = PersistenceBase
    backup, restore = bookkeeping.backup_output, bookkeeping.restore_output
    succeed, finish = bookkeeping.cleanup_backup, bookkeeping.finished

    def backup_output(self: Any, path: Path) -> None:
        if path not in _stores:  # our writer never changes a published store
            backup(self, path)

    def restore_output(self: Any, path: Path) -> bool:
        if path not in _stores:
            return restore(self, path)
        if os.path.lexists(path):
            _failed.add(path)
        return path in _failed

    def cleanup_backup(self: Any, path: Path) -> None:
        _failed.discard(path)
        succeed(self, path)

    async def finished(self: Any, job: Any) -> None:
        if _failed.isdisjoint(map(Path, job.output)):
            await finish(self, job)
        else:  # marked as incomplete, so that the next run makes it again
            self.started(job)

    for method in backup_output, restore_output, cleanup_backup, finished:
        setattr(bookkeeping, method.__name__, method)
