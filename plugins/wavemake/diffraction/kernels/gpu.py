"""GPU scheduling.

Spots take three launches: list the tiles that may be lit, list their pixels that may be, and give each of those
a group of threads. Few pixels hold all the work, so a thread for each would leave most of the GPU idle.
"""

from functools import cache

import numpy as np

from wavemake.core.device import Array, array_module
from wavemake.core.kernels.cuda import WARP, cuda, fetch_add, lane_sum
from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.launch import Arguments, gpu_kernel, multiprocessors
from wavemake.core.kernels.primitives import advanced, as_pointers
from wavemake.diffraction.kernels.background import Matter, background_photons, tabulate
from wavemake.diffraction.kernels.bragg import RUNNING_NUMBERS, TALLY_NUMBERS, Scene, Share, Tally, pixel_photons
from wavemake.diffraction.kernels.culling import Envelope, may_scatter, selected_index, tile_corner
from wavemake.diffraction.kernels.optics import TILE, Camera, Sources, split_index
from wavemake.diffraction.kernels.response import Counting, Readout, Spread, blurred, count, read_out
from wavemake.diffraction.kernels.spots import describe_spot

_THREADS = 128
_BLOCKS_PER_MULTIPROCESSOR = 64
_RUNNING_SCRATCH = _THREADS * RUNNING_NUMBERS


