"""Where a Snakemake run computes: on this machine, in a pool of SLURM jobs, or in one job for each rule."""

import atexit
import contextlib
import os
import re
import sys
from typing import Any

from wavemake.core.device import has_cuda_extra, resolve_device
from wavemake.core.errors import InputError
from wavemake.core.pool.owner import Owner, cancel_jobs
from wavemake.core.project import Project
from wavemake.core.resources import estimate
from wavemake.core.slurm import Slurm, has_accounting
from wavemake.core.task import Plan, Task

MISQUOTED = re.compile(r"""['"`$\\\n]""")
"""Snakemake writes job scripts with Python's quoting, in which a shell would act on these."""


class Route:
    def __init__(self, workflow: Any, project: Project) -> None:
        self._workflow, self._project, self._site = workflow, project, _site(project)
        self._estimates: dict[tuple[Any, ...], dict[str, Any]] = {}
        if "slurm_pool" in workflow.global_resources and not self._site.pool_jobs:
            sys.exit("Error: --config hides the profile's `slurm` settings; put your values in the config file instead")

    def claim_pool(self) -> None:
        cores = self._workflow.resource_settings.cores or 1
        if self._workflow.remote_exec and "SLURM_JOB_ID" in os.environ:
            # Not every site hides the cores and GPUs that a job did not ask for.
            cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
            os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")
        atexit.register(self._cancel_submitted_jobs)
        Owner.claim(cores, self._project.device, self._site.model_dump() if self._site.pool_jobs else None)

    def _cancel_submitted_jobs(self) -> None:
        """The SLURM executor misses them if Ctrl-C comes while it asks how they are doing."""
        executor = getattr(self._workflow.scheduler, "_executor", None)
        if hasattr(executor, "run_uuid") and not self._workflow.remote_execution_settings.immediate_submit:
            cancel_jobs(executor.run_uuid)  # type: ignore[union-attr]

    def check(self) -> None:
        """Call it as jobs are planned: Snakemake chooses its executor only after the rules have been read."""
        workflow = self._workflow
        if workflow.non_local_exec:
            self._check_submitting()
        here = workflow.executor_plugin and not workflow.non_local_exec_or_dryrun and not self._site.pool_jobs
        if here and self._project.device == "gpu" and not workflow.deployment_settings.deployment_method:
            try:
                resolve_device("gpu")
            except InputError as error:
                sys.exit(f"Error in the config: {error}")

    def _check_submitting(self) -> None:
        workflow = self._workflow
        if self._site.pool_jobs:
            sys.exit("Error: slurm.pool_jobs and --executor would both submit jobs; use one profile or the other")
        overrides = str(workflow.config_settings.config).replace("'", "")
        for text in map(str, [os.getcwd(), workflow.main_snakefile, *workflow.configfiles, overrides]):
            if found := MISQUOTED.search(text):
                sys.exit(
                    f"Error: Snakemake's executors cannot put {found[0]} safely into a job script, and it is in "
                    f"{text}. Rename that, or use profiles/slurm-pool"
                )
        # The SLURM executor asks `sacct` about its jobs, and would wait for ever where there is no accounting.
        if getattr(workflow.executor_settings, "status_command", None) == "sacct" and not has_accounting():
            workflow.executor_settings.status_command = "squeue"

    def resource_names(self) -> list[str]:
        submits = self._project.slurm or self._workflow.remote_exec or self._workflow.resource_settings.nodes
        if not submits or self._site.pool_jobs:
            return []
        named = bool(self._site.partition or self._site.gpu_partition)  # else that of --default-resources stands
        return ["gpu", "cpus_per_task", "mem_mb", "runtime", *["slurm_partition"] * named]

    def resources(self, task: Task, attempt: int) -> dict[str, Any]:
        # Snakemake asks before the inputs are made and again after, and each time once for each resource.
        stamps = tuple(path.stat().st_mtime_ns if path.exists() else None for path in task.input_paths().values())
        key = id(task), attempt, stamps
        if key not in self._estimates:
            plan = Plan({}, {})
            if None not in stamps and self._workflow.non_local_exec_or_dryrun:
                with contextlib.suppress(InputError):  # the job's to report
                    plan = task.plan()
            self._estimates[key] = estimate(task, plan, self._site, self._project.device, attempt)
        return self._estimates[key]


def _site(project: Project) -> Slurm:
    """With the number of GPUs decided."""
    site = project.slurm or Slurm()
    if site.gpus is not None and project.device != "cpu":
        return site
    could_use = project.device == "auto" and (project.environment != "cpu" or has_cuda_extra())
    return site.model_copy(update={"gpus": int(project.device == "gpu" or could_use)})
