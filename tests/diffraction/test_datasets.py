"""Whole jobs: data sets of shots, their truth, and their exports."""

import h5py
import numpy as np
import pytest
import xarray as xr

from wavemake import InputError, run_job
from wavemake.core.outputs import export, plot
from wavemake.diffraction import Beam, Crystal, StructureFactors, rotation, simulate
from wavemake.diffraction.examples import write_example_structure
from wavemake.diffraction.job import DiffractionJob
from wavemake.geometry import Detector, read_geom

CRYSTAL = {
    "structure": {"cell": [30, 35, 40, 90, 90, 90], "space_group": "I 2 2 2"},
    "default_F": 100,
    "cells": 8,
    "spot_scale": 1e5,
}
JOB = {
    "detector": {"flat": {"shape": [40, 48], "pixel_mm": 0.8}, "distance_mm": 60},
    "beam": {
        "spectrum": {"energy_eV": 9000, "fwhm_eV": 40, "channels": 6, "sase_spike_eV": 10},
        "fluence_per_m2": "1e23",
        "fluence_spread": 0.3,
    },
    "crystals": {"small": CRYSTAL | {"size_spread": 0.2, "copies": 2}},
    "background": {"water": {"volume_um3": 0.1}},
    "shots": 6,
    "hit_rate": 0.6,
}


def image_of(job, folder, device="cpu"):
    return run_job("diffraction", job, folder, device=device)["image"].load()


def test_the_stored_truth_reproduces_each_shot(tmp_path, device):
    result = image_of(
        JOB | {"background": {}, "least_spot_photons": 0, "powder": True, "solid_angle": True}, tmp_path, device
    )
    assert 0 < result["is_hit"].sum() < 6
    detector, box = Detector.flat((40, 48), 0.8, 60), np.indices((41, 41, 41)).sum(axis=0) % 2 == 0
    box[20, 20, 20] = False
    factors = StructureFactors.from_box(100.0 * box[None], (-20, -20, -20))
    for shot in (result.isel(shot=index) for index in range(6)):
        beam = Beam.from_spectrum(shot["energy"], shot["spectrum"], fluence_per_m2=shot["fluence"].item())
        truth = zip(shot["cell_vectors"].values, shot["spot_scale"].values, strict=True)
        crystals = [Crystal(cell, 8, spot_scale=blocks) for cell, blocks in truth if shot["is_hit"]]
        expected = simulate(detector, beam, crystals, factors, device="cpu").values
        assert np.abs(shot["image"].values - expected).max() <= 1e-5 * expected.max()
        listed = result["spot_photons"].values[result["spot_shot"] == shot["shot"]]
        assert listed.sum(dtype=float) == pytest.approx(expected.sum(dtype=float), rel=1e-5)
    assert not ((result["spot_h"] + result["spot_k"] + result["spot_l"]) % 2).any()
    np.testing.assert_allclose(result["powder"], result["image"].sum("shot"), rtol=1e-6)
    np.testing.assert_allclose(result["solid_angle"], detector.solid_angle_sr(), rtol=1e-6)
    assert all("units" in result[name].attrs for name in result.variables)


def test_a_shot_depends_on_the_seed_and_its_index_alone(tmp_path, device):
    few, many, other = (
        image_of(JOB | {"noise": {"flicker": 0.1}} | change, tmp_path / str(number), device)
        for number, change in enumerate([{}, {"shots": 170}, {"seed": 1}])  # six to a shard, for four lanes
    )
    assert few["image"].dtype == np.int32
    spots = slice(few.sizes["spot"])
    xr.testing.assert_equal(few, many.isel(shot=slice(6), spot=spots))
    assert (few["image"] != other["image"]).any(["panel", "slow", "fast"]).all()
    assert many["fluence"].std() / many["fluence"].mean() == pytest.approx(0.3, abs=0.08)
    assert many["is_hit"].mean() == pytest.approx(0.6, abs=0.15)


def test_random_orientations_are_uniform(tmp_path):
    job = JOB | {
        "detector": {"flat": {"shape": [1, 1], "pixel_mm": 0.01}, "distance_mm": 60},
        "shots": 32,
        "hit_rate": 1,
    }
    cells = image_of(job | {"crystals": {"a": CRYSTAL | {"copies": 40}}}, tmp_path)["cell_vectors"].values.reshape(
        -1, 3, 3
    )
    turns = cells / np.array([30, 35, 40])[:, None]
    np.testing.assert_allclose(np.linalg.det(turns), 1)
    np.testing.assert_allclose([turns.mean(axis=0), (turns**2).mean(axis=0) - 1 / 3], 0, atol=0.05)