def _blocks(threads: int) -> int:
    return -(-threads // _THREADS)


def add_spots(scene: Scene, envelope: Envelope | None, tally: Tally | None, tiles: Array, image: Array) -> None:
    most_pixels = tiles.size * TILE**2
    lists = array_module("gpu").empty(tiles.size + most_pixels, np.int32)
    arguments = Arguments(scene, envelope, tally, tiles, tiles.size, lists, np.zeros(2, np.int32), image)
    samples = scene.lattice.oversample**2 * scene.camera.layers
    sample_bits, domain_bits = _lane_split(samples, scene.lattice.n_domains, envelope is not None or tiles.size < 4096)
    limit = _BLOCKS_PER_MULTIPROCESSOR * multiprocessors()
    _list_tiles.launch(_blocks(tiles.size), arguments)
    _list_pixels.launch(min(tiles.size, limit), arguments)
    shade = _shade if envelope is None else _shade_spots
    shade.launch(min(_blocks(most_pixels << sample_bits + domain_bits), limit), arguments, sample_bits, domain_bits)


@cache
def _lane_split(samples: int, domains: int, few_pixels: bool) -> tuple[int, int]:
    """How many threads share a pixel's samples and its domains, as powers of two."""

    def merit(bits: tuple[int, int]) -> float:
        # Counted in domains: forming a sample's direction and weight costs about as much as two.
        rounds = -(-samples >> bits[0]) * (2 - (-domains >> bits[1]))
        busy = samples * (2 + domains) / (rounds << sum(bits))
        return busy * (1.25 if few_pixels else 1.1) ** sum(bits)

    widest = WARP.bit_length()
    return max(((first, second) for first in range(widest) for second in range(widest - first)), key=merit)


@gpu_kernel(threads=_THREADS)
def _list_tiles(
    scene: Scene,
    envelope: Envelope,
    tally: Tally,
    tiles: Pointer,
    n_tiles: int,
    lists: Pointer,
    lengths: Pointer,
    image: Pointer,
) -> None:
    position = cuda.grid(1)
    if position < n_tiles and may_scatter(scene, envelope, tile_corner(scene.camera, tiles[position]), TILE):
        lists[fetch_add(lengths, 0, 1)] = tiles[position]


@shared
def _even_bits(number: int) -> int:
    return number & 1 | number >> 1 & 2 | number >> 2 & 4 | number >> 3 & 8


@gpu_kernel(threads=TILE * TILE, resident=3)
def _list_pixels(
    scene: Scene,
    envelope: Envelope,
    tally: Tally,
    tiles: Pointer,
    n_tiles: int,
    lists: Pointer,
    lengths: Pointer,
    image: Pointer,
) -> None:
    for position in range(cuda.blockIdx.x, lengths[0], cuda.gridDim.x):
        panel, top, left = tile_corner(scene.camera, lists[position])
        # In Z order, the pixels that share a warp later are neighbours, and so take the same branches.
        pixel = panel, top + _even_bits(cuda.threadIdx.x >> 1), left + _even_bits(cuda.threadIdx.x)
        index = selected_index(scene.camera, pixel)
        if index >= 0 and may_scatter(scene, envelope, pixel, 1):
            lists[n_tiles + fetch_add(lengths, 1, 1)] = index


@gpu_kernel(threads=_THREADS, resident=4)
def _shade(
    scene: Scene,
    envelope: Envelope,
    tally: Tally,
    tiles: Pointer,
    n_tiles: int,
    lists: Pointer,
    lengths: Pointer,
    image: Pointer,
    sample_bits: int,
    domain_bits: int,
) -> None:
    # In registers, these would push the sums out of them.
    scratch = as_pointers(cuda.shared.array(_RUNNING_SCRATCH, np.float64))
    running = advanced(scratch, cuda.threadIdx.x * RUNNING_NUMBERS)
    bits = sample_bits + domain_bits
    lane = cuda.threadIdx.x & (1 << bits) - 1
    share = Share(lane & (1 << sample_bits) - 1, 1 << sample_bits, lane >> sample_bits, 1 << domain_bits)
    listed, per_block = lengths[1], _THREADS >> bits
    for first in range(cuda.blockIdx.x * per_block, listed, cuda.gridDim.x * per_block):
        position = first + (cuda.threadIdx.x >> bits)
        index, photons = 0, 0.0
        if position < listed:
            index = lists[n_tiles + position]
            pixel = split_index(index, scene.camera.fast, scene.camera.slow)
            photons = pixel_photons(scene, pixel, share, tally, running)
        photons = lane_sum(photons, 1 << bits)
        if position < listed and lane == 0:
            image[index] += photons


# Short runs of terms wait for their loads, so more threads are worth fewer registers.
_shade_spots = gpu_kernel(threads=_THREADS, resident=6)(_shade.function)


def list_spots(camera: Camera, sizes: Array, tally: Tally, least: float, wholes: Array, reals: Array) -> None:
    reflections = tally.sums.size // TALLY_NUMBERS
    arguments = Arguments(camera, sizes, tally, least, wholes, reals)
    _list_spots.launch(_blocks(reflections), arguments, sizes.size // 2, reflections)


@gpu_kernel(threads=_THREADS)
def _list_spots(
    camera: Camera, sizes: Pointer, tally: Tally, least: float, wholes: Pointer, reals: Pointer, panels: int, size: int
) -> None:
    reflection = cuda.grid(1)
    if reflection < size and tally.sums[TALLY_NUMBERS * reflection] > least:
        describe_spot(camera, sizes, panels, tally, reflection, fetch_add(wholes, 0, 1) + 1, wholes, reals)


def add_background(camera: Camera, sources: Sources, matter: Matter, profile: Array | None, image: Array) -> None:
    arguments = Arguments(camera, sources, matter, profile, image)
    if profile is not None:
        _tabulate.launch(_blocks(profile.size), arguments, profile.size)
    _background.launch(_blocks(image.size), arguments, image.size)


@gpu_kernel(threads=_THREADS)
def _tabulate(camera: Camera, sources: Sources, matter: Matter, profile: Pointer, image: Pointer, size: int) -> None:
    index = cuda.grid(1)
    if index < size:
        tabulate(sources, matter, profile, index)


@gpu_kernel(threads=_THREADS, resident=6)
def _background(camera: Camera, sources: Sources, matter: Matter, profile: Pointer, image: Pointer, size: int) -> None:
    index = cuda.grid(1)
    if index < size and camera.selected[index]:
        pixel = split_index(index, camera.fast, camera.slow)
        image[index] += background_photons(camera, sources, matter, profile, pixel)


def count_photons(counting: Counting, expected: Array, counts: Array) -> None:
    _count.launch(_blocks(expected.size), Arguments(counting, expected, counts), expected.size)


def read_pixels(spread: Spread | None, readout: Readout, selected: Array, counts: Array, values: Array) -> None:
    _read.launch(_blocks(counts.size), Arguments(spread, readout, selected, counts, values), counts.size)


@gpu_kernel(threads=_THREADS)
def _count(counting: Counting, expected: Pointer, counts: Pointer, size: int) -> None:
    pixel = cuda.grid(1)
    if pixel < size:
        counts[pixel] = count(counting, pixel, expected[pixel])


@gpu_kernel(threads=_THREADS)
def _read(spread: Spread, readout: Readout, selected: Pointer, counts: Pointer, values: Pointer, size: int) -> None:
    pixel = cuda.grid(1)
    if pixel < size:
        values[pixel] = read_out(readout, pixel, blurred(spread, counts, pixel)) if selected[pixel] else 0
