"""What a user says about a diffraction experiment."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wavemake.core.parameters import Count, Index, InputPath, Name, NonNegative, Parameters, Positive, Vector
from wavemake.diffraction.crystal import Shape, cell_vectors, check_cells
from wavemake.diffraction.sampling import MAX_OVERSAMPLE
from wavemake.geometry.parameters import Geometry

MAX_CHANNELS = 4096
MAX_EDGE_A = 100_000
Energy = Annotated[float, Field(ge=100, le=1e6)]
_Edge = Annotated[Positive, Field(le=MAX_EDGE_A)]
Cell = tuple[_Edge, _Edge, _Edge, Positive, Positive, Positive]
_OTHER_MATTER = {"air", "gas", "helium", "nitrogen", "ice", "oil", "grease", "lcp", "nylon", "kapton", "mylar", "glass"}


class SensorDescription(Parameters):
    """Absorption in depth, which lowers the counts and smears spots at an angle."""

    thickness_mm: NonNegative
    """0 is an ideal surface, even if an `.expt` file has a sensor."""
    attenuation_mm: Positive | None = None
    """By default silicon's at the mean energy."""
    layers: Annotated[Count, Field(le=1024)] = 8
    """Sample depths, each at the front of its layer."""


class RegionOfInterest(Parameters):
    """The same pixels of every panel."""

    slow: tuple[Index, Index] | None = None
    """First and last row."""
    fast: tuple[Index, Index] | None = None
    """First and last column."""


class DetectorDescription(Geometry):
    """Give `file`, `panels`, `flat`, `curved`, or `extra_geom` with a file or quadrant positions."""

    sensor: SensorDescription | None = None
    """By default an `.expt` file's, or none."""
    roi: RegionOfInterest | None = None
    """Pixels outside it, the mask or the list are 0."""
    mask_file: InputPath | None = None
    """A `.npy` array (panel, slow, fast) or (slow, fast) that is true at the pixels to compute."""
    pixels: list[Index] | None = None
    """The pixels to compute, as flat indices into (panel, slow, fast)."""
    point_pixel: bool = False
    """Give photons per m² across the ray instead of per pixel."""

    @property
    def geometry(self) -> Geometry:
        return Geometry(**{name: getattr(self, name) for name in Geometry.model_fields})


class Spectrum(Parameters):
    """Energy channels and their weights, which are scaled to a sum of 1. Give `energy_eV`, `file` or `expt`."""

    energy_eV: Energy | Annotated[list[Energy], Field(min_length=1, max_length=MAX_CHANNELS)] | None = None
    """One line, or several: two colours, or a listed spectrum."""
    weights: list[NonNegative] | None = None
    """Of the lines; equal by default."""
    file: InputPath | None = None
    """A measured spectrum: two columns, position and intensity per unit of it."""
    file_unit: Literal["eV", "keV", "A"] = "eV"
    """Of the first column."""
    expt: InputPath | None = None
    """A DIALS experiment list that gives the line, and also the beam's direction and polarisation."""
    fwhm_eV: NonNegative = 0
    """Makes each line a Gaussian, sampled out to 1.5 widths either side."""
    channels: Annotated[Count, Field(le=MAX_CHANNELS)] | None = None
    """By default 100 for Gaussians. A file's rows are summed into this many, by default 256, if it has more."""
    sase_spike_eV: Positive | None = None
    """Gives each shot random spikes of this width, under the spectrum as their mean envelope."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.require_one_of("energy_eV", "file", "expt")
        lines = len(self.energy_eV) if isinstance(self.energy_eV, list) else 1
        if self.weights is not None and (self.file or len(self.weights) != lines):
            raise ValueError("give one of the weights for each energy_eV")
        if self.weights is not None and not any(self.weights):
            raise ValueError("the spectrum is empty; give at least one positive weight")
        if self.file and self.fwhm_eV:
            raise ValueError("fwhm_eV has no meaning for a file")
        if (self.channels or self.sase_spike_eV) and not (
            self.file or self.fwhm_eV or (lines > 1 and not self.channels)
        ):
            raise ValueError("channels and sase_spike_eV need a spectrum with a width; give fwhm_eV")
        return self


class Divergence(Parameters):
    """A Gaussian spread of directions. Each ray carries the whole spectrum."""

    fwhm_mrad: NonNegative | tuple[NonNegative, NonNegative]
    """One width, or horizontal and vertical."""
    rays: Annotated[int, Field(ge=2, le=1024)] = 16


class BeamDescription(Parameters):
    """The beam travels along -z."""

    spectrum: Spectrum
    fluence_per_m2: Positive
    """Photons of one shot over the beam's area: 1e12 photons in 1 µm² are 1e24."""
    fluence_spread: NonNegative = 0
    """Relative RMS change from shot to shot; gamma-distributed."""
    divergence: Divergence | None = None
    polarisation: Annotated[float, Field(ge=-1, le=1)] | Literal["ignore"] | None = None
    """Kahn's factor: 0 is unpolarised, and 1, the default, has the electric field along `polarisation_axis`."""
    polarisation_axis: Vector | None = None
    """By default (1, 0, 0)."""


