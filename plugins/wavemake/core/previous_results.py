"""Keeping a store, figure or export under its name until its replacement is published.

Snakemake spares an output marked `update()`, but first copies it, which a terabyte store cannot afford. After a
failure it also records the restored copy as the result of the new parameters. Neither can be switched off, so
four methods of its bookkeeping are replaced here, for the outputs of our commands only.
"""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from wavemake.core.store.reader import is_store

_OUR_COMMAND = re.compile(r"\bwavemake (run|plot|export) ")
_failed: set[Path] = set()


def _is_ours(path: Path, workflow: Any) -> bool:
    """Our commands never change a published result: they rename a new one over it."""
    ours = (rule for rule in workflow.rules if _OUR_COMMAND.search(rule.shellcmd or ""))
    return is_store(path) or any(rule.is_producer(str(path)) for rule in ours)


@cache
def keep_in_place() -> None:
    from snakemake.persistence import PersistenceBase

    bookkeeping: Any = PersistenceBase
    backup, restore = bookkeeping.backup_output, bookkeeping.restore_output
    succeed, finish = bookkeeping.cleanup_backup, bookkeeping.finished

    def backup_output(self: Any, path: Path) -> None:
        if not _is_ours(path, self.dag.workflow):
            backup(self, path)

    def restore_output(self: Any, path: Path) -> bool:
        if not _is_ours(path, self.dag.workflow):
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
