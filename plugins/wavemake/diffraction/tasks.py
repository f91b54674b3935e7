"""The workflow's steps: amplitudes, then images, either fused or by way of channels."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.device import Device
from wavemake.core.errors import about
from wavemake.core.parameters import InputPath, Name, NonNegative, Parameters
from wavemake.core.store.reader import Store
from wavemake.core.task import Plan, Region, Shard, Task, Values, Variable, lazily
from wavemake.diffraction import variables
from wavemake.diffraction.beam import ALONG_MINUS_Z
from wavemake.diffraction.instrument import Instrument, longest_scattering_vector
from wavemake.diffraction.noise import Noise
from wavemake.diffraction.parameters import Experiment, Spectrum, Structure
from wavemake.diffraction.spectra import build_spectrum
from wavemake.diffraction.structures import OpenedStructure, open_structure
from wavemake.geometry.dials import read_expt_beam
from wavemake.geometry.parameters import Geometry
from wavemake.geometry.stored import geometry_for_store

_SHARD_BYTES = 64 * 2**20
_SHOTS_PER_POWDER_SHARD = 1024
_LEAST_SHARDS = 32  # where there are enough shots, so that a small data set still spreads over the cores


class ComputeAmplitudes(Task):
    """`amplitudes/CRYSTAL.zarr`: structure factors for each energy channel.

    `energy` has length 1 and no coordinate if they do not depend on it. The attributes give `cell` and `space_group`.
    """

    structure: Structure
    spectrum: Spectrum | None = None
    geometry: Geometry | None = None
    divergence_mrad: NonNegative = 0
    """With the spectrum and geometry: what an atomic model's resolution follows from."""

    revision: ClassVar = 2
    accelerated: ClassVar = False
    variables: ClassVar = variables.AMPLITUDES
    needs_xarray: ClassVar = False
    draw = lazily("wavemake.diffraction.plots:draw_amplitudes")
    key_numbers = lazily("wavemake.diffraction.key_numbers:of_amplitudes")

    def open(self) -> OpenedStructure:
        with about("beam.spectrum", joiner="."):
            energy = build_spectrum(self.spectrum)[0] if self.spectrum else np.zeros(0)
        seen = None
        if self.geometry and self.spectrum:
            with about("detector", joiner="."):
                detector = self.geometry.build()
            direction = read_expt_beam(self.spectrum.expt).direction if self.spectrum.expt else np.array(ALONG_MINUS_Z)
            seen = longest_scattering_vector(detector, energy, direction, 2e-3 * self.divergence_mrad)
        with about("structure", joiner="."):
            return open_structure(self.structure, energy, seen)

    def plan(self) -> Plan:
        opened = self.open()
        known: dict[str, ArrayLike] = dict(zip("hkl", opened.hkl.T, strict=True))
        if opened.energy_eV is not None:
            known["energy"] = opened.energy_eV
        sizes = {"reflection": len(opened.hkl), "energy": np.size(known.get("energy", 1))}
        wanted = {name: self.variables[name] for name in ("amplitude", *known)}
        return Plan(sizes, wanted, known=known, attrs={"cell": list(opened.cell), "space_group": opened.space_group})

    def compute(self, shard: Shard) -> Values:
        return {"amplitude": self.open().amplitudes()}


class _Exposing(Task):
    experiment: Experiment
    amplitudes: dict[Name, InputPath] = {}
    """Each crystal's store of them."""

    def prepare(self, device: Device) -> Any:
        from wavemake.diffraction.dataset import DataSet

        return DataSet(self.experiment, self.amplitudes, device)

    def _common_plan(self, instrument: Instrument) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        """Sizes, known values and attributes."""
        detector, shots = instrument.detector, self.experiment.shots
        sizes, known, attrs = geometry_for_store(detector)
        sizes |= {
            "shot": shots,
            "energy": instrument.energy_eV.size,
            "slow": detector.shape[1],
            "fast": detector.shape[2],
        }
        known |= {"shot": np.arange(shots), "energy": instrument.energy_eV, "selected": detector.selected}
        return sizes, known, attrs | {"beam_direction": instrument.direction.tolist()}

    def _expected(self, variable: Variable) -> Variable:
        units = "photons/m2" if self.experiment.detector.point_pixel else "photons"
        dense = self.experiment.background or any(
            c.shape in ("square", "round") for c in self.experiment.crystals.values()
        )
        return replace(variable, dtype=self.experiment.precision, units=units, compress=not dense)


