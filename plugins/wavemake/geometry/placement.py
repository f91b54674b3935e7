"""Between a geometry's panels and the modules that a detector records."""

from collections.abc import Iterator, Sequence

import numpy as np

from wavemake.core.errors import InputError
from wavemake.geometry.detector import Detector


def _windows(detector: Detector) -> Iterator[tuple[int, tuple[slice, slice], tuple[slice, slice]]]:
    """Each panel's module, its window there, and its window in a (panel, slow, fast) image."""
    for index, panel in enumerate(detector.panels):
        (module, ss, fs), (height, width) = panel.placement or (index, 0, 0), panel.shape
        yield module, (slice(ss, ss + height), slice(fs, fs + width)), (slice(height), slice(width))


def modules_of(detector: Detector) -> list[int]:
    return sorted({module for module, _, _ in _windows(detector)})


def check_placed(detector: Detector, frame_shape: tuple[int, int]) -> None:
    covered = {module: np.zeros(frame_shape, bool) for module in modules_of(detector)}
    for name, (module, (rows, columns), _) in zip(detector.names, _windows(detector), strict=True):
        if min(rows.start, columns.start) < 0 or rows.stop > frame_shape[0] or columns.stop > frame_shape[1]:
            raise InputError(
                f"panel {name} reaches pixel ({rows.stop - 1}, {columns.stop - 1}), beyond a module of {frame_shape}; "
                "supply a geometry for data shaped (frame, module, ss, fs)"
            )
        if covered[module][rows, columns].any():
            raise InputError(f"panel {name} overlaps another in module {module}; give each panel its module as dim1")
        covered[module][rows, columns] = True


def to_modules(
    detector: Detector, image: np.ndarray, modules: Sequence[int], frame_shape: tuple[int, int]
) -> np.ndarray:
    """(panel, slow, fast) as (module, ss, fs); 0 where there is no panel."""
    stack = np.zeros((len(modules), *frame_shape), image.dtype)
    for panel, (module, there, here) in enumerate(_windows(detector)):
        stack[modules.index(module), *there] = image[panel, *here]
    return stack


def to_panels(detector: Detector, stack: np.ndarray, modules: Sequence[int] | None = None) -> np.ndarray:
    """(module, ss, fs) as (panel, slow, fast). `modules` numbers the stack's; the panels of others are NaN."""
    modules = list(range(len(stack)) if modules is None else modules)
    image = np.full(detector.shape, np.nan)
    for panel, (module, there, here) in enumerate(_windows(detector)):
        if module in modules:
            image[panel, *here] = stack[modules.index(module), *there]
    return image
