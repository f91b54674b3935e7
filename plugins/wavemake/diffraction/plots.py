"""Quick looks at shots, their energy channels and structure factors."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle
from matplotlib.ticker import LogFormatter

from wavemake.core.excerpts import if_sampled, spread
from wavemake.diffraction.stored import Result, detector_of, inverse_d, miller_indices, read
from wavemake.geometry.assembly import Assembled, assemble
from wavemake.geometry.detector import EV_ANGSTROM, Detector, Panel

_RINGS_A = np.array(
    [200, 100, 50, 30, 20, 15, 10, 8, 6, 5, 4, 3.5, 3, 2.5, 2.2, 2, 1.8, 1.6, 1.4, 1.2, 1, 0.8, 0.6, 0.5]
)
_MOST_CHANNELS = 4


def draw_image(figure: Figure, result: Result, *context: Result) -> str:
    """The powder sum if there is one, else the first hit."""
    detector, is_hit = detector_of(result), read(result, "is_hit")
    shot, shots = int(is_hit.argmax()), is_hit.size
    name, title = (
        ("powder", f"Sum of {shots:,} shots") if "powder" in result else ("image", f"Shot {shot} of {shots:,}")
    )
    values, units = read(result, name, shot if name == "image" else ...), result[name].attrs["units"]
    energy, weight = read(result, "energy"), read(result, "spectrum", shot)
    wavelength = EV_ANGSTROM / float(energy @ weight)

    # Every diffraction job waits for this figure. A fixed layout draws once, and plain labels need no TeX parser.
    figure.set_layout_engine("none")
    figure.set_size_inches(13, 7.6)
    image, spectrum, profile = map(
        figure.add_axes, [(0.06, 0.07, 0.52, 0.88), (0.745, 0.58, 0.24, 0.37), (0.745, 0.07, 0.24, 0.37)]
    )
    picture = _picture(detector, values, 600)
    dots = _draw_detector(image, picture, _scale(picture.image))
    label = f"{units} (brightest pixel of each dot)"
    figure.colorbar(dots, figure.add_axes((0.595, 0.16, 0.018, 0.7)), label=label, extend="max", format="%g")
    _draw_rings(image, picture, wavelength)
    image.set_title(title)
    spectrum.vlines(energy, 0, weight, linewidth=2 if energy.size < 60 else 1.2)
    spectrum.set(title=f"Spectrum of shot {shot}", xlabel="energy (eV)", ylabel="share of the photons", ylim=0)
    spectrum.ticklabel_format(axis="x", useOffset=False)
    spectrum.locator_params("x", nbins=5)
    transfer, mean = _radial_profile(detector, values, result.attrs["beam_direction"])
    profile.plot(transfer / wavelength, mean, linewidth=1)
    profile.set(title="Radial profile", xlabel="1/d (1/Å)", ylabel=f"mean {units} per pixel")
    if 0 <= 20 * mean.min() < mean.max():
        profile.set_yscale("log")
        profile.yaxis.set(major_formatter="{x:g}", minor_formatter=LogFormatter())
    return (
        f"{title}, as seen from the sample, with rings of resolution. Colours are linear through the background and "
        f"logarithmic above it. Beside it are the spectrum of shot {shot} and the picture's radial profile."
    )


def draw_channels(figure: Figure, result: Result, *context: Result) -> str:
    detector, energy = detector_of(result), read(result, "energy")
    count = min(energy.size, _MOST_CHANNELS)
    channels = (2 * np.arange(count) + 1) * energy.size // (2 * count)
    pictures = [_picture(detector, read(result, "image", (0, int(channel))), 300) for channel in channels]
    scale = _scale(np.array([picture.image for picture in pictures]))
    figure.set_size_inches(3.6 * count + 1.6, 4.2)
    panels = figure.subplots(1, count, sharey=True, squeeze=False)[0]
    for axes, channel, picture in zip(panels, channels, pictures, strict=True):
        dots = _draw_detector(axes, picture, scale)
        axes.set_title(f"Channel {channel}: {energy[channel]:.1f} eV")
        axes.label_outer()
    figure.colorbar(dots, ax=panels, label=result["image"].attrs["units"], shrink=0.8, extend="max")
    return f"The expected photons of shot 0 in {count} of its {energy.size} energy channels, on one colour scale."


def draw_amplitudes(figure: Figure, result: Result, *context: Result) -> str:
    count, channels = result["amplitude"].shape
    some, h = spread(count), np.abs(read(result, "h"))
    figure.set_size_inches(12, 5.2)
    layer, falloff = figure.subplots(1, 2)
    nearest = h.min() if count else 0
    chosen = np.flatnonzero(h == nearest)
    if (values := read(result, "amplitude", (chosen, channels // 2))).any():
        places, values = miller_indices(result, chosen)[values > 0, 1:], values[values > 0]
        size = np.clip(260 / (np.ptp(places) + 1), 1, 12) ** 2
        scale = LogNorm(*np.percentile(values, [2, 100]) * [0.99, 1.01])
        figure.colorbar(layer.scatter(*places.T, size, values, norm=scale, linewidths=0), label="|F| (electrons)")
    layer.set(title=f"The layer |h| = {nearest}", xlabel="k", ylabel="l", aspect="equal")
    amplitude = read(result, "amplitude", (some, channels // 2)).astype(float)
    centres, intensity = _mean_by(inverse_d(result, some) ** 2, amplitude**2, 40)
    falloff.plot(centres, intensity, ".-")
    falloff.set(title="Fall-off with resolution" + if_sampled(count), xlabel="1/d² (1/Å²)", ylabel="mean |F|²")
    falloff.set_yscale("log" if intensity.any() else "linear")
    at = f" at {read(result, 'energy', channels // 2):.1f} eV" if "energy" in result else ""
    return f"Structure factor amplitudes{at}: one layer of the reciprocal lattice, and the mean intensity of shells."


def _picture(detector: Detector, values: np.ndarray, dots: int) -> Assembled:
    """Each dot shows its brightest pixel, so that no spot is lost."""
    coarse, brightest = _binned(detector, np.where(detector.selected, values, values.min()), np.maximum, 2 * dots)
    return assemble(coarse, brightest, most_pixels=dots, combine="max")


def _binned(detector: Detector, values: np.ndarray, combine: np.ufunc, side: int) -> tuple[Detector, np.ndarray]:
    """With pixels joined in squares, until about `side` are left on a side. Placing pixels is what takes the time."""
    step = math.ceil(math.sqrt(values.size) / side)
    if step == 1:
        return detector, values

    def join(pixels: np.ndarray, how: np.ufunc) -> np.ndarray:
        for axis in 1, 2:
            pixels = how.reduceat(pixels, range(0, pixels.shape[axis], step), axis)
        return pixels

    steps = step * detector.fast_step_mm, step * detector.slow_step_mm
    panels = map(Panel, detector.origin_mm, *steps, map(tuple, -(-detector.sizes // step)))
    return Detector(list(panels), mask=join(detector.selected, np.logical_or)), join(values, combine)


def _scale(image: np.ndarray) -> Normalize:
    """Linear through the background and logarithmic above it, so that weak and strong spots both show."""
    low, typical, high = np.nanpercentile(image, [1, 50, 99.97])
    high = high if high > low else max(np.nanmax(image), low + 1)
    knee = max(3 * abs(typical), high / 1000)
    return SymLogNorm(knee, vmin=low, vmax=high) if knee < high else Normalize(low, high)


def _draw_detector(axes: Axes, picture: Assembled, scale: Normalize) -> AxesImage:
    half = (picture.x_mm[1] - picture.x_mm[0]) / 2 if picture.x_mm.size > 1 else 0.5
    extent = picture.x_mm[0] - half, picture.x_mm[-1] + half, picture.y_mm[0] - half, picture.y_mm[-1] + half
    measure = "mm" if picture.is_flat else "mm of arc"
    axes.set(facecolor="0.3", xlabel=f"x ({measure}), seen from the sample", ylabel=f"y ({measure})")
    return axes.imshow(picture.image, "inferno", scale, origin="lower", extent=extent, interpolation="nearest")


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


def _radial_profile(detector: Detector, values: np.ndarray, beam: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a pixel against 2 sin θ."""
    coarse, sums = _binned(detector, np.where(detector.selected, values, 0).astype(np.float32), np.add, 600)
    _, pixels = _binned(detector, detector.selected.astype(np.float32), np.add, 600)
    centres = np.array([coarse.centres_mm(panel) for panel in range(len(coarse.panels))])[coarse.selected]
    transfer = np.sqrt(np.abs(2 - 2 * centres @ beam / np.sqrt(np.vecdot(centres, centres))))
    return _mean_by(transfer, sums[coarse.selected], 200, pixels[coarse.selected])


def _mean_by(
    position: np.ndarray, sums: np.ndarray, bins: int, counts: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The centres and means of the bins that are not empty. Each sum is of one value, unless there are `counts`."""
    number, edges = np.histogram(position, bins, weights=counts)
    total, _ = np.histogram(position, bins, weights=sums.astype(float))
    return ((edges[1:] + edges[:-1]) / 2)[number > 0], total[number > 0] / number[number > 0]
