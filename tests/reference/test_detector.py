"""Against calng, Cheetah, agipd-toolbox, aare, jungfrau_utils, psana, EXtra-foam and Hummingbird."""

import numpy as np
import pytest

import cases
from wavemake.detector import Constants, Flag, calibrate, correct

DSSC = cases.names("detector", "dssc_*.npz")


def assert_close(actual, expected, tolerance):
    assert np.all(np.abs(actual - expected) <= tolerance * np.maximum(1, np.abs(expected)))


@pytest.mark.parametrize("name", DSSC)
@pytest.mark.parametrize(("dtype", "key"), [("float32", "corrected"), ("float16", "corrected_f16")])
def test_dssc_is_bit_exact_and_blank_without_constants(name, dtype, key, device):
    case = cases.arrays("detector", name)
    result = correct(
        "dssc", case["raw"], case["cell_id"], case["offset"], keep=case["keep"], dtype=dtype, device=device
    )
    known = case["has_constants"]
    assert result["data"].values[known].tobytes() == case[key][known].tobytes()
    assert np.isnan(result["data"].values[~known]).all()
    np.testing.assert_array_equal(result["frame_flags"], np.where(known, 0, 8))


@pytest.mark.parametrize("name", DSSC)
def test_dssc_previews(name, device):
    case = cases.arrays("detector", name)
    # The peer passes raw values on where a cell has no constants, as offsets of 0 do.
    offset = np.pad(case["offset"], [(0, int(case["cell_id"].max()) + 1), (0, 0), (0, 0)])
    result = correct("dssc", case["raw"], case["cell_id"], offset, keep=case["keep"], preview_frame=2, device=device)
    np.testing.assert_array_equal(result["data"], case["corrected"])
    assert_close(result["frame_sum"].values, case["frame_sums"], 1e-5)
    brightest = case["frame_sums"].argmax()
    assert result["brightest_frame"] == brightest
    for stage, frames in ("raw", case["raw"][case["keep"], 0]), ("corrected", case["corrected"]):
        np.testing.assert_array_equal(result[f"{stage}_brightest"], frames[brightest])
        for ours, theirs in ("frame", "slice2"), ("mean", "mean"), ("sum", "sum"), ("std", "std"):
            assert_close(result[f"{stage}_{ours}"].values, case[f"{stage}_{theirs}"], 1e-5)


def test_agipd(device):
    case = cases.arrays("detector", "agipd")
    constants = Constants(case["offset"], case["gain"], case["threshold"], case["bad"])
    result = correct(
        "agipd", case["raw"], case["cell_id"], constants, fill=0, with_mask=True, with_stage=True, device=device
    )
    np.testing.assert_array_equal(result["stage"], case["stage"])
    np.testing.assert_array_equal(result["mask"] != 0, case["is_bad"])
    np.testing.assert_array_equal(result["data"], case["corrected"])


def test_agipd_darks(device):
    case = cases.arrays("detector", "agipd_dark")
    _, trains, cells, *frame = case["raw"].shape
    darks = [(run.reshape(-1, *frame), np.tile(np.arange(cells), trains)) for run in case["raw"]]
    constants = calibrate("agipd", darks, device=device)
    assert_close(constants["noise"].values, case["noise"], 1e-6)
    for name, margin in ("offset", 1), ("threshold", 1.5):
        excess = constants[name].values - case[f"{name}_floor"]
        assert 0 <= excess.min() <= excess.max() < margin


def test_lpd(device):
    case = cases.arrays("detector", "lpd")
    gain = case["relative_gain"].astype(float) * case["gain_amp"] * case["flat_field"]
    constants = Constants(case["offset"], gain, bad=case["bad"])
    result = correct("lpd", case["raw"], case["cell_id"], constants, with_mask=True, with_stage=True, device=device)
    np.testing.assert_array_equal(result["stage"], case["stage"].clip(0, 3))
    np.testing.assert_array_equal(result["mask"], case["mask"])
    good = case["mask"] == 0
    np.testing.assert_array_equal(np.isnan(result["data"]), ~good)
    assert_close(result["data"].values[good], case["corrected"][good], 1e-6)


