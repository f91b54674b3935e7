"""What a user says about runs and their constants."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wavemake.core.parameters import Count, Index, InputPath, NonNegative, Parameters, Positive

Axis = Literal["stage", "cell", "ss", "fs"]
_ShortId = Annotated[Index, Field(lt=2**16)]
_LongId = Annotated[Index, Field(lt=2**63)]
_Side = Annotated[Count, Field(le=2**16)]


class Conditions(Parameters):
    """How the detector was run. Those that a run's own files record need not be given."""

    bias_V: float | None = None
    cells: Count | None = None
    """The number of memory cells in use."""
    rate_MHz: Positive | None = None
    gain_mode: str | None = None
    gain_setting: str | None = None
    integration_time: Positive | None = None
    """In the control system's own unit."""


class Run(Parameters):
    """Raw frames. A path, or a list of paths, stands for `files`."""

    files: list[InputPath] = Field(min_length=1)
    """A European XFEL run's folder or files; plain HDF5 or Zarr stacks; or bare frames in `.raw` or `.bin` files."""
    source: str | None = None
    """Part of the detector's source name, if a European XFEL run has several."""
    include_suspect_trains: bool = False
    """Keep the trains whose id the facility marked as unreliable."""
    dataset: str = "data"
    """Of a plain stack: uint16 (frame, ss, fs), with a module axis after the first if there are several."""
    cell_dataset: str = "cell"
    """Of a plain stack: each frame's recorded cell id."""
    train_dataset: str = "train"
    pulse_dataset: str = "pulse"
    """Without these two, the frames of a plain stack are numbered in order."""
    cells: Annotated[list[_ShortId], Field(min_length=1)] | None = None
    """For files that record no cell ids: the cells of one train, which repeat."""
    module: _ShortId = 0
    """Of a plain stack or raw file with one module."""
    header_bytes: Annotated[Index, Field(le=2**30)] = 0
    """Before each frame of a raw file."""
    conditions: Conditions = Conditions()

    @model_validator(mode="before")
    @classmethod
    def _from_paths(cls, data: Any) -> Any:
        data = {"files": data} if isinstance(data, str | Path | list) else data
        return (
            data | {"files": [data["files"]]}
            if isinstance(data, dict) and isinstance(data.get("files"), str | Path)
            else data
        )

    def with_files_listed(self) -> Self:
        """A run's folder replaced by its files, so that a new or changed file is noticed."""
        return self.model_copy(update={"files": list_files(self.files, {".h5"})})


def list_files(paths: list[Path], suffixes: set[str]) -> list[Path]:
    def expand(path: Path) -> list[Path]:
        is_store = (path / "zarr.json").exists() or (path / ".zgroup").exists()
        if not path.is_dir() or is_store:
            return [path]
        visible = (entry for entry in path.iterdir() if not entry.name.startswith("."))
        return sorted(entry for entry in visible if entry.suffix.lower() in suffixes) or [path]

    return [file for path in paths for file in expand(path)]


class Span(Parameters):
    """start, start + step, ... up to but not including stop."""

    start: _LongId = 0
    stop: _LongId | None = None
    step: Annotated[Count, Field(lt=2**63)] = 1

    def contains(self, numbers: np.ndarray) -> np.ndarray:
        inside = (numbers >= self.start) & ((numbers - self.start) % self.step == 0)
        return inside if self.stop is None else inside & (numbers < self.stop)


class Selection(Parameters):
    """The frames to keep: those that meet every condition."""

    trains: list[_LongId] | Span | None = None
    """Train ids."""
    pulses: list[_LongId] | Span | None = None
    """Pulse ids."""
    frames: list[_LongId] | Span | None = None
    """Positions within a train, from 0."""
    modules: Annotated[list[_ShortId], Field(min_length=1)] | None = None
    """From 0, also for JUNGFRAU. By default, all that the run has."""


class DarkLimits(Parameters):
    """When a pixel of a dark run is flagged, in each stage and cell."""

    sigmas: Positive = 5
    """How far offset and noise may be from the median over the pixels, in robust standard deviations."""
    offset_adu: tuple[float, float] | None = None
    """Least and largest."""
    noise_adu: tuple[float, float] | None = None
    """Least and largest."""
    level_sigmas: NonNegative = 5
    """AGIPD: how many of their standard deviations the stages' levels must be apart."""
    zero_noise_is_bad: bool = True


class ConstantsSource(Parameters):
    """Dark runs, constant files, or both. A constant in a file wins over the darks', and flags are combined."""

    darks: list[Run] = []
    """A run for each gain stage, highest gain first."""
    limits: DarkLimits = DarkLimits()
    files: dict[Index, Annotated[list[InputPath], Field(min_length=1)]] = {}
    """By module: the facility's HDF5 files or a folder of them; or `.npy` and `.npz` arrays named as its constants."""
    axes: Annotated[list[Axis], Field(min_length=3, max_length=4)] | None = None
    """Of files that do not name theirs. Required where the shape leaves it open."""
    frame_shape: tuple[_Side, _Side] | None = None
    """(ss, fs), if the files are for a part of a module."""
    use_unchecked_formulas: bool = False
    """Allow AGIPD's ThresholdsDark and slopes, and LPD's gain maps, whose use is unchecked against the facility."""
    stage_gains: list[float] | None = None
    """A factor for each stage, instead of gain files. AGIPD's are about 1, 33, 150."""
    units: str | None = None
    """Of the values after the gain. By default keV with JUNGFRAU's RelativeGain, else ADU."""
    conditions: Conditions = Conditions()
    """Of the files."""

    @model_validator(mode="before")
    @classmethod
    def _from_single_paths(cls, data: Any) -> Any:
        if not (isinstance(data, dict) and isinstance(data.get("files"), dict)):
            return data
        return data | {
            "files": {key: paths if isinstance(paths, list) else [paths] for key, paths in data["files"].items()}
        }

    def with_files_listed(self) -> Self:
        files = {module: list_files(paths, {".h5", ".npy", ".npz"}) for module, paths in self.files.items()}
        return self.model_copy(update={"darks": [run.with_files_listed() for run in self.darks], "files": files})


class Hits(Parameters):
    """A frame is a hit if more than `min_lit` of its pixels, over all modules, are above `correction.lit_threshold`."""

    min_lit: Index
    keep_only: bool = False
    """Store only the hits' frames. `scores.zarr` then has every frame's score, and the previews of all."""


class Simulation(Parameters):
    """Raw frames and dark runs made from a store of simulated photon counts."""

    photons: InputPath
    """An `image.zarr` of whole photons, whose panels are this detector's modules or lie in them."""
    frames_per_train: Count = 8
    """Their cells are a fixed shuffle, so that no cell id is its frame's index."""
    dark_trains: Annotated[int, Field(ge=2, le=100_000)] = 50
    adu_per_photon: Positive | None = None
    """In the first stage. By default, typical of the detector near 9 keV."""
    noise_adu: NonNegative | None = None
    """In the first stage; by default, typical of the detector. 0 also makes the gain levels noiseless."""
    bad_fraction: Annotated[float, Field(ge=0, le=0.2)] = 0.002
    """Of the pixels: hot, noisy or stuck."""
    seed: Index = 0
