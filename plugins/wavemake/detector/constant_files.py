"""One module's constants from the facility's HDF5 files, or from NumPy files that use the same names."""

import math
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from wavemake.core.errors import InputError, reading
from wavemake.detector.models import Model
from wavemake.detector.parameters import ConstantsSource

_OURS = ("stage", "cell", "ss", "fs")
_FACILITY_AXES = {"gain": "stage", "cell": "cell", "slow_scan": "ss", "fast_scan": "fs"}
_GAIN_FACTORS = ("gain", "relativegain", "gainampmap", "ffmap")
_KNOWN = ("offset", "noise", "threshold", "thresholdsdark", "slopespc", "slopesff", *_GAIN_FACTORS)
_UNCHECKED = {"agipd": {"thresholdsdark", "slopespc", "slopesff"}, "lpd": {"relativegain", "gainampmap", "ffmap"}}
_LOW_OVER_MEDIUM_GAIN = 4.48
_MOST_VALUES = 2**30


@dataclass(frozen=True)
class FileConstant:
    name: str
    """In lower case, without JUNGFRAU's suffix."""
    path: Path
    key: str
    axes: tuple[str, ...]
    sizes: dict[str, int]

    def read(self) -> np.ndarray:
        """(stage, cell, ss, fs), with a length of 1 for an axis that the file lacks."""
        with reading(self.path, "constants"):
            array = next(array for _, key, array, _ in _arrays(self.path) if key == self.key)
            values = np.asarray(array, np.uint32 if self.name.startswith("badpixels") else np.float32)
        axes = [*self.axes, *(axis for axis in _OURS if axis not in self.axes)]
        return values.reshape(values.shape + (1,) * (4 - values.ndim)).transpose([axes.index(axis) for axis in _OURS])


class _Archived:
    """An array of an `.npz` file, whose shape is known before its values are read."""

    def __init__(self, archive: zipfile.ZipFile, member: str) -> None:
        self._archive, self._member = archive, member
        with archive.open(member) as file:
            is_first_version = npy.read_magic(file) == (1, 0)
            self.shape = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        with self._archive.open(self._member) as file:
            return np.asarray(npy.read_array(file), dtype)


def _arrays(path: Path) -> Iterator[tuple[str, str, Any, Any]]:
    """Each array's name, key, unread values, and the axes that the file states."""
    import h5py

    if path.suffix.lower() == ".npy":
        yield path.stem, "", np.load(path, mmap_mode="r"), None
    elif path.suffix.lower() == ".npz":
        archive = zipfile.ZipFile(path)
        for member in archive.namelist():
            if member.endswith(".npy"):
                yield member.removesuffix(".npy"), member, _Archived(archive, member), None
    else:
        file, keys = h5py.File(path), list[str]()
        file.visit(keys.append)
        for key in keys:
            if isinstance(item := file[key], h5py.Dataset):
                stated = item.attrs.get("dims", item.parent.attrs.get("dims"))
                yield key.removesuffix("/0/data").rpartition("/")[2], key, item, stated


def find_constants(
    paths: list[Path], model: Model, source: ConstantsSource, frame_shape: tuple[int, int]
) -> dict[str, FileConstant]:
    found: dict[str, FileConstant] = {}
    for path in paths:
        with reading(path, "constants"):
            path.stat()
            before = len(found)
            for label, key, array, stated in _arrays(path):
                name = label.lower().removesuffix("10hz")
                if name not in _KNOWN and not name.startswith("badpixels"):
                    continue
                if name in found:
                    raise InputError(f"{label} is also in {found[name].path}; give each module its own files")
                if name in _UNCHECKED.get(model.name, ()) and not source.use_unchecked_formulas:
                    raise InputError(
                        f"our use of {label} is unchecked against the facility; accept that by use_unchecked_formulas"
                    )
                if math.prod(array.shape) > _MOST_VALUES:
                    raise InputError(f"{label}: its shape {array.shape} is more than the limit of 2^30 values")
                axes = _axes(label, array.shape, stated, source.axes, frame_shape, name in ("offset", "noise"))
                found[name] = FileConstant(name, path, key, axes, dict(zip(axes, array.shape, strict=True)))
            if len(found) == before:
                raise InputError("holds no constant of a known name, such as Offset, Gain, Threshold or BadPixelsDark")
    return found


