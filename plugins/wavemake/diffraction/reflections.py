"""Measured reflections from MTZ and `.hkl` files, expanded to P1; and CrystFEL's cell files."""

import math
import re
from pathlib import Path

import gemmi
import numpy as np

from wavemake.core.errors import InputError, about, reading
from wavemake.core.text import read_numbers, read_text
from wavemake.diffraction.crystal import cell_vectors
from wavemake.diffraction.structure_factors import MAX_BOX

type Reflections = tuple[np.ndarray, np.ndarray]
"""hkl (n, 3) and amplitudes (n,)."""

# MTZ column types, best first, with how many columns make a set
_AMPLITUDE_PAIR, _INTENSITY_PAIR, _AMPLITUDE, _INTENSITY = "GKFJ"
_COLUMN_SETS = {_AMPLITUDE_PAIR: 2, _INTENSITY_PAIR: 2, _AMPLITUDE: 1, _INTENSITY: 1}
_CELL_UNITS = {"a": 1.0, "å": 1.0, "nm": 10.0, "deg": 1.0, "rad": 180 / math.pi}


def read_mtz(path: Path, labels: list[str] | None = None) -> tuple[tuple[float, ...], gemmi.SpaceGroup, Reflections]:
    with reading(path, "MTZ"):
        path.stat()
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
    table, heading = read_numbers(path, 4)
    with about(path):
        table = table[table[:, :3].any(axis=1) | (table[:, 3] != 0)]  # SHELX ends a list with a row of zeros
        if (
            not len(table)
            or (table[:, :3] % 1).any()
            or not np.abs(table).max() < 1e30
            or np.abs(table[:, :3]).max() > 1e4
        ):
            raise InputError("expected rows of three whole numbers h, k, l and an amplitude")
        named_intensity = any(re.search(r"\bh\W+k\W+l\W+(i|f\^?2|fo?sq)", line, re.IGNORECASE) for line in heading)
        column = table[:, 3]
        if values == "intensities" or (values is None and named_intensity):
            column = _root(column)
        elif column.min() < 0:
            raise InputError("has negative amplitudes; if they are intensities, set values: intensities")
        return _expand(table[:, :3].astype(np.int32), column, column, space_group)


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
    pairs = (line.partition(";")[0].partition("=") for line in read_text(path, 2**20).lower().splitlines())
    entries = {key.strip(): value.strip() for key, _, value in pairs}
    cell = []
    with about(path):
        for key in "a", "b", "c", "al", "be", "ga":
            match = re.fullmatch(r"(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)\s*(\w+)", entries.get(key, "")[:100])
            units = ("a", "å", "nm") if len(key) == 1 else ("deg", "rad")
            if not match or match[2] not in units:
                example = "79.1 A" if len(key) == 1 else "90 deg"
                raise InputError(
                    f"expected a line such as '{key} = {example}', found {entries.get(key, 'none')[:80]!r}"
                )
            cell.append(float(match[1].replace(",", ".")) * _CELL_UNITS[match[2]])
        cell_vectors(*cell)
    return tuple(cell)
