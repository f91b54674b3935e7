"""What a user says about a speed model and its sources."""

from typing import Literal, Self

from pydantic import Field, model_validator

from wavemake.core.parameters import Count, InputPath, NonNegative, Parameters, Positive


class Xyz[T](Parameters):
    x: T
    y: T
    z: T

    @property
    def zyx(self) -> tuple[T, T, T]:
        return self.z, self.y, self.x


class Node(Xyz[int]):
    """A node's indices, from 0."""


class GridShape(Xyz[Count]):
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

    block_nodes: Count
    even_km_s: NonNegative = 10
    """The speed of the cube at the origin."""
    odd_km_s: NonNegative = 1


class SpeedModel(Parameters):
    """Speeds on the nodes of a Cartesian grid: a `file`, or a `shape` with one of the three built-in maps."""

    file: InputPath | None = None
    """A 2-D or 3-D `.nrrd`, `.nhdr` or `.npy` file. Speed 0 is a wall."""
    speed_unit: Literal["km/s", "m/s"] | None = None
    """Of the file; required with it."""
    axes: Literal["zyx", "xyz", "zx", "xz", "yx", "xy"] | None = None
    """A `.npy` array's axes, first to last. By default zyx, or zx in 2-D. In NRRD, x varies fastest."""
    constant_km_s: Positive | None = None
    sinusoid: Sinusoid | None = None
    checker: Checker | None = None
    shape: GridShape | None = None
    spacing_km: Positive | Steps | None = None
    """By default an NRRD file's own, and 1 for a built-in map."""
    origin_km: Position | None = None
    """Of node (0, 0, 0). By default an NRRD file's own, or 0."""
    mask_file: InputPath | None = None
    """A grid of the same shape that is 0 at further walls."""

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.require_one_of("file", "constant_km_s", "sinusoid", "checker")
        if self.file and not self.speed_unit:
            raise ValueError("give the file's speed_unit: km/s or m/s")
        if bool(self.file) == bool(self.shape):
            raise ValueError("a built-in map needs a shape, and a file has its own")
        return self


class Source(Parameters):
    """One field of times."""

    seeds: list[Node] = Field(min_length=1)
    """The nodes at which time is 0. Each node gets the earliest arrival from any of them."""
