"""The writer and the reader, in this process."""

import itertools
import json
import shutil
import tracemalloc
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from backbone.harness import contents
from wavemake import InputError, InputPath, Plan, Store, Task, Variable, WavemakeError, run_task
from wavemake.core import cli, page_cache
from wavemake.core.store import regions, writer

COMPUTED, BROKEN = [], set()


@pytest.fixture(autouse=True)
def forget():
    COMPUTED.clear()
    BROKEN.clear()


class Grid(Task):
    """Every way in which a variable can reach a store."""

    shape: tuple[int, int] = (5, 6)
    split: tuple[int, int] = (2, 4)
    in_pieces: bool = False
    chunk_bytes: int = 2**20
    offset: int = 0
    notes: InputPath | None = None

    variables: ClassVar = {
        "count": Variable(("y", "x"), "int32", "1", "written by shards"),
        "level": Variable(("y", "x"), "float32", "m", "written by shards, without a codec", compress=False),
        "parity": Variable(("y", "x"), "bool", "1", "gathered", gathered=True),
        "height": Variable(("y",), "float64", "m", "lacks a split dimension"),
        "label": Variable(("y",), "str", "1", "gathered text", gathered=True),
        "found": Variable(("find",), "int64", "1", "listed", gathered=True),
        "total": Variable((), "int64", "1", "from finish"),
        "y": Variable(("y",), "int64", "1", "known"),
        "name": Variable(("x",), "str", "1", "a known coordinate", coordinate=True),
    }

    def expected(self):
        return np.arange(np.prod(self.shape), dtype="int32").reshape(self.shape) + self.offset

    def plan(self):
        sizes, split = dict(zip("yx", self.shape, strict=True)), dict(zip("yx", self.split, strict=True))
        known = {"y": np.arange(sizes["y"]), "name": [f"é{x}" for x in range(sizes["x"])]}
        variables = {name: replace(each, chunk_bytes=self.chunk_bytes) for name, each in self.variables.items()}
        return Plan(sizes | {"find": None}, variables, split, known, piece={"y": 1} if self.in_pieces else {})

    def compute(self, shard):
        rows, columns = shard.indices("y"), shard.region["x"]
        if (rows[0], columns.start) in BROKEN:
            raise RuntimeError("broken")
        COMPUTED.append((rows[0], columns.start))
        count = self.expected()[shard.region["y"], columns]
        values = {"parity": count % 2 == 1, "height": 1.5 * np.array(rows), "found": count[count % 7 == 3]}
        values |= {"label": np.array([f"row {y}" for y in rows]), "sum": count.sum()}
        if not self.in_pieces:
            return values | {"count": count, "level": count / 2}
        for y, row in zip(rows, count, strict=True):
            if y not in BROKEN:
                shard.write({"y": slice(y, y + 1)}, {"count": row[None], "level": row[None] / 2})
        return values

    def finish(self, plan, summaries):
        return {"total": sum(summary["sum"] for _, summary in summaries)}


def check(task, path):
    expected = task.expected()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = xr.open_zarr(path).load()
    np.testing.assert_array_equal(result["count"], expected)
    np.testing.assert_array_equal(result.level, expected / 2)
    np.testing.assert_array_equal(result.parity, expected % 2 == 1)
    np.testing.assert_array_equal(result.height, 1.5 * np.arange(len(expected)))
    assert result.label.values.tolist() == [f"row {y}" for y in range(len(expected))]
    parts = (expected[region["y"], region["x"]] for region in task.plan().regions())
    assert result.found.values.tolist() == [value for part in parts for value in part[part % 7 == 3]]
    assert result.total == expected.sum()
    assert set(result.coords) == {"y", "name"} and result["count"].dtype == "int32"
    assert all("units" in variable.attrs for variable in result.variables.values())
    assert not list(Store(path).faults())
    return result


lengths = st.tuples(st.integers(1, 6), st.integers(1, 6))


