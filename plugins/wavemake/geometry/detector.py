"""A detector as flat panels in the lab frame: millimetres, the sample at the origin, the beam along -z, +y up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.arrays import finite_array
from wavemake.core.errors import InputError

EV_ANGSTROM = 12398.42
"""A photon's energy times its wavelength."""
MAX_PIXELS = 2**28
MAX_PANELS = 2**16


@dataclass(frozen=True)
class Sensor:
    thickness_mm: float
    attenuation_mm: float
    """The depth over which intensity falls by a factor e."""
    layers: int = 8

    def __post_init__(self) -> None:
        if not (0 < self.thickness_mm < math.inf and 0 < self.attenuation_mm < math.inf and self.layers >= 1):
            raise InputError(f"sensor: thickness, attenuation length and layers must be positive, got {self}")


@dataclass(frozen=True, eq=False)
class Panel:
    origin_mm: ArrayLike
    """The outer corner of pixel (0, 0), on the entrance face."""
    fast_step_mm: ArrayLike
    slow_step_mm: ArrayLike
    """With `fast_step_mm`: the vectors from one pixel to the next."""
    shape: tuple[int, int]
    """Pixels (slow, fast)."""
    name: str = ""
    placement: tuple[int, int, int] | None = None
    """Where pixel (0, 0) lies in recorded data: (module, ss, fs)."""


