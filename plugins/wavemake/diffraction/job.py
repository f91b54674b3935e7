"""A `diffraction` job of the config."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from wavemake.core.errors import about
from wavemake.core.task import Job, Task
from wavemake.diffraction.instrument import Instrument
from wavemake.diffraction.parameters import Experiment
from wavemake.diffraction.shots import Shots
from wavemake.diffraction.tasks import ComputeAmplitudes, Recording, SimulateChannels, SimulateImage, SumChannels

_EXPORTS = {"nxmx": ["image.nxs"], "cxi": ["image.cxi", "image.geom"]}


class DiffractionJob(Job, Recording, Experiment):
    """One shot, or a data set of them."""

    keep_channels: bool = False
    """Also store each energy channel's image, and sum them in a rule of its own."""
    export: list[Literal["nxmx", "cxi"]] = []
    """`nxmx` writes `image.nxs` for DIALS; `cxi` writes `image.cxi` and `image.geom` for CrystFEL."""

    @model_validator(mode="after")
    def _keeps_something(self) -> Self:
        if not self.images and (self.export or not self.powder):
            raise ValueError("without images, set powder: true and no export")
        if self.noise and self.detector.point_pixel:
            raise ValueError("noise needs photons per pixel, which point_pixel does not give")
        return self

    def _fields_of(self, model: type[Any]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in model.model_fields}

    def _amplitudes(self, crystal: str) -> ComputeAmplitudes:
        """With only what the structure depends on, so that other changes do not rerun it."""
        structure = self.crystals[crystal].structure
        if structure.format != "atoms":
            return ComputeAmplitudes(structure=structure)
        spectrum = self.beam.spectrum.model_copy(update={"sase_spike_eV": None})
        if structure.dmin_A:
            return ComputeAmplitudes(structure=structure, spectrum=spectrum)
        divergence = float(np.max(self.beam.divergence.fwhm_mrad)) if self.beam.divergence else 0
        geometry = self.detector.geometry
        return ComputeAmplitudes(structure=structure, spectrum=spectrum, geometry=geometry, divergence_mrad=divergence)

    def steps(self, folder: Path) -> dict[str, Task]:
        steps: dict[str, Task] = {f"amplitudes/{name}": self._amplitudes(name) for name in self.crystals}
        exposing: dict[str, Any] = {
            "experiment": Experiment(**self._fields_of(Experiment)),
            "amplitudes": {name: folder / "amplitudes" / f"{name}.zarr" for name in self.crystals},
        }
        if not self.keep_channels:
            return steps | {"image": SimulateImage(**exposing, **self._fields_of(Recording))}
        summed = SumChannels(**exposing, **self._fields_of(Recording), channels=folder / "channels.zarr")
        return steps | {"channels": SimulateChannels(**exposing), "image": summed}

    def targets(self) -> list[str]:
        return ["image.zarr", "image.png", *(file for kind in self.export for file in _EXPORTS[kind])]

    def check(self) -> None:
        instrument, cells = Instrument(self), {}
        for name in self.crystals:
            with about(f"crystals.{name}", joiner="."):
                cells[name] = self._amplitudes(name).open().cell
        Shots(self, instrument, cells)