@given(shape=lengths, split=lengths, in_pieces=st.booleans(), chunk_bytes=st.sampled_from([8, 2**20]))
def test_any_layout_is_stored_whole_with_one_writer_for_each_file(
    tmp_path_factory, shape, split, in_pieces, chunk_bytes
):
    task = Grid(shape=shape, split=split, in_pieces=in_pieces, chunk_bytes=chunk_bytes)
    written, flush = Counter(), regions.flush
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(regions, "flush", lambda paths: (written.update(paths := list(paths)), flush(paths)))
        path = run_task(task, tmp_path_factory.mktemp("layout") / "grid.zarr")
    check(task, path)
    assert set(written.values()) == {1}
    assert len(written) == len(list(path.glob("*/c*")))
    assert [entry.name for entry in path.parent.iterdir()] == ["grid.zarr"]


def test_attributes_say_how_a_store_was_made(tmp_path):
    (tmp_path / "notes").write_text("a")
    task = Grid(notes=tmp_path / "notes")
    attrs = check(task, run_task(task, tmp_path / "grid.zarr", device="cpu")).attrs
    assert (attrs["wavemake_format"], attrs["revision"], attrs["device"]) == (1, 1, "cpu")
    assert Grid.parse(attrs["parameters"]) == task
    assert attrs["inputs"]["notes"].startswith("sha256:") and attrs["wavemake_version"]


def interrupt(task, path):
    BROKEN.add((2, 4))
    with pytest.raises(RuntimeError, match="broken"):
        run_task(task, path)
    BROKEN.clear()
    finished = COMPUTED.copy()
    COMPUTED.clear()
    return finished


def test_resuming_repeats_nothing_and_gives_the_same_bytes(tmp_path):
    before = interrupt(Grid(), tmp_path / "a.zarr")
    assert len(before) >= 3 and not (tmp_path / "a.zarr").exists()
    run_task(Grid(), tmp_path / "a.zarr")
    assert sorted(before + COMPUTED) == list(itertools.product([0, 2, 4], [0, 4]))
    assert contents(tmp_path / "a.zarr") == contents(run_task(Grid(), tmp_path / "b.zarr"))


@pytest.mark.parametrize("change", ["parameter", "input", "revision"])
def test_shards_of_other_work_are_never_mixed_in(tmp_path, monkeypatch, change):
    (tmp_path / "notes").write_text("a")
    interrupt(Grid(notes=tmp_path / "notes"), tmp_path / "a.zarr")
    (tmp_path / "notes").write_text("b" if change == "input" else "a")
    monkeypatch.setattr(Grid, "revision", 1 + (change == "revision"))
    task = Grid(notes=tmp_path / "notes", offset=int(change == "parameter"))
    check(task, run_task(task, tmp_path / "a.zarr"))
    assert len(COMPUTED) == 6


def test_an_input_that_changes_during_the_run_is_noticed(tmp_path, monkeypatch):
    (tmp_path / "notes").write_text("a")
    monkeypatch.setattr(Grid, "prepare", lambda self, device: self.notes.write_text("b"))
    with pytest.raises(WavemakeError, match="an input changed"):
        run_task(Grid(notes=tmp_path / "notes"), tmp_path / "a.zarr")
    assert not (tmp_path / "a.zarr").exists() and not list(tmp_path.rglob("*.npz"))


def test_a_stop_at_any_step_of_the_driver_leaves_the_old_store_or_the_new(tmp_path, monkeypatch):
    class Stop(BaseException):
        pass

    def stopping(function):
        def step(*arguments):
            if next(steps) == last:
                raise Stop
            return function(*arguments)

        return step

    old, new = (contents(run_task(Grid(offset=n, split=(5, 6)), tmp_path / f"{n}.zarr")) for n in (0, 1))
    task, path = Grid(offset=1, split=(5, 6)), tmp_path / "a.zarr"
    for last in itertools.count():  # noqa: B007 (`step` reads it)
        shutil.rmtree(path, ignore_errors=True)
        shutil.copytree(tmp_path / "0.zarr", path)
        steps = itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(writer, "flush", stopping(writer.flush))
            patch.setattr(writer.ArrayFiles, "write", stopping(writer.ArrayFiles.write))
            patch.setattr(Path, "rename", stopping(Path.rename))
            try:
                run_task(task, path)
                break
            except Stop:
                assert contents(path if path.exists() else tmp_path / ".a.zarr.work" / "previous") in (old, new)
        assert contents(run_task(task, path)) == new
    assert last > 10


