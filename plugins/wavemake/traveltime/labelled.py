"""Models as xarray objects."""

from typing import Any

import numpy as np

from wavemake.core.device import Array, is_on_gpu
from wavemake.core.errors import InputError, about
from wavemake.traveltime.grid import AXES, SPHERICAL_AXES
from wavemake.traveltime.medium import ANISOTROPY, SPEED_NAMES, in_km_s

_ALIASES = {
    **dict.fromkeys(["vp", "vel", "velocity", "v"], "speed"),
    **dict.fromkeys(["vs"], "s_speed"),
    "latitude": "lat",
    "longitude": "lon",
    "dep": "depth",
}


def labelled_parts(
    model: Any, unit: str | None, may_lack_coordinates: bool = True
) -> tuple[dict[str, np.ndarray], bool, dict[str, Array]]:
    """An xarray object's coordinates in km and degrees, whether it is spherical, and its arrays by our names.

    `unit` is that of speeds without a `units` attribute. A Cartesian axis without a coordinate has steps of 1 km.
    """
    dataset = model if hasattr(model, "data_vars") else model.to_dataset(name="speed")
    names = {name: _ALIASES.get(str(name).lower(), str(name).lower()) for name in [*dataset.variables, *dataset.dims]}
    if len(set(names.values())) < len(names):
        raise InputError(f"two of {', '.join(map(str, names))} name the same quantity; keep one")
    dataset = dataset.rename({old: new for old, new in names.items() if old != new})
    speeds = [name for name in SPEED_NAMES.values() if name in dataset.data_vars]
    if not speeds:
        raise InputError(f"expected a variable vp, vs, vel or speed, found {', '.join(map(str, dataset.data_vars))}")
    dims = set(dataset[speeds[0]].dims)
    spherical = bool(dims & {"lat", "lon"})
    if not spherical and "depth" in dims:
        dataset, dims = dataset.rename(depth="z"), dims - {"depth"} | {"z"}
    axes = SPHERICAL_AXES if spherical else AXES
    if not dims <= set(axes):
        raise InputError(f"expected dimensions among z, y, x or depth, lat, lon; found {dataset[speeds[0]].dims}")
    coordinates, first_unit = {}, str(dataset[speeds[0]].attrs.get("units", unit))
    for axis in axes:
        size = dataset.sizes[axis] if axis in dims else 1
        if axis in dataset.coords:
            coordinates[axis] = positions_along(dataset[axis], first_unit.strip().lower().startswith("m"))
        elif size == 1 or (may_lack_coordinates and not spherical):
            coordinates[axis] = np.arange(float(size))
        else:
            raise InputError(f"{axis}: has no coordinate, so nothing says where its nodes are; add one")
    arrays, shape = {}, tuple(map(len, coordinates.values()))
    for name in [*speeds, *(name for name in ANISOTROPY if name in dataset.data_vars)]:
        variable = dataset[name].variable.set_dims(dict(dataset[speeds[0]].sizes))
        data = variable.transpose(*(axis for axis in axes if axis in dims)).data
        arrays[name] = (data if is_on_gpu(data) else np.asarray(data)).reshape(shape)
        if name in speeds:
            with about(name):
                if not (stated := dataset[name].attrs.get("units", unit)):
                    raise InputError("has no units attribute; give speed_unit")
                arrays[name] = in_km_s(arrays[name], stated)
    return coordinates, spherical, arrays


def positions_along(coordinate: Any, speeds_are_in_metres: bool = False) -> np.ndarray:
    """In km, with z down, or in degrees."""
    values, axis, attrs = np.atleast_1d(coordinate.values).astype(float), coordinate.name, coordinate.attrs
    if axis in ("lat", "lon"):
        return values
    if "units" not in attrs and speeds_are_in_metres and values.any():
        raise InputError(f"{axis}: has no units attribute, and beside speeds in m/s it may be km or m; set it")
    length = str(attrs.get("units", "km")).lower()
    if not (in_metres := length in ("m", "meter", "meters", "metre", "metres")) and not length.startswith("k"):
        raise InputError(f"{axis}: expected units of km or m, found {length!r}")
    points_up = axis in ("z", "depth") and str(attrs.get("positive")).lower() == "up"  # as CF marks it
    return (0 - values if points_up else values) / (1000 if in_metres else 1)
