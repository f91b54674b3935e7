"""Models and surveys as people have them."""

import h5py
import numpy as np
import pytest
import xarray as xr

from wavemake.core.errors import InputError
from wavemake.traveltime import load_model
from wavemake.traveltime.parameters import SurveyFiles
from wavemake.traveltime.src_rec import write_src_rec
from wavemake.traveltime.survey import read_survey

SPHERE = {"depth_km": [0, 40, 5], "lat_deg": [10, 11, 3], "lon_deg": [179.5, -179.5, 3]}
SRC_REC = """\
# a comment
0 2013 10 6 9 20 53.25 10.5 20.5 9.5 2.6 4 first 2.0
0 0 A 10.1 20.2 219 P 9.5

0 1 B 10.9 20.7 -30 Sg 15.25 0.5
0 0 A 10.1 20.2 219 1 B 10.9 20.7 -30 P,cs 0.75
0 0 A 10.1 20.2 219 1 second 10.6 20.4 3 P,cr -1.5 3
"""


def survey_of(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    return read_survey(SurveyFiles(**{name: folder / f"{name}.csv" for name in texts}))


def test_tomoatt_model(public):
    extent = {"depth_km": [-10, 50], "lat_deg": [-2.5, 3.5], "lon_deg": [-1.5, 1.5]}
    model = load_model(file=public / "traveltime" / "turkey_final_model.h5", extent=extent)
    assert model["speed"].shape == (31, 61, 31)
    np.testing.assert_allclose(model["speed"].sel(depth=[-10, 50]).mean(["lat", "lon"]), [5.152, 8.005], atol=1e-3)


def test_nonlinloc_model(public):
    model = load_model(file=public / "traveltime" / "layer.P.mod.hdr")
    assert model["speed"].shape == (20, 38, 58) and model["x"][0] == -146
    np.testing.assert_allclose(model["speed"], 6, rtol=1e-6)


def test_nonlinloc_values_belong_to_cells(tmp_path):
    (tmp_path / "m.hdr").write_text("2 2 3 0 0 0 2 2 2 SLOW_LEN DOUBLE\n")
    np.tile([1.0, 0.5, 0.25], 4).tofile(tmp_path / "m.buf")
    np.testing.assert_allclose(1 / load_model(file=tmp_path / "m.hdr")["speed"][:, 0, 0], [0.5, 0.375, 0.1875])


def test_distances_are_never_times(public):
    path = public / "traveltime" / "src_rec_with_distance.dat"
    with pytest.raises(InputError, match=r"line 2: .* set distance_column"):
        read_survey(SurveyFiles(picks=path))
    assert read_survey(SurveyFiles(picks=path, distance_column=True)).picks.time[:2].tolist() == [16.7, 18.5]


@pytest.mark.parametrize("name", ["model.nc", "model.zarr"])
def test_labelled_models_are_resampled_in_any_convention(tmp_path, name):
    depth = xr.DataArray([50e3, 15e3, -5e3], dims="depth", attrs={"units": "m"})
    coordinates = {"longitude": [179, -179], "Latitude": [12, 9], "depth": depth}
    speed = 1000 / (0.2 - depth.values * 1e-6) * np.ones((2, 2, 1))
    given = xr.Dataset({"Vp": (tuple(coordinates), speed, {"units": "m/s"})}, coordinates)
    given.to_netcdf(tmp_path / name) if name.endswith("nc") else given.to_zarr(tmp_path / name, zarr_format=2)
    model = load_model(file=tmp_path / name, grid=SPHERE, vp_vs=2)
    np.testing.assert_allclose(1 / model["s_speed"][:, 1, 2], 2 * (0.2 - 1e-3 * model["depth"]), rtol=1e-6)


def slab(heights_km=(0, -1, -2, -3)):
    """Faster with depth, and with z pointing up."""
    z = xr.DataArray(list(heights_km), dims="z", attrs={"positive": "up"})
    speed = 2 - np.outer(heights_km, np.ones(5))
    return xr.Dataset({"vp": (("z", "x"), speed, {"units": "km/s"})}, {"z": z, "x": np.arange(5, dtype="f4") * 0.1})


def test_a_z_that_points_up_is_turned_down(tmp_path):
    slab((1, 0, -1)).to_netcdf(tmp_path / "m.nc")
    assert load_model(file=tmp_path / "m.nc")["speed"].sel(z=[-1, 1], x=0).values.ravel().tolist() == [1, 3]


def test_a_model_needs_values_only_under_the_grid(tmp_path):
    model = slab()
    model["vp"][3], model["vp"][:, [0, 4]] = np.nan, np.nan
    model.to_netcdf(tmp_path / "m.nc")
    part = load_model(file=tmp_path / "m.nc", grid={"z_km": [0, 2, 5], "x_km": [0.1, 0.3, 4]})["speed"]
    np.testing.assert_allclose(part[:, 0].T, [[2, 2.4, 3, 24 / 7, 4]] * 4, rtol=1e-6)
    with pytest.raises(InputError, match=r"m.nc: the speed at node \(x=4, y=0, z=1\) is NaN"):
        load_model(file=tmp_path / "m.nc", grid={"z_km": [1, 2, 5], "x_km": [0.1, 0.31, 4]})


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda model: model.drop_vars("x"), {}, "m.nc: x: has no coordinate"),
        (lambda model: model.assign(vp=(1000 * model["vp"]).assign_attrs(units="m/s")), {}, "z: has no units"),
        (lambda model: model, {"spacing_km": 2}, "spacing_km and origin_km are for"),
        (lambda model: model, {"extent": {"z_km": [0, 1], "x_km": [0, 1]}}, "extent is for"),
    ],
)
def test_a_model_is_never_put_in_a_place_that_was_not_meant(tmp_path, change, options, message):
    change(slab()).to_netcdf(tmp_path / "m.nc")
    with pytest.raises(InputError, match=message):
        load_model(file=tmp_path / "m.nc", **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.tvel", "P\nS\n0 4 2 2.7\n20 4 2 2.7\n20 8 4 3\n99 8 4 3\n"),
        ("m.nd", "0 4 2 2.7 1 1\n20 4 2 2.7 1 1\nmantle\n20 8 4 3 1 1\n\n99 8 4 3 1 1\n"),
        ("m.csv", "Depth (m),Vp (m/s),Vs (m/s)\n0,4000,2000\n20000,8000,4000\n"),
        ("m.csv", "My crust\nDepth (km);Vp (km/s);Vs (km/s)\n0;4,0;2\n20;8;4,0\n"),
    ],
)
def test_layers(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    model = load_model(file=tmp_path / name, grid=SPHERE)
    np.testing.assert_allclose(model["speed"][:, 0, 0], [4, 4, 8 / (1 + 0.5 ** (4 / 3)), 8, 8], rtol=1e-6)
    np.testing.assert_allclose(model["s_speed"], model["speed"] / 2)


def test_topography(tmp_path):
    (tmp_path / "t.csv").write_text("x_km,y_km,elevation_m\n0,0,0\n0,1,0\n4,0,4000\n4,1,4000\n")
    surface = xr.DataArray([[0, 4000]] * 2, {"y": [0, 1], "x": [0, 4]}, ("y", "x"), attrs={"units": "m"})
    surface.to_netcdf(tmp_path / "t.nc")
    wider = surface.reindex(x=[-1, 0, 4])
    wider.assign_coords(x=("x", [-1000, 0, 4000], {"units": "m"})).to_netcdf(tmp_path / "metres.nc")
    for name in "t.csv", "t.nc", "metres.nc":
        grid = {"z_km": [-4, 1, 6], "y_km": [0, 1, 2], "x_km": [0, 4, 5]}
        speed = load_model(constant_km_s=3, grid=grid, topography_file=tmp_path / name)["speed"]
        assert (speed == 0).sum("z").values.tolist() == [[4, 3, 2, 1, 0]] * 2


def test_faulty_models(tmp_path):
    np.save(tmp_path / "v.npy", np.full((3, 3), 3000.0))
    (tmp_path / "grouped.csv").write_text("depth_m;vp_m_s\n0;1.850\n1.500;4.100\n")
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file["vel"] = np.full((3, 3, 3), 6.0)
    extent = {"depth_km": [0, 30], "lat_deg": [10, 11], "lon_deg": [179, 181]}
    for options, message in [
        ({"file": tmp_path / "v.npy", "speed_unit": "km/s", "spacing_km": 1}, "v.npy: .* look like m/s"),
        ({"file": tmp_path / "v.npy", "spacing_km": 1}, "give speed_unit"),
        ({"file": tmp_path / "v.npy", "speed_unit": "m/s"}, "give spacing_km"),
        ({"file": tmp_path / "v.h5"}, "give extent or grid"),
        ({"file": tmp_path / "v.h5", "extent": extent, "grid": SPHERE}, "covers depth 0 to 30, and the grid needs"),
        ({"earth_model": "ak135"}, "grid: is required"),
        ({"file": tmp_path / "grouped.csv", "grid": SPHERE}, "vp_m_s: speeds reach only 4.1 m/s"),
    ]:
        with pytest.raises(InputError, match=message):
            load_model(**options)


@pytest.mark.parametrize(
    "text",
    [
        "name,lat,lon,elevation_m\nNA,10.5,-20,250\n007,11,21.25,0\n",
        "Ours\n\nStation;Latitude;Longitude;Elevation (m);Note\r\nNA;10,5;-20;250;\r\n;;;;\r\n007;11;21,25;0;x\r\n",
        "\ufeff# code lat lon depth_km\n NA  10.5 \u221220 -0.25\n# moved\n007\t11 21.25 0\nNA 10.5 340 -0.25\n",
        'LON\tLAT\tNAME\tdepth_m\n-20\t10.5\t"NA"\t-250\n21.25\t11\t007 \t0',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    stations = survey_of(tmp_path, stations=text).stations
    assert stations.names.tolist() == ["NA", "007"]
    assert stations.positions.tolist() == [[-0.25, 10.5, -20], [0, 11, 21.25]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stations": "name,lat,lon,depth_km\nA,1,2,0\nA,1,2.1,0\n"}, "station A has two positions"),
        ({"stations": "name,lat,lon,depth\nA,1,2,0\n"}, "unit in its name"),
        ({"stations": "name,lat,lon,depth_km\n\nA,1,two,0\n"}, r"stations.csv: line 3: .* lon, found 'two'"),
        ({"stations": "name,lat,lon,depth_km\nA,1,5,2,0\n"}, "line 2: has more cells"),
        ({"stations": "name,lat,lon,depth_km\nA,100,2,0\n"}, "latitude"),
        ({"stations": "name,x_km,y_km,z_km\nA,1,2,0\n"}, "has x and y"),
        ({"events": "name,lat,lon,depth_km,time\ne,1,2,3,01/02/2020 10:00\n"}, "year first"),
        ({"picks": "event,station,phase,time_s\ne,B,P,1\n"}, "names the station B"),
        ({"picks": "event,station,phase,time_s\ne,A,PmP,1\n"}, "line 2: expected a first arrival"),
        ({"picks": "event,station,phase,arrival_time\ne,A,P,2020-01-01T00:00:01\n"}, "no origin_time"),
    ],
)
def test_faulty_tables(tmp_path, change, message):
    texts = {"stations": "name,lat,lon,depth_km\nA,1,2,0\n", "events": "name,lat,lon,depth_km\ne,1,2,3\n"}
    with pytest.raises(InputError, match=message):
        survey_of(tmp_path, **texts | change)


def test_src_rec_in_and_out(tmp_path):
    (tmp_path / "in.dat").write_text(SRC_REC)
    write_src_rec(tmp_path / "out.dat", read_survey(SurveyFiles(picks=tmp_path / "in.dat")))
    for name in "in.dat", "out.dat":
        survey = read_survey(SurveyFiles(picks=tmp_path / name))
        assert survey.origin_time[0] == np.datetime64("2013-10-06T09:20:53", "s").astype(float) + 0.25
        assert survey.events.positions.tolist() == [[9.5, 10.5, 20.5], [3, 10.6, 20.4]]
        assert survey.stations.positions[:, 0].tolist() == [-0.219, 0.03] and survey.event_weight.tolist() == [2, 1]
        assert np.array(survey.picks).T.tolist() == [
            [0, 0, -1, -1, 0, 9.5, 1],
            [0, 1, -1, -1, 1, 15.25, 0.5],
            [0, 0, -1, 1, 0, 0.75, 1],
            [0, 0, 1, -1, 0, -1.5, 3],
        ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("2.6 4", "2.6 5", "line 2: the count"), ("15.25", "x", "line 5: .* time"), ("P,cs", "P,zz", "line 6: expected")],
)
def test_faulty_src_rec(tmp_path, old, new, message):
    (tmp_path / "in.dat").write_text(SRC_REC.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_survey(SurveyFiles(picks=tmp_path / "in.dat"))


def test_stationxml_and_quakeml(tmp_path):
    obspy = pytest.importorskip("obspy")
    from obspy.core import event, inventory

    site, start = inventory.Station("AB", 10, 20, 500), obspy.UTCDateTime(2020, 1, 1)
    inventory.Inventory([inventory.Network("XX", [site])]).write(str(tmp_path / "s.xml"), "STATIONXML")
    stream = event.WaveformStreamID("XX", "AB")
    picks = [
        event.Pick(time=start + t, phase_hint=p, waveform_id=stream) for p, t in [("Pg", 2), ("IAML", 3), ("S", 4)]
    ]
    origin = event.Origin(time=start, latitude=10.1, longitude=20.1, depth=7000)
    quake = event.Event(resource_id="smi:local/event/q1", origins=[origin], picks=picks)
    event.Catalog([quake]).write(str(tmp_path / "q.xml"), "QUAKEML")
    survey = read_survey(SurveyFiles(stations=tmp_path / "s.xml", picks=tmp_path / "q.xml"))
    assert (survey.stations.names.tolist(), survey.events.names.tolist()) == (["XX.AB"], ["q1"])
    assert (survey.stations.positions[0, 0], survey.events.positions[0, 0]) == (-0.5, 7)
    assert (survey.picks.time.tolist(), survey.picks.phase.tolist()) == ([2, 4], [0, 1])
