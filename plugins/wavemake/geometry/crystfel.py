"""CrystFEL's `.geom` files. Their beam runs along +z, so their x and z are the negatives of ours."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.core.text import read_text
from wavemake.geometry.detector import Detector, Panel

FLIP = np.array([-1.0, 1.0, -1.0])
"""Turns a vector of our frame into CrystFEL's, EXtra-geom's or NeXus's, and back."""
_MM_PER_UNIT = {"": 1000.0, "m": 1000.0, "mm": 1.0}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?"
_TERM = re.compile(rf"([-+]?)({_NUMBER})?([xyz])")
_LONGEST_VALUE = 200

type _Entries = Mapping[str, tuple[int, str]]
"""A panel's values by key, each with its line number."""


def read_geom(path: Path | str, distance_mm: float | None = None) -> Detector:
    """`distance_mm` stands for the file's `clen`; `coffset` is still added."""
    text = read_text(Path(path), 16 * 2**20)
    with about(path):
        panels = _split_into_panels(text)
        if not panels:
            raise InputError("has no panels; expected lines such as 'p0/corner_x = -100'")
        return Detector([_panel(name, entries, distance_mm) for name, entries in panels.items()])


def _split_into_panels(text: str) -> dict[str, _Entries]:
    defaults: dict[str, tuple[int, str]] = {}
    panels: dict[str, dict[str, tuple[int, str]]] = {}
    for number, line in enumerate(text.splitlines(), start=1):
        content = line.partition(";")[0]
        key, equals, value = (part.strip() for part in content.partition("="))
        name, _, field = key.rpartition("/")
        if not equals and (name or key.lower().split()[:1] in (["clen"], ["coffset"], ["res"])):
            raise InputError(f"line {number}: expected 'key = value', found {content.strip()[:80]!r}")
        if not equals or name.lower().startswith("bad"):
            continue
        if name and name not in panels:
            panels[name] = dict(defaults)  # a default holds for the panels that are first named after it
        (panels[name] if name else defaults)[field.lower()] = number, value
    # A later one still fills in what a panel cannot do without. Its coffset would be 0, as it is in CrystFEL.
    defaults.pop("coffset", None)
    return {name: defaults | entries for name, entries in panels.items()}


def _panel(name: str, entries: _Entries, distance_mm: float | None) -> Panel:
    def text(key: str) -> tuple[str, str]:
        if key not in entries:
            raise InputError(f"panel {name} has no {key}")
        number, value = entries[key]
        return f"line {number}: {key} = {value[:80]}", value[:_LONGEST_VALUE].lower()

    def number(key: str, units: Mapping[str, float] = {"": 1.0}) -> float:
        where, value = text(key)
        match = re.fullmatch(rf"([-+]?{_NUMBER})\s*([a-z]*)", value)
        if not match or match[2] not in units or not math.isfinite(float(match[1])):
            raise InputError(f"{where}: expected a number{' in m or mm' * (len(units) > 1)}")
        return float(match[1]) * units[match[2]]

    def direction(key: str) -> np.ndarray:
        where, value = text(key)
        terms = "".join(value.split())
        if not terms or _TERM.sub("", terms):
            raise InputError(f"{where}: expected a direction such as +0.01x -0.99y")
        vector = np.zeros(3)
        for sign, size, axis in _TERM.findall(terms):
            vector["xyz".index(axis)] += float(sign + (size or "1"))
        return vector

    if distance_mm is None:
        if "clen" not in entries or "/" in text("clen")[1]:
            found = f"{text('clen')[0]} is a place in a data file" if "clen" in entries else "has no clen"
            raise InputError(f"{found}; supply its value as distance_mm (coffset is added to it)")
        distance_mm = number("clen", _MM_PER_UNIT)
    distance_mm += number("coffset", _MM_PER_UNIT) if "coffset" in entries else 0
    if number("res") <= 0:
        raise InputError(f"{text('res')[0]}: expected a positive number of pixels per metre")
    pixel_mm = 1000 / number("res")
    first_ss, first_fs = int(number("min_ss")), int(number("min_fs"))
    modules = [int(value) for key, (_, value) in entries.items() if re.fullmatch(r"dim\d", key) and value.isdecimal()]
    return Panel(
        FLIP * (number("corner_x") * pixel_mm, number("corner_y") * pixel_mm, distance_mm),
        FLIP * direction("fs") * pixel_mm,
        FLIP * direction("ss") * pixel_mm,
        (int(number("max_ss")) - first_ss + 1, int(number("max_fs")) - first_fs + 1),
        name,
        (modules[0] if modules else 0, first_ss, first_fs),
    )


def write_geom(path: Path, detector: Detector, settings: Mapping[str, object]) -> None:
    """For data shaped (frame, module, ss, fs), in which a panel without a placement is a module of its own."""
    clen = float(np.median(-detector.origin_mm[:, 2])) / 1000
    lines = [f"{key} = {value}" for key, value in settings.items()]
    lines += [f"clen = {clen!r}", "dim0 = %"]
    for index, panel in enumerate(detector.panels):
        module, first_ss, first_fs = panel.placement or (index, 0, 0)
        pixel_mm = float(np.linalg.norm(detector.fast_step_mm[index]))
        # The format has no hexagons. A quarter step is the mean shift of the rows.
        corner = FLIP * detector.position_mm(index, 0, 0.25 * detector.hexagonal)
        entries = {
            "dim1": module,
            "dim2": "ss",
            "dim3": "fs",
            "min_fs": first_fs,
            "max_fs": first_fs + panel.shape[1] - 1,
            "min_ss": first_ss,
            "max_ss": first_ss + panel.shape[0] - 1,
            "res": f"{1000 / pixel_mm:.12g}",
            "fs": "{:+.12f}x {:+.12f}y {:+.12f}z".format(*FLIP * detector.fast_step_mm[index] / pixel_mm),
            "ss": "{:+.12f}x {:+.12f}y {:+.12f}z".format(*FLIP * detector.slow_step_mm[index] / pixel_mm),
            "corner_x": f"{corner[0] / pixel_mm:.9f}",
            "corner_y": f"{corner[1] / pixel_mm:.9f}",
            "coffset": f"{corner[2] / 1000 - clen:.12f}",
        }
        lines += ["", *(f"p{index}/{key} = {value}" for key, value in entries.items())]
    path.write_text("\n".join(lines) + "\n")
