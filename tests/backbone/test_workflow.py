"""What a user of `snakemake` sees."""

import json
import logging
import re
import warnings

import pytest
import xarray as xr

from backbone.harness import ROOT, contents
from wavemake import Store
from wavemake.core.progress import Progress
from wavemake.core.scaffold import shipped_workflows


def test_only_what_depends_on_a_change_is_rerun(project):
    def rerun():
        return set(re.findall(r"results/toy/(\w/\w+)\.zarr: done in", project.snakemake().succeeds()))

    (project.folder / "offset").write_text("1")
    jobs = {"a": {"factor": 2}, "b": {"factor": 2, "offset_file": "offset"}}
    project.configure(**jobs)
    assert rerun() == {"a/noise", "a/scaled", "b/noise", "b/scaled"}
    project.configure(device="cpu", **jobs)
    assert "Nothing to be done" in project.snakemake().succeeds()
    project.configure(**jobs | {"a": {"factor": 3}})
    assert rerun() == {"a/scaled"}
    assert (Store(project.store("a", "scaled")).read("value") == 3 * Store(project.store()).read("value")).all()
    (project.folder / "offset").write_text("2")
    assert rerun() == {"b/noise", "b/scaled"}
    project.environment["TOY_REVISION"] = "2"
    assert re.search(r"toy_noise +2", project.snakemake("--dry-run").succeeds())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"b": {"colums": 3}}, "Error in config.yaml: toy.b: unknown key 'colums'; did you mean 'columns'?"),
        ({"b": {"offset_file": "absent.txt"}}, "Error in config.yaml: toy.b.offset_file: absent.txt: no such file"),
        ({"b": {"rows": 0}}, "Error in config.yaml: toy.b.rows: must be positive"),
        ({"../b": {}}, "a name starts with a letter or digit"),
        ({"b $(touch x)": {}}, "a name starts with a letter or digit"),
        ({"device": "gpu"}, "device: gpu was asked for, but"),
    ],
)
def test_a_fault_in_the_config_gets_one_message_before_any_job(project, settings, message):
    project.configure(a={}, **settings)
    text = project.snakemake().fails()
    assert text.count(message) == len(re.findall(r"Error\b", text)) == 1, text
    assert "Traceback" not in text
    assert not (project.folder / "results").exists()


def test_the_terminal_shows_progress_and_the_cause_of_a_failure(project):
    project.configure(a={})
    project.steer(limit=2, fault="raise")
    run = project.snakemake()
    run.until(lambda: re.search(r"noise.zarr: 2 of 6 shards, [\d:]+ elapsed, about [\d:]+ left", run.text))
    project.steer(limit=None)
    text = run.fails()
    assert "noise.zarr: Error: ZeroDivisionError: the toy broke" in text and "Traceback" not in text
    assert "in obey" in (project.folder / "logs/toy/a/noise.log").read_text()


def test_time_left_leaves_out_a_slow_start(caplog):
    now = 0
    progress = Progress(1000, 100, clock=lambda: now)
    with caplog.at_level(logging.INFO, "wavemake"):
        for now in range(30, 600):  # noqa: B007
            progress.advance(1)
    done, minutes, seconds = map(int, re.search(r"(\d+) of 1000.*about 0:(\d+):(\d+)", caplog.messages[-1]).groups())
    assert 60 * minutes + seconds == 1000 - done
    assert len(caplog.messages) < 80


def test_no_time_left_is_given_while_the_first_shards_still_run_side_by_side(caplog):
    now = 0
    progress = Progress(32, 0, at_once=16, clock=lambda: now)
    with caplog.at_level(logging.INFO, "wavemake"):
        for now, shards in (25, 2), (30, 14):  # noqa: B007
            progress.advance(shards)
    assert caplog.messages == [
        "2 of 32 shards, 0:00:25 elapsed",
        "16 of 32 shards, 0:00:30 elapsed, about 0:00:30 left",
    ]


def test_paths_stay_text(project):
    name = """-o {job} 'a' "b" $(touch hacked) `touch hacked`; $HOME.txt"""
    (project.folder / name).write_text("100")
    project.configure(**{"a..b": {"offset_file": f"../project/{name}"}})
    project.snakemake().succeeds()
    assert Store(project.store("a..b")).read("value").min() >= 100
    (project.folder / name).write_text("200")
    project.snakemake().succeeds()
    assert Store(project.store("a..b")).read("value").min() >= 200
    assert not list(project.folder.parent.rglob("hacked"))


def test_the_demo(project):
    project.empty()
    del project.environment["PYTHONPATH"]
    demo = "--snakefile", ROOT / "Snakefile"
    project.snakemake(*demo).succeeds()
    results = project.folder / "results"
    stores, figures = list(results.rglob("*.zarr")), list(results.rglob("*.png"))
    assert {"diffraction", "traveltime"} <= {figure.relative_to(results).parts[0] for figure in figures}
    assert all(figure.read_bytes().startswith(b"\x89PNG") for figure in figures)
    for store in stores:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert all("units" in variable.attrs for variable in xr.open_zarr(store).variables.values())
        json.loads((store / "zarr.json").read_text(), parse_constant=pytest.fail)
    project.start("wavemake", "verify", *stores).succeeds()
    assert not list(results.rglob(".*.work"))
    before = contents(results)
    assert "Nothing to be done" in project.snakemake(*demo).succeeds()
    project.snakemake(*demo, "--report", "report.html").succeeds()
    report = (project.folder / "report.html").read_text()
    assert report.count("<figcaption>") == len(figures) and report.count("<summary>parameters") == len(stores)
    assert contents(results) == before

    times = next(results.glob("traveltime/*/times.zarr"))
    for chunk in times.glob("time/c*"):
        chunk.write_bytes(bytes(chunk.stat().st_size))
    assert "times.zarr: is damaged" in project.start("wavemake", "plot", "a.png", times).fails()
    chunk.unlink()
    assert f"{chunk}: is missing" in project.start("wavemake", "plot", "a.png", times).fails()


@pytest.mark.parametrize("snakefile", ["Snakefile", *(f"workflows/{name}.smk" for name in shipped_workflows())])
def test_lint(project, snakefile):
    project.empty()
    project.start("snakemake", "--lint", "--snakefile", ROOT / snakefile).succeeds()
