"""A `detector` job of the config."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from wavemake.core.errors import InputError, about
from wavemake.core.parameters import Name, Positive
from wavemake.core.task import Job, Task
from wavemake.detector.assembly_task import AssembleRun
from wavemake.detector.calibration_task import Calibrate
from wavemake.detector.correction_task import CorrectRun, Processing
from wavemake.detector.fitting import checked_geometry, mask_inputs
from wavemake.detector.models import MODELS
from wavemake.detector.parameters import ConstantsSource, Hits, Run, Simulation
from wavemake.detector.seams import SPREAD_SHAPE
from wavemake.detector.simulation import ELECTRONICS
from wavemake.detector.simulation_tasks import CompareWithTruth, Digitise, Photons
from wavemake.geometry.parameters import Geometry

_SIMULATED_RUN = "shots"
_EXPORTS = {"cxi": ["corrected.cxi", "corrected.geom"], "nxmx": ["corrected.nxs"], "frames_last": ["frames-last.h5"]}


class DetectorJob(Job, Processing):
    """Runs of one detector that share their constants. Give `runs`, or a `simulation`."""

    runs: dict[Name, Run] = {}
    """By name."""
    constants: ConstantsSource | None = None
    """Without them, DSSC frames are only cast. A simulation makes its own, and reads only `limits` here."""
    simulation: Simulation | None = None
    """Makes the run `shots` and its darks, and compares the result with the truth."""
    hits: Hits | None = None
    geometry: Geometry | None = None
    """For assembled images and exports, and for the bad regions that scores leave out. A simulation has its own."""
    photon_energy_eV: Positive | None = None
    """For exports."""
    units_per_photon: Positive | None = None
    """For exports of data that is neither in photons nor in keV."""
    export: list[Literal["cxi", "nxmx", "frames_last", "euxfel"]] = []
    """`frames_last` is HDF5 in the order (fs, ss, frame). `euxfel` writes a simulation's raw runs in that layout."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        model, options, source = MODELS[self.model], self.correction, self.constants or ConstantsSource()
        with about("correction", joiner="."):
            options.check_suits(model)
        if self.hits and options.lit_threshold is None:
            raise ValueError("hits need correction.lit_threshold")
        if options.fill is not None and not self.store_mask and ({"cxi", "nxmx"} & set(self.export) or self.simulation):
            raise ValueError("with a fill, blanked pixels look like data to an export; set store_mask")
        if self.simulation:
            if self.runs or source.darks or source.files or source.stage_gains:
                raise ValueError("a simulation makes its own runs and constants")
            if self.simulation.frames_per_train > model.cells:
                raise ValueError(f"simulation.frames_per_train: {model.name} has {model.cells} cells")
            if (
                options.seams
                or options.fill is not None
                or options.fixed_stage is not None
                or options.photon not in (None, 1)
            ):
                raise ValueError(
                    "a simulation is compared in photons: leave out seams, fill and fixed_stage; photon is 1"
                )
            return self
        if not (self.runs or self.constants):
            raise ValueError("give runs, constants or a simulation")
        if not self.constants and (model.stages > 1 or options.common_mode):
            raise ValueError("constants are required for a detector with gain stages, and for common mode")
        if "euxfel" in self.export:
            raise ValueError("only a simulation can be exported as euxfel")
        if {"cxi", "nxmx"} & set(self.export) and not (self.geometry and self.photon_energy_eV):
            raise ValueError("cxi and nxmx need a geometry and photon_energy_eV")
        return self

    def input_paths(self) -> dict[str, Path]:
        return super().input_paths() | mask_inputs(self.geometry)

    def _calibration(self, darks: list[Run] | None = None) -> Calibrate:
        source = (self.constants or ConstantsSource()).with_files_listed()
        if self.simulation:
            noiseless = {"zero_noise_is_bad": False} if self.simulation.noise_adu == 0 else {}
            source = source.model_copy(update={"darks": darks, "limits": source.limits.model_copy(update=noiseless)})
        return Calibrate(
            model=self.model,
            constants=source,
            modules=self.select.modules,
            zero_is_256=self.correction.zero_is_256,
            ignore_conditions=list(self.ignore_conditions) if len(source.darks) > 1 else [],
            simulation=self.simulation,
        )

    def _correction(self, run: Run, **fields: Any) -> CorrectRun:
        settings = {name: getattr(self, name) for name in Processing.model_fields}
        if self.simulation and self.correction.saturation_adu is None:
            saturation = {"saturation_adu": ELECTRONICS[self.model].saturation}
            settings["correction"] = self.correction.model_copy(update=saturation)
        return CorrectRun(
            **settings | fields, run=run.with_files_listed(), min_lit=self.hits.min_lit if self.hits else None
        )

    def _recordings(self) -> dict[str, int | None]:
        """A simulation's raw runs, with the gain stage of each dark one."""
        return {_SIMULATED_RUN: None, **{f"dark-{stage}": stage for stage in range(MODELS[self.model].stages)}}

    def steps(self, folder: Path) -> dict[str, Task]:
        steps: dict[str, Task] = {}
        runs, darks = self.runs, None
        if self.simulation:
            for name, stage in self._recordings().items():
                steps[f"raw/{name}"] = Digitise(model=self.model, simulation=self.simulation, dark_stage=stage)
            shots, *darks = (Run(files=[folder / f"{name}.zarr"]) for name in steps)
            runs = {_SIMULATED_RUN: shots}
        constants = folder / "constants.zarr" if self.constants or self.simulation else None
        if constants:
            steps["constants"] = self._calibration(darks)
        with about("geometry", joiner="."):
            masks_scores = (
                self.correction.lit_threshold is not None and self.geometry and self.geometry.has_bad_regions()
            )
        inputs = {"constants": constants, "geometry": self.geometry if masks_scores else None}
        for name, run in runs.items():
            corrected = scores = folder / name / "corrected.zarr"
            hits_only: dict[str, Any] = {}
            if self.hits and self.hits.keep_only:
                scores = folder / name / "scores.zarr"
                steps[f"{name}/scores"] = self._correction(run, **inputs, with_frames=False)
                hits_only = {"hits_of": scores, "preview_frame": 0}
            steps[f"{name}/corrected"] = self._correction(run, **inputs, **hits_only)
            if self.geometry or self.simulation:
                steps[f"{name}/assembled"] = AssembleRun(
                    corrected=corrected,
                    scores=scores,
                    geometry=self.geometry,
                    photons=self.simulation.photons if self.simulation else None,
                    photon_energy_eV=self.photon_energy_eV,
                    units_per_photon=self.units_per_photon,
                )
            if self.simulation:
                truth = CompareWithTruth(
                    model=self.model, simulation=self.simulation, corrected=corrected, scores=scores
                )
                steps[f"{name}/recovery"] = truth
        return steps

    def targets(self) -> list[str]:
        files = ["corrected.zarr", "corrected.png", *(file for kind in self.export for file in _EXPORTS.get(kind, ()))]
        files += ["assembled.zarr"] * bool(self.geometry or self.simulation) + ["recovery.png"] * bool(self.simulation)
        targets = [f"{run}/{file}" for run in self.runs or [_SIMULATED_RUN] * bool(self.simulation) for file in files]
        if "euxfel" in self.export:
            targets += [f"euxfel/{name}" for name in self._recordings()]
        return targets + ["constants.png"] * bool(self.constants or self.simulation)

    def check(self) -> None:
        if self.simulation:
            Photons(self.simulation.photons, MODELS[self.model])
            return
        survey = self._calibration().survey() if self.constants else None
        in_photons = self.correction.photon or self.units_per_photon or (survey and survey.units in ("photons", "keV"))
        if {"cxi", "nxmx"} & set(self.export) and not in_photons:
            raise InputError("units_per_photon: is required for exports of data that is neither in photons nor in keV")
        for name, run in self.runs.items():
            with about(f"runs.{name}"):
                index = self._correction(run).index()
                if survey:
                    shape = (survey.stages, survey.cells, *survey.frame_shape)
                    self.check_run(index, survey.modules, shape, survey.names, survey.conditions)
            if self.geometry:
                checked_geometry(
                    self.geometry, SPREAD_SHAPE if self.correction.seams else index.frame_shape, index.modules
                )
