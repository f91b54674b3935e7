"""`snakemake --report`, and the figures and exports that it shows."""

import csv
import html
import json
import os
import re
import shutil

import pytest
import yaml

from backbone.harness import Workspace, contents
from wavemake.core.scaffold import write_project

STATION = r"</script><script>document.title='run'</script> `a`_ {{ 6 * 7 }} *b* $\c$ é"
FILE = "<img src=x onerror=document.title=`run`> {{ 6 * 7 }} *b*.csv"
CHROMIUM = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", *["--no-sandbox"] * (os.geteuid() == 0)),
)


def report_of(project):
    """The first page, and each figure's caption, as HTML."""
    project.snakemake("--report", "report.html").succeeds()
    page = (project.folder / "report.html").read_text()
    scripts = dict(re.findall(r'<script id="(.*)">\s*var \w+ = (.*);', page))
    overview, figures = json.loads(scripts["workflow-desc"]), json.loads(scripts["results"])
    return overview, {path: figure["caption"] for path, figure in figures.items()}


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    project = Workspace(tmp_path_factory.mktemp("report"))
    project.empty()
    write_project(project.folder, "traveltime")
    with (project.folder / FILE).open("w") as file:
        csv.writer(file).writerows([["name", "x_km", "y_km", "z_km"], [STATION, 2, 2, 0]])
    model = {"layers": [{"depth_km": 0, "vp_km_s": 5}], "grid": {f"{axis}_km": [0, 5, 6] for axis in "xyz"}}
    job = {"model": model, "survey": {"stations": FILE}, "export": ["nrrd"]}
    (project.folder / "config.yaml").write_text(yaml.safe_dump({"traveltime": {"a": job}}))
    project.snakemake().succeeds()
    yield project, *report_of(project)
    project.close()


def test_a_job_has_its_figure_numbers_device_and_time_with_names_as_text(survey):
    _, overview, captions = survey
    assert re.search(r"<td>times.zarr</td>\s*<td>cpu</td>\s*<td>\d+\.\d s</td>", overview)
    assert "data:image/png" in overview and "5 to 5 km/s" in overview and "up to date" not in overview
    assert FILE in " ".join(html.unescape(overview).split())
    for part in overview, captions["results/traveltime/a/times.png"]:
        assert f"First arrivals from {STATION}" in html.unescape(part) and "6 × 6 × 6 nodes" in part
        assert "<script" not in part and "<img src=x" not in part


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_page_and_runs_nothing_of_the_users(survey, tmp_path):
    project, page = survey[0], survey[0].folder / "report.html"
    dom = project.start("chromium", *CHROMIUM, f"--user-data-dir={tmp_path}", "--dump-dom", page.as_uri()).succeeds()
    shown = re.search(r'(?s)<div id="app">(.*?)<script>', dom)[1]
    assert f"First arrivals from {html.escape(STATION, quote=False)}" in shown
    assert "<title>Snakemake Report</title>" in dom
    assert not re.search(r'src="(?!data:)', shown)


def test_a_failed_rerun_keeps_figures_and_exports(survey):
    project, folder = survey[0], survey[0].folder / "results/traveltime/a"
    before, chunk = contents(folder), next(folder.glob("times.zarr/time/c*"))
    whole = chunk.read_bytes()
    chunk.write_bytes(bytes(len(whole)))
    project.snakemake("--keep-going", "--forcerun", "traveltime_figure", "traveltime_grids").fails()
    chunk.write_bytes(whole)
    assert contents(folder) == before
    assert report_of(project)[0].count("out of date") == 2
    (folder / "nrrd/stale.nrrd").touch()
    assert "3 of 3 steps" in project.snakemake().succeeds()
    assert contents(folder).keys() == before.keys()
