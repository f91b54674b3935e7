"""A config as the stores to make, the tasks that make them, and the checks that come first."""

import contextlib
from collections.abc import Mapping
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavemake.core import registry
from wavemake.core.config import config_model
from wavemake.core.device import DeviceChoice
from wavemake.core.errors import about
from wavemake.core.identity import fingerprint, identities
from wavemake.core.task import Job, Task

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

RESULTS = Path("results")


class Project:
    def __init__(self, config: Mapping[str, Any]) -> None:
        settings = config_model().parse(dict(config))
        self.device, self.environment, self.slurm = settings.device, settings.environment, settings.slurm
        self.jobs: dict[tuple[str, str], Job] = {
            (section, name): job
            for section in registry.offered("job")
            for name, job in getattr(settings, section).items()
        }
        self.tasks: dict[Path, Task] = {}
        for (section, name), job in self.jobs.items():
            folder = RESULTS / section / name
            with about(f"{section}.{name}", joiner="."):
                self.tasks |= {folder / f"{store}.zarr": task for store, task in job.steps(folder).items()}

    def targets(self, *sections: str) -> list[Path]:
        """What the jobs of these sections, or of all, ask for."""
        return [
            RESULTS / section / name / target
            for (section, name), job in self.jobs.items()
            if section in sections or not sections
            for target in job.targets()
        ]

    def check(self, memory: Path) -> None:
        """Check every job. One that has passed with the same inputs is noted in `memory`, and not read again."""
        examples = [RESULTS / "examples" / name for name in registry.offered("example")]
        made_here = {*self.tasks, *self.targets(), *examples}
        for (section, name), job in self.jobs.items():
            with about(f"{section}.{name}", joiner="."):
                paths = job.input_paths()
                given = {field: path for field, path in paths.items() if path not in made_here}
                passed = memory / fingerprint([version("wavemake"), job.model_dump(mode="json"), identities(given)])
                # What this run makes may not exist yet, or be about to change. Its reader checks it.
                if len(given) == len(paths) and not passed.exists():
                    job.check()
                    with contextlib.suppress(OSError):
                        memory.mkdir(parents=True, exist_ok=True)
                        passed.touch()


def run_job(
    section: str,
    job: Mapping[str, Any],
    folder: str | PathLike[str],
    *,
    device: DeviceChoice = "auto",
    client: "Client | None" = None,
) -> dict[str, "xr.Dataset"]:
    """Make all stores of one job of the config in a folder, without Snakemake, and open them. Makes no figures."""
    import xarray as xr

    from wavemake.core.driver import run_task

    parsed = registry.load("job", section).parse(dict(job))
    identities(parsed.input_paths())
    parsed.check()
    return {
        name: xr.open_zarr(run_task(task, Path(folder, f"{name}.zarr"), device=device, client=client))
        for name, task in parsed.steps(Path(folder)).items()
    }
