"""Figures, exports and example inputs: plain files, which also appear whole or not at all."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wavemake.core import quick_look, registry
from wavemake.core.damage import undamaged
from wavemake.core.errors import InputError

_CAPTION = "Description"
"""The field of a PNG file that holds it."""


@contextmanager
def drafts(outputs: Sequence[Path]) -> Iterator[list[Path]]:
    """Paths of the same names to write to, which replace the outputs on success."""
    for output in outputs:
        output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{outputs[0].name}.", dir=outputs[0].parent) as folder:
        paths = [Path(folder, output.name) for output in outputs]
        yield paths
        for path, output in zip(paths, outputs, strict=True):
            # Only a folder that a rule made may go; any other could hold a user's files.
            if path.is_dir() and (output / ".snakemake_timestamp").exists():
                output.replace(Path(tempfile.mkdtemp(dir=folder), output.name))
            path.replace(output)


def plot(stores: Sequence[Path], output: Path) -> str:
    """Returns the caption, which a PNG file also keeps for the report."""
    from matplotlib.backend_bases import FigureCanvasBase

    if (kind := output.suffix[1:].lower()) not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"{output}: expected the name of a picture, such as a .png, .pdf or .svg file")
    figure, caption = quick_look.draw(stores)
    options: dict[str, Any] = {"metadata": {_CAPTION: caption}, "pil_kwargs": {"compress_level": 3}}
    with drafts([output]) as (draft,):
        figure.savefig(draft, **options if kind == "png" else {})
    return caption


def caption_of(figure: Path) -> str:
    from PIL import Image

    with Image.open(figure) as image:
        return image.info.get(_CAPTION, "")


def export(format_name: str, store: Path, outputs: Sequence[Path]) -> None:
    write = registry.load("export", format_name)
    with drafts(outputs) as paths, undamaged([store]):
        write(store, *paths)


def make_example(output: Path) -> None:
    write = registry.load("example", output.name)
    with drafts([output]) as (draft,):
        write(draft)