def test_kept_channels_give_the_fused_image(tmp_path, device):
    write_example_structure(tmp_path / "a.pdb")
    job = JOB | {
        "crystals": {"a": {"structure": {"file": tmp_path / "a.pdb"}, "cells": 6, "volume_um3": 1}},
        "shots": 2,
        "hit_rate": 1,
    }
    kept = run_job("diffraction", job | {"keep_channels": True}, tmp_path / "kept", device=device)
    fused = image_of(job, tmp_path / "fused", device)
    assert kept["channels"]["image"].dims == ("shot", "energy", "panel", "slow", "fast")
    np.testing.assert_array_equal(kept["channels"]["energy"], kept["amplitudes/a"]["energy"])
    xr.testing.assert_allclose(kept["image"], fused, rtol=1e-5)
    plot([tmp_path / "kept" / "image.zarr"], tmp_path / "image.png")
    assert (tmp_path / "image.png").stat().st_size > 20_000


def test_a_rotation_series_adds_up_to_one_wide_shot(tmp_path, device):
    steady = {"spectrum": {"energy_eV": 9000}, "fluence_per_m2": 1e23}
    job = JOB | {"beam": steady, "crystals": {"a": CRYSTAL}, "background": {}, "hit_rate": 1}
    series = image_of(job | {"rotation": {"step_deg": 1, "start_deg": 10}, "shots": 4}, tmp_path / "a", device)
    wide = image_of(
        job | {"rotation": {"step_deg": 4, "start_deg": 10, "samples": 200}, "shots": 1}, tmp_path / "b", device
    )
    np.testing.assert_array_equal(series["phi"], [10, 11, 12, 13])
    cells = series["cell_vectors"].values[:, 0]
    np.testing.assert_allclose(cells[1], cells[0] @ rotation((1, 0, 0), 1).T, atol=1e-12)
    assert np.abs(series["image"].mean("shot") - wide["image"][0]).max() <= 0.01 * wide["image"].max()


def test_only_the_powder_sum_can_be_kept(tmp_path):
    summed = image_of(JOB | {"images": False, "powder": True}, tmp_path / "a")
    assert "image" not in summed
    np.testing.assert_allclose(summed["powder"], image_of(JOB, tmp_path / "b")["image"].sum("shot"), rtol=1e-6)


