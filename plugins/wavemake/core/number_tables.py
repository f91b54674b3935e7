"""Tables whose columns are known by their order, and whose rows start with numbers. Errors name the line."""

import math
import re
from itertools import islice
from typing import NamedTuple

import numpy as np

from wavemake.core.errors import InputError
from wavemake.core.numbers import looks_grouped, number_from
from wavemake.core.tables import Table, cells_of, separator_of, split, unquoted, without_comments

_MOST_TITLE_LINES = 10_000
_DIGITS = r"[-+\N{EN DASH}]?+\.?+\d[\d.]*+(?:[eEdD][-+]?\d++)?+"
_DIGIT_OR_GAP = re.compile(r"\d|^\W*(?:nan|inf|n/?a|null|none)?$", re.IGNORECASE)
_END = re.compile(r'(?im)^[ \t"]*+end')


class Numbers(NamedTuple):
    values: np.ndarray
    """(row, column)."""
    table: Table
    heading: list[str]
    """The lines before the first row, comments too."""


class _Start(NamedTuple):
    line: int
    offset: int
    separator: str
    title: list[str]
    """The cells of the last line before it that has any."""


def numbers_in(text: str, columns: int) -> Numbers:
    """The first columns, between title lines and an optional line that starts with "End"."""
    body = without_comments(text, inline=True)
    start = _first_row(body, columns)
    if end := _END.search(body, start.offset):
        body = body[: end.start()]
    table = split(body, start.separator, range(columns), start.line)
    if start.separator == " " and "\t" in body:
        _refuse_shifted_cells(table, body.split("\n"))
    if start.separator == "," and body.find(".", start.offset) < 0:
        _refuse_split_decimals(table, body.split("\n"), start.title)
    values = np.stack([table.numbers(column) for column in range(columns)], axis=1)
    return Numbers(values, table, text.split("\n", start.line - 1)[:-1])


def rows_in(text: str, columns: int) -> Table:
    """Rows that start with two numbers, and go on with any text."""
    body = without_comments(text)
    start = _first_row(body, 2)
    return split(body, start.separator, range(columns), start.line)


def _first_row(text: str, columns: int) -> _Start:
    leading_numbers = re.compile(rf",?{_DIGITS}(?:[\s,;|]++{_DIGITS}){{{columns - 1},}}(?![^\s,;|])")
    titles: list[re.Match[str]] = []
    for line in islice(re.finditer(r"[^\n]+", text), _MOST_TITLE_LINES):
        if row := leading_numbers.match(unquoted(line[0])):
            break
        titles.append(line)
    else:
        row = None
    # Where spaces alone part some numbers, the commas are decimal.
    separator = separator_of(re.sub(r",\s+|\s+,(?!\d)", ",", row[0]).replace("\t", " "), ";| ,") if row else " "
    title: list[str] = []
    for above in titles:
        cells = cells_of(above[0], separator)
        if _is_damaged_row(cells, columns):
            number = text.count("\n", 0, above.start()) + 1
            raise InputError(f"line {number}: expected {columns} numbers, found {above[0].strip()[:80]!r}")
        title = cells if any(cells) else title
    if not row:
        raise InputError(f"has no rows that start with {columns} numbers")
    return _Start(text.count("\n", 0, line.start()) + 1, line.start(), separator, title)


def _is_damaged_row(cells: list[str], columns: int) -> bool:
    """Unlike a title such as "Run 7" or "2 columns follow"."""
    numbers = sum(not math.isnan(number_from(cell)) for cell in cells[:columns])
    if len(cells) < columns:
        return numbers == len(cells) > 1
    is_sentence = len(cells) > columns and not any(map(_DIGIT_OR_GAP.search, cells[1 : columns + 1]))
    return 2 * numbers > columns or (numbers > 0 and bool(_DIGIT_OR_GAP.search(cells[0])) and not is_sentence)


def _refuse_shifted_cells(table: Table, lines: list[str]) -> None:
    """A spreadsheet's empty cell, or its space between thousands, would move numbers to another column."""
    rows = [lines[number - 1] for number in table.lines.tolist()]
    words = np.array([len(row.split()) for row in rows])
    columns, suspect = len(table.columns), re.compile(r"^\t|\t\t|\d \d{3}")
    usual_words, is_sound = np.sort(words)[len(words) // 2], np.ones(len(rows), bool)
    for index, row in enumerate(rows):
        if suspect.search(row) and len(cells := row.split("\t")[:columns]) == columns:
            is_grouped = any(looks_grouped(re.split("[.,]", cell)[0].strip(), " ") for cell in cells)
            is_sound[index] = not (is_grouped or ("" in cells and words[index] < usual_words))
    table.require(is_sound, "a cell between tabs is empty, or has a space among its digits")


def _refuse_split_decimals(table: Table, lines: list[str], title: list[str]) -> None:
    widths = np.array([len(cells_of(lines[number - 1].rstrip(", "), ",")) for number in table.lines[:1000].tolist()])
    expected = len(title) if len(title) >= len(table.columns) else max(widths.min(), len(table.columns))
    table.require(widths <= expected, "has more cells than other lines; part decimal commas by semicolons")
