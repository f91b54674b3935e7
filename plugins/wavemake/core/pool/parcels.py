"""Calls as plain bytes. Dask's scheduler unpacks all else, and would import every task's libraries to do so."""

import pickle
from collections.abc import Callable
from typing import Any


def pack(call: Callable[[], Any]) -> bytes:
    from distributed.protocol.pickle import dumps

    return dumps(call)


def run_packed(parcel: bytes) -> Any:
    return pickle.loads(parcel)()
