"""The manual's examples work, and its generated pages are current."""

import doctest
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import h5py
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
import yaml

from wavemake import run_job, traveltime
from wavemake.core import registry
from wavemake.detector.models import MODELS
from wavemake.detector.runs.euxfel_writer import write_module_file

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "config/README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCE = ROOT / "plugins"
ONE_AGIPD_MODULE = """
clen = 0.06
res = 5000
dim0 = %
p0/dim1 = 0
p0/dim2 = ss
p0/dim3 = fs
p0/min_ss = 0
p0/max_ss = 511
p0/min_fs = 0
p0/max_fs = 127
p0/fs = +1.0x
p0/ss = +1.0y
p0/corner_x = 5
p0/corner_y = -256
"""


def blocks(page, language):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    return [text for kind, text in fenced if kind == language]


def jobs(text):
    """A config's plugin, name and job, for each job."""
    return [(plugin, name, job) for plugin, named in yaml.safe_load(text).items() for name, job in named.items()]


def make(plugin, name, job):
    """Makes a job's stores where `snakemake` puts them, and returns the names of all that it would write."""
    run_job(plugin, job, Path("results", plugin, name), device="cpu")
    return {Path(target).name for target in registry.load("job", plugin).parse(job).targets()}


def quoted(text):
    return set(re.findall(r"`([^`\n]+)`", text))


def follow(page, *made):
    """Runs a page's Python, after checking that the page names the files of its first job."""
    assert set(made) <= quoted((ROOT / page).read_text())
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    return names


def make_structure(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    registry.load("example", "iron-cluster.pdb")(Path(path))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    ("kind", "file"), [("config", "docs/config.md"), ("stores", "docs/variables.md"), ("schema", "config/schema.json")]
)
def test_generated_pages_are_current(kind, file):
    command = [Path(sys.executable).with_name("wavemake"), "reference", kind]
    generated = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (ROOT / file).read_text() == generated, f"run: wavemake reference {kind} > {file}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text().partition("## Manual")[2]))
    assert {page.name for page in ROOT.glob("docs/*.md")} <= listed


def test_the_keys_offered_to_users_of_other_programs_exist():
    schema = json.loads((ROOT / "config/schema.json").read_text())["$defs"]

    def keys(model):
        for key, value in schema[model].get("properties", {}).items():
            yield key
            for inner in set(re.findall(r"#/\$defs/(\w+)", json.dumps(value))):
                yield from (f"{key}.{rest}" for rest in keys(inner))

    paths = [f".{key}" for model in schema if model.endswith("Job") for key in keys(model)]
    variables = quoted((ROOT / "docs/variables.md").read_text())
    ours = re.findall(r"^\|.*\|(.*)\|$", (ROOT / "docs/coming-from.md").read_text(), re.MULTILINE)
    names = {name.partition(":")[0].replace("crystal.", "crystals.") for name in quoted("\n".join(ours))} - variables
    assert names
    assert [name for name in names if not any(path.endswith(f".{name}") for path in paths)] == []


def test_the_readme(folder):
    make_structure("results/examples/iron-cluster.pdb")
    plugin, name, job = jobs((ROOT / "config/diffraction.yaml").read_text())[0]
    make(plugin, name, job | {"shots": 1, "oversample": 1})
    shots = follow("README.md")["shots"]
    drawn = plt.gcf().axes[0].collections[0].get_array()
    np.testing.assert_array_equal(drawn, shots["image"][0, 0])
    assert drawn.max() > 10 * np.ma.median(drawn) > 0  # spots on a background


