"""One sheet for an inversion: slices, sections, and how the fit and the events changed."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wavemake.core.excerpts import if_sampled, spread, thinned
from wavemake.tomography.anomalies import LEAST_RAYS, Anomaly, inverted_phases, overview
from wavemake.tomography.basis import cell_km
from wavemake.tomography.key_numbers import fit_by_role
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.plots import MOST_MARKS, frame, level_title, places, plane

_SLICES = 4
_FAST_AXES_ACROSS = 16


def draw_inversion(figure: Figure, result: xr.Dataset, *context: xr.Dataset) -> str:
    grid, phases = Grid.from_attrs(result.attrs), inverted_phases(result)
    has_maps = min(grid.shape[1:]) > 1
    heights = [4.3 * has_maps + 2.8] * len(phases) + [3.8]
    figure.set_size_inches(16, sum(heights))
    *parts, last = figure.subfigures(len(heights), height_ratios=heights, squeeze=False).flat
    for phase, part in zip(phases, parts, strict=True):
        _draw_model(part, grid, overview(result), phase, has_maps)
    panels = last.subplots(1, 4 if "event_flag" in result else 2)
    _draw_fit(panels[0], panels[1], result)
    if "event_flag" in result:
        _draw_shifts(panels[2], panels[3], grid, result)
    return (
        "The change in speed, in slices and sections where the rays are; poorly covered parts are grey. " * bool(phases)
        + "Lines mark the true checkerboard. " * ("true_speed" in result or "true_s_speed" in result)
        + "The last row has the RMS residual of each iteration, and the residuals before and after."
        + " Beside them, lines join the events to where the catalogue had them." * ("event_flag" in result)
    )


def _draw_model(figure: Any, grid: Grid, result: xr.Dataset, phase: str, has_maps: bool) -> None:
    anomaly = Anomaly.of(result, phase)
    change, truth, covered = anomaly.change, anomaly.truth, anomaly.covered
    limit = max(float(np.percentile(np.abs(change[covered]), 99)) if covered.any() else 1, 1e-3)
    title = f"{phase} speed against the start model; grey where fewer than {LEAST_RAYS} rays cross a coarse cell"
    if truth is not None:
        limit = float(np.nanmax(np.abs(truth)))
        title += f". Lines: the true checkerboard. Correlation {anomaly.correlation:.2f}"
    figure.suptitle(title)

    # Cuts go where the rays and the anomalies are.
    interest = covered * (1 + np.abs(np.nan_to_num(change if truth is None else truth)) / limit) + 1e-9
    by_depth = interest.sum(axis=(1, 2)).cumsum()
    levels = np.searchsorted(by_depth, by_depth[-1] * (np.arange(_SLICES) + 0.5) / _SLICES)
    cuts = [(0, level) for level in levels] * has_maps
    cuts += [(a, int(interest.sum(axis=(0, 3 - a)).argmax())) for a in (1, 2) if grid.shape[3 - a] > 1]
    maps, sections = [0, 1, 2, 3][: _SLICES * has_maps], range(_SLICES * has_maps, len(cuts))
    rows = [maps] * has_maps + [np.repeat(sections, _SLICES // max(len(sections), 1)).tolist()]
    if not cuts or grid.shape[0] == 1:
        cuts, rows = [(0, 0)] * has_maps or [(1, 0)], [[0]]
    panels = figure.subplot_mosaic(rows, height_ratios=[4.3, 2.8][-len(rows) :])
    events, stations = places(result, "event", grid)[:MOST_MARKS], places(result, "station", grid)
    for number, (across, level) in enumerate(cuts):
        axes, (down, right) = panels[number], plane(across)
        x, y, axis = result[grid.axes[right]].values, result[grid.axes[down]].values, grid.axes[across]
        mesh = axes.pcolormesh(x, y, change.take(level, across), cmap="RdBu", vmin=-limit, vmax=limit)
        if truth is not None and min(x.size, y.size) > 1:
            axes.contour(x, y, truth.take(level, across), [-0.3 * limit, 0.3 * limit], colors="k", linewidths=0.6)
        hidden = np.ma.masked_array(np.zeros((y.size, x.size)), covered.take(level, across))
        axes.pcolormesh(x, y, hidden, cmap=ListedColormap(["0.7"]), alpha=0.85, zorder=2)
        position, step_km = result[axis].values[level], cell_km(grid)[across]
        near = np.abs((events[:, across] - position) / grid.steps[across]) * step_km <= max(step_km, 2)
        axes.plot(*events[near][:, [right, down]].T, ".", color="k", markersize=1.5, zorder=3)
        if across == 0:
            axes.plot(*stations[:, [2, 1]].T, "^", color="gold", markeredgecolor="k", markersize=4, zorder=3)
            if "xi_history" in result:
                _draw_fast_axes(axes, result.isel({axis: level}), x, y, covered[level])
        axes.set_title(level_title(axis, position))
        frame(axes, grid, down, right)
    figure.colorbar(
        mesh, ax=list(panels.values()), label="change in speed (%)", shrink=0.6, extend="both", panchor=False
    )


def _draw_fast_axes(axes: Any, layer: xr.Dataset, x: np.ndarray, y: np.ndarray, covered: np.ndarray) -> None:
    rows, columns = (thinned(positions.size, _FAST_AXES_ACROSS) for positions in (y, x))
    doubled = ((layer["xi"].values + 1j * layer["eta"].values) * covered)[rows, columns]
    bar = np.abs(doubled) * np.exp(0.5j * np.angle(doubled))
    style = {"pivot": "middle", "headwidth": 1, "headlength": 0, "headaxislength": 0, "width": 0.006, "minlength": 0}
    bars = axes.quiver(x[columns], y[rows], bar.real, bar.imag, scale=0.6, scale_units="width", zorder=3, **style)
    axes.quiverkey(bars, 0.05, 1.03, 0.03, "3%", labelpos="E")


def _draw_fit(curve: Any, histogram: Any, result: xr.Dataset) -> None:
    for role, (first, last) in fit_by_role(result).items():
        history = [first, *result["rms"].sel(role=role).values]
        curve.plot([0, *result["iteration"].values], history, ".-", label=f"{role}: {first:.3f} → {last:.3f} s")
    curve.axvline(result["is_result"].values.argmax(), color="0.6", linestyle=":")
    curve.set(xlabel="iteration", ylabel="RMS residual (s)", ylim=(0, None))
    curve.xaxis.set_major_locator(MaxNLocator(integer=True))
    curve.legend()
    picks = result.sizes["pick"]
    before, after = (result[name][spread(picks)].values for name in ("residual_before", "residual"))
    bins = np.linspace(-1, 1, 81) * max(np.percentile(np.abs(before), 99), 1e-6)
    histogram.hist(before, bins, color="0.7", label="before")
    histogram.hist(after, bins, histtype="step", color="tab:blue", label="after")
    histogram.set(xlabel="observed - predicted (s)", ylabel="picks" + if_sampled(picks))
    histogram.legend()


def _draw_shifts(above: Any, aside: Any, grid: Grid, result: xr.Dataset) -> None:
    old, new = (places(result, prefix, grid)[:MOST_MARKS] for prefix in ("catalogue", "event"))
    flags, along = result["event_flag"].values[:MOST_MARKS], 2 if grid.shape[2] > 1 else 1
    for axes, down, right in (above, 1, 2), (aside, 0, along):
        lines = np.stack([old, new, new * np.nan], axis=1).reshape(-1, 3)
        axes.plot(lines[:, right], lines[:, down], color="0.6", linewidth=0.4)
        for flag in sorted(set(flags) - {"teleseismic"}, key=lambda flag: -np.sum(flags == flag)):
            axes.plot(
                *new[flags == flag][:, [right, down]].T, ".", markersize=2, label=f"{flag}: {np.sum(flags == flag)}"
            )
        frame(axes, grid, down, right)
    aside.set_aspect("auto")
    aside.legend(markerscale=4, loc="lower left", fontsize=8)
    above.set_title("events, and where they came from")
