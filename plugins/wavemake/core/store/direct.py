"""Writing a whole Zarr file of large chunks straight from an array's memory.

zarr-python copies each chunk twice while it holds the GIL, and the page cache copies it again. That costs three times
the CPU of reading and correcting a detector frame, and starves the thread that feeds a GPU. Here the disk reads the
array itself. A shard's index may put chunks anywhere, so each starts on a page.
"""

import contextlib
import mmap
import os
from collections.abc import Sequence
from pathlib import Path

import google_crc32c
import numpy as np

PAGE = 4096
MOST_CHUNKS = 256
_ABSENT = 2**64 - 1


def write_file(path: Path, chunks: Sequence[np.ndarray | None], is_shard: bool) -> None:
    """Each chunk is its encoded bytes, or None beyond the array's end. The file appears whole and flushed."""
    index, buffers, position = np.full((len(chunks), 2), _ABSENT, "<u8"), list[np.ndarray](), 0
    # What does not fill a page goes through here: the end of each chunk with its checksum, and the index.
    spare = np.frombuffer(mmap.mmap(-1, 2 * (len(chunks) + 1) * PAGE), np.uint8)
    present = [(number, chunk) for number, chunk in enumerate(chunks) if chunk is not None]
    for number, chunk in present:
        index[number] = position, chunk.size + 4
        body = chunk.size - chunk.size % PAGE
        ending = chunk[body:].tobytes() + _checksum(chunk)
        if is_shard and number == present[-1][0]:
            ending += index.tobytes() + _checksum(index.tobytes())
        padded = len(ending) + -len(ending) % PAGE
        spare[: len(ending)] = np.frombuffer(ending, np.uint8)
        buffers += [chunk[:body], spare[:padded]]
        spare, size, position = spare[padded:], position + body + len(ending), position + body + padded

    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}.partial")
    written = 0
    with contextlib.suppress(OSError, AttributeError):  # not every system, file system or memory allows it
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_DIRECT, 0o666)
        with contextlib.closing(open(descriptor, "wb", buffering=0)):
            written = os.writev(descriptor, buffers)
    with draft.open("r+b" if written == position else "wb") as file:
        if written != position:
            file.writelines(buffers)
        file.truncate(size)
        os.fsync(file.fileno())
    draft.replace(path)


def _checksum(data: bytes | np.ndarray) -> bytes:
    return google_crc32c.value(data).to_bytes(4, "little")
