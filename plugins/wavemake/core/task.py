"""The contract between a plugin and the machinery that runs it."""

import itertools
import math
import pkgutil
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.device import Device, DeviceChoice
from wavemake.core.parameters import Parameters

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

type Region = dict[str, slice]
"""A shard's range on each dimension that is split."""
type Values = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Variable:
    dims: tuple[str, ...]
    dtype: str
    units: str
    description: str
    coordinate: bool = False
    compress: bool = True
    """Noisy floats do not shrink, and write three times faster without a codec."""
    gathered: bool = False
    """Small: the shards' parts are joined at the end, which saves a file for each."""
    missing: int | None = None
    """The integer that stands for no value. xarray reads it as NaN."""
    chunk_bytes: int = 4 * 2**20
    """The most that one chunk holds."""


@dataclass(frozen=True)
class Plan:
    """A store's layout, and how its work divides. It must not depend on the device or the number of workers."""

    sizes: Mapping[str, int | None]
    """None for the first dimension of gathered variables of which each shard gives as many rows as it finds."""
    variables: Mapping[str, Variable]
    split: Mapping[str, int] = field(default_factory=dict)
    """A shard's length on these dimensions. No two shards overlap, so no two write to one file."""
    known: Mapping[str, ArrayLike] = field(default_factory=dict)
    """Variables whose values need no computing."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    piece: Mapping[str, int] = field(default_factory=dict)
    """For shards too large to hold: the length, a divisor of the split, of the parts given to `Shard.write`."""
    note_for: Callable[[Region], Any] = lambda region: None
    """What else a worker needs to know about a shard. Keep it small."""

    @property
    def shard_count(self) -> int:
        return math.prod(-(-self.length(dim) // step) for dim, step in self.split.items())

    @property
    def cut_dims(self) -> set[str]:
        """The dimensions on which there is more than one shard."""
        return {dim for dim, step in self.split.items() if step < self.length(dim)}

    def length(self, dim: str) -> int:
        return self.sizes[dim] or 0

    def regions(self) -> Iterator[Region]:
        ranges = [
            [slice(start, min(start + step, self.length(dim))) for start in range(0, self.length(dim), step)]
            for dim, step in self.split.items()
        ]
        return (dict(zip(self.split, parts, strict=True)) for parts in itertools.product(*ranges))


@dataclass(frozen=True)
class ShardCost:
    """Generous figures for one shard, from which a rule's request to a batch system follows."""

    seconds: float = 20
    memory_bytes: int | None = None
    """On the host. By default four times what the shard writes."""


@dataclass(frozen=True)
class Shard:
    region: Region
    device: Device
    prepared: Any
    """What `Task.prepare` returned."""
    note: Any
    write: Callable[[Region, Values], None]
    """Stores one piece at once; the region narrows the shard's own. `compute` then leaves those variables out."""

    def indices(self, dim: str) -> range:
        return range(self.region[dim].start, self.region[dim].stop)


def lazily(function: str) -> Any:
    """A task's `draw` or `key_numbers`, as "module:function", so that only its callers import Matplotlib."""
    return staticmethod(lambda *arguments: pkgutil.resolve_name(function)(*arguments))


class Task(Parameters):
    """One step that makes one store. Its fields are its parameters; register it under `wavemake.tasks`.

    `plan` and `finish` run in the driver, which should start quickly: import Numba, CuPy and xarray
    inside `prepare` and `compute`, which run on workers.
    """

    revision: ClassVar[int] = 1
    """Raise it when results change. Stored results are then made again."""
    accelerated: ClassVar[bool] = True
    """False if the task has no use for a GPU."""
    io_bound: ClassVar[bool] = False
    """Files set its pace. Then `auto` means the CPU, and a worker's threads each take a shard at the same time."""
    needs_xarray: ClassVar[bool] = True
    """False if `draw` and `key_numbers` can also work on Zarr groups, which spares them the import of xarray."""
    variables: ClassVar[Mapping[str, Variable]]
    """Everything that the store can hold."""

    @abstractmethod
    def plan(self) -> Plan:
        """Check the inputs, and lay the store out."""

    def shard_cost(self, plan: Plan) -> ShardCost:
        """Worth overriding if a shard takes minutes, or holds much more than it writes."""
        return ShardCost()

    def prepare(self, device: Device) -> Any:
        """Load what all shards need. A worker does this once."""
        return None

    @abstractmethod
    def compute(self, shard: Shard) -> Values:
        """Each variable's part of the shard. Values under other names are handed to `finish`.

        A shard may be computed twice, and must give the same result.
        """

    def finish(self, plan: Plan, summaries: Iterator[tuple[Region, Values]]) -> Mapping[str, ArrayLike]:
        """The remaining variables, from each shard's gathered and undeclared values, in the order of the shards."""
        return {}

    @classmethod
    def draw(cls, figure: "Figure", result: "xr.Dataset", *context: "xr.Dataset") -> str | None:
        """A quick look at a store that this task made, perhaps over related stores. It may return a caption."""
        raise NotImplementedError

    @classmethod
    def key_numbers(cls, result: "xr.Dataset") -> Mapping[str, object]:
        """A few facts about a store that this task made, by their labels. Like `draw`, it should read little."""
        return {}


def wants_gpu(task: Task, choice: DeviceChoice) -> bool:
    """Whether it would take one that is there."""
    return task.accelerated and (choice == "gpu" or (choice == "auto" and not task.io_bound))


class Job(Parameters):
    """One named entry of a config section. Register it under `wavemake.jobs`, by the section's name."""

    @abstractmethod
    def steps(self, folder: Path) -> Mapping[str, Task]:
        """The tasks, in order, by the name of the store that each makes in `folder`."""

    @abstractmethod
    def targets(self) -> list[str]:
        """The stores, figures and exports that are wanted, relative to the job's folder."""

    def check(self) -> None:
        """Read enough of the input files to find their faults before any job starts."""
