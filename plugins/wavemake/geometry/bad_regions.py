"""The pixels of a `.geom` file that CrystFEL is to ignore."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.core.numbers import number_from
from wavemake.geometry.crystfel import FLIP, Entries, geom_entries, split_into_panels
from wavemake.geometry.detector import MAX_PIXELS, Detector
from wavemake.geometry.mask_files import MaskFiles

_MOST_REGIONS = 1000


class BadRegions:
    """Its `bad` regions, its mask files, and its panels' `no_index` and `mask_edge_pixels`. False if there are none."""

    def __init__(self, path: Path) -> None:
        self._path, lines = path, geom_entries(path)
        self._regions: dict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
        for number, name, field, value in lines:
            if name.lower().startswith("bad"):
                self._regions[name][field.lower()] = number, value
        with about(path):
            if len(self._regions) > _MOST_REGIONS:
                raise InputError(f"has more than the limit of {_MOST_REGIONS} bad regions")
            widths = {name: _border_width(entries) for name, entries in split_into_panels(lines).items()}
            self._masks = MaskFiles(path.parent, lines)
        self._borders = {name: width for name, width in widths.items() if width}

    def __bool__(self) -> bool:
        return bool(self._regions or self._borders or self._masks.paths())

    def pixels(self, detector: Detector) -> np.ndarray:
        """True at them, as (panel, slow, fast) of the file's own detector."""
        bad = np.zeros(detector.shape, bool)
        with about(self._path):
            if strangers := (self._borders.keys() | self._masks.panels()) - set(detector.names):
                raise InputError(f"masks panel {min(strangers)[:80]!r}, which EXtra-geom renames; leave extra_geom out")
            for index, (name, (rows, columns)) in enumerate(zip(detector.names, detector.sizes.tolist(), strict=True)):
                if width := self._borders.get(name):
                    bad[index] = True
                    bad[index, width : max(rows - width, 0), width : max(columns - width, 0)] = False
            for name, entries in self._regions.items():
                _mark(bad, detector, name, entries)
            for index, flagged in self._masks.flagged(detector):
                bad[index, : flagged.shape[0], : flagged.shape[1]] |= flagged
        return bad


def _border_width(panel: Entries) -> int:
    """In pixels. A panel that is ignored is all border."""
    found = {}
    for key in "no_index", "mask_edge_pixels":
        number, value = panel.get(key, (0, "0"))
        found[key] = number_from({"true": "1", "false": "0"}.get(value.lower(), value))
        if not (found[key] >= 0 and found[key] % 1 == 0):
            raise InputError(f"line {number}: expected a whole number as {key}")
    return MAX_PIXELS if found["no_index"] else int(min(found["mask_edge_pixels"], MAX_PIXELS))


def _mark(bad: np.ndarray, detector: Detector, name: str, entries: dict[str, tuple[int, str]]) -> None:
    def within(axis: str, values: np.ndarray) -> np.ndarray:
        ends = []
        for key in f"min_{axis}", f"max_{axis}":
            number, value = entries.get(key, (min(entries.values())[0], ""))
            ends.append(number_from(value))
            if not math.isfinite(ends[-1]):
                raise InputError(f"line {number}: expected a number as {name}/{key}")
        return (ends[0] <= values) & (values <= ends[1])

    if any(key.endswith(("_x", "_y")) for key in entries):  # in pixels from the beam, on every panel
        for index in range(len(bad)):
            x, y, _ = np.moveaxis(FLIP * detector.centres_mm(index), -1, 0) / np.linalg.norm(
                detector.fast_step_mm[index]
            )
            bad[index] |= within("x", x) & within("y", y)
        return
    number, named = entries.get("panel", (0, None))
    if named is not None and named not in detector.names:
        raise InputError(f"line {number}: {name} is on panel {named[:80]!r}, which the file does not have")
    for index, panel in enumerate(detector.panels):
        if named in (None, panel.name):
            _, first_ss, first_fs = panel.placement or (0, 0, 0)
            rows, columns = (np.arange(size) for size in bad.shape[1:])
            bad[index] |= np.outer(within("ss", first_ss + rows), within("fs", first_fs + columns))
