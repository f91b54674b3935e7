"""A worker's loop over one module's frames: read a piece, correct it, write it."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from wavemake.core.device import Device, host_buffer, to_host
from wavemake.core.store.reader import Store
from wavemake.core.task import Shard
from wavemake.detector.constants import Constants
from wavemake.detector.correction_task import CorrectRun
from wavemake.detector.corrector import Corrector
from wavemake.detector.fitting import unscored_pixels
from wavemake.detector.flags import NO_DATA, Flag
from wavemake.detector.kernels.moments import merge_moments
from wavemake.detector.models import INVALID_STAGE
from wavemake.detector.runs.index import MISSING, FrameList
from wavemake.detector.runs.segments import RowReader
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


class ModuleStream:
    def __init__(self, task: CorrectRun, module: int, shape: tuple[int, int], piece: int, device: Device) -> None:
        self.module, self._task, self._piece = module, task, piece
        self._shape = SPREAD_SHAPE if task.correction.seams else shape
        self._corrector = Corrector(
            task.model,
            stored_constants(task.constants, module) if task.constants else None,
            with_mask=task.store_mask,
            with_stage=task.store_stage,
            unscored=unscored_pixels(task.geometry, self._shape, module) if task.geometry else None,
            device=device,
            **task.correction.model_dump(),
        )
        self._raw = host_buffer((piece, self._corrector.model.planes, *shape), np.uint16, device)
        self._out = host_buffer((piece, *self._shape), self._corrector.dtype, device) if task.with_frames else None

    def correct(self, frames: FrameList, reader: RowReader, shard: Shard) -> dict[str, np.ndarray]:
        """Writes the frames, and returns their scores and this shard's share of the previews."""
        task, first, count = self._task, shard.region["frame"].start, frames.row.size
        known = (frames.row != MISSING) & self._corrector.has_constants(frames.cell)
        flags = np.where(frames.row == MISSING, NO_DATA, ~known * int(Flag.NO_DARK_DATA)).astype(np.uint32)
        sums, counts = np.full(count, np.nan), np.tile(np.array([0, math.prod(self._shape)], np.int32), (count, 1))
        summary = {f"shard_{step}_moments": np.zeros((3, *self._shape)) for step in task.previews}
        clipped, brightest = 0, -math.inf
        for start in range(0, count, self._piece):
            span = slice(start, min(start + self._piece, count))
            chosen, stack = start + np.flatnonzero(known[span]), None
            if chosen.size:
                frames.read(reader, chosen, self._raw)
                shown = np.flatnonzero(first + chosen == task.preview_frame)
                stack = self._corrector.correct(
                    self._raw[: chosen.size],
                    frames.cell[chosen],
                    previews=task.previews or ["corrected"] * task.is_scored,
                    preview_frame=int(shown.sum()),
                    out=False if self._out is None else self._out[: chosen.size],
                )
                clipped += 0 if stack.clipped is None else int(stack.clipped[0])
                if task.is_scored:
                    sums[chosen], counts[chosen] = to_host(stack.frame_sum), to_host(stack.frame_counts)
                largest = np.nan_to_num(sums[chosen], nan=-math.inf).max()
                for step in task.previews:
                    (frame, brightest_frame), moments = (
                        to_host(stack.previews[step].images[:2]),
                        f"shard_{step}_moments",
                    )
                    summary[moments] = np.array(merge_moments(summary[moments], to_host(stack.previews[step].moments)))
                    summary |= {f"shard_{step}_frame": frame} if shown.size else {}
                    summary |= {f"shard_{step}_brightest": brightest_frame} if largest > brightest else {}
                brightest = max(brightest, largest)
            if task.with_frames:
                shard.write({"frame": slice(first + span.start, first + span.stop)}, self._filled(stack, flags[span]))
        per_frame = {"frame_flags": flags, "frame_sum": sums, "lit_pixels": counts[:, 0], "blank_pixels": counts[:, 1]}
        return summary | {name: values[:, None] for name, values in per_frame.items()} | {"clipped": np.array(clipped)}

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
