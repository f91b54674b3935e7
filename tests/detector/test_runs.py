"""Untidy runs. Each raw frame says in its pixels which it is, so a frame under another's id or constants shows."""

import json
import logging
import os
import subprocess
import sys
import time
from contextlib import closing, nullcontext

import h5py
import numpy as np
import pytest
import zarr
from extra_data import RunDirectory

from wavemake import InputError, run_job, run_task, share_path
from wavemake.core.outputs import export, plot
from wavemake.core.store.writer import ShardWriter
from wavemake.detector import correction_task
from wavemake.detector.correction_task import CorrectRun
from wavemake.detector.job import DetectorJob
from wavemake.detector.models import MODELS
from wavemake.detector.parameters import Simulation
from wavemake.detector.runs.bare_chunks import frame_offsets
from wavemake.detector.runs.euxfel_writer import write_module_file
from wavemake.detector.runs.segments import Place, RowReader
from wavemake.detector.seams import spread_geometry
from wavemake.detector.simulation import Defect, SimulatedDetector
from wavemake.detector.simulation_tasks import Digitise
from wavemake.geometry import Detector, Panel, read_geom

SHAPE, CELLS = (4, 8), 70
OFFSET = np.random.default_rng(0).integers(0, 1000, (CELLS, *SHAPE)).astype(np.float32)


def signal(train, pulse, module):
    return (train % 100) * 300 + pulse + 100 * module + 7.0