def test_exports_hold_the_images_and_the_geometry(tmp_path):
    panels = [
        {"origin_mm": [x, 9, -60], "shape": [20, n], "pixel_mm": 0.8, "fast": [1, 0, 0.1]}
        for x, n in [(-20, 24), (1, 16)]
    ]
    result = image_of(JOB | {"detector": {"panels": panels}, "noise": {"offset_adu": 7, "dtype": "int32"}}, tmp_path)
    export("cxi", tmp_path / "image.zarr", [tmp_path / "a.cxi", tmp_path / "a.geom"])
    export("nxmx", tmp_path / "image.zarr", [tmp_path / "a.nxs"])
    selected = result["selected"].values
    with h5py.File(tmp_path / "a.cxi") as cxi, h5py.File(tmp_path / "a.nxs") as nxmx:
        for data in cxi["entry_1/data_1/data"][:], nxmx["entry/data/data"][:].reshape(6, 2, 20, 24):
            np.testing.assert_array_equal(data[:, selected], result["image"].values[:, selected] - 7)
        np.testing.assert_array_equal(cxi["entry_1/data_1/mask"][0] == 0, selected)
        np.testing.assert_array_equal(cxi["entry_1/cell_vectors"], result["cell_vectors"])
    np.testing.assert_allclose(read_geom(tmp_path / "a.geom").origin_mm, result["panel_origin"], atol=1e-8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"crystals": {"a": CRYSTAL | {"shape": "square", "cells": 7.5}}},
            "crystals.a: cells: the square shape needs whole",
        ),
        (
            {"crystals": {"a": CRYSTAL | {"structure": {"cell": [9, 9, 9, 60, 60, 120]}}}},
            "structure: .*no volume; supply",
        ),
        ({"crystals": {"a": CRYSTAL | {"cells": 1e5}}}, "crystals.a: .*more blocks of fewer cells"),
        (
            {"crystals": {"a": CRYSTAL | {"orientations": [{"cell_vectors_A": np.eye(3).tolist()}]}}},
            "orientations: .*not a right-handed setting",
        ),
        (
            {"beam": JOB["beam"] | {"polarisation_axis": [0, 0, 1]}},
            "beam.polarisation_axis: lies along the beam; supply",
        ),
        (
            {"beam": JOB["beam"] | {"spectrum": {"energy_eV": [9000], "weights": [0]}}},
            "beam.spectrum: the spectrum is empty",
        ),
        ({"beam": JOB["beam"] | {"spectrum": {"energy": 9000}}}, "did you mean 'energy_eV'"),
        ({"beam": JOB["beam"] | {"spectrum": {"energy_eV": 40000}}}, "background.water: .*needs 0 to 0.6"),
        ({"detector": JOB["detector"] | {"roi": {"slow": [0, 40]}}}, "detector.roi.slow: .*within 0 to 39"),
        ({"background": {"Air_gap": {"volume_um3": 9}}}, "background.Air_gap: without a file it would be water"),
        ({"detector": {"file": "absent.geom"}}, "detector.file: absent.geom: no such file"),
    ],
)
def test_a_bad_job_is_refused_before_anything_is_made(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run_job("diffraction", JOB | change, tmp_path)
    assert not list(tmp_path.iterdir())


def test_amplitudes_depend_on_no_more_than_they_must(tmp_path):
    job = JOB | {"crystals": {"a": {"structure": {"file": "a.pdb"}, "cells": 6}}, "keep_channels": True}
    before = DiffractionJob.parse(job).steps(tmp_path)
    for change, rerun in [
        ({"noise": {}}, {"image"}),
        ({"detector": JOB["detector"] | {"roi": {"slow": [0, 3]}}, "seed": 4}, {"channels", "image"}),
        ({"detector": JOB["detector"] | {"distance_mm": 50}}, set(before)),
    ]:
        after = DiffractionJob.parse(job | change).steps(tmp_path)
        assert {name for name in before if before[name] != after[name]} == rerun


@pytest.mark.parametrize(
    ("detector", "structure", "energy", "table"),
    [
        ({"file": "agipd_p700000_r0030.geom"}, {"file": "4bs7.pdb"}, 9300, "water.stol"),
        ({"file": "jf4m_vds.geom"}, {"file": "5wp2.pdb", "dmin_A": 3}, 7120, "shortwater.stol"),
        ({"file": "jf-swissfel-16M.geom"}, {"file": "5i55.cif"}, 4570, "air.stol"),
        ({"file": "cspad-cxiformat.geom", "distance_mm": -450}, {"file": "5e5z.mtz"}, 9000, "water.stol"),
        ({"file": "cspad-single-image.expt"}, {"file": "x4wide_scaled.mtz"}, None, "water.stol"),
        ({"file": "cunir_indexed.expt"}, {"cell": [96.4] * 3 + [90] * 3}, None, "water.stol"),
        ({"file": "agipd_p700000_r0030.geom"}, {"cell_file": "hewl.cell", "space_group": 96}, 9300, "water.stol"),
        (
            {"file": "agipd_p700000_r0030.geom"},
            {"file": "PYP_varEll_2sig_off_1.6A.hkl", "cell": [66.9, 66.9, 40.8, 90, 90, 120], "space_group": "P63"},
            9300,
            "water.stol",
        ),
    ],
)
def test_every_public_file_gives_spots_on_a_background(
    public, tmp_path, monkeypatch, detector, structure, energy, table
):
    monkeypatch.chdir(public / "diffraction")
    crystal = {"structure": structure, "cells": 10, "volume_um3": 1, "default_F": 0 if "file" in structure else 50}
    if detector["file"] == "cunir_indexed.expt":
        crystal["orientations_file"] = detector["file"]
    job = {
        "detector": detector,
        "beam": {"spectrum": {"energy_eV": energy} if energy else {"expt": detector["file"]}, "fluence_per_m2": 1e24},
        "crystals": {"a": crystal},
        "background": {"a": {"file": table, "molecules": 1e10}},
        "oversample": 1,
    }
    result = image_of(job, tmp_path)
    assert result.sizes["spot"] >= 10
    assert result["image"].values[0][result["selected"].values].min() > 0
    assert 0 < result["spot_photons"].sum() < result["image"].sum()
