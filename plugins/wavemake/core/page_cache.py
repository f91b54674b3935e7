"""Keeping long reads from filling the page cache."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_LONG_READ_BLOCKS = 2**23 // 512
_THIS_THREAD = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)


@contextmanager
def streaming(path: Path, start: int = 0, stop: int = 0) -> Iterator[None]:
    """If much comes from the disk meanwhile, these bytes of the file (by default all) are freed for the next read.

    Fresh pages cost up to ten times the CPU of reused ones, and push other work's files out. A cached file stays so.
    Name the bytes where they are known: what the system has read ahead of them would else be read twice.
    """
    before = resource.getrusage(_THIS_THREAD).ru_inblock
    yield
    if resource.getrusage(_THIS_THREAD).ru_inblock - before >= _LONG_READ_BLOCKS:
        with suppress(OSError, AttributeError), path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), start, stop - start, os.POSIX_FADV_DONTNEED)
