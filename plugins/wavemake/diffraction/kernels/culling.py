"""Proving that a patch of pixels receives no Bragg photons, for all domains and sources at once."""

import math
from typing import NamedTuple

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import larger, nearest, smaller
from wavemake.diffraction.kernels.amplitudes import row_start
from wavemake.diffraction.kernels.bragg import Scene
from wavemake.diffraction.kernels.optics import (
    PANEL_NUMBERS,
    TILE,
    Camera,
    Vector,
    dot,
    minus,
    position,
    scaled,
    split_index,
    step,
    times_matrix,
    vector_at,
)

# With more lattice points than this near a patch, computing the patch is cheaper than the proof.
_MOST_CANDIDATES = 512


class Envelope(NamedTuple):
    """Bounds that hold for every domain and source of a shot. Lengths are in Å and 1/Å."""

    numbers: Pointer
    """The mean cell's a, b and c; their inverse matrix; their lengths; the mean beam direction."""
    spot_radius: float
    tilt: float
    """A domain moves a scattering vector by at most this fraction of its length."""
    divergence: float
    lowest: float
    highest: float
    """With `lowest`: the range of wavenumbers."""


@shared
def tile_corner(camera: Camera, tile: int) -> tuple[int, int, int]:
    panel, row, column = split_index(tile, -(-camera.fast // TILE), -(-camera.slow // TILE))
    return panel, row * TILE, column * TILE


@shared
def selected_index(camera: Camera, pixel: tuple[int, int, int]) -> int:
    """A pixel's flat index, or -1 if it is not to be computed."""
    panel, row, column = pixel
    index = (panel * camera.slow + row) * camera.fast + column
    return index if row < camera.slow and column < camera.fast and camera.selected[index] else -1


@shared
def may_scatter(scene: Scene, envelope: Envelope, corner: tuple[int, int, int], side: int) -> bool:
    """False only if no spot reaches the square of pixels that starts at `corner`. `envelope` may be None."""
    if envelope is None:
        return True
    direction, radius = _cone(scene.camera, corner, side)
    beam = vector_at(envelope.numbers, 21)
    transfer = minus(direction, beam)
    length_squared = dot(transfer, transfer)
    lowest, highest = envelope.lowest, envelope.highest
    longest = (math.sqrt(length_squared) + radius + envelope.divergence) * highest
    # How far from the Ewald sphere, and from the line of the patch's centre, a contributing point can lie.
    off_sphere = envelope.spot_radius + envelope.tilt * longest + envelope.divergence * highest
    off_line = off_sphere + radius * highest

    slope = times_matrix(envelope.numbers, 0, transfer)
    h0, h1 = _index_range(slope[0], lowest, highest, envelope.numbers[18] * off_line)
    k0, k1 = _index_range(slope[1], lowest, highest, envelope.numbers[19] * off_line)
    l0, l1 = _index_range(slope[2], lowest, highest, envelope.numbers[20] * off_line)
    if h1 < h0 or k1 < k0 or l1 < l0:
        return False
    if (h1 - h0 + 1) * (k1 - k0 + 1) * (l1 - l0 + 1) > _MOST_CANDIDATES:
        return True
    inverse_length_squared = 1 / (length_squared + 1e-200)
    for h in range(int(h0), int(h1) + 1):
        for k in range(int(k0), int(k1) + 1):
            for l in range(int(l0), int(l1) + 1):
                hkl = float(h), float(k), float(l)
                point = times_matrix(envelope.numbers, 9, hkl)
                # |point + beam × ν| - ν falls as ν rises, so the two ends of the spectrum decide.
                outer, inner = step(point, beam, lowest), step(point, beam, highest)
                if dot(inner, inner) > (highest + off_sphere) ** 2:
                    continue
                if dot(outer, outer) < larger(lowest - off_sphere, 0.0) ** 2:
                    continue
                closest = smaller(larger(dot(point, transfer) * inverse_length_squared, lowest), highest)
                gap = minus(point, scaled(transfer, closest))
                if dot(gap, gap) <= off_line**2 and row_start(scene.table, hkl) >= 0:
                    return True
    return False


@shared
def _cone(camera: Camera, corner: tuple[int, int, int], side: int) -> tuple[Vector, float]:
    """A direction, and how far from it as a unit vector any sample point of the square can be."""
    panel, row, column = corner
    depth = (camera.layers - 1) * camera.layer_mm / 2
    centre = position(camera, panel, row + side / 2, column + side / 2, depth)
    fast = vector_at(camera.panels, panel * PANEL_NUMBERS + 3)
    slow = vector_at(camera.panels, panel * PANEL_NUMBERS + 6)
    diagonal_squared = dot(fast, fast) + dot(slow, slow) + 2 * abs(dot(fast, slow))
    half_side = (side + camera.hexagonal) / 2
    radius = math.sqrt(diagonal_squared * half_side**2 + depth**2)
    distance = math.sqrt(dot(centre, centre))
    return scaled(centre, 1 / distance), radius / (distance - radius) if distance > 2 * radius else 2.0


@shared
def _index_range(slope: float, lowest: float, highest: float, margin: float) -> tuple[float, float]:
    first, last = smaller(slope * lowest, slope * highest), larger(slope * lowest, slope * highest)
    return nearest(first - margin + 0.4999), nearest(last + margin - 0.4999)
