"""The step that corrects a run."""

import itertools
import logging
import math
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.device import Device
from wavemake.core.errors import InputError
from wavemake.core.parameters import Count, Index, InputPath, Parameters
from wavemake.core.store.reader import Store
from wavemake.core.task import Plan, Region, Shard, ShardCost, Task, Values, lazily
from wavemake.detector import variables
from wavemake.detector.conditions import check_conditions
from wavemake.detector.correction import Correction
from wavemake.detector.fitting import mask_inputs, unscored_pixels
from wavemake.detector.flags import NO_DATA, Flag
from wavemake.detector.kernels.moments import PREVIEWS, mean_sum_variance, merge_moments
from wavemake.detector.models import MODELS, ModelName
from wavemake.detector.parameters import Run, Selection
from wavemake.detector.runs.index import MISSING, RunIndex, index_run
from wavemake.detector.seams import SPREAD_SHAPE
from wavemake.geometry.parameters import Geometry

_log = logging.getLogger("wavemake")
_PIECE_BYTES = 64 * 2**20
_DATA_PER_CONSTANTS = 4  # a shard moves this many times the bytes of the constants that it has to load


class Processing(Parameters):
    """How runs are corrected, and what is kept of them."""

    model: ModelName
    select: Selection = Selection()
    correction: Correction = Correction()
    previews: list[Literal["raw", "corrected"]] = ["raw", "corrected"]
    """Five images of each, and with either, every frame's sum and blank pixels."""
    preview_frame: Index = 0
    """The position among the selected frames of the one that the previews show."""
    store_mask: bool = False
    """Also store each pixel's flags."""
    store_stage: bool = False
    """Also store each pixel's gain stage."""
    frames_per_chunk: Count | None = None
    """Makes each chunk a file of its own. By default, files of up to 64 MiB hold chunks of up to 4 MiB."""
    ignore_conditions: list[
        Literal["bias_V", "cells", "rate_MHz", "gain_mode", "gain_setting", "integration_time"]
    ] = []
    """Conditions in which a run may differ from its constants."""

    def check_run(
        self, index: RunIndex, modules: Collection[int], shape: tuple[int, ...], names: Collection[str], conditions: Any
    ) -> None:
        """Against constants of (stage, cell, ss, fs) for these modules."""
        model, options = MODELS[self.model], self.correction
        if without := [module for module in index.modules if module not in modules]:
            raise InputError(
                f"there are no constants for module {without[0]}; add them, or leave it out by select.modules"
            )
        if index.frame_shape != shape[2:]:
            raise InputError(f"its frames are {index.frame_shape}, but the constants are for {shape[2:]}")
        if index.cell[index.cell != MISSING].min() >= shape[1] and not (options.one_cell_serves_all and shape[1] == 1):
            hint = "; if they serve every cell, set correction.one_cell_serves_all" * (shape[1] == 1)
            raise InputError(f"no frame has constants, which are for cells 0 to {shape[1] - 1}{hint}")
        if options.fixed_stage is None and model.stages > 1:
            if shape[0] != model.stages or (model.has_level and "threshold" not in names):
                raise InputError(
                    f"{model.name} needs constants for {model.stages} stages{' and thresholds' * model.has_level}"
                )
            if not {"gain", "stage_gain"} & set(names):
                raise InputError("the stages' gains are unknown; give constants.stage_gains or gain files")
            if model.has_level and index.conditions.get("gain_mode") in ("1", "2", "3"):
                raise InputError("was recorded at a fixed gain; set correction.fixed_stage")
        check_conditions(index.conditions, conditions, self.ignore_conditions)


