"""Measured reflections from MTZ and `.hkl` files, expanded to P1; and CrystFEL's cell files."""

import math
import re
import unicodedata
from itertools import pairwise
from pathlib import Path

import gemmi
import numpy as np

from wavemake.core.errors import InputError, about, reading
from wavemake.core.numbers import number_from
from wavemake.core.text import read_numbers, read_text
from wavemake.diffraction.crystal import cell_vectors
from wavemake.diffraction.parameters import MAX_EDGE_A
from wavemake.diffraction.structure_factors import MAX_BOX

type Reflections = tuple[np.ndarray, np.ndarray]
"""hkl (n, 3) and amplitudes (n,)."""

# MTZ column types, best first, with how many columns make a set
_AMPLITUDE_PAIR, _INTENSITY_PAIR, _AMPLITUDE, _INTENSITY = "GKFJ"
_COLUMN_SETS = {_AMPLITUDE_PAIR: 2, _INTENSITY_PAIR: 2, _AMPLITUDE: 1, _INTENSITY: 1}
_PHASE = "P"
_MOST_CONTRAST_OF_AMPLITUDES = 0.41  # by Wilson's statistics theirs is 0.29, and that of intensities 0.5
_LARGEST_INDEX = 10_000
_INTENSITY_HEADING = re.compile(r"i(?!n\b|s\b|nd)|f[a-z_]*\W{0,2}(?:2|sq)")
_CELL_UNITS = {"a": 1.0, "å": 1.0, "nm": 10.0, "deg": 1.0, "°": 1.0, "rad": 180 / math.pi}


def read_mtz(path: Path, labels: list[str] | None = None) -> tuple[tuple[float, ...], gemmi.SpaceGroup, Reflections]:
    with reading(path, "MTZ"):
        path.stat()
        header = gemmi.read_mtz_file(str(path), with_data=False)
        if not 0 <= header.nreflections * len(header.columns) <= MAX_BOX:
            raise InputError(
                f"its header asks for {header.nreflections} reflections, more than the limit of 2^28 values"
            )
        mtz = gemmi.read_mtz_file(str(path))
        if len(mtz.batches) or mtz.spacegroup is None:
            raise InputError("expected merged reflections with a space group")
        usable = [column for column in mtz.columns if column.type in _COLUMN_SETS]
        by_label = {column.label: column for column in usable}
        if not usable or not set(labels or ()) <= by_label.keys():
            raise InputError(f"columns: expected amplitudes or intensities; it has {', '.join(by_label) or 'none'}")
        if labels:
            columns = [by_label[label] for label in labels]
        else:
            # Amplitudes that come with a phase are a model's or a map's.
            phased = {column.label for column, after in pairwise(mtz.columns) if after.type == _PHASE}
            usable = [column for column in usable if column.label not in phased] or usable
            best = next(kind for kind in _COLUMN_SETS if any(column.type == kind for column in usable))
            columns = [column for column in usable if column.type == best][: _COLUMN_SETS[best]]
            columns.sort(key=lambda column: "(-)" in column.label or "minus" in column.label.lower())
        values = [np.array(column.array, float) for column in columns]
        values = [
            _root(v) if c.type in (_INTENSITY_PAIR, _INTENSITY) else v for c, v in zip(columns, values, strict=True)
        ]
        cell = mtz.get_cell(columns[0].dataset_id)
        cell_vectors(*cell.parameters)
        return cell.parameters, mtz.spacegroup, _expand(mtz.make_miller_array(), values[0], values[-1], mtz.spacegroup)


def read_hkl(path: Path, space_group: gemmi.SpaceGroup, values: str | None = None) -> Reflections:
    numbers, table, heading = read_numbers(path, 4)
    with about(path):
        hkl, column = numbers[:, :3], numbers[:, 3]
        named = _fourth_heading(heading)
        are_indices = ((hkl % 1 == 0) & (np.abs(hkl) <= _LARGEST_INDEX)).all(axis=1)
        table.require(are_indices, f"expected three whole numbers h, k, l within ±{_LARGEST_INDEX}")
        table.require(np.abs(column) < 1e30, "expected an amplitude or intensity", 3)
        if values is None and named.startswith(("i", "f")):
            values = "intensities" if _INTENSITY_HEADING.match(named) else "amplitudes"
        if values is None and not numbers[-1].any():
            raise InputError(
                f"line {table.lines[-1]}: SHELX's closing zeros follow either amplitudes or intensities; "
                "set values: intensities for HKLF 4, or values: amplitudes"
            )
        if values is None and column.min() >= 0 and _neighbours_contrast(hkl, column) > _MOST_CONTRAST_OF_AMPLITUDES:
            raise InputError(
                "its fourth column has no heading, and varies as intensities do; "
                "set values: intensities, or values: amplitudes"
            )
        if values == "intensities":
            column = _root(column)
        table.require(column >= 0, "has negative amplitudes; if they are intensities, set values: intensities", 3)
        listed = numbers.any(axis=1)
        return _expand(hkl[listed].astype(np.int32), column[listed], column[listed], space_group)


