"""One shot, from objects to xarray."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from wavemake.core.device import Array, DeviceChoice, array_module, is_on_gpu, resolve_device, to_device, to_host
from wavemake.core.errors import InputError
from wavemake.diffraction.background import Background
from wavemake.diffraction.beam import Beam
from wavemake.diffraction.crystal import Crystal
from wavemake.diffraction.exposure import Exposure
from wavemake.diffraction.noise import Noise
from wavemake.diffraction.readout import read_image
from wavemake.diffraction.structure_factors import StructureFactors
from wavemake.geometry.detector import EV_ANGSTROM, Detector

_IMAGE = ("panel", "slow", "fast")


def simulate(
    detector: Detector,
    beam: Beam,
    crystals: Crystal | Sequence[Crystal] = (),
    structure_factors: StructureFactors | Sequence[StructureFactors] = (),
    *,
    background: Background | Sequence[Background] = (),
    oversample: int | Literal["auto"] = "auto",
    dmin_A: float = 0.0,
    point_pixel: bool = False,
    dtype: Any = "float32",
    device: DeviceChoice = "auto",
    keep_on_gpu: bool = False,
) -> xr.DataArray:
    """The expected photons in each pixel, (panel, slow, fast).

    Args:
        crystals: Their images add.
        structure_factors: One set for all crystals, or one for each.
        oversample: Sample points along each side of a pixel. `auto` takes enough for the spots, and 1 for backgrounds.
        dmin_A: Drop Bragg scattering beyond this resolution.
        point_pixel: Give photons per m² across the ray instead of per pixel.
        keep_on_gpu: Return CuPy data, without waiting for it.

    >>> from wavemake.geometry import Detector
    >>> image = simulate(
    ...     Detector.flat((64, 64), pixel_mm=0.2, distance_mm=100),
    ...     Beam.from_spectrum([9000, 9010], fluence_per_m2=1e24),
    ...     Crystal(np.diag([50, 60, 70]), cells=20, spot_scale=1e4),
    ...     StructureFactors([(0, 0, 0)], [0], default_F=100),
    ... )
    >>> image.shape, f"{float(image.sum()):.2g} {image.units}"
    ((1, 64, 64), '3.1e+05 photons')
    """
    exposure = Exposure(detector, resolve_device(device), dtype, point_pixel)
    for crystal, factors in paired(crystals, structure_factors):
        exposure.add_crystal(beam, crystal, factors, oversample, dmin_A)
    for matter in [background] if isinstance(background, Background) else background:
        exposure.add_background(beam, matter, oversample)
    photons = exposure.photons if keep_on_gpu else to_host(exposure.photons)
    return xr.DataArray(photons, {}, _IMAGE, "photons", {"units": "photons/m2" if point_pixel else "photons"})


def simulate_channels(
    detector: Detector,
    beam: Beam,
    *sample: Any,
    device: DeviceChoice = "auto",
    keep_on_gpu: bool = False,
    **options: Any,
) -> xr.DataArray:
    """As `simulate`, with an image for each channel along `energy` (eV). Their sum is `simulate`'s image."""
    beams = [beam.only_channel(channel) for channel in np.unique(beam.channel[beam.channel >= 0])]
    if not beams:
        raise InputError("channel: every source is skipped")
    where = resolve_device(device)
    images = [simulate(detector, one, *sample, device=where, keep_on_gpu=keep_on_gpu, **options) for one in beams]
    stack = array_module(where if keep_on_gpu else "cpu").stack([image.data for image in images])
    energy = [EV_ANGSTROM / one.as_one_source().wavelength_A[0] for one in beams]
    coordinates = {"energy": xr.Variable("energy", energy, {"units": "eV"})}
    return xr.DataArray(stack, coordinates, ("energy", *_IMAGE), "photons", images[0].attrs)


def list_spots(
    detector: Detector,
    beam: Beam,
    crystal: Crystal,
    structure_factors: StructureFactors,
    *,
    least_photons: float = 0.1,
    oversample: int | Literal["auto"] = "auto",
    dmin_A: float = 0.0,
    device: DeviceChoice = "auto",
) -> xr.Dataset:
    """Each reflection that gives the selected pixels more than `least_photons`, and where its centroid is."""
    exposure = Exposure(detector, resolve_device(device))
    spots = exposure.add_crystal(beam, crystal, structure_factors, oversample, dmin_A, spots_above=least_photons)
    if spots is None:
        raise InputError("weight: every source is dark or skipped")
    units = {"slow": "pixels", "fast": "pixels", "photons": "photons"}
    return xr.Dataset(
        {name: ("spot", column, {"units": units.get(name, "1")}) for name, column in spots.fetch().items()}
    )


def add_noise(
    photons: Array,
    noise: Noise | None = None,
    *,
    seed: int = 0,
    shot: int = 0,
    device: DeviceChoice = "auto",
    keep_on_gpu: bool = False,
) -> xr.DataArray:
    """What a detector records for the expected `photons`, (panel, slow, fast); by default, Poisson counts.

    The random numbers depend only on (seed, shot, pixel). CuPy input gives a CuPy result.
    """
    expected = photons.data if isinstance(photons, xr.DataArray) else photons
    if np.ndim(expected) != 3:
        raise InputError(f"photons: expected (panel, slow, fast), got shape {np.shape(expected)}")
    where, noise = resolve_device(device, expected), noise or Noise()
    stays = keep_on_gpu or is_on_gpu(expected)
    expected = to_device(expected, where, np.float64 if expected.dtype == np.float64 else np.float32)
    if not array_module(where).isfinite(expected).all():
        raise InputError("photons: holds NaN or infinity")
    values = read_image(expected, array_module(where).ones(expected.size, np.uint8), noise, seed, shot, where)
    return xr.DataArray(values if stays else to_host(values), dims=_IMAGE, name="counts", attrs={"units": noise.units})


def paired(
    crystals: Crystal | Sequence[Crystal], factors: StructureFactors | Sequence[StructureFactors]
) -> list[tuple[Crystal, StructureFactors]]:
    crystals = [crystals] if isinstance(crystals, Crystal) else crystals
    factors = [factors] * len(crystals) if isinstance(factors, StructureFactors) else factors
    if len(factors) != len(crystals):
        raise InputError(f"structure_factors: expected one set or {len(crystals)}, got {len(factors)}")
    return list(zip(crystals, factors, strict=True))
