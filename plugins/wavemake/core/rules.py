"""What the Snakemake rules call."""

import os
import re
import sys
import sysconfig
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from wavemake.core import registry
from wavemake.core.errors import InputError
from wavemake.core.identity import canonical_json
from wavemake.core.pool.owner import Owner
from wavemake.core.project import RESULTS, Project
from wavemake.core.share import share_path


class Rules:
    """Checks the whole config, and makes this Snakemake process the owner of the worker pool."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        try:
            self._project = Project(config)
            self._project.check(Path(".snakemake", "wavemake", "checked"))
        except InputError as error:
            # Snakemake would put a traceback around any other exception.
            sys.exit(
                "\n".join(f"Error in {_source(line, workflow.configfiles)}: {line}" for line in str(error).splitlines())
            )
        Owner.claim(workflow.resource_settings.cores or 1, self._project.device)
        # The jobs must find this environment's `wavemake` even if it was not activated.
        os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
        os.environ["WAVEMAKE_SHARE"] = str(share_path())

    @property
    def environment(self) -> str:
        return str(share_path(f"envs/{self._project.environment}.yaml"))

    def targets(self, *sections: str) -> list[str]:
        return [str(path) for path in self._project.targets(*sections)]

    def jobs_with(self, task_name: str) -> str:
        """A wildcard constraint: the jobs that have a step of this task."""
        tasks = self._project.tasks
        names = {store.parent.name for store in tasks if registry.task_name(type(tasks[store])) == task_name}
        return "|".join(map(re.escape, sorted(names))) or "(?!)"

    def inputs(self, step: str) -> Callable[[Any], list[str]]:
        """The files that a step such as `traveltime/{job}/times` reads."""
        return lambda wildcards: [str(path) for path in self._task(step, wildcards).input_paths().values()]

    def stores(self, *steps: str) -> Callable[[Any], list[str]]:
        """The stores of those of the steps that the job has."""
        return lambda wildcards: [
            str(store)
            for step in steps
            if (store := RESULTS / f"{step.format(**wildcards)}.zarr") in self._project.tasks
        ]

    def request(self, step: str) -> Callable[[Any], str]:
        """All that decides a step's result apart from its input files, so that a change in it reruns the step."""

        def describe(wildcards: Any) -> str:
            task = self._task(step, wildcards)
            parameters = task.model_dump(mode="json", exclude_defaults=True)
            return canonical_json({"revision": task.revision, "parameters": parameters})

        return describe

    def _task(self, step: str, wildcards: Any) -> Any:
        store = RESULTS / f"{step.format(**wildcards)}.zarr"
        if store not in self._project.tasks:
            sys.exit(f"Error: no job in the config makes {store}")
        return self._project.tasks[store]


def _source(message: str, files: list[Any]) -> str:
    """The config file that holds the job which a message starts with."""
    for file in reversed(files):
        content = yaml.safe_load(Path(file).read_bytes()) or {}
        for section, jobs in content.items():
            if len(files) == 1 or (
                isinstance(jobs, dict) and any(message.startswith(f"{section}.{job}") for job in jobs)
            ):
                return os.path.relpath(file)
    return "the config"
