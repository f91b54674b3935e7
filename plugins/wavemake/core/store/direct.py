"""Zarr files of large chunks, written from and read into an array's own memory.

zarr-python copies each chunk twice while it holds the GIL, and the page cache copies it again. That costs three times
the CPU of reading and correcting a detector frame, and starves the thread that feeds a GPU. Here the disk reads the
array itself. A shard's index may put chunks anywhere, so each uncompressed one starts on a page.
"""

import contextlib
import io
import mmap
import os
from collections.abc import Sequence
from pathlib import Path

import google_crc32c
import numpy as np

PAGE = 4096
MOST_CHUNKS = 512  # one system call takes 1024 buffers
_ABSENT = 2**64 - 1


def write_file(path: Path, chunks: Sequence[np.ndarray | None], is_shard: bool, in_pages: bool) -> None:
    """Each chunk is its encoded bytes, or None beyond the array's end. The file appears whole and flushed."""
    index, buffers, position = np.full((len(chunks), 2), _ABSENT, "<u8"), list[np.ndarray](), 0
    # What does not fill a page goes through here: the end of each chunk with its checksum, and the index.
    spare = np.frombuffer(mmap.mmap(-1, 2 * (len(chunks) + 1) * PAGE), np.uint8)
    page = PAGE if in_pages else 1
    present = [(number, chunk) for number, chunk in enumerate(chunks) if chunk is not None]
    for number, chunk in present:
        index[number] = position, chunk.size + 4
        body = chunk.size - chunk.size % page
        ending = chunk[body:].tobytes() + _checksum(chunk)
        if is_shard and number == present[-1][0]:
            ending += index.tobytes() + _checksum(index.tobytes())
        padded = len(ending) + -len(ending) % page
        spare[: len(ending)] = np.frombuffer(ending, np.uint8)
        buffers += [chunk[:body], spare[:padded]]
        spare, size, position = spare[padded:], position + body + len(ending), position + body + padded

    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}.partial")
    written = 0
    with contextlib.suppress(OSError, AttributeError):  # not every system, file system or memory allows it
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | (os.O_DIRECT if in_pages else 0), 0o666)
        with contextlib.closing(open(descriptor, "wb", buffering=0)):
            written = os.writev(descriptor, buffers)
    with draft.open("r+b" if written == position else "wb") as file:
        if written != position:
            file.writelines(buffers)
        file.truncate(size)
        os.fsync(file.fileno())
    draft.replace(path)


class ChunkFile(io.FileIO):
    def __init__(self, path: Path, chunks_in_shard: int) -> None:
        """`chunks_in_shard` is 0 if the file is one chunk."""
        super().__init__(path)
        size = os.fstat(self.fileno()).st_size
        self._index = np.array([[0, size]])
        if chunks_in_shard:
            length = 16 * chunks_in_shard
            self._index = (
                self._checked(max(size - length - 4, 0), np.empty(length, np.uint8)).view("<u8").reshape(-1, 2)
            )

    def extent(self, numbers: list[int]) -> tuple[int, int]:
        """The bytes of the file between which these chunks lie."""
        spans = self._index[numbers].tolist()
        return min(start for start, _ in spans), max(start + size for start, size in spans)

    def read_chunk(self, number: int, out: np.ndarray | None = None) -> np.ndarray:
        start, size = self._index[number].tolist()
        if not 4 < size < _ABSENT or (out is not None and size != out.size + 4):
            raise ValueError(f"{Path(str(self.name)).name} lacks a chunk or its checksum")
        return self._checked(start, np.empty(size - 4, np.uint8) if out is None else out)

    def _checked(self, start: int, out: np.ndarray) -> np.ndarray:
        stored = bytearray(4)
        if os.preadv(self.fileno(), [out.data, stored], start) != out.size + 4 or stored != _checksum(out):
            raise ValueError(f"{Path(str(self.name)).name} has a wrong checksum")
        return out


def _checksum(data: bytes | np.ndarray) -> bytes:
    return google_crc32c.value(data).to_bytes(4, "little")
