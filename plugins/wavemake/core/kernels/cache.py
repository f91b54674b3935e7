"""Where compiled kernels are kept."""

import atexit
import contextlib
import hashlib
import inspect
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path


def cache_folder(function: Callable[..., Any]) -> Path:
    """A folder that changes with any source file beside the kernel's own.

    Numba looks at the kernel's file alone, so would miss a change in the arithmetic that it calls.
    """
    return _folder_for(Path(inspect.getfile(function)).parent)


@cache
def _folder_for(package: Path) -> Path:
    sources = sorted(package.glob("*.py")) + sorted(Path(__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    folder = Path(os.environ.get("WAVEMAKE_CACHE_DIR") or user_cache_path("wavemake")) / digest
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):  # compute nodes may mount the home folder read-only
        folder = Path(tempfile.mkdtemp(prefix="wavemake-kernels-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
