"""What a user says about a speed model, its sources and its survey."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wavemake.core.parameters import Count, InputPath, NonNegative, Parameters, Positive
from wavemake.traveltime.grid import Grid

MAX_AXIS_NODES = 2**20
ARRAY_SUFFIXES = ".npy", ".nrrd", ".nhdr"
TOMOATT_SUFFIXES = ".h5", ".hdf5"
EarthModel = Literal["ak135", "iasp91"]
NodeCount = Annotated[Count, Field(le=MAX_AXIS_NODES)]


class Xyz[T](Parameters):
    x: T
    y: T
    z: T

    @property
    def zyx(self) -> tuple[T, T, T]:
        return self.z, self.y, self.x


class Node(Xyz[Annotated[int, Field(ge=-MAX_AXIS_NODES, le=MAX_AXIS_NODES)]]):
    """A node's indices, from 0."""


class GridShape(Xyz[NodeCount]):
    """The number of nodes on each axis."""


class Steps(Xyz[Positive]):
    """The distance between nodes on each axis."""


class Position(Xyz[float]):
    """A point in km."""


class Sinusoid(Parameters):
    """mean + amplitude × the product of one sine period along each axis."""

    mean_km_s: Positive = 6
    amplitude_km_s: NonNegative = 5


class Checker(Parameters):
    """Cubes of two alternating speeds."""

    block_nodes: NodeCount
    even_km_s: NonNegative = 10
    """The speed of the cube at the origin."""
    odd_km_s: NonNegative = 1


class Layer(Parameters):
    depth_km: float
    """Of its top."""
    vp_km_s: NonNegative
    vs_km_s: NonNegative | None = None


class Axes[T](Parameters):
    """Either z, y and x, with z down, or depth, lat and lon."""

    z_km: T | None = None
    y_km: T | None = None
    x_km: T | None = None
    depth_km: T | None = None
    lat_deg: T | None = None
    lon_deg: T | None = None

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        given = {name for name, value in self if value is not None}
        if not (given <= {"z_km", "y_km", "x_km"} and len(given) > 1) and given != {"depth_km", "lat_deg", "lon_deg"}:
            raise ValueError("give depth_km, lat_deg and lon_deg; or two or three of z_km, y_km and x_km")
        return self

    @property
    def spherical(self) -> bool:
        return self.lat_deg is not None

    def in_order(self, missing: T) -> list[T]:
        values = (self.depth_km, self.lat_deg, self.lon_deg) if self.spherical else (self.z_km, self.y_km, self.x_km)
        return [missing if value is None else value for value in values]


class SolveGrid(Axes[tuple[float, float, NodeCount]]):
    """[first, last, number of nodes] on each axis: depth, lat and lon; or two or three of z (down), y and x."""

    def build(self) -> Grid:
        ranges = self.in_order((0, 0, 1))
        return Grid.spanning(ranges, [count for _, _, count in ranges], self.spherical)


class Extent(Axes[tuple[float, float]]):
    """[least, greatest] on each axis."""


class Place(Axes[float]):
    """A point: depth, lat and lon; or z (down), y and x, of which one may be left out and is then 0."""


