"""As much of CuPy as a census and a toy task need: one GPU for each entry of CUDA_VISIBLE_DEVICES."""

import os
from types import SimpleNamespace

cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(id=0),
    runtime=SimpleNamespace(
        getDeviceCount=lambda: len([entry for entry in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if entry]),
        getDeviceProperties=lambda number: {"name": b"Mock", "totalGlobalMem": 80e9},
    ),
)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)


get_default_pinned_memory_pool = get_default_memory_pool
