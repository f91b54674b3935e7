"""What a user says about where a detector's pixels are."""

from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wavemake.core.errors import InputError, about
from wavemake.core.parameters import Count, InputPath, Parameters, Positive, Vector
from wavemake.geometry.bad_regions import BadRegions
from wavemake.geometry.crystfel import read_geom
from wavemake.geometry.curved import curved_detector
from wavemake.geometry.detector import MAX_PIXELS, Detector, Panel
from wavemake.geometry.dials import read_expt
from wavemake.geometry.euxfel import Model, load_extra_geom
from wavemake.geometry.mask_files import mask_paths

_Pixels = Annotated[Count, Field(le=MAX_PIXELS)]
PanelShape = tuple[_Pixels, _Pixels]


class ListedPanel(Parameters):
    """A flat panel. The sample is at the origin, the beam travels along -z, and +y is up."""

    origin_mm: Vector
    """The outer corner of pixel (0, 0)."""
    fast: Vector = (1, 0, 0)
    """The direction along a row."""
    slow: Vector = (0, -1, 0)
    """The direction from one row to the next."""
    shape: PanelShape
    """Pixels: slow, fast."""
    pixel_mm: Positive


class Flat(Parameters):
    """One panel, square to the beam and centred on it, at `distance_mm`."""

    shape: PanelShape
    """Pixels: slow, fast."""
    pixel_mm: Positive


class Curved(Parameters):
    """Panels that touch a cylinder or sphere of radius `distance_mm` around the sample."""

    surface: Literal["cylinder", "sphere"] = "cylinder"
    panels: tuple[Count, Count]
    """Rows, columns."""
    shape: PanelShape
    """Pixels of one panel: slow, fast."""
    pixel_mm: Positive


class Geometry(Parameters):
    """Give `file`, `panels`, `flat`, `curved`, or `extra_geom` with a file or quadrant positions."""

    file: InputPath | None = None
    """CrystFEL `.geom` or DIALS `.expt`; with `extra_geom`, also its HDF5 format."""
    panels: Annotated[list[ListedPanel], Field(min_length=1)] | None = None
    flat: Flat | None = None
    curved: Curved | None = None
    extra_geom: Model | None = None
    """Build this model with EXtra-geom. DSSC then has its hexagonal pixels."""
    quadrants_mm: Annotated[list[tuple[float, float]], Field(min_length=4, max_length=4)] | None = None
    """The four (x, y) positions that EXtra-geom asks for."""
    distance_mm: float | None = None
    """Replaces a `.geom` file's `clen`. Required for `flat`, `curved` and `extra_geom`."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.require_one_of("extra_geom" if self.extra_geom else "file", "panels", "flat", "curved")
        if self.extra_geom and not (self.file or self.quadrants_mm):
            raise ValueError("extra_geom needs a file or quadrants_mm")
        if self.quadrants_mm and not self.extra_geom:
            raise ValueError("quadrants_mm needs extra_geom, the detector's model")
        if (self.flat or self.curved or self.extra_geom) and (self.distance_mm or 0) <= 0:
            raise ValueError("give a positive distance_mm")
        if self.distance_mm is not None and (self.panels or (self.file and self.file.suffix.lower() == ".expt")):
            raise ValueError("distance_mm has no meaning here, because each panel has its own position")
        return self

    def has_bad_regions(self) -> bool:
        """A file that the workflow has yet to make has none."""
        if not (self.file and self.file.is_file()):
            return False
        return self.build().mask is not None if self.file.suffix.lower() == ".expt" else bool(self._geom_regions())

    def mask_paths(self) -> list[Path]:
        """The further files that `build_masked` reads."""
        if not (self._geom_file and self._geom_file.is_file()):
            return []
        with about("file"):
            return mask_paths(self._geom_file)

    def build_masked(self) -> Detector:
        """Without the pixels of its bad regions."""
        detector, regions = self.build(), self._geom_regions()  # an .expt file comes masked
        with about("file"):
            return detector.select(mask=~regions.pixels(detector)) if regions else detector

    def _geom_regions(self) -> BadRegions | None:
        with about("file"):
            return BadRegions(self._geom_file) if self._geom_file else None

    @property
    def _geom_file(self) -> Path | None:
        return self.file if self.file and self.file.suffix.lower() not in (".h5", ".hdf5", ".expt") else None

    def build(self) -> Detector:
        distance = self.distance_mm or 0.0
        with about(next(name for name in ("file", "panels", "flat", "curved", "extra_geom") if getattr(self, name))):
            if self.extra_geom:
                return load_extra_geom(self.extra_geom, self.file, self.quadrants_mm, distance)
            if self.flat:
                return Detector.flat(self.flat.shape, self.flat.pixel_mm, distance)
            if self.curved:
                curved = self.curved
                return curved_detector(distance, curved.panels, curved.shape, curved.pixel_mm, curved.surface)
            if not self.file:
                return Detector([_panel(listed) for listed in self.panels or ()])
            if self.file.suffix.lower() in (".h5", ".hdf5"):
                raise InputError(f"{self.file}: name the detector's model as extra_geom to read an HDF5 geometry")
            return (
                read_expt(self.file) if self.file.suffix.lower() == ".expt" else read_geom(self.file, self.distance_mm)
            )


def _panel(listed: ListedPanel) -> Panel:
    fast, slow = (listed.pixel_mm * np.divide(way, np.linalg.norm(way) or 1) for way in (listed.fast, listed.slow))
    return Panel(listed.origin_mm, fast, slow, listed.shape)
