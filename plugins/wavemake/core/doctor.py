"""What this installation can do on this machine, and how to get what it cannot."""

import platform
import shutil
import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec

import psutil

from wavemake.core import registry
from wavemake.core.device import array_module, has_cuda_extra, resolve_device, visible_gpus
from wavemake.core.errors import InputError, WavemakeError
from wavemake.core.slurm import ask, has_accounting

_LIBRARIES = "snakemake", "distributed", "dask-jobqueue", "zarr", "xarray", "numpy", "numba", "numba-cuda"

type Finding = tuple[str, str, str]
"""The subject, what was found, and a remedy if one is needed."""


def report() -> None:
    """A missing GPU or cluster is no error; a plugin that cannot be loaded is."""
    findings = [*_versions(), *_plugins(), *_devices(), *_slurm()]
    for subject, found, remedy in findings:
        print(f"{subject:<12}{found}" + f"\n{'':<12}-> {remedy}" * bool(remedy))
    if any(subject == "plugin" for subject, _, _ in findings):
        raise WavemakeError("no workflow can run until every plugin loads")


def _versions() -> Iterator[Finding]:
    yield "wavemake", f"{version('wavemake')} on Python {platform.python_version()} in {sys.prefix}", ""
    yield "libraries", ", ".join(f"{name} {_version(name)}" for name in _LIBRARIES), ""


def _version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "absent"


def _plugins() -> Iterator[Finding]:
    yield "sections", ", ".join(registry.offered("job")), ""
    for name, point in (registry.offered("job") | registry.offered("task")).items():
        try:
            point.load()
        except Exception as error:
            package = point.dist.name if point.dist else point.module
            yield "plugin", f"{name} does not load: {error}", f"reinstall or uninstall {package}"


def _devices() -> Iterator[Finding]:
    yield "CPU", f"{psutil.cpu_count()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB", ""
    try:
        resolve_device("gpu")
    except InputError as error:
        remedy = "install wavemake with its cuda12 or cuda13 extra, whichever CUDA version `nvidia-smi` shows"
        if has_cuda_extra():
            remedy = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES; a cluster's login node needs no GPU"
        yield "GPU", f"none: {str(error).partition(', but ')[2]}", remedy
    for number, entry in enumerate(visible_gpus()):
        properties = array_module("gpu").cuda.runtime.getDeviceProperties(number)
        yield "GPU", f"{entry}: {properties['name'].decode()}, {properties['totalGlobalMem'] / 1e9:.0f} GB", ""


def _slurm() -> Iterator[Finding]:
    if not shutil.which("sbatch"):
        yield "SLURM", "none: no sbatch on PATH", "for the SLURM profiles, run on a login node"
        return
    partitions = ask("sinfo", "--noheader", "--format=%P: %D nodes, GPUs %G, time limit %l")
    if partitions is None:
        yield "SLURM", "its controller does not answer", "see what `sinfo` says; SLURM_CONF may need to be set"
        return
    yield "SLURM", ask("sinfo", "--version") or "", ""
    for line in partitions.splitlines():
        yield "partition", line.replace("(null)", "none"), ""
    yield "accounting", "yes" if has_accounting() else "none, so jobs are followed with squeue", ""
    if not find_spec("snakemake_executor_plugin_slurm"):
        yield "executor", "absent", "for profiles/slurm, install wavemake with its slurm extra"