class SimulateChannels(_Exposing):
    """`channels.zarr`: the expected photons of each energy channel, if `keep_channels` is set."""

    variables: ClassVar = variables.CHANNELS
    needs_xarray: ClassVar = False
    draw = lazily("wavemake.diffraction.plots:draw_channels")
    key_numbers = lazily("wavemake.diffraction.key_numbers:of_channels")

    def plan(self) -> Plan:
        instrument = Instrument(self.experiment)
        sizes, known, attrs = self._common_plan(instrument)
        image = self._expected(self.variables["image"])
        images = max(_SHARD_BYTES // (math.prod(instrument.detector.shape) * np.dtype(image.dtype).itemsize), 1)
        split = {"shot": max(min(images // sizes["energy"], sizes["shot"] // _LEAST_SHARDS), 1), "energy": images}
        return Plan(sizes, {**self.variables, "image": image}, split, known, attrs)

    def compute(self, shard: Shard) -> Values:
        return {"image": shard.prepared.channels(shard.indices("shot"), shard.indices("energy"))}


class Recording(Parameters):
    """What is kept of the expected photons."""

    noise: Noise | None = None
    """Without it, the expected photons themselves are stored. `{}` gives Poisson counts."""
    images: bool = True
    """Store each shot's image."""
    powder: bool = False
    """Store the sum of all shots."""
    spots: bool = True
    """Store the list of spots."""
    least_spot_photons: NonNegative = 0.1
    """Weaker spots are not listed."""
    solid_angle: bool = False
    """Store each pixel's solid angle."""


class SimulateImage(_Exposing, Recording):
    """`image.zarr`: each shot summed over the channels, with its truth."""

    variables: ClassVar = variables.IMAGES
    needs_xarray: ClassVar = False
    draw = lazily("wavemake.diffraction.plots:draw_image")
    key_numbers = lazily("wavemake.diffraction.key_numbers:of_image")

    def plan(self) -> Plan:
        experiment, instrument = self.experiment, Instrument(self.experiment)
        sizes, known, attrs = self._common_plan(instrument)
        image = self._expected(self.variables["image"])
        if self.noise:
            whole = self.noise.recorded_dtype == "int32"
            image = replace(image, dtype="int32" if whole else image.dtype, units=self.noise.units, compress=whole)
        wanted = {"image": image} if self.images else {}
        if self.powder:
            wanted["powder"] = replace(self.variables["powder"], units=image.units, compress=False)
        if self.solid_angle:
            known["solid_angle"] = instrument.detector.solid_angle_sr().astype(np.float32)
        if series := experiment.rotation:
            known["phi"] = series.start_deg + series.step_deg * known["shot"]
        if names := [name for name, crystal in experiment.crystals.items() for _ in range(crystal.copies)]:
            known["crystal_name"] = names
            sizes |= {"crystal": len(names), "abc": 3, "spot": None}
            wanted |= variables.CRYSTAL_TRUTH | (variables.SPOTS if self.spots else {})
        wanted |= variables.SHOT_TRUTH | {name: self.variables[name] for name in known}
        most = _SHARD_BYTES // (4 * math.prod(instrument.detector.shape)) if self.images else _SHOTS_PER_POWDER_SHARD
        return Plan(sizes, wanted, {"shot": max(min(most, -(-experiment.shots // _LEAST_SHARDS)), 1)}, known, attrs)

    def compute(self, shard: Shard) -> Values:
        return shard.prepared.record(shard.indices("shot"), self)

    def finish(self, plan: Plan, summaries: Iterator[tuple[Region, Values]]) -> Mapping[str, ArrayLike]:
        return {"powder": sum(summary["shard_sum"] for _, summary in summaries)} if self.powder else {}


class SumChannels(SimulateImage):
    """`image.zarr` again, but summed from `channels.zarr`."""

    channels: InputPath

    def compute(self, shard: Shard) -> Values:
        store = Store(self.channels)
        _, energies, *pixels = store.array("image").shape
        step = max(_SHARD_BYTES // (4 * math.prod(pixels)), 1)

        def summed(shot: int) -> np.ndarray:
            parts = (store.read("image", (shot, slice(start, start + step))) for start in range(0, energies, step))
            return sum((part.sum(axis=0, dtype=np.float64) for part in parts), np.zeros(pixels))

        return shard.prepared.record(shard.indices("shot"), self, summed)