def test_jungfrau(device):
    case = cases.arrays("detector", "jungfrau")
    arguments = (
        "jungfrau",
        case["raw"],
        case["cell_id"],
        Constants(case["offset"], 1 / case["adu_per_kev"].astype(float)),
    )
    result = correct(*arguments, with_mask=True, device=device)
    saturated = case["raw"] == 0xC000
    assert saturated.any()
    flags = np.where(case["valid_code"], saturated * int(Flag.VALUE_OUT_OF_RANGE), int(Flag.WRONG_GAIN_VALUE))
    np.testing.assert_array_equal(result["mask"], flags)
    np.testing.assert_array_equal(np.isnan(result["data"]), flags != 0)

    converted = correct(*arguments, keep_flags=["VALUE_OUT_OF_RANGE"], device=device)["data"].values
    for peer in "kev_aare", "kev_jungfrau_utils":
        assert_close(converted[case["valid_code"]], case[peer][case["valid_code"]], 1e-6)
    photons = correct(*arguments, photon=case["photon_kev"].item(), dtype="int32", device=device)["data"].values
    np.testing.assert_array_equal(photons[flags == 0], case["photons_jungfrau_utils"][flags == 0].clip(0))


def test_jungfrau_darks(device):
    case = cases.arrays("detector", "jungfrau")
    dark = case["dark_raw"], np.zeros(len(case["dark_raw"]), int)
    constants = calibrate("jungfrau", [dark] * 3, device=device).isel(cell=0)
    unsampled = case["dark_offset"] == 0
    assert unsampled.any()
    np.testing.assert_array_equal(np.isnan(constants["offset"]), unsampled)
    np.testing.assert_array_equal(constants["bad"].values & Flag.NO_DARK_DATA != 0, unsampled)
    assert_close(constants["offset"].values[~unsampled], case["dark_offset"][~unsampled], 1e-7)


def correct_values(model, frames, device, bad=None, **options):
    """Raw words of 0, with offsets that leave exactly the given values."""
    stages = 1 if model == "dssc" else 3
    offset = np.broadcast_to(-frames, (stages, *frames.shape))
    constants = Constants(offset, [1] * stages, bad=None if bad is None else np.broadcast_to(bad, offset.shape))
    return correct(
        model, np.zeros(frames.shape, np.uint16), np.arange(len(frames)), constants, device=device, **options
    )


def test_jungfrau_seams(device):
    case = cases.arrays("detector", "jungfrau_seams")
    spread = {
        mode: correct_values("jungfrau", case["frame"][None], device, seams=mode, fill=0)["data"].values[0]
        for mode in ("keep", "mask", "split")
    }
    np.testing.assert_array_equal(spread["keep"], case["keep"])
    np.testing.assert_array_equal(spread["mask"], case["mask"])
    rows, columns = (np.arange(n) + 2 * (np.arange(n) // 256) - (np.arange(n) % 256 == 0) for n in (512, 1024))

    def per_pixel(image):
        return np.add.reduceat(np.add.reduceat(image.astype(float), rows.clip(0), axis=0), columns.clip(0), axis=1)

    np.testing.assert_array_equal(per_pixel(spread["split"]), case["frame"])
    assert_close(per_pixel(spread["split"]), per_pixel(case["interp"]), 1e-6)


def test_common_mode(device):
    case = cases.arrays("detector", "reduce")
    mode = {
        "block": case["block"].tolist(),
        "limit_adu": case["max_shift"].item(),
        "min_pixels": case["min_pixels"].item(),
    }
    result = correct_values("dssc", case["frames"], device, bad=~case["good"], common_mode=mode)["data"].values
    np.testing.assert_array_equal(result[:, case["good"]], case["common_mode_corrected"][:, case["good"]])


def test_photons_and_hits(device):
    case = cases.arrays("detector", "reduce")
    photons = correct_values("dssc", case["signal"], device, photon=case["adu_per_photon"].item())["data"].values
    valid = ~np.isnan(case["signal"])
    np.testing.assert_array_equal(photons[valid], case["photons"][valid])
    assert np.isnan(photons[~valid]).all()
    lit = correct_values("dssc", case["signal"], device, lit_threshold=case["lit_threshold"].item())["lit_pixels"]
    np.testing.assert_array_equal(lit, case["lit_pixels"])
    np.testing.assert_array_equal(lit > case["min_lit"], case["is_hit"])
