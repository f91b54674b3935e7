"""Which workers a machine gets: one for each visible GPU, else one for each core."""

from dataclasses import dataclass
from pathlib import Path

THREADS_PER_GPU = 4


@dataclass(frozen=True)
class Post:
    """A place for one worker, in the pool whose record is in `folder`."""

    folder: Path
    number: int
    gpu: str | None

    @property
    def threads(self) -> int:
        return 1 if self.gpu is None else THREADS_PER_GPU


def posts_for(folder: Path, cores: int, gpus: list[str]) -> list[Post]:
    return [Post(folder, number, gpu) for number, gpu in enumerate(gpus or [None] * cores)]