def write_run(folder, trains=(101, 102, 103), frames=5, module=0, sequence=0, pulses=None):
    """Cells follow a veto pattern that changes from train to train."""
    pulses = 2 * np.arange(frames) if pulses is None else np.array(pulses)
    train, pulse = np.repeat(trains, pulses.size), np.tile(pulses, len(trains))
    cell = (3 * (pulse // 2) + train) % CELLS
    raw = (OFFSET[cell] + signal(train, pulse, module)[:, None, None]).astype(np.uint16)[:, None]
    path = folder / "run" / f"RAW-R0001-DSSC{module:02d}-S{sequence:05d}.h5"
    path.parent.mkdir(exist_ok=True)
    write_module_file(path, MODELS["dssc"], module, train, pulse, cell, raw.__getitem__)
    return path


def correct_run(folder, modules=(0,), offset=OFFSET, device="cpu", run=None, **changes):
    with h5py.File(folder / "constants.h5", "w") as file:
        file["SERIAL/Offset/0/data"] = offset.astype(float).T
    constants = {"files": dict.fromkeys(modules, folder / "constants.h5"), "frame_shape": SHAPE}
    job = {"model": "dssc", "runs": {"r": run or folder / "run"}, "constants": constants} | changes
    return run_job("detector", job, folder / "out", device=device)["r/corrected"].load()


def assert_own_ids(result):
    expected = signal(result["train"].astype(int), result["pulse"].astype(int), result["module"]).where(
        result["frame_flags"] == 0
    )
    np.testing.assert_array_equal(
        result["data"], expected.broadcast_like(result["data"]).transpose(*result["data"].dims)
    )


def test_shards_and_pieces_give_the_whole_runs_frames_and_previews(tmp_path, monkeypatch, device):
    monkeypatch.setattr(correction_task, "_PIECE_BYTES", 3 * 4 * 32)
    monkeypatch.setattr(correction_task, "_DATA_PER_CONSTANTS", 0)
    write_run(tmp_path, (101, 102), 20), write_run(tmp_path, (103, 104, 105), 20, sequence=1)
    write_run(tmp_path, (101, 102, 103, 104), 20, module=1), write_run(tmp_path, (105,), 20, module=1, sequence=1)
    result = correct_run(tmp_path, (0, 1), device=device, select={"frames": {"start": 1, "step": 2}}, preview_frame=31)
    assert dict(result["data"].sizes) == {"frame": 50, "module": 2, "ss": 4, "fs": 8}
    assert (result["pulse"] % 4 == 2).all()
    assert result.attrs["dropped_frames"] == {"not_selected": 100}
    assert_own_ids(result)
    data = result["data"].values.astype(float)
    for step, stack in ("corrected", data), ("raw", data + OFFSET[result["cell"]]):
        images = {
            "frame": stack[31],
            "brightest": stack[49],
            "mean": stack.mean(0),
            "sum": stack.sum(0),
            "std": stack.std(0),
        }
        for name, image in images.items():
            np.testing.assert_allclose(result[f"{step}_{name}"], image, rtol=1e-6)


@pytest.mark.parametrize("failing", [None, 0, 9, 14])
def test_a_slow_disk_changes_no_frame_and_a_failed_write_fails_the_run(tmp_path, monkeypatch, failing):
    monkeypatch.setattr(correction_task, "_PIECE_BYTES", 4 * 32)
    write_run(tmp_path)
    write = ShardWriter.write

    def write_late(writer, piece, values):
        if "frame" in piece:
            time.sleep(0.02)
            if piece["frame"].start == failing:
                raise OSError("the disk is full")
        write(writer, piece, values)

    monkeypatch.setattr(ShardWriter, "write", write_late)
    with nullcontext() if failing is None else pytest.raises(OSError, match="the disk is full"):
        assert_own_ids(correct_run(tmp_path))
    assert (tmp_path / "out/r/corrected.zarr").exists() == (failing is None)


def test_missing_modules_trains_and_frames_leave_marked_gaps(tmp_path, caplog):
    write_run(tmp_path, (101, 102, 104), 62), write_run(tmp_path, (101, 104), 60, module=2)
    with caplog.at_level(logging.INFO, "wavemake"):
        result = correct_run(tmp_path, (0, 1, 2), store_mask=True)
    assert_own_ids(result)
    assert (result["module"].values.tolist(), result.attrs["missing_modules"][:2]) == ([0, 2], [1, 3])
    absent = result["frame_flags"] == 0xFFFFFFFF
    assert absent.sum("frame").values.tolist() == [0, 62 + 2 * 2]
    np.testing.assert_array_equal(result["cell"] == -1, absent)
    np.testing.assert_array_equal((result["mask"] == 0xFFFFFFFF).all(["ss", "fs"]), absent)
    assert "66 module frames are missing" in caplog.text


def test_out_of_order_trains_are_sorted_and_repeated_ones_dropped(tmp_path, caplog):
    write_run(tmp_path, (103, 101, 105, 102, 105, 104))
    with caplog.at_level(logging.INFO, "wavemake"):
        result = correct_run(tmp_path)
    assert_own_ids(result)
    assert result["train"].values[::5].tolist() == [101, 102, 103, 104]
    assert result.attrs["dropped_frames"] == {"repeated": 10}
    assert "dropped 10 module frames: repeated" in caplog.text


@pytest.mark.parametrize(("version", "flags"), [("1.0", [1, 0, 1]), ("1.1", [0, 2, 0])])
def test_suspect_trains_are_dropped_unless_asked_for(tmp_path, version, flags):
    with h5py.File(write_run(tmp_path), "r+") as file:
        file["INDEX/flag"][:], file["METADATA/dataFormatVersion"][0] = flags, version
    result = correct_run(tmp_path)
    assert (set(result["train"].values), result.attrs["dropped_frames"]) == ({101, 103}, {"in_suspect_trains": 5})
    assert correct_run(tmp_path, run={"files": tmp_path / "run", "include_suspect_trains": True}).sizes["frame"] == 15


def test_a_zero_among_the_train_ids_shifts_nothing(tmp_path):
    with h5py.File(write_run(tmp_path, (101, 102, 103, 104)), "r+") as file:
        file["INDEX/trainId"][1] = 0
    result = correct_run(tmp_path)
    assert_own_ids(result)
    assert (set(result["train"].values), result.attrs["dropped_frames"]) == ({101, 103, 104}, {"without_train_id": 5})


def test_cells_without_constants_are_blank_flagged_and_counted(tmp_path, caplog):
    write_run(tmp_path)
    offset = OFFSET[:40].copy()
    offset[32] = np.nan
    with caplog.at_level(logging.INFO, "wavemake"):
        result = correct_run(tmp_path, offset=offset, correction={"dtype": "int16"})
    assert_own_ids(result)
    without = (result["cell"] >= 40) | (result["cell"] == 32)
    np.testing.assert_array_equal(result["frame_flags"], 8 * without)
    assert f"{int(without.sum())} have no constants" in caplog.text
    with pytest.raises(InputError, match=r"runs.r: no frame has constants"):
        correct_run(tmp_path, offset=offset[:20])


def damage_end(path):
    os.truncate(path, path.stat().st_size - 900)


def edit(key, value):
    def damage(path):
        with h5py.File(path, "r+") as file:
            file[key.format("SIM_DET_DSSC1M-1/DET/0CH0:xtdf/image")][-1] = value

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (damage_end, "cannot be read as raw frames.*truncated"),
        (edit("INDEX/{}/count", 9), "is truncated: the index .* lists more than the 15 rows"),
        (edit("INSTRUMENT/{}/trainId", 102), "the index puts row 14 in train 103, but it records 102"),
        (lambda path: write_run(path.parents[1], pulses=[0, 2, 4] * 3), "parallel-gain"),
    ],
)
def test_what_cannot_be_resolved_is_refused_naming_the_file(tmp_path, damage, message):
    damage(write_run(tmp_path))
    with pytest.raises(InputError, match=f"RAW-R0001-DSSC00-S00000.h5: .*{message}"):
        correct_run(tmp_path)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"select": {"pulses": [3]}}, "select.pulses: there is no pulse 3"),
        ({"select": {"frames": [5]}}, "select.frames: there is no frame 5"),
        ({"select": {"trains": {"start": 900}}}, "select.trains: no frame is left"),
        ({"preview_frame": 15}, "preview_frame: 15 is not among the 15"),
        ({"modules": [1]}, "no constants for module 0"),
    ],
)
def test_selections_are_checked(tmp_path, changes, message):
    write_run(tmp_path)
    with pytest.raises(InputError, match=message):
        correct_run(tmp_path, **changes)


