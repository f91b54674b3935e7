"""An image on a device, to which crystals and backgrounds add their photons."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from wavemake.core.device import Array, Device, array_module, kernels_for, to_host
from wavemake.core.errors import InputError
from wavemake.diffraction.background import Background
from wavemake.diffraction.beam import Beam
from wavemake.diffraction.crystal import Crystal
from wavemake.diffraction.kernels.background import Matter
from wavemake.diffraction.kernels.bragg import TALLY_NUMBERS, Scene, Tally
from wavemake.diffraction.kernels.spots import SPOT_NUMBERS
from wavemake.diffraction.noise import Noise
from wavemake.diffraction.readout import read_image
from wavemake.diffraction.resident import load_amplitudes, load_background, load_detector
from wavemake.diffraction.sampling import checked_oversample
from wavemake.diffraction.scene import ELECTRON_RADIUS_SQUARED_M2, arrange_lattice, illuminate
from wavemake.diffraction.structure_factors import MAX_BOX, StructureFactors
from wavemake.geometry.detector import Detector

_PROFILE_POINTS = 2**15
_USUAL_SPOTS = 8192


class Spots(NamedTuple):
    """A list of spots that is still on its device, where it may be in progress."""

    rows: Array
    first: tuple[int, int, int]
    shape: tuple[int, int, int]

    def fetch(self) -> dict[str, np.ndarray]:
        """In the order of h, k and l."""
        rows = to_host(self.rows[: SPOT_NUMBERS * _USUAL_SPOTS])
        count = int(rows[0])
        rows = rows if count < _USUAL_SPOTS else to_host(self.rows[: SPOT_NUMBERS * (count + 1)])
        rows = rows.reshape(-1, SPOT_NUMBERS)[1 : count + 1]
        rows = rows[rows[:, 0].argsort()]
        hkl = np.add(np.unravel_index(rows[:, 0], self.shape), np.array(self.first)[:, None])
        columns = [*hkl, rows[:, 1], *rows.view(np.float32)[:, 2:].T]
        return dict(zip(("h", "k", "l", "panel", "slow", "fast", "photons"), columns, strict=True))


class Exposure:
    def __init__(self, detector: Detector, device: Device, dtype: Any = "float32", point_pixel: bool = False) -> None:
        self.detector, self.device, self.dtype = detector, device, np.dtype(dtype)
        if self.dtype.char not in "fd":
            raise InputError(f"dtype: expected float32 or float64, not {self.dtype}")
        self._xp = array_module(device)
        self._kernels = kernels_for("wavemake.diffraction", device)
        self._loaded = load_detector(detector, device, point_pixel)
        self._pixels = self._xp.zeros(math.prod(detector.shape), self.dtype)

    @property
    def photons(self) -> Array:
        return self._pixels.reshape(self.detector.shape)

    def add_crystal(
        self,
        beam: Beam,
        crystal: Crystal,
        factors: StructureFactors,
        oversample: int | Literal["auto"] = "auto",
        dmin_A: float = 0.0,
        *,
        spots_above: float | None = None,
    ) -> Spots | None:
        """Returns, if asked and if anything shines, the reflections that gave more than `spots_above` photons."""
        if not 0 <= dmin_A < math.inf:
            raise InputError(f"dmin_A: expected a length, or 0 for no limit; got {dmin_A}")
        light = illuminate(beam, self.dtype, factors.channels)
        if light is None:
            return None
        lattice, envelope = arrange_lattice(
            crystal, light, self.detector, beam.fluence_per_m2, oversample, dmin_A, factors.lookup == "tricubic"
        )
        table = load_amplitudes(factors, self.device, self.dtype)
        tally = None
        if spots_above is not None:
            first, shape = table.first, table.shape
            if factors.default_F:  # then every reflection within the limiting sphere can shine
                h, k, l = (math.ceil(2 * edge * light.highest) for edge in crystal.edges_A)
                first, shape = (-h, -k, -l), (2 * h + 1, 2 * k + 1, 2 * l + 1)
            if math.prod(shape) > MAX_BOX:
                raise InputError("default_F: this cell has too many reflections to list; set it to 0")
            tally = Tally(self._xp.zeros(math.prod(shape) * TALLY_NUMBERS), first, shape)
        scene = Scene(self._loaded.camera, light.sources, lattice, table)
        self._kernels.add_spots(scene, envelope, tally, self._loaded.tiles, self._pixels)
        if tally is None or spots_above is None:
            return None
        # The first row counts the others.
        rows = self._xp.empty((math.prod(tally.shape) + 1) * SPOT_NUMBERS, np.int32)
        rows[:1].fill(0)
        self._kernels.list_spots(
            scene.camera, self._loaded.sizes, tally, float(spots_above), rows, rows.view(np.float32)
        )
        return Spots(rows, tally.first, tally.shape)

    def add(self, other: "Exposure", factor: float) -> None:
        self._pixels += other._pixels if factor == 1 else other._pixels * factor

    def record(self, noise: Noise, seed: int, shot: int) -> Array:
        return read_image(self.photons, self._loaded.camera.selected, noise, seed, shot, self.device)

    def add_background(self, beam: Beam, background: Background, oversample: int | Literal["auto"] = "auto") -> None:
        light = illuminate(beam.as_one_source() if background.one_source else beam, self.dtype)
        if light is None:
            return
        widest = background.check_covers(
            self.detector, light.direction, light.divergence, (light.lowest, light.highest)
        )

        side = 1 if oversample == "auto" else checked_oversample(oversample)
        camera, sources = self._loaded.camera, light.sources
        profile = None
        # Interpolation is good to float32, and pays when pixels outnumber the points.
        if self.dtype == np.float32 and self._loaded.pixels * side**2 * camera.layers > _PROFILE_POINTS:
            profile = self._xp.empty(sources.n_rays * _PROFILE_POINTS, np.float32)
        step = (widest + 2 * self.detector.largest_pixel_angle + 0.02) / (_PROFILE_POINTS - 1)
        scale = ELECTRON_RADIUS_SQUARED_M2 * beam.fluence_per_m2 * background.molecules / side**2
        stol, pieces = load_background(background, self.device)
        matter = Matter(stol, stol.size, pieces, side, scale, _PROFILE_POINTS, 1 / step)
        self._kernels.add_background(camera, sources, matter, profile, self._pixels)
