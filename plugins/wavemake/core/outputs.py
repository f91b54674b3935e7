"""Figures, exports and example inputs: plain files, which also appear whole or not at all."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wavemake.core import registry
from wavemake.core.errors import InputError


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


def plot(stores: Sequence[Path], output: Path) -> None:
    import xarray as xr
    from matplotlib.figure import Figure

    from wavemake.core.store.reader import Store

    name = Store(stores[0]).attrs["task"]
    figure = Figure(layout="constrained", dpi=110)
    try:
        registry.load("task", name).draw(figure, *(xr.open_zarr(store, chunks=None) for store in stores))
    except NotImplementedError:
        raise InputError(f"{stores[0]}: {name} has no figure") from None
    with drafts([output]) as (draft,):
        figure.savefig(draft)


def export(format_name: str, store: Path, outputs: Sequence[Path]) -> None:
    write = registry.load("export", format_name)
    with drafts(outputs) as paths:
        write(store, *paths)


def make_example(output: Path) -> None:
    write = registry.load("example", output.name)
    with drafts([output]) as (draft,):
        write(draft)
