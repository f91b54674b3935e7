"""A table's text as cells. Errors name the line but not the file."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from wavemake.core.errors import InputError
from wavemake.core.numbers import doubtful_marks, looks_grouped, numbers_from

MAX_CELLS = 2**27
MAX_NAME_LENGTH = 200
_CELLS_AT_ONCE = 2**13
_SNIFFED_LENGTH = 4096
_LINES_BEFORE_THE_HEADINGS = 100
_COMMENT = r"#(?!N/A|NAME\?|[A-Z/0]+!).*"  # a spreadsheet's error value is none
_COMMENT_LINE = re.compile(rf"(?m)^[ \t]*+{_COMMENT}")
_SUMMARIES = ("total", "totals", "average")
_UNKNOWN = ["", "nan", "na", "n/a", "null", "none", "-"]


@dataclass(frozen=True)
class Table:
    cells: np.ndarray
    """Text, (row, column). A last, spare column has all that lies beyond the others."""
    lines: np.ndarray
    """Each row's line number."""
    columns: Sequence[Any]
    """Their names, or their numbers from 0."""
    doubtful_marks: str = ""

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, column: object) -> bool:
        return column in self.columns

    def __getitem__(self, column: Any) -> np.ndarray:
        """Empty cells if the table lacks the column."""
        return self.cells[:, self.columns.index(column)] if column in self else np.full(len(self), "", object)

    def rows(self, which: np.ndarray) -> Self:
        return self if which.all() else replace(self, cells=self.cells[which], lines=self.lines[which])

    def require(self, holds: Any, fault: str, column: Any = None) -> None:
        if not (holds := np.asarray(holds, bool)).all():
            row = int(holds.argmin())
            found = "" if column is None else f", found {self[column][row][:80]!r}"
            raise InputError(f"line {self.lines[row]}: {fault}{found}")

    def require_no_more_cells(self, fault: str) -> None:
        self.require(self.cells[:, -1] == "", fault)

    def require_column(self, column: Any) -> None:
        if column not in self:
            raise InputError(f"has no column {column}; its columns are {', '.join(self.columns)[:200]}")

    def one_of(self, *columns: str) -> str | None:
        """Of columns that give the same quantity, the one that the table has."""
        present = [column for column in columns if column in self]
        if len(present) > 1:
            raise InputError(f"has both {present[0]} and {present[1]}; keep one")
        return next(iter(present), None)

    def text(self, column: Any, optional: bool = False) -> np.ndarray:
        cells = self[column]
        if not optional:
            self.require_column(column)
            self.require(cells != "", f"{_label(column)} is empty")
        if max(map(len, cells), default=0) > MAX_NAME_LENGTH:
            fault = f"{_label(column)} is longer than the limit of {MAX_NAME_LENGTH} characters"
            self.require([len(cell) <= MAX_NAME_LENGTH for cell in cells], fault)
        return cells.copy()

    def numbers(self, column: Any, default: float | None = None, meaning: str | None = None) -> np.ndarray:
        """`default` stands for an empty cell; a default of NaN also for NA and the like."""
        if default is None:
            self.require_column(column)
        elif column not in self:
            return np.full(len(self), float(default))
        cells = self[column].tolist()
        values = numbers_from(cells)
        is_sound = ~np.isnan(values)
        if default is not None:
            blanks = _UNKNOWN if np.isnan(default) else [""]
            is_blank = [not cell or cell.lower() in blanks for cell in self[column][~is_sound]]
            values[~is_sound] = default
            is_sound[~is_sound] = is_blank
        self.require(is_sound, f"expected a plain number for {meaning or _label(column)}", column)
        for mark in self.doubtful_marks:
            fault = f"{mark!r} may be a decimal mark or part thousands; use one decimal mark, and do not group digits"
            self.require([not looks_grouped(cell, mark) for cell in cells], fault, column)
        return values


def _label(column: Any) -> str:
    return f"column {column + 1}" if isinstance(column, int) else column


def without_comments(text: str, inline: bool = False) -> str:
    return (re.sub(_COMMENT, "", text) if inline else _COMMENT_LINE.sub("", text)) if "#" in text else text


def unquoted(line: str) -> str:
    """A line's start, without its quotes and the separators that they protect."""
    bare = re.sub(r'"([^"]*)"', lambda quoted: re.sub(r"[;|,\s]", "", quoted[1]), line[:_SNIFFED_LENGTH])
    return re.sub("[\"']", "", bare).strip()


