"""Reading an HDF5 dataset whose every chunk is just one frame's words.

h5py lets one thread read at a time, even from different files, and one reader cannot keep a disk busy.
"""

from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np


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


def read_frames(path: Path, offsets: np.ndarray, out: np.ndarray, positions: np.ndarray) -> None:
    """Neighbours are read together: the system then asks the disk for larger blocks."""
    breaks = np.flatnonzero((np.diff(offsets) != out[0].nbytes) | (np.diff(positions) != 1)) + 1
    with path.open("rb") as file:
        for start, stop in pairwise([0, *breaks, offsets.size]):
            target = out[positions[start] : positions[stop - 1] + 1]
            file.seek(offsets[start])
            if file.readinto(target.data) != target.nbytes:
                raise EOFError("it is cut short")
