"""A worker's loop over one module's frames: read a piece, correct it, write it."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from wavemake.core.device import Device, host_buffer, to_host
from wavemake.core.store.reader import Store
from wavemake.core.task import Shard
from wavemake.detector.constants import Constants
from wavemake.detector.correction_task import CorrectRun
from wavemake.detector.corrector import Corrector
from wavemake.detector.flags import NO_DATA, Flag
from wavemake.detector.kernels.moments import merge_moments
from wavemake.detector.models import INVALID_STAGE
from wavemake.detector.results import CorrectedStack
from wavemake.detector.runs.index import MISSING, FrameList
from wavemake.detector.seams import SPREAD_SHAPE


class _StoredPlanes:
    """One module of a stored constant, read in parts."""

    def __init__(self, store: Store, name: str, position: int) -> None:
        self._store, self._name, self._position = store, name, position
        self.shape = store.array(name).shape[1:]

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._store.read(self._name, (self._position, *np.index_exp[index]))


def stored_constants(path: Path, module: int) -> Constants:
    store = Store(path)
    position = store.read("module").tolist().index(module)
    found: dict[str, Any] = {
        name: _StoredPlanes(store, name, position)
        for name in ("offset", "gain", "threshold", "bad", "bias")
        if name in store
    }
    return Constants(**found, **({"gain": store.read("stage_gain").tolist()} if "stage_gain" in store else {}))


class _Summary:
    """A shard's scores and previews, as its pieces come."""

    def __init__(self, task: CorrectRun, flags: np.ndarray, shape: tuple[int, int]) -> None:
        self._task, self._flags, self._clipped, self._brightest = task, flags, 0, -math.inf
        self._sums = np.full(flags.size, np.nan)
        self._counts = np.tile(np.array([0, math.prod(shape)], np.int32), (flags.size, 1))
        self._images = {f"shard_{step}_moments": np.zeros((3, *shape)) for step in task.previews}

    def add(self, stack: CorrectedStack, chosen: np.ndarray, is_shown: bool) -> None:
        self._clipped += 0 if stack.clipped is None else int(stack.clipped[0])
        if self._task.is_scored:
            self._sums[chosen], self._counts[chosen] = to_host(stack.frame_sum), to_host(stack.frame_counts)
        largest, images = np.nan_to_num(self._sums[chosen], nan=-math.inf).max(), self._images
        for step in self._task.previews:
            previews, moments = stack.previews[step], f"shard_{step}_moments"
            frame, brightest = to_host(previews.images[:2])
            images[moments] = np.array(merge_moments(images[moments], to_host(previews.moments)))
            images |= {f"shard_{step}_frame": frame} if is_shown else {}
            images |= {f"shard_{step}_brightest": brightest} if largest > self._brightest else {}
        self._brightest = max(self._brightest, largest)

    def values(self) -> dict[str, np.ndarray]:
        lit, blank = self._counts.T
        per_frame = {"frame_flags": self._flags, "frame_sum": self._sums, "lit_pixels": lit, "blank_pixels": blank}
        columns = {name: values[:, None] for name, values in per_frame.items()}
        return self._images | columns | {"clipped": np.array(self._clipped)}


class ModuleStream:
    def __init__(
        self,
        task: CorrectRun,
        module: int,
        shape: tuple[int, int],
        piece: int,
        unscored: np.ndarray | None,
        device: Device,
    ) -> None:
        self.module, self._task, self._piece = module, task, piece
        self._shape = SPREAD_SHAPE if task.correction.seams else shape
        self._corrector = Corrector(
            task.model,
            stored_constants(task.constants, module) if task.constants else None,
            with_mask=task.store_mask,
            with_stage=task.store_stage,
            unscored=unscored,
            device=device,
            **task.correction.model_dump(),
        )
        # Two of each: one piece is read, and one is written, while another is corrected.
        self._raw = host_buffer((2, piece, self._corrector.model.planes, *shape), np.uint16, device)
        self._out = host_buffer((2, piece, *self._shape), self._corrector.dtype, device) if task.with_frames else None

    def correct(self, frames: FrameList, shard: Shard) -> dict[str, np.ndarray]:
        """Writes the frames, and returns their scores and this shard's share of the previews."""
        task, first, count = self._task, shard.region["frame"].start, frames.row.size
        known = (frames.row != MISSING) & self._corrector.has_constants(frames.cell)
        flags = np.where(frames.row == MISSING, NO_DATA, ~known * int(Flag.NO_DARK_DATA)).astype(np.uint32)
        summary, starts = _Summary(task, flags, self._shape), range(0, count, self._piece)
        selections = [start + np.flatnonzero(known[start : start + self._piece]) for start in starts]
        with closing(frames.stacks(selections, self._raw)) as stacks, ThreadPoolExecutor(1) as writer:
            writing: Future[None] | None = None
            for number, (start, chosen, raw) in enumerate(zip(starts, selections, stacks, strict=True)):
                stack, stop = None, min(start + self._piece, count)
                if chosen.size:
                    shown = np.flatnonzero(first + chosen == task.preview_frame)
                    stack = self._corrector.correct(
                        raw,
                        frames.cell[chosen],
                        previews=task.previews or ["corrected"] * task.is_scored,
                        preview_frame=int(shown.sum()),
                        out=False if self._out is None else self._out[number % 2, : chosen.size],
                    )
                    summary.add(stack, chosen, is_shown=bool(shown.size))
                if task.with_frames:
                    values = self._filled(stack, flags[start:stop])
                    if writing:
                        writing.result()
                    writing = writer.submit(shard.write, {"frame": slice(first + start, first + stop)}, values)
            if writing:
                writing.result()
        return summary.values()

    def _filled(self, stack: Any, flags: np.ndarray) -> dict[str, np.ndarray]:
        """The piece's stacks, with blank frames in place of those that could not be corrected."""
        task = self._task
        blanks: dict[str, tuple[str, Any, Any]] = {"data": ("data", self._corrector.dtype, task.correction.fill_value)}
        if task.store_mask:
            blanks["mask"] = "mask", np.uint32, flags[:, None, None]
        if task.store_stage:
            blanks["gain_stage"] = "stage", np.uint8, INVALID_STAGE
        pieces = {}
        for name, (attribute, dtype, blank) in blanks.items():
            if flags.any():
                pieces[name] = np.full((flags.size, *self._shape), blank, dtype)
                if stack:
                    pieces[name][flags == 0] = to_host(getattr(stack, attribute))
            else:
                pieces[name] = to_host(getattr(stack, attribute))
        return {name: values[:, None] for name, values in pieces.items()}
