"""A worker's view of a data set: everything loaded, and ready to expose any shot."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from wavemake.core.device import Device, array_module, finish_queued_work, lanes, to_device, to_host
from wavemake.core.store.reader import Store
from wavemake.diffraction import variables
from wavemake.diffraction.beam import Beam
from wavemake.diffraction.exposure import Exposure, Spots
from wavemake.diffraction.instrument import Instrument
from wavemake.diffraction.parameters import Experiment
from wavemake.diffraction.shots import Shot, Shots
from wavemake.diffraction.structure_factors import StructureFactors
from wavemake.diffraction.structures import with_absences
from wavemake.diffraction.tasks import Recording

_PENDING_SPOT_BYTES = 2**28


class DataSet:
    def __init__(self, experiment: Experiment, amplitudes: Mapping[str, Path], device: Device) -> None:
        self._experiment, self._device, self._xp = experiment, device, array_module(device)
        self._instrument = Instrument(experiment)
        stores = {name: Store(path) for name, path in amplitudes.items()}
        self._shots = Shots(experiment, self._instrument, {name: store.attrs["cell"] for name, store in stores.items()})
        self._factors = {}
        for name, store in stores.items():
            crystal = experiment.crystals[name]
            hkl, amplitude = np.stack([store.read(index) for index in "hkl"], axis=1), store.read("amplitude")
            if crystal.default_F:
                lattice = store.attrs["cell"], store.attrs["space_group"]
                hkl, amplitude = with_absences(hkl, amplitude, *lattice, self._instrument.seen_per_A)
            self._factors[name] = StructureFactors(hkl, amplitude, default_F=crystal.default_F, lookup=crystal.lookup)

    def _expose(self, shot: Shot, beam: Beam, spots_above: float | None = None) -> tuple[Exposure, list[Spots | None]]:
        experiment, exposure = self._experiment, self._blank()
        spots = [
            exposure.add_crystal(
                beam,
                crystal,
                self._factors[name],
                experiment.oversample,
                experiment.dmin_A or 0,
                spots_above=spots_above,
            )
            for name, crystal in (shot.crystals if shot.is_hit else ())
        ]
        if self._instrument.backgrounds and beam is shot.beam and not experiment.beam.spectrum.sase_spike_eV:
            exposure.add(self._usual_background, beam.fluence_per_m2 / experiment.beam.fluence_per_m2)
        else:
            self._add_backgrounds(exposure, beam)
        return exposure, spots

    def _blank(self) -> Exposure:
        experiment = self._experiment
        return Exposure(self._instrument.detector, self._device, experiment.precision, experiment.detector.point_pixel)

    def _add_backgrounds(self, exposure: Exposure, beam: Beam) -> None:
        for background in self._instrument.backgrounds:
            exposure.add_background(beam, background, self._experiment.oversample)

    @cached_property
    def _usual_background(self) -> Exposure:
        """While the spectrum stays the same, shots differ in it only by their fluence."""
        exposure = self._blank()
        self._add_backgrounds(
            exposure, self._instrument.beam(self._instrument.weight, self._experiment.beam.fluence_per_m2)
        )
        finish_queued_work(self._device)
        return exposure

    def channels(self, shots: range, channels: range) -> np.ndarray:
        images = self._xp.empty(
            (len(shots), len(channels), *self._instrument.detector.shape), self._experiment.precision
        )
        for row, index in enumerate(shots):
            shot = self._shots[index]
            for column, channel in enumerate(channels):
                images[row, column] = self._expose(shot, shot.beam.only_channel(channel))[0].photons
        return to_host(images)

    def record(
        self, indices: range, recording: Recording, expected: Callable[[int], np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        """Images and truth. `expected` gives a shot's photons, if they were computed before."""
        shots, lists, shape = list[Shot](), _SpotLists(self._device), self._instrument.detector.shape
        noise, turns = recording.noise, lanes(self._device)
        dtype = "int32" if noise and noise.recorded_dtype == "int32" else self._experiment.precision
        least = recording.least_spot_photons if recording.spots else None
        images = self._xp.empty((len(indices) * recording.images, *shape), dtype)
        totals = self._xp.zeros((len(turns) * recording.powder, *shape))
        finish_queued_work(self._device)
        for row, index in enumerate(indices):
            shots.append(shot := self._shots[index])
            with turns[row % len(turns)]:
                exposure, spots = self._expose(shot, shot.beam, least)
                if expected:
                    exposure.photons[...] = to_device(expected(index), self._device)
                image = exposure.record(noise, self._experiment.seed, index) if noise else exposure.photons
                if recording.powder:
                    totals[row % len(turns)] += image
                if recording.images:
                    images[row] = image
            lists.add(index, spots)
        finish_queued_work(self._device)
        values = {"image": to_host(images)} if recording.images else {}
        if recording.powder:
            values["shard_sum"] = to_host(totals.sum(axis=0))
        return values | _truth(shots) | lists.columns()


def _truth(shots: list[Shot]) -> dict[str, np.ndarray]:
    hits = np.array([shot.is_hit for shot in shots])
    cells = np.array([[crystal.mean_cell_A for _, crystal in shot.crystals] for shot in shots], float)
    blocks = np.array([[crystal.spot_scale for _, crystal in shot.crystals] for shot in shots], float)
    cells[~hits], blocks[~hits] = np.nan, 0
    return {
        "spectrum": np.array([shot.weight for shot in shots], np.float32),
        "fluence": np.array([shot.beam.fluence_per_m2 for shot in shots]),
        "is_hit": hits,
        "cell_vectors": cells,
        "spot_scale": blocks,
    }


class _SpotLists:
    """Fetching a list waits for the GPU, so lists are left there until they take up much memory."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._pending: list[tuple[int, int, Spots]] = []
        self._fetched: list[dict[str, np.ndarray]] = []

    def add(self, shot: int, by_crystal: list[Spots | None]) -> None:
        self._pending += [(shot, crystal, spots) for crystal, spots in enumerate(by_crystal) if spots is not None]
        if sum(spots.rows.nbytes for *_, spots in self._pending) > _PENDING_SPOT_BYTES:
            self._fetch()

    def _fetch(self) -> None:
        finish_queued_work(self._device)
        for shot, crystal, spots in self._pending:
            columns = spots.fetch()
            count = len(columns["h"])
            self._fetched.append(columns | {"shot": np.full(count, shot), "crystal": np.full(count, crystal)})
        self._pending = []

    def columns(self) -> dict[str, np.ndarray]:
        self._fetch()
        return {
            name: np.concatenate([[], *(part[name.removeprefix("spot_")] for part in self._fetched)]).astype(
                variable.dtype
            )
            for name, variable in variables.SPOTS.items()
        }
