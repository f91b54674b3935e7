"""Config values in another letter case, or with a decimal comma."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAliasType, get_args, get_origin

from wavemake.core.numbers import looks_grouped

_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")


def respelt(value: Any, annotation: Any) -> Any:
    """As a field of this type spells it. Anything else is left for validation to judge."""
    if isinstance(value, list):
        return [respelt(item, annotation) if isinstance(item, str | list) else item for item in value]
    if not isinstance(value, str):
        return value
    forms = list(_forms(annotation))
    if str in forms or value in forms:
        return value
    if float in forms and Path not in forms and _DECIMAL_COMMA.fullmatch(value) and not looks_grouped(value, ","):
        return value.replace(",", ".")
    return next((form for form in forms if isinstance(form, str) and form.lower() == value.lower()), value)


def _forms(annotation: Any) -> Iterator[Any]:
    """The plain types and the choices within a type."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if isinstance(annotation, TypeAliasType):
        yield from _forms(annotation.__value__)
    elif origin is Literal:
        yield from arguments
    elif origin is None:
        yield annotation
    else:
        for argument in arguments[:1] if origin is Annotated else arguments:
            yield from _forms(argument)
