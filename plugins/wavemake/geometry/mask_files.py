"""The masks that a `.geom` file keeps in HDF5 files of their own. Those inside data files go with that data."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from wavemake.core.errors import InputError, about, reading
from wavemake.core.numbers import number_from
from wavemake.core.text import read_text
from wavemake.geometry.crystfel import DIMENSIONS, MAX_GEOM_BYTES, Entries, Lines, geom_entries, split_into_panels
from wavemake.geometry.detector import Detector

_MASKS = [f"mask{number}" for number in range(8)]
_KEYS = frozenset(f"{mask}_{key}" for mask in _MASKS for key in ("file", "data", "goodbits", "badbits"))
_SYNONYMS = {
    "mask": "mask0_data",
    "mask_file": "mask0_file",
    "mask_good": "mask0_goodbits",
    "mask_bad": "mask0_badbits",
}


@dataclass(frozen=True)
class _Mask:
    panel: str
    entries: Entries
    location: str
    good_bits: int
    bad_bits: int

    def flagged(self, file: Any, shape: list[int]) -> np.ndarray:
        with about(self.location[:80]):
            if not hasattr(array := file.get(self.location), "shape"):
                raise InputError("no such array")
            values = self._cut(array, shape)
        whole = np.where(np.isfinite(values), values, 0).astype(np.int64)
        return (whole & self.good_bits != self.good_bits) | (whole & self.bad_bits != 0) | ~np.isfinite(values)

    def _cut(self, array: Any, shape: list[int]) -> np.ndarray:
        """The panel's (ss, fs). The array is laid out as the data is, but needs no axis of frames."""
        axes = [self.entries[key][1].lower() for key in DIMENSIONS if key in self.entries] or ["ss", "fs"]
        if array.ndim != len(axes):
            axes = [axis for axis in axes if axis != "%"]
        if array.ndim != len(axes) or any(axis == "%" and n > 1 for axis, n in zip(axes, array.shape, strict=True)):
            raise InputError(f"has shape {array.shape}; expected one mask for all frames, with axes {', '.join(axes)}")
        cuts: dict[str, Any] = {"%": 0} | {axis: int(axis) for axis in axes if axis.isdecimal()}
        for axis, length in zip(("ss", "fs"), shape, strict=True):
            first = int(number_from(self.entries[f"min_{axis}"][1]))
            cuts[axis] = slice(first, first + length)
        values = array[tuple(cuts[axis] for axis in axes)]
        values = values if axes.index("ss") < axes.index("fs") else values.T
        if list(values.shape) != shape:
            raise InputError(f"has shape {array.shape}, which does not cover panel {self.panel[:80]}")
        return values


class MaskFiles:
    """A relative name is taken from the folder of the `.geom` file."""

    def __init__(self, folder: Path, lines: Lines) -> None:
        renamed = [(number, name, _SYNONYMS.get(key.lower(), key), value) for number, name, key, value in lines]
        self._masks: dict[Path, list[_Mask]] = defaultdict(list)
        for panel, entries in split_into_panels(renamed, _KEYS).items():
            for mask in _MASKS:
                if f"{mask}_file" in entries:
                    line, file = entries[f"{mask}_file"]
                    if f"{mask}_data" not in entries:
                        raise InputError(f"line {line}: names a mask file, but panel {panel[:80]} has no {mask}_data")
                    if not os.path.isfile(path := folder / file):
                        remedy = "put it there, or comment this line out with ';'"
                        raise InputError(f"line {line}: the mask file {str(path)[:300]} does not exist; {remedy}")
                    bits = (_bits(*entries.get(f"{mask}_{kind}", (0, "0"))) for kind in ("goodbits", "badbits"))
                    self._masks[path].append(_Mask(panel, entries, entries[f"{mask}_data"][1], *bits))

    def paths(self) -> list[Path]:
        return list(self._masks)

    def panels(self) -> set[str]:
        return {mask.panel for masks in self._masks.values() for mask in masks}

    def flagged(self, detector: Detector) -> Iterator[tuple[int, np.ndarray]]:
        """For each mask of each panel: the panel's number, and (ss, fs) that is true at its bad pixels."""
        import h5py

        numbers = {name: number for number, name in enumerate(detector.names)}
        for path, masks in self._masks.items():
            with reading(path, "HDF5 masks"), h5py.File(path) as file:
                for mask in masks:
                    yield numbers[mask.panel], mask.flagged(file, detector.sizes[numbers[mask.panel]].tolist())


def mask_paths(geom: Path) -> list[Path]:
    return _mask_paths(geom, read_text(geom, MAX_GEOM_BYTES))


@lru_cache(8)
def _mask_paths(geom: Path, _text: str) -> list[Path]:
    """Snakemake asks several times for each run. The text tells when the file has changed."""
    lines = geom_entries(geom)
    with about(geom):
        return MaskFiles(geom.parent, lines).paths()


def _bits(line: int, text: str) -> int:
    try:
        return int(np.uint32(int(text, 0)))
    except (ValueError, OverflowError):
        raise InputError(f"line {line}: expected up to 32 bits such as 0xffff, found {text[:80]!r}") from None
