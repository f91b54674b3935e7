"""The rules of docs/architecture.md that can be checked from the source."""

import ast
import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from backbone.harness import ROOT
from wavemake.core import registry

PACKAGE = ROOT / "plugins" / "wavemake"
MAY_ALSO_IMPORT = {"core": set(), "geometry": set(), "tomography": {"traveltime"}}
CLUSTER = ("snakemake", "distributed", "dask_jobqueue", "wavemake.core.pool", "wavemake.core.rules")
RULES = [rule for file in ROOT.glob("rules/*.smk") for rule in re.split(r"(?m)^rule ", file.read_text())]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file}: use absolute imports"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py")))
def test_imports_point_one_way(part):
    allowed = {part, "core", *MAY_ALSO_IMPORT.get(part, ()), *["geometry"] * (part != "core")}
    for file in (PACKAGE / part).rglob("*.py"):
        for name in imports(file):
            assert not name.startswith("wavemake.") or name.split(".")[1] in allowed, f"{file} imports {name}"
            assert part == "core" or not name.startswith(CLUSTER), f"{file} imports {name}"


@pytest.mark.parametrize(
    ("modules", "unwanted"),  # Zarr itself imports CuPy where that is installed
    [("rules", {"zarr", "distributed", "cupy"}), ("driver, wavemake.core.pool.client", set())],
)
def test_snakemake_and_drivers_start_without_the_heavy_libraries(modules, unwanted):
    script = f"""
import sys, wavemake.core.{modules}
from wavemake.core import registry
[registry.load(kind, name) for kind in ("job", "task") for name in registry.offered(kind)]
print(*sys.modules)"""
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "xarray", "pandas", "matplotlib", *unwanted} & set(loaded)


def test_every_rule_that_makes_a_store_keeps_the_old_one_and_states_its_resources():
    tasks = set()
    for rule in RULES:
        if task := re.search(r"wavemake run (\S+)", rule):
            tasks.add(task[1])
            step = re.search(r'steps\.request\("(.+)"\)', rule)[1]
            assert f'=update(directory("results/{step}.zarr"))' in rule, rule
            assert f'**steps.resources("{step}")' in rule, rule
    assert tasks >= {name for name, point in registry.offered("task").items() if point.dist.name == "wavemake"}


def test_every_figure_is_reported_and_every_figure_and_export_outlasts_a_failure():
    for rule in RULES:
        if command := re.search(r"wavemake (plot|export) ", rule):
            outputs = re.search(r"(?s)output:(.*?)log:", rule)[1]
            assert outputs.count("update(") == outputs.count('"results/'), rule
            assert ("report(" in outputs) == (command[1] == "plot"), rule


@pytest.mark.parametrize("name", ["cpu", "cuda12", "cuda13"])
def test_environments_pin_every_dependency(name):
    from packaging.requirements import Requirement

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = yaml.safe_load((ROOT / "envs" / f"{name}.yaml").read_text())["dependencies"][-1]["pip"]
    pins = {Requirement(pin).name: pin.partition("==")[2] for pin in listed}
    for needed in map(Requirement, project["dependencies"] + project["optional-dependencies"].get(name, [])):
        assert needed.name in pins and pins[needed.name] in needed.specifier, needed