class Structure(Parameters):
    """Where the unit cell and the structure factors come from."""

    file: InputPath | None = None
    """Atoms (`.pdb`, `.ent`, `.cif`, `.mmcif`) or merged reflections (`.mtz`, `.hkl`). Or else `default_F`."""
    cell: Cell | None = None
    """a, b, c in Å, then α, β, γ in degrees. Required for `.hkl` or no file, unless there is a `cell_file`."""
    cell_file: InputPath | None = None
    """A CrystFEL `.cell` file."""
    space_group: str | None = None
    """Such as `P 43 21 2` or 96. Required for `.hkl`."""
    columns: Annotated[list[str], Field(min_length=1, max_length=2)] | None = None
    """An MTZ file's column, or its (+) and (-). By default the first of: F(±), I(±), F, I."""
    values: Literal["amplitudes", "intensities"] | None = None
    """The fourth column of an `.hkl` file. By default amplitudes, unless its heading calls that column I."""
    anomalous: bool | dict[str, InputPath] = True
    """Add Cromer and Liberman's f' and f'' to atoms. Or, by element, a file of eV, f' and f'' to use instead."""
    dmin_A: Positive | None = None
    """The resolution to which atoms are transformed. By default, all that the detector sees."""

    @property
    def format(self) -> str:
        suffixes = [suffix.lower() for suffix in self.file.suffixes if suffix.lower() != ".gz"] if self.file else []
        return {".mtz": "mtz", ".hkl": "hkl"}.get("".join(suffixes[-1:]), "atoms") if self.file else "none"

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.format in ("hkl", "none"):
            self.require_one_of("cell", "cell_file")
        if self.format == "hkl" and not self.space_group:
            raise ValueError("give the space_group of the .hkl file; P 1 if it lists every reflection")
        meaningful = {
            "atoms": {"anomalous", "dmin_A"},
            "mtz": {"columns"},
            "hkl": {"cell", "cell_file", "space_group", "values"},
            "none": {"cell", "cell_file", "space_group"},
        }[self.format]
        if unused := set(self.model_dump(exclude_defaults=True)) - meaningful - {"file"}:
            raise ValueError(
                f"{min(unused)} has no meaning {f'for {self.file.name}' if self.file else 'without a file'}"
            )
        if self.cell:
            cell_vectors(*self.cell)
        return self


class Mosaic(Parameters):
    """Domains turned by normally distributed angles about random axes."""

    spread_deg: Annotated[NonNegative, Field(le=30)]
    """The RMS angle."""
    domains: Annotated[int, Field(ge=2, le=100_000)] = 50


class Orientation(Parameters):
    """A turn of the cell from a along x and b in the xy plane, or else the cell vectors themselves."""

    axis: Vector = (0, 0, 1)
    angle_deg: float = 0
    """Right-handed."""
    cell_vectors_A: tuple[Vector, Vector, Vector] | None = None
    """a, b and c in the lab frame."""


