"""Gridded speed models in files, and where their nodes are."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.device import require_memory
from wavemake.core.errors import InputError, about, reading
from wavemake.traveltime import nonlinloc
from wavemake.traveltime.grid import Grid, describe_shape
from wavemake.traveltime.grid_files import read_grid
from wavemake.traveltime.labelled import labelled_parts
from wavemake.traveltime.medium import ANISOTROPY, Medium, in_km_s
from wavemake.traveltime.parameters import ARRAY_SUFFIXES, TOMOATT_SUFFIXES, SpeedModel, Steps


class Given(NamedTuple):
    """A file's arrays, by their names in a store, on its own coordinates."""

    arrays: dict[str, np.ndarray]
    coordinates: list[np.ndarray]
    spherical: bool
    grid: Grid | None = None
    """To solve on, if the coordinates do not tell."""
    margin: float = 1e-3
    projection: str = Medium.projection


def placed(description: SpeedModel, shape: tuple[int, ...], steps: Any, origin: Any) -> Grid:
    if spacing := description.spacing_km:
        steps = spacing.zyx if isinstance(spacing, Steps) else (spacing,) * 3
    origin = description.origin_km.zyx if description.origin_km else (0, 0, 0) if origin is None else origin
    return Grid(shape, tuple(map(float, origin)), tuple(map(float, steps)))


def _spread(description: SpeedModel, shape: tuple[int, ...]) -> Grid:
    """For a file that does not say where its nodes are."""
    if description.extent:
        return Grid.spanning(description.extent.in_order((0, 0)), shape, description.extent.spherical)
    if description.grid and not description.origin_km:
        # A grid of another shape may as well be meant as a part of the file, which would then be squeezed into it.
        if description.grid.build().shape != shape:
            raise InputError(f"{description.file}: has {describe_shape(shape)}, unlike the grid; give its extent")
        return Grid.spanning(description.grid.in_order((0, 0, 1)), shape, description.grid.spherical)
    keys = (
        "extent or grid" if description.file and description.file.suffix.lower() in TOMOATT_SUFFIXES else "spacing_km"
    )
    raise InputError(f"{description.file}: does not say where its nodes are; give {keys}")


def read_model(description: SpeedModel, file: Path) -> Given:
    suffix = file.suffix.lower()
    if suffix in (".nc", ".nc4", ".zarr"):
        import xarray as xr

        with (
            reading(file, "NetCDF or Zarr"),
            xr.open_dataset(file, engine="zarr" if file.is_dir() else None) as dataset,
        ):
            require_memory(dataset.nbytes, "cpu", "reading it")
            coordinates, spherical, arrays = labelled_parts(dataset, description.speed_unit, may_lack_coordinates=False)
            projection = dataset.attrs.get("projection", Medium.projection)
        return Given(arrays, list(coordinates.values()), spherical, projection=projection)
    if suffix in (".hdr", ".buf"):
        own, speed, projection = nonlinloc.read_model(file)
        centres = [positions + step / 2 for positions, step in zip(own.coordinates.values(), own.steps, strict=True)]
        with about(file):
            return Given({"speed": in_km_s(speed, "km/s")}, centres, False, own, 0.501, projection)
    if suffix in TOMOATT_SUFFIXES:
        arrays = _read_tomoatt(file, description.speed_unit or "km/s")
        own = _spread(description, arrays["speed"].shape)
    elif suffix in ARRAY_SUFFIXES:
        if not description.speed_unit:
            raise InputError(f"{file}: does not name the unit of its speeds; give speed_unit: km/s or m/s")
        values = read_grid(file, description.axes, "m" if description.speed_unit == "m/s" else "km")
        require_memory(4 * values.values.size, "cpu", f"{file}")
        with about(file):
            arrays = {"speed": in_km_s(values.values, description.speed_unit)}
        if description.extent or not (description.spacing_km or values.steps_km is not None):
            own = _spread(description, values.values.shape)
        else:
            own = placed(description, values.values.shape, values.steps_km, values.origin_km)
    else:
        raise InputError(f"{file}: expected .nc, .zarr, .npy, .nrrd, .nhdr, .h5, .hdr, .tvel, .nd or .csv")
    return Given(arrays, list(own.coordinates.values()), own.spherical, own)


def _read_tomoatt(file: Path, unit: str) -> dict[str, np.ndarray]:
    import h5py

    with reading(file, "a TomoATT model"), h5py.File(file) as source:
        if "vel" not in source or source["vel"].ndim != 3:
            raise InputError(f"expected a 3-D dataset vel, found {', '.join(source)}")
        require_memory(3 * source["vel"].nbytes, "cpu", "reading it")
        arrays = {name: source[name][...][::-1] for name in ("vel", *ANISOTROPY) if name in source}
        if len({values.shape for values in arrays.values()}) > 1:
            raise InputError(f"{', '.join(arrays)} differ in shape")
        return {"speed": in_km_s(arrays.pop("vel"), unit), **arrays}
