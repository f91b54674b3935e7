"""The beam and crystals of each shot of a data set, as a function of the seed and the shot's index."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wavemake.core.errors import InputError, about
from wavemake.diffraction.beam import Beam
from wavemake.diffraction.crystal import Crystal, cell_vectors, rotation
from wavemake.diffraction.instrument import Instrument
from wavemake.diffraction.parameters import CrystalDescription, Experiment
from wavemake.diffraction.sampling import mosaic_domains, oversample_for
from wavemake.diffraction.spectra import SaseSpectra
from wavemake.diffraction.streams import Stream, generator_for
from wavemake.geometry.detector import EV_ANGSTROM
from wavemake.geometry.dials import read_expt_cells

_MOST_ORIENTATIONS = 2_000_000


@dataclass(frozen=True)
class Shot:
    beam: Beam
    weight: np.ndarray
    is_hit: bool
    crystals: list[tuple[str, Crystal]]
    """Each with the name of its kind. A blank shot has them too, but out of the beam."""


class Shots:
    """`cells` has each kind of crystal's a, b, c, α, β, γ."""

    def __init__(self, experiment: Experiment, instrument: Instrument, cells: Mapping[str, Any]) -> None:
        self._experiment, self._instrument = experiment, instrument
        spike = experiment.beam.spectrum.sase_spike_eV
        self._sase = SaseSpectra(instrument.energy_eV, instrument.weight, spike) if spike else None
        self._kinds = {}
        for name, description in experiment.crystals.items():
            with about(f"crystals.{name}", joiner="."):
                self._kinds[name] = _Kind(description, cell_vectors(*cells[name]), experiment, instrument)

    def __getitem__(self, index: int) -> Shot:
        experiment, seed = self._experiment, self._experiment.seed
        weight, fluence = self._instrument.weight, experiment.beam.fluence_per_m2
        if self._sase:
            weight = self._sase.draw(generator_for(seed, Stream.SPECTRUM, index))
        if variance := experiment.beam.fluence_spread**2:
            fluence *= generator_for(seed, Stream.FLUENCE, index).gamma(1 / variance, variance)
        is_hit = experiment.hit_rate == 1 or generator_for(seed, Stream.HIT, index).random() < experiment.hit_rate
        crystals: list[tuple[str, Crystal]] = []
        for name, kind in self._kinds.items():
            for copy in range(kind.description.copies):
                mounted = 0 if experiment.rotation else index
                random = generator_for(seed, Stream.CRYSTALS + len(crystals), mounted)
                crystals.append((name, kind.draw(random, mounted * kind.description.copies + copy, index)))
        return Shot(self._instrument.beam(weight, fluence), weight, is_hit, crystals)


class _Kind:
    def __init__(
        self, description: CrystalDescription, cell: np.ndarray, experiment: Experiment, instrument: Instrument
    ) -> None:
        self.description, self._cell, self._series = description, cell, experiment.rotation
        self._listed = _listed_cells(description, cell)
        mosaic = description.mosaic
        self._mosaic = mosaic_domains(mosaic.spread_deg, mosaic.domains) if mosaic and mosaic.spread_deg else None
        block_um3 = 1e-12 * abs(np.linalg.det(cell)) * math.prod(description.cells_abc)
        self._blocks = description.volume_um3 / block_um3 if description.volume_um3 else description.spot_scale or 1
        block_A = float((np.linalg.norm(cell, axis=1) * description.cells_abc).max())
        self._samples = 1
        if self._series:
            # Two angles for each fringe that the outermost reflections turn through
            fringes = math.radians(self._series.step_deg) * instrument.seen_per_A * block_A
            per_fringe = (12 if description.shape == "tophat" else 2) * math.sqrt(description.fudge)
            self._samples = self._series.samples or math.ceil(per_fringe * fringes)
            if self._samples * (mosaic.domains if mosaic else 1) > _MOST_ORIENTATIONS:
                raise InputError(
                    f"{self._samples} angles in a shot, times the mosaic domains, are more than the limit of "
                    f"{_MOST_ORIENTATIONS}; make rotation.step_deg smaller"
                )
        for number in range(1 if self._listed is None else len(self._listed)):
            example = self.draw(np.random.default_rng(0), number, 0)
            oversample_for(
                example, instrument.detector, EV_ANGSTROM / instrument.energy_eV.max(), experiment.oversample
            )

    def draw(self, random: np.random.Generator, number: int, shot: int) -> Crystal:
        description, series = self.description, self._series
        *quaternion, size = random.standard_normal(5).tolist()
        if self._listed is None:
            cell = self._cell @ _quaternion_matrix(*quaternion)
        else:
            cell = self._listed[number % len(self._listed)]
        turning: dict[str, Any] = {}
        if series:
            angles = series.start_deg + series.step_deg * (shot + (np.arange(self._samples) + 0.5) / self._samples)
            turning = {
                "spindle_axis": series.axis,
                "phi_deg": angles,
                "mosaic_in_lab_frame": series.mosaic_in_lab_frame,
            }
        return Crystal(
            cell,
            description.cells_abc,
            shape=description.shape,
            mosaic=self._mosaic,
            spot_scale=self._blocks * math.exp(3 * description.size_spread * size),
            fudge=description.fudge,
            **turning,
        )


def _listed_cells(description: CrystalDescription, cell: np.ndarray) -> np.ndarray | None:
    if description.orientations_file:
        with about("orientations_file"):
            listed = read_expt_cells(description.orientations_file)
    elif description.orientations:
        with about("orientations"):
            listed = np.array(
                [
                    turn.cell_vectors_A or cell @ rotation(turn.axis, turn.angle_deg).T
                    for turn in description.orientations
                ]
            )
    else:
        return None
    # Amplitudes belong to the structure's own axes, so another cell or setting would put them on the wrong spots.
    edges = np.linalg.norm(cell, axis=1)
    misfit = np.abs((listed @ listed.mT - cell @ cell.T) / np.outer(edges, edges)).max(axis=(1, 2))
    if (faulty := (misfit > 0.2) | (np.linalg.det(listed) <= 0)).any():
        raise InputError(
            f"{'orientations_file' if description.orientations_file else 'orientations'}: the cell vectors "
            f"{listed[faulty.argmax()].round(2).tolist()} are not a right-handed setting of the structure's cell, "
            f"whose edges are {edges.round(2).tolist()}"
        )
    return listed


def _quaternion_matrix(w: float, x: float, y: float, z: float) -> np.ndarray:
    """Four normal deviates give a uniformly random rotation."""
    rows = [
        [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z],
    ]
    return np.array(rows) / (w * w + x * x + y * y + z * z)
