"""Keeping long reads from filling the page cache."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_LONG_READ_BLOCKS = 2**23 // 512
_THIS_THREAD = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)


@contextmanager
def streaming(path: Path) -> Iterator[None]:
    """If much of the file comes from the disk meanwhile, its pages are freed for the next read.

    Fresh pages cost up to ten times the CPU of reused ones, and push other work's files out. A cached file stays so.
    """
    before = resource.getrusage(_THIS_THREAD).ru_inblock
    yield
    if resource.getrusage(_THIS_THREAD).ru_inblock - before >= _LONG_READ_BLOCKS:
        with suppress(OSError, AttributeError), path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
