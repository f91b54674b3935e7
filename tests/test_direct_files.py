"""What is written and read past zarr-python is ordinary Zarr."""

import os
from unittest import mock

import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from zarr.codecs import BloscCodec, ZstdCodec

from wavemake.core.device import host_buffer
from wavemake.core.store import arrays, direct, regions
from wavemake.core.task import Variable


def write(folder, values, split, **options):
    variable = Variable(("frame", "module", "pixel"), values.dtype.name, "1", "", **options)
    array = arrays.create_array(folder, "a", variable, values.shape, {"frame": split, "module": 1})
    writer = regions.ArrayFiles(folder, array)
    with mock.patch.object(zarr.Array, "__setitem__", side_effect=AssertionError):
        for start in range(0, len(values), split):
            for module in range(values.shape[1]):
                region = {"frame": slice(start, min(start + split, len(values))), "module": slice(module, module + 1)}
                part = host_buffer(values[*region.values()].shape, values.dtype, "cpu")
                part[:] = values[*region.values()]
                writer.write(region, part)
    return {path.name: path.read_bytes() for path in (folder / "a").iterdir()}


@pytest.mark.parametrize("chunk_bytes", [2**20, 2**23])
def test_they_read_back_with_and_without_direct_io_and_show_damage(tmp_path, monkeypatch, chunk_bytes):
    values = np.random.default_rng(0).random((7, 2, 2**18), np.float32)
    files = write(tmp_path / "direct", values, 3, compress=False, chunk_bytes=chunk_bytes)
    monkeypatch.delattr(os, "O_DIRECT", raising=False)
    assert write(tmp_path / "buffered", values, 3, compress=False, chunk_bytes=chunk_bytes) == files
    array = zarr.open_array(tmp_path / "direct" / "a")
    np.testing.assert_array_equal(array[:], values)
    np.testing.assert_array_equal(array[4, 1], values[4, 1])
    ours, whole = (
        regions.ArrayFiles(tmp_path / "direct", zarr.open_array(tmp_path / "direct", path="a")),
        files["c.1.1.0"],
    )
    for damaged in whole[:-1], whole[:3], b"", whole[:-9] + b"oops!" + whole[-4:], b"oops" + whole[4:]:
        (tmp_path / "direct" / "a" / "c.1.1.0").write_bytes(damaged)
        with pytest.raises(ValueError, match="checksum"):
            ours[3, 1]
    with pytest.raises(ValueError, match="checksum"):
        array[3, 1]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 2), st.sampled_from([1, 777, 1023, 1024, 3 * direct.PAGE - 1])),
    split=st.integers(1, 5),
    dtype=st.sampled_from(["float16", "float32", "float64", "int32", "uint8", "bool"]),
    compress=st.booleans(),
    chunk_bytes=st.sampled_from([3000, direct.PAGE, 20_000, 2**20]),
    data=st.data(),
)
def test_any_layout_reads_back(tmp_path_factory, shape, split, dtype, compress, chunk_bytes, data):
    values, folder = np.random.default_rng(0).poisson(1.0, shape).astype(dtype), tmp_path_factory.mktemp("store")
    with mock.patch.object(regions, "_LARGE_CHUNK_BYTES", 1):
        write(folder, values, split, compress=compress, chunk_bytes=chunk_bytes)
        ours = regions.ArrayFiles(folder, zarr.open_array(folder, path="a"))
    np.testing.assert_array_equal(ours.array[:], values)
    ends = st.none() | st.integers(-10, 2000)
    parts = [st.integers(-size, size - 1) | st.builds(slice, ends, ends) for size in shape]
    index = data.draw(st.tuples(*parts))[: data.draw(st.integers(0, 3))]
    np.testing.assert_array_equal(ours[index], values[index], strict=True)
    ours.array[:] = values[::-1]  # as zarr-python lays a file out
    np.testing.assert_array_equal(ours[index], values[::-1][index], strict=True)


@pytest.mark.parametrize("compressors", [None, ZstdCodec(), BloscCodec()])
def test_an_array_with_other_codecs_is_left_to_zarr(tmp_path, compressors):
    values = np.random.default_rng(0).random((2, 2**16))
    array = zarr.create_array(tmp_path, name="a", data=values, chunks=(1, 2**16), compressors=compressors)
    np.testing.assert_array_equal(regions.ArrayFiles(tmp_path, array)[1], values[1])
