"""Jobs of the config, from files to stores and exports."""

import nrrd
import numpy as np
import pytest

from wavemake.core.errors import InputError
from wavemake.core.outputs import export, plot
from wavemake.core.project import run_job
from wavemake.traveltime import first_arrivals, sinusoid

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
