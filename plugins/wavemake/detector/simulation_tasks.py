"""The beamline's own steps: photons to raw words, and corrected frames against the photons."""

import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.errors import InputError, about
from wavemake.core.parameters import Index, InputPath
from wavemake.core.store.reader import Store
from wavemake.core.task import Plan, Region, Shard, Task, Values, lazily
from wavemake.detector import variables
from wavemake.detector.models import MODELS, Model, ModelName
from wavemake.detector.parameters import Simulation
from wavemake.detector.simulation import FIRST_TRAIN, PULSE_STEP, SimulatedDetector, cell_pattern
from wavemake.geometry.placement import check_placed, modules_of, to_modules
from wavemake.geometry.stored import geometry_from_store

_log = logging.getLogger("wavemake")
_SHARD_BYTES = 64 * 2**20


class Photons:
    """A store of simulated shots, seen as a detector's modules."""

    def __init__(self, path: Path, model: Model) -> None:
        with about("simulation.photons"):
            self.store = Store(path)
            image = self.store.array("image")
            with about(path):
                if image.dtype.kind != "i" or image.attrs["units"] != "photons" or image.ndim != 4:
                    raise InputError("expected whole photons; give its job plain Poisson noise, `noise: {}`")
                self.detector = geometry_from_store(self.store.read, self.store.attrs, placed=True)
                check_placed(self.detector, model.frame_shape)
        self.shots, self.modules, self._shape = image.shape[0], modules_of(self.detector), model.frame_shape

    def of(self, shot: int) -> np.ndarray:
        return to_modules(self.detector, self.store.read("image", shot), self.modules, self._shape)


