"""A detector inside a store, so that figures and exports need no other file."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from wavemake.core.task import Variable
from wavemake.geometry.detector import Detector, Panel, Sensor

_VECTOR = ("panel", "xyz")
GEOMETRY_VARIABLES = {
    "panel_name": Variable(("panel",), "str", "1", "the panel's name", coordinate=True),
    "panel_origin": Variable(_VECTOR, "float64", "mm", "the outer corner of pixel (0, 0); the beam travels along -z"),
    "panel_fast_step": Variable(_VECTOR, "float64", "mm", "from one pixel to the next in a row"),
    "panel_slow_step": Variable(_VECTOR, "float64", "mm", "from one row to the next"),
    "panel_shape": Variable(("panel", "slow_fast"), "int32", "1", "the panel's own number of pixels"),
    "panel_placement": Variable(("panel", "module_ss_fs"), "int32", "1", "where pixel (0, 0) lies in recorded data"),
}


def geometry_for_store(detector: Detector) -> tuple[dict[str, int], dict[str, Any], dict[str, Any]]:
    """Sizes, values and attributes."""
    placements = [panel.placement or (index, 0, 0) for index, panel in enumerate(detector.panels)]
    values = [
        detector.names,
        detector.origin_mm,
        detector.fast_step_mm,
        detector.slow_step_mm,
        detector.sizes,
        placements,
    ]
    attrs = {"hexagonal": detector.hexagonal, "sensor": asdict(detector.sensor) if detector.sensor else {}}
    sizes = {"panel": len(detector.panels), "xyz": 3, "slow_fast": 2, "module_ss_fs": 3}
    return sizes, dict(zip(GEOMETRY_VARIABLES, values, strict=True)), attrs


def geometry_from_store(read: Callable[[str], np.ndarray], attrs: Mapping[str, Any], placed: bool = False) -> Detector:
    """`read` gives a variable's values by name. Unless `placed`, each panel is a module of its own."""
    names, origins, fast, slow, shapes, placements = map(read, GEOMETRY_VARIABLES)
    places = map(tuple, placements.tolist()) if placed else [None] * len(names)
    parts = zip(origins, fast, slow, map(tuple, shapes.tolist()), map(str, names), places, strict=True)
    sensor = Sensor(**attrs["sensor"]) if attrs["sensor"] else None
    return Detector([Panel(*part) for part in parts], sensor, attrs["hexagonal"])
