"""CrystFEL's `.geom` files. Their beam runs along +z, so their x and z are the negatives of ours."""

import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.core.numbers import number_from
from wavemake.core.text import read_text
from wavemake.geometry.detector import MAX_PANELS, MAX_PIXELS, Detector, Panel

FLIP = np.array([-1.0, 1.0, -1.0])
"""Turns a vector of our frame into CrystFEL's, EXtra-geom's or NeXus's, and back."""
MAX_GEOM_BYTES = 64 * 2**20
_MM_PER_UNIT = {"": 1000.0, "m": 1000.0, "mm": 1.0}
_NUMBER = r"(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d+)?"
_TERM = re.compile(rf"([-+]?)({_NUMBER})?([xyz])")
_DIRECTION = re.compile(rf"(?:{_TERM.pattern})+")
_QUANTITY = re.compile(rf"([-+]?{_NUMBER})\s*([a-z]*)")
DIMENSIONS = [f"dim{axis}" for axis in range(10)]
_OPTIONAL_KEYS = {"coffset", "no_index", "mask_edge_pixels"}
_KEYS = {"clen", "res", "corner_x", "corner_y", "fs", "ss", "min_fs", "max_fs", "min_ss", "max_ss"}
_KEYS |= {*_OPTIONAL_KEYS, *DIMENSIONS}
_FARTHEST_BARE_CLEN_MM = 40_000
_COARSEST_RES = 100
_LACKS_EQUALS = re.compile(rf"(?:[^\s/]+/)?(?:{'|'.join(sorted(_KEYS))})(?![^\s:,])", re.IGNORECASE)
_LONGEST_VALUE = 200

type Entries = Mapping[str, tuple[int, str]]
"""A panel's values by key, each with its line number."""
type Lines = list[tuple[int, str, str, str]]
"""Of each `name/field = value`: its line, and these three. A default has no name."""


def read_geom(path: Path | str, distance_mm: float | None = None) -> Detector:
    """`distance_mm` stands for the file's `clen`; `coffset` is still added."""
    lines = geom_entries(Path(path))
    with about(path):
        panels = split_into_panels(lines)
        if not panels:
            raise InputError("has no panels; expected lines such as 'p0/corner_x = -100'")
        _refuse_two_decimal_marks(panels)
        with np.errstate(all="ignore"):  # what overflows is refused as not finite
            return Detector([_panel(name, entries, distance_mm) for name, entries in panels.items()])


def geom_entries(path: Path) -> Lines:
    entries = []
    for number, line in enumerate(read_text(path, MAX_GEOM_BYTES).split("\n"), start=1):
        content = line.partition(";")[0]
        key, equals, value = (part.strip() for part in content.partition("="))
        name, _, field = key.rpartition("/")
        if not equals and _LACKS_EQUALS.match(key):
            raise InputError(f"{path}: line {number}: expected 'key = value', found {content.strip()[:80]!r}")
        if equals:
            entries.append((number, name, field, value))
    return entries


def split_into_panels(lines: Lines, more_keys: Collection[str] = ()) -> dict[str, Entries]:
    defaults: dict[str, tuple[int, str]] = {}
    panels: dict[str, dict[str, tuple[int, str]]] = {}
    for number, name, field, value in lines:
        if name.lower().startswith("bad"):
            continue
        if name and name not in panels:
            if len(panels) == MAX_PANELS:
                raise InputError(f"line {number}: has more than the limit of {MAX_PANELS} panels")
            panels[name] = dict(defaults)  # a default holds for the panels that are first named after it
        if field.lower() in _KEYS and len(value) > _LONGEST_VALUE:
            raise InputError(f"line {number}: {field} is longer than {_LONGEST_VALUE} characters")
        if field.lower() in _KEYS or field.lower() in more_keys:
            (panels[name] if name else defaults)[field.lower()] = number, value
    # A later one still fills in what a panel cannot do without. The rest would be 0, as it is in CrystFEL.
    defaults = {key: entry for key, entry in defaults.items() if key in _KEYS - _OPTIONAL_KEYS}
    return {name: defaults | entries for name, entries in panels.items()}


def _refuse_two_decimal_marks(panels: Mapping[str, Entries]) -> None:
    values = [entry for entries in panels.values() for entry in entries.values() if "/" not in entry[1]]
    with_comma = [entry for entry in values if "," in entry[1]]
    if with_comma and any("." in value for _, value in values):
        number, value = min(with_comma)
        raise InputError(f"line {number}: {value!r} has a comma, and other numbers have a decimal point")


def _panel(name: str, entries: Entries, distance_mm: float | None) -> Panel:
    def text(key: str) -> tuple[str, str]:
        if key not in entries:
            raise InputError(f"panel {name} has no {key}")
        number, value = entries[key]
        return f"line {number}: {key} = {value[:80]}", value.lower()

    def number(key: str, units: Mapping[str, float] = {"": 1.0}) -> float:
        where, value = text(key)
        match = _QUANTITY.fullmatch(value)
        if not match or match[2] not in units or not math.isfinite(size := number_from(match[1]) * units[match[2]]):
            raise InputError(f"{where}: expected a number{' in m or mm' * (len(units) > 1)}")
        return size

    def pixels(axis: str) -> tuple[int, int]:
        """The first one, and how many."""
        first, last = number(f"min_{axis}"), number(f"max_{axis}")
        for key, index, least in (f"min_{axis}", first, 0), (f"max_{axis}", last, first):
            if index % 1 or index < least:
                raise InputError(f"{text(key)[0]}: expected a whole number of {least:g} or more")
            if index >= MAX_PIXELS:
                raise InputError(f"{text(key)[0]}: is more than the limit of 2^28 pixels")
        return int(first), int(last - first) + 1

    def direction(key: str) -> np.ndarray:
        where, value = text(key)
        terms = "".join(value.split())
        if not _DIRECTION.fullmatch(terms):
            raise InputError(f"{where}: expected a direction such as +0.01x -0.99y")
        vector = np.zeros(3)
        for sign, size, axis in _TERM.findall(terms):
            vector["xyz".index(axis)] += number_from(sign + (size or "1"))
        return vector

    if distance_mm is None:
        if "clen" not in entries or "/" in text("clen")[1]:
            found = f"{text('clen')[0]} is a place in a data file" if "clen" in entries else "has no clen"
            raise InputError(f"{found}; supply its value as distance_mm (coffset is added to it)")
        distance_mm = number("clen", _MM_PER_UNIT)
        if abs(distance_mm) > _FARTHEST_BARE_CLEN_MM and not text("clen")[1].endswith("m"):
            raise InputError(f"{text('clen')[0]}: would be in metres; write mm or m after it")
    distance_mm += number("coffset", _MM_PER_UNIT) if "coffset" in entries else 0
    if (res := number("res")) < _COARSEST_RES:
        raise InputError(f"{text('res')[0]}: expected a positive number of pixels per metre, {_COARSEST_RES} or more")
    pixel_mm = 1000 / res
    (first_ss, n_ss), (first_fs, n_fs) = pixels("ss"), pixels("fs")
    modules = [int(value) for key, (_, value) in entries.items() if key in DIMENSIONS and value.isdecimal()]
    return Panel(
        FLIP * (number("corner_x") * pixel_mm, number("corner_y") * pixel_mm, distance_mm),
        FLIP * direction("fs") * pixel_mm,
        FLIP * direction("ss") * pixel_mm,
        (n_ss, n_fs),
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
    path.write_text("\n".join(lines) + "\n", "utf-8")
