"""Jobs of the config: resuming, workers, figures and TomoATT's files."""

import h5py
import numpy as np
import pytest
import xarray as xr
import yaml
from distributed import Client

from wavemake.core.errors import InputError
from wavemake.core.outputs import export, plot
from wavemake.core.project import run_job
from wavemake.tomography import tomoatt
from wavemake.tomography.evaluation import Evaluator

TOMOATT = """
version: 3
domain: {min_max_dep: [0, 30], min_max_lat: [30, 31], min_max_lon: [100, 101], n_rtp: [12, 16, 15]}
source: {src_rec_file: relocated.dat, swap_src_rec: true}
model: {init_model_path: final_model.h5}
run_mode: 3
model_update:
  step_length: 0.02
  n_inversion_grid: 3
  update_slowness: true
  uniform_inv_grid_dep: false
  dep_inv: [-10, 0, 10, 20, 40]
  uniform_inv_grid_lat: true
  uniform_inv_grid_lon: true
  n_inv_dep_lat_lon: [9, 3, 5]
  min_max_lat_inv: [30, 31]
  min_max_lon_inv: [100, 101]
  abs_time: {use_abs_time: true, distance_weight: [100, 200, 1, 0.1]}
relocation: {min_Ndata: 6, tol_gradient: 0.001}
inversion_strategy: {inv_mode: 0, inv_mode_0: {model_update_N_iter: 2, max_loop: 1}}
"""


@pytest.fixture
def evaluations(monkeypatch):
    """Counts them, and stands in for a kill once `left` reaches 0."""
    count, original = {"made": 0, "left": -1}, Evaluator.__call__

    def evaluate(*arguments):
        if count["left"] == 0:
            raise OSError("killed")
        count["made"], count["left"] = count["made"] + 1, count["left"] - 1
        return original(*arguments)

    monkeypatch.setattr(Evaluator, "__call__", evaluate)
    return count


def test_a_killed_run_resumes_and_a_finished_one_continues(job, tmp_path, evaluations, device):
    def run(folder, iterations, **more):
        options = {"iterations": iterations, "relocation": {"every": 3}, **more}
        before = evaluations["made"]
        result = run_job("tomography", job | options, tmp_path / folder, device=device)["inversion"].load()
        return result, evaluations["made"] - before

    whole, cost = run("whole", 7)
    evaluations["left"] = 9
    with pytest.raises(OSError, match="killed"):
        run("parts", 7)
    assert not (tmp_path / "parts" / "inversion.zarr").exists()
    evaluations["left"] = -1
    resumed, rest = run("parts", 7)
    assert rest == cost - 9
    xr.testing.assert_equal(resumed, whole)
    assert not list((tmp_path / "parts").rglob("*.npy"))  # what was posted for the workers
    longer, extra = run("parts", 8)
    assert 0 < extra < cost / 2
    np.testing.assert_array_equal(longer["speed_history"][:8], whole["speed_history"])
    assert run("parts", 7, station_terms=False)[1] > cost / 2


def test_several_workers_agree_with_one(job, tmp_path):
    job["iterations"] = 1
    alone = run_job("tomography", job, tmp_path / "one", device="cpu")["inversion"]
    with Client(
        n_workers=3, threads_per_worker=1, processes=False, protocol="tcp", dashboard_address=None, host="127.0.0.1"
    ) as client:
        shared = run_job("tomography", job, tmp_path / "three", device="cpu", client=client)["inversion"]
    np.testing.assert_allclose(shared["speed"], alone["speed"], rtol=3e-7)
    np.testing.assert_allclose(shared["coverage"], alone["coverage"], rtol=1e-5, atol=1e-5)


def test_checkerboard_with_anisotropy_and_its_figure(job, tmp_path, device):
    options = {
        "checkerboard": {"horizontal_km": 55, "vertical_km": 30, "noise_s": 0},
        "anisotropy": True,
        "iterations": 15,
    }
    options |= {"regularisation": {"damping_s": 0.2}, "station_terms": False}  # the picks are few
    stores = run_job("tomography", job | options, tmp_path, device=device)
    board, covered = stores["checkerboard"], stores["checkerboard"]["coverage"].values > 5
    start = board["speed_history"].values[0]
    assert np.corrcoef([(board[name].values - start)[covered] for name in ("speed", "true_speed")])[0, 1] > 0.7
    assert np.corrcoef([board[name].values[covered] for name in ("xi", "true_xi")])[0, 1] > 0.7
    assert "true_speed" not in stores["inversion"]
    plot([tmp_path / "checkerboard.zarr"], tmp_path / "checkerboard.png")


