"""Frames in plain HDF5 or Zarr stacks, and in bare binary files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from wavemake.core.errors import InputError
from wavemake.detector.models import Model
from wavemake.detector.parameters import Run
from wavemake.detector.runs.segments import Place, Segment


def stack_segments(
    group: Any, path: Path, kind: Literal["hdf5", "zarr"], model: Model, run: Run, frames_before: int
) -> list[Segment]:
    data = group.get(run.dataset)
    if not hasattr(data, "shape"):
        raise InputError(f"has no array {run.dataset!r}, only {', '.join(group)}; name the frames as dataset")
    extra = list(data.shape[1:-2])
    if data.ndim > 3 and (model.has_level or data.ndim == 5) and extra[-1] == model.planes:
        extra.pop()
    elif model.has_level:
        extra = [0, 0]
    if data.dtype.newbyteorder("=") != np.uint16 or data.ndim < 3 or len(extra) > 1:
        layout = f"(frame, [module,] {'2, ' * model.has_level}ss, fs)"
        raise InputError(f"{run.dataset}: expected uint16 {layout}, found {data.dtype} of shape {data.shape}")
    frames, count = data.shape[0], extra[0] if extra else 1
    modules = [run.module] if count == 1 else list(range(count))
    if "module" in group and group["module"].shape == (count,):
        modules = group["module"][:].tolist()

    def ids(name: str) -> np.ndarray | None:
        if name not in group:
            return None
        values = np.asarray(group[name][:])
        if values.dtype.kind not in "iu" or values.size not in (frames, frames * count) or values.min(initial=0) < 0:
            raise InputError(
                f"{name}: expected an id for each of the {frames} frames, found {values.dtype} {values.shape}"
            )
        return np.broadcast_to(values.reshape(frames, -1), (frames, count))

    train, pulse, cell = _frame_ids(ids, run, frames, count, frames_before)
    return [
        Segment(
            Place(path, kind, run.dataset, position if extra else None),
            module,
            data.shape[-2:],
            np.arange(frames),
            train[:, position],
            pulse[:, position],
            cell[:, position],
        )
        for position, module in enumerate(modules)
    ]


def binary_segment(path: Path, model: Model, run: Run, frames_before: int) -> Segment:
    """Whole modules of little-endian words, one after the other."""
    record = run.header_bytes + 2 * model.planes * model.frame_shape[0] * model.frame_shape[1]
    frames, rest = divmod(path.stat().st_size, record)
    if rest or not frames:
        raise InputError(
            f"is truncated, or its frames have a header: it holds {frames} frames of {record} bytes and {rest} bytes "
            "more; if so, set header_bytes"
        )
    train, pulse, cell = (ids[:, 0] for ids in _frame_ids(lambda _: None, run, frames, 1, frames_before))
    place = Place(path, "binary", header_bytes=run.header_bytes)
    return Segment(place, run.module, model.frame_shape, np.arange(frames), train, pulse, cell)


def _frame_ids(
    ids: Callable[[str], np.ndarray | None], run: Run, frames: int, modules: int, before: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each (frame, module). What is not recorded continues from the files before."""
    train, pulse, cell = ids(run.train_dataset), ids(run.pulse_dataset), ids(run.cell_dataset)
    number = np.broadcast_to(before + np.arange(frames)[:, None], (frames, modules))
    if cell is None:
        if run.cells is None:
            raise InputError(
                "records no cell ids; name them as cell_dataset, or give the pattern as cells, such as [0]"
            )
        cell = np.array(run.cells)[number % len(run.cells)]
    elif run.cells:
        raise InputError(f"records its cell ids as {run.cell_dataset!r}; leave cells out")
    if train is None:
        per_train = len(run.cells or [0])
        return number // per_train, number % per_train if pulse is None else pulse, cell
    if pulse is None:
        starts = np.flatnonzero(np.diff(train[:, 0], prepend=train[:1, 0] + 1))
        pulse = number - before - starts[np.searchsorted(starts, np.arange(frames), "right") - 1, None]
    return train, pulse, cell
