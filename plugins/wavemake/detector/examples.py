"""The demo's DSSC run and its offsets, in European XFEL's formats."""

from pathlib import Path

import h5py
import numpy as np

from wavemake.detector.models import MODELS
from wavemake.detector.runs.euxfel_writer import write_module_file

_DSSC = MODELS["dssc"]
_TRAINS, _CELLS, _ADU_PER_PHOTON = 6, 16, 9


def _offsets() -> np.ndarray:
    return np.random.default_rng(0).normal(55, 6, (_CELLS, *_DSSC.frame_shape))


def write_example_offsets(path: Path) -> None:
    with h5py.File(path, "w") as file:
        file["DSSC_EXAMPLE/Offset/0/data"] = _offsets().T


def write_example_run(path: Path) -> None:
    """Rings of small-angle scattering in every second pulse, recorded in shuffled cells."""
    random, offsets = np.random.default_rng(1), _offsets()
    train, position = np.divmod(np.arange(_TRAINS * _CELLS), _CELLS)
    cell = random.permutation(_CELLS)[position]
    row, column = np.indices(_DSSC.frame_shape)
    radius = np.hypot(0.866 * (row + 25), column - 200) / 17
    rings = 0.01 + 40 * (np.sin(radius) - radius * np.cos(radius)) ** 2 / radius**4

    def read(frames: slice) -> np.ndarray:
        flux = random.gamma(4, 0.25, cell[frames].size) * (position[frames] % 2 == 0)
        signal = _ADU_PER_PHOTON * random.poisson(flux[:, None, None] * rings) + offsets[cell[frames]]
        return np.rint(random.normal(signal, 1.2)).clip(0, 511).astype(np.uint16)[:, None]

    write_module_file(path, _DSSC, 0, 10_000 + train, 2 * position, cell, read)
