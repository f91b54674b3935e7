"""Reading our stores for a quick look. A Zarr group and an xarray dataset serve alike."""

from functools import partial
from typing import Any

import numpy as np

from wavemake.diffraction.crystal import cell_vectors
from wavemake.geometry.detector import Detector
from wavemake.geometry.stored import geometry_from_store

type Result = Any


def read(result: Result, name: str, index: Any = ...) -> np.ndarray:
    return np.asarray(result[name][index])


def detector_of(result: Result) -> Detector:
    return geometry_from_store(partial(read, result), result.attrs).select(mask=read(result, "selected"))


def miller_indices(result: Result, reflections: slice | np.ndarray) -> np.ndarray:
    return np.stack([read(result, index, reflections) for index in "hkl"], axis=1)


def inverse_d(result: Result, reflections: slice | np.ndarray) -> np.ndarray:
    """In 1/Å."""
    reciprocal = np.linalg.inv(cell_vectors(*result.attrs["cell"])).T
    return np.linalg.norm(miller_indices(result, reflections) @ reciprocal, axis=1)
