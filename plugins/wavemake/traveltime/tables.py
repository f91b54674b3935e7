"""Tables with named columns, as people save them."""

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wavemake.core.errors import InputError, reading
from wavemake.core.text import read_text

_SEPARATORS = (";", "\t", ",", "|", r"\s+")
_LINES_BEFORE_THE_HEADER = 50


@dataclass(frozen=True)
class Table:
    """Its errors name the line but not the file."""

    cells: Any
    """A DataFrame of text, whose index is the line number."""
    decimal_comma: bool = False

    def __contains__(self, column: object) -> bool:
        return column in self.cells

    def require(self, holds: Any, fault: str, column: Any = None) -> None:
        if not (holds := np.asarray(holds, bool)).all():
            row = int(holds.argmin())
            found = "" if column is None else f", found {self.cells[column].iloc[row]!r}"
            raise InputError(f"line {self.cells.index[row]}: {fault}{found}")

    def text(self, column: Any, optional: bool = False) -> np.ndarray:
        if column not in self:
            if optional:
                return np.full(len(self.cells), "", object)
            raise InputError(f"has no column {column}; its columns are {', '.join(map(str, self.cells))}")
        values = self.cells[column].to_numpy(object)
        self.require(optional | (values != ""), f"{column} is empty")
        return values

    def numbers(self, column: Any, default: float | None = None, meaning: str | None = None) -> np.ndarray:
        import pandas as pd

        text = self.text(column, optional=default is not None or meaning is not None)
        plain = self.cells[column].str.replace(",", ".") if self.decimal_comma and column in self else text
        values = np.array(pd.to_numeric(plain, errors="coerce"), float)
        is_blank = (text == "") & (default is not None)
        self.require(np.isfinite(values) | is_blank, f"expected a number for {meaning or column}", column)
        return np.where(is_blank, default or 0, values)

    def instants(self, column: str) -> np.ndarray:
        """Seconds since 1970, UTC; NaN where empty."""
        import pandas as pd

        text = self.text(column, optional=True)
        parsed = pd.to_datetime(pd.Series(text, dtype=str), format="ISO8601", utc=True, errors="coerce")
        self.require(parsed.notna() | (text == ""), f"expected {column} like 2013-10-06T09:20:53.1, year first", column)
        return (parsed - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float)


def read_table(path: Path, names: Mapping[str, str]) -> Table:
    """`names` turns each accepted heading, in lower case with `_` between words, into the column's name."""
    import pandas as pd

    text = read_text(path).replace("\N{MINUS SIGN}", "-")
    with reading(path, "a table"):
        lines = text.splitlines()
        candidates = [
            (sum(heading in names for heading in headings), -number, separator, headings)
            for number, line in enumerate(lines[:_LINES_BEFORE_THE_HEADER])
            for separator in _SEPARATORS
            if (headings := _headings(line, separator))
        ]
        known, above, separator, headings = max(candidates, key=lambda entry: entry[:2], default=(0, 0, "", []))
        if known < 2:
            raise InputError(f"expected a line of headings, among them {', '.join(dict.fromkeys(names.values()))}")
        columns = [names.get(heading, heading or f"column {n + 1}") for n, heading in enumerate(headings)]
        if repeated := [column for column in columns if columns.count(column) > 1]:
            raise InputError(f"line {1 - above}: two columns give {repeated[0]}")
        # The spare column catches rows that are too long, which pandas would otherwise shift.
        body = re.sub(r"(?m)^[ \t]*#.*$", "", "\n".join([""] * (1 - above) + lines[1 - above :]))
        options = {"dtype": object, "na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
        cells = pd.read_csv(io.StringIO(body + "\n"), sep=separator, names=[*columns, ""], index_col=False, **options)
        cells = cells.astype(str).apply(lambda column: column.str.strip())
        cells.index += 1
        cells = cells[(cells != "").any(axis=1)]
        Table(cells).require(cells[""] == "", "has more cells than there are headings")
        if cells.empty:
            raise InputError("has no rows")
        return Table(cells.drop(columns=""), separator != ",")


def _headings(line: str, separator: str) -> list[str]:
    line = line.lstrip("#\ufeff ")
    cells = line.split() if len(separator) > 1 else next(csv.reader([line], delimiter=separator), [])
    return [re.sub(r"[^a-z0-9]+", "_", cell.lower()).strip("_") for cell in cells]
