"""A run's frames, aligned across modules by (train, pulse)."""

from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any

import numpy as np

from wavemake.core.errors import InputError, about, reading
from wavemake.detector.models import Model
from wavemake.detector.parameters import Run, Selection, Span
from wavemake.detector.runs import euxfel
from wavemake.detector.runs.segments import Place, RowReader, Segment
from wavemake.detector.runs.stacks import binary_segment, stack_segments

MISSING = -1
_MOST_MODULES = 256


@dataclass(frozen=True)
class FrameList:
    """Some frames of one module, as a worker needs them. Each array has MISSING where the module recorded nothing."""

    places: dict[int, Place]
    place: np.ndarray
    row: np.ndarray
    cell: np.ndarray

    def stacks(self, selections: Sequence[np.ndarray], buffers: np.ndarray) -> Generator[np.ndarray]:
        """Each selection's frames, which must exist. The next are read meanwhile, into the other of two buffers."""
        with closing(RowReader()) as reader, ThreadPoolExecutor(1) as thread:
            reads = (thread.submit(self._read, reader, some, buffers[n % 2]) for n, some in enumerate(selections))
            for current, _coming in pairwise(chain(reads, [None])):
                assert current
                yield current.result()

    def _read(self, reader: RowReader, chosen: np.ndarray, out: np.ndarray) -> np.ndarray:
        for number in np.unique(self.place[chosen]):
            positions = np.flatnonzero(self.place[chosen] == number)
            reader.read(self.places[number], self.row[chosen][positions], out, positions)
        return out[: chosen.size]


@dataclass(frozen=True)
class RunIndex:
    modules: list[int]
    frame_shape: tuple[int, int]
    train: np.ndarray
    pulse: np.ndarray
    places: list[Place]
    place: np.ndarray
    row: np.ndarray
    cell: np.ndarray
    """These three are (frame, module)."""
    dropped: dict[str, int]
    """Frames of single modules, by reason."""
    conditions: dict[str, Any]

    def frames_of(self, position: int, frames: Any) -> FrameList:
        place = self.place[frames, position]
        places = {
            int(n): replace(self.places[n], path=self.places[n].path.absolute()) for n in np.unique(place) if n >= 0
        }
        return FrameList(places, place, self.row[frames, position], self.cell[frames, position])

    def only(self, frames: np.ndarray) -> "RunIndex":
        return replace(
            self, **{name: getattr(self, name)[frames] for name in ("train", "pulse", "place", "row", "cell")}
        )


def index_run(model: Model, run: Run, selection: Selection | None = None) -> RunIndex:
    segments, recorded = _find_segments(model, run)
    found = sorted({segment.module for segment in segments if segment.rows.size})
    if not found:
        reasons = ", ".join(f"{n} {why.replace('_', ' ')}" for s in segments for why, n in s.dropped.items() if n)
        raise InputError(f"{run.files[0]}: the run has no usable {model.name} frames{f' ({reasons})' * bool(reasons)}")
    modules = sorted(set(selection.modules)) if selection and selection.modules else found
    if absent := set(modules) - set(found):
        raise InputError(f"select.modules: the run has modules {found}, and not {min(absent)}")
    if not 0 <= modules[0] <= modules[-1] < _MOST_MODULES:
        raise InputError(f"{run.files[0]}: module numbers must be from 0 to {_MOST_MODULES - 1}, found {modules}")
    segments = [segment for segment in segments if segment.module in modules]
    for segment in segments:
        if segment.frame_shape != segments[0].frame_shape:
            raise InputError(
                f"{segment.place.path}: has frames of {segment.frame_shape}, others of {segments[0].frame_shape}"
            )
    index = _align(segments, modules, recorded | run.conditions.model_dump(exclude_none=True))
    return _select(index, selection) if selection else index