def test_to_tomoatt_and_back(job, tmp_path, monkeypatch, capsys):
    options = {"iterations": 2, "relocation": True, "station_terms": False}
    result = run_job("tomography", job | options, tmp_path)["inversion"]
    plot([tmp_path / "inversion.zarr"], tmp_path / "inversion.png")
    export("tomoatt", tmp_path / "inversion.zarr", [tmp_path / "final_model.h5"])
    export("src_rec", tmp_path / "inversion.zarr", [tmp_path / "relocated.dat"])
    with h5py.File(tmp_path / "final_model.h5") as file:
        np.testing.assert_array_equal(file["vel"][0], result["speed"][-1])
        assert set(file) == {"vel", "xi", "eta"} and file["vel"].dtype == np.float64

    (tmp_path / "input.yml").write_text(TOMOATT)
    assert tomoatt.main([str(tmp_path / "input.yml")]) == 0
    printed = capsys.readouterr()
    left = [line.split(": ")[1] for line in printed.err.splitlines()]
    assert left == ["source.swap_src_rec", "model_update.step_length", "relocation.tol_gradient"]
    converted = yaml.safe_load(printed.out)["tomography"]["converted"]
    assert converted["regularisation"]["knots"]["lat_deg"] == [30, 30.5, 31]
    assert (converted["iterations"], converted["relocation"]) == (2, {"least_picks": 6, "every": 2})
    monkeypatch.chdir(tmp_path)
    again = run_job("tomography", converted, "again")["inversion"]
    np.testing.assert_allclose(again["residual_before"], result["residual"], atol=5e-4)


@pytest.mark.parametrize(
    ("text", "message"), [("run_mode: 1", "domain.n_rtp: is required"), ("a: [", "cannot be read")]
)
def test_a_faulty_tomoatt_file(tmp_path, capsys, text, message):
    (tmp_path / "input.yml").write_text(text)
    assert tomoatt.main([str(tmp_path / "input.yml")]) == 1
    assert message in capsys.readouterr().err


def test_faults_are_found_before_any_store_is_made(job, tmp_path):
    job["model"]["grid"] = {"depth_km": [0, 10, 6], "lat_deg": [30, 31, 9], "lon_deg": [100, 101, 9]}
    with pytest.raises(InputError, match=r"survey: event 0 \(depth 16.* is outside the grid"):
        run_job("tomography", job, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_p_and_s_in_a_flat_section_and_the_result_as_a_model(tmp_path, device):
    random = np.random.default_rng(0)
    for name, places in (
        ("stations", [(0, x) for x in range(1, 40, 4)]),
        ("events", random.uniform(2, (18, 38), (60, 2))),
    ):
        rows = "".join(f"{name[0]}{n},{z},{x}\n" for n, (z, x) in enumerate(places))
        (tmp_path / f"{name}.csv").write_text("name,z_km,x_km\n" + rows)
    job = {
        "model": {"constant_km_s": 5, "vp_vs": 1.7, "grid": {"z_km": [0, 20, 21], "x_km": [0, 40, 41]}},
        "survey": {name: tmp_path / f"{name}.csv" for name in ("stations", "events")},
        "phases": ["P", "S"],
    }
    options = {
        "checkerboard": {"horizontal_km": 10, "vertical_km": 10, "noise_s": 0},
        "relocation": True,
        "iterations": 6,
    }
    board = run_job("tomography", job | options | {"regularisation": {"damping_s": 0.1}}, tmp_path, device=device)[
        "checkerboard"
    ]
    for name, coverage in ("speed", "coverage"), ("s_speed", "s_coverage"):
        covered = board[coverage].values > 20
        assert np.corrcoef(board[name].values[covered], board[f"true_{name}"].values[covered])[0, 1] > 0.7
    assert not board["event_y"].values.any()
    plot([tmp_path / "checkerboard.zarr"], tmp_path / "checkerboard.png")
    forward = run_job("traveltime", job | {"model": {"file": tmp_path / "checkerboard.zarr"}}, tmp_path / "next")
    np.testing.assert_array_equal(forward["model"]["s_speed"], board["s_speed"])
