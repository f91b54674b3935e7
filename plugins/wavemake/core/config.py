"""The whole config: a device, and a section of named jobs for each installed plugin."""

from functools import cache
from typing import Any, Literal

from pydantic import Field, create_model

from wavemake.core import registry
from wavemake.core.device import DeviceChoice
from wavemake.core.parameters import Name, Parameters
from wavemake.core.slurm import Slurm


class Settings(Parameters):
    device: DeviceChoice = "auto"
    """`auto` takes the GPUs if there are any. Changing it reruns nothing."""
    environment: Literal["cpu", "cuda12", "cuda13"] = "cpu"
    """The conda environment of `envs/` that jobs run in, if Snakemake is given `--sdm conda`."""
    slurm: Slurm | None = None
    """What to ask of a cluster. Profiles set it, so that a config can move between machines unchanged."""


@cache
def config_model() -> type[Settings]:
    sections: dict[str, Any] = {}
    for section in registry.offered("job"):
        job = registry.load("job", section)
        sections[section] = (dict[Name, job], Field(default={}, description="Jobs, by name."))  # type: ignore[valid-type]
    return create_model("Config", __base__=Settings, **sections)
