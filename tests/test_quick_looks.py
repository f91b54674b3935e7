"""`wavemake show`, and the economies of the figures."""

import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from matplotlib.figure import Figure

from wavemake import Store
from wavemake.core import registry
from wavemake.core.cli import main
from wavemake.core.excerpts import spread
from wavemake.core.outputs import caption_of, drafts, plot
from wavemake.core.quick_look import key_numbers
from wavemake.diffraction import plots
from wavemake.geometry.detector import Detector
from wavemake.traveltime import sections
from wavemake.traveltime.tasks import BuildModel

TASKS = [name for name, point in registry.offered("task").items() if point.dist.name == "wavemake"]


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """One of an earlier version, for each task."""
    folder = tmp_path_factory.mktemp("stored")
    for archive in Path(__file__).parent.glob("stored/format-*/*.zip"):
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder / archive.parent.name / archive.stem)
    return {Store(path).attrs["task"]: path for path in sorted(folder.rglob("*.zarr"))}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("task", TASKS)
def test_every_kind_of_store_is_shown(stores, task, capsys):
    assert main(["show", str(stores[task])]) == 0
    made, variables, numbers, _ = capsys.readouterr().out.split("\n\n")
    assert task in made and "cpu" in made and numbers.count("\n") and "nan" not in numbers.split()
    for name, variable in xr.open_zarr(stores[task], chunks=None).variables.items():
        assert re.search(
            rf"(?m)^{name} +{variable.dims[0]}: {variable.shape[0]}\b.* {variable.attrs['units']}", variables
        )
    caption = caption_of(Path(f"{stores[task].stem}.quick-look.png"))
    assert caption and "largest variable" not in caption


def test_key_numbers_agree_with_the_whole_store(stores):
    speed = Store(stores["traveltime.model"]).read("speed")
    assert (
        key_numbers(stores["traveltime.model"])["P speed"] == f"{speed[speed > 0].min():.4g} to {speed.max():.4g} km/s"
    )
    result = xr.open_zarr(stores["tomography.inversion"], chunks=None)
    fitted = result[["residual_before", "residual"]].isel(pick=result.pick_role.values == "fitted")
    expected = "{residual_before:.3f} → {residual:.3f} s".format(**np.sqrt((fitted**2).mean()))
    assert key_numbers(stores["tomography.inversion"])["RMS of the fitted picks"] == expected


def test_scores_without_frames_or_previews_are_shown(stores):
    run, task = xr.open_zarr(stores["detector.corrected"], chunks=None), registry.load("task", "detector.corrected")
    scores = run.drop_dims("ss").drop_vars("clipped_values", errors="ignore")
    assert task.key_numbers(scores)["frames"] == run.sizes["frame"] and task.draw(Figure(), scores)


def test_a_diffraction_figure_is_the_same_from_xarray(stores):
    task, path = registry.load("task", "diffraction.image"), stores["diffraction.image"]
    figures = Figure(), Figure()
    task.draw(figures[0], xr.open_zarr(path, chunks=None))
    task.draw(figures[1], zarr.open_group(path, mode="r"))
    np.testing.assert_array_equal(*(figure.axes[0].images[0].get_array() for figure in figures))


def test_a_store_of_a_task_that_is_not_installed_is_shown(stores, capsys):
    metadata = Path(shutil.copytree(stores["traveltime.model"], "other.zarr"), "zarr.json")
    metadata.write_text(metadata.read_text().replace('"traveltime.model"', r'"other.\u001b[2J"'))
    assert main(["show", "other.zarr", "--figure", "other.svg"]) == 0
    text = capsys.readouterr().out
    assert r"other.\x1b[2J" in text and "largest variable" in text and Path("other.svg").exists()


def test_a_draw_need_not_give_a_caption(stores, monkeypatch):
    monkeypatch.setattr(BuildModel, "draw", classmethod(lambda cls, figure, result: None))
    assert plot([stores["traveltime.model"]], Path("a.png")) == caption_of(Path("a.png")) == ""


def test_show_names_what_is_wrong(stores, capsys):
    assert main(["show", "absent.zarr"]) == main(["show", str(stores["detector.raw"]), "--figure", "a.txt"]) == 1
    assert re.search(r"(?s)absent.zarr: .*a.txt: expected the name of a picture", capsys.readouterr().err)


def test_an_export_never_replaces_a_users_folder():
    Path("mine").mkdir()
    Path("mine/notes").touch()
    with pytest.raises(OSError), drafts([Path("mine")]) as (draft,):
        draft.mkdir()
    assert Path("mine/notes").exists()


def test_a_spread_touches_few_chunks_from_first_to_last():
    indices = spread(10**9)
    assert (indices[0], indices[-1]) == (0, 10**9 - 1) and (np.diff(indices) > 0).all()
    assert np.unique(indices // 2**19).size <= 50


def test_sections_of_a_large_field_are_true_and_read_a_bounded_number_of_chunks(monkeypatch):
    values = np.random.default_rng(0).random((300, 5, 7))
    field = xr.DataArray(values, {axis: np.arange(size) for axis, size in zip("zyx", values.shape, strict=True)})
    field.to_dataset(name="a").to_zarr("a.zarr", encoding={"a": {"chunks": (2, 5, 7)}}, consolidated=False)
    stored, read = xr.open_zarr("a.zarr", chunks=None, consolidated=False)["a"], []
    get = zarr.storage.LocalStore.get
    monkeypatch.setattr(zarr.storage.LocalStore, "get", lambda *a, **k: read.append(a[1]) or get(*a, **k))
    monkeypatch.setattr(sections, "_MOST_BYTES", 1000)
    cuts = sections.sections(stored, (11, 2, 3))
    assert list(cuts) == [1, 2, 0] and cuts[1].z[-1] == 299 and 0 < len(read) <= 65
    for cut in cuts.values():
        np.testing.assert_array_equal(cut, field.sel({axis: cut[axis] for axis in "zyx"}))


def test_a_large_detector_keeps_its_spots_and_its_profile():
    detector = Detector.flat((1301, 1203), 0.1, 100).select(fast=(100, 1202))
    values = np.where(detector.selected, 3, 0).astype(np.int32)
    np.testing.assert_allclose(plots._radial_profile(detector, values, [0, 0, -1])[1], 3)
    values[0, 1000, 333] = 99
    picture = plots._picture(detector, values, 300)
    (row,), (column,) = np.nonzero(picture.image == 99)
    dot = picture.x_mm[1] - picture.x_mm[0]
    assert (picture.x_mm[column], picture.y_mm[row]) == pytest.approx(detector.centres_mm(0)[1000, 333, :2], abs=dot)