def test_constants_in_either_order_and_an_ambiguous_shape(tmp_path):
    write_run(tmp_path)
    assert_own_ids(correct_run(tmp_path, offset=OFFSET.T))
    offset = np.random.default_rng(1).integers(0, 99, (3, 2, 4, 4)).astype(float)
    with h5py.File(tmp_path / "stack.h5", "w") as file:
        file["data"], file["cell"] = (offset[0, ::-1] + 5).astype(np.uint16), [1, 0]
    with h5py.File(tmp_path / "lpd.h5", "w") as file:
        file["SERIAL/Offset/0/data"] = offset.T
    constants = {"files": {0: tmp_path / "lpd.h5"}, "stage_gains": [1, 10, 100], "frame_shape": [4, 4]}

    def values(**extra):
        job = {"model": "lpd", "runs": {"r": tmp_path / "stack.h5"}, "constants": constants | extra}
        return run_job("detector", job, tmp_path / "lpd", device="cpu")["r/corrected"]["data"].values

    with pytest.raises(InputError, match=r"lpd.h5: Offset: .* leaves the order of its axes open; set axes"):
        values()
    assert (values(axes=["fs", "ss", "cell", "stage"]) == 5).all()
    with h5py.File(tmp_path / "lpd.h5", "r+") as file:
        file["SERIAL/Offset/0/data"].attrs["dims"] = ["fast_scan", "slow_scan", "cell", "gain"]
    assert (values() == 5).all()


def test_agipds_facility_constants_are_opt_in(tmp_path):
    def planes(*values):
        return np.multiply.outer(values, np.ones((2, *SHAPE))).T

    constants = {
        "Offset": planes(5000, 6000, 7000),
        "ThresholdsDark": planes(7000, 9000, 0, 0, 0),
        "SlopesFF": planes(2)[..., 0],
    }
    constants |= {
        "SlopesPC": planes(30, 100, 0, 1, 2, *[0] * 6),
        "BadPixelsDark": planes(0, 0, 0),
        "BadPixelsFF": planes(0)[..., 0],
    }
    constants["BadPixelsFF"][3, 0] = 128
    (tmp_path / "constants").mkdir()
    for name, values in constants.items():
        with h5py.File(tmp_path / "constants" / f"{name}.h5", "w") as file:
            file[f"SERIAL/{name}/0/data"] = values
    raw = np.zeros((1, 2, *SHAPE), np.uint16)
    raw[0, :, 0, :4] = [5010, 6010, 7010, 5010], [6000, 8000, 10000, 6000]
    zarr.open_group(tmp_path / "raw.zarr")["data"] = raw
    source = {"files": {0: tmp_path / "constants"}, "frame_shape": SHAPE}
    job = {"model": "agipd", "runs": {"r": {"files": tmp_path / "raw.zarr", "cells": [1]}}, "constants": source}
    with pytest.raises(InputError, match="unchecked against the facility"):
        run_job("detector", job, tmp_path / "out")
    source["use_unchecked_formulas"] = True
    data = run_job("detector", job, tmp_path / "out", device="cpu")["r/corrected"]["data"].values
    np.testing.assert_allclose(data[0, 0, 0, :4], [5, (300 + 100 - 60) / 2, 300 * 4.48 / 2, np.nan], rtol=1e-6)