def separator_of(sample: str, preferred: str) -> str:
    """Of a line without quotes. A space stands for any run of spaces and tabs."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(preferred)
    return sniffer.sniff(sample + preferred[-1], preferred).delimiter


def cells_of(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([line[:_SNIFFED_LENGTH]], separator))]


def _reader(lines: Sequence[str], separator: str) -> Any:
    ended = (f"{line.replace('\t', ' ').strip() if separator == ' ' else line}\n" for line in lines)
    return csv.reader(ended, delimiter=separator, skipinitialspace=True)


def split(text: str, separator: str, columns: Sequence[Any], first_line: int = 1) -> Table:
    """The rows from a line on, but for the empty ones."""
    if (count := text.count("\n") + 1) * len(columns) > MAX_CELLS:
        raise InputError(f"its {count} lines of {len(columns)} columns are more than the limit of 2^27 cells")
    lines = text.split("\n")[first_line - 1 :]
    cells, numbers = np.empty(len(lines) * (len(columns) + 1), object), np.empty(len(lines), np.int64)
    rows, filled, is_in_doubt = 0, 0, "," in text and (separator != "," or '"' in text)
    spellings: list[str] = []
    distinct: dict[str, str] = {}
    for starts, batch in _batches(lines, separator, len(columns), first_line):
        # Else each mention of a name would be an object of its own.
        distinct = distinct if len(distinct) < _CELLS_AT_ONCE else {}
        stripped = list(map(distinct.setdefault, batch, map(str.strip, batch)))
        cells[filled : (filled := filled + len(batch))] = np.fromiter(stripped, object, len(batch))
        numbers[rows : (rows := rows + len(starts))] = starts
        if is_in_doubt:
            spellings.append("\n".join(set(stripped)))
    marks = doubtful_marks("\n".join(spellings), separator == ",")
    table = Table(cells[:filled].reshape(rows, len(columns) + 1), numbers[:rows], columns, marks)
    is_filled = table.cells[:, 0] != ""
    is_filled[~is_filled] = (table.cells[~is_filled] != "").any(axis=1)
    return table.rows(is_filled)


def _batches(lines: list[str], separator: str, width: int, first_line: int) -> Iterator[tuple[list[int], list[str]]]:
    """Some rows' line numbers, and their cells one after the other, with a spare one for each row."""
    # A quote that is never closed swallows the added line.
    reader, padding, done = _reader([*lines, ""], separator), [""] * (width + 1), 0
    starts: list[int] = []
    cells: list[str] = []
    try:
        for row in reader:
            if reader.line_num > done + 1:
                has_rows_inside = any(cell.count(separator) >= width - 1 for cell in row if "\n" in cell)
                if has_rows_inside or reader.line_num > len(lines):
                    raise csv.Error("a quote is not closed")
                row = [cell.replace("\n", " ") for cell in row]
            if row:
                starts.append(first_line + done)
                cells += row + padding[len(row) :] if len(row) <= width else [*row[:width], "".join(row[width:])]
            done = reader.line_num
            if len(cells) > _CELLS_AT_ONCE:
                yield starts, cells
                starts, cells = [], []
    except csv.Error as error:
        raise InputError(f"line {first_line + done}: {error}") from None
    yield starts, cells


def headed_table(text: str, names: Mapping[str, str]) -> Table:
    """`names` turns each accepted heading into its column's name. Only a heading's letters and digits count."""
    known = {_bare(heading): name for heading, name in names.items()}
    candidates = []
    for number, line in enumerate(text.split("\n", _LINES_BEFORE_THE_HEADINGS)[:_LINES_BEFORE_THE_HEADINGS], start=1):
        # Tabs part the cells of a spreadsheet's file, and only align those of a typed one.
        for spelling in dict.fromkeys([line.lstrip("# "), line.lstrip("# ").replace("\t", " ")]):
            separator = separator_of(unquoted(spelling), ";\t|, ")
            headings = cells_of(spelling, separator)
            rank = sum(_bare(heading) in known for heading in headings), not line.startswith("#")
            candidates.append((rank, number, separator, headings))
    (recognised, _), number, separator, headings = max(candidates, key=lambda candidate: candidate[0])
    if recognised < 2:
        raise InputError(f"expected a line of headings, among them {', '.join(dict.fromkeys(names.values()))}")
    columns = [known.get(_bare(heading), heading.lower() or _label(n)) for n, heading in enumerate(headings)]
    if repeated := [name for name in names.values() if columns.count(name) > 1]:
        raise InputError(f"line {number}: two columns give {repeated[0]}")
    table = split(without_comments(text), separator, columns, number + 1)
    table.require_no_more_cells("has more cells than there are headings")
    if not table:
        raise InputError("has no rows")
    if len(table) > 1 and table.cells[-1, 0].lower().rstrip(":") in _SUMMARIES:
        raise InputError(f"line {table.lines[-1]}: {table.cells[-1, 0]!r} looks like a row of sums; remove it")
    return table


def _bare(heading: str) -> str:
    return re.sub("[^a-z0-9]", "", heading.lower())
