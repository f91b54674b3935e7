"""Jobs of the config, from files to stores and exports."""

import nrrd
import numpy as np
import pytest

from wavemake.core.errors import InputError
from wavemake.core.outputs import export, plot
from wavemake.core.project import run_job
from wavemake.traveltime import first_arrivals, load_model, sinusoid

SHOT = {"shot": {"seeds": [{"x": 1, "y": 2, "z": 3}]}}


def test_nrrd_in_and_out(tmp_path, device):
    speed = sinusoid((6, 7, 8))
    nrrd.write(str(tmp_path / "v.nrrd"), speed * 1000, {"spacings": [100, 200, 300]}, index_order="C")
    job = {"model": {"file": tmp_path / "v.nrrd", "speed_unit": "m/s"}, "sources": SHOT}
    stores = run_job("traveltime", job, tmp_path, device=device)
    expected = first_arrivals(speed, [(3, 2, 1)], spacing_km=(0.3, 0.2, 0.1), device=device)
    np.testing.assert_allclose(stores["times"]["time"].sel(source="shot"), expected, rtol=1e-5)
    export("nrrd", tmp_path / "times.zarr", [tmp_path / "shot.nrrd"])
    values, header = nrrd.read(str(tmp_path / "shot.nrrd"), index_order="C")
    np.testing.assert_allclose(values, expected, rtol=1e-5)
    np.testing.assert_allclose(header["space directions"].diagonal(), [0.1, 0.2, 0.3])
    plot([tmp_path / "times.zarr", tmp_path / "model.zarr"], tmp_path / "times.png")
    assert (tmp_path / "times.png").stat().st_size > 10_000


def test_a_real_mask(tmp_path, public):
    mask = public / "traveltime" / "BallBinary30x30x30_gz.nrrd"
    model = {"constant_km_s": 2, "shape": dict.fromkeys("xyz", 30), "mask_file": mask}
    job = {"model": model, "sources": {"a": {"seeds": [dict.fromkeys("xyz", 15)]}}}
    assert np.isfinite(run_job("traveltime", job, tmp_path)["times"]["time"]).sum() == 14328


