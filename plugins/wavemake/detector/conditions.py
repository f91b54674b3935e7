"""Constants only hold under the conditions that they were measured in."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from wavemake.core.errors import InputError

# The bias is a reading, which drifts; the others are settings.
_TOLERANCES = {"bias_V": 0.02}


def check_conditions(found: Mapping[str, Any], calibrated: Mapping[str, Any], ignored: Collection[str]) -> None:
    """Only what both sides know can be compared."""
    for name in sorted(found.keys() & calibrated.keys() - set(ignored)):
        ours, theirs = found[name], calibrated[name]
        if isinstance(ours, str) or isinstance(theirs, str):
            same = str(ours).lower() == str(theirs).lower()
        else:
            same = math.isclose(ours, theirs, rel_tol=_TOLERANCES.get(name, 1e-3))
        if not same:
            raise InputError(
                f"its {name} is {ours}, but the constants were measured at {theirs}; "
                f"use matching constants, or list {name} under ignore_conditions"
            )
