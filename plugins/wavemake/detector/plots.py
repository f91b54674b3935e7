"""Quick looks at raw and corrected runs, constants and a simulation's recovery."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure

from wavemake.core.excerpts import if_sampled, spread, thinned
from wavemake.detector.flags import Flag
from wavemake.detector.key_numbers import MOST_FRAMES, first_constants, hits_found

_HISTOGRAM_PIXELS = 2**21
_MOST_DOTS_A_SIDE = 1200
_PICTURES = {"mean": "Mean", "brightest": "Brightest frame"}
_TIME_BINS = 50


def _mosaic(stack: np.ndarray) -> np.ndarray:
    """(module, ss, fs) side by side in a roughly square picture, with a line between the modules."""
    modules, height, width = stack.shape
    columns = int(np.clip(round(np.sqrt(modules * height / width)), 1, modules))
    padded = np.pad(stack.astype(np.float32), [(0, -modules % columns), (0, 4), (0, 4)], constant_values=np.nan)
    return np.block([list(row) for row in padded.reshape(-1, columns, height + 4, width + 4)])[:-4, :-4]


def _edges(image: np.ndarray) -> tuple[float, float, float, float]:
    return -0.5, image.shape[1] - 0.5, image.shape[0] - 0.5, -0.5


def _pixels_per_dot(image: np.ndarray) -> int:
    return thinned(max(image.shape), _MOST_DOTS_A_SIDE).step


def _reduced(image: np.ndarray) -> np.ndarray:
    """Each dot shows its brightest pixel, so that no spot is lost."""
    step = _pixels_per_dot(image)
    for axis in 0, 1:
        image = np.fmax.reduceat(image, range(0, image.shape[axis], step), axis)
    return image


def _show(
    figure: Figure, axes: Axes, image: np.ndarray, title: str, units: str, spotty: bool = False, **options: Any
) -> None:
    options = {"extent": _edges(image)} | options
    step = _pixels_per_dot(image)
    image = _reduced(image) if spotty else image[::step, ::step]
    values = image[np.isfinite(image)] if np.isfinite(image).any() else np.zeros(1)
    low, most, high = np.percentile(values, [0.5, 90, 99.95 if spotty else 99.5])
    high = high if high > low else max(values.max(), low + 1)
    scale: dict[str, Any] = {"vmin": low, "vmax": high}
    if spotty and high - low > 30 * (bulk := most - low) > 0:
        scale = {"norm": SymLogNorm(2 * (bulk + abs(low)), **scale)}
    figure.colorbar(axes.imshow(image, **scale | options), cax=axes.inset_axes((1.02, 0, 0.03, 1)), label=units)
    axes.set(title=title, facecolor="0.6")


def draw_raw(figure: Figure, raw: xr.Dataset, *context: xr.Dataset) -> str:
    words = raw["data"].isel(plane=0)
    figure.set_size_inches(13, 5.5)
    figure.suptitle(f"{raw.attrs['model'].upper()}: {raw.sizes['frame']:,} raw frames")
    frame_axes, histogram_axes = figure.subplots(1, 2)
    _show(figure, frame_axes, _mosaic(words[0].values), "Frame 0", "raw word")
    _draw_histogram(histogram_axes, words, "raw word")
    return "The first frame as it was recorded, with the modules side by side, and a histogram of the first frames."


def draw_constants(figure: Figure, constants: xr.Dataset, *context: xr.Dataset) -> str:
    cell, first = first_constants(constants)
    names = [name for name in ("offset", "noise", "bad") if name in first]
    figure.set_size_inches(5 * len(names) + 1, 4.6)
    figure.suptitle(f"{constants.attrs['model'].upper()} constants of stage 0, cell {cell}")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        values = first[name].values
        if name != "bad":
            _show(figure, axes, _mosaic(values), name, "ADU")
            continue
        picture = _mosaic(values != 0)
        dots = _reduced(picture)
        axes.imshow(0 * dots, "Greys", vmin=0, vmax=1, extent=_edges(picture))
        axes.plot(*_pixels_per_dot(picture) * np.array(np.nonzero(dots == 1)[::-1]), ",", color="crimson")
        kinds = [f"{flag.name}: {count}" for flag in Flag if (count := np.count_nonzero(values & np.uint32(flag)))]
        axes.set(title=f"bad pixels: {np.count_nonzero(values) / values.size:.2%}", facecolor="0.6")
        axes.set_xlabel("\n".join(kinds[:4]), fontsize=8)
    return f"Each pixel's constants in gain stage 0 of cell {cell}, the first that has any. Modules lie side by side."


def draw_assembled(figure: Figure, assembled: xr.Dataset, *context: xr.Dataset) -> str:
    names = [name for name in _PICTURES if name in assembled]
    if not names:
        axes, origins = figure.subplots(), assembled["panel_origin"].values
        axes.plot(origins[:, 0], origins[:, 1], "+")
        axes.set(title="The first corner of each panel", xlabel="x (mm)", ylabel="y (mm)", aspect="equal")
        return "Where the panels lie. The run has no stored frame or mean to assemble."
    figure.set_size_inches(6.5 * len(names), 5.5)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        _show_assembled(figure, axes, assembled[name])
    return "Corrected images of the whole detector, as seen from the sample. Gaps and blanked pixels are grey."


def _show_assembled(figure: Figure, axes: Axes, image: xr.DataArray) -> None:
    place = {"origin": "lower", "extent": (*image["x"].values[[0, -1]], *image["y"].values[[0, -1]])}
    _show(figure, axes, image.values, _PICTURES[str(image.name)], image.attrs["units"], True, cmap="inferno", **place)
    axes.set(xlabel="x (mm)", ylabel="y (mm)")


def draw_run(figure: Figure, corrected: xr.Dataset, *context: xr.Dataset) -> str:
    """`context` may have the run's scores and its assembled images."""
    scores = next((store for store in context if "frame_flags" in store), corrected)
    assembled = next((store for store in context if "panel_origin" in store), None)
    units = corrected["data"].attrs["units"] if "data" in corrected else scores["frame_sum"].attrs["units"]
    figure.set_size_inches(13, 9)
    figure.suptitle(
        f"{corrected.attrs['model'].upper()}: {scores.sizes['frame']} frames of modules "
        + ", ".join(map(str, scores["module"].values))
    )
    (mean_axes, frame_axes), (histogram_axes, time_axes) = figure.subplots(2, 2, height_ratios=(1.7, 1))
    for axes, (name, title) in zip((mean_axes, frame_axes), _PICTURES.items(), strict=True):
        if assembled is not None and name in assembled:
            _show_assembled(figure, axes, assembled[name])
        elif f"corrected_{name}" in scores:
            modules = _mosaic(scores[f"corrected_{name}"].values)
            _show(figure, axes, modules, f"{title} of each module", units, True, cmap="inferno")
        else:
            axes.set_axis_off()
    if "data" in corrected and corrected.sizes["frame"]:
        _draw_histogram(histogram_axes, corrected["data"], units)
    else:
        histogram_axes.set_axis_off()
    _draw_time(time_axes, scores, units)
    return (
        "Above: the mean and the brightest corrected frame, where previews were kept; gaps and blanked pixels are "
        "grey. Below: a histogram of the first stored frames' pixels, and how the run changes from train to train."
    )


