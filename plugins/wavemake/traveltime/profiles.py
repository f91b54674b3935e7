"""Earth models that vary with depth alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.core.number_tables import numbers_in
from wavemake.core.tables import Table
from wavemake.core.text import read_table, read_text
from wavemake.traveltime.medium import PHASES, in_km_s

SUFFIXES = (".tvel", ".nd", ".csv", ".tsv", ".txt")
_POWER = 0.75
_LAYER_NAME = re.compile(r"(?m)^[ \t]*+[^\W\d][\w-]*+[ \t,;]*+(?:#.*)?$")
_HAS_A_WORD = re.compile(r"^[^#]*[^\W\deE].*")
_COLUMNS = {
    **dict.fromkeys(["depth_km", "top_km", "z_km"], "depth_km"),
    **dict.fromkeys(["vp_km_s", "vp"], "vp_km_s"),
    **dict.fromkeys(["vs_km_s", "vs"], "vs_km_s"),
    **dict.fromkeys(["depth_m", "top_m", "z_m"], "depth_m"),
    **{name: name for name in ("vp_m_s", "vs_m_s")},
}


@dataclass(frozen=True)
class Profile:
    """Linear between depths and constant beyond them; a repeated depth is a jump."""

    depth_km: np.ndarray
    speeds: Mapping[str, np.ndarray]

    def __post_init__(self) -> None:
        if (backwards := np.flatnonzero(np.diff(self.depth_km) < 0)).size:
            raise InputError(f"depths must not decrease, as they do after {self.depth_km[backwards[0]]:g} km")
        for phase, speed in self.speeds.items():
            if not (valid := (speed >= 0) & (speed < np.inf)).all():
                raise InputError(f"the {phase} speed at {self.depth_km[valid.argmin()]:g} km is negative or no number")
            in_km_s(speed, "km/s")
        if "S" in self.speeds and (is_faster := self.speeds["S"] > self.speeds["P"]).any():
            raise InputError(f"vs is above vp at {self.depth_km[is_faster.argmax()]:g} km; they may be swapped")

    @classmethod
    def of_layers(cls, depth_km: np.ndarray, speeds: Mapping[str, np.ndarray], between: str) -> "Profile":
        if between == "linear":
            return cls(depth_km, speeds)
        return cls(np.repeat(depth_km, 2)[1:], {phase: np.repeat(v, 2)[:-1] for phase, v in speeds.items()})

    def at(self, depths: np.ndarray, phase: str) -> np.ndarray:
        """On a jump, the speed below it."""
        return np.interp(depths + 1e-9, self.depth_km, self.speeds[phase])

    def on_nodes(self, depths: np.ndarray, step: float, phase: str) -> np.ndarray:
        """A node within half a step of a jump gets a mean slowness, so that the jump keeps its depth.

        Vertical rays want the plain mean of the excess over the fast side, and head waves the mean of its root.
        """
        speed = self.at(depths, phase)
        jumps = self.depth_km[1:][np.diff(self.depth_km) == 0]
        half = abs(step) / 2
        for node in np.flatnonzero(jumps.searchsorted(depths + half) > jumps.searchsorted(depths - half, "right")):
            around = self.at(depths[node] + step * (np.arange(1000) - 499.5) / 1000, phase)
            if around.all():
                least = 1 / around.max()
                speed[node] = 1 / (least + np.mean((1 / around - least) ** _POWER) ** (1 / _POWER))
        return speed


def built_in(name: str) -> Profile:
    if name not in ("ak135", "iasp91"):
        raise InputError(f"expected the Earth model ak135 or iasp91, not {name!r}")
    return read_profile(Path(__file__).parent / "data" / f"{name}.tvel")


def earth_of(choice: str | Path | None) -> Profile | None:
    return read_profile(choice) if isinstance(choice, Path) else built_in(choice) if choice else None


def read_profile(path: Path, between: str = "constant") -> Profile:
    """`between` is for a table of layers; `.tvel` and `.nd` files are linear."""
    if path.suffix.lower() not in (".tvel", ".nd"):
        table = read_table(path, _COLUMNS)
        with about(path):
            speeds = {"P": _in_km(table, "vp_km_s")}
            if "vs_km_s" in table or "vs_m_s" in table:
                speeds["S"] = _in_km(table, "vs_km_s")
            return Profile.of_layers(_in_km(table, "depth_km"), speeds, between)
    text = read_text(path)
    if path.suffix.lower() == ".tvel":  # its two titles may look like damaged rows
        lines = text.split("\n", 2)
        text = "\n".join([_HAS_A_WORD.sub("", line) for line in lines[:2]] + lines[2:])
    with about(path):
        depths, *columns = numbers_in(_LAYER_NAME.sub("", text), 3).values.T
        return Profile(depths, dict(zip(PHASES, columns, strict=True)))


def _in_km(table: Table, column: str) -> np.ndarray:
    in_metres = column.replace("_km", "_m")
    if table.one_of(column, in_metres) != in_metres:
        return table.numbers(column)
    values = table.numbers(in_metres)
    with about(in_metres):
        return in_km_s(values, "m/s") if column.endswith("_s") else values / 1000
