"""CPU scheduling: plain loops over tiles and pixels."""

import numpy as np

from wavemake.core.kernels.jit import Pointer, cpu_kernel
from wavemake.core.kernels.primitives import as_pointers
from wavemake.diffraction.kernels.background import Matter, background_photons, tabulate
from wavemake.diffraction.kernels.bragg import RUNNING_NUMBERS, TALLY_NUMBERS, Scene, Share, Tally, pixel_photons
from wavemake.diffraction.kernels.culling import Envelope, may_scatter, selected_index, tile_corner
from wavemake.diffraction.kernels.optics import TILE, Camera, Sources, split_index
from wavemake.diffraction.kernels.response import Counting, Readout, Spread, blurred, count, read_out
from wavemake.diffraction.kernels.spots import describe_spot


@cpu_kernel
def add_spots(scene: Scene, envelope: Envelope | None, tally: Tally | None, tiles: Pointer, image: Pointer) -> None:
    view, bounds, sums = as_pointers(scene), as_pointers(envelope), as_pointers(tally)
    running = np.zeros(RUNNING_NUMBERS)
    for tile in tiles:
        panel, top, left = tile_corner(view.camera, tile)
        if not may_scatter(view, bounds, (panel, top, left), TILE):
            continue
        for row in range(top, top + TILE):
            for column in range(left, left + TILE):
                pixel = panel, row, column
                index = selected_index(view.camera, pixel)
                if index >= 0 and may_scatter(view, bounds, pixel, 1):
                    image[index] += pixel_photons(view, pixel, Share(0, 1, 0, 1), sums, running)


@cpu_kernel
def list_spots(camera: Camera, sizes: Pointer, tally: Tally, least: float, wholes: Pointer, reals: Pointer) -> None:
    view, sums = as_pointers(camera), as_pointers(tally)
    for reflection in range(tally.sums.size // TALLY_NUMBERS):
        if sums.sums[TALLY_NUMBERS * reflection] > least:
            wholes[0] += 1
            describe_spot(view, sizes, sizes.size // 2, sums, reflection, wholes[0], wholes, reals)


@cpu_kernel
def add_background(camera: Camera, sources: Sources, matter: Matter, profile: Pointer, image: Pointer) -> None:
    view, beam, sample, table = as_pointers(camera), as_pointers(sources), as_pointers(matter), as_pointers(profile)
    if profile is not None:
        for index in range(profile.size):
            tabulate(beam, sample, table, index)
    for index in range(image.size):
        if view.selected[index]:
            image[index] += background_photons(view, beam, sample, table, split_index(index, view.fast, view.slow))


@cpu_kernel
def count_photons(counting: Counting, expected: Pointer, counts: Pointer) -> None:
    for pixel in range(expected.size):
        counts[pixel] = count(counting, pixel, expected[pixel])


@cpu_kernel
def read_pixels(spread: Spread | None, readout: Readout, selected: Pointer, counts: Pointer, values: Pointer) -> None:
    blur = as_pointers(spread)
    for pixel in range(counts.size):
        values[pixel] = read_out(readout, pixel, blurred(blur, as_pointers(counts), pixel)) if selected[pixel] else 0
