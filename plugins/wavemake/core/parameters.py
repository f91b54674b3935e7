"""The base of every config and parameter model, and its error messages."""

import difflib
import reprlib
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from wavemake.core.errors import InputError
from wavemake.core.spellings import respelt

_MOST_FAULTS_COMPARED = 200


def _locate(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("base", Path()) / path.expanduser()


def _check_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)  # macOS parts an accent from its letter
    if not 0 < len(name) <= 100 or not name[0].isalnum() or not all(c.isalnum() or c in "_-." for c in name):
        raise ValueError("a name starts with a letter or digit, and has up to 100 letters, digits, '_', '-' or '.'")
    return name


InputPath = Annotated[Path, AfterValidator(_locate)]
"""A file or store that is read. The workflow finds a step's inputs by this type."""
Name = Annotated[str, AfterValidator(_check_name)]
"""Text that is safe as the name of a file."""
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]
Index = Annotated[int, Field(ge=0)]
Vector = tuple[float, float, float]


class Parameters(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _spell_as_the_fields_do(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields, spelt = cls.model_fields, {}
        for key, value in data.items():
            name = key if key in fields else next((name for name in fields if name.lower() == str(key).lower()), None)
            if name is None:
                raise ValueError(unknown_name("key", str(key), list(fields)))
            if name in spelt:
                raise ValueError(f"{name} is given twice")
            spelt[name] = respelt(value, fields[name].annotation)
        return spelt

    @classmethod
    def parse(cls, data: Any, base: Path | None = None) -> Self:
        """Validate, with one line for each fault. Relative paths are put under `base`."""
        try:
            return cls.model_validate(data, context={"base": base} if base else None)
        except ValidationError as error:
            raise InputError(_describe(error, data)) from None

    def input_paths(self) -> dict[str, Path]:
        """Every InputPath, by the dotted name of its field."""
        return dict(_paths(self.model_dump(), ""))

    def require_one_of(self, *names: str) -> None:
        if sum(getattr(self, name) is not None for name in names) != 1:
            raise ValueError(f"give exactly one of {', '.join(names[:-1])} and {names[-1]}")


def unknown_name(kind: str, name: str, valid: list[str]) -> str:
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    longer = [candidate for candidate in by_lower_case if candidate.startswith(f"{name.lower()}_")]
    nearest = longer or difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    hint = f"did you mean {by_lower_case[nearest[0]]!r}?" if nearest else f"expected one of {', '.join(valid)}"
    return f"unknown {kind} {name!r}; {hint}"


def _paths(value: Any, field: str) -> Iterator[tuple[str, Path]]:
    if isinstance(value, Path):
        yield field, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths(item, f"{field}.{key}" if field else str(key))


def _describe(error: ValidationError, data: Any) -> str:
    faults: dict[str, list[str]] = {}
    details = error.errors(include_url=False)[:_MOST_FAULTS_COMPARED]
    places = [_place(detail["loc"], data, detail["type"] == "missing") for detail in details]
    for detail, place in zip(details, places, strict=True):
        # Each form of a union reports. If one got further than the others, it is the form that was meant.
        if detail["type"].endswith("_type") and any(
            other.startswith(f"{place}.") or (other == place and not rival["type"].endswith("_type"))
            for rival, other in zip(details, places, strict=True)
        ):
            continue
        message = detail["msg"].removeprefix("Value error, ").replace("Input should", "should")
        if detail["type"] == "missing":
            message = "is required"
        elif detail["type"] == "model_type":
            message = "should be a mapping of keys to values"
        elif detail["type"] != "value_error":
            message += f" (got {reprlib.repr(detail['input']):.60})"
        if message not in faults.setdefault(place, []):
            faults[place].append(message)
    return "\n".join(f"{place}: " * bool(place) + ", or ".join(found) for place, found in list(faults.items())[:10])


def _place(location: tuple[int | str, ...], data: Any, missing: bool) -> str:
    """The keys that lead to a fault, without the labels that Pydantic adds for the forms of a union."""
    keys = []
    for depth, key in enumerate(location, start=1):
        if isinstance(data, dict) and key not in data:
            key = next((given for given in data if str(given).lower() == str(key).lower()), key)
        if key in (data if isinstance(data, dict) else range(len(data)) if isinstance(data, list | tuple) else ()):
            data = data[key]
        elif not (missing and depth == len(location)):
            continue
        keys.append(str(key))
    return ".".join(keys)
