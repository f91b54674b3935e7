"""A worker's view of a data set: everything loaded, and ready to expose any shot."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from wavemake.core.device import (
    Array,
    Device,
    array_module,
    copy_to_host,
    finish_queued_work,
    host_buffer,
    lanes,
    to_device,
    to_host,
)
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
        noise, shape, turns = recording.noise, self._instrument.detector.shape, lanes(self._device)
        dtype = "int32" if noise and noise.recorded_dtype == "int32" else self._experiment.precision
        images = host_buffer((len(indices), *shape), dtype, self._device) if recording.images else None
        least = recording.least_spot_photons if recording.spots else None
        shots, lists = list[Shot](), list[dict[str, np.ndarray]]()
        totals = defaultdict[int, Array](lambda: self._xp.zeros(shape))
        in_progress: dict[int, tuple[Array, list[Spots | None]]] = {}
        for row in range(len(indices) + len(turns)):
            lane, done = row % len(turns), row - len(turns)
            with turns[lane]:  # fetching its last shot waits, while the other lanes keep the GPU busy
                if done >= 0:
                    image, spots = in_progress.pop(done)
                    lists += _fetched(spots, indices[done])
                    if images is not None:
                        copy_to_host(image, images[done])
                if row < len(indices):
                    shots.append(shot := self._shots[indices[row]])
                    exposure, spots = self._expose(shot, shot.beam, least)
                    if expected:
                        exposure.photons[...] = to_device(expected(indices[row]), self._device)
                    image = exposure.record(noise, self._experiment.seed, indices[row]) if noise else exposure.photons
                    in_progress[row] = image, spots
                    if recording.powder:
                        totals[lane] += image
        values = _truth(shots) | {
            name: np.concatenate([[], *(part[name.removeprefix("spot_")] for part in lists)]).astype(variable.dtype)
            for name, variable in variables.SPOTS.items()
        }
        if recording.powder:
            finish_queued_work(self._device)
            values["shard_sum"] = to_host(sum(totals.values()))
        return values if images is None else values | {"image": images}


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


def _fetched(by_crystal: list[Spots | None], shot: int) -> Iterator[dict[str, np.ndarray]]:
    for crystal, spots in enumerate(by_crystal):
        if spots is not None:
            columns = spots.fetch()
            yield columns | {"shot": np.full(len(columns["h"]), shot), "crystal": np.full(len(columns["h"]), crystal)}
