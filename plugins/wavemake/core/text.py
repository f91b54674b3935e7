"""Text files as people save them."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from charset_normalizer import from_bytes

from wavemake.core.errors import InputError, reading

MAX_TEXT_BYTES = 256 * 2**20
_NUMBER = r"[-+]?(?:\d+{0}?\d*|{0}\d+)(?:[eEdD][-+]?\d+)?"


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    with reading(path, "text"):
        if path.stat().st_size > most_bytes:
            raise InputError(f"is larger than the limit of {most_bytes // 2**20} MiB")
        decoded = from_bytes(path.read_bytes()).best()
        if decoded is None:
            raise InputError("is not a text file")
        return str(decoded)


class Numbers(NamedTuple):
    values: np.ndarray
    """(row, column)."""
    heading: list[str]
    """The lines before the first row."""


def read_numbers(path: Path, columns: int) -> Numbers:
    """The first columns of a table of numbers, between title lines and an optional line that starts with "End".

    Columns are parted by spaces, tabs or semicolons, which allows decimal commas, or else by commas.
    """
    lines = read_text(path).replace("\N{MINUS SIGN}", "-").replace('"', "").splitlines()
    filled = [(n, line) for n, raw in enumerate(lines, 1) if (line := raw.partition("#")[0].strip()).strip(",;\t ")]
    last = next((index for index, (_, line) in enumerate(filled) if line.lower().startswith("end")), len(filled))
    layouts = [(r"(?:\s*;\s*|\s+)", "[.,]"), (r"\s*,\s*", r"\.")]
    rows = [re.compile(gap.join([f"({_NUMBER.format(point)})"] * columns) + f"(?:{gap}|$)") for gap, point in layouts]
    starts_like_a_row = re.compile(r"[-+]?[.,]?\d[\d.,eEdD+-]*(?:$|[\s;,]+(?:[-+.,]*\d|(?i:nan|-?inf|n/a)\b))")
    first = next((index for index, (_, line) in enumerate(filled[:last]) if starts_like_a_row.match(line)), None)
    if first is None:
        raise InputError(f"{path}: has no rows; supply {columns} columns of numbers")
    body, furthest = filled[first:last], 0
    for row in rows:
        matches = [row.match(line) for _, line in body]
        if all(matches):
            plain = str.maketrans(",dD", ".ee")
            values = np.array([[float(cell.translate(plain)) for cell in match.groups()] for match in matches if match])
            return Numbers(values, lines[: body[0][0] - 1])
        furthest = max(furthest, matches.index(None))
    number, line = body[furthest]
    raise InputError(f"{path}: line {number}: expected {columns} numbers, found {line[:80]!r}")
