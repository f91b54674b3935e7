"""A series of detector images, as the exporters need it from any plugin."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from wavemake.geometry.detector import Detector

_BATCH_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Rotation:
    axis: np.ndarray
    start_deg: float
    step_deg: float


@dataclass(frozen=True)
class ImageSeries:
    detector: Detector
    shape: tuple[int, ...]
    """(frame, module, ss, fs). A panel without a placement is a module of its own."""
    dtype: np.dtype
    read: Callable[[slice], np.ndarray]
    energy_eV: np.ndarray
    """Of each frame."""
    adu_per_photon: float = 1
    saturation: float | None = None
    good: np.ndarray | None = None
    """(module, ss, fs): False at pixels that are bad in every frame."""
    read_mask: Callable[[slice, np.ndarray], np.ndarray] | None = None
    """uint32 flags for each pixel of the frames whose values were read; 0 is good, and no NaN has it."""
    rotation: Rotation | None = None
    beam_direction: tuple[float, ...] = (0, 0, -1)
    per_frame: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Identifiers or truth to keep with the frames."""

    def batches(self) -> Iterator[slice]:
        step = max(_BATCH_BYTES // (self.dtype.itemsize * int(np.prod(self.shape[1:]))), 1)
        return (slice(start, min(start + step, self.shape[0])) for start in range(0, self.shape[0], step))

    def placement(self, panel: int) -> tuple[int, int, int]:
        return self.detector.panels[panel].placement or (panel, 0, 0)
