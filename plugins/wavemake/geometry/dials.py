"""DIALS experiment lists (`.expt`), which share our frame and units."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wavemake.core.arrays import finite_array
from wavemake.core.errors import InputError, reading
from wavemake.core.text import read_text
from wavemake.geometry.detector import Detector, Panel, Sensor

_KIND = "a DIALS experiment list"


@dataclass(frozen=True)
class ExperimentBeam:
    wavelength_A: float
    direction: np.ndarray
    """Of travel."""
    polarisation: float
    polarisation_axis: np.ndarray


def _models(path: Path | str, kind: str) -> list[dict[str, Any]]:
    """Each experiment's beam, detector or crystal."""
    text = read_text(Path(path))
    with reading(path, _KIND):
        content = json.loads(text)
        models = [content[kind][experiment[kind]] for experiment in content["experiment"] if kind in experiment]
        if not models:
            raise InputError(f"has no {kind}")
        return models


def read_expt(path: Path | str) -> Detector:
    """The first experiment's detector. Its masked rectangles are left out."""
    model = _models(path, "detector")[0]
    with reading(path, _KIND):
        entries = model["panels"]
        frames = dict(_panel_frames(model["hierarchy"], entries, np.eye(4))) if "hierarchy" in model else {}
        panels = []
        for index, entry in enumerate(entries):
            fast, slow, _, origin = frames.get(index, _frame(entry))[:3].T
            (fast_mm, slow_mm), (n_fast, n_slow) = entry["pixel_size"], entry["image_size"]
            panels.append(Panel(origin, fast * fast_mm, slow * slow_mm, (n_slow, n_fast), entry.get("name", "")))
        sensors = {(entry.get("thickness", 0), entry.get("mu", 0)) for entry in entries}
        if len(sensors) > 1:
            raise InputError("its panels have different sensors, and wavemake has one for a detector")
        thickness, mu = sensors.pop()
        detector = Detector(panels, Sensor(thickness, 1 / mu) if thickness and mu else None)
        if not any(entry.get("mask") for entry in entries):
            return detector
        trusted = np.ones(detector.shape, bool)
        for index, entry in enumerate(entries):
            for left, top, right, bottom in entry.get("mask", ()):
                trusted[index, max(top, 0) : bottom, max(left, 0) : right] = False
        return detector.select(mask=trusted)


def _frame(node: dict[str, Any]) -> np.ndarray:
    fast, slow = np.array(node["fast_axis"], float), np.array(node["slow_axis"], float)
    return np.vstack([np.column_stack([fast, slow, np.cross(fast, slow), node["origin"]]), (0, 0, 0, 1)])


def _panel_frames(node: dict[str, Any], panels: list[Any], parent: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    if "panel" in node:
        yield node["panel"], parent @ _frame(panels[node["panel"]])
    for child in node.get("children", ()):
        yield from _panel_frames(child, panels, parent @ _frame(node))


def read_expt_beam(path: Path | str) -> ExperimentBeam:
    model = _models(path, "beam")[0]
    with reading(path, _KIND):
        if model.get("probe", "x-ray") != "x-ray" or "wavelength" not in model:
            raise InputError("expected a beam of X-rays with one wavelength; give the spectrum in the config instead")
        wavelength, fraction = float(model["wavelength"]), float(model["polarization_fraction"])
        direction = -finite_array("direction", model["direction"], 3)  # the file's points at the source
        if not (0 < wavelength < np.inf and 0 <= fraction <= 1 and direction.any()):
            raise InputError("its beam needs a wavelength, a direction, and a polarization_fraction from 0 to 1")
        axis = np.cross(direction, finite_array("polarization_normal", model["polarization_normal"], 3))
        # The fraction is the share of the intensity whose field is along that axis, so 0.5 is unpolarised.
        return ExperimentBeam(wavelength, direction / np.linalg.norm(direction), 2 * fraction - 1, axis)


def read_expt_cells(path: Path | str) -> np.ndarray:
    """Real-space a, b and c of each experiment's crystal, (crystal, 3, 3)."""
    models = _models(path, "crystal")
    with reading(path, _KIND):
        return finite_array(
            "crystal", [[model[f"real_space_{axis}"] for axis in "abc"] for model in models], None, 3, 3
        )
