"""Against calng's early DSSC kernel."""

import numpy as np
import pytest

import cases
from wavemake.detector import correct_dssc

DSSC = cases.names("detector", "dssc_*.npz")


def assert_close(actual, expected, tolerance):
    assert np.all(np.abs(actual - expected) <= tolerance * np.maximum(1, np.abs(expected)))


@pytest.mark.parametrize("name", DSSC)
@pytest.mark.parametrize(("dtype", "key"), [("float32", "corrected"), ("float16", "corrected_f16")])
def test_dssc_is_bit_exact_and_blank_without_constants(name, dtype, key, device):
    case = cases.arrays("detector", name)
    result = correct_dssc(case["raw"], case["cell_id"], case["offset"], keep=case["keep"], dtype=dtype, device=device)
    known = case["has_constants"]
    assert result["data"].values[known].tobytes() == case[key][known].tobytes()
    assert np.isnan(result["data"].values[~known]).all()
    np.testing.assert_array_equal(result["frame_flags"], np.where(known, 0, 8))


@pytest.mark.parametrize("name", DSSC)
def test_dssc_previews(name, device):
    case = cases.arrays("detector", name)
    # The peer passes raw values on where a cell has no constants, as offsets of 0 do.
    offset = np.pad(case["offset"], [(0, int(case["cell_id"].max()) + 1), (0, 0), (0, 0)])
    result = correct_dssc(case["raw"], case["cell_id"], offset, keep=case["keep"], preview_frame=2, device=device)
    np.testing.assert_array_equal(result["data"], case["corrected"])
    assert_close(result["frame_sum"].values, case["frame_sums"], 1e-5)
    brightest = case["frame_sums"].argmax()
    assert result["brightest_frame"] == brightest
    for stage, frames in ("raw", case["raw"][case["keep"], 0]), ("corrected", case["corrected"]):
        np.testing.assert_array_equal(result[f"{stage}_brightest"], frames[brightest])
        for ours, theirs in ("frame", "slice2"), ("mean", "mean"), ("sum", "sum"), ("std", "std"):
            assert_close(result[f"{stage}_{ours}"].values, case[f"{stage}_{theirs}"], 1e-5)
