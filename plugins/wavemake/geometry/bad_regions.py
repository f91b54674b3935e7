"""The regions of a `.geom` file that CrystFEL is to ignore."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.core.numbers import number_from
from wavemake.geometry.crystfel import FLIP, geom_entries
from wavemake.geometry.detector import Detector

_MOST_REGIONS = 1000


def read_bad_regions(path: Path) -> dict[str, dict[str, tuple[int, str]]]:
    """By name, the line and value of each field."""
    regions: dict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
    for number, name, field, value in geom_entries(path):
        if name.lower().startswith("bad"):
            regions[name][field.lower()] = number, value
    return regions


def read_bad_pixels(path: Path, detector: Detector) -> np.ndarray:
    """True at them, as (panel, slow, fast) of the file's own detector."""
    regions, bad = read_bad_regions(path), np.zeros(detector.shape, bool)
    with about(path):
        if len(regions) > _MOST_REGIONS:
            raise InputError(f"has more than the limit of {_MOST_REGIONS} bad regions")
        for name, entries in regions.items():
            _mark(bad, detector, name, entries)
    return bad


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