class SpeedModel(Parameters):
    """Speeds from a `file`, `layers`, an `earth_model`, or one of the three built-in maps."""

    file: InputPath | None = None
    """`.nc`, `.zarr`, `.npy`, NRRD, TomoATT (`.h5`), NonLinLoc (`.hdr`), `.tvel`, `.nd`, or layers (`.csv`)."""
    layers: list[Layer] | None = Field(None, min_length=1)
    earth_model: EarthModel | None = None
    constant_km_s: Positive | None = None
    sinusoid: Sinusoid | None = None
    checker: Checker | None = None
    grid: SolveGrid | None = None
    """The nodes to solve on; the model is resampled onto them. By default the file's own."""
    shape: GridShape | None = None
    """For a built-in map without a `grid`."""
    speed_unit: Literal["km/s", "m/s"] | None = None
    """Required for `.npy` and NRRD, and for NetCDF or Zarr speeds without `units`."""
    axes: Literal["zyx", "xyz", "zx", "xz", "yx", "xy"] | None = None
    """A `.npy` array's axes, first to last. By default zyx, or zx in 2-D. In NRRD, x varies fastest."""
    spacing_km: Positive | Steps | None = None
    """Of a `.npy` or NRRD file, or a `shape`. By default an NRRD file's own, and 1 for a `shape`."""
    origin_km: Position | None = None
    """Of node (0, 0, 0) of these. By default an NRRD file's own, or 0."""
    extent: Extent | None = None
    """What a TomoATT or `.npy` file covers. By default the `grid`, if that has the file's shape."""
    between_layers: Literal["constant", "linear"] = "constant"
    """For `layers` and a `.csv` file."""
    vp_vs: Annotated[float, Field(gt=1)] | None = None
    """Gives S speeds from the P speeds."""
    xi: float | None = None
    """Uniform anisotropy, in place of a file's. The fast axis is atan2(eta, xi) / 2 anticlockwise from east."""
    eta: float | None = None
    zeta: float | None = None
    """The vertical speed is sqrt(1 + 2 zeta) times the mean horizontal one."""
    mask_file: InputPath | None = None
    """A `.npy` or NRRD grid of the solve grid's shape that is 0 at further walls."""
    topography_file: InputPath | None = None
    """Surface elevations, as a CSV of points or a NetCDF or Zarr grid. Nodes a step or more above them are walls."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.require_one_of("file", "layers", "earth_model", "constant_km_s", "sinusoid", "checker")
        if self.constant_km_s or self.sinusoid or self.checker:
            self.require_one_of("shape", "grid")
        elif self.shape:
            raise ValueError("shape is for a built-in map; give a grid")
        if self.layers and len({layer.vs_km_s is None for layer in self.layers}) > 1:
            raise ValueError("give vs_km_s for all layers or for none")
        suffix = self.file.suffix.lower() if self.file else ""
        is_array = suffix in ARRAY_SUFFIXES
        if self.extent and not (is_array or suffix in TOMOATT_SUFFIXES):
            raise ValueError("extent is for a TomoATT, .npy or NRRD file; choose the nodes to solve on by grid")
        if (self.spacing_km or self.origin_km) and not (self.shape or (is_array and not self.extent)):
            raise ValueError("spacing_km and origin_km are for a shape, or a .npy or NRRD file without an extent")
        return self


class Seed(Node):
    """A node's indices, from 0."""

    time_s: float = 0


class Source(Parameters):
    """One field of times, from a point or from nodes."""

    position: Place | None = None
    seeds: list[Seed] | None = Field(None, min_length=1)
    """Each node of the grid gets the earliest arrival from any of them."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.require_one_of("position", "seeds")
        return self


class SurveyFiles(Parameters):
    """Stations, events and picks."""

    stations: InputPath | None = None
    """CSV or StationXML."""
    events: InputPath | None = None
    """CSV or QuakeML."""
    picks: InputPath | None = None
    """`.csv`; QuakeML, which also gives the events; or `src_rec`, which gives events and stations too."""
    distance_column: bool = False
    """True for the older `src_rec` layout, which has a distance between phase and time."""

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not (self.stations or self.events or self.picks):
            raise ValueError("give stations, events or picks")
        return self


class Solving(Parameters):
    """What travel-time and tomography jobs have in common."""

    phases: list[Literal["P", "S"]] | None = Field(None, min_length=1)
    """By default those of the picks, or P."""
    order: Literal[1, 2, 3] | None = None
    """By default 2 for a smooth model, 3 for one with kinks or jumps, and 1 for seeds."""
    precision: Literal["float32", "float64"] = "float32"
    teleseismic: EarthModel | InputPath | None = Field(None, union_mode="left_to_right")
    """A 1-D Earth, built in or as a `.tvel` or `.nd` file. With it, events may lie outside the grid."""
