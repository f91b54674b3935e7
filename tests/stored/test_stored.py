"""Stores that earlier versions made must open, and serve as inputs. Never change an archive: add one."""

import json
import warnings
import zipfile
from pathlib import Path

import pytest
import xarray as xr

from wavemake import Store, run_task
from wavemake.core import registry

ARCHIVES = sorted(Path(__file__).parent.glob("format-*/*.zip"))


def test_every_kind_of_store_is_kept():
    kept = set()
    for archive in ARCHIVES:
        with zipfile.ZipFile(archive) as files:
            names = [name for name in files.namelist() if name.endswith(".zarr/zarr.json")]
            kept |= {json.loads(files.read(name))["attributes"]["task"] for name in names}
    ours = {name for name, point in registry.offered("task").items() if point.dist.name == "wavemake"}
    assert ours <= kept, "add a config to tests/stored, and run tests/stored/make.py"


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: f"{archive.parent.name}/{archive.stem}")
def test_old_stores_open_and_feed_the_steps_that_follow(archive, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(archive) as files:
        files.extractall()
    stores, used = sorted(Path("results").rglob("*.zarr")), set()
    for path in stores:
        assert not list(Store(path).faults())
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            old = xr.open_zarr(path).load()
        task = registry.load("task", old.attrs["task"]).parse(old.attrs["parameters"])
        if inputs := set(task.input_paths().values()) & set(stores):
            new = xr.open_zarr(run_task(task, "again.zarr", device="cpu"))
            assert {name: new[name].dims for name in old} == {name: old[name].dims for name in old}
            used |= inputs
    assert used
