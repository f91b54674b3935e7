"""DIALS and CrystFEL index our exports. Set WAVEMAKE_DIALS and WAVEMAKE_CRYSTFEL to the folders of their programs."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from wavemake import run_job
from wavemake.core.outputs import export
from wavemake.diffraction import rotation
from wavemake.diffraction.examples import write_example_structure
from wavemake.geometry.crystfel import FLIP


def needs(variable):
    return pytest.mark.skipif(not os.environ.get(variable), reason=f"set {variable}")


def run(variable, folder, program, *arguments):
    search = os.pathsep.join([os.environ[variable], os.defpath])
    command = [shutil.which(program, path=search), *arguments]
    subprocess.run(command, cwd=folder, check=True, env=os.environ | {"PATH": search})


def simulate_shots(folder, shape=(352, 352), **changes):
    """On four panels, none quite like another. Returns each shot's cell vectors."""
    write_example_structure(folder / "a.pdb")
    side = 0.2 * shape[0]
    corners = [(-side, side + 2.6, -110), (2.6, side, -112), (-side - 2.6, 0, -110), (0, -2.6, -109)]
    turns = [{}, {"fast": [1, 0, 0.02]}, {"slow": [0.01, -1, 0], "fast": [1, 0.01, 0]}, {}]
    panels = [{"origin_mm": c, "shape": shape, "pixel_mm": 0.2} | t for c, t in zip(corners, turns, strict=True)]
    job = {
        "detector": {"panels": panels},
        "beam": {"spectrum": {"energy_eV": 9300, "fwhm_eV": 10, "channels": 3}, "fluence_per_m2": 1e22},
        "crystals": {"a": {"structure": {"file": folder / "a.pdb"}, "cells": 15, "volume_um3": 100}},
        "background": {"water": {"volume_um3": 10}},
        "noise": {},
        "shots": 2,
    }
    return run_job("diffraction", job | changes, folder, device="cpu")["image"]["cell_vectors"].values[:, 0]


def assert_same_lattice(found, true):
    change_of_basis = found @ np.linalg.inv(true)
    np.testing.assert_allclose(change_of_basis, change_of_basis.round(), atol=0.01)
    assert abs(np.linalg.det(change_of_basis.round())) == 1


@needs("WAVEMAKE_DIALS")
@pytest.mark.parametrize("series", [{}, {"rotation": {"step_deg": 0.5}, "shots": 6}])
def test_dials_finds_the_true_cells(tmp_path, series):
    cells = simulate_shots(tmp_path, **series)
    export("nxmx", tmp_path / "image.zarr", [tmp_path / "image.nxs"])
    index = ["dials.index"] if series else ["dials.ssx_index", "nproc=1", "method=fft1d"]
    run("WAVEMAKE_DIALS", tmp_path, "dials.import", "image.nxs")
    run("WAVEMAKE_DIALS", tmp_path, "dials.find_spots", "imported.expt", "nproc=1")
    run("WAVEMAKE_DIALS", tmp_path, *index, "imported.expt", "strong.refl")
    imported = json.loads((tmp_path / "imported.expt").read_text())
    assert len(imported["detector"][0]["panels"]) == 4
    crystals = json.loads((tmp_path / "indexed.expt").read_text())["crystal"]
    assert len(crystals) == (1 if series else 2)
    for crystal, true in zip(crystals, cells, strict=False):
        found = np.array([crystal[f"real_space_{axis}"] for axis in "abc"])
        assert_same_lattice(found, true @ rotation((1, 0, 0), -0.25).T if series else true)


@needs("WAVEMAKE_CRYSTFEL")
@pytest.mark.parametrize("source", ["simulated", "with SASE", "corrected"])
def test_crystfel_finds_the_true_cells(tmp_path, source):
    spectrum = {"energy_eV": 9300, "fwhm_eV": 10, "channels": 3} | ({"sase_spike_eV": 2} if "SASE" in source else {})
    cells = simulate_shots(tmp_path, (256, 256), beam={"spectrum": spectrum, "fluence_per_m2": 1e22})
    outputs = [tmp_path / "a.cxi", tmp_path / "a.geom"]
    if source == "corrected":
        simulation = {"photons": tmp_path / "image.zarr", "frames_per_train": 2, "dark_trains": 20}
        run_job("detector", {"model": "lpd", "simulation": simulation}, tmp_path, device="cpu")
        export("detector-cxi", tmp_path / "shots/assembled.zarr", outputs)
    else:
        export("cxi", tmp_path / "image.zarr", outputs)
    (tmp_path / "files.lst").write_text(f"{outputs[0]}\n")
    peaks = "--peaks=peakfinder8", "--threshold=10", "--min-snr=5", "--min-pix-count=1", "--max-res=400"
    options = "--indexing=asdf", "--no-check-cell", "--int-radius=2,3,5", *peaks
    run("WAVEMAKE_CRYSTFEL", tmp_path, "indexamajig", "-i", "files.lst", "-g", "a.geom", "-o", "a.stream", *options)
    rows = re.findall(r"(?m)^[abc]star = (\S+) (\S+) (\S+) nm", (tmp_path / "a.stream").read_text())
    for per_nm, true in zip(np.array(rows, float).reshape(-1, 3, 3), cells, strict=True):
        assert_same_lattice(10 * np.linalg.inv(per_nm).T * FLIP, true)
