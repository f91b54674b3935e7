"""Files written past zarr-python are ordinary Zarr."""

import os

import numpy as np
import pytest
import zarr

from wavemake.core.device import host_buffer
from wavemake.core.store import direct
from wavemake.core.store.arrays import create_array, write_region
from wavemake.core.task import Variable


def write(folder, values, split, chunk_bytes):
    variable = Variable(("frame", "module", "pixel"), "float32", "1", "", compress=False, chunk_bytes=chunk_bytes)
    array = create_array(folder, "a", variable, values.shape, {"frame": split, "module": 1})
    for start in range(0, len(values), split):
        for module in range(values.shape[1]):
            region = {"frame": slice(start, min(start + split, len(values))), "module": slice(module, module + 1)}
            part = host_buffer(values[*region.values()].shape, np.float32, "cpu")
            part[:] = values[*region.values()]
            write_region(folder, array, region, part)
    return {path.name: path.read_bytes() for path in (folder / "a").iterdir()}


@pytest.mark.parametrize("chunk_bytes", [2**20, 2**23])
def test_they_read_back_with_and_without_direct_io_and_show_damage(tmp_path, monkeypatch, chunk_bytes):
    values, calls, write_file = np.random.default_rng(0).random((7, 2, 2**18), np.float32), [], direct.write_file
    monkeypatch.setattr(direct, "write_file", lambda *args, **kwargs: (calls.append(1), write_file(*args, **kwargs)))
    files = write(tmp_path / "direct", values, 3, chunk_bytes)
    assert len(calls) == 4  # the last, short files go through zarr-python
    monkeypatch.delattr(os, "O_DIRECT", raising=False)
    assert write(tmp_path / "buffered", values, 3, chunk_bytes) == files
    array = zarr.open_array(tmp_path / "direct" / "a")
    np.testing.assert_array_equal(array[:], values)
    np.testing.assert_array_equal(array[4, 1], values[4, 1])
    (tmp_path / "direct" / "a" / "c.1.1.0").write_bytes(b"oops" + files["c.1.1.0"][4:])
    with pytest.raises(ValueError, match="checksum"):
        array[3, 1]
