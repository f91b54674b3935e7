"""Finding what installed packages offer. wavemake's own plugins come in by the same entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from wavemake.core.errors import InputError
from wavemake.core.parameters import unknown_name

Kind = Literal["job", "task", "export", "example"]


@cache
def offered(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name: point for point in sorted(entry_points(group=f"wavemake.{kind}s"), key=lambda p: p.name)}


def load(kind: Kind, name: str) -> Any:
    if name not in offered(kind):
        raise InputError(unknown_name(kind, name, list(offered(kind))))
    return offered(kind)[name].load()


def task_name(task_class: type) -> str:
    """The registered name, or else where the class is defined."""
    place = f"{task_class.__module__}:{task_class.__qualname__}"
    return next((name for name, point in offered("task").items() if point.value == place), place)
