"""Curved detectors, built from flat panels."""

from typing import Literal

import numpy as np

from wavemake.core.errors import InputError
from wavemake.geometry.detector import MAX_PANELS, Detector, Panel


def curved_detector(
    radius_mm: float,
    panels: tuple[int, int],
    panel_shape: tuple[int, int],
    pixel_mm: float,
    surface: Literal["cylinder", "sphere"] = "cylinder",
) -> Detector:
    """(rows, columns) of panels, each touching a surface around the sample, centred on the beam.

    A cylinder's axis is vertical and its panels meet exactly. On a sphere, rows away from the equator
    are spread just far enough not to overlap.
    """
    rows, columns = panels
    height, width = (count * pixel_mm for count in panel_shape)
    if not 0 < rows * columns <= MAX_PANELS or min(radius_mm, height, width, rows) <= 0:
        raise InputError(f"expected a positive radius and pixel size, and 1 to {MAX_PANELS} panels")
    built = []
    for row in range(rows):
        level = (rows - 1) / 2 - row
        latitude = level * 2 * np.arctan(height / 2 / radius_mm) if surface == "sphere" else 0.0
        closest_to_axis = radius_mm * np.cos(latitude) - height / 2 * abs(np.sin(latitude))
        pitch = 2 * np.arctan2(width / 2, closest_to_axis)
        if closest_to_axis <= 0 or columns * pitch > 2 * np.pi + 1e-9:
            raise InputError(f"{rows} × {columns} panels do not fit on a {surface} of radius {radius_mm:g} mm")
        for column in range(columns):
            longitude = (column - (columns - 1) / 2) * pitch
            fast = np.array([np.cos(longitude), 0, np.sin(longitude)])
            outward = np.cos(latitude) * np.array([fast[2], 0, -fast[0]]) + (0, np.sin(latitude), 0)
            slow = np.cross(outward, fast)
            centre = radius_mm * outward + (0, level * height * (surface == "cylinder"), 0)
            corner = centre - fast * width / 2 - slow * height / 2
            built.append(Panel(corner, fast * pixel_mm, slow * pixel_mm, panel_shape, f"r{row}c{column}"))
    return Detector(built)
