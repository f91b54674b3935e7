"""`wavemake show`: a store at a glance, in the terminal."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import zarr
from humanfriendly import format_size
from tabulate import tabulate

from wavemake.core.outputs import plot
from wavemake.core.quick_look import key_numbers
from wavemake.core.store.reader import Store


def show(stores: Sequence[Path], figure: Path | None) -> None:
    """The summary comes first, so that a folder where no figure can be written does not withhold it."""
    store, attrs = stores[0], Store(stores[0]).attrs
    made = {
        "store": str(store),
        "task": f"{attrs['task']}, revision {attrs['revision']}, by wavemake {attrs['wavemake_version']}",
        "device": attrs["device"],
    }
    print(_table(made.items()), end="\n\n")
    print(_table(_variables(store), "variable", "shape", "type", "units", "size"), end="\n\n")
    if numbers := key_numbers(store):
        print(_table(numbers.items()), end="\n\n", flush=True)
    figure = figure or Path(f"{store.resolve().stem}.quick-look.png")
    print(textwrap.fill(_printable(f"{figure}: {plot(stores, figure) or 'drawn'}"), 100, break_on_hyphens=False))


def _variables(store: Path) -> Iterable[Sequence[str]]:
    for name, array in sorted(zarr.open_group(store, mode="r").arrays()):
        dims = array.metadata.dimension_names or ()  # type: ignore[union-attr]
        shape = ", ".join(f"{dim}: {size}" for dim, size in zip(dims, array.shape, strict=True))
        kind, size = ("str", "") if array.dtype.kind == "T" else (str(array.dtype), format_size(array.nbytes))
        yield name, shape, kind, str(array.attrs["units"]), size


def _table(rows: Iterable[Sequence[str]], *headers: str) -> str:
    cells = [list(map(_printable, row)) for row in rows]
    return tabulate(cells, headers, "simple" if headers else "plain", disable_numparse=True)


def _printable(text: str) -> str:
    """A name from a user's file must not steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
