"""Writing a store so that it can resume, and never appears unfinished.

    .NAME.zarr.work/lock                       held by the driver
    .NAME.zarr.work/FINGERPRINT/store/         becomes NAME.zarr by one rename
    .NAME.zarr.work/FINGERPRINT/done/N.npz     shard N is on disk; holds its summary

The fingerprint is part of the path, so a worker left over from other work cannot write into this store.
"""

import contextlib
import math
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from filelock import FileLock, Timeout
from numpy.typing import ArrayLike

from wavemake.core.errors import InputError, WavemakeError
from wavemake.core.store.arrays import create_array
from wavemake.core.store.reader import FORMAT, Store, is_store
from wavemake.core.store.regions import ArrayFiles, flush
from wavemake.core.task import Plan, Region, Values, Variable

_LOCK_SECONDS = 10  # a killed run's driver takes a moment to go


class ShardWriter:
    """A worker's side, for one shard. `sharded` names the variables that shards write themselves."""

    def __init__(self, folder: Path, sharded: frozenset[str], number: int, region: Region) -> None:
        self._folder, self._sharded, self._region = folder, sharded, region
        self._marker = folder / "done" / f"{number}.npz"
        self._arrays: dict[str, ArrayFiles] = {}

    def is_done(self) -> bool:
        """Dask runs a shard again if its worker was lost before the driver heard of the result."""
        return self._marker.exists()

    def write(self, piece: Region, values: Values) -> None:
        store = self._folder / "store"
        for name, part in values.items():
            if name not in self._arrays:
                self._arrays[name] = ArrayFiles(store, zarr.open_array(store, path=name, mode="r+", zarr_format=3))
            self._arrays[name].write(self._region | piece, part)

    def finish(self, values: Values, device: str) -> None:
        self.write({}, {name: values[name] for name in self._sharded & values.keys()})
        flush(self._folder / "store" / name for name in self._arrays)
        draft = self._marker.with_suffix(f".{os.urandom(8).hex()}")
        with draft.open("wb") as file:
            summary = {name: value for name, value in values.items() if name not in self._sharded}
            np.savez(file, allow_pickle=False, _written=sorted(self._arrays), _device=device, **summary)
        flush([draft])
        draft.replace(self._marker)