@dataclass(frozen=True, eq=False)
class Detector:
    """Images are (panel, slow, fast), as large as the largest panel. Pixels beyond a smaller panel are 0."""

    panels: Sequence[Panel]
    sensor: Sensor | None = None
    """None for an ideal surface that stops every photon."""
    hexagonal: bool = False
    """Pixels are hexagons, and odd rows are shifted half a step along `fast`."""
    mask: np.ndarray | None = field(default=None, repr=False)
    """True at the pixels to compute; see `select`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "panels", tuple(self.panels))
        if not 0 < len(self.panels) <= MAX_PANELS:
            raise InputError(f"a detector needs 1 to {MAX_PANELS} panels, got {len(self.panels)}")
        if math.prod(self.shape) > MAX_PIXELS:
            raise InputError(f"{self.shape} pixels (panel, slow, fast) are more than the limit of 2^28")
        step_lengths = np.linalg.norm(self.fast_step_mm, axis=1) * np.linalg.norm(self.slow_step_mm, axis=1)
        self._refuse(self.sizes.min(axis=1) < 1, "has no pixels")
        self._refuse(self.pixel_area_mm2 <= 1e-6 * step_lengths, "has fast and slow directions that span no plane")
        self._refuse(self.distance_mm <= 1e-9, "lies in a plane through the sample; supply a distance")

    def _refuse(self, faulty: np.ndarray, reason: str) -> None:
        if faulty.any():
            raise InputError(f"panel {self.names[faulty.argmax()]} {reason}")

    @classmethod
    def flat(cls, shape: tuple[int, int], pixel_mm: float, distance_mm: float, **options: Any) -> Self:
        """One panel of (slow, fast) pixels, square to the beam and centred on it."""
        origin = (-shape[1] * pixel_mm / 2, shape[0] * pixel_mm / 2, -distance_mm)
        return cls([Panel(origin, (pixel_mm, 0, 0), (0, -pixel_mm, 0), shape)], **options)

    @cached_property
    def names(self) -> list[str]:
        return [panel.name or str(index) for index, panel in enumerate(self.panels)]

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        slow, fast = (max(int(panel.shape[axis]) for panel in self.panels) for axis in (0, 1))
        return len(self.panels), slow, fast

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([panel.shape for panel in self.panels], np.int64)

    @cached_property
    def origin_mm(self) -> np.ndarray:
        return self._vectors("origin_mm")

    @cached_property
    def fast_step_mm(self) -> np.ndarray:
        return self._vectors("fast_step_mm")

    @cached_property
    def slow_step_mm(self) -> np.ndarray:
        return self._vectors("slow_step_mm")

    def _vectors(self, name: str) -> np.ndarray:
        return finite_array(name, [getattr(panel, name) for panel in self.panels], None, 3)

    @cached_property
    def pixel_area_mm2(self) -> np.ndarray:
        return np.linalg.norm(np.cross(self.fast_step_mm, self.slow_step_mm), axis=1)

    @cached_property
    def normal(self) -> np.ndarray:
        """Unit vectors that point away from the sample."""
        normal = np.cross(self.fast_step_mm, self.slow_step_mm) / self.pixel_area_mm2[:, None]
        return normal * np.where(np.vecdot(normal, self.origin_mm) < 0, -1, 1)[:, None]

    @cached_property
    def distance_mm(self) -> np.ndarray:
        """From the sample to each panel's plane."""
        return np.vecdot(self.normal, self.origin_mm)

    @cached_property
    def selected(self) -> np.ndarray:
        """True at the pixels that exist and are not masked out."""
        _, slow, fast = np.ogrid[tuple(slice(size) for size in self.shape)]
        exists = (slow < self.sizes[:, :1, None]) & (fast < self.sizes[:, 1:, None])
        return exists if self.mask is None else exists & self.mask

    def select(
        self,
        *,
        slow: tuple[int, int] | None = None,
        fast: tuple[int, int] | None = None,
        mask: ArrayLike | None = None,
        pixels: ArrayLike | None = None,
    ) -> Self:
        """The same detector, computing only the pixels that meet every condition. The others are 0.

        Args:
            slow, fast: A region of every panel, with both ends included.
            mask: True at the pixels to compute; (panel, slow, fast), or (slow, fast) for every panel.
            pixels: Flat indices into the image, in any order.
        """
        chosen = self.selected.copy()
        for name, bounds, along in ("slow", slow, chosen.swapaxes(1, 2)), ("fast", fast, chosen):
            if bounds is not None:
                if not 0 <= bounds[0] <= bounds[1] < along.shape[2]:
                    raise InputError(f"{name}: {list(bounds)} is not a range within 0 to {along.shape[2] - 1}")
                along[..., : bounds[0]] = along[..., bounds[1] + 1 :] = False
        if mask is not None:
            if np.shape(mask) not in (self.shape, self.shape[1:]):
                raise InputError(f"mask: its shape {np.shape(mask)} is not the detector's {self.shape}")
            chosen &= np.asarray(mask) != 0
        if pixels is not None:
            indices = np.ravel(pixels)
            if not indices.size or indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= chosen.size:
                raise InputError(f"pixels: expected whole numbers from 0 to {chosen.size - 1}")
            listed = np.zeros(chosen.size, bool)
            listed[indices] = True
            chosen &= listed.reshape(self.shape)
        if not chosen.any():
            raise InputError("no pixel is selected")
        return replace(self, mask=chosen)

    def position_mm(self, panel: Any, slow: Any, fast: Any) -> np.ndarray:
        """Lab positions (..., 3) of points in pixel units; pixel (0, 0) spans 0 to 1. The arguments broadcast."""
        slow, fast = np.asarray(slow)[..., None], np.asarray(fast)[..., None]
        return self.origin_mm[panel] + slow * self.slow_step_mm[panel] + fast * self.fast_step_mm[panel]

    def centres_mm(self, panel: int) -> np.ndarray:
        """The centre of each pixel of a panel, (slow, fast, 3)."""
        slow, fast = np.ogrid[: self.shape[1], : self.shape[2]]
        return self.position_mm(panel, slow + 0.5, fast + 0.5 + 0.5 * self.hexagonal * (slow % 2))

    @cached_property
    def corners_mm(self) -> np.ndarray:
        """(panel, 4, 3), in order around each panel."""
        slow, fast = self.sizes[:, :1] * [0, 0, 1, 1], self.sizes[:, 1:] * [0, 1, 1, 0]
        return self.position_mm(np.arange(len(self.panels))[:, None], slow, fast)

    def solid_angle_sr(self) -> np.ndarray:
        """Of each pixel, (panel, slow, fast)."""
        cubes = np.array([np.linalg.norm(self.centres_mm(panel), axis=-1) ** 3 for panel in range(self.shape[0])])
        return (self.pixel_area_mm2 * self.distance_mm)[:, None, None] / cubes

    def crossings(self, directions: np.ndarray, panel: Any) -> tuple[np.ndarray, np.ndarray]:
        """(slow, fast) in pixel units where rays from the sample meet a panel's plane; NaN if they lead away."""
        ahead, slow, fast = np.moveaxis((self._inverse_frames[panel] @ directions[..., None])[..., 0], -1, 0)
        ahead = np.where(ahead > 0, ahead, np.nan)
        return slow / ahead, fast / ahead

    @cached_property
    def _inverse_frames(self) -> np.ndarray:
        return np.linalg.inv(np.stack([self.origin_mm, self.slow_step_mm, self.fast_step_mm], axis=-1))

    @cached_property
    def largest_pixel_angle(self) -> float:
        """In radians: a pixel's longer side, seen from the sample where its panel comes closest."""
        panels = np.arange(len(self.panels))
        slow, fast = self.crossings(self.normal, panels)
        nearest = self.position_mm(panels, slow.clip(0, self.sizes[:, 0]), fast.clip(0, self.sizes[:, 1]))
        side = np.linalg.norm([self.fast_step_mm, self.slow_step_mm], axis=-1).max(axis=0)
        return float((side / np.linalg.norm(nearest, axis=1)).max())

    def largest_scattering_angle(self, beam_direction: ArrayLike = (0, 0, -1)) -> float:
        """2θ in radians, over whole panels."""
        beam, panels = np.asarray(beam_direction, float), np.arange(len(self.panels))
        slow, fast = self.crossings(-beam, panels)
        if np.any((slow >= 0) & (slow <= self.sizes[:, 0]) & (fast >= 0) & (fast <= self.sizes[:, 1])):
            return math.pi
        # Beyond 90° the widest angle may lie along an edge rather than at its ends.
        edges = np.linspace(self.corners_mm, np.roll(self.corners_mm, 1, axis=1), 32, endpoint=False)
        return float(np.arccos(max((edges @ beam / np.linalg.norm(edges, axis=-1)).min(), -1)))
