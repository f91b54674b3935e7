"""The step that turns darks and constant files into one store."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.errors import InputError, about
from wavemake.core.task import Plan, Region, Shard, Task, Values, lazily
from wavemake.detector import variables
from wavemake.detector.conditions import check_conditions
from wavemake.detector.constant_files import FileConstant, find_constants, provides, read_constants
from wavemake.detector.flags import Flag
from wavemake.detector.models import MODELS, ModelName
from wavemake.detector.parameters import ConstantsSource, Selection, Simulation
from wavemake.detector.runs.index import FrameList, RunIndex, index_run
from wavemake.detector.simulation import SimulatedDetector

_log = logging.getLogger("wavemake")
_PIECE_PIXELS = 2**21
_READ_BYTES = 64 * 2**20
_MOST_FLAGGED = 0.6


@dataclass(frozen=True)
class Survey:
    """What the sources of constants have, found without reading their values."""

    modules: list[int]
    stages: int
    cells: int
    frame_shape: tuple[int, int]
    names: set[str]
    units: str
    conditions: dict[str, Any]
    darks: list[RunIndex]
    files: dict[int, dict[str, FileConstant]]


class Calibrate(Task):
    """`constants.zarr`: each module's constants. The attribute `conditions` says how they were measured."""

    model: ModelName
    constants: ConstantsSource
    modules: list[int] | None = None
    zero_is_256: bool = False
    ignore_conditions: list[str] = []
    simulation: Simulation | None = None
    """Gives the gains, which darks cannot."""

    io_bound: ClassVar = True
    variables: ClassVar = variables.CONSTANTS
    draw = lazily("wavemake.detector.plots:draw_constants")
    key_numbers = lazily("wavemake.detector.key_numbers:of_constants")

    def survey(self) -> Survey:
        model, source, darks = MODELS[self.model], self.constants.with_files_listed(), []
        if len(source.darks) not in (0, 1, model.stages):
            raise InputError(f"constants.darks: expected a run for each of the {model.stages} gain stages")
        for stage, run in enumerate(source.darks):
            with about(f"constants.darks.{stage}"):
                darks.append(index_run(model, run, Selection(modules=self.modules)))
                # The gain is what differs between them.
                check_conditions(
                    darks[-1].conditions, darks[0].conditions, ["gain_mode", "gain_setting", *self.ignore_conditions]
                )
                if (darks[-1].modules, darks[-1].frame_shape) != (darks[0].modules, darks[0].frame_shape):
                    raise InputError(f"has the modules {darks[-1].modules}, or frames, unlike the first dark run's")
        shape = darks[0].frame_shape if darks else source.frame_shape or model.frame_shape
        modules = (
            darks[0].modules
            if darks
            else sorted(module for module in source.files if module in (self.modules or [module]))
        )
        if not modules:
            raise InputError("constants: give darks, or files for the modules")
        files = {}
        for module in modules:
            with about(f"constants.files.{module}"):
                files[module] = find_constants(source.files.get(module, []), model, source, shape)
                if provides(files[module]) != provides(files[modules[0]]):
                    raise InputError(f"gives {sorted(provides(files[module]))}, unlike module {modules[0]}'s files")
        names = provides(files[modules[0]]) | {"gain"} if self.simulation else provides(files[modules[0]])
        if darks:
            names |= {"offset", "noise", "bad", *["threshold"] * (model.has_level and len(darks) > 1)}
        if "offset" not in names:
            raise InputError("constants: there are no offsets; give darks, or an Offset file")
        offsets = [found["offset"] for found in files.values() if "offset" in found]
        stages = offsets[0].sizes.get("stage", 1) if offsets else len(darks)
        for constant in (constant for found in files.values() for constant in found.values()):
            wanted = {"threshold": range(2, 3), "thresholdsdark": range(2, 17), "slopespc": range(5, 17)}
            if constant.sizes.get("stage", 1) not in wanted.get(constant.name, (1, stages)):
                raise InputError(f"constants.files: {constant.path}: {constant.name} does not fit {stages} gain stages")
        if darks and len(darks) != stages:
            raise InputError(f"constants.darks: there are {len(darks)}, but the Offset file has {stages} stages")
        if source.stage_gains and ("gain" in names or len(source.stage_gains) != stages):
            raise InputError(f"constants.stage_gains: give one for each of the {stages} stages, and no gain file")
        if source.stage_gains and abs(source.stage_gains[-1]) < abs(source.stage_gains[0]):
            raise InputError(
                "constants.stage_gains: they multiply the signal, so they grow with the stage; "
                "for ADU per keV or per photon, give 1 over each"
            )
        seen = [int(dark.cell[dark.cell < model.cells].max(initial=0)) + 1 for dark in darks]
        cells = max([constant.sizes.get("cell", 1) for constant in offsets] or seen)
        in_kev = model.name == "jungfrau" and "relativegain" in files[modules[0]]
        units = source.units or ("photons" if self.simulation else "keV" if in_kev else "ADU")
        conditions = (darks[0].conditions if darks else {}) | source.conditions.model_dump(exclude_none=True)
        return Survey(
            modules,
            stages,
            cells,
            shape,
            names | ({"stage_gain"} if source.stage_gains else set()),
            units,
            conditions,
            darks,
            files,
        )

    def plan(self) -> Plan:
        survey = self.survey()
        (height, width), names = survey.frame_shape, survey.names
        sizes = {
            "module": len(survey.modules),
            "stage": survey.stages,
            "edge": 2,
            "cell": survey.cells,
            "ss": height,
            "fs": width,
        }
        wanted = {name: self.variables[name] for name in self.variables if name in {*names, "module"}}
        wanted |= {
            name: replace(wanted[name], units=f"{survey.units}/ADU") for name in ("gain", "stage_gain") if name in names
        }
        known: dict[str, Any] = {"module": survey.modules}
        if "stage_gain" in names:
            known["stage_gain"] = self.constants.stage_gains
        piece = min(max(_PIECE_PIXELS // (height * width), 1), survey.cells)
        # A file is read whole, so its module is one shard. Darks are read cell by cell.
        split = {"module": 1, "cell": -(-survey.cells // piece) * piece if any(survey.files.values()) else piece}
        dropped = [dark.dropped for dark in survey.darks]
        for stage, counts in enumerate(dropped):
            for reason, count in counts.items():
                _log.info(f"dark run {stage}: dropped {count} frames: {reason.replace('_', ' ')}")

        def note_for(region: Region) -> Any:
            position, cells = region["module"].start, region["cell"]
            lists = [
                dark.frames_of(
                    position, (dark.cell[:, position] >= cells.start) & (dark.cell[:, position] < cells.stop)
                )
                for dark in survey.darks
            ]
            module = survey.modules[position]
            files = {name: replace(found, path=found.path.absolute()) for name, found in survey.files[module].items()}
            return module, lists, files, survey.stages, survey.frame_shape, piece

        attrs = {"model": self.model, "conditions": survey.conditions, "units": survey.units, "dropped_frames": dropped}
        return Plan(sizes, wanted, split, known, attrs, piece={"cell": piece}, note_for=note_for)

    def compute(self, shard: Shard) -> Values:
        module, darks, files, stages, shape, piece = shard.note
        model, cells, flagged = MODELS[self.model], shard.indices("cell"), np.zeros(2, np.int64)
        from_files = read_constants(files, model, cells.stop)
        for start in cells[::piece]:
            part = range(start, min(start + piece, cells.stop))
            values = self._from_darks(darks, part, shape, shard) if darks else {}
            for name, whole in from_files.items():
                planes = {"threshold": 2, "bias": 1}.get(name, stages)
                some = np.broadcast_to(whole, (planes, cells.stop, *shape))[:, part.start : part.stop]
                values[name] = some | values.get(name, np.uint32(0)) if name == "bad" else some
            if self.simulation:
                values["gain"] = SimulatedDetector(model, self.simulation, module).gains(part)
            if "bad" in values:
                measured = values["bad"][:, ~(values["bad"] & Flag.NO_DARK_DATA).all(axis=(0, 2, 3))]  # cells in use
                flagged += np.array([np.count_nonzero(measured), measured.size])
            shard.write(
                {"cell": slice(part.start, part.stop)}, {n: v if n == "bias" else v[None] for n, v in values.items()}
            )
        return {"flagged": flagged}

    def _from_darks(
        self, darks: list[FrameList], cells: range, shape: tuple[int, int], shard: Shard
    ) -> dict[str, np.ndarray]:
        from wavemake.detector.darks import DarkAccumulator, dark_constants

        model, statistics = MODELS[self.model], []
        step = max(_READ_BYTES // (2 * model.planes * math.prod(shape)), 1)
        buffers = np.empty((2, step, model.planes, *shape), np.uint16)
        for stage, frames in enumerate(darks):
            sums = DarkAccumulator(model, stage, cells, shape, shard.device)
            wanted = np.flatnonzero((frames.cell >= cells.start) & (frames.cell < cells.stop))
            selections = [wanted[start : start + step] for start in range(0, wanted.size, step)]
            with closing(frames.stacks(selections, buffers)) as stacks:
                for chosen, raw in zip(selections, stacks, strict=True):
                    sums.add(raw, frames.cell[chosen], self.zero_is_256)
            statistics.append(sums.statistics())
        return dark_constants(statistics, self.constants.limits)

    def finish(self, plan: Plan, summaries: Iterator[tuple[Region, Values]]) -> Mapping[str, ArrayLike]:
        flagged, total = sum((summary["flagged"] for _, summary in summaries), np.zeros(2, np.int64))
        if total:
            _log.info(f"{flagged} of {total} constants are flagged ({flagged / total:.2%})")
        if self.constants.darks and flagged > _MOST_FLAGGED * total:
            raise InputError(
                f"constants.darks: {flagged / total:.0%} of the constants are flagged, which would blank the runs. "
                "Give one run for each gain stage, highest gain first, or check constants.limits"
            )
        return {}
