"""The manual's examples work, and its generated pages are current."""

import doctest
import importlib
import re
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCE = ROOT / "plugins"


def first_block(text, language):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("kind", "file"), [("config", "docs/config.md"), ("stores", "docs/variables.md"), ("schema", "config/schema.json")]
)
def test_generated_pages_are_current(kind, file):
    command = [Path(sys.executable).with_name("wavemake"), "reference", kind]
    generated = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (ROOT / file).read_text() == generated, f"run: wavemake reference {kind} > {file}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("plugin", ["diffraction", "detector", "traveltime", "tomography"])
def test_each_pages_config_is_valid(plugin):
    jobs = yaml.safe_load(first_block((ROOT / f"docs/{plugin}.md").read_text(), "yaml"))[plugin]
    model = entry_points(group="wavemake.jobs")[plugin].load()
    assert all(model.model_validate(job).targets() for job in jobs.values())


@pytest.mark.parametrize(("page", "result", "total"), [("diffraction", "counts", None), ("detector", "result", 9)])
def test_python_examples_run(page, result, total):
    names = {}
    exec(first_block((ROOT / f"docs/{page}.md").read_text().partition("## In Python")[2], "python"), names)
    if total:
        assert (names[result]["corrected_mean"] == total).all()
    else:
        assert float(names[result].sum()) == pytest.approx(float(names["image"].sum()), rel=0.01)


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        for path in sorted(SOURCE.rglob("*.py"))
        if ">>> " in path.read_text()
    ],
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert (failed, attempted > 0) == (0, True)