@pytest.mark.parametrize(
    ("shape", "value", "message"),
    [((4, 4, 4), np.nan, r"model.file: .*v.npy: .* is NaN"), ((3, 4, 4), 1, "sources.shot.seeds: .* outside the grid")],
)
def test_faults_are_found_before_any_store_is_made(tmp_path, shape, value, message):
    np.save(tmp_path / "v.npy", np.full(shape, value))
    job = {"model": {"file": tmp_path / "v.npy", "speed_unit": "km/s", "spacing_km": 1}, "sources": SHOT}
    with pytest.raises(InputError, match=message):
        run_job("traveltime", job, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("left_out", [0, 1])
def test_ground_from_a_lattice_or_from_scattered_points(tmp_path, left_out):
    points = [(y, x) for y in (9, 4, 0) for x in (0, 1, 7, 12)]
    del points[5 : 5 + left_out]
    (tmp_path / "ground.csv").write_text("y_km,x_km,z_km\n" + "".join(f"{y},{x},{y / 2 + x / 4}\n" for y, x in points))
    grid = {"z_km": [0.1, 9.1, 10], "y_km": [0, 9, 10], "x_km": [0, 12, 7]}
    model = load_model(constant_km_s=4, grid=grid, topography_file=tmp_path / "ground.csv")
    np.testing.assert_array_equal(model["speed"] == 0, model["z"] + 1 < model["y"] / 2 + model["x"] / 4)


def test_a_file_is_not_squeezed_into_a_grid_of_another_shape(tmp_path):
    np.save(tmp_path / "v.npy", 1 + np.arange(20.0).reshape(4, 5))
    model = {"file": tmp_path / "v.npy", "speed_unit": "km/s"}
    assert load_model(**model, grid={"z_km": [0, 3, 4], "x_km": [0, 4, 5]})["speed"].max() == 20
    part = {"z_km": [0, 1, 2], "x_km": [0, 4, 5]}
    with pytest.raises(InputError, match="give its extent"):
        load_model(**model, grid=part)
    assert load_model(**model, grid=part, extent={"z_km": [0, 3], "x_km": [0, 4]})["speed"].max() == 10


@pytest.fixture
def network(tmp_path):
    stations, events = [(0, 1.5, 2), (0, 9, 9), (-1, 4, 12)], [(5.5, 5, 5), (8, 0, 11.2)]
    for name, rows in ("stations", stations), ("events", events):
        lines = (f"{name[0]}{n},{z},{y},{x}" for n, (z, y, x) in enumerate(rows))
        (tmp_path / f"{name}.csv").write_text("\n".join(["name,z_km,y_km,x_km", *lines]))
    grid = {"z_km": [-1, 9, 11], "y_km": [0, 9, 10], "x_km": [0, 12, 9]}
    survey = {name: tmp_path / f"{name}.csv" for name in ("stations", "events")}
    job = {"model": {"constant_km_s": 4, "vp_vs": 2, "grid": grid}, "survey": survey, "phases": ["P", "S"]}
    return job, np.array(stations), np.array(events)


@pytest.mark.parametrize("options", [{"angles": True}, {"tables": False}])
def test_all_pairs_from_either_end(tmp_path, network, options, device):
    job, stations, events = network
    times = run_job("traveltime", job | options | {"rays": True}, tmp_path, device=device)["times"].load()
    start, end = events[times["pick_event"]], stations[times["pick_station"]]
    length = np.linalg.norm(end - start, axis=1)
    np.testing.assert_allclose(times["predicted"], length / np.where(times["pick_phase"] == "P", 4, 2), rtol=1e-5)
    np.testing.assert_allclose(times["ray_x"][:, [0, -1]].T, [start[:, 2], end[:, 2]], atol=1e-5)
    if "angles" in options:
        np.testing.assert_allclose(np.cos(np.radians(times["takeoff"])), (end - start)[:, 0] / length, atol=1e-4)
        assert times["source"].values.tolist() == ["s0.P", "s1.P", "s2.P", "s0.S", "s1.S", "s2.S"]
    plot([tmp_path / "times.zarr", tmp_path / "model.zarr"], tmp_path / "times.png")


def test_nllgrid_reads_the_export(tmp_path, network):
    nllgrid = pytest.importorskip("nllgrid")
    times = run_job("traveltime", network[0], tmp_path)["times"]
    export("nonlinloc", tmp_path / "times.zarr", [tmp_path / "nonlinloc"])
    grid = nllgrid.NLLGrid(str(tmp_path / "nonlinloc" / "times.S.s2.time"))
    np.testing.assert_array_equal(grid.array.T, times["time"].sel(source="s2.S"))
    assert (grid.type, grid.station, grid.sta_x, grid.sta_y, grid.sta_z) == ("TIME", "s2", 12, 4, -1)
    assert (grid.z_orig, grid.dx, grid.dy) == (-1, 1.5, 1)


def test_residuals_of_local_and_teleseismic_picks_survive_src_rec(tmp_path, device):
    (tmp_path / "in.dat").write_text(
        "0 2020 1 1 0 0 0 10.5 -179.9 9 2 2 near\n0 0 A 10.2 179.7 0 P 9\n0 0 A 10.2 179.7 0 1 B 10.9 180.3 0 P,cs 1\n"
        "1 2020 1 1 0 0 0 50 150 100 6 1 far\n1 0 A 10.2 179.7 0 1 B 10.9 180.3 0 P,cs 2\n"
    )
    grid = {"depth_km": [0, 60, 13], "lat_deg": [10, 11, 11], "lon_deg": [179.5, -179.5, 11]}
    job = {"model": {"earth_model": "ak135", "grid": grid}, "survey": {"picks": tmp_path / "in.dat"}}
    with pytest.raises(InputError, match=r"survey: event far \(depth 100.* is outside the grid"):
        run_job("traveltime", job, tmp_path)
    times = run_job("traveltime", job | {"teleseismic": "ak135"}, tmp_path, device=device)["times"]
    np.testing.assert_allclose(times["predicted"] + times["residual"], [9, 1, 2])
    assert times["predicted"].values[[0, 2]] == pytest.approx([9.606, 2.862], abs=0.02)  # by TauP
    export("src_rec", tmp_path / "times.zarr", [tmp_path / "out.dat"])
    again = job | {"survey": {"picks": tmp_path / "out.dat"}, "teleseismic": "ak135"}
    assert np.abs(run_job("traveltime", again, tmp_path / "again", device=device)["times"]["residual"]).max() < 1e-4


def test_a_station_outside_is_named(tmp_path, network):
    network[0]["model"]["grid"]["z_km"] = [0, 9, 10]
    with pytest.raises(InputError, match=r"station s2 \(z -1, y 4, x 12\) is outside the grid"):
        run_job("traveltime", network[0], tmp_path)
