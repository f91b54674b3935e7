"""One table in many spellings gives one result, and an ambiguous one gives its line."""

import gzip
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wavemake import InputError
from wavemake.core.text import read_numbers, read_text
from wavemake.traveltime.point_files import read_events, read_pick_table, read_stations
from wavemake.traveltime.profiles import read_profile

NAMES = ["NA", "007", "1e5", "no", "Zürich", "Peña", "O'Hara", "Well#3", "null", "Île"]
MOMENT = np.datetime64("2013-10-26T21:20:53", "s").astype(float)


def saved(folder, text, name="t.csv"):
    (folder / name).write_text(text, "utf-8")
    return folder / name


@st.composite
def spelt(draw, rows):
    """Rows of text and numbers, as the bytes of a file."""
    separator = draw(st.sampled_from([",", ", ", ";", "; ", "\t", "|", " ", "   "]))
    quote = draw(st.sampled_from(["", '"']))
    mark = draw(st.sampled_from([".", ","] if quote or "," not in separator else ["."]))
    minus = draw(st.sampled_from(["-", "\N{MINUS SIGN}"]))
    lines = draw(st.lists(st.sampled_from(["Campaign 7", "# Höhe, über Meer", "", "Endstation: MFX"]), max_size=2))
    for row in rows:
        cells = [cell if isinstance(cell, str) else repr(cell).replace(".", mark).replace("-", minus) for cell in row]
        lines += [separator.join(quote + cell + quote for cell in cells)]
        lines += draw(st.sampled_from([[], [], [""], [separator * (len(row) - 1)], ["# checked"]]))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"] + ["cp1252"] * (minus == "-")))
    return draw(st.sampled_from(["\n", "\r\n", "\r"])).join(lines).encode(encoding)


def hundredths(limit):
    return st.integers(-100 * limit, 100 * limit).map(lambda count: count / 100)


@settings(max_examples=100)
@given(st.data())
def test_any_spelling_of_stations(tmp_path, data):
    station = st.tuples(st.sampled_from(NAMES), hundredths(90), hundredths(180), hundredths(10))
    rows = data.draw(st.lists(station, min_size=1, max_size=4))
    headings = data.draw(st.sampled_from([("name", "lat", "lon", "depth_km"), ("STA", "Lat", "Long", "Depth(km)")]))
    (tmp_path / "t.csv").write_bytes(data.draw(spelt([headings, *rows])))
    stations = read_stations(tmp_path / "t.csv")
    assert stations.names.tolist() == [row[0] for row in rows]
    assert stations.positions.tolist() == [[depth, lat, lon] for _, lat, lon, depth in rows]


