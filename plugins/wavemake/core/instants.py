"""Dates and times of day in a table's column."""

import re

import numpy as np

from wavemake.core.tables import Table

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)}
_ZONE = r"(?: ?(?:Z|[-+]\d\d(?::?\d\d)?))?"
_ISO_DATE = r"(?:\d{4}-\d\d-\d\d|\d{8})"
_ISO = re.compile(rf"{_ISO_DATE}(?:[T ]\d\d(?::?\d\d(?::?\d\d(?:\.\d+)?)?)?{_ZONE})?|")
_WITH_SECONDS = re.compile(rf"{_ISO_DATE}[T ]\d\d:?\d\d:?\d\d")
_SPELT = re.compile(
    r"(?P<first>\d{1,4}|[A-Z]{3,9})(?P<mark>[-/., ]{1,2})(?P<second>\d\d?|[A-Z]{3,9})[-/., ]{1,2}(?P<third>\d{1,4})"
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d?):(?P<seconds>\d\d?)(?P<fraction>[.,]\d+)? ?(?P<half>[AP]M)?)?"
    rf"(?: ?(?:UTC?|GMT))?(?P<zone>{_ZONE})"
)


def instants_of(table: Table, column: str, need_seconds: bool = False) -> np.ndarray:
    """Seconds since 1970; NaN where empty. A time without a zone is in UTC.

    A column of dates such as 06/10/2013 is read only if just one order of day and month fits all of it.
    """
    import pandas as pd

    texts = [text.upper() for text in table[column].tolist()]
    is_blank = table[column] == ""
    unusual = [row for row, text in enumerate(texts) if not _ISO.fullmatch(text)]
    readings = []
    for day_first in (True, False) if unusual else (True,):
        iso = texts.copy()
        for row in unusual:
            iso[row] = _respelt(texts[row], day_first)
        parsed = pd.to_datetime(pd.Series(iso, dtype=object), format="ISO8601", utc=True, errors="coerce")
        readings.append((parsed - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy(float))
    seconds = min(readings, key=lambda reading: np.isnan(reading).sum())
    example = "like 2013-10-06T09:20:53.1, year first"
    table.require(~np.isnan(seconds) | is_blank, f"expected {column} {example}", column)
    if all((~np.isnan(reading) | is_blank).all() for reading in readings):
        same = (readings[0] == readings[-1]) | is_blank
        table.require(same, f"day and month could be either way round; write {column} {example}", column)
    if need_seconds:
        table.require([bool(_WITH_SECONDS.match(text)) for text in iso], f"expected {column} with seconds", column)
    if re.search(r"(?m)[T ][\d:. ]++[-+](?![0:]++$)", "\n".join(iso)):
        has_zone = [not text or bool(re.search("[-+Z]", text[10:])) for text in iso]
        table.require(has_zone, "has no time zone, and other lines have one that is not UTC", column)
    return seconds


def _respelt(text: str, day_first: bool) -> str:
    """In ISO 8601, or empty. Seconds are required, because a spreadsheet that respells a time drops them."""
    if not (match := _SPELT.fullmatch(text)):
        return ""
    first, second, third = match.group("first", "second", "third")
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif second.isalpha() or (first.isdigit() and (day_first or "." in match["mark"])):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    month = str(_MONTHS.get(month.lower(), month))
    hour = int(match["hour"] or 0)
    if len(year) != 4 or not (month + day).isdigit() or (match["half"] and not 1 <= hour <= 12):
        return ""
    date = f"{year}-{month:0>2}-{day:0>2}"
    if not match["hour"]:
        return "" if match["zone"] else date
    hour = hour % 12 + 12 * (match["half"] == "PM") if match["half"] else hour
    zone = match["zone"].strip() or "Z" * text.endswith(("UT", "UTC", "GMT"))
    return f"{date}T{hour:02}:{match['minute']:0>2}:{match['seconds']:0>2}.{(match['fraction'] or '.0')[1:]}{zone}"