def _draw_histogram(axes: Axes, data: xr.DataArray, units: str) -> None:
    frames = max(_HISTOGRAM_PIXELS // data[0].size, 1)
    values = data[:frames].values.astype(np.float32).ravel()
    values = values[np.isfinite(values)]
    if not values.size:
        return
    low, high = np.percentile(values, [0.002, 99.7])
    bins: Any = np.linspace(low - (high - low) / 20, high + (high - low) / 20 + 1e-6, 400)
    if not (values[:100_000] % 1).any():  # whole numbers need whole bins
        width = (high - low) // 400 + 1
        bins = np.arange(np.floor(low) - width - 0.5, high + 2 * width, width)
    axes.stairs(*np.histogram(values, bins), fill=True)
    axes.set(
        yscale="log", title=f"Pixels of the first {min(frames, len(data))} stored frames", xlabel=units, ylabel="pixels"
    )


def _draw_time(axes: Axes, scores: xr.Dataset, units: str) -> None:
    if not scores.sizes["frame"] or "frame_sum" not in scores:
        axes.set_axis_off()
        return
    note = if_sampled(scores.sizes["frame"], MOST_FRAMES)
    scores = scores.isel(frame=spread(scores.sizes["frame"], MOST_FRAMES))
    train = scores["train"].values.astype(np.int64)
    step = -(-(np.ptp(train) + 1) // _TIME_BINS)
    group, frames = (train - train[0]) // step, np.bincount((train - train[0]) // step)
    if "is_hit" in scores:
        values, title, label = (
            100.0 * scores["is_hit"].values,
            f"Hit rate: {scores['is_hit'].values.mean():.1%}",
            "% of frames",
        )
    else:
        values, title, label = np.nansum(scores["frame_sum"].values, axis=1), "Mean sum of a frame", units
    axes.plot(step * np.flatnonzero(frames), np.bincount(group, values)[frames > 0] / frames[frames > 0], "o-")
    axes.set(title=title + note, xlabel=f"trains since {train[0]} (10 a second)", ylabel=label)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]


def draw_recovery(figure: Figure, recovery: xr.Dataset, *context: xr.Dataset) -> str:
    figure.set_size_inches(11, 4.4)
    photons, residuals = figure.subplots(1, 2)
    some = recovery.isel(frame=spread(recovery.sizes["frame"], MOST_FRAMES))
    true, recovered = some["true_photons"].values, some["recovered_photons"].values
    is_hit = recovery["true_hit"].values[some["frame_shot"].values]
    for chosen, label in (is_hit, "crystal"), (~is_hit, "blank"):
        photons.plot(true[chosen], 100 * (recovered[chosen] / np.maximum(true[chosen], 1) - 1), "o", label=label)
    photons.axhline(0, color="k", linewidth=0.6)
    photons.set(title="Photons of each frame", xlabel="true photons", ylabel="recovered less true (%)")
    photons.legend()
    stages = np.arange(recovery.sizes["stage"])
    residuals.bar(stages - 0.2, recovery["residual_rms"], 0.4, label="measured")
    residuals.bar(stages + 0.2, recovery["injected_rms"], 0.4, label="injected")
    residuals.set_xticks(
        stages, [f"stage {n}\n{count} pixels" for n, count in enumerate(recovery["stage_pixels"].values)]
    )
    residuals.set(title="Residual of a pixel", ylabel="RMS (photons)")
    residuals.legend()
    if "found_hit" in recovery:
        figure.suptitle(f"Found {hits_found(recovery)}")
    return (
        "The corrected run against the simulated truth: each frame's error in photons, and a pixel's residual in "
        "each gain stage beside what the injected noise should cause."
    )
