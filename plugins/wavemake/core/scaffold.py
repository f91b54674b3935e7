"""A new project outside the checkout."""

from pathlib import Path

from wavemake.core.errors import InputError
from wavemake.core.parameters import unknown_name
from wavemake.core.share import share_path

_SNAKEFILE = """\
# The jobs of config.yaml, or of the files given by --configfile.

from wavemake import share_path, use_config

if not workflow.configfiles:
    use_config(workflow, "config.yaml")


include: share_path("Snakefile")


# Add rules of your own at the end, and any outputs that no job asks for here.
rule project:
    default_target: True
    input:
        steps.targets(),
"""


def shipped_workflows() -> list[str]:
    names = sorted(path.stem for path in share_path("workflows").glob("*.smk"))
    return [name for name in names if share_path(f"config/{name}.yaml").exists()]


def write_project(folder: Path, workflow: str) -> Path:
    """Returns the config's path. Overwrites nothing."""
    if workflow not in shipped_workflows():
        raise InputError(f"--workflow: {unknown_name('workflow', workflow, shipped_workflows())}")
    from wavemake.core.reference import schema

    files = {
        "Snakefile": _SNAKEFILE.encode(),
        "config.yaml": share_path(f"config/{workflow}.yaml").read_bytes(),
        "schema.json": schema().encode(),
        **{str(path.relative_to(share_path())): path.read_bytes() for path in share_path("profiles").glob("*/*.yaml")},
    }
    if taken := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder}: already has {', '.join(taken)}; choose another folder")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder / "config.yaml"
