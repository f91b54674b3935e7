"""Decorators that hold all of our Numba options."""

from collections.abc import Callable
from typing import Any

import numba
from numba.extending import overload

from wavemake.core.kernels.cache import cache_folder

type Pointer = Any
"""Inside a kernel: the elements of an array, by flat index and without bounds."""

# Infinity and NaN carry meaning in our kernels, so the flags that assume them away stay off.
_CPU_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "nsz"}}


def shared[F: Callable[..., Any]](function: F) -> F:
    """Make a plain function callable from CPU and GPU kernels. Python can still call it."""
    inlined = {"forceinline": True}
    no_wrapper = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    for target, options in ("generic", inlined), ("cpu", inlined | no_wrapper | _CPU_OPTIONS):
        overload(function, target=target, jit_options=options, strict=False)(lambda *_: function)
    return function


def cpu_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a CPU loop that releases the GIL and is cached on disk."""
    # Numba reads this setting once, as it decorates; the user's own functions keep theirs.
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder(function))
    try:
        return numba.njit(nogil=True, cache=True, no_cfunc_wrapper=True, **_CPU_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users_folder
