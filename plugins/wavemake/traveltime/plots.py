"""Quick looks: the speed model, isochrons and rays over it, and residuals."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from wavemake.core.excerpts import if_sampled, spread, thinned
from wavemake.traveltime.grid import Grid, distance_and_azimuth
from wavemake.traveltime.key_numbers import finite, rms
from wavemake.traveltime.medium import SPEED_NAMES
from wavemake.traveltime.sections import sections

MOST_MARKS = 20_000
_SPEED_LABEL = "speed (km/s); walls are grey"


def label(axis: str) -> str:
    return f"{axis} (°)" if axis in ("lat", "lon") else f"{axis} (km)"


def places(result: xr.Dataset, prefix: str, grid: Grid) -> np.ndarray:
    """With longitudes on the grid's own turn."""
    return grid.positions(grid.indices(np.stack([result[f"{prefix}_{axis}"].values for axis in grid.axes], axis=-1)))


def plane(across: int) -> tuple[int, int]:
    """The axes that run down and to the right in a cut."""
    down, right = (axis for axis in range(3) if axis != across)
    return down, right


def frame(axes: Any, grid: Grid, down: int, right: int) -> None:
    """Labels and limits, and true proportions unless they would leave a sliver."""
    km_per_unit = np.abs(grid.steps_at((np.array([grid.shape]) - 1) / 2)[0] / grid.steps)
    vertical, horizontal = (grid.coordinates[grid.axes[axis]] for axis in (down, right))
    axes.set(xlabel=label(grid.axes[right]), ylabel=label(grid.axes[down]))
    if min(vertical.size, horizontal.size) > 1:
        axes.set(xlim=(horizontal.min(), horizontal.max()), ylim=np.sort(vertical[[0, -1]])[:: 1 if down else -1])
        ratio = km_per_unit[down] / km_per_unit[right]
        axes.set_aspect(ratio if 0.25 < ratio * np.ptp(vertical) / np.ptp(horizontal) < 4 else "auto")


def level_title(axis: str, position: float) -> str:
    return f"{axis} = {position:.5g}{'°' if axis in ('lat', 'lon') else ' km'}"


