"""One shot's beam and crystal in the form that kernels read."""

import math
from typing import Literal, NamedTuple

import numpy as np

from wavemake.core.errors import InputError
from wavemake.diffraction.beam import Beam
from wavemake.diffraction.crystal import Crystal
from wavemake.diffraction.kernels import bragg
from wavemake.diffraction.kernels.culling import Envelope
from wavemake.diffraction.kernels.optics import Sources, Vector
from wavemake.diffraction.kernels.shot import arrange_domains, arrange_sources, even_spacing
from wavemake.diffraction.sampling import oversample_for
from wavemake.geometry.detector import Detector

ELECTRON_RADIUS_SQUARED_M2 = 7.94079248018965e-30
_GAUSS_DECAY = 2 / 0.63 / math.log(2)
_TOPHAT_REACH = 0.3969
# A Gaussian term is dropped below 2^-this of its value on the lattice point: 1e-8, or 4e-31 in float64.
_DROPPED_BEYOND = {4: 8 * math.log2(10), 8: 70 / math.log(2)}


class Illumination(NamedTuple):
    sources: Sources
    direction: Vector
    divergence: float
    lowest: float
    highest: float


def illuminate(beam: Beam, dtype: np.dtype, channels: int = 0) -> Illumination | None:
    """The sources that contribute, if any. `channels` is the number of structure-factor sets, if there are any."""
    if beam.direction.ndim == 1:
        order = beam.wavelength_A.argsort()[::-1]
    else:
        order = np.lexsort((-beam.wavelength_A, *beam.direction.T))
    rays, starts, wavenumber, weight, channel, direction, bounds, last_channel = arrange_sources(
        order.copy(),
        beam.direction.ravel(),
        beam.wavelength_A,
        beam.weight,
        beam.channel,
        beam.polarisation_axis,
        channels,
    )
    divergence, least_sine, lowest, highest = bounds
    if not weight.size:
        return None
    if math.isnan(divergence):
        raise InputError("direction: a vector has no length")
    if beam.polarisation is not None and least_sine < 1e-6:
        raise InputError(
            "polarisation_axis: lies along the beam; supply the direction of the electric field, across it"
        )
    if last_channel >= channels > 1:
        raise InputError(f"the beam uses channel {last_channel}, but the structure factors have {channels} channels")
    kahn = math.nan if beam.polarisation is None else float(beam.polarisation)
    step = int(channels > 1)
    spacing = even_spacing(starts, wavenumber, channel, step)
    sources = Sources(rays, starts.size - 1, starts, wavenumber, weight.astype(dtype), channel, kahn, spacing, step)
    return Illumination(sources, direction, divergence, lowest, highest)


def arrange_lattice(
    crystal: Crystal,
    light: Illumination,
    detector: Detector,
    fluence_per_m2: float,
    oversample: int | Literal["auto"],
    dmin_A: float,
    tricubic: bool,
) -> tuple[bragg.Lattice, Envelope | None]:
    """The lattice and, if its spots have a finite reach, the bounds by which pixels are culled."""
    side = oversample_for(crystal, detector, 1 / light.highest, oversample)
    a, b, c = crystal.cells.tolist()
    domains, numbers, width, tilt, defect = arrange_domains(
        crystal.cell_vectors_A.ravel(),
        crystal.turns.ravel(),
        crystal.mean_cell_A.ravel(),
        crystal.cells,
        light.direction,
    )
    if defect > 1e-4:
        raise InputError("mosaic: expected rotation matrices")
    count = domains.size // 9
    options = [1 if chosen else None for chosen in (crystal.shape == "square", crystal.shape == "round", tricubic)]
    decay, reach = _GAUSS_DECAY, _DROPPED_BEYOND[light.sources.weight.itemsize] / _GAUSS_DECAY
    if crystal.shape == "tophat":
        decay, reach = 0.0, _TOPHAT_REACH
    scale = ELECTRON_RADIUS_SQUARED_M2 * fluence_per_m2 * crystal.spot_scale / (side**2 * count)
    if crystal.shape != "square":
        scale *= (a * b * c) ** 2
    real, (square, sphere, cubic) = light.sources.weight.dtype.type, options
    cells = (a, b, c), (real(a), real(b), real(c))
    spot = crystal.fudge, decay, reach
    lattice = bragg.Lattice(domains, count, square, sphere, cubic, *cells, *spot, float(dmin_A), side, scale)
    if any(options):
        return lattice, None
    radius = width * math.sqrt(reach / crystal.fudge) * 1.000001
    return lattice, Envelope(numbers, radius, tilt, light.divergence, light.lowest, light.highest)
