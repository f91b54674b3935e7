"""What `wavemake show` and the report say about each kind of store."""

import numpy as np
import xarray as xr

from wavemake.core.excerpts import if_sampled, spread
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.medium import SPEED_NAMES
from wavemake.traveltime.sections import some_values


def finite(variable: xr.DataArray) -> np.ndarray:
    values = variable.values
    return values[np.isfinite(values)]


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def of_grid(result: xr.Dataset) -> dict[str, object]:
    grid = Grid.from_attrs(result.attrs)
    return {"grid": f"{' × '.join(map(str, grid.shape))} nodes in {', '.join(grid.axes)}"}


def of_survey(result: xr.Dataset) -> dict[str, object]:
    return {f"{dim}s": result.sizes[dim] for dim in ("station", "event", "pick") if dim in result.sizes}


def of_model(model: xr.Dataset) -> dict[str, object]:
    numbers = of_grid(model)
    for phase, name in SPEED_NAMES.items():
        if name in model:
            values, note = some_values(model[name])
            if (speeds := values[values > 0]).size:
                numbers[f"{phase} speed{note}"] = f"{speeds.min():.4g} to {speeds.max():.4g} km/s"
            if speeds.size < values.size:
                numbers[f"walls to {phase} waves{note}"] = f"{1 - speeds.size / values.size:.1%} of the nodes"
    if anisotropy := [name for name in ("xi", "eta", "zeta") if name in model]:
        numbers["anisotropy"] = ", ".join(anisotropy)
    return numbers


def of_times(times: xr.Dataset) -> dict[str, object]:
    numbers = of_grid(times)
    if "time" in times:
        values, note = some_values(times["time"][0])
        latest = values.max(where=np.isfinite(values), initial=0)
        numbers["tables"] = times.sizes["source"]
        numbers[f"latest arrival from {times['source'][0].item()}{note}"] = f"{latest:.4g} s"
    numbers |= of_survey(times)
    if "predicted" in times:
        some, note = times.isel(pick=spread(times.sizes["pick"])), if_sampled(times.sizes["pick"])
        if (unreached := np.isinf(some["predicted"].values)).any():
            numbers[f"picks that no wave reaches{note}"] = f"{unreached.mean():.2%}"
        if (residual := finite(some["residual"])).size:
            numbers[f"residual{note}"] = f"mean {residual.mean():.3f} s, RMS {rms(residual):.3f} s"
    return numbers
