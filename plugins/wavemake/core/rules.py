"""What the Snakemake rules call."""

import os
import re
import sys
import sysconfig
from collections.abc import Callable, Mapping
from importlib.metadata import distribution
from os import PathLike
from pathlib import Path
from typing import Any

from snakemake.utils import update_config

from wavemake.core import registry
from wavemake.core.errors import InputError
from wavemake.core.identity import canonical_json, identities
from wavemake.core.previous_results import keep_in_place
from wavemake.core.project import RESULTS, Project
from wavemake.core.report import Report
from wavemake.core.route import MISQUOTED, Route
from wavemake.core.share import share_path
from wavemake.core.yaml_files import ConfigFiles, read_yaml


def use_config(workflow: Any, path: str | PathLike[str]) -> None:
    """Snakemake's `configfile:`, but in any common encoding, within limits, and with the line of a fault."""
    try:
        config = read_yaml(Path(path))
    except InputError as error:
        sys.exit(f"Error in {error}")
    if not isinstance(config, dict):
        sys.exit(f"Error in {path}: expected keys such as {', '.join(registry.offered('job'))}, with jobs under them")
    workflow.configfiles.append(path)
    update_config(workflow.config, config)
    update_config(workflow.config, workflow.config_settings.overwrite_config or {})


class Rules:
    """Checks the whole config, and makes this Snakemake process the owner of the worker pool."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        files = ConfigFiles(workflow.configfiles)
        try:
            config = files.as_written(config)
        except InputError as error:
            sys.exit(f"Error in {error}")
        try:
            self._project = Project(config)
            self._project.check(Path(".snakemake", "wavemake", "checked"))
        except InputError as error:
            # Snakemake would put a traceback around any other exception.
            sys.exit("\n".join(f"Error in {files.located(line)}" for line in str(error).splitlines()))
        if workflow.modifier.path_modifier.prefix:
            sys.exit("Error: wavemake's rules cannot be given a module prefix; use --directory or other job names")
        self._route = Route(workflow, self._project)
        self._route.claim_pool()
        keep_in_place()
        Report(workflow).offer()
        # The jobs must find this environment's `wavemake` even if it was not activated.
        os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
        if workflow.deployment_settings.deployment_method:  # for envs/*.post-deploy.sh
            installed = distribution("wavemake")
            metadata = next(file for file in installed.files or () if file.name == "METADATA")
            os.environ["WAVEMAKE_METADATA"] = str(installed.locate_file(metadata.parent))
            os.environ["WAVEMAKE_PACKAGE"] = str(Path(__file__).parents[1])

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
        return lambda wildcards: [
            str(path) for path in self._task(step, wildcards).input_paths().values() if not _is_awkward(path)
        ]

    def stores(self, *steps: str) -> Callable[[Any], list[str]]:
        """The stores of those of the steps that the job has."""
        return lambda wildcards: [
            str(store) for step in steps if (store := _store(step, wildcards)) in self._project.tasks
        ]

    def request(self, step: str) -> Callable[[Any], str]:
        """All that decides a step's result apart from its input files, so that a change in it reruns the step."""

        def describe(wildcards: Any) -> str:
            self._route.check()
            task = self._task(step, wildcards)
            parameters = task.model_dump(mode="json", exclude_defaults=True)
            unlisted = identities({field: path for field, path in task.input_paths().items() if _is_awkward(path)})
            request = {"revision": task.revision, "parameters": parameters}
            return canonical_json(request | {"inputs": unlisted} if unlisted else request)

        return describe

    def resources(self, step: str) -> dict[str, Callable[..., Any]]:
        """A step's GPUs, cores, memory and time, if an executor may submit it."""

        def resource(name: str) -> Callable[..., Any]:
            return lambda wildcards, attempt: self._route.resources(self._task(step, wildcards), attempt)[name]

        return {name: resource(name) for name in self._route.resource_names()}

    def _task(self, step: str, wildcards: Any) -> Any:
        store = _store(step, wildcards)
        if store not in self._project.tasks:
            sys.exit(f"Error: no job in the config makes {store}")
        return self._project.tasks[store]


def _is_awkward(path: Path) -> bool:
    """Snakemake takes braces for wildcards, and has no escape. Such an input is watched through the request."""
    return "{" in str(path) or bool(MISQUOTED.search(str(path)))


def _store(step: str, wildcards: Any) -> Path:
    return RESULTS / f"{step.format(**wildcards)}.zarr"
