"""Detector stores in other programs' formats."""

from pathlib import Path

import h5py
import numpy as np

from wavemake.core.errors import InputError
from wavemake.core.store.reader import Store
from wavemake.detector.flags import NO_DATA, Flag
from wavemake.detector.models import MODELS
from wavemake.detector.runs.euxfel_writer import write_module_file
from wavemake.geometry.cxi import write_cxi
from wavemake.geometry.nxmx import write_nxmx
from wavemake.geometry.placement import modules_of, to_modules
from wavemake.geometry.series import ImageSeries
from wavemake.geometry.stored import geometry_from_store

_BATCH_BYTES = 64 * 2**20


def export_cxi(assembled: Path, output: Path, geom: Path) -> None:
    write_cxi(_series(assembled), output, geom)


def export_nxmx(assembled: Path, output: Path) -> None:
    write_nxmx(_series(assembled), output)


def _series(path: Path) -> ImageSeries:
    """From `assembled.zarr` and the `corrected.zarr` beside it. A module that the run lacks keeps its slot."""
    assembled, corrected = Store(path), Store(path.with_name("corrected.zarr"))
    detector, data = geometry_from_store(assembled.read, assembled.attrs, placed=True), corrected.array("data")
    if not data.shape[0]:
        raise InputError(f"{corrected.path}: has no frames to export")
    modules, missing, energy = (
        corrected.read("module"),
        data.attrs.get("_FillValue"),
        assembled.attrs["photon_energy_eV"],
    )
    shape = (data.shape[0], max(modules_of(detector)) + 1, *data.shape[2:])
    per_photon = (
        assembled.attrs.get("units_per_photon") or {"photons": 1, "keV": energy / 1000}[str(data.attrs["units"])]
    )

    def in_slots(values: np.ndarray, blank: float) -> np.ndarray:
        if modules.size == shape[1]:
            return values
        stack = np.full((len(values), shape[1], *values.shape[2:]), blank, values.dtype)
        stack[:, modules] = values
        return stack

    def read(frames: slice) -> np.ndarray:
        stored = corrected.read("data", frames)
        values = stored.astype(np.float32, copy=False)
        if missing is not None:
            values[stored == missing] = np.nan
        return in_slots(values, np.nan)

    def read_mask(frames: slice, values: np.ndarray) -> np.ndarray:
        if "mask" in corrected:
            mask = in_slots(corrected.read("mask", frames) & blanking, NO_DATA)
            np.copyto(mask, np.uint32(Flag.VALUE_IS_NAN), where=np.isnan(values) & (mask == 0))  # its flag was kept
            return mask
        mask = np.isnan(values) * np.uint32(Flag.VALUE_IS_NAN)
        whole_frame = in_slots(corrected.read("frame_flags", frames)[..., None, None], NO_DATA)
        np.copyto(mask, whole_frame, where=whole_frame != 0)
        return mask

    kept = corrected.attrs["parameters"]["correction"]["keep_flags"]
    blanking = np.uint32(NO_DATA & ~sum({int(Flag[name]) for name in kept}))
    train, pulse, cell = (corrected.read(name) for name in ("train", "pulse", "cell"))
    labels = np.array([f"{a}:{b}" for a, b in zip(train, pulse, strict=True)])
    per_frame = {"trainId": train, "pulseId": pulse, "cellId": cell.max(axis=1), "experiment_identifier": labels}
    good = None
    if "selected" in assembled:
        good = ~to_modules(detector, ~assembled.read("selected"), range(shape[1]), (shape[2], shape[3]))
    return ImageSeries(
        detector,
        shape,
        np.dtype(np.float32),
        read,
        np.full(shape[0], energy),
        per_photon,
        good=good,
        read_mask=read_mask,
        per_frame=per_frame,
    )


def export_frames_last(store: Path, output: Path) -> None:
    """calng's order: an HDF5 group for each module, whose `data` is (fs, ss, frame)."""
    corrected = Store(store)
    data = corrected.array("data")
    frames, _, height, width = data.shape
    step = max(min(_BATCH_BYTES // (height * width * data.dtype.itemsize), frames), 1)
    with h5py.File(output, "w") as file:
        file["trainId"], file["pulseId"] = corrected.read("train"), corrected.read("pulse")
        for position, module in enumerate(corrected.read("module")):
            group = file.create_group(f"module{module:02d}")
            group["cellId"] = corrected.read("cell", (slice(None), position))
            chunks = (min(width, 32), height, step) if frames else None
            target = group.create_dataset("data", (width, height, frames), data.dtype, chunks=chunks)
            target.attrs.update({key: data.attrs[key] for key in ("units", "_FillValue") if key in data.attrs})
            for start in range(0, frames, step):
                span = slice(start, start + step)
                target[..., span] = _transposed(corrected.read("data", (span, position)))


def _transposed(frames: np.ndarray) -> np.ndarray:
    """Row by row, which stays in the cache and is five times faster than NumPy's own copy."""
    result = np.empty(frames.shape[::-1], frames.dtype)
    for row in range(frames.shape[1]):
        result[:, row] = frames[:, row].copy().T
    return result


def export_euxfel(store: Path, folder: Path) -> None:
    """A simulated raw run as a folder of European XFEL's files."""
    raw = Store(store)
    train, pulse, cells = (raw.read(name) for name in ("train", "pulse", "cell"))
    model = MODELS[raw.attrs["model"]]
    folder.mkdir()
    for position, module in enumerate(raw.read("module").tolist()):
        path = folder / f"RAW-R0001-{model.file_tag}{module + model.first_module:02d}-S00000.h5"

        def read(frames: slice, position: int = position) -> np.ndarray:
            return raw.read("data", (frames, position))

        write_module_file(path, model, module, train, pulse, cells[:, position], read)
