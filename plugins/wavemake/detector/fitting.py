"""A geometry laid over a run's frames."""

from pathlib import Path

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.detector.seams import SPREAD_SHAPE, spread_geometry
from wavemake.geometry.detector import Detector
from wavemake.geometry.parameters import Geometry
from wavemake.geometry.placement import check_placed, modules_of, to_modules


def mask_inputs(geometry: Geometry | None) -> dict[str, Path]:
    """To add to `input_paths`, so that a changed mask makes its results again."""
    with about("geometry", joiner="."):
        return {f"geometry.mask.{n}": path for n, path in enumerate(geometry.mask_paths() if geometry else ())}


def checked_geometry(geometry: Geometry, frame_shape: tuple[int, int], modules: list[int]) -> Detector:
    with about("geometry", joiner="."):
        return fitted(geometry.build_masked(), frame_shape, modules)


def fitted(detector: Detector, frame_shape: tuple[int, int], modules: list[int]) -> Detector:
    if frame_shape == SPREAD_SHAPE and detector.shape[1] <= 256:  # else it already describes whole, spread modules
        check_placed(detector, (512, 1024))
        detector = spread_geometry(detector)
    check_placed(detector, frame_shape)
    if strangers := set(modules) - set(modules_of(detector)):
        raise InputError(f"has no panel for module {min(strangers)}, only for {modules_of(detector)}")
    return detector


def unscored_pixels(geometry: Geometry, frame_shape: tuple[int, int], modules: list[int]) -> dict[int, np.ndarray]:
    """(ss, fs) by module: true in the geometry's bad regions."""
    detector = checked_geometry(geometry, frame_shape, modules)
    placed = modules_of(detector)
    return dict(zip(placed, to_modules(detector, ~detector.selected, placed, frame_shape), strict=True))