def test_a_run_under_other_conditions_is_refused(tmp_path):
    from extra_data.tests.mockdata import write_file
    from extra_data.tests.mockdata.agipd import AGIPDMDL
    from extra_data.tests.mockdata.detectors import AGIPDModule

    for name in "dark", "run":
        (tmp_path / name).mkdir()
        write_file(
            tmp_path / name / "RAW-R0001-AGIPD00-S00000.h5",
            [AGIPDModule("SPB_DET_AGIPD1M-1/DET/0CH0", 1)],
            2,
            format_version="1.0",
        )
        write_file(
            tmp_path / name / "RAW-R0001-DA01-S00000.h5",
            [AGIPDMDL("SPB_IRU_AGIPD1M1/MDL/FPGA_COMP")],
            2,
            format_version="1.0",
        )
        with h5py.File(tmp_path / name / "RAW-R0001-AGIPD00-S00000.h5", "r+") as file:
            file["INSTRUMENT/SPB_DET_AGIPD1M-1/DET/0CH0:xtdf/image/data"][:] = 5000
    with h5py.File(tmp_path / "run" / "RAW-R0001-DA01-S00000.h5", "r+") as file:
        file["RUN/SPB_IRU_AGIPD1M1/MDL/FPGA_COMP/integrationTime/value"][:] = 20
    job = {
        "model": "agipd",
        "runs": {"r": tmp_path / "run"},
        "constants": {"darks": [tmp_path / "dark"], "limits": {"zero_noise_is_bad": False}},
        "correction": {"fixed_stage": 0},
    }
    with pytest.raises(InputError, match=r"runs.r: its integration_time is 20, but the constants were measured at 15"):
        run_job("detector", job, tmp_path / "out")
    stores = run_job("detector", job | {"ignore_conditions": ["integration_time"]}, tmp_path / "out", device="cpu")
    assert stores["constants"].attrs["conditions"]["rate_MHz"] == 4.5


@pytest.mark.parametrize(
    "storage",
    [
        "bare",
        "latest",
        "contiguous",
        "two frames",
        "gzip",
        "checksum",
        "big-endian",
        "userblock",
        "linked",
        "unwritten",
    ],
)
def test_frames_are_the_same_however_hdf5_stores_them(tmp_path, storage):
    words = np.random.default_rng(0).integers(0, 2**16, (9, 1, *SHAPE), np.uint16)
    of_file = {"userblock": {"userblock_size": 512}, "latest": {"libver": "latest"}}.get(storage, {})
    of_dataset = {
        "contiguous": {"chunks": None},
        "two frames": {"chunks": (2, 1, *SHAPE)},
        "gzip": {"compression": "gzip"},
        "checksum": {"fletcher32": True},
        "big-endian": {"dtype": ">u2"},
    }.get(storage, {})
    with h5py.File(path := tmp_path / "a.h5", "w", **of_file) as file:
        data = file.create_dataset("data", words.shape, **{"dtype": "u2", "chunks": (1, 1, *SHAPE)} | of_dataset)
        words[3] *= storage != "unwritten"
        for row in 8, 2, 3, 0, 1, 7, 6, 5, 4:
            if words[row].any():
                data[row] = words[row]
    if storage == "linked":
        with h5py.File(path := tmp_path / "b.h5", "w") as file:
            file["data"] = h5py.ExternalLink("a.h5", "data")
    assert (frame_offsets(path, "data") is not None) == (storage in ("bare", "latest"))
    rows, positions, out = np.array([2, 3, 4, 8, 0]), np.array([0, 1, 2, 5, 3]), np.ones((6, 1, *SHAPE), np.uint16)
    with closing(RowReader()) as reader:
        reader.read(Place(path, "hdf5", "data"), rows, out, positions)
    np.testing.assert_array_equal(out[positions], words[rows])


def test_extra_datas_own_dssc_run_is_read(tmp_path):
    from extra_data.tests.make_examples import make_scs_run

    make_scs_run(str(tmp_path))
    select = {"modules": [3], "trains": {"stop": 10002}, "pulses": [0, 5]}
    result = run_job(
        "detector", {"model": "dssc", "runs": {"r": tmp_path}, "select": select}, tmp_path / "out", device="cpu"
    )["r/corrected"]
    assert list(zip(result["train"].values, result["cell"].values[:, 0], strict=True)) == [
        (t, c) for t in (10000, 10001) for c in (0, 5)
    ]