class CrystalDescription(Parameters):
    """Mosaic blocks of one structure."""

    structure: Structure
    cells: Positive | tuple[Positive, Positive, Positive]
    """Unit cells of one block along a, b and c."""
    shape: Shape = "gauss"
    """The block's lattice transform. `square` and `round` have tails everywhere, and so are slower."""
    fudge: Positive = 1
    """Narrows the spots of every shape but square by its square root."""
    volume_um3: Positive | None = None
    """Of the crystal within the beam."""
    spot_scale: Positive | None = None
    """Instead of a volume: the number of blocks in the beam. By default 1."""
    size_spread: NonNegative = 0
    """RMS change of the logarithm of the crystal's edge from shot to shot. It changes the number of blocks."""
    mosaic: Mosaic | None = None
    orientations: Annotated[list[Orientation], Field(min_length=1)] | None = None
    """Taken in turn, and again from the first. By default they are random."""
    orientations_file: InputPath | None = None
    """A DIALS experiment list whose crystals are taken in turn."""
    copies: Annotated[Count, Field(le=1000)] = 1
    """Crystals of this kind in each shot, each with its own orientation."""
    default_F: NonNegative = 0
    """The amplitude of the reflections that the structure does not give."""
    lookup: Literal["nearest", "tricubic"] = "nearest"
    """`tricubic` interpolates between reflections, for crystals of one or two cells."""

    @property
    def cells_abc(self) -> list[float]:
        return list(self.cells) if isinstance(self.cells, tuple) else [self.cells] * 3

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_cells(self.cells_abc, self.shape)
        for pair in ("volume_um3", "spot_scale"), ("orientations", "orientations_file"):
            if all(getattr(self, name) for name in pair):
                raise ValueError(f"give {pair[0]} or {pair[1]}, not both")
        if not (self.structure.file or self.default_F):
            raise ValueError("nothing scatters; give a structure file or default_F")
        return self


class BackgroundDescription(Parameters):
    """Amorphous matter in the beam."""

    file: InputPath | None = None
    """A `.stol` table: sin(θ)/λ in 1/Å, and electrons per molecule. By default, water."""
    volume_um3: Positive | None = None
    """Within the beam."""
    density_g_cm3: Positive | None = None
    molar_mass_g_mol: Positive | None = None
    """A file with a volume needs this and the density."""
    molecules: Positive | None = None
    """Instead of a volume."""
    extrapolate: bool = False
    """Continue a short table by straight lines instead of refusing it."""
    one_source: bool = False
    """Use the beam's mean energy and direction only."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.require_one_of("volume_um3", "molecules")
        if self.file and self.volume_um3 and not (self.density_g_cm3 and self.molar_mass_g_mol):
            raise ValueError("give the density_g_cm3 and molar_mass_g_mol of the file's substance")
        return self


class RotationSeries(Parameters):
    """The same crystals in every shot. Shot n is exposed from start + n × step to the next step."""

    axis: Vector = (1, 0, 0)
    start_deg: float = 0
    step_deg: Annotated[Positive, Field(le=360)]
    samples: Annotated[Count, Field(le=10_000)] | None = None
    """Angles within one shot. By default enough that no spot slips between them."""
    mosaic_in_lab_frame: bool = False
    """Keep the domains' tilts fixed while the crystal turns, as simtbx does."""


class Experiment(Parameters):
    """All that decides the expected photons."""

    detector: DetectorDescription
    beam: BeamDescription
    crystals: dict[Name, CrystalDescription] = {}
    """By name. Their images add."""
    background: dict[Name, BackgroundDescription] = {}
    """By name."""
    shots: Annotated[Count, Field(le=10**7)] = 1
    seed: Index = 0
    """A shot depends only on this and its index."""
    hit_rate: Annotated[float, Field(ge=0, le=1)] = 1
    """The chance that a shot has its crystals. The others have the background only."""
    rotation: RotationSeries | None = None
    oversample: Literal["auto"] | Annotated[Count, Field(le=MAX_OVERSAMPLE)] = "auto"
    """Sample points along each side of a pixel. `auto` gives spot sums within 1%, and takes 1 for backgrounds."""
    dmin_A: Positive | None = None
    """Drops Bragg scattering beyond this resolution."""
    precision: Literal["float32", "float64"] = "float32"

    @model_validator(mode="after")
    def _scatters(self) -> Self:
        if not (self.crystals or self.background):
            raise ValueError("nothing is in the beam; give crystals or a background")
        for name, matter in self.background.items():
            words = set(re.split("[^a-z]+", name.lower()))
            if matter.file is None and words & _OTHER_MATTER and "water" not in words:
                raise ValueError(f"background.{name}: without a file it would be water; give its .stol table as file")
        return self
