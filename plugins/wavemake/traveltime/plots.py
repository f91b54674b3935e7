"""Isochrons and rays over the speed model, and residuals."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wavemake.traveltime.grid import Grid, distance_and_azimuth
from wavemake.traveltime.medium import SPEED_NAMES

_PLANES = ((0, 2), (0, 1), (1, 2))
_MOST_NODES_A_SIDE = 1500
MOST_MARKS = 20_000


def label(axis: str) -> str:
    return f"{axis} (°)" if axis in ("lat", "lon") else f"{axis} (km)"


def places(result: xr.Dataset, prefix: str, grid: Grid) -> np.ndarray:
    """With longitudes on the grid's own turn."""
    return grid.positions(grid.indices(np.stack([result[f"{prefix}_{axis}"].values for axis in grid.axes], axis=-1)))


def frame(axes: Any, grid: Grid, down: int, right: int) -> None:
    """Labels and limits, and true proportions unless they would leave a sliver."""
    km_per_unit = np.abs(grid.steps_at((np.array([grid.shape]) - 1) / 2)[0] / grid.steps)
    vertical, horizontal = (grid.coordinates[grid.axes[axis]] for axis in (down, right))
    axes.set(xlabel=label(grid.axes[right]), ylabel=label(grid.axes[down]))
    if min(vertical.size, horizontal.size) > 1:
        axes.set(xlim=(horizontal.min(), horizontal.max()), ylim=np.sort(vertical[[0, -1]])[:: 1 if down else -1])
        ratio = km_per_unit[down] / km_per_unit[right]
        axes.set_aspect(ratio if 0.25 < ratio * np.ptp(vertical) / np.ptp(horizontal) < 4 else "auto")


def draw_times(figure: Figure, times: xr.Dataset, model: xr.Dataset | None = None) -> None:
    grid, drawn = Grid.from_attrs(times.attrs), [name for name in ("time", "predicted") if name in times]
    figure.set_size_inches(15, 4.5 * len(drawn))
    for name, part in zip(drawn, figure.subfigures(len(drawn), squeeze=False).flat, strict=True):
        if name == "time":
            _draw_table(part, grid, times, model)
        else:
            _draw_picks(part, grid, times)


def _draw_table(figure: Any, grid: Grid, times: xr.Dataset, model: xr.Dataset | None) -> None:
    """Cuts through the first source. Rays are projected onto them."""
    field, source = times["time"].isel(source=0), places(times, "source", grid)[0]
    node = np.clip(np.rint(grid.indices(source)), 0, np.array(grid.shape) - 1).astype(int)
    planes = [plane for plane in _PLANES if min(grid.shape[axis] for axis in plane) > 1]
    figure.suptitle(f"First arrivals from {field['source'].item()}")
    if not planes:
        along, axes = grid.axes[int(np.argmax(grid.shape))], figure.subplots()
        axes.plot(field[along], field.values.ravel())
        axes.set(xlabel=label(along), ylabel="time (s)")
        return
    cuts = []
    for plane in planes:
        across = 3 - sum(plane)
        thin = {grid.axes[axis]: slice(None, None, -(-grid.shape[axis] // _MOST_NODES_A_SIDE)) for axis in plane}
        cut = {grid.axes[across]: node[across], **thin}
        time = field.isel(cut).load()
        backdrop = time if model is None else model[SPEED_NAMES[field["source_phase"].item()]].isel(cut).load()
        cuts.append((across, time.where(np.isfinite(time)), backdrop.where(np.isfinite(backdrop) & (backdrop > 0))))
    shown = np.concatenate([backdrop.values.ravel() for _, _, backdrop in cuts])
    low, high = (np.nanmin(shown), np.nanmax(shown)) if np.isfinite(shown).any() else (0, 1)
    reached = np.concatenate([time.values[np.isfinite(time.values)] for _, time, _ in cuts])
    levels = MaxNLocator(14).tick_values(reached.min(initial=1e30) if reached.size else 0, reached.max(initial=1e-3))[
        1:
    ]
    fan = places(times, "fan", grid) if "fan" in times.dims else np.zeros((0, 0, 3))
    panels = figure.subplots(1, len(planes), squeeze=False)[0]
    for axes, (down, right), (across, time, backdrop) in zip(panels, planes, cuts, strict=True):
        x, y, name = time[grid.axes[right]], time[grid.axes[down]], grid.axes[across]
        axes.set_facecolor("0.35")
        mesh = axes.pcolormesh(x, y, backdrop, cmap="YlGnBu", vmin=low, vmax=high + (high - low) / 4)
        axes.clabel(axes.contour(x, y, time, levels, colors="k", linewidths=0.7), fmt="%g s", fontsize=7)
        axes.plot(fan[..., right].T, fan[..., down].T, color="crimson", linewidth=0.6)
        axes.plot(source[right], source[down], "*", color="crimson", markersize=12, clip_on=not grid.contains(source))
        axes.set_title(f"{name} = {time[name].item():g}{'°' if name in ('lat', 'lon') else ' km'}")
        frame(axes, grid, down, right)
    figure.colorbar(
        mesh,
        ax=panels,
        label="time (s)" if model is None else "speed (km/s); walls are grey",
        shrink=0.7,
        panchor=False,
    )


def _draw_picks(figure: Any, grid: Grid, times: xr.Dataset) -> None:
    events, stations = places(times, "event", grid), places(times, "station", grid)
    residual = times["residual"].values[np.isfinite(times["residual"].values)]
    where, curve, *spread = figure.subplots(1, 2 + bool(residual.size))
    down, right = (1, 2) if min(grid.shape[1:]) > 1 else (0, 1 if grid.shape[1] > 1 else 2)
    where.plot(*events[:MOST_MARKS, [right, down]].T, ".", color="0.4", markersize=2, label="events")
    where.plot(*stations[:, [right, down]].T, "^", color="crimson", markersize=5, label="stations", clip_on=False)
    frame(where, grid, down, right)
    where.legend(loc="upper left", bbox_to_anchor=(1, 1))
    some = times.isel(pick=slice(None, None, -(-times.sizes["pick"] // MOST_MARKS)))
    single = (some["pick_other_event"].values < 0) & (some["pick_other_station"].values < 0)
    ends = events[some["pick_event"].values], stations[some["pick_station"].values]
    distance = distance_and_azimuth(*ends, grid.spherical)[0][single]
    for name, colour in [("observed", "0.6")] * bool(residual.size) + [("predicted", "tab:blue")]:
        curve.plot(distance, some[name].values[single], ".", color=colour, markersize=2, label=name)
    curve.set(xlabel="epicentral distance (km)", ylabel="time (s)")
    curve.legend(markerscale=4, loc="upper left")
    for axes in spread:
        axes.hist(residual, 80, color="tab:blue")
        rms = np.sqrt(np.mean(residual**2))
        axes.set(xlabel="observed - predicted (s)", ylabel="picks", title=f"{residual.size} picks, RMS {rms:.3f} s")