def test_bare_jungfrau_frames_with_headers_and_split_seams(tmp_path, public):
    raw = np.random.default_rng(0).integers(1000, 2000, (3, 512, 1024)).astype("<u2")
    (tmp_path / "a.raw").write_bytes(b"".join(bytes(112) + frame.tobytes() for frame in raw))
    np.savez(
        tmp_path / "c.npz", Offset10Hz=np.full((3, 1, 512, 1024), 1000), RelativeGain10Hz=np.full((3, 1, 512, 1024), 40)
    )
    run = {"files": tmp_path / "a.raw", "cells": [15]}
    job = {"model": "jungfrau", "runs": {"r": run}, "constants": {"files": {0: tmp_path / "c.npz"}}}
    with pytest.raises(InputError, match=r"a.raw: is truncated, or its frames have a header"):
        run_job("detector", job, tmp_path / "out")
    run["header_bytes"] = 112
    with pytest.raises(InputError, match="one_cell_serves_all"):
        run_job("detector", job, tmp_path / "out")
    job |= {
        "correction": {"one_cell_serves_all": True, "seams": "split"},
        "geometry": {"file": public / "detector" / "jf4m_vds.geom"},
    }
    stores = run_job("detector", job, tmp_path / "out", device="cpu")
    data = stores["r/corrected"]["data"]
    assert (data.shape, data.attrs["units"]) == ((3, 1, 514, 1030), "keV")
    np.testing.assert_allclose(
        data.values.sum(axis=(1, 2, 3), dtype=float), (raw - 1000).sum(axis=(1, 2)) / 40, rtol=1e-6
    )
    assert stores["r/assembled"]["panel_shape"][:8].prod("slow_fast").sum() == 514 * 1030


def test_hits_alone_can_be_kept_and_exported(tmp_path, device):
    write_run(tmp_path, module=0), write_run(tmp_path, module=2)
    panels = [{"origin_mm": [-1, 2 - n, -100], "shape": SHAPE, "pixel_mm": 0.2} for n in range(3)]
    settings = {
        "geometry": {"panels": panels},
        "photon_energy_eV": 9000,
        "units_per_photon": 9,
        "correction": {"lit_threshold": 812},
    }
    result = correct_run(tmp_path, (0, 2), device=device, hits={"min_lit": 31, "keep_only": True}, **settings)
    assert_own_ids(result)
    assert list(zip(result["train"].values, result["pulse"].values, strict=True))[:3] == [(102, 6), (102, 8), (103, 0)]
    assert result.attrs["dropped_frames"] == {"not_hits": 16}
    out = tmp_path / "out" / "r"
    assert zarr.open_array(out / "scores.zarr" / "score")[:].tolist() == [0] * 8 + [32] * 2 + [64] * 5
    export("detector-cxi", out / "assembled.zarr", [out / "a.cxi", out / "a.geom"])
    export("detector-nxmx", out / "assembled.zarr", [out / "a.nxs"])
    export("frames-last", out / "corrected.zarr", [out / "a.h5"])
    with h5py.File(out / "a.cxi") as cxi, h5py.File(out / "a.nxs") as nxmx, h5py.File(out / "a.h5") as last:
        np.testing.assert_array_equal(cxi["entry_1/data_1/data"][:, ::2], result["data"])
        assert cxi["entry_1/data_1/mask"][0, :, 0, 0].tolist() == [0, 0xFFFFFFFF, 0]
        assert cxi["entry_1/experiment_identifier"][0] == b"102:6"
        assert nxmx["entry/data/data"][0, 4, 0] < nxmx["entry/instrument/detector/underload_value"][()]
        np.testing.assert_array_equal(last["module02/data"], result["data"][:, 1].values.T)
    assert [panel.placement[0] for panel in read_geom(out / "a.geom").panels] == [0, 1, 2]

    none = correct_run(tmp_path, (0, 2), device=device, hits={"min_lit": 64, "keep_only": True}, **settings)
    assert none.sizes["frame"] == 0
    plot([out / f"{name}.zarr" for name in ("corrected", "scores", "assembled")], out / "a.png")


def test_exports_mark_a_blank_pixel_even_if_its_flag_is_kept(tmp_path):
    write_run(tmp_path)
    offset = OFFSET.copy()
    offset[:, 1, 2] = np.nan
    settings = {
        "geometry": {"panels": [{"origin_mm": [-1, 2, -100], "shape": SHAPE, "pixel_mm": 0.2}]},
        "photon_energy_eV": 9000,
        "units_per_photon": 9,
        "correction": {"keep_flags": ["NO_DARK_DATA"]},
    }
    result = correct_run(tmp_path, offset=offset, store_mask=True, **settings)
    export("detector-nxmx", tmp_path / "out/r/assembled.zarr", [tmp_path / "a.nxs"])
    with h5py.File(tmp_path / "a.nxs") as nxmx:
        distrusted = nxmx["entry/data/data"][:] < nxmx["entry/instrument/detector/underload_value"][()]
    assert distrusted[:, 1, 2].all()
    np.testing.assert_array_equal(distrusted, np.isnan(result["data"][:, 0]))
    export("detector-cxi", tmp_path / "out/r/assembled.zarr", [tmp_path / "a.cxi", tmp_path / "a.geom"])
    with h5py.File(tmp_path / "a.cxi") as cxi:
        np.testing.assert_array_equal(cxi["entry_1/data_1/mask"][:, 0] != 0, distrusted)