def _find_segments(model: Model, run: Run) -> tuple[list[Segment], dict[str, Any]]:
    import h5py

    segments: list[Segment] = []
    detectors, conditions, before = set(), [], 0
    for path in run.with_files_listed().files:
        with reading(path, "raw frames"):
            found = []
            if path.is_dir():
                import zarr

                if not any((path / name).exists() for name in ("zarr.json", ".zgroup")):
                    raise InputError("is a folder without .h5 files, and no Zarr group")
                found = stack_segments(zarr.open_group(path, mode="r"), path, "zarr", model, run, before)
            elif path.suffix.lower() in (".raw", ".bin", ".dat"):
                found = [binary_segment(path, model, run, before)]
            else:
                with h5py.File(path) as file:
                    is_facilitys = "INDEX/trainId" in file and "METADATA" in file
                    found = [] if is_facilitys else stack_segments(file, path, "hdf5", model, run, before)
                if is_facilitys:
                    access = euxfel.open_file(path)
                    by_source = euxfel.find_segments(access, path, model, run)
                    conditions += euxfel.find_conditions(access, model)
                    detectors |= {source.partition("/")[0] for source in by_source}
                    found = list(by_source.values())
            before += found[0].rows.size if found else 0
            segments += found
    if len(detectors) > 1:
        raise InputError(f"source: the run has the detectors {', '.join(sorted(detectors))}; name one")
    # A run may hold several detectors' control sources. Those under our detector's name decide; else, what is agreed.
    own = [entry for entry in conditions if entry[0].partition("/")[0] in detectors]
    values = defaultdict(set)
    for _, name, value in own or conditions:
        values[name].add(str(value) if name.startswith("gain") else value)
    return segments, {name: seen.pop() for name, seen in values.items() if len(seen) == 1}


def _align(segments: list[Segment], modules: list[int], conditions: dict[str, Any]) -> RunIndex:
    sizes = [segment.rows.size for segment in segments]
    train, pulse, cell, row = (
        np.concatenate([getattr(segment, name).astype(np.uint64) for segment in segments])
        for name in ("train", "pulse", "cell", "rows")
    )
    place = np.repeat(np.arange(len(segments), dtype=np.int32), sizes)
    column = np.array([modules.index(segment.module) for segment in segments])[place]
    (trains, train_rank), (pulses, pulse_rank) = (np.unique(ids, return_inverse=True) for ids in (train, pulse))
    key = train_rank * pulses.size + pulse_rank
    # Of two frames with the same ids, nothing tells which is the right one.
    _, slot, copies = np.unique(key * len(modules) + column, return_inverse=True, return_counts=True)
    repeated = copies[slot] > 1
    if 2 * repeated.sum() > repeated.size:
        at = repeated.argmax()
        with about(segments[place[at]].place.path):
            raise InputError(
                f"most frames share their ids with another, as in train {train[at]}, pulse {pulse[at]}; either a "
                "file is listed twice, or this is a parallel-gain run, which is not supported"
            )
    keys, frame = np.unique(key[~repeated], return_inverse=True)

    def table(values: np.ndarray, dtype: Any) -> np.ndarray:
        result = np.full((keys.size, len(modules)), MISSING, dtype)
        result[frame, column[~repeated]] = values[~repeated]
        return result

    dropped = sum((Counter(segment.dropped) for segment in segments), Counter(repeated=int(repeated.sum())))
    return RunIndex(
        modules,
        segments[0].frame_shape,
        trains[keys // pulses.size],
        pulses[keys % pulses.size],
        [segment.place for segment in segments],
        table(place, np.int32),
        table(row, np.int64),
        table(np.minimum(cell, 2**31 - 1), np.int32),
        {reason: count for reason, count in dropped.items() if count},
        conditions,
    )


def _select(index: RunIndex, selection: Selection) -> RunIndex:
    position = np.arange(index.train.size) - np.searchsorted(index.train, index.train)
    keep = np.ones(index.train.size, bool)
    for name, numbers in ("trains", index.train), ("pulses", index.pulse), ("frames", position):
        wanted, numbers = getattr(selection, name), numbers.astype(np.int64)
        there = f"the run's go from {numbers.min()} to {numbers.max()}"
        if isinstance(wanted, list) and (absent := np.setdiff1d(wanted, numbers)).size:
            raise InputError(f"select.{name}: there is no {name[:-1]} {absent[0]}; {there}")
        if wanted is not None:
            keep &= wanted.contains(numbers) if isinstance(wanted, Span) else np.isin(numbers, wanted)
        if not keep.any():
            raise InputError(f"select.{name}: no frame is left; {there}")
    left_out = int(np.count_nonzero(index.row[~keep] != MISSING))
    return replace(index.only(keep), dropped=index.dropped | ({"not_selected": left_out} if left_out else {}))
