"""What a point of the detector sees, whatever scatters: direction, solid angle, absorption and polarisation."""

import math
from typing import Any, NamedTuple

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import int32, inverse_sqrt, present, signed, value_or

type Vector = tuple[Any, Any, Any]

TILE = 16
PANEL_NUMBERS = 13
RAY_NUMBERS = 9


class Camera(NamedTuple):
    panels: Pointer
    """For each panel: origin, fast step, slow step and normal in mm, then pixel area times distance."""
    selected: Pointer
    slow: int
    fast: int
    layers: int
    layer_mm: float
    attenuation_mm: float | None
    """None without a sensor."""
    hexagonal: int
    point_pixel: int


class Sources(NamedTuple):
    """Sources grouped into rays of one direction, and ordered by wavenumber within a ray."""

    rays: Pointer
    """For each ray: its direction, and the electric and magnetic field's."""
    n_rays: int
    starts: Pointer
    """Each ray's first source, then the number of sources."""
    wavenumber: Pointer
    """1 / wavelength, in float64."""
    weight: Pointer
    """Its type is the precision of the whole computation."""
    channel: Pointer
    kahn: float
    """NaN to leave polarisation out."""
    spacing: float
    """Of the wavenumbers, if in each ray it is even and the channels rise by `channel_step`. Else 0."""
    channel_step: int


@shared
def vector_at(numbers: Pointer, start: int) -> Vector:
    return numbers[start], numbers[start + 1], numbers[start + 2]


@shared
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@shared
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@shared
def scaled(a: Vector, factor: Any) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@shared
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@shared
def step(start: Vector, along: Vector, length: Any) -> Vector:
    return start[0] + along[0] * length, start[1] + along[1] * length, start[2] + along[2] * length


@shared
def times_matrix(numbers: Pointer, start: int, a: Vector) -> Vector:
    return (
        dot(vector_at(numbers, start), a),
        dot(vector_at(numbers, start + 3), a),
        dot(vector_at(numbers, start + 6), a),
    )


@shared
def split_index(index: int, inner: int, middle: int) -> tuple[int, int, int]:
    """A flat index as (outer, middle, inner). 32-bit division is several times faster on a GPU."""
    rest, last = divmod(np.uint32(index), np.uint32(inner))
    first, second = divmod(np.uint32(rest), np.uint32(middle))
    return signed(first), signed(second), signed(last)


@shared
def position(camera: Camera, panel: int, slow: float, fast: float, depth_mm: float) -> Vector:
    at = panel * PANEL_NUMBERS
    point = step(vector_at(camera.panels, at), vector_at(camera.panels, at + 3), fast)
    return step(step(point, vector_at(camera.panels, at + 6), slow), vector_at(camera.panels, at + 9), depth_mm)


@shared
def look(camera: Camera, pixel: tuple[int, int, int], oversample: int, sample: int) -> tuple[Vector, float]:
    """The direction of one of a pixel's oversample² × layers points, and its solid angle times the share absorbed."""
    panel, row, column = pixel
    layer, slow, fast = sample, 0.0, 0.0
    if oversample > 1:
        layer, j, i = split_index(sample, oversample, oversample)
        slow, fast = (j + 0.5) * (1 / oversample) - 0.5, (i + 0.5) * (1 / oversample) - 0.5
    if camera.hexagonal:
        # The corners of the rectangle belong to neighbours; moved by one pixel, they are the hexagon's tips.
        if 0.75 * abs(slow) + 0.5 * abs(fast) > 0.5:
            slow, fast = slow - math.copysign(1.0, slow), fast - math.copysign(0.5, fast)
        fast += 0.5 * (row & 1)
    point = position(camera, panel, row + 0.5 + slow, column + 0.5 + fast, layer * camera.layer_mm)
    closeness = inverse_sqrt(dot(point, point))
    direction = scaled(point, closeness)
    at = panel * PANEL_NUMBERS
    weight = closeness * closeness * (1e6 if camera.point_pixel else camera.panels[at + 12] * closeness)
    if present(camera.attenuation_mm):
        path = camera.layer_mm / (
            value_or(camera.attenuation_mm, 1.0) * dot(direction, vector_at(camera.panels, at + 9))
        )
        weight *= -math.expm1(-path) * math.exp(-layer * path)
    return direction, weight


@shared
def polarisation(sources: Sources, ray: int, direction: Vector) -> float:
    if sources.kahn != sources.kahn:
        return 1.0
    along, electric, magnetic = times_matrix(sources.rays, ray * RAY_NUMBERS, direction)
    return 0.5 * (1 + along * along - sources.kahn * (electric * electric - magnetic * magnetic))


@shared
def first_above(values: Pointer, start: int, stop: int, limit: float) -> int:
    """The first index from `start` whose value exceeds `limit`, or `stop`. The values must be ascending."""
    start, stop = int32(start), int32(stop)
    while start < stop:
        middle = int32(int32(start + stop) >> 1)
        if values[middle] > limit:
            stop = middle
        else:
            start = int32(middle + 1)
    return start
