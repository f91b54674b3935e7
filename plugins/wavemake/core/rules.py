"""What the Snakemake rules call."""

import contextlib
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import yaml

from wavemake.core import registry
from wavemake.core.device import has_cuda_extra, resolve_device
from wavemake.core.errors import InputError
from wavemake.core.identity import canonical_json, identities
from wavemake.core.pool.owner import Owner
from wavemake.core.previous_results import keep_in_place
from wavemake.core.project import RESULTS, Project
from wavemake.core.resources import estimate
from wavemake.core.share import share_path
from wavemake.core.slurm import Slurm
from wavemake.core.task import Plan

# Snakemake writes job scripts with Python's quoting, in which a shell would act on these.
_MISQUOTED = re.compile(r"""['"`$\\\n]""")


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
        self._workflow, self._site = workflow, _site(self._project)
        self._estimates: dict[tuple[Any, ...], dict[str, Any]] = {}
        if workflow.modifier.path_modifier.prefix:
            sys.exit("Error: wavemake's rules cannot be given a module prefix; use --directory or other job names")
        if "slurm_pool" in workflow.global_resources and not self._site.pool_jobs:
            sys.exit("Error: --config hides the profile's `slurm` settings; put your values in the config file instead")
        self._claim_pool()
        keep_in_place(set(self._project.tasks))
        # The jobs must find this environment's `wavemake` even if it was not activated.
        os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)])
        if workflow.deployment_settings.deployment_method:  # for envs/*.post-deploy.sh
            installed = distribution("wavemake")
            metadata = next(file for file in installed.files or () if file.name == "METADATA")
            os.environ["WAVEMAKE_METADATA"] = str(installed.locate_file(metadata.parent))
            os.environ["WAVEMAKE_PACKAGE"] = str(Path(__file__).parents[1])

    def _claim_pool(self) -> None:
        cores = self._workflow.resource_settings.cores or 1
        if self._workflow.remote_exec and "SLURM_JOB_ID" in os.environ:
            # Not every site hides the cores and GPUs that a job did not ask for.
            cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
            os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
        Owner.claim(cores, self._project.device, self._site.model_dump() if self._site.pool_jobs else None)

    def _check_executor(self) -> None:
        """Snakemake chooses it only after the rules have been read."""
        workflow = self._workflow
        if workflow.non_local_exec and self._site.pool_jobs:
            sys.exit("Error: slurm.pool_jobs and --executor would both submit jobs; use one profile or the other")
        if workflow.non_local_exec:
            overrides = str(workflow.config_settings.config).translate(str.maketrans("", "", "'"))
            for text in map(str, [os.getcwd(), workflow.main_snakefile, *workflow.configfiles, overrides]):
                if found := _MISQUOTED.search(text):
                    sys.exit(
                        f"Error: Snakemake's executors cannot put {found[0]} safely into a job script, and it is in "
                        f"{text}. Rename that, or use profiles/slurm-pool"
                    )
        here = workflow.executor_plugin and not workflow.non_local_exec_or_dryrun and not self._site.pool_jobs
        if here and self._project.device == "gpu" and not workflow.deployment_settings.deployment_method:
            try:
                resolve_device("gpu")
            except InputError as error:
                sys.exit(f"Error in the config: {error}")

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

    def request(self, step: str) -> Callable[[Any], str]:
        """All that decides a step's result apart from its input files, so that a change in it reruns the step."""

        def describe(wildcards: Any) -> str:
            self._check_executor()
            task = self._task(step, wildcards)
            parameters = task.model_dump(mode="json", exclude_defaults=True)
            unlisted = identities({field: path for field, path in task.input_paths().items() if _is_awkward(path)})
            request = {"revision": task.revision, "parameters": parameters}
            return canonical_json(request | {"inputs": unlisted} if unlisted else request)

        return describe

    def resources(self, step: str) -> dict[str, Callable[..., Any]]:
        """A step's GPUs, cores, memory and time, for an executor that submits it."""
        workflow = self._workflow
        submits = self._project.slurm or workflow.remote_exec or workflow.resource_settings.nodes
        if not submits or self._site.pool_jobs:
            return {}
        names = ["gpu", "cpus_per_task", "mem_mb", "runtime"]
        if self._site.partition or self._site.gpu_partition:  # else that of --default-resources stands
            names.append("slurm_partition")
        return {name: partial(self._resource, step, name) for name in names}

    def _resource(self, step: str, name: str, wildcards: Any, attempt: int) -> Any:
        task = self._task(step, wildcards)
        # Snakemake asks before the inputs are made and again after, and each time once for each resource.
        stamps = tuple(path.stat().st_mtime_ns if path.exists() else None for path in task.input_paths().values())
        key = _store(step, wildcards), attempt, stamps
        if key not in self._estimates:
            plan = Plan({}, {})
            with contextlib.suppress(InputError):  # the job's to report
                plan = task.plan() if None not in stamps and self._workflow.non_local_exec_or_dryrun else plan
            self._estimates[key] = estimate(task, plan, self._site, self._project.device == "gpu", attempt)
        return self._estimates[key][name]

    def _task(self, step: str, wildcards: Any) -> Any:
        store = _store(step, wildcards)
        if store not in self._project.tasks:
            sys.exit(f"Error: no job in the config makes {store}")
        return self._project.tasks[store]


def _is_awkward(path: Path) -> bool:
    """Snakemake takes braces for wildcards, and has no escape. Such an input is watched through the request."""
    return "{" in str(path) or bool(_MISQUOTED.search(str(path)))


def _store(step: str, wildcards: Any) -> Path:
    return RESULTS / f"{step.format(**wildcards)}.zarr"


def _site(project: Project) -> Slurm:
    site = project.slurm or Slurm()
    if site.gpus is not None and project.device != "cpu":
        return site
    could_use = project.device == "auto" and (project.environment != "cpu" or has_cuda_extra())
    return site.model_copy(update={"gpus": int(project.device == "gpu" or could_use)})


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
