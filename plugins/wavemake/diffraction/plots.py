"""The assembled detector with resolution rings, the spectrum, and a radial profile."""

import math

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from wavemake.geometry.assembly import Assembled, assemble
from wavemake.geometry.detector import EV_ANGSTROM, Detector
from wavemake.geometry.stored import geometry_from_store

_RINGS_A = np.array(
    [200, 100, 50, 30, 20, 15, 10, 8, 6, 5, 4, 3.5, 3, 2.5, 2.2, 2, 1.8, 1.6, 1.4, 1.2, 1, 0.8, 0.6, 0.5]
)


def draw_image(figure: Figure, result: xr.Dataset) -> None:
    """The powder sum if there is one, else the first hit."""
    detector = geometry_from_store(lambda name: result[name].values, result.attrs).select(
        mask=result["selected"].values
    )
    shot = int(result["is_hit"].values.argmax())
    if "powder" in result:
        shown, title = result["powder"], f"Sum of {result.sizes['shot']} shots"
    else:
        shown, title = result["image"].isel(shot=shot), f"Shot {shot} of {result.sizes['shot']}"
    values, units = shown.values, shown.attrs["units"]
    energy, weight = result["energy"].values, result["spectrum"].isel(shot=shot).values
    wavelength = EV_ANGSTROM / float(energy @ weight)

    figure.set_size_inches(13, 7.6)
    axes = figure.subplot_mosaic([["image", "spectrum"], ["image", "profile"]], width_ratios=(2.1, 1))
    picture = assemble(detector, values, most_pixels=600, combine="max")
    _draw_detector(figure, axes["image"], picture, units)
    _draw_rings(axes["image"], picture, wavelength)
    axes["image"].set_title(title)
    axes["spectrum"].vlines(energy, 0, weight, linewidth=2 if energy.size < 60 else 1.2)
    axes["spectrum"].set(title=f"Spectrum of shot {shot}", xlabel="energy (eV)", ylabel="share of the photons", ylim=0)
    axes["spectrum"].ticklabel_format(axis="x", useOffset=False)
    axes["profile"].plot(*_radial_profile(detector, values, wavelength, result.attrs["beam_direction"]), linewidth=1)
    axes["profile"].set(title="Radial profile", xlabel="1/d (1/Å)", ylabel=f"mean {units} per pixel")
    axes["profile"].set_yscale("log" if np.ptp(values) and values.min() >= 0 else "linear")


def _draw_detector(figure: Figure, axes: Axes, picture: Assembled, units: str) -> None:
    low, typical, high = np.nanpercentile(picture.image, [1, 50, 99.97])
    high = high if high > low else max(np.nanmax(picture.image), low + 1)
    # Linear through the background and logarithmic above it, so that weak and strong spots both show.
    norm = SymLogNorm(max(3 * abs(typical), high / 1000), vmin=low, vmax=high)
    half = (picture.x_mm[1] - picture.x_mm[0]) / 2 if picture.x_mm.size > 1 else 0.5
    extent = picture.x_mm[0] - half, picture.x_mm[-1] + half, picture.y_mm[0] - half, picture.y_mm[-1] + half
    image = axes.imshow(picture.image, "inferno", norm, origin="lower", extent=extent, interpolation="nearest")
    measure = "mm" if picture.is_flat else "mm of arc"
    axes.set(facecolor="0.3", xlabel=f"x ({measure}), seen from the sample", ylabel=f"y ({measure})")
    figure.colorbar(image, ax=axes, label=f"{units} (brightest pixel of each dot)", shrink=0.8, extend="max")


def _draw_rings(axes: Axes, picture: Assembled, wavelength_A: float) -> None:
    corner = max(((x, y) for x in picture.x_mm[[0, -1]] for y in picture.y_mm[[0, -1]]), key=lambda p: math.hypot(*p))
    furthest, last = math.hypot(*corner), 0.0
    for resolution in _RINGS_A[wavelength_A / 2 < _RINGS_A]:
        radius = picture.radius_mm(2 * math.asin(wavelength_A / 2 / resolution))
        if last + furthest / 6.5 < radius < 0.92 * furthest:
            last = radius
            axes.add_patch(Circle((0, 0), radius, fill=False, color="cyan", linewidth=0.6, alpha=0.6))
            x, y = np.multiply(corner, radius / furthest)
            axes.text(x, y, f"{resolution:g} Å", color="cyan", fontsize=9, clip_on=True)


def _radial_profile(
    detector: Detector, values: np.ndarray, wavelength_A: float, beam: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    lengths = []
    for panel in range(len(detector.panels)):
        centres = detector.centres_mm(panel)[detector.selected[panel]]
        lengths.append(np.sqrt(np.abs(2 - 2 * centres @ beam / np.linalg.norm(centres, axis=1))) / wavelength_A)
    inverse_d = np.concatenate(lengths)
    counts, edges = np.histogram(inverse_d, 200)
    sums, _ = np.histogram(inverse_d, 200, weights=values[detector.selected].astype(float))
    return ((edges[1:] + edges[:-1]) / 2)[counts > 0], sums[counts > 0] / counts[counts > 0]
