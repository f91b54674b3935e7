"""YAML files, without the traps of YAML 1.1: keys given twice, octal `010`, and names such as `no` or `007`."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from wavemake.core.errors import InputError, about
from wavemake.core.text import read_text

MAX_VALUES = 10**7
_MERGE = "tag:yaml.org,2002:merge"
_OCTAL_OR_BASE_60 = re.compile(r"[-+]?0[\d_]+|.*:.*")
_FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def read_yaml(path: Path) -> Any:
    text = read_text(path, 16 * 2**20)
    with about(path):
        try:
            # The fast loader would crash on nesting that is too deep.
            root = yaml.compose(text, yaml.SafeLoader)
            _check(root, {})
            return root and _as_written(yaml.constructor.SafeConstructor().construct_document(root), root)
        except yaml.MarkedYAMLError as error:
            line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
            raise InputError(f"{line}cannot be read as YAML: {error.problem}") from None
        except InputError:
            raise
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise InputError(f"cannot be read as YAML: {error}") from None


class ConfigFiles:
    """The files that Snakemake has read into its config, for what its reading loses."""

    def __init__(self, paths: Sequence[Any]) -> None:
        self._roots = {os.path.relpath(path): _root_of(Path(path)) for path in paths}

    def as_written(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Errors start with the file and line."""
        restored = dict(config)
        for path, root in self._roots.items():
            with about(path):
                _check(root, {})
                restored = _as_written(restored, root)
        return restored

    def located(self, message: str) -> str:
        """With the file and line of the key that it starts with."""
        keys = message.partition(": ")[0]
        if unknown := re.match(r"(?:(\S+): )?unknown key '(.*?)'", message):
            keys = ".".join(filter(None, unknown.groups()))
        found = [(*_deepest(root, keys.lower()), path) for path, root in reversed(self._roots.items())]
        depth, line, path = max(found, key=lambda place: place[0], default=(0, 0, ""))
        return (
            f"{path}: {message} (line {line})" if depth else f"{path if len(found) == 1 else 'the config'}: {message}"
        )


def _root_of(path: Path) -> yaml.Node | None:
    """None for a template, and for JSON that is not YAML."""
    try:
        root = yaml.compose(read_text(path), _FAST_LOADER)
    except (yaml.YAMLError, InputError):
        return None
    return None if any(key.value == "__use_yte__" for key, _ in _entries(root)) else root


def _entries(node: yaml.Node | None) -> list[tuple[yaml.Node, yaml.Node]]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return [(key, value) for key, value in pairs if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE]


def _inherited(node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
    """What `<<` brings in. Later entries win."""
    merged = [value for key, value in node.value if key.tag == _MERGE]
    sources = [part for value in merged for part in (value.value if isinstance(value, yaml.SequenceNode) else [value])]
    return [entry for source in reversed(sources) for entry in [*_inherited(source), *_entries(source)]]


def _scalar(node: yaml.Node) -> Any:
    if node.tag.rpartition(":")[2] not in ("int", "float", "bool", "null", "timestamp"):
        return node.value
    return yaml.constructor.SafeConstructor().construct_object(node)


def _check(node: yaml.Node | None, sizes: dict[yaml.Node, int]) -> int:
    """Returns the number of values, with each alias counted in full."""
    if not isinstance(node, yaml.CollectionNode):
        return 1
    if node not in sizes:
        sizes[node] = MAX_VALUES  # for an alias within its own anchor
        seen: dict[Any, yaml.Node] = {}
        for key, _ in _entries(node):
            if (earlier := seen.setdefault(_scalar(key), key)) is not key:
                fault = "is also" if key.value == earlier.value else f"needs quotes to differ from {earlier.value!r}"
                raise InputError(f"line {_line(key)}: the key {key.value!r} {fault} on line {_line(earlier)}")
        children = [part for pair in node.value for part in pair] if isinstance(node, yaml.MappingNode) else node.value
        sizes[node] = 1 + sum(_check(child, sizes) for child in children)
    if sizes[node] > MAX_VALUES:
        raise InputError(f"line {_line(node)}: has more than the limit of 10^7 values, with its aliases written out")
    return sizes[node]


def _as_written(value: Any, node: yaml.Node | None) -> Any:
    """Keys become their text, as do dates and numbers that are not decimal. What was overridden is left alone."""
    if isinstance(node, yaml.MappingNode) and isinstance(value, Mapping):
        written = {_scalar(key): (key.value, child) for key, child in [*_inherited(node), *_entries(node)]}
        restored = {}
        for key, item in value.items():
            text, child = written.get(key, (key, None))
            restored[text] = _as_written(item, child)
        return restored
    if isinstance(node, yaml.SequenceNode) and isinstance(value, list) and len(value) == len(node.value):
        return [_as_written(item, child) for item, child in zip(value, node.value, strict=True)]
    if isinstance(node, yaml.ScalarNode):
        is_changed = node.tag.endswith("timestamp") or _OCTAL_OR_BASE_60.fullmatch(node.value)
        return node.value if is_changed and value == _scalar(node) else value
    return value


def _deepest(node: yaml.Node | None, keys: str) -> tuple[int, int]:
    """How many of the dotted keys lead on from a node, and the line of the last one."""
    named = [(key.value.lower(), key, child) for key, child in _entries(node)]
    if isinstance(node, yaml.SequenceNode):
        named = [(str(index), child, child) for index, child in enumerate(node.value)]
    for name, key, child in sorted(named, key=lambda entry: -len(entry[0])):  # a job's name may hold a dot
        if f"{keys}.".startswith(f"{name}."):
            depth, line = _deepest(child, keys[len(name) + 1 :])
            return depth + 1, line or _line(key)
    return 0, 0


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1
