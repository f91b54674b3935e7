"""Text files as people save them."""

import re
import unicodedata
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from charset_normalizer import from_bytes

from wavemake.core.errors import InputError, reading

MAX_TEXT_BYTES = 256 * 2**20
# Short files of numbers fit almost any encoding, so the rare ones are left out, and UTF-8 wins where it fits.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"]
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eEdD][-+]?\d+)?")
_DIGIT_OR_GAP = re.compile(r"\d|^\W*(?:nan|inf|n/?a|null|none)?$", re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|[A-Z/0]+!)")  # else it would start a comment
_PLAIN = str.maketrans(",dD", ".ee")


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    with reading(path, "text"):
        if path.stat().st_size > most_bytes:
            raise InputError(f"is larger than the limit of {most_bytes // 2**20} MiB")
        readings = from_bytes(path.read_bytes(), threshold=0.5, cp_isolation=_ENCODINGS)
        decoded = min(readings, key=lambda text: "utf_8" not in text.could_be_from_charset, default=None)
        if decoded is None:
            raise InputError("is not a text file in UTF-8, UTF-16 or Windows-1252")
        return str(decoded)


class Numbers(NamedTuple):
    values: np.ndarray
    """(row, column)."""
    heading: list[str]
    """The lines before the first row."""


def read_numbers(path: Path, columns: int) -> Numbers:
    """The first columns of a table of numbers, between title lines and an optional line that starts with "End".

    Columns are parted by semicolons, tabs or spaces, which allows decimal commas, or else by commas.
    """
    text = unicodedata.normalize("NFKC", read_text(path)).replace("\N{MINUS SIGN}", "-")
    lines = _SPREADSHEET_ERROR.sub("n/a", text).splitlines()
    filled = [(n, line) for n, raw in enumerate(lines, 1) if (line := raw.partition("#")[0]).strip('",;\t ')]
    filled = list(takewhile(lambda entry: not entry[1].lstrip().lower().startswith("end"), filled))
    rows: list[list[float]] = []
    heading = 0
    for number, line in filled:
        cells = _cells(line, columns)
        if len(cells) >= columns and all(map(_NUMBER.fullmatch, cells[:columns])):
            heading = heading if rows else number - 1
            rows.append([float(cell.translate(_PLAIN)) for cell in cells[:columns]])
        elif rows or _is_damaged_row(cells, columns) or _is_damaged_row(line.split(","), columns):
            raise InputError(f"{path}: line {number}: expected {columns} numbers, found {line.strip()[:80]!r}")
    if not rows:
        raise InputError(f"{path}: has no rows; supply {columns} columns of numbers")
    return Numbers(np.array(rows), lines[:heading])


def read_curve(path: Path, columns: int) -> np.ndarray:
    """(column, row) of a table whose first column is what the others depend on, sorted by it."""
    table = read_numbers(path, columns).values
    steps = np.diff(table, axis=0)
    ordered = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    swapped = np.flatnonzero(ordered & steps.all(axis=0))
    if len(table) > 4 and swapped.size and not np.take(ordered, 0):
        raise InputError(
            f"{path}: column {swapped[0] + 1} is in order and the first is not; "
            "put the energy, wavelength or angle first, and sort the rows by it"
        )
    return table[table[:, 0].argsort()].T


def _cells(line: str, columns: int) -> list[str]:
    """The strongest separator decides, so that digits grouped by a weaker one are never taken for two cells."""
    line = re.sub(r'"([^"]*)"', lambda quoted: quoted[1].replace(",", ".").replace(" ", "_"), line).strip()
    for separator in ";", "\t+":
        if len(cells := re.split(separator, line)) >= columns:
            return [*(cell.strip() for cell in cells[: columns - 1]), _first_word(cells[columns - 1])]
    words = line.split()
    spaced = len(words) >= columns and not any("," in (word[0], word[-1]) for word in words[: columns - 1])
    return words if spaced and words[0].count(",") + words[0].count(".") < 2 else re.split(r"\s*,\s*", line)


def _first_word(cell: str) -> str:
    """Without further columns after a space, unless what follows could be its thousands."""
    return re.split(r"\s+(?!\d{3}\b)", cell.strip())[0]


def _is_damaged_row(cells: list[str], columns: int) -> bool:
    """Unlike a title such as "Run 7" or "2 columns follow"."""
    if len(cells) < columns:
        return False
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells[:columns])
    is_sentence = len(cells) > columns and not any(map(_DIGIT_OR_GAP.search, cells[1 : columns + 1]))
    return 2 * numbers > columns or (numbers > 0 and bool(_DIGIT_OR_GAP.search(cells[0])) and not is_sentence)
