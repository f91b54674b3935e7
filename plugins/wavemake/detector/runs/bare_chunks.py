"""Reading an HDF5 dataset whose every chunk is just one frame's words.

h5py lets one thread read at a time, even from different files, and one reader cannot keep a disk busy.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from wavemake.core.page_cache import streaming


def frame_offsets(path: Path, name: str) -> np.ndarray | None:
    """Where each frame starts in the file. None if the dataset is stored in any other way."""
    status = path.stat()
    return _frame_offsets(path, name, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=16)  # HDF5 finds a chunk only by going through all before it
def _frame_offsets(path: Path, name: str, _version: tuple[int, ...]) -> np.ndarray | None:
    import h5py

    with h5py.File(path) as file:
        dataset = file[name]
        is_here = dataset.file == file and not file.userblock_size
        is_plain = dataset.dtype == np.uint16 and not dataset.id.get_create_plist().get_nfilters()
        if not (is_here and is_plain and dataset.chunks == (1, *dataset.shape[1:])):
            return None
        offsets = np.zeros(len(dataset), np.int64)
        dataset.id.chunk_iter(lambda chunk: offsets.__setitem__(chunk.chunk_offset[0], chunk.byte_offset))
    return offsets if offsets.all() else None


def neighbours(
    sources: np.ndarray, step: int, out: np.ndarray, positions: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """For frames that are adjacent in a file and in `out`: the first one's source, and their part of `out`."""
    breaks = np.flatnonzero((np.diff(sources) != step) | (np.diff(positions) != 1)) + 1
    for start, stop in pairwise([0, *breaks, sources.size]):
        yield int(sources[start]), out[positions[start] : positions[stop - 1] + 1]


def read_frames(path: Path, offsets: np.ndarray, out: np.ndarray, positions: np.ndarray) -> None:
    """Neighbours are read together: the system then asks the disk for larger blocks."""
    with streaming(path, offsets.min(), offsets.max() + out[0].nbytes), path.open("rb") as file:
        for offset, target in neighbours(offsets, out[0].nbytes, out, positions):
            file.seek(offset)
            if file.readinto(target.data) != target.nbytes:
                raise EOFError("it is cut short")
