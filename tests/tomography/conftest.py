import numpy as np
import pytest

from benchmarks.tomography_cases import checkerboard_models, synthetic_survey
from wavemake.traveltime.src_rec import write_src_rec

RANGES = (0, 30), (30, 31), (100, 101)


@pytest.fixture(scope="session")
def small():
    """A start model, the true one, and a survey through that."""
    random = np.random.default_rng(0)
    events = random.uniform((6, 30.2, 100.2), (22, 30.8, 100.8), (60, 3))
    stations = np.array([(0, lat, lon) for lat in (30.05, 30.52, 30.95) for lon in (100.05, 100.47, 100.95)])
    start, true = checkerboard_models((12, 16, 15), RANGES)
    return start, true, synthetic_survey(true, events, stations)


@pytest.fixture
def job(small, tmp_path):
    small[0].to_netcdf(tmp_path / "start.nc")
    write_src_rec(tmp_path / "picks.dat", small[2])
    return {"model": {"file": tmp_path / "start.nc", "speed_unit": "km/s"}, "survey": {"picks": tmp_path / "picks.dat"}}
