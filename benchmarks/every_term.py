"""The diffraction model as a plain float64 loop over every term. It shares no arithmetic with the package.

It is the CPU baseline, and the tests hold the culled sum against it.
"""

import math
from typing import Any

import numba
import numpy as np

from wavemake.diffraction import Beam, Crystal
from wavemake.geometry import Detector

_SHAPES = ["gauss", "gauss_argchk", "tophat", "round", "square"]


def every_term(
    detector: Detector,
    beam: Beam,
    crystal: Crystal,
    box: np.ndarray,
    hkl_min: Any,
    oversample: int,
    default_F: float = 0,
) -> np.ndarray:
    """`box` is (channel, h, k, l)."""
    used = beam.channel >= 0
    along = np.broadcast_to(beam.direction, (used.size, 3))[used]
    along = along / np.linalg.norm(along, axis=1, keepdims=True)
    magnetic = np.cross(beam.polarisation_axis, along)
    magnetic /= np.linalg.norm(magnetic, axis=1, keepdims=True)
    sources = np.column_stack([along, np.cross(along, magnetic), magnetic, beam.wavelength_A[used], beam.weight[used]])
    sensor = detector.sensor
    image = np.zeros(detector.shape)
    image[detector.selected] = _sum(
        np.argwhere(detector.selected),
        np.stack([detector.origin_mm, detector.fast_step_mm, detector.slow_step_mm, detector.normal], axis=1),
        detector.pixel_area_mm2 * detector.distance_mm,
        (sensor.layers, sensor.thickness_mm / sensor.layers, sensor.attenuation_mm) if sensor else (1, 0.0, 0.0),
        oversample,
        sources,
        beam.channel[used],
        math.nan if beam.polarisation is None else float(beam.polarisation),
        crystal.domain_cells_A,
        (_SHAPES.index(crystal.shape), *crystal.cells, crystal.fudge),
        np.asarray(box, float),
        (*map(int, hkl_min), float(default_F)),
    )
    terms = oversample**2 * len(crystal.domain_cells_A)
    return image * 7.94079248018965e-30 * beam.fluence_per_m2 * crystal.spot_scale / terms


@numba.njit(inline="always")
def _grating(cells: float, offset: float) -> float:
    return cells if offset == 0 else math.sin(math.pi * cells * offset) / math.sin(math.pi * offset)


@numba.njit(inline="always")
def _lattice(crystal: Any, dh: float, dk: float, dl: float) -> float:
    shape, na, nb, nc, fudge = crystal
    if shape == 4:
        return _grating(na, dh) * _grating(nb, dk) * _grating(nc, dl)
    volume, rho2 = na * nb * nc, fudge * ((na * dh) ** 2 + (nb * dk) ** 2 + (nc * dl) ** 2)
    if shape == 3:
        z = math.pi * math.sqrt(rho2)
        return 0.723601254558268 * volume * (3 * (math.sin(z) - z * math.cos(z)) / z**3 if z > 1e-2 else 1 - z * z / 10)
    if shape == 2:
        return volume if rho2 < 0.3969 else 0.0
    # Past 350 the square is 0 in float64 anyway, and an exponential that underflows is slow.
    return volume * math.exp(-rho2 / 0.63) if rho2 / 0.63 < (35 if shape == 1 else 350) else 0.0


@numba.njit(error_model="numpy")
def _sum(
    pixels: Any,
    panels: Any,
    area_distance: Any,
    sensor: Any,
    m: int,
    sources: Any,
    channels: Any,
    kahn: float,
    domains: Any,
    crystal: Any,
    box: Any,
    lookup: Any,
) -> np.ndarray:
    layers, layer_mm, attenuation = sensor
    h_min, k_min, l_min, default = lookup
    totals = np.zeros(len(pixels))
    for index, (panel, y, x) in enumerate(pixels):
        origin, fast, slow, normal = panels[panel]
        for j, i, t in np.ndindex(m, m, layers):
            r = origin + (x + (i + 0.5) / m) * fast + (y + (j + 0.5) / m) * slow + t * layer_mm * normal
            distance = math.sqrt((r * r).sum())
            ux, uy, uz = r / distance
            weight = area_distance[panel] / distance**3
            if attenuation:
                path = layer_mm / (attenuation * (ux * normal[0] + uy * normal[1] + uz * normal[2]))
                weight *= math.exp(-t * path) - math.exp(-(t + 1) * path)
            for source in range(len(sources)):
                kx, ky, kz, ex, ey, ez, bx, by, bz, wavelength, share = sources[source]
                qx, qy, qz = (ux - kx) / wavelength, (uy - ky) / wavelength, (uz - kz) / wavelength
                across = (ux * ex + uy * ey + uz * ez) ** 2 - (ux * bx + uy * by + uz * bz) ** 2
                polarisation = (
                    1.0 if math.isnan(kahn) else 0.5 * (1 + (ux * kx + uy * ky + uz * kz) ** 2 - kahn * across)
                )
                total = 0.0
                for d in range(len(domains)):
                    h = domains[d, 0, 0] * qx + domains[d, 0, 1] * qy + domains[d, 0, 2] * qz
                    k = domains[d, 1, 0] * qx + domains[d, 1, 1] * qy + domains[d, 1, 2] * qz
                    l = domains[d, 2, 0] * qx + domains[d, 2, 1] * qy + domains[d, 2, 2] * qz
                    h0, k0, l0 = np.ceil(h - 0.5), np.ceil(k - 0.5), np.ceil(l - 0.5)
                    a, b, c = int(h0) - h_min, int(k0) - k_min, int(l0) - l_min
                    inside = 0 <= a < box.shape[1] and 0 <= b < box.shape[2] and 0 <= c < box.shape[3]
                    amplitude = box[channels[source], a, b, c] if inside else default
                    total += (amplitude * _lattice(crystal, h - h0, k - k0, l - l0)) ** 2
                totals[index] += share * weight * polarisation * total
    return totals