def test_a_geoms_bad_regions_are_left_out_of_scores_pictures_and_exports(tmp_path, device):
    write_run(tmp_path, module=0), write_run(tmp_path, module=1)
    lines = ["clen = 0.1", "res = 5000", "fs = x", "ss = y", "min_fs = 0", "max_fs = 7", "min_ss = 0", "max_ss = 3"]
    lines += [f"p{n}/{key}" for n in (0, 1) for key in (f"dim1 = {n}", "corner_x = -4", f"corner_y = {1 - 6 * n}")]
    lines += [f"badstop/{key}" for key in ("min_x = -4", "max_x = -2", "min_y = -2", "max_y = 2")]
    lines += [f"bad_row/{key}" for key in ("min_fs = 5", "max_fs = 6", "min_ss = 2", "max_ss = 2", "panel = p1")]
    (tmp_path / "a.geom").write_text("\n".join(lines))
    settings = {"geometry": {"file": tmp_path / "a.geom"}, "photon_energy_eV": 9000, "units_per_photon": 9}
    scored = {"correction": {"lit_threshold": 1}, "hits": {"min_lit": 60}}
    result = correct_run(tmp_path, (0, 1), device=device, **settings, **scored)
    expected = np.zeros((2, *SHAPE), bool)
    expected[0, 0, :2] = expected[1, 3, :2] = expected[1, 2, 5:7] = True
    assert_own_ids(result)
    assert (result["lit_pixels"] == [30, 28]).all()
    assert not result["is_hit"].any()
    out = tmp_path / "out" / "r"
    assert np.isfinite(zarr.open_array(out / "assembled.zarr/mean")[:]).sum() == (~expected).sum()
    export("detector-cxi", out / "assembled.zarr", [out / "a.cxi", out / "a.geom"])
    export("detector-nxmx", out / "assembled.zarr", [out / "a.nxs"])
    with h5py.File(out / "a.cxi") as cxi, h5py.File(out / "a.nxs") as nxmx:
        np.testing.assert_array_equal(cxi["entry_1/data_1/mask"][-1] != 0, expected)
        np.testing.assert_array_equal(nxmx["entry/instrument/detector/pixel_mask"], expected.reshape(8, 8))

    for fault, message in (
        ("panel = p7", "line 23: bad_row is on panel 'p7'"),
        ("max_ss = top", "line 23: expected a n"),
    ):
        (tmp_path / "a.geom").write_text("\n".join([*lines[:-1], f"bad_row/{fault}"]))
        with pytest.raises(InputError, match=message):
            correct_run(tmp_path, (0, 1), **settings)


def test_a_geoms_mask_file_is_applied_and_watched(tmp_path):
    write_run(tmp_path)
    lines = ["clen = 0.1", "res = 5000", "mask_file = mask.h5", "mask = /good", "mask_good = 1", "fs = x", "ss = y"]
    lines += ["min_fs = 0", "max_fs = 7", "min_ss = 0", "max_ss = 3", "p/corner_x = 1", "p/corner_y = 1"]
    (tmp_path / "a.geom").write_text("\n".join(lines))
    settings = {"geometry": {"file": tmp_path / "a.geom"}, "correction": {"lit_threshold": 1}}
    with pytest.raises(InputError, match=r"geometry.file: .*a.geom: line 3: the mask file .*mask.h5 does not exist"):
        correct_run(tmp_path, **settings)
    marks = set()
    for masked in 3, 11:
        with h5py.File(tmp_path / "mask.h5", "w") as file:
            file["good"] = np.arange(32).reshape(SHAPE) >= masked
        result = correct_run(tmp_path, **settings)
        assert (result["score"] == 32 - masked).all()
        assembled = zarr.open_group(tmp_path / "out/r/assembled.zarr")
        assert np.isfinite(assembled["mean"][:]).sum() == 32 - masked
        marks |= {store.attrs["inputs"]["geometry.mask.0"] for store in (result, assembled)}
    assert len(marks) == 2


