"""NXmx, for DIALS. Modules are stacked along the slow axis of each frame."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from wavemake.core.errors import InputError
from wavemake.geometry.crystfel import FLIP
from wavemake.geometry.detector import EV_ANGSTROM, Detector
from wavemake.geometry.series import ImageSeries

_DETECTOR = "/entry/instrument/detector"
_UNDERLOAD = -(2**20)


def write_nxmx(series: ImageSeries, path: Path) -> None:
    if not np.allclose(series.beam_direction, (0, 0, -1), atol=1e-6):
        raise InputError("NXmx has the beam along its z axis; describe the experiment with a beam along -z")
    frames, modules, slow, fast = series.shape
    with h5py.File(path, "w") as file:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        entry = _group(file, "entry", "NXentry", definition="NXmx", start_time=now, end_time_estimated=now)
        _group(entry, "source", "NXsource", name="wavemake")
        _write_sample(entry, series)
        instrument = _group(entry, "instrument", "NXinstrument", name="wavemake")
        wavelength = EV_ANGSTROM / series.energy_eV
        beam = _group(instrument, "beam", "NXbeam")
        _dataset(beam, "incident_wavelength", wavelength if np.ptp(wavelength) else wavelength[0], units="angstrom")
        _write_detector(instrument, series)
        group = _group(entry, "data", "NXdata")
        group.attrs["signal"] = "data"
        dtype = np.dtype(np.int32 if series.dtype.kind in "iu" else np.float32)
        data = group.create_dataset("data", (frames, modules * slow, fast), dtype, chunks=(1, modules * slow, fast))
        for batch in series.batches():
            values = series.read(batch).astype(dtype, copy=False)
            if series.read_mask:  # NXmx has no mask for each frame, but readers distrust values below `underload_value`
                np.copyto(values, _UNDERLOAD - 1, where=series.read_mask(batch, values) != 0)
            data[batch] = values.reshape(-1, modules * slow, fast)
        extras = _group(entry, "frames", "NXcollection")
        for name, values in series.per_frame.items():
            extras[name] = values.astype(h5py.string_dtype()) if values.dtype.kind in "UT" else values


def _write_sample(entry: h5py.Group, series: ImageSeries) -> None:
    turn = series.rotation
    sample = _group(entry, "sample", "NXsample", name="sample", depends_on="/entry/sample/axes/omega" if turn else ".")
    if turn:
        axes = _group(sample, "axes", "NXtransformations")
        angles = turn.start_deg + turn.step_deg * np.arange(series.shape[0])
        vector = FLIP * turn.axis / np.linalg.norm(turn.axis)
        _dataset(axes, "omega", angles, transformation_type="rotation", units="deg", vector=vector, depends_on=".")
        _dataset(axes, "omega_end", angles + turn.step_deg, units="deg")
        _dataset(axes, "omega_increment_set", turn.step_deg, units="deg")


def _write_detector(instrument: h5py.Group, series: ImageSeries) -> None:
    geometry, base = series.detector, f"{_DETECTOR}/transformations/base"
    detector = _group(
        instrument,
        "detector",
        "NXdetector",
        sensor_material="Si",
        saturation_value=np.int64((series.saturation or 2**31) - 1),
        underload_value=np.int64(_UNDERLOAD),
        depends_on=base,
    )
    # DIALS refuses a thickness of 0; a micron gives no parallax either.
    _dataset(detector, "sensor_thickness", geometry.sensor.thickness_mm if geometry.sensor else 1e-3, units="mm")
    if series.good is not None:
        detector["pixel_mask"] = (~series.good).astype(np.uint32).reshape(-1, series.shape[3])
    # DIALS gives every panel the same origin if their offsets depend on nothing.
    _translation(_group(detector, "transformations", "NXtransformations"), "base", np.zeros(3), ".")
    for index, panel in enumerate(geometry.panels):
        module, first_ss, first_fs = series.placement(index)
        origin = np.array([module * series.shape[2] + first_ss, first_fs])
        name = f"panel{index:05d}"  # readers take them in the order of their names
        group = _group(detector, name, "NXdetector_module", data_origin=origin, data_size=np.array(panel.shape))
        corner, fast, slow = _squared_up(geometry, index)
        _translation(group, "module_offset", corner, base)
        for axis, step in ("fast", fast), ("slow", slow):
            _translation(group, f"{axis}_pixel_direction", step, f"{_DETECTOR}/{name}/module_offset")


def _squared_up(geometry: Detector, panel: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The corner and steps with a right angle between them, which DIALS insists on and a refined `.geom` lacks."""
    fast, slow, rows = geometry.fast_step_mm[panel], geometry.slow_step_mm[panel], geometry.sizes[panel, 0]
    skew = float(slow @ fast / (fast @ fast))
    if abs(skew) * rows / 2 > 0.5:
        raise InputError(
            f"panel {geometry.names[panel]} is skewed by over half a pixel, which NXmx readers cannot take"
        )
    # The middle row stays where it is. The format has no hexagons; a quarter step is the mean shift of their rows.
    return geometry.position_mm(panel, 0, skew * rows / 2 + 0.25 * geometry.hexagonal), fast, slow - skew * fast


def _translation(group: h5py.Group, name: str, vector_mm: np.ndarray, depends_on: str) -> None:
    length = float(np.linalg.norm(vector_mm))
    direction = FLIP * vector_mm / length if length else np.array([0.0, 0.0, 1.0])
    attrs = {"vector": direction, "offset": np.zeros(3), "units": "mm", "depends_on": depends_on}
    _dataset(group, name, [length] if name == "base" else length, transformation_type="translation", **attrs)


def _group(parent: h5py.Group, key: str, nx_class: str, /, **fields: Any) -> h5py.Group:
    group = parent.create_group(key)
    group.attrs["NX_class"] = nx_class
    group.update(fields)
    return group


def _dataset(group: h5py.Group, name: str, value: Any, **attrs: Any) -> None:
    group.create_dataset(name, data=value).attrs.update(attrs)
