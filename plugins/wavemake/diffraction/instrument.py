"""The parts of an experiment that are the same in every shot, read and checked. Errors name their field."""

import math
from dataclasses import replace

import gemmi
import numpy as np

from wavemake.core.errors import InputError, about, reading
from wavemake.core.text import read_curve
from wavemake.diffraction import water
from wavemake.diffraction.background import Background
from wavemake.diffraction.beam import ALONG_MINUS_Z, Beam
from wavemake.diffraction.parameters import BackgroundDescription, DetectorDescription, Experiment
from wavemake.diffraction.sampling import divergent_directions
from wavemake.diffraction.spectra import build_spectrum
from wavemake.geometry.detector import EV_ANGSTROM, Detector, Sensor
from wavemake.geometry.dials import read_expt_beam

_AVOGADRO = 6.02214179e23
_ELECTRON_RADIUS_MM = 2.8179403e-12
_SILICON_ATOMS_PER_MM3 = 4.994e19


class Instrument:
    def __init__(self, experiment: Experiment) -> None:
        beam = experiment.beam
        with about("beam.spectrum", joiner="."):
            self.energy_eV, self.weight = build_spectrum(beam.spectrum)
        self.direction = np.array(ALONG_MINUS_Z)
        polarisation, axis = 1.0, np.array([1.0, 0.0, 0.0])
        if beam.spectrum.expt:
            stated = read_expt_beam(beam.spectrum.expt)
            self.direction, polarisation, axis = stated.direction, stated.polarisation, stated.polarisation_axis
        if beam.polarisation is not None:
            polarisation = beam.polarisation  # type: ignore[assignment]
        self._polarisation = None if beam.polarisation == "ignore" else polarisation
        self._axis = axis if beam.polarisation_axis is None else np.array(beam.polarisation_axis)
        across = np.linalg.norm(np.cross(self._axis, self.direction))
        if self._polarisation is not None and across <= 1e-3 * np.linalg.norm(self._axis):
            raise InputError(
                "beam.polarisation_axis: lies along the beam; supply the direction of the electric field, across it"
            )
        self._rays = self.direction
        if beam.divergence:
            self._rays = divergent_directions(beam.divergence.fwhm_mrad, beam.divergence.rays, centre=self.direction)
        self.divergence = float(np.linalg.norm(np.atleast_2d(self._rays) - self.direction, axis=1).max())

        with about("detector", joiner="."):
            self.detector = _build_detector(experiment.detector, float(self.energy_eV @ self.weight))
        self.backgrounds = []
        for name, description in experiment.background.items():
            with about(f"background.{name}", joiner="."):
                self.backgrounds.append(_build_background(description))
                wavenumbers = self.energy_eV / EV_ANGSTROM
                self.backgrounds[-1].check_covers(self.detector, self.direction, self.divergence, wavenumbers)

    @property
    def seen_per_A(self) -> float:
        return longest_scattering_vector(self.detector, self.energy_eV, self.direction, self.divergence)

    def beam(self, weight: np.ndarray, fluence_per_m2: float) -> Beam:
        return Beam.from_spectrum(
            self.energy_eV,
            weight,
            direction=self._rays,
            fluence_per_m2=fluence_per_m2,
            polarisation=self._polarisation,
            polarisation_axis=self._axis,
        )


def longest_scattering_vector(
    detector: Detector, energy_eV: np.ndarray, direction: np.ndarray, divergence: float
) -> float:
    transfer = 2 * math.sin(detector.largest_scattering_angle(direction) / 2) + divergence
    return transfer * float(energy_eV.max()) / EV_ANGSTROM


def silicon_attenuation_mm(energy_eV: float) -> float:
    """By photoabsorption, which is what a sensor records."""
    cross_section = 2 * _ELECTRON_RADIUS_MM * (EV_ANGSTROM / energy_eV * 1e-7) * gemmi.cromer_liberman(14, energy_eV)[1]
    return 1 / (_SILICON_ATOMS_PER_MM3 * cross_section)


def _build_detector(description: DetectorDescription, mean_energy_eV: float) -> Detector:
    detector = description.build()
    if given := description.sensor:
        attenuation = given.attenuation_mm or silicon_attenuation_mm(mean_energy_eV)
        detector = replace(
            detector, sensor=Sensor(given.thickness_mm, attenuation, given.layers) if given.thickness_mm else None
        )
    if description.roi:
        with about("roi", joiner="."):
            detector = detector.select(slow=description.roi.slow, fast=description.roi.fast)
    if description.mask_file:
        with about("mask_file"), reading(description.mask_file, "a NumPy array"):
            detector = detector.select(mask=np.load(description.mask_file, mmap_mode="r"))
    return detector if description.pixels is None else detector.select(pixels=description.pixels)


def _build_background(description: BackgroundDescription) -> Background:
    molecules = description.molecules
    if molecules is None:
        grams = 1e-12 * (description.volume_um3 or 0) * (description.density_g_cm3 or water.DENSITY_G_CM3)
        molecules = _AVOGADRO * grams / (description.molar_mass_g_mol or water.MOLAR_MASS_G_MOL)
    options = {"extrapolate": description.extrapolate, "one_source": description.one_source}
    if description.file is None:
        return Background(*water.water_table(), molecules, **options)
    with about("file"):
        stol, amplitude = read_curve(description.file, 2)
        with about(description.file):
            return Background(stol, amplitude, molecules, **options)