def draw_model(figure: Figure, model: xr.Dataset, *context: xr.Dataset) -> str:
    grid, speeds = Grid.from_attrs(model.attrs), {phase: name for phase, name in SPEED_NAMES.items() if name in model}
    figure.set_size_inches(15, 4.5 * len(speeds))
    for (phase, name), part in zip(speeds.items(), figure.subfigures(len(speeds), squeeze=False).flat, strict=True):
        part.suptitle(f"{phase} speed")
        if cuts := _open_ground(sections(model[name], [size // 2 for size in grid.shape])):
            _draw_sections(part, grid, cuts, _SPEED_LABEL)
        else:
            _draw_line(part, grid, model[name], "speed (km/s)")
    return "The speeds on the solve grid, in cuts through its middle."


def draw_times(figure: Figure, times: xr.Dataset, model: xr.Dataset | None = None) -> str:
    grid, drawn = Grid.from_attrs(times.attrs), [name for name in ("time", "predicted") if name in times]
    figure.set_size_inches(15, 4.5 * len(drawn))
    return " ".join(
        _draw_table(part, grid, times, model) if name == "time" else _draw_picks(part, grid, times)
        for name, part in zip(drawn, figure.subfigures(len(drawn), squeeze=False).flat, strict=True)
    )


def _open_ground(speeds: dict[int, xr.DataArray]) -> dict[int, xr.DataArray]:
    return {across: cut.where(cut > 0) for across, cut in speeds.items()}


def _finite_range(cuts: dict[int, xr.DataArray]) -> tuple[float, float]:
    values = np.concatenate([cut.values[np.isfinite(cut.values)] for cut in cuts.values()])
    return (values.min(), values.max()) if values.size else (0, 1)


def _draw_line(figure: Any, grid: Grid, field: xr.DataArray, quantity: str) -> None:
    along, axes = grid.axes[int(np.argmax(grid.shape))], figure.subplots()
    axes.plot(field[along], field.values.ravel())
    axes.set(xlabel=label(along), ylabel=quantity)


def _draw_sections(figure: Any, grid: Grid, cuts: dict[int, xr.DataArray], quantity: str) -> list[Any]:
    low, high = _finite_range(cuts)
    scale = Normalize(low, high + (high - low) / 4)  # lines must stay visible over the darkest colour
    panels = figure.subplots(1, len(cuts), squeeze=False)[0]
    for axes, (across, cut) in zip(panels, cuts.items(), strict=True):
        (y, x), name = (cut[dim].values for dim in cut.dims), grid.axes[across]
        mesh = axes.pcolormesh(x, y, cut.values, cmap="YlGnBu", norm=scale)
        axes.set(title=level_title(name, cut[name].item()), facecolor="0.35")
        frame(axes, grid, *plane(across))
    figure.colorbar(mesh, ax=panels, label=quantity, shrink=0.7, panchor=False)
    return list(panels)


def _draw_table(figure: Any, grid: Grid, times: xr.Dataset, model: xr.Dataset | None) -> str:
    first = times.isel(source=0)
    field, source, name = first["time"], places(first, "source", grid), first["source"].item()
    node = np.clip(np.rint(grid.indices(source)), 0, np.array(grid.shape) - 1).astype(int).tolist()
    figure.suptitle(f"First arrivals from {name}", parse_math=False)
    caption = f"First arrivals from {name} (source 1 of {times.sizes['source']:,})"
    if not (cuts := sections(field, node)):
        _draw_line(figure, grid, field, "time (s)")
        return f"{caption}."
    if model is None:
        panels = _draw_sections(figure, grid, cuts, "time (s)")
    else:
        speeds = sections(model[SPEED_NAMES[first["source_phase"].item()]], node)
        panels = _draw_sections(figure, grid, _open_ground(speeds), _SPEED_LABEL)
    earliest, latest = _finite_range(cuts)
    levels = MaxNLocator(14).tick_values(earliest, max(latest, 1e-3))[1:]
    fan = places(times, "fan", grid) if "fan" in times.dims else np.zeros((0, 0, 3))
    for axes, (across, time) in zip(panels, cuts.items(), strict=True):
        (y, x), (down, right) = (time[dim].values for dim in time.dims), plane(across)
        axes.clabel(axes.contour(x, y, time.values, levels, colors="k", linewidths=0.7), fmt="%g s", fontsize=7)
        axes.plot(fan[..., right].T, fan[..., down].T, color="crimson", linewidth=0.6)
        axes.plot(source[right], source[down], "*", color="crimson", markersize=12, clip_on=not grid.contains(source))
    rays = " Some rays are projected onto each cut." * bool(fan.size)
    return f"{caption}: isochrons in cuts through the source{', over the speed' * (model is not None)}.{rays}"


def _draw_picks(figure: Any, grid: Grid, times: xr.Dataset) -> str:
    events, stations = places(times, "event", grid), places(times, "station", grid)
    picks = times.sizes["pick"]
    times = times.isel(pick=spread(picks))
    residual = finite(times["residual"])
    where, curve, *histogram = figure.subplots(1, 2 + bool(residual.size))
    down, right = (1, 2) if min(grid.shape[1:]) > 1 else (0, 1 if grid.shape[1] > 1 else 2)
    where.plot(*events[:MOST_MARKS, [right, down]].T, ".", color="0.4", markersize=2, label="events")
    where.plot(*stations[:, [right, down]].T, "^", color="crimson", markersize=5, label="stations", clip_on=False)
    frame(where, grid, down, right)
    where.legend(loc="upper left", bbox_to_anchor=(1, 1))
    some = times.isel(pick=thinned(times.sizes["pick"], MOST_MARKS))
    single = (some["pick_other_event"].values < 0) & (some["pick_other_station"].values < 0)
    ends = events[some["pick_event"].values], stations[some["pick_station"].values]
    distance = distance_and_azimuth(*ends, grid.spherical)[0][single]
    for name, colour in [("observed", "0.6")] * bool(residual.size) + [("predicted", "tab:blue")]:
        curve.plot(distance, some[name].values[single], ".", color=colour, markersize=2, label=name)
    curve.set(xlabel="epicentral distance (km)", ylabel="time (s)")
    curve.legend(markerscale=4, loc="upper left")
    for axes in histogram:
        axes.hist(residual, 80, color="tab:blue")
        title = f"{residual.size:,} picks{if_sampled(picks)}, RMS {rms(residual):.3f} s"
        axes.set(xlabel="observed - predicted (s)", ylabel="picks", title=title)
    return f"The survey's stations and events, and times against distance{', with their residuals' * bool(histogram)}."