def test_an_expts_masked_rectangles_are_left_out_of_scores(tmp_path):
    write_run(tmp_path)
    panel = {"fast_axis": [1, 0, 0], "slow_axis": [0, -1, 0], "origin": [0, 0, -90], "pixel_size": [0.2, 0.2]}
    panel |= {"image_size": SHAPE[::-1], "mask": [[1, 0, 4, 2]]}
    (tmp_path / "a.expt").write_text(json.dumps({"experiment": [{"detector": 0}], "detector": [{"panels": [panel]}]}))
    result = correct_run(tmp_path, geometry={"file": tmp_path / "a.expt"}, correction={"lit_threshold": 1})
    assert (result["score"] == 32 - 6).all()


@pytest.mark.parametrize(
    ("region", "threshold", "is_input"), [("bad/min_x = 0", 1, True), ("bad/min_x = 0", None, False), ("", 1, False)]
)
def test_a_new_geometry_corrects_again_only_for_the_scores(tmp_path, region, threshold, is_input):
    (tmp_path / "a.geom").write_text(f"clen = 0.1\n{region}")
    job = {"model": "dssc", "runs": {"r": "run"}, "geometry": {"file": tmp_path / "a.geom"}}
    task = DetectorJob.parse(job | {"correction": {"lit_threshold": threshold}}).steps(tmp_path)["r/corrected"]
    assert (tmp_path / "a.geom" in task.input_paths().values()) == is_input


def test_a_masked_chip_stays_masked_where_seams_spread_it():
    chips = [Panel((0, 0, -90), (1, 0, 0), (0, 1, 0), (256, 256), placement=(0, 0, 256 * n)) for n in range(2)]
    mask = np.ones((2, 256, 256), bool)
    mask[1, 10, 0] = False
    spread = spread_geometry(Detector(chips, mask=mask))
    assert np.argwhere(~spread.selected[1]).tolist() == [[10, 0], [10, 1]]  # a double pixel


@pytest.fixture
def beamline(tmp_path, model):
    """Two modules with a beam bright enough for every gain stage, and for saturation."""
    (height, width), brightness = MODELS[model].frame_shape, {"dssc": 1e-3}.get(model, 1)
    panels = [
        {"origin_mm": [-width / 10, height / 5 * n, -90], "shape": [height, width], "pixel_mm": 0.2} for n in (0, 1)
    ]
    crystal = {
        "structure": {"cell": [60, 70, 80, 90, 90, 90]},
        "default_F": 100,
        "cells": 8,
        "spot_scale": 3e5 * brightness**0.5,
    }
    shots = {
        "detector": {"panels": panels[: 1 if model == "jungfrau" else 2]},
        "beam": {"spectrum": {"energy_eV": 9000}, "fluence_per_m2": 1e24},
        "crystals": {"a": crystal},
        "background": {"water": {"volume_um3": 0.02}},
        "noise": {},
        "shots": 4,
        "hit_rate": 0.5,
        "seed": 2,
        "oversample": 1,
    }
    run_job("diffraction", shots, tmp_path / "shots", device="cpu")
    simulation = {"photons": tmp_path / "shots" / "image.zarr", "frames_per_train": 2, "dark_trains": 16}
    return {"model": model, "simulation": simulation, "correction": {"lit_threshold": 20}, "hits": {"min_lit": 10}}


