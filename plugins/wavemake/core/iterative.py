"""Tasks whose work is a loop, in which each round depends on the last."""

import shutil
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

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
    from wavemake.core.worker import answer  # brings in Zarr, which Snakemake need not load with the tasks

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

    return task.iterate(plan, Team(ask, slots), memory)
