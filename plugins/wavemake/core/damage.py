"""Guarding readers such as xarray, which would fill in a missing chunk, and not say where a bad checksum is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wavemake.core.errors import InputError
from wavemake.core.store.reader import Store


@contextmanager
def undamaged(stores: Sequence[Path]) -> Iterator[None]:
    for store in stores:
        Store(store).check_files()
    try:
        yield
    except ValueError as error:
        if isinstance(error, InputError) or "checksum" not in str(error):
            raise
        raise InputError(f"{' or '.join(map(str, stores))}: is damaged; `wavemake verify` tells where") from None