def _axes(
    label: str, shape: tuple[int, ...], stated: Any, given: Any, frame_shape: tuple[int, int], is_staged: bool
) -> tuple[str, ...]:
    if stated is not None:
        words = re.findall(r"[a-z_]{2,}", " ".join(w.decode() if isinstance(w, bytes) else w for w in np.ravel(stated)))
        candidates = [tuple(_FACILITY_AXES.get(word, "stage") for word in words)]
    else:
        orders = (
            [tuple(given)]
            if given
            else [_OURS, _OURS[::-1], ("stage", "cell", "fs", "ss"), ("ss", "fs", "cell", "stage")]
        )
        lacking = {3: {"stage"}, 2: {"stage", "cell"}}.get(len(shape), set())
        candidates = list(dict.fromkeys(tuple(axis for axis in order if axis not in lacking) for order in orders))

    def fits(axes: tuple[str, ...]) -> bool:
        sizes = dict(zip(axes, shape, strict=False))
        matches = len(sizes) == len(axes) == len(shape) and (sizes.get("ss"), sizes.get("fs")) == frame_shape
        return matches and sizes.get("stage", 1) <= (3 if is_staged else 16)

    fitting = [axes for axes in candidates if fits(axes)]
    if not fitting:
        raise InputError(
            f"{label}: its shape {shape} does not fit frames of {frame_shape} in the order {candidates[0]}"
        )
    if len(fitting) > 1:
        choices = " or ".join(f"[{', '.join(axes)}]" for axes in fitting)
        raise InputError(f"{label}: its shape {shape} leaves the order of its axes open; set axes to {choices}")
    return fitting[0]


def provides(found: dict[str, FileConstant]) -> set[str]:
    """Which of our constants these give."""
    ours = {"thresholdsdark": "threshold", "slopespc": "gain", "slopesff": "gain"} | dict.fromkeys(
        _GAIN_FACTORS, "gain"
    )
    names = {"bad" if name.startswith("badpixels") else ours.get(name, name) for name in found}
    return names | {"bias"} if "slopespc" in found else names


def read_constants(found: dict[str, FileConstant], model: Model, cells: int) -> dict[str, np.ndarray]:
    """Each with `cells` cells, or with one that serves all; a stage axis of length 1 likewise serves all stages."""

    def read(name: str) -> np.ndarray:
        values = found[name].read()
        if "cell" not in found[name].axes or values.shape[1] >= cells:
            return values[:, :cells]
        padding = [(0, 0), (0, cells - values.shape[1]), (0, 0), (0, 0)]
        return np.pad(values, padding, constant_values=np.nan if values.dtype.kind == "f" else 0)

    constants: dict[str, Any] = {name: read(name) for name in ("offset", "noise", "threshold") if name in found}
    if "thresholdsdark" in found:
        constants["threshold"] = read("thresholdsdark")[:2]
    for name in (name for name in found if name.startswith("badpixels")):
        constants["bad"] = constants.get("bad", np.uint32(0)) | read(name)
    with np.errstate(divide="ignore", invalid="ignore"):  # what is not finite is blanked and flagged later
        for name in (name for name in _GAIN_FACTORS if name in found):
            # JUNGFRAU's is in ADU per keV.
            factor = 1 / read(name) if (model.name, name) == ("jungfrau", "relativegain") else read(name)
            constants["gain"] = constants.get("gain", 1) * factor
        if "slopespc" in found:
            high_slope, high_intercept, _, medium_slope, medium_intercept = read("slopespc")[:5]
            ratio = high_slope / medium_slope
            constants["gain"] = constants.get("gain", 1) * np.stack(
                [1 + 0 * ratio, ratio, _LOW_OVER_MEDIUM_GAIN * ratio]
            )
            constants["bias"] = (high_intercept - medium_intercept * ratio)[None]
        if "slopesff" in found:
            flat = read("slopesff")[:1]
            constants |= {
                name: constants.get(name, 1) / flat for name in ("gain", "bias") if name in {"gain", *constants}
            }
    return constants
