"""Text files as people save them."""

import gzip
import unicodedata
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from wavemake.core.errors import InputError, about, reading
from wavemake.core.number_tables import Numbers, numbers_in
from wavemake.core.tables import Table, headed_table

MAX_TEXT_BYTES = 256 * 2**20
# Short files of numbers fit almost any encoding, so the rare ones are left out, and the first that fits wins.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252", "utf_16_le"]
# To the detector, signs and separators are noise. This much admits them, and not UTF-16's zeros as UTF-8.
_MOST_NOISE = 2.5
# What editors, spreadsheets and web pages put in place of plain characters. \x1a ends a DOS file.
_STAND_INS = {
    "\r\n": "\n",
    "\r": "\n",
    "\N{MINUS SIGN}": "-",
    "\N{FULLWIDTH HYPHEN-MINUS}": "-",
    "\N{FULLWIDTH FULL STOP}": ".",
    **dict.fromkeys("\0\x1a\f\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{IDEOGRAPHIC SPACE}", " "),
    **dict.fromkeys("\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}", ""),
}


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    """With plain line ends, spaces and minus signs, and one spelling for each accented letter. `.gz` is unpacked."""
    with reading(path, "text"):
        too_large = InputError(f"is larger than the limit of {most_bytes // 2**20} MiB")
        if path.stat().st_size > most_bytes:
            raise too_large
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            # In pieces, because one read would reserve the whole limit.
            content = b"".join(islice(iter(lambda: file.read(2**20), b""), most_bytes // 2**20 + 1))
        if len(content) > most_bytes:
            raise too_large
        readings = from_bytes(content, threshold=_MOST_NOISE, cp_isolation=_ENCODINGS)
        decoded = min(readings, key=lambda text: min(map(_ENCODINGS.index, text.could_be_from_charset)), default=None)
        if decoded is None:
            raise InputError("is not a text file in UTF-8, UTF-16 or Windows-1252")
    text = str(decoded)
    for stand_in, plain in _STAND_INS.items():
        text = text.replace(stand_in, plain)
    return unicodedata.normalize("NFC", text)


def read_table(path: Path, names: Mapping[str, str]) -> Table:
    """A table with headings. `names` turns each accepted heading into its column's name."""
    text = read_text(path)
    with about(path):
        return headed_table(text, names)


def read_numbers(path: Path, columns: int) -> Numbers:
    """The first columns of a table of numbers."""
    text = read_text(path)
    with about(path):
        return numbers_in(text, columns)


def read_curve(path: Path, columns: int) -> np.ndarray:
    """(column, row) of a table whose first column is what the others depend on, sorted by it."""
    return sorted_curve(path, read_numbers(path, columns).values)


def sorted_curve(path: Path, table: np.ndarray) -> np.ndarray:
    rises, falls = table[1:] > table[:-1], table[1:] < table[:-1]
    swapped = np.flatnonzero(rises.all(axis=0) | falls.all(axis=0))
    if len(table) > 4 and swapped.size and rises[:, 0].any() and falls[:, 0].any():
        raise InputError(
            f"{path}: column {swapped[0] + 1} is in order and the first is not; "
            "put the energy, wavelength or angle first, and sort the rows by it"
        )
    return table[table[:, 0].argsort()].T
