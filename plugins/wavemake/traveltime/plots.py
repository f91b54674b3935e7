"""Isochrons over the speed model."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wavemake.traveltime.grid import AXES

_PLANES = (("z", "x"), ("z", "y"), ("y", "x"))
_MOST_NODES_A_SIDE = 1500


def draw_times(figure: Figure, times: xr.Dataset, model: xr.Dataset | None = None) -> None:
    """Cuts through the first seed of the first source."""
    field = times["time"].isel(source=0)
    seeds = times["seed_node"].values[times["seed_source"].values == 0]
    planes = [plane for plane in _PLANES if min(field.sizes[axis] for axis in plane) > 1]
    figure.suptitle(f"First arrivals from {field['source'].item()}")
    if not planes:
        along = max(AXES, key=lambda axis: field.sizes[axis])
        figure.subplots().plot(field[along], field.values.ravel())
        figure.axes[0].set(xlabel=f"{along} (km)", ylabel="time (s)")
        return
    figure.set_size_inches((12, 4.6) if len(planes) == 1 else (15, 3.9))
    cuts = []
    for plane in planes:
        (across,) = set(AXES) - set(plane)
        thin = {axis: slice(None, None, -(-field.sizes[axis] // _MOST_NODES_A_SIDE)) for axis in plane}
        cut = {across: seeds[0, AXES.index(across)], **thin}
        time = field.isel(cut).load()
        backdrop = time if model is None else model["speed"].isel(cut).load()
        cuts.append((across, time.where(np.isfinite(time)), backdrop.where(np.isfinite(backdrop) & (backdrop > 0))))
    shown = np.concatenate([backdrop.values.ravel() for _, _, backdrop in cuts])
    low, high = (np.nanmin(shown), np.nanmax(shown)) if np.isfinite(shown).any() else (0, 1)
    levels = MaxNLocator(14).tick_values(0, max(float(time.max()) for _, time, _ in cuts) or 1)[1:]
    widths = [float(np.ptp(field[right].values) / np.ptp(field[down].values)) for down, right in planes]
    panels = figure.subplots(1, len(planes), squeeze=False, width_ratios=np.clip(widths, 0.4, 2.5).tolist())[0]
    for axes, (down, right), (across, time, backdrop), width in zip(panels, planes, cuts, widths, strict=True):
        axes.set_facecolor("0.35")
        mesh = axes.pcolormesh(time[right], time[down], backdrop, cmap="YlGnBu", vmin=low, vmax=high + (high - low) / 4)
        axes.clabel(
            axes.contour(time[right], time[down], time, levels, colors="k", linewidths=0.7), fmt="%g s", fontsize=7
        )
        here = seeds[seeds[:, AXES.index(across)] == seeds[0, AXES.index(across)]]
        marks = [field[axis].values[here[:, AXES.index(axis)]] for axis in (right, down)]
        axes.plot(*marks, "*", color="crimson", markersize=12, clip_on=False)
        axes.set(xlabel=f"{right} (km)", ylabel=f"{down} (km)", title=f"{across} = {time[across].item():g} km")
        axes.set_aspect("equal" if 0.2 < width < 5 else "auto")
        axes.yaxis.set_inverted(down == "z")
    figure.colorbar(mesh, ax=panels, label="time (s)" if model is None else "speed (km/s); walls are grey", shrink=0.7)