@pytest.mark.parametrize("model", MODELS)
def test_the_beamline_returns_its_photons(tmp_path, beamline, model, device):
    quiet = beamline | {
        "simulation": beamline["simulation"] | {"noise_adu": 0, "dark_trains": 2, "bad_fraction": 0},
        "store_mask": True,
    }
    stores = run_job("detector", quiet, tmp_path / "quiet", device=device)
    result, true = stores["shots/corrected"], zarr.open_array(tmp_path / "shots" / "image.zarr" / "image")[:]
    detector = SimulatedDetector(MODELS[model], Simulation(**beamline["simulation"]), 0)
    stage, saturated = detector.stage_for(true), result["mask"].values == 1 << 12
    assert set(np.unique(stage[~saturated])) == set(range(MODELS[model].stages))
    assert saturated.any() and true[saturated].min() > 0.7 * true[~saturated].max()  # gains and offsets vary
    np.testing.assert_array_equal(np.isnan(result["data"]), saturated)
    adu, error = 0.91 * np.abs(detector.adu_per_photon)[stage[~saturated]], (result["data"].values - true)[~saturated]
    # Half an ADU, and float32's own step; so rounding is exact wherever a photon exceeds 1 ADU.
    assert np.all(np.abs(error) <= 0.5 / adu + 2.0**-22 * true[~saturated])
    assert (result["cell"].values[:, 0] != np.arange(4) % 2).all()

    stores = run_job("detector", beamline, tmp_path / "noisy", device=device)
    recovery = stores["shots/recovery"].load()
    np.testing.assert_array_equal(recovery["found_hit"], recovery["true_hit"])
    assert 0 < recovery["true_hit"].sum() < 4
    assert np.all(
        np.abs(recovery["residual_rms"] / recovery["injected_rms"] - 1) < 0.02 + 3 / np.sqrt(recovery["stage_pixels"])
    )
    flagged = stores["constants"]["bad"].values[0, 0, 0] != 0
    assert flagged[detector.defects != Defect.NONE].all()
    assert flagged[detector.defects == Defect.NONE].mean() < 1e-3

    export("euxfel", tmp_path / "noisy" / "raw" / "shots.zarr", [tmp_path / "euxfel"])
    run = RunDirectory(tmp_path / "euxfel")
    assert (len(run.train_ids), len(run.instrument_sources)) == (2, result.sizes["module"])
    constants = tmp_path / "noisy" / "constants.zarr"
    options = {"saturation_adu": detector.electronics.saturation, "lit_threshold": 20}
    again = run_task(
        CorrectRun(model=model, run=tmp_path / "euxfel", constants=constants, correction=options),
        tmp_path / "again.zarr",
        device=device,
    )
    np.testing.assert_array_equal(zarr.open_array(again / "data")[:], stores["shots/corrected"]["data"])


@pytest.mark.parametrize("model", ["agipd", "jungfrau"])
def test_darks_out_of_order_and_gains_upside_down_are_refused(tmp_path, beamline, model):
    simulation = beamline["simulation"] | {"dark_trains": 4}
    darks = [
        run_task(Digitise(model=model, simulation=simulation, dark_stage=stage), tmp_path / f"{stage}.zarr")
        for stage in range(3)
    ]
    for wrong in darks[::-1], darks[:1] * 3:
        with pytest.raises(InputError, match=r"constants.darks: \d+% of the constants are flagged.*highest gain first"):
            run_job("detector", {"model": model, "constants": {"darks": wrong}}, tmp_path / "out")
    with pytest.raises(InputError, match=r"stage_gains: they multiply"):
        run_job("detector", {"model": model, "constants": {"darks": darks, "stage_gains": [41, -1.4, -0.11]}}, tmp_path)


def test_real_jungfrau_frames_give_their_authors_values_through_snakemake(tmp_path, public):
    """The gains were derived from those values, so this checks decoding and pedestals."""
    crop = np.load(public / "detector" / "jungfrau_module_crop.npz")
    with h5py.File(tmp_path / "crop.h5", "w") as file:
        file["data"] = crop["raw"]
    np.savez(tmp_path / "c.npz", Offset=crop["pedestal"][:, None], RelativeGain=crop["adu_per_photon_derived"][:, None])
    constants = {"files": {0: "c.npz"}, "frame_shape": [64, 256], "units": "photons"}
    job = {"model": "jungfrau", "runs": {"crop": {"files": "crop.h5", "cells": [0]}}, "constants": constants}
    (tmp_path / "config.json").write_text(json.dumps({"detector": {"real": job}}))
    command = ["-m", "snakemake", "-s", share_path("workflows/detector.smk"), "--configfile", "config.json", "-c2"]
    subprocess.run([sys.executable, *command], cwd=tmp_path, check=True)
    data = zarr.open_array(tmp_path / "results/detector/real/crop/corrected.zarr/data")[:, 0]
    measurable = np.abs(crop["converted"]) > 0.001
    assert np.count_nonzero(crop["raw"][measurable] >> 14) > 900
    np.testing.assert_allclose(data[measurable], crop["converted"][measurable], rtol=1e-6)


def test_a_whole_real_jungfrau_frame_is_read(tmp_path, public):
    crop = np.load(public / "detector" / "jungfrau_module_crop.npz")
    np.savez(tmp_path / "c.npz", Offset=np.zeros((3, 1, 512, 1024)))
    run = {"files": public / "detector" / "jungfrau_mod5_raw0.bin", "cells": [0]}
    job = {
        "model": "jungfrau",
        "runs": {"r": run},
        "constants": {"files": {0: tmp_path / "c.npz"}, "stage_gains": [1, 1, 1]},
    }
    data = run_job("detector", job, tmp_path / "out", device="cpu")["r/corrected"]["data"].values
    np.testing.assert_array_equal(data[0, 0, 200:264, 176:432], crop["raw"][0] & 0x3FFF)
