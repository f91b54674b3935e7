"""Numbers as people type them: with a decimal point or comma, and perhaps Fortran's exponent."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

# float() would take an underscore for a grouping of digits.
_PLAIN = str.maketrans(",dD_\N{EN DASH}", ".ee?-")
_GROUPED = r"[-+]?[1-9]\d{0,2}(?:%s\d{3})+"


def number_from(text: str) -> float:
    """NaN if it is no finite number."""
    try:
        value = float(text.translate(_PLAIN))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def numbers_from(texts: Sequence[str]) -> "np.ndarray":
    """`number_from` for many texts without line breaks."""
    import numpy as np

    joined = "\n".join(texts)
    plain = texts if (translated := joined.translate(_PLAIN)) == joined else translated.split("\n")
    try:
        values = np.array([text or "nan" for text in plain], float)
    except ValueError:
        return np.array([number_from(text) for text in texts])
    return np.where(np.isfinite(values), values, np.nan)


def looks_grouped(text: str, mark: str) -> bool:
    """Whether the mark could part thousands, as in 1,583."""
    return bool(re.fullmatch(_GROUPED % re.escape(mark), text))


def doubtful_marks(cells: str, points_are_usual: bool = False) -> str:
    """Those of "." and "," that may group digits, given a file's cells on a line each.

    A mark is in doubt if the other one is in use too, and no number shows that this one is decimal.
    """
    if "," not in cells:
        return ""
    used = [mark for mark in ".," if re.search(rf"(?m)^[-+]?\d*+[{mark}]\d[-+\d.,eE]*+$", cells)]
    if len(used) < 2 and not (points_are_usual and used == [","]):
        return ""
    decimal = r"(?m)^(?!%s$)[-+]?\d*+[%s]\d[-+\deE]*+$"
    return "".join(mark for mark in used if not re.search(decimal % (_GROUPED % f"[{mark}]", mark), cells))
