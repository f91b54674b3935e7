"""What `wavemake show` and the report say about each kind of store."""

import numpy as np
import xarray as xr

from wavemake.core.excerpts import if_sampled, spread

MOST_FRAMES = 50_000


def of_raw(raw: xr.Dataset) -> dict[str, object]:
    numbers: dict[str, object] = {"detector": _detector(raw), "frames": raw.sizes["frame"]}
    if raw.sizes["frame"]:
        numbers["trains"] = f"{raw['train'][0].item()} to {raw['train'][-1].item()}"
    return numbers


def _detector(result: xr.Dataset) -> str:
    sizes = result.sizes
    shape = f" of {sizes['ss']} × {sizes['fs']} pixels" if "ss" in sizes else ""  # scores may have no images
    return f"{result.attrs['model'].upper()}, {sizes['module']} module{'s' * (sizes['module'] > 1)}{shape}"


def first_constants(constants: xr.Dataset) -> tuple[int, xr.Dataset]:
    """The first cell that has constants, and its first gain stage."""
    first = constants.isel(stage=0)
    cell = next((cell for cell, offset in enumerate(first["offset"][0]) if np.isfinite(offset.values).any()), 0)
    return cell, first.isel(cell=cell)


def of_constants(constants: xr.Dataset) -> dict[str, object]:
    cell, first = first_constants(constants)
    numbers = {"detector": _detector(constants), "gain stages": constants.sizes["stage"]}
    numbers["cells"], where = constants.sizes["cell"], f"in stage 0 of cell {cell}"
    for name in "offset", "noise":
        if name in first and np.isfinite(values := first[name].values).any():
            numbers[f"median {name} {where}"] = f"{np.nanmedian(values):.5g} ADU"
    if "bad" in first:
        numbers[f"bad pixels {where}"] = f"{np.mean(first['bad'].values != 0):.2%}"
    return numbers


def of_run(run: xr.Dataset) -> dict[str, object]:
    numbers, frames = of_raw(run), run.sizes["frame"]
    some, note = run.isel(frame=spread(frames, MOST_FRAMES)), if_sampled(frames, MOST_FRAMES)
    if frames and "is_hit" in run:
        numbers["hit rate" + note] = f"{some['is_hit'].values.mean():.1%}"
    if frames and "frame_sum" in run:
        mean = np.nansum(some["frame_sum"].values) / some.sizes["frame"]
        numbers["mean sum of a frame" + note] = f"{mean:.4g} {run['frame_sum'].attrs['units']}"
    if frames and "blank_pixels" in run and "ss" in run.sizes:
        share = some["blank_pixels"].values.mean() / run.sizes["ss"] / run.sizes["fs"]
        numbers["blanked pixels" + note] = f"{share:.2%}"
    if "clipped_values" in run:
        numbers["clipped values"] = run["clipped_values"].values.sum()
    for reason, count in run.attrs["dropped_frames"].items():
        numbers[f"module frames dropped ({reason.replace('_', ' ')})"] = count
    return numbers


def of_assembled(assembled: xr.Dataset) -> dict[str, object]:
    numbers: dict[str, object] = {
        "panels": assembled.sizes["panel"],
        "distance": f"{np.median(-assembled['panel_origin'].values[:, 2]):.1f} mm",
    }
    if "x" in assembled:
        numbers["picture"] = f"{assembled.sizes['y']} × {assembled.sizes['x']} pixels"
    if "photon_energy_eV" in assembled.attrs:
        numbers["photon energy"] = f"{assembled.attrs['photon_energy_eV']:.1f} eV"
    return numbers


def hits_found(recovery: xr.Dataset) -> str:
    found, true = recovery["found_hit"].values, recovery["true_hit"].values
    return f"{(found & true).sum():,} of {true.sum():,} hits, and {(found & ~true).sum():,} false ones"


def of_recovery(recovery: xr.Dataset) -> dict[str, object]:
    frames = recovery.sizes["frame"]
    some, note = recovery.isel(frame=spread(frames, MOST_FRAMES)), if_sampled(frames, MOST_FRAMES)
    numbers: dict[str, object] = {}
    for label, part, whole in (
        ("photons recovered", "recovered_photons", "true_photons"),
        ("pixels that round to their true photons", "exact_pixels", "compared_pixels"),
    ):
        if total := some[whole].values.sum():
            numbers[label + note] = f"{some[part].values.sum() / total:.3%}"
    for stage in np.flatnonzero(recovery["stage_pixels"].values):
        measured, injected = (recovery[name].values[stage] for name in ("residual_rms", "injected_rms"))
        numbers[f"RMS residual in stage {stage}"] = f"{measured:.3g} photons, for {injected:.3g} injected"
    return numbers | ({"found": hits_found(recovery)} if "found_hit" in recovery else {})