def test_the_diffraction_page(folder):
    page = "docs/diffraction.md"
    Path("agipd.geom").write_text(ONE_AGIPD_MODULE)
    make_structure("4bs7.pdb")
    ((plugin, name, job),) = jobs(*blocks(page, "yaml"))
    names = follow(page, *make(plugin, name, job | {"shots": 1}))

    shots, cell = names["shots"].squeeze("panel"), names["cells"].values[0, 0]
    np.testing.assert_allclose(np.linalg.norm(cell, axis=1), [52, 61, 44])
    # The brightest spots lie where Laue's conditions put them, and the image shows them there.
    brightest = names["spots"].nlargest(3, "spot_photons")
    spot = shots.isel(spot=brightest.index)
    ray = shots["panel_origin"] + sum(spot[f"spot_{axis}"] * shots[f"panel_{axis}_step"] for axis in ("slow", "fast"))
    ray = ray.transpose("spot", "xyz").values
    scattering = (ray / np.linalg.norm(ray, axis=1, keepdims=True) - (0, 0, -1)) * 9300 / 12398.42
    np.testing.assert_allclose(scattering @ cell.T, brightest[["spot_h", "spot_k", "spot_l"]], atol=0.1)
    at_spots = shots["image"].values[0][spot["spot_slow"].values.astype(int), spot["spot_fast"].values.astype(int)]
    assert (at_spots > brightest["spot_photons"] / 10).all()

    assert float(names["counts"].sum()) == pytest.approx(float(names["image"].sum()), rel=0.01)


def write_agipd_run(folder, stage, photons):
    """Trains of two frames, of 73 ADU a photon in the highest gain."""
    random = np.random.default_rng(stage)
    train, cell = np.divmod(np.arange(len(photons)), 2)
    planes = np.stack([5000 + 73 * photons, np.full(photons.shape, 6000 + 2000 * stage)], axis=1)
    words = random.normal(planes, 4).round().astype(np.uint16)
    Path(folder).mkdir(parents=True)
    path = Path(folder, f"RAW-{Path(folder).name.upper()}-AGIPD00-S00000.h5")
    write_module_file(path, MODELS["agipd"], 0, 1 + train, cell, cell, lambda frames: words[frames])


def test_the_detector_page(folder):
    page, random = "docs/detector.md", np.random.default_rng(0)
    sample, bench = (job for block in blocks(page, "yaml") for job in jobs(block))

    Path("agipd.geom").write_text(ONE_AGIPD_MODULE)
    for stage in range(3):
        write_agipd_run(f"raw/r000{stage + 1}", stage, np.zeros((12, 512, 128)))
    true = random.poisson(np.reshape([0.5, 0.001, 0.001, 0.5], (4, 1, 1)), (4, 512, 128))
    for run in "raw/r0031", "raw/r0032":
        write_agipd_run(run, 0, true)
    made = make(*sample)

    flat = random.poisson(2, (2, 512, 1024))
    with h5py.File("flat.h5", "w") as file:
        file["frames"] = (3000 + 41 * 12.4 * flat).round().astype(np.uint16)
    by_stage = {"Offset": [3000, 14000, 15000], "RelativeGain": [41, -1.4, -0.11]}
    ones = np.ones((3, 1, 512, 1024), np.float32)
    np.savez("module.npz", **{name: np.reshape(values, (3, 1, 1, 1)) * ones for name, values in by_stage.items()})
    make(*bench)

    make_structure("results/examples/iron-cluster.pdb")
    source, beamline = jobs((ROOT / "config/beamline.yaml").read_text())
    source[2].update(shots=4, oversample=1)
    beamline[2]["simulation"].update(frames_per_train=2, dark_trains=6)
    make(*source)
    make(*beamline)

    names = follow(page, *made)
    frames = names["frames"].values[:, 0]
    assert np.isnan(frames).mean() < 0.01
    np.testing.assert_array_equal(frames, np.where(np.isnan(frames), np.nan, true))
    np.testing.assert_array_equal(names["hits"].values[:, 0], frames[[0, 3]])
    assert float(names["mean"].mean()) == pytest.approx(true.mean(), rel=0.01)
    np.testing.assert_array_equal(names["photons"][:, 0], flat)
    assert float(names["recovered"]) == pytest.approx(1, abs=0.01)
    assert names["recovery"]["true_hit"].any() and not names["missed"].any()
    assert (names["corrected"] == 64 - 55).all()


