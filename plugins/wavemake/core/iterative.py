"""Tasks whose work is a loop, in which each round depends on the last."""

import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.errors import WavemakeError
from wavemake.core.identity import fingerprint
from wavemake.core.task import Plan, Task, Values

if TYPE_CHECKING:
    from wavemake.core.worker import Assignment


@dataclass(frozen=True)
class Team:
    ask: Callable[[Sequence[Any]], Iterator[Values]]
    """Has `compute` run on the workers with each of these as a shard's note, and gives the results in order."""
    size: int
    """How many it can work on at once."""
    post: Callable[[Values], Values] = dict
    """The same arrays, read-only, in a form that costs nothing to put in a note. It is for those that seldom change."""


@dataclass(frozen=True)
class _Posted(Mapping[str, np.ndarray]):
    folder: Path
    names: tuple[str, ...]

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.names:
            raise KeyError(name)
        return np.asarray(np.load(self.folder / f"{self.names.index(name)}.npy", mmap_mode="r"))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


def _post(board: Path, arrays: Values) -> Values:
    board.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=board)).absolute()
    for number, values in enumerate(arrays.values()):
        np.save(folder / f"{number}.npy", values)
    return _Posted(folder, tuple(arrays))


class IterativeTask(Task):
    """Its plan has one shard, whose note is None. After that, `iterate` runs in the driver in place of `finish`."""

    continued_by: ClassVar[frozenset[str]] = frozenset()
    """The fields that only say how far to go."""

    @abstractmethod
    def iterate(self, plan: Plan, team: Team, memory: Path) -> Mapping[str, ArrayLike]:
        """The store's variables. The folder `memory` lasts until an input or a field not in `continued_by` changes."""


def run_loop(
    task: IterativeTask, plan: Plan, assignment: "Assignment", executor: Executor, slots: int, output: Path, inputs: Any
) -> Mapping[str, ArrayLike]:
    from wavemake.core.worker import answer  # brings Zarr, which Snakemake must not wait for

    mark = fingerprint([task.revision, task.model_dump(mode="json", exclude=set(task.continued_by)), inputs])
    memory = output.with_name(f".{output.name}.memory") / mark
    memory.mkdir(parents=True, exist_ok=True)
    for outdated in set(memory.parent.iterdir()) - {memory}:
        shutil.rmtree(outdated, ignore_errors=True)

    def ask(notes: Sequence[Any]) -> Iterator[Values]:
        futures = [executor.submit(answer, assignment, note) for note in notes]
        try:
            while futures:
                yield futures.pop(0).result()
        except CancelledError:
            raise WavemakeError("the workers were shut down; finished rounds are kept for the next run") from None
        finally:
            for future in futures:
                future.cancel()

    board = memory.with_name("posted")  # what a killed run left there has just gone with the outdated
    try:
        return task.iterate(plan, Team(ask, slots, partial(_post, board)), memory)
    finally:
        shutil.rmtree(board, ignore_errors=True)
