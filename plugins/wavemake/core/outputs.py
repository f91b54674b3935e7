"""Figures, exports and example inputs: plain files, which also appear whole or not at all."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wavemake.core import registry
from wavemake.core.errors import InputError
from wavemake.core.store.reader import Store


@contextmanager
def drafts(outputs: Sequence[Path]) -> Iterator[list[Path]]:
    """Paths of the same names to write to, which replace the outputs on success."""
    for output in outputs:
        output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{outputs[0].name}.", dir=outputs[0].parent) as folder:
        paths = [Path(folder, output.name) for output in outputs]
        yield paths
        for path, output in zip(paths, outputs, strict=True):
            path.replace(output)


@contextmanager
def _undamaged(stores: Sequence[Path]) -> Iterator[None]:
    """For readers such as xarray, which would fill in a missing chunk, and not say where a bad checksum is."""
    for store in stores:
        Store(store).check_files()
    try:
        yield
    except ValueError as error:
        if isinstance(error, InputError) or "checksum" not in str(error):
            raise
        raise InputError(f"{' or '.join(map(str, stores))}: is damaged; `wavemake verify` tells where") from None


def plot(stores: Sequence[Path], output: Path) -> None:
    import xarray as xr
    from matplotlib.figure import Figure

    name = Store(stores[0]).attrs["task"]
    figure = Figure(layout="constrained", dpi=110)
    try:
        with _undamaged(stores):
            registry.load("task", name).draw(figure, *(xr.open_zarr(store, chunks=None) for store in stores))
    except NotImplementedError:
        raise InputError(f"{stores[0]}: {name} has no figure") from None
    with drafts([output]) as (draft,):
        figure.savefig(draft)


def export(format_name: str, store: Path, outputs: Sequence[Path]) -> None:
    write = registry.load("export", format_name)
    with drafts(outputs) as paths, _undamaged([store]):
        write(store, *paths)


def make_example(output: Path) -> None:
    write = registry.load("example", output.name)
    with drafts([output]) as (draft,):
        write(draft)