class Digitise(Task):
    """`raw/shots.zarr` and `raw/dark-N.zarr`: what a simulated detector records."""

    model: ModelName
    simulation: Simulation
    dark_stage: Index | None = None

    accelerated: ClassVar = False
    variables: ClassVar = variables.RAW
    draw = lazily("wavemake.detector.plots:draw_raw")
    key_numbers = lazily("wavemake.detector.key_numbers:of_raw")

    def plan(self) -> Plan:
        model, per_train = MODELS[self.model], self.simulation.frames_per_train
        photons = Photons(self.simulation.photons, model)
        frames = photons.shots if self.dark_stage is None else per_train * self.simulation.dark_trains
        train, position = np.divmod(np.arange(frames), per_train)
        modules, (height, width) = photons.modules, model.frame_shape
        cell = np.repeat(cell_pattern(model, self.simulation)[position, None], len(modules), axis=1)
        sizes = {"frame": frames, "module": len(modules), "plane": model.planes, "ss": height, "fs": width}
        known: dict[str, Any] = {
            "train": FIRST_TRAIN + train,
            "pulse": PULSE_STEP * position,
            "cell": cell,
            "module": modules,
        }
        # Shots are stored with all their panels together, so only darks split by module.
        together = len(modules) if self.dark_stage is None else 1
        step = max(min(_SHARD_BYTES // (2 * model.planes * height * width * together), -(-frames // 2)), 1)
        # A chunk for each frame, because darks are read cell by cell
        data = replace(self.variables["data"], chunk_bytes=2 * model.planes * height * width)
        split = {"frame": step, "module": together}
        return Plan(sizes, {**self.variables, "data": data}, split, known, {"model": self.model})

    def prepare(self, device: Any) -> Photons:
        return Photons(self.simulation.photons, MODELS[self.model])

    def compute(self, shard: Shard) -> Values:
        model, frames, cells = (
            MODELS[self.model],
            shard.indices("frame"),
            cell_pattern(MODELS[self.model], self.simulation),
        )
        modules = [SimulatedDetector(model, self.simulation, n) for n in shard.prepared.modules[shard.region["module"]]]
        words = np.empty((len(frames), len(modules), model.planes, *model.frame_shape), np.uint16)
        for row, frame in enumerate(frames):
            photons = shard.prepared.of(frame) if self.dark_stage is None else [None]
            for column, module in enumerate(modules):
                words[row, column] = module.digitise(photons[column], cells[frame % cells.size], frame, self.dark_stage)
        return {"data": words}


class CompareWithTruth(Task):
    """`shots/recovery.zarr`: the corrected frames and the hits, against what was simulated."""

    model: ModelName
    simulation: Simulation
    corrected: InputPath
    scores: InputPath

    accelerated: ClassVar = False
    variables: ClassVar = variables.RECOVERY
    draw = lazily("wavemake.detector.plots:draw_recovery")
    key_numbers = lazily("wavemake.detector.key_numbers:of_recovery")

    def _shots_of(self, store: Store) -> np.ndarray:
        train, pulse = (store.read(name).astype(np.int64) for name in ("train", "pulse"))
        return (train - FIRST_TRAIN) * self.simulation.frames_per_train + pulse // PULSE_STEP

    def plan(self) -> Plan:
        model, corrected, scores = MODELS[self.model], Store(self.corrected), Store(self.scores)
        photons, shots = Photons(self.simulation.photons, model), self._shots_of(corrected)
        known = {"frame_shot": shots, "true_hit": photons.store.read("is_hit")}
        if "is_hit" in scores:
            known["found_hit"] = np.isin(np.arange(photons.shots), self._shots_of(scores)[scores.read("is_hit")])
        wanted = {name: variable for name, variable in self.variables.items() if name != "found_hit" or name in known}
        step = max(_SHARD_BYTES // (4 * math.prod(corrected.array("data").shape[1:])), 1)
        return Plan({"frame": shots.size, "shot": photons.shots, "stage": model.stages}, wanted, {"frame": step}, known)

    def compute(self, shard: Shard) -> Values:
        model, store = MODELS[self.model], Store(self.corrected)
        photons, modules = Photons(self.simulation.photons, model), store.read("module").tolist()
        missing = store.array("data").attrs.get("_FillValue")
        stage_for, columns = (
            SimulatedDetector(model, self.simulation, 0).stage_for,
            [photons.modules.index(m) for m in modules],
        )
        rows, by_stage = [], np.zeros((2, model.stages))
        for frame, shot in zip(
            store.read("data", shard.region["frame"]), self._shots_of(store)[shard.region["frame"]], strict=True
        ):
            valid = ~np.isnan(frame) & (frame != missing)
            true, recovered = photons.of(int(shot))[columns][valid], frame[valid].astype(float)
            rows.append((true.sum(), recovered.sum(), true.size, np.count_nonzero(np.rint(recovered) == true)))
            stage = stage_for(true)
            by_stage += [np.bincount(stage, weights, model.stages) for weights in (None, (recovered - true) ** 2)]
        names = "true_photons", "recovered_photons", "compared_pixels", "exact_pixels"
        return dict(zip(names, np.array(rows).T, strict=True)) | {"by_stage": by_stage}

    def finish(self, plan: Plan, summaries: Iterator[tuple[Region, Values]]) -> Mapping[str, ArrayLike]:
        model, totals = MODELS[self.model], np.zeros(3)
        by_stage = np.zeros((2, model.stages))
        for _, summary in summaries:
            by_stage += summary["by_stage"]
            totals += [summary[name].sum() for name in ("true_photons", "recovered_photons", "exact_pixels")]
        pixels, squares = by_stage
        detector = SimulatedDetector(model, self.simulation, 0)
        # A frame has its own noise and rounding, and its offset has the darks' mean of theirs.
        variance = (detector.noise_adu**2 + 1 / 12) * (1 + bool(detector.noise_adu.any()) / self.simulation.dark_trains)
        exact = totals[2] / max(pixels.sum(), 1)
        _log.info(f"recovered {totals[1]:.0f} of {totals[0]:.0f} photons; {exact:.3%} of the pixels exactly")
        if "found_hit" in plan.known:
            found, true = np.asarray(plan.known["found_hit"]), np.asarray(plan.known["true_hit"])
            _log.info(f"found {(found & true).sum()} of {true.sum()} hits, and {(found & ~true).sum()} false ones")
        return {
            "residual_rms": np.sqrt(squares / np.where(pixels > 0, pixels, np.nan)),
            "injected_rms": np.sqrt(variance) / np.abs(detector.adu_per_photon),
            "stage_pixels": pixels,
        }