@settings(max_examples=100)
@given(st.data())
def test_any_spelling_of_numbers(tmp_path, data):
    rows = data.draw(st.lists(st.lists(hundredths(9000), min_size=3, max_size=3), min_size=1, max_size=4))
    (tmp_path / "t").write_bytes(data.draw(spelt([("E", "f'", "f''")] * data.draw(st.integers(0, 1)) + rows)))
    assert read_numbers(tmp_path / "t", 2).values.tolist() == [row[:2] for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "# name lat lon depth_km\nname,lat,lon,depth_km\nPeña,1.5,2,3\n",
        "name\tlat lon  depth_km\nPeña 1.5\t2\t\t3\n",
        'name,lat,lon,depth_km,note\nPeña,1.5,2,3,"on two\nlines"\n',
        "#EventID|Latitude|Longitude|Depth/km\nPeña|1.5|2|3\n",
        unicodedata.normalize("NFD", "name;lat;lon;Depth, km\nPeña\0;1,5;2;3\n\x1a"),
        "name,lat,lon,depth_km,mag\nPeña,1.5,2,3,NA\n",
    ],
)
def test_odd_tables(tmp_path, text):
    events = read_events(saved(tmp_path, text))
    assert (events.names.tolist(), events.positions.tolist()) == (["Peña"], [[3, 1.5, 2]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name;lat;lon;elevation_m\nA;35,9;-119,54;1.583\n", r"line 2: '\.' may be a decimal mark or part thousands"),
        ("name\tlat\tlon\televation_m\nA\t35.9\t1\t12\nB\t3\t1\t1,583\n", "line 3: ',' may be a decimal mark"),
        ('name,lat,lon,elevation_m\nA,35,1,"1,583"\n', "line 2: ',' may be a decimal mark"),
        ("name,lat,lon,elevation_m\nA,35,1,1_583\n", "line 2: expected a plain number"),
        ("name,lat,lon,depth_km\n#REF!,1,#REF!,0\nB,1,2,0\n", "line 2: .* found '#REF!'"),
        ('name,lat,lon,depth_km,note\nA,1,2,0,"\nB,1,2,0,x\n', "line 2: a quote is not closed"),
        ('name,lat,lon,depth_km,note\nA,1,2,0,"\nB,1,2,0,"\n', "line 2: a quote is not closed"),
        ('name,lat,lon,depth_km,note\nA,1,2,0,"a\nb"\nB,1,?,0\n', r"line 4: .* found '\?'"),
        ("name,lat,lon,depth_km\nA,1,2,0\nTotal,1,2,0\n", "line 3: 'Total' looks like a row of sums"),
        ("name,x_km,y,z_km\nA,1,2,0\n", "needs the unit in the name of column y"),
        ("name,lat,lon,depth_km\nA,-119,35,0\n", "line 2: .* may be swapped"),
        ("name,lat,lon,depth_km,weights\nA,1,2,0,0\n", "has a column 'weights'; call it weight"),
        (f"name,lat,lon,depth_km\n{'A' * 201},1,2,0\n", "line 2: name is longer than the limit"),
    ],
)
def test_ambiguous_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=f"t.csv: {message}"):
        read_events(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("9000\t1\t7\n9001\t\t7\n9002\t1\t7\n", "line 2: a cell between tabs is empty"),
        ("9 100,5\t1\n9 101,5\t1\n", "line 1: .* a space among its digits"),
        ("E,I\n9000,5,1,5\n9001,5,2,5\n", "line 2: has more cells"),
        ("9000,1\n9001,5,2\n", "line 2: has more cells"),
    ],
)
def test_numbers_never_change_their_column(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_numbers(saved(tmp_path, text), 2)


def origin_times(folder, *times):
    rows = "".join(f"e;1;2;3;{time}\n" for time in times)
    return read_events(saved(folder, "name;lat;lon;depth_km;time\n" + rows)).details["origin_time"]


@pytest.mark.parametrize(
    "time",
    [
        "2013-10-26T21:20:53.25Z",
        "2013-10-26 23:20:53.25+02:00",
        "20131026T212053.25",
        "2013/10/26 21:20:53,25 UTC",
        "26.10.2013 21:20:53,25",
        "26/10/2013 21:20:53.25",
        "10/26/2013 9:20:53.25 PM",
        "26 Oct 2013 21:20:53.25",
        "26-OCT-2013 21:20:53.25",
        "October 26, 2013, 16:20:53.25 -0500",
    ],
)
def test_dates(tmp_path, time):
    np.testing.assert_equal(origin_times(tmp_path, time, ""), [MOMENT + 0.25, np.nan])


def test_one_date_settles_the_order_of_a_column(tmp_path):
    for first, second in ("06/10", "26/10"), ("10/06", "10/26"):
        times = origin_times(tmp_path, f"{first}/2013 21:20:53", f"{second}/2013 21:20:53")
        assert times.tolist() == [MOMENT - 20 * 86400, MOMENT]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["06/06/2013", "06/10/2013"], "line 3: day and month could be either way round"),
        (["26/10/2013", "10/26/2013"], "line 3: expected origin_time"),
        (["26/10/2013 21:20"], "line 2: expected origin_time"),
        (["26/10/13"], "line 2: expected origin_time"),
        (["2013"], "line 2: expected origin_time"),
        (["now"], "line 2: expected origin_time"),
        (["2013-10-26 21:20:53 CEST"], "line 2: expected origin_time"),
        (["2013-10-26T21:20:53+02:00", "2013-10-26T21:20:53"], "line 3: has no time zone"),
    ],
)
def test_ambiguous_dates(tmp_path, times, message):
    with pytest.raises(InputError, match=message):
        origin_times(tmp_path, *times)


def test_an_arrival_needs_its_seconds(tmp_path):
    with pytest.raises(InputError, match="line 2: expected arrival_time with seconds"):
        read_pick_table(saved(tmp_path, "event,station,phase,arrival_time\ne,A,P,2013-10-26 21:20\n"))


def test_layers_are_tables_too(tmp_path):
    profile = read_profile(saved(tmp_path, "1066 2 model\nS\n0;4,5;2\nouter-core\n20;8;0\n", "m.tvel"))
    assert (profile.depth_km.tolist(), profile.speeds["P"].tolist()) == ([0, 20], [4.5, 8])
    with pytest.raises(InputError, match="vs is above vp at 0 km"):
        read_profile(saved(tmp_path, "0 2 4\n20 4 8\n", "m.nd"))
    with pytest.raises(InputError, match="line 2: expected 3 numbers"):
        read_profile(saved(tmp_path, "depth_km vp vs\n#DIV/0! 5 3\n9 6 4\n", "m.nd"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_signs_and_separators_do_not_hide_the_encoding(tmp_path, encoding):
    for text in "0.0,\N{MINUS SIGN}0.01,0.01", "\N{MINUS SIGN}1|\N{MINUS SIGN}2", "é;-1;-2\n":
        (tmp_path / "t").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "t") == text.replace("\N{MINUS SIGN}", "-")


def test_size_limits(tmp_path):
    (tmp_path / "t.gz").write_bytes(gzip.compress(b"1 1\n" * 2**19, 1))
    with pytest.raises(InputError, match="larger than the limit of 1 MiB"):
        read_text(tmp_path / "t.gz", 2**20)
    with pytest.raises(InputError, match=r"limit of 2\^27 cells"):
        read_stations(saved(tmp_path, "name,lat" + "," * 2000 + "\n" * 70_000))
