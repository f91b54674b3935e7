"""Writing a whole Zarr file of uncompressed chunks straight from an array's memory.

zarr-python copies each chunk twice and the page cache copies it again, which costs three times the CPU of reading
and correcting a detector frame. Here the disk reads the array itself. A shard's index may put chunks anywhere,
so each starts on a page.
"""

import contextlib
import mmap
import os
from pathlib import Path

import google_crc32c
import numpy as np

PAGE = 4096
MOST_CHUNKS = 256


def write_file(path: Path, chunks: np.ndarray, is_shard: bool) -> None:
    """`chunks` is uint8 (chunk, byte), in whole pages. Each gets its checksum; the file appears whole and flushed."""
    count, size = chunks.shape
    index = np.column_stack([np.arange(count) * (size + PAGE), np.full(count, size + 4)]).astype("<u8").tobytes()
    ending = index + _checksum(index) if is_shard else b""
    # A page after each chunk for its checksum, and the index after the last checksum
    pages = np.frombuffer(mmap.mmap(-1, (count + 2) * PAGE), np.uint8)
    for number, chunk in enumerate(chunks):
        pages[number * PAGE : number * PAGE + 4] = np.frombuffer(_checksum(chunk), np.uint8)
    last = pages[(count - 1) * PAGE :]
    last[4 : 4 + len(ending)] = np.frombuffer(ending, np.uint8)
    gaps = [*pages[: (count - 1) * PAGE].reshape(-1, PAGE), last]
    buffers = [part for pair in zip(chunks, gaps, strict=True) for part in pair]

    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}.partial")
    written = 0
    with contextlib.suppress(OSError, AttributeError):  # not every system, file system or memory allows it
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_DIRECT, 0o666)
        with contextlib.closing(open(descriptor, "wb", buffering=0)):
            written = os.writev(descriptor, buffers)
    complete = written == sum(part.size for part in buffers)
    with draft.open("r+b" if complete else "wb") as file:
        if not complete:
            file.writelines(buffers)
        file.truncate(count * (size + PAGE) - PAGE + 4 + len(ending))
        os.fsync(file.fileno())
    draft.replace(path)


def _checksum(data: bytes | np.ndarray) -> bytes:
    return google_crc32c.value(data).to_bytes(4, "little")
