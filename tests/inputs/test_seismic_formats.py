"""src_rec, NonLinLoc, NRRD and TomoATT's input: other spellings, damage, and headers that ask for too much."""

import bz2
import contextlib
import gzip
from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from damage import damaged
from wavemake import InputError
from wavemake.tomography import tomoatt
from wavemake.traveltime import nonlinloc
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.grid_files import read_grid
from wavemake.traveltime.parameters import SpeedModel, SurveyFiles
from wavemake.traveltime.src_rec import write_src_rec
from wavemake.traveltime.survey import read_survey

SRC_REC = """\
0 2013 10 6 9 20 53.25 10.5 20.5 9.5 2.6 3 007 2.0
0 0 NA 10.1 20.2 219 P 9.5
0 0 NA 10.1 20.2 219 1 B 10.9 20.7 -30 P,cs 0.75
0 0 NA 10.1 20.2 219 1 second 10.6 20.4 3 S,cr -1.5 3
"""
HEADER = "2 2 3  -1.5 0 0  2.5 2.5 2.5 SLOW_LEN FLOAT\nTRANSFORM  NONE\n"
TOMOATT = """\
domain: {min_max_dep: [0, 3e1], min_max_lat: [30, 31], min_max_lon: [100, 101], n_rtp: [12, 16, 15]}
source: {src_rec_file: picks.dat}
model: {init_model_path: model.h5}
"""


def survey_from(folder, text):
    (folder / "in.dat").write_text(text, "utf-8")
    return read_survey(SurveyFiles(picks=folder / "in.dat"))


def model_from(folder, text, name="m.hdr"):
    (folder / name).write_text(text, "utf-8")
    np.full(12, 0.5, "<f4").tofile(folder / "m.buf")
    return nonlinloc.read_model(folder / name)


@pytest.mark.parametrize(
    "text",
    [
        "Picks of 2013\n\n" + SRC_REC.replace("\n", "\r").replace("P,cs", "p,CS"),
        SRC_REC.replace(" ", "\t").replace(".", ","),
        SRC_REC.replace(" ", ";").replace(".", ",") + ";;;;\n",
        SRC_REC.replace("P,cs", '"P,cs"').replace("S,cr", '"S,cr"').replace(" ", ","),
    ],
)
def test_src_rec_from_a_spreadsheet(tmp_path, text):
    survey = survey_from(tmp_path, text)
    assert (survey.stations.names.tolist(), survey.events.names.tolist()) == (["NA", "B"], ["007", "second"])
    assert (survey.picks.time.tolist(), survey.picks.phase.tolist()) == ([9.5, 0.75, -1.5], [0, 0, 1])
    assert survey.events.positions.tolist() == [[9.5, 10.5, 20.5], [3, 10.6, 20.4]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2013 10 6", "2013 26 10", "line 1: expected the month"),
        ("-1.5 3", "-1.5 3 4", "line 4: has more than 14 columns"),
        ("0 2013", "0 0 B 10.9 20.7 -30 P 1\n0 2013", "line 1: expected an event's line"),
        (SRC_REC, "event,station,phase,time_s\ne,A,P,1\n", "a table of picks ends in .csv"),
    ],
)
def test_faulty_src_rec(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        survey_from(tmp_path, SRC_REC.replace(old, new))


@settings(max_examples=60)
@given(damaged(SRC_REC))
def test_a_damaged_src_rec_is_refused_or_can_be_written(tmp_path, text):
    with contextlib.suppress(InputError):
        write_src_rec(tmp_path / "out.dat", survey_from(tmp_path, text))


@settings(max_examples=150)
@given(damaged(HEADER))
def test_a_damaged_nonlinloc_header_is_read_or_refused(tmp_path, text):
    try:
        grid, speed, _ = model_from(tmp_path, text)
    except InputError as error:
        assert "cannot be read as" not in str(error)
    else:
        assert speed.shape == grid.shape and np.isfinite([grid.origin, grid.steps]).all()


@given(st.lists(st.text(" \t\n\"',;|#=+-@%20Aü", min_size=1, max_size=6), min_size=2, max_size=2, unique=True))
def test_exported_names_stay_text_and_read_back(tmp_path, names):
    survey = survey_from(tmp_path, SRC_REC)
    renamed = {kind: getattr(survey, kind)._replace(names=np.array(names)) for kind in ("stations", "events")}
    write_src_rec(tmp_path / "out.dat", replace(survey, **renamed))
    lines = [line.split() for line in (tmp_path / "out.dat").read_text("utf-8").splitlines()]
    assert [len(line) for line in lines] == [14, 9, 14, 14, 14]
    assert not {lines[0][12][0], lines[1][2][0], lines[2][7][0]} & set("=+-@\"'#")
    again = read_survey(SurveyFiles(picks=tmp_path / "out.dat"))
    assert again.stations.names.tolist() == again.events.names.tolist() == names


def test_a_nonlinloc_label_is_one_word(tmp_path):
    grid = Grid((1, 1, 1), (0, 0, 0), (1, 1, 1))
    nonlinloc.write_times(tmp_path / "t.hdr", grid, np.zeros(grid.shape), "=São José", np.zeros(3), "TRANSFORM  NONE")
    assert (tmp_path / "t.hdr").read_text("utf-8").splitlines()[1].split()[0] == "%3DSão%20José"


def test_nonlinloc_header_as_typed(tmp_path):
    grid, speed, _ = model_from(tmp_path, "Crust\r\n" + HEADER.replace(".", ",").lower(), "m.HDR")
    assert (grid.shape, grid.origin) == ((3, 2, 2), (0, 0, -1.5)) and (speed == 5).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("NONE", "GLOBAL", "line 2: a GLOBAL grid is in degrees"),
        ("2 2 3", "99999 99999 99999", "line 1: .* more than the limit"),
        ("2 2 3", "2 2 3e9", "line 1: expected three counts"),
        ("2 2 3", "2000 2000 2000", "m.buf has 48 bytes"),
        ("FLOAT", "INT", "line 1: expected FLOAT or DOUBLE"),
    ],
)
def test_faulty_nonlinloc_headers(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"m.hdr: {message}"):
        model_from(tmp_path, HEADER.replace(old, new))