class StoreWriter:
    """The driver's side. Use it as a context manager."""

    def __init__(self, output: Path, plan: Plan, fingerprint: str) -> None:
        self._output, self._plan = output.absolute(), plan
        self._sibling = self._output.with_name(f".{self._output.name}.work")
        self._folder = self._sibling / fingerprint
        self._store = self._folder / "store"
        self._lock = FileLock(self._sibling / "lock")
        # A variable without one of the split dimensions would have several writers.
        sharded = [
            name
            for name, variable in plan.variables.items()
            if name not in plan.known and not variable.gathered and plan.cut_dims <= set(variable.dims)
        ]
        self._sharded = frozenset(sharded)
        self.for_shard = partial(ShardWriter, self._folder, self._sharded)

    def __enter__(self) -> "StoreWriter":
        self._check_replaceable()
        self._sibling.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=_LOCK_SECONDS)
        except Timeout:
            raise WavemakeError(f"{self._output}: another process is writing this store") from None
        try:
            self._resume_or_start()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _check_replaceable(self) -> None:
        empty = self._output.is_dir() and not any(self._output.iterdir())
        if self._output.exists() and not empty and not is_store(self._output):
            raise InputError(f"{self._output}: exists and is not a wavemake store; move it or choose another output")

    def _resume_or_start(self) -> None:
        previous = self._sibling / "previous"
        if previous.exists() and not self._output.exists():  # killed between the two renames of `publish`
            previous.rename(self._output)
        # A worker left over from published work may have made the folders again, but not this file.
        resumable = (self._store / "zarr.json").exists()
        for entry in self._sibling.iterdir():
            if entry.is_dir() and not (resumable and entry == self._folder):
                shutil.rmtree(entry, ignore_errors=True)
        if resumable:
            return
        draft = self._sibling / "draft"
        (draft / "done").mkdir(parents=True)
        zarr.create_group(draft / "store")
        for name in self._sharded:
            variable = self._plan.variables[name]
            create_array(draft / "store", name, variable, self._shape(name), {**self._plan.split, **self._plan.piece})
        flush(draft.rglob("*"))
        draft.rename(self._folder)

    def _shape(self, name: str) -> tuple[int, ...]:
        return tuple(map(self._plan.length, self._plan.variables[name].dims))

    def finished_shards(self) -> set[int]:
        return {int(marker.stem) for marker in (self._folder / "done").glob("*.npz")}

    def summaries(self) -> Iterator[tuple[Region, Values]]:
        """One at a time, so that memory does not grow with the job."""
        for number, region in enumerate(self._plan.regions()):
            with np.load(self._folder / "done" / f"{number}.npz") as summary:
                yield region, summary

    def publish(self, values: Mapping[str, ArrayLike], attrs: Mapping[str, Any]) -> str:
        """Complete the store with the remaining variables, and give it its name. Returns what computed it."""
        whole = {**self._plan.known, **values}
        devices = self._gather({name for name in self._plan.variables if name not in whole})
        for name, value in whole.items():
            self._write_whole(name, np.asarray(value))
        for leftover in self._store.rglob("*.partial"):
            leftover.unlink(missing_ok=True)
        coordinates = [name for name, v in self._plan.variables.items() if v.coordinate and v.dims != (name,)]
        listing = {"coordinates": " ".join(coordinates)} if coordinates else {}
        attrs = {"wavemake_format": FORMAT, **attrs, "device": devices, **listing}
        zarr.open_group(self._store, mode="r+").attrs.update(attrs)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            zarr.consolidate_metadata(self._store)
        try:
            Store(self._store).check_files()
        except InputError as error:
            self.discard()
            raise WavemakeError(f"{error}. Its file was deleted, or the task left out a piece") from None
        flush([*self._store.glob("*/zarr.json"), *self._store.iterdir(), self._store])
        self._check_replaceable()
        if self._output.exists():
            self._output.rename(self._sibling / "previous")
        self._store.rename(self._output)
        flush([self._output.parent])
        shutil.rmtree(self._sibling, ignore_errors=True)
        return devices

    def discard(self) -> None:
        """Forget the finished shards."""
        (self._store / "zarr.json").unlink()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _gather(self, from_shards: set[str]) -> str:
        """Join the shards' devices and variables; these in files, because a list of spots need not fit in memory."""
        plan, devices = self._plan, set()
        gathered = {name: plan.variables[name] for name in from_shards - self._sharded}
        listed = {name for name, variable in gathered.items() if self._comes_in_rows(variable)}
        kinds = {name: object if gathered[name].dtype == "str" else gathered[name].dtype for name in gathered}
        placed = {name: np.empty(self._shape(name), kinds[name]) for name in gathered.keys() - listed}
        with contextlib.ExitStack() as stack:
            files = {name: stack.enter_context((self._folder / name).open("wb")) for name in listed}
            for region, summary in self.summaries():
                devices.add(str(summary["_device"]))
                if missing := from_shards - {*summary, *summary["_written"]}:
                    raise ValueError(f"the task gave no values for {', '.join(sorted(missing))}")
                for name, file in files.items():
                    file.write(self._checked_rows(name, region, summary[name]).tobytes())
                for name, joined in placed.items():
                    joined[tuple(region.get(dim, slice(None)) for dim in gathered[name].dims)] = summary[name]
        for name, joined in placed.items():
            self._write_whole(name, joined)
        for name in listed:
            self._write_rows(name)
        return ", ".join(sorted(devices)) or "cpu"

    def _comes_in_rows(self, variable: Variable) -> bool:
        """Whether the shards' parts, one after the other, are the variable."""
        if not variable.dims or not all(map(self._plan.length, variable.dims[1:])):
            return False
        first = variable.dims[0]
        return self._plan.sizes[first] is None or (self._plan.cut_dims == {first} and variable.dtype != "str")

    def _checked_rows(self, name: str, region: Region, rows: np.ndarray) -> np.ndarray:
        variable = self._plan.variables[name]
        part = region.get(variable.dims[0])
        shape = (part.stop - part.start if part else len(rows), *self._shape(name)[1:])
        return np.broadcast_to(rows, shape).astype(variable.dtype) if shape[0] else np.empty(0)

    def _write_whole(self, name: str, values: np.ndarray) -> None:
        variable = self._plan.variables[name]
        shape = [self._plan.sizes[dim] or size for dim, size in zip(variable.dims, values.shape, strict=True)]
        ArrayFiles(self._store, create_array(self._store, name, variable, tuple(shape), {})).write({}, values)

    def _write_rows(self, name: str) -> None:
        variable, source, row = self._plan.variables[name], self._folder / name, self._shape(name)[1:]
        row_bytes = np.dtype(variable.dtype).itemsize * math.prod(row)
        rows, step = source.stat().st_size // row_bytes, max(8 * 2**20 // row_bytes, 1)
        array = create_array(self._store, name, variable, (rows, *row), {variable.dims[0]: step})
        writer = ArrayFiles(self._store, array)
        with source.open("rb") as file:
            for start in range(0, rows, step):
                part = np.frombuffer(file.read(step * row_bytes), variable.dtype).reshape(-1, *row)
                writer.write({variable.dims[0]: slice(start, start + len(part))}, part)