def _neighbours_contrast(hkl: np.ndarray, values: np.ndarray) -> float:
    """The mean of |a - b| / (a + b) two steps apart in l, as in the L test for twinning. 0 if there are too few."""
    keys = (hkl @ [2**32, 2**16, 1]).astype(np.int64)[values > 0]
    _, first, second = np.intersect1d(keys, keys + 2, return_indices=True)
    a, b = values[values > 0][first], values[values > 0][second]
    return float(np.mean(np.abs(a - b) / (a + b))) if a.size >= 300 else 0.0


def _fourth_heading(lines: list[str]) -> str:
    """From the last line that names h, k and l, other than to give their ranges."""
    for number, line in reversed(list(enumerate(lines, start=1))):
        plain = unicodedata.normalize("NFKC", line).lower()
        words = re.findall(r"[^\s,;:|#!\"'()\[\]]+", plain)
        if {"h", "k", "l"} <= set(words) and not re.search("[=<>]", line):
            k, l, fourth, *_ = [*words[words.index("h") + 1 :], "", "", ""]
            if (k, l) != ("k", "l") or fourth.startswith(("sig", "σ", "phi", "phase")):
                raise InputError(f"line {number}: expected the columns h, k, l, and then the amplitude or intensity")
            return fourth
    return ""


def _root(intensity: np.ndarray) -> np.ndarray:
    return np.sqrt(intensity.clip(0))


def _expand(hkl: np.ndarray, plus: np.ndarray, minus: np.ndarray, space_group: gemmi.SpaceGroup) -> Reflections:
    """What is listed wins over its symmetry mates, and those over Friedel mates. A missing mate takes the other's."""
    plus, minus = np.where(np.isnan(plus), minus, plus), np.where(np.isnan(minus), plus, minus)
    hkl, plus, minus = (array[~np.isnan(plus)] for array in (hkl, plus, minus))
    if not len(hkl):
        raise InputError("has no measured reflection")
    turns = [np.array(operation.rot) // operation.DEN for operation in space_group.operations().sym_ops]
    reach = np.max([np.abs(hkl @ turn).max(axis=0) for turn in turns], axis=0)
    if math.prod((2 * reach + 1).tolist()) > MAX_BOX:
        raise InputError(f"its indices reach {reach.tolist()}, more than the limit of 2^28 reflections")
    box = np.full(2 * reach + 1, np.nan, np.float32)
    places = np.ravel_multi_index(tuple((hkl + reach).T), box.shape)
    distinct, first, counts = np.unique(places, return_index=True, return_counts=True)
    if distinct.size < places.size:
        raise InputError(f"reflection {hkl[first[counts.argmax()]].tolist()} is listed more than once; merge the data")
    for sign, values in (-1, minus), (1, plus):
        for turn in turns:
            box[tuple((sign * hkl @ turn + reach).T)] = values
    box.flat[places] = plus
    expanded = np.argwhere(~np.isnan(box))
    return (expanded - reach).astype(np.int32), box[tuple(expanded.T)]


def find_space_group(name: str) -> gemmi.SpaceGroup:
    if (group := gemmi.find_spacegroup_by_name(name)) is None:
        raise InputError(f"{name!r} is no known space group; supply a symbol such as P 43 21 2, or a number")
    return group


def read_cell(path: Path) -> tuple[float, ...]:
    """a, b, c in Å and the angles in degrees."""
    entries = {}
    for number, line in enumerate(read_text(path, 2**20).lower().split("\n"), start=1):
        key, _, value = line.partition(";")[0].partition("=")
        entries[key.strip()] = f"line {number}: ", value.strip()[:100]
    cell = []
    with about(path):
        for key in "a", "b", "c", "al", "be", "ga":
            where, value = entries.get(key, ("", "none"))
            units = ("a", "å", "nm") if len(key) == 1 else ("deg", "°", "rad")
            unit = next((unit for unit in units if value.endswith(unit)), None)
            if not unit or not 0 < (size := number_from(value.removesuffix(unit))) <= MAX_EDGE_A:
                example = "79.1 A" if len(key) == 1 else "90 deg"
                raise InputError(f"{where}expected a line such as '{key} = {example}', found {value!r}")
            cell.append(size * _CELL_UNITS[unit])
        cell_vectors(*cell)
    return tuple(cell)
