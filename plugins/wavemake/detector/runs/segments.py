"""Where one module's frames lie in one file, and reading them from there."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from wavemake.core.errors import InputError, reading
from wavemake.core.page_cache import streaming
from wavemake.detector.runs.bare_chunks import frame_offsets, neighbours, read_frames

_JUNGFRAU_CODE_SHIFT = 14


@dataclass(frozen=True)
class Place:
    path: Path
    kind: Literal["hdf5", "zarr", "binary", "jungfrau"]
    """`jungfrau` is European XFEL's pair of datasets, `adc` and `gain`, with a row for each train."""
    dataset: str = ""
    module_position: int | None = None
    """On a stack's module axis, if it has one."""
    header_bytes: int = 0


@dataclass(frozen=True)
class Segment:
    """The frames that a file's index vouches for, with their recorded ids."""

    place: Place
    module: int
    frame_shape: tuple[int, int]
    rows: np.ndarray
    train: np.ndarray
    pulse: np.ndarray
    cell: np.ndarray
    dropped: dict[str, int] = field(default_factory=dict)


class RowReader:
    """Keeps the last file open, because opening one takes as long as reading 10 MB of it."""

    def __init__(self) -> None:
        self._closing = ExitStack()
        self._place: Place | None = None
        self._source: Any = None

    def close(self) -> None:
        self._closing.close()

    def read(self, place: Place, rows: np.ndarray, out: np.ndarray, positions: np.ndarray) -> None:
        """Put each row at its position in `out`, reading neighbours together."""
        with reading(place.path, "raw frames"):
            is_one_module = place.kind == "hdf5" and place.module_position is None
            if is_one_module and (offsets := frame_offsets(place.path, place.dataset)) is not None:
                read_frames(place.path, offsets[rows], out, positions)
                return
            if place != self._place:
                self.close()
                self._source, self._place = self._open(place), place
            with streaming(place.path):
                for row, target in neighbours(rows, 1, out, positions):
                    _read_span(place, self._source, slice(row, row + len(target)), target)

    def _open(self, place: Place) -> Any:
        if place.kind == "binary":
            return place.path
        if place.kind == "zarr":
            return open_zarr_array(place.path, place.dataset)
        import h5py

        # Without a chunk cache, HDF5 reads straight into our memory.
        return self._closing.enter_context(h5py.File(place.path, rdcc_nbytes=0))[place.dataset]


def _read_span(place: Place, source: Any, span: slice, target: np.ndarray) -> None:
    module: tuple[int, ...] = () if place.module_position is None else (place.module_position,)
    if place.kind == "binary":
        record = np.dtype([("header", np.uint8, place.header_bytes), ("words", "<u2", target.shape[1:])])
        target[:] = np.fromfile(source, record, len(target), offset=span.start * record.itemsize)["words"]
    elif place.kind == "zarr":
        target[:] = source[span, *module].reshape(target.shape)
    elif place.kind == "jungfrau":
        _read_jungfrau(source, span, target[:, 0])
    else:
        source.read_direct(target.reshape(-1, *source.shape[1 + len(module) :]), (span, *module))


def _read_jungfrau(group: Any, span: slice, target: np.ndarray) -> None:
    signal, code = group["adc"], group["gain"]
    per_train = signal.shape[1]
    for train in range(span.start // per_train, -(-span.stop // per_train)):
        first, stop = max(span.start, train * per_train), min(span.stop, (train + 1) * per_train)
        part, source = (
            target[first - span.start : stop - span.start],
            np.s_[train, first % per_train : stop - train * per_train],
        )
        signal.read_direct(part, source)
        codes = code[source]
        if codes.max() > 3 or part.max() >> _JUNGFRAU_CODE_SHIFT:
            raise InputError(f"{group.name}: expected 14-bit signals in adc and 2-bit codes in gain")
        part |= codes.astype(np.uint16) << _JUNGFRAU_CODE_SHIFT


def open_zarr_array(path: Path, name: str) -> Any:
    import zarr

    from wavemake.core.store.reader import Store

    # Only our own stores are known to have every chunk written; others leave out chunks of zeros.
    group = zarr.open_group(path, mode="r")
    return Store(path).files(name) if "wavemake_format" in group.attrs else group[name]
