"""The constant inputs in the form that kernels read, loaded onto a device once and kept while their object lives."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wavemake.core.device import Array, Device, array_module, finish_queued_work, to_device
from wavemake.core.errors import InputError
from wavemake.diffraction.background import Background
from wavemake.diffraction.kernels.amplitudes import Amplitudes
from wavemake.diffraction.kernels.optics import TILE, Camera
from wavemake.diffraction.structure_factors import StructureFactors
from wavemake.geometry.detector import Detector


def _once_per_device[F: Callable[..., Any]](load: F) -> F:
    loaded: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()
    loading = threading.Lock()

    @wraps(load)
    def cached(owner: Any, device: Device, *options: Any) -> Any:
        key = (array_module("gpu").cuda.runtime.getDevice() if device == "gpu" else device, *options)
        forms = loaded.setdefault(owner, {})
        if key not in forms:
            with loading:  # a worker's threads all ask at once
                form = forms.get(key) or load(owner, device, *options)
                finish_queued_work(device)
                forms[key] = form
        return forms[key]

    return cached  # type: ignore[return-value]


class LoadedDetector(NamedTuple):
    camera: Camera
    tiles: Array
    """Those with a selected pixel."""
    pixels: int
    """How many are selected."""
    sizes: Array


@_once_per_device
def load_detector(detector: Detector, device: Device, point_pixel: bool) -> LoadedDetector:
    vectors = [detector.origin_mm, detector.fast_step_mm, detector.slow_step_mm, detector.normal]
    panels = np.column_stack([*vectors, detector.pixel_area_mm2 * detector.distance_mm])
    _, slow, fast = detector.shape
    sensor = detector.sensor
    depth: tuple[int, float, float | None] = (1, 0.0, None)
    if sensor:
        depth = (int(sensor.layers), float(sensor.thickness_mm / sensor.layers), float(sensor.attenuation_mm))
    selected = to_device(detector.selected.view(np.uint8).ravel(), device)
    camera = Camera(
        to_device(panels.ravel(), device), selected, slow, fast, *depth, int(detector.hexagonal), int(point_pixel)
    )
    rows = np.logical_or.reduceat(detector.selected, np.arange(0, fast, TILE), axis=2)
    tiles = np.flatnonzero(np.logical_or.reduceat(rows, np.arange(0, slow, TILE), axis=1))
    pixels, sizes = int(np.count_nonzero(detector.selected)), to_device(detector.sizes.ravel(), device)
    return LoadedDetector(camera, to_device(tiles, device, np.int32), pixels, sizes)


@_once_per_device
def load_amplitudes(factors: StructureFactors, device: Device, dtype: np.dtype) -> Amplitudes:
    places = np.ravel_multi_index(tuple((factors.hkl - factors.hkl_min).T), factors.box_shape)
    if (repeats := np.bincount(places)[places] > 1).any():
        raise InputError(f"hkl: {factors.hkl[repeats.argmax()].tolist()} is listed more than once")
    present = factors.amplitude.any(axis=1)
    count = int(np.count_nonzero(present))
    values = np.empty((count + 1, factors.channels), dtype)
    values[:count], values[count] = (
        factors.amplitude if count == len(places) else factors.amplitude[present],
        factors.default_F,
    )
    default_row = count if factors.default_F else -1
    rows = np.full(np.prod(factors.box_shape), default_row, np.int32)
    rows[places] = np.where(present, np.cumsum(present) - 1, -1)
    h, k, l = factors.hkl_min.tolist()
    return Amplitudes(
        to_device(rows, device),
        (h, k, l),
        factors.box_shape,
        default_row,
        to_device(values.ravel(), device),
        factors.channels,
    )


@_once_per_device
def load_background(background: Background, device: Device) -> tuple[Array, Array]:
    return to_device(background.stol, device), to_device(background.polynomials().ravel(), device)
