"""Properties of the correction of arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wavemake import InputError
from wavemake.core.device import array_module, host_buffer, to_host
from wavemake.detector import Constants, Corrector, Flag, calibrate, correct

SEEDS = st.integers(0, 2**32)


def as_values(values, device, **options):
    """Corrects raw zeros with offsets that leave exactly these (frame, ss, fs) values."""
    values = np.asarray(values, np.float32)
    return correct("dssc", np.zeros(values.shape, np.uint16), np.arange(len(values)), -values, device=device, **options)


@given(seed=SEEDS)
def test_kept_frames_get_their_own_cells_offsets_and_previews_skip_nan(seed, device):
    random = np.random.default_rng(seed)
    frames, shape = random.integers(2, 70), tuple(random.integers(1, 40, 2))
    raw = random.integers(4990, 5010, (frames, *shape)).astype(np.uint16)
    offset = np.where(random.random((9, *shape)) < 0.05, np.nan, random.normal(0, 1, (9, *shape))).astype(np.float32)
    offset[:, 0, 0], cells = 1, random.integers(0, 12, frames)
    keep = random.permutation(frames)[: random.integers(1, frames + 1)]
    cells[keep[0]] = 0
    result = correct(
        "dssc", raw, cells, offset, keep=keep, preview_frame=len(keep) - 1, lit_threshold=5000, device=device
    )

    expected = raw[keep] - np.concatenate([offset, np.full((3, *shape), np.nan, np.float32)])[cells[keep]]
    np.testing.assert_array_equal(result["data"], expected)
    np.testing.assert_array_equal(result["frame_flags"] == Flag.NO_DARK_DATA, cells[keep] >= 9)
    np.testing.assert_array_equal(result["blank_pixels"], np.isnan(expected).sum(axis=(1, 2)))
    np.testing.assert_array_equal(result["lit_pixels"], (expected > 5000).sum(axis=(1, 2)))
    brightest = np.nansum(expected, axis=(1, 2), dtype=float).argmax()
    for step, stack in ("raw", raw[keep]), ("corrected", expected):
        valid = np.ma.masked_invalid(stack.astype(float))
        images = {
            "frame": valid[-1],
            "brightest": valid[brightest],
            "mean": valid.mean(0),
            "sum": valid.sum(0),
            "std": valid.std(0),
        }
        for name, image in images.items():
            np.testing.assert_allclose(result[f"{step}_{name}"], image.filled(np.nan), rtol=1e-6, atol=1e-9)


def test_float16_rounds_like_numpy_and_saturates(device):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    values = np.concatenate(
        [halves[1:], ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), [7e4, 1e30]], dtype=np.float32
    )
    result = as_values([[values, -values]], device, dtype="float16")
    assert (
        result["data"].values.tobytes()
        == np.array([[values, -values]]).clip(-65504, 65504).astype(np.float16).tobytes()
    )
    assert result["clipped_values"] == 4


@pytest.mark.parametrize(
    ("options", "expected", "clipped"),
    [
        ({"dtype": "uint16"}, [0, 0, 2, 2, 65534, 65534, 0, 65535], 4),
        ({"dtype": "int16"}, [-3, 0, 2, 2, 32767, 32767, -32767, -32768], 3),
        ({"dtype": "int32", "fill": -1}, [-3, 0, 2, 2, 65535, 2**31 - 128, -(2**31) + 128, -1], 2),
    ],
)
def test_integers_round_to_even_saturate_and_keep_their_fill_apart(options, expected, clipped, device):
    result = as_values([[[-2.6, 0.5, 1.5, 2.5, 65535, 1e20, -1e20, np.nan]]], device, **options)
    assert (result["data"].values.ravel().tolist(), result["clipped_values"]) == (expected, clipped)


def test_zero_can_mean_256_and_no_offsets_only_cast(device):
    raw = np.array([[[0, 1, 255, 7]]], np.uint16)
    result = correct("dssc", raw, [3], zero_is_256=True, device=device)
    assert result["data"].values.ravel().tolist() == [256, 1, 255, 7]
    np.testing.assert_array_equal(result["raw_frame"], raw[0])


def agipd_constants(shape, **extra):
    ones = np.ones((1, *shape), np.float32)
    return Constants(
        np.multiply.outer([5000, 6000, 7000], ones), [1, 30, 150], np.multiply.outer([7000, 9000], ones), **extra
    )


def test_agipd_options(device):
    raw = np.array([[[[5100, 6500, 7500, 6900, 5500, 0]], [[6000, 8000, 10000, 10000, 10000, 6000]]]], np.uint16)

    def values(constants=None, **options):
        return correct("agipd", raw, [0], constants or agipd_constants((1, 6)), device=device, **options)[
            "data"
        ].values.ravel()

    np.testing.assert_array_equal(values(), [100, 15000, 75000, -15000, -225000, np.nan])
    np.testing.assert_array_equal(values(demote_below_adu=1000), [100, 15000, 75000, 27000, 500, np.nan])
    np.testing.assert_array_equal(values(fixed_stage=1)[:3], [-27000, 15000, 45000])
    biased = agipd_constants((1, 6), bias=np.full((1, 1, 6), 60, np.float32))
    np.testing.assert_array_equal(values(biased)[:3], [100, 15060, 75000])
    np.testing.assert_array_equal(values(biased, fixed_stage=1)[1], 15060)


@pytest.mark.parametrize("method", ["median", "mean"])
def test_common_mode_finds_each_chips_shift_under_photons_and_spares_other_stages(method, device):
    random, shifts = np.random.default_rng(0), np.array([[-20, 5], [12, 0]])
    photons = 70 * (random.random((128, 128)) < 0.05)
    signal = 5000 + np.kron(shifts, np.ones((64, 64))) + photons + random.normal(0, 5, photons.shape).round()
    raw = np.array([[signal, np.full(signal.shape, 6000)]], np.uint16)
    raw[0, :, 0, 0] = 6100, 8000
    result = correct("agipd", raw, [0], agipd_constants((128, 128)), common_mode={"method": method}, device=device)[
        "data"
    ].values[0]
    assert result[0, 0] == 3000
    result[0, 0] = photons[0, 0]
    np.testing.assert_allclose(
        (result - photons).reshape(2, 64, 2, 64).mean(axis=(1, 3)), 0, atol=1.2 if method == "median" else 0.3
    )


def test_kept_flags_are_recorded_but_do_not_blank(device):
    bad = np.array([[[0, Flag.NOISY_ADC, Flag.USER2, Flag.USER2 | Flag.NOISY_ADC]]], np.uint32)
    constants = Constants(np.ones(bad.shape), bad=bad)
    result = correct(
        "dssc",
        np.full(bad.shape, 9, np.uint16),
        [0],
        constants,
        keep_flags=["noisy_adc"],
        with_mask=True,
        device=device,
    )
    np.testing.assert_array_equal(result["data"].values.ravel(), [8, 8, np.nan, np.nan])
    np.testing.assert_array_equal(result["mask"], bad)


def test_darks_flag_what_is_wrong_with_each_pixel(device):
    random = np.random.default_rng(0)
    signal, level = (
        random.normal(5000, 20, (3, 1, 16, 16)) + random.normal(0, 8, (3, 200, 16, 16)),
        random.normal(0, 40, (3, 200, 16, 16)),
    )
    level += np.array([6000, 8000, 10000])[:, None, None, None]
    signal[0, :, 0, 0] += 500
    signal[0, :, 0, 1] += random.normal(0, 80, 200)
    signal[0, :, 0, 2] = 5000
    signal[0, :, 0, 3] = 0
    level[1, :, 0, 4] -= 1950
    darks = [
        (np.stack(pair, axis=1).round().astype(np.uint16), np.ones(200, int))
        for pair in zip(signal, level, strict=True)
    ]
    constants = calibrate("agipd", darks, device=device).isel(stage=0)
    assert (constants["bad"][0] & Flag.NO_DARK_DATA).all()
    assert constants["bad"].values[1, 0, :5].tolist() == [1, 2, 2 | 1 << 14, 8 | 1 << 13, 1 << 13]
    assert np.count_nonzero(constants["bad"][1]) == 5


def test_calibrated_constants_take_the_pedestal_away(device):
    random, cells = np.random.default_rng(0), np.arange(400) % 2
    pedestal = random.integers(50, 60, (2, 4, 8))
    dark = (pedestal[cells] + np.resize([1, 1, -1, -1], 400)[:, None, None]).astype(np.uint16)
    constants = Constants.from_xarray(calibrate("dssc", [(dark, cells)], device=device))
    assert (correct("dssc", (pedestal + 7).astype(np.uint16), [0, 1], constants, device=device)["data"] == 7).all()


def test_large_stacks_move_between_host_and_device(device):
    random = np.random.default_rng(0)
    raw, offset = (
        host_buffer((90, 128, 512), np.uint16, device),
        random.normal(55, 8, (30, 128, 512)).astype(np.float32),
    )
    raw[:], cells, keep = random.integers(0, 512, raw.shape), random.integers(0, 30, 90), np.arange(3, 90, 2)
    corrector, expected = Corrector("dssc", offset, device=device), (raw - offset[cells])[keep]
    outputs = (
        host_buffer(expected.shape, np.float32, device),
        np.empty_like(expected),
        array_module(device).empty(expected.shape, np.float32),
    )
    for out, source, previews in zip(outputs, (raw, raw.copy(), raw), ((), ["raw"], ()), strict=True):
        assert corrector.correct(source, cells, keep=keep, out=out, previews=previews).data is out
        np.testing.assert_array_equal(to_host(out), expected)


@pytest.mark.parametrize(
    ("model", "shape", "options"), [("dssc", (131, 67), {}), ("jungfrau", (514, 1030), {"seams": "split"})]
)
def test_unscored_pixels_change_only_the_count_of_lit_ones(model, shape, options, device):
    random, frame = np.random.default_rng(0), (512, 1024) if options else shape
    raw, unscored = random.integers(0, 200, (3, *frame), np.uint16), random.random(shape) < 0.3
    constants = Constants(np.zeros((3, 1, *frame)), [1, 1, 1]) if options else None
    whole, part = (
        correct(model, raw, [0, 0, 0], constants, lit_threshold=99, unscored=mask, device=device, **options)
        for mask in (None, unscored)
    )
    np.testing.assert_array_equal(part["lit_pixels"], ((whole["data"].values > 99) & ~unscored).sum(axis=(1, 2)))
    assert part.drop_vars("lit_pixels").identical(whole.drop_vars("lit_pixels"))


RAW, OFFSET = np.ones((3, 2, 4), np.uint16), np.zeros((2, 2, 4))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("dssc", RAW, [5, 6, 7], OFFSET), {}, "no frame has constants"),
        (("dssc", RAW, [0, 1], OFFSET), {}, "cell_id: expected 3 integers"),
        (("dssc", RAW, [0, 1, 0], OFFSET), {"keep": [0, 3]}, "keep: expected frame indices from 0 to 2"),
        (("dssc", RAW, [0, 1, 0], OFFSET), {"keep": [-1]}, "keep: expected frame indices"),
        (("dssc", RAW, [0, 1, 0], OFFSET), {"keep": [2], "preview_frame": 1}, "not among the 1 kept frames"),
        (("dssc", RAW, [0, 1, 0], OFFSET.T), {}, "the constants are for"),
        (("dssc", RAW * 1.0, [0, 1, 0], OFFSET), {}, "raw: expected uint16"),
        (("dssc", RAW, [0, 1, 0], OFFSET), {"dtype": "uint8", "fill": -1}, "fill: -1 is not a value"),
        (("dssc", RAW, [0, 1, 0], OFFSET), {"seams": "split"}, "seams: is for jungfrau"),
        (("lpd", RAW, [0, 1, 0], Constants(np.zeros((3, 2, 2, 4)))), {}, "gain: is required"),
        (("dssc", RAW, [0, 1, 0]), {"unscored": [[True]]}, r"unscored: expected an array of shape \(2, 4\)"),
        (("dscc", RAW, [0, 1, 0]), {}, "did you mean 'dssc'"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(InputError, match=message):
        correct(*arguments, **options, device="cpu")
