"""What `wavemake show` and the report say about an inversion."""

from collections import Counter

import xarray as xr

from wavemake.core.excerpts import if_sampled, spread
from wavemake.tomography.anomalies import LEAST_RAYS, Anomaly, inverted_phases, overview
from wavemake.traveltime.key_numbers import of_grid, of_survey, rms


def fit_by_role(result: xr.Dataset) -> dict[str, tuple[float, float]]:
    """The RMS residual before and after, for each role that has picks."""
    some = result.isel(pick=spread(result.sizes["pick"]))
    before, roles = some["residual_before"].values, some["pick_role"].values
    after = result["rms"][result["is_result"].values.argmax()]
    return {
        role: (rms(before[chosen]), after.sel(role=role).item())
        for role in result["role"].values
        if (chosen := roles == role).any()
    }


def of_inversion(result: xr.Dataset) -> dict[str, object]:
    numbers, coarse = of_grid(result) | of_survey(result), overview(result)
    numbers["result"] = f"iteration {result['is_result'].values.argmax()} of {result.sizes['iteration'] - 1}"
    for role, (before, after) in fit_by_role(result).items():
        numbers[f"RMS of the {role} picks{if_sampled(result.sizes['pick'])}"] = f"{before:.3f} → {after:.3f} s"
    note = " (sampled)" * (coarse.sizes != result.sizes)
    for phase in inverted_phases(result):
        anomaly = Anomaly.of(coarse, phase)
        numbers[f"nodes with {LEAST_RAYS} or more {phase} rays{note}"] = f"{anomaly.covered.mean():.0%}"
        if (change := anomaly.change[anomaly.covered]).size:
            numbers[f"change in {phase} speed there{note}"] = f"{change.min():+.1f}% to {change.max():+.1f}%"
        if anomaly.truth is not None:
            numbers[f"correlation with the true {phase} anomaly{note}"] = f"{anomaly.correlation:.2f}"
    if "event_flag" in result:
        numbers |= {f"events ({flag})": count for flag, count in Counter(result["event_flag"].values).most_common()}
    return numbers