class CorrectRun(Task, Processing):
    """`RUN/corrected.zarr`, and with `hits.keep_only` also `RUN/scores.zarr`, which has no frames.

    The attribute `dropped_frames` counts single modules' frames by reason; `missing_modules` lists the absent ones.
    """

    run: Run
    constants: InputPath | None = None
    geometry: Geometry | None = None
    """Given only if scores must leave out its bad regions, so that otherwise a new one corrects nothing again."""
    min_lit: Index | None = None
    with_frames: bool = True
    hits_of: InputPath | None = None
    """A store of scores. Only its hits are corrected."""

    io_bound: ClassVar = True
    variables: ClassVar = variables.CORRECTED
    draw = lazily("wavemake.detector.plots:draw_run")
    key_numbers = lazily("wavemake.detector.key_numbers:of_run")

    @property
    def is_scored(self) -> bool:
        return bool(self.previews) or self.correction.lit_threshold is not None

    def input_paths(self) -> dict[str, Path]:
        return super().input_paths() | mask_inputs(self.geometry)

    def index(self) -> RunIndex:
        index = index_run(MODELS[self.model], self.run, self.select)
        if self.preview_frame >= index.train.size:
            raise InputError(f"preview_frame: {self.preview_frame} is not among the {index.train.size} selected frames")
        return index

    def plan(self) -> Plan:
        model, options, index = MODELS[self.model], self.correction, self.index()
        units, constant_bytes, conditions = "ADU", 0, {}
        if self.constants:
            store = Store(self.constants)
            names, shape = [name for name in variables.CONSTANTS if name in store], store.array("offset").shape[1:]
            units, conditions = store.attrs["units"], store.attrs["conditions"]
            self.check_run(index, store.read("module").tolist(), shape, names, conditions)
            constant_bytes = 4 * math.prod(shape) * len({"offset", "gain", "threshold", "bad"} & set(names))
        if self.hits_of:
            hits = Store(self.hits_of).read("is_hit")
            not_hits = int(np.count_nonzero(index.row[~hits] != MISSING))
            index = replace(index.only(hits), dropped=index.dropped | {"not_hits": not_hits})
        units, (height, width) = (
            "photons" if options.photon else units,
            SPREAD_SHAPE if options.seams else index.frame_shape,
        )
        unscored = unscored_pixels(self.geometry, (height, width), index.modules) if self.geometry else {}
        frames, frame_bytes = index.train.size, 4 * height * width
        per_file = max(min(self.frames_per_chunk or _PIECE_BYTES // frame_bytes, frames), 1)
        piece = per_file * max(min(_PIECE_BYTES // frame_bytes, frames) // per_file, 1)
        pieces = max(
            -(-_DATA_PER_CONSTANTS * constant_bytes // (piece * frame_bytes)),
            4 * _PIECE_BYTES // (piece * frame_bytes),
            1,
        )

        wanted = ["train", "pulse", "cell", "module", "frame_flags"]
        if self.with_frames:
            wanted += ["data", "clipped_values", *["mask"] * self.store_mask, *["gain_stage"] * self.store_stage]
        if self.is_scored:
            wanted += ["frame_sum", "blank_pixels", "brightest_frame"]
            wanted += [f"{step}_{name}" for step in self.previews for name in PREVIEWS]
            wanted += ["valid_frames"] * ("corrected" in self.previews) + ["is_hit"] * (self.min_lit is not None)
            wanted += ["lit_pixels", "score"] * (options.lit_threshold is not None)
        chosen = {name: self.variables[name] for name in wanted}
        chosen |= {
            n: replace(v, units=units) for n, v in chosen.items() if v.units == "ADU" and not n.startswith("raw_")
        }
        if self.with_frames:
            whole = not options.dtype.startswith("float")
            chosen["data"] = replace(
                chosen["data"],
                dtype=options.dtype,
                compress=whole or bool(options.photon),
                missing=int(options.fill_value) if whole and options.fill is None else None,
                chunk_bytes=per_file * frame_bytes if self.frames_per_chunk else chosen["data"].chunk_bytes,
            )
        missing = [module for module in range(model.modules) if module not in index.modules and not self.select.modules]
        for reason, count in index.dropped.items():
            _log.info(f"dropped {count} module frames: {reason.replace('_', ' ')}")
        _log.info(f"{frames} frames of modules {index.modules}" + f"; the run has no modules {missing}" * bool(missing))
        attrs = {
            "model": self.model,
            "conditions": index.conditions,
            "dropped_frames": index.dropped,
            "missing_modules": missing,
        }
        return Plan(
            {"frame": frames, "module": len(index.modules), "ss": height, "fs": width},
            chosen,
            {"module": 1, "frame": piece * pieces},
            {"train": index.train, "pulse": index.pulse, "cell": index.cell, "module": index.modules},
            attrs,
            piece={"frame": per_file},
            note_for=lambda region: (
                index.modules[region["module"].start],
                index.frames_of(region["module"].start, region["frame"]),
                index.frame_shape,
                piece,
                unscored.get(index.modules[region["module"].start]),
            ),
        )

    def shard_cost(self, plan: Plan) -> ShardCost:
        """A shard holds its module's constants and a few pieces, however long it is."""
        constants = plan.split["frame"] * 4 * plan.length("ss") * plan.length("fs") // _DATA_PER_CONSTANTS
        return ShardCost(seconds=60, memory_bytes=2 * constants + 6 * _PIECE_BYTES)

    def prepare(self, device: Device) -> deque[Any]:
        return deque()  # of the streams that no thread is using

    def compute(self, shard: Shard) -> Values:
        from wavemake.detector.streaming import ModuleStream

        module, frames, shape, piece, unscored = shard.note
        try:
            stream = shard.prepared.pop()
        except IndexError:
            stream = None
        if stream is None or stream.module != module:
            del stream  # before the next module's constants are loaded
            stream = ModuleStream(self, module, shape, piece, unscored, shard.device)
        values = stream.correct(frames, shard)
        shard.prepared.append(stream)
        return values

    def finish(self, plan: Plan, summaries: Iterator[tuple[Region, Values]]) -> Mapping[str, ArrayLike]:
        modules, shape = plan.length("module"), (plan.length("ss"), plan.length("fs"))
        values: dict[str, Any] = {
            name: np.full((modules, *shape), np.nan, np.float32)
            for name in plan.variables
            if name in variables.PREVIEWS
        }
        values |= {"brightest_frame": np.full(modules, -1), "valid_frames": np.zeros((modules, *shape), np.int64)}
        values |= {"clipped_values": np.zeros(modules, np.int64), "score": np.zeros(plan.length("frame"), np.int32)}
        counts = np.zeros(3, np.int64)
        for module, shards in itertools.groupby(summaries, lambda shard: shard[0]["module"].start):
            moments, brightest = dict.fromkeys(self.previews, np.zeros((3, *shape))), -math.inf
            for region, summary in shards:
                flags = summary["frame_flags"]
                counts[:2] += np.count_nonzero(flags == NO_DATA), np.count_nonzero(flags == Flag.NO_DARK_DATA)
                values["clipped_values"][module] += summary["clipped"]
                if not self.is_scored:
                    continue
                counts[2] += summary["blank_pixels"][flags == 0].sum()
                values["score"][region["frame"]] += summary["lit_pixels"][:, 0]
                sums = np.nan_to_num(summary["frame_sum"][:, 0], nan=-math.inf)
                if is_brighter := sums.max() > brightest:
                    brightest, values["brightest_frame"][module] = sums.max(), region["frame"].start + sums.argmax()
                for step in self.previews:
                    moments[step] = np.array(merge_moments(moments[step], summary[f"shard_{step}_moments"]))
                    if is_brighter:
                        values[f"{step}_brightest"][module] = summary[f"shard_{step}_brightest"]
                    if f"shard_{step}_frame" in summary:
                        values[f"{step}_frame"][module] = summary[f"shard_{step}_frame"]
            for step in self.previews:
                with np.errstate(invalid="ignore"):
                    mean, total, variance = mean_sum_variance(*moments[step])
                for name, image in zip(PREVIEWS[2:], (mean, total, np.sqrt(variance)), strict=True):
                    values[f"{step}_{name}"][module] = image
            values["valid_frames"][module] = moments["corrected"][0] if "corrected" in moments else 0
        if plan.length("frame") and counts[:2].sum() == plan.length("frame") * modules:
            raise InputError("no frame has constants: the darks or files have none of the run's cells")
        values["is_hit"] = values["score"] > (self.min_lit or 0)
        _log.info(
            f"{counts[0]} module frames are missing and {counts[1]} have no constants; "
            + f"{counts[2]} more pixels are blanked; " * self.is_scored
            + f"{values['clipped_values'].sum()} values were clipped"
            + f"; {values['is_hit'].sum()} of {plan.length('frame')} frames are hits" * (self.min_lit is not None)
        )
        return {name: value for name, value in values.items() if name in plan.variables}