def write_the_traveltime_pages_tables():
    """The page shows them side by side, each under its name."""
    heading, *rows = blocks("docs/traveltime.md", "")[0].splitlines()
    starts = [name.start() for name in re.finditer(r"\S+", heading)]
    for name, start, stop in zip(heading.split(), starts, [*starts[1:], None], strict=True):
        Path(name).write_text("".join(f"{row[start:stop].strip()}\n" for row in rows if row[start:stop].strip()))


def with_nodes(job, *nodes):
    for axis, count in zip(job["model"]["grid"].values(), nodes, strict=True):
        axis[2] = count
    return job


def distance_km(one, other):
    """Straight through the Earth, between points given as (depth, lat, lon)."""
    depth, lat, lon = np.transpose([one, other])
    lat, lon = np.radians(lat), np.radians(lon)
    points = (6371 - depth) * np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return np.linalg.norm(np.diff(points))


def test_the_traveltime_page(folder):
    page = "docs/traveltime.md"
    write_the_traveltime_pages_tables()
    ((plugin, name, job),) = jobs(*blocks(page, "yaml"))
    names = follow(page, *make(plugin, name, with_nodes(job, 43, 31, 31)))

    # The first arrival is the head wave under the upper layer.
    along = distance_km((16, 35.945, -119.54), (16, 35.1, -118.9))
    head_wave = along / 6.7 + (16.583 + 7.5) * np.sqrt(5.5**-2 - 6.7**-2)
    (pick,) = names["picks"].itertuples()
    assert pick.predicted == pytest.approx(head_wave, abs=0.15)
    assert pick.residual == pytest.approx(19.31 - pick.predicted)
    assert float(names["table"].interp(depth=8.5, lat=35.1, lon=-118.9)) == pytest.approx(pick.predicted, abs=0.05)

    time = names["times"]["time"].item()
    assert float(names["tables"][0].sel(depth=0, lat=3, lon=3)) == pytest.approx(time, abs=0.01)
    assert 5.8 < distance_km((10, 2.1, 1.7), (0, 3, 3)) / time < 8.04  # ak135's upper crust and mantle
    ends = names["rays"].to_dataarray().values.reshape(3, -1)[:, [0, -1]].T
    np.testing.assert_allclose(ends, [(10, 2.1, 1.7), (0, 3, 3)], atol=1e-3)


def write_src_rec(model):
    stations = [(0, lat, lon) for lat in (34.6, 35, 35.4) for lon in (-119.2, -118.75, -118.3)]
    events = np.random.default_rng(0).uniform((4, 34.6, -119.2), (13, 35.4, -118.3), (30, 3)).round(4)
    times = traveltime.arrival_times(model, stations, events, order=2, device="cpu")["time"].values.T
    with open("src_rec.dat", "w") as file:
        for i, (depth, lat, lon) in enumerate(events):
            print(i, "2020 1 1 0 0 0", lat, lon, depth, 2, len(stations), f"e{i}", file=file)
            for j, (_, lat, lon) in enumerate(stations):
                print(i, j, f"S{j}", lat, lon, 0, "P", times[i, j], file=file)
    return events


def test_the_tomography_page(folder):
    page = "docs/tomography.md"
    write_the_traveltime_pages_tables()
    config, weights = blocks(page, "yaml")
    ((plugin, name, job),) = jobs(config + weights)
    job = with_nodes(job, 15, 16, 16) | {"iterations": 6}
    start = traveltime.load_model(**job["model"])
    true_events = write_src_rec(start.assign(speed=start["speed"].copy(data=1.03 * start["speed"].values)))
    names = follow(page, *make(plugin, name, job))

    # Origin times, station terms and the damping take up some of the 3%.
    assert 0.01 < names["change"].sel(depth=10, method="nearest").mean() < 0.035
    np.testing.assert_allclose(names["events"][["event_lat", "event_lon"]], true_events[:, 1:], atol=0.01)
    assert xr.open_zarr("results/tomography/valley/checkerboard.zarr")["true_speed"].shape == start["speed"].shape
    for result in names["valley"], names["result"], names["catalogue"]:
        assert float((result["residual"] ** 2).sum() / (result["residual_before"] ** 2).sum()) < 0.2
    assert float(names["kernels"]["by_speed"].sum()) < 0  # the start model is too slow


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