@pytest.mark.parametrize("sizes", ["99999 99999 99999", "9999999 1 1"])
def test_a_grid_that_is_too_large(tmp_path, sizes):
    (tmp_path / "v.nrrd").write_text(f"NRRD0004\ntype: double\ndimension: 3\nsizes: {sizes}\nencoding: gzip\n\n")
    with pytest.raises(InputError, match="limit"):
        read_grid(tmp_path / "v.nrrd")
    with pytest.raises(InputError, match=r"grid.x_km.2: should be less than or equal to 1048576"):
        SpeedModel.parse({"constant_km_s": 1, "grid": {"z_km": [0, 1, 2], "x_km": [0, 1, 10**9]}})


@pytest.mark.parametrize("packer", [gzip, bz2], ids=["gzip", "bzip2"])
@pytest.mark.parametrize("detached", [False, True])
@pytest.mark.parametrize(
    ("fields", "lines", "prefix"),
    [("", b"", b""), ("line skip: 2\nbyte skip: 3\n", b"a\nb\n", b"abc"), ("byteskip: -1\n", b"", b"abcde")],
)
def test_a_packed_grid_is_unpacked_no_further_than_its_header_says(tmp_path, packer, detached, fields, lines, prefix):
    values, encoding = np.arange(24, dtype=">i2").reshape(2, 3, 4), "gzip" if packer is gzip else "bzip2"
    header = f"NRRD0004\ntype: short\ndimension: 3\nsizes: 4 3 2\nendian: big\nencoding: {encoding}\n{fields}"

    def read(content):
        data = lines + packer.compress(prefix + content)
        (tmp_path / "v.data").write_bytes(data)
        (tmp_path / "v.nrrd").write_bytes(header.encode() + (b"data file: v.data\n" if detached else b"\n" + data))
        return read_grid(tmp_path / "v.nrrd").values

    np.testing.assert_array_equal(read(values.tobytes()), values)
    for surplus in [2**21] if "-1" in fields else [2, 2**21]:
        with pytest.raises(InputError, match=r"v.nrrd: holds more data than its header"):
            read(values.tobytes() + bytes(surplus))
    with pytest.raises(InputError, match=r"v.nrrd: cannot be read as NRRD"):
        read(values.tobytes()[:20])


def converted(text):
    return tomoatt.convert(yaml.safe_load(TOMOATT + text), "job")[0]["tomography"]["job"]


def test_tomoatt_relocates_at_every_update_by_default():
    job = converted("run_mode: 3\ninversion_strategy: {inv_mode_0: {max_loop: 7}, inv_mode_1: {max_loop: 40}}")
    assert (job["iterations"], job["relocation"]["every"], job["model"]["grid"]["depth_km"]) == (40, 1, [0, 30, 12])


def test_tomoatt_weights():
    job = converted("run_mode: 2\nrelocation: {global_weight: {abs_time_local_weight: 3}}")
    assert job["weights"]["absolute"] == {"weight": 3}
    job = converted("run_mode: 1\nmodel_update: {cs_dif_time: {use_cs_time: true}}")
    assert [kind["weight"] for kind in job["weights"].values()] == [0, 1, 0]


def test_tomoatts_earlier_switch_for_uniform_grids():
    update = {"type_invgrid_dep": 0, "type_invgrid_lat": 1, "n_inv_dep_lat_lon": [3, 9, 2], "lon_inv": []}
    update |= {"dep_inv": [0, 1], "min_max_dep_inv": [0, 30], "lat_inv": [30, 32], "min_max_lon_inv": [100, 101]}
    knots = converted(yaml.safe_dump({"run_mode": 1, "model_update": update}))["regularisation"]["knots"]
    assert knots == {"depth_km": [0, 15, 30], "lat_deg": [30, 32], "lon_deg": [100, 101]}