def test_a_late_write_of_a_left_over_worker_does_no_harm(tmp_path):
    path = run_task(Grid(), tmp_path / "a.zarr")
    late = tmp_path / ".a.zarr.work" / Store(path).attrs["fingerprint"] / "store" / "count" / "c.0.0"
    late.parent.mkdir(parents=True)
    late.touch()
    check(Grid(), run_task(Grid(), path))


def test_a_store_with_a_hole_is_not_published(tmp_path):
    BROKEN.add(3)
    with pytest.raises(WavemakeError, match="left out a piece"):
        run_task(Grid(in_pieces=True), tmp_path / "a.zarr")
    assert not (tmp_path / "a.zarr").exists()
    BROKEN.clear()
    check(Grid(), run_task(Grid(in_pieces=True), tmp_path / "a.zarr"))


def test_other_data_is_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match="is not a wavemake store"):
        run_task(Grid(), tmp_path)
    assert (tmp_path / "thesis.tex").read_text() == "mine"


def test_one_driver_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_LOCK_SECONDS", 0)
    first = writer.StoreWriter(tmp_path / "a.zarr", Grid().plan(), "first")
    with first, pytest.raises(WavemakeError, match="another process is writing"):
        run_task(Grid(), tmp_path / "a.zarr")


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 3] ^= 1
    file.write_bytes(data)


DAMAGE = {
    "deleted": Path.unlink,
    "emptied": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-5]),
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "flipped": flip_a_bit,
}


@pytest.mark.parametrize("chunk_bytes", [8, 2**20])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_an_error_and_never_other_numbers(tmp_path, monkeypatch, capsys, damage, chunk_bytes):
    monkeypatch.setattr(cli, "_start_logging", lambda *_: None)
    path = run_task(Grid(chunk_bytes=chunk_bytes), tmp_path / "a.zarr")
    assert cli.main(["verify", str(path)]) == 0
    for name in "count", "level":
        DAMAGE[damage](path / name / "c.1.0")
        with pytest.raises(InputError, match=f"a.zarr/{name}"):
            Store(path).read(name)
    assert cli.main(["verify", str(path)]) == 1
    named = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert named == [str(path), f"{path}/count/c.1.0", f"{path}/level/c.1.0"]


def test_reading_part_of_a_file_leaves_the_rest_in_the_page_cache(tmp_path, monkeypatch):
    """The system has read it ahead, and would read it again."""
    chunk, freed = 2**17, []
    store = Store(run_task(Grid(shape=(4, chunk // 4), split=(4, chunk // 4), chunk_bytes=chunk), tmp_path / "a.zarr"))
    monkeypatch.setattr(page_cache, "_LONG_READ_BLOCKS", 0)
    monkeypatch.setattr(page_cache.os, "posix_fadvise", lambda _, start, length, __: freed.append((start, length)))
    store.read("level", slice(1, 3))
    padded = chunk + 4096
    assert freed == [(padded, padded + chunk + 4)]


def test_a_missing_chunk_stops_the_next_step_before_it_starts(tmp_path):
    path = run_task(Grid(), tmp_path / "a.zarr")
    (path / "count" / "c.2.1").unlink()
    COMPUTED.clear()
    with pytest.raises(InputError, match=r"count/c\.2\.1: is missing"):
        run_task(Grid(notes=path), tmp_path / "b.zarr")
    assert not COMPUTED


def test_a_newer_format_is_refused(tmp_path):
    path = run_task(Grid(), tmp_path / "a.zarr")
    metadata = json.loads((path / "zarr.json").read_text())
    metadata["attributes"]["wavemake_format"] += 1
    (path / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="needs a newer wavemake"):
        run_task(Grid(notes=path), tmp_path / "b.zarr")


class Spectra(Task):
    shots: int
    variables: ClassVar = {"spectrum": Variable(("shot", "energy"), "float32", "1", "per shot", gathered=True)}

    def plan(self):
        return Plan({"shot": self.shots, "energy": 2**18}, self.variables, {"shot": 1})

    def compute(self, shard):
        return {"spectrum": np.full((1, 2**18), shard.region["shot"].start, "float32")}


def test_the_driver_does_not_hold_a_gathered_variable_whole(tmp_path):
    tracemalloc.start()
    try:
        path = run_task(Spectra(shots=150), tmp_path / "a.zarr")
        assert tracemalloc.get_traced_memory()[1] < 75 * 2**20
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(Store(path).read("spectrum", (slice(None), -1)), np.arange(150))
