"""Inversion and relocation, in Python."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from benchmarks.tomography_cases import survey_of
from wavemake.core.errors import InputError
from wavemake.tomography import invert, relocate
from wavemake.tomography.basis import cell_km
from wavemake.traveltime import Picks, Points, Survey, arrival_times
from wavemake.traveltime.grid import Grid


def with_times(survey, times):
    return replace(survey, picks=survey.picks._replace(time=times))


def displaced(survey, km):
    direction = np.random.default_rng(3).normal(size=(60, 3))
    move = km * direction / np.linalg.norm(direction, axis=1, keepdims=True) / (1, 111.2, 95.8)
    return replace(survey, events=Points(survey.events.names, survey.events.positions + move))


def errors_km(result, survey):
    grid = Grid.from_attrs(result.attrs)
    found = np.stack([result[f"event_{axis}"] for axis in grid.axes], axis=1)
    return (found - survey.events.positions) / grid.steps * cell_km(grid)


def test_displaced_events_return(small, device):
    _, true, survey = small
    late = np.random.default_rng(0).normal(0, 0.5, 60)
    result = relocate(
        true, with_times(displaced(survey, 5), survey.picks.time + late[survey.picks.event]), device=device
    )
    worst = np.linalg.norm(errors_km(result, survey), axis=1).max()
    print(f"back to within {1e3 * worst:.1f} m")
    assert worst < 0.2
    assert set(result["event_flag"].values) == {"relocated"}
    np.testing.assert_allclose(result["origin_shift"], late, atol=0.02)
    np.testing.assert_allclose(result["observed"], survey.picks.time, atol=0.02)
    np.testing.assert_array_equal(result["speed"], true["speed"].astype(np.float32))


def test_an_origin_time_that_is_a_minute_early_is_no_blunder(small, device):
    _, true, survey = small
    times = survey.picks.time + np.random.default_rng(0).normal(0, 0.03, 540) + 60 * (survey.picks.event == 7)
    result = relocate(true, with_times(displaced(survey, 2), times), device=device)
    assert result["origin_shift"][7].item() == pytest.approx(60, abs=0.3)
    assert np.linalg.norm(errors_km(result, survey)[7]) < 2


def test_differences_relocate_too(small, device):
    _, true, survey = small
    picks, times = survey.picks, survey.picks.time.reshape(60, 9)
    other_station, other_event = (picks.station + 1) % 9, (picks.event + 1) % 60
    by_station = picks._replace(other_station=other_station, time=picks.time - times[picks.event, other_station])
    by_event = picks._replace(other_event=other_event, time=picks.time - times[other_event, picks.station])
    both = Picks(*map(np.concatenate, zip(by_station, by_event, strict=True)))
    result = relocate(true, replace(displaced(survey, 3), picks=both), device=device)
    assert np.linalg.norm(errors_km(result, survey), axis=1).max() < 0.2


def test_deviations_describe_the_errors(small, device):
    _, true, survey = small
    noisy = with_times(displaced(survey, 5), survey.picks.time + np.random.default_rng(0).normal(0, 0.05, 540))
    result = relocate(true, noisy, device=device)
    deviations = np.stack([result[f"{name}_deviation"] for name in ("depth", "north", "east")], axis=1)
    np.testing.assert_allclose((errors_km(result, survey) / deviations).std(axis=0), 1, atol=0.3)


def test_events_without_data_or_at_the_edge_are_flagged(small, device):
    _, true, survey = small
    places = survey.events.positions.copy()
    places[1, 0] = 10
    deep = arrival_times(true, [(27, *places[1, 1:])], survey.stations.positions, device=device)["time"].values[0]
    times = np.concatenate([survey.picks.time[:9] + 1, deep, survey.picks.time[18:]])
    picks = with_times(survey, times).picks.chosen(slice(6, None))
    result = relocate(
        true.isel(depth=slice(10)),
        replace(survey, picks=picks, events=Points(survey.events.names, places)),
        device=device,
    )
    assert result["event_flag"].values[:3].tolist() == ["too few picks", "held at an edge", "relocated"]
    assert result["event_depth"].values[:2] == pytest.approx([places[0, 0], true["depth"].values[9]])
    assert result["origin_shift"][0] == 0 and np.isnan(result["depth_deviation"][0]) and result.sizes["event"] == 60


@pytest.mark.parametrize("late", [2, 30])
def test_a_bad_clock_goes_into_its_station_term(small, late, device):
    start, _, survey = small
    result = invert(start, with_times(survey, survey.picks.time + late * (survey.picks.station == 4)), device=device)
    terms = result["station_term"].sel(phase="P").values
    assert terms[4] - np.delete(terms, 4).mean() == pytest.approx(late, abs=0.15)
    assert abs(result["speed"] / start["speed"] - 1).max() < 0.08


def test_picks_that_are_a_minute_late_spoil_neither_model_nor_events(small, device):
    start, _, survey = small
    times = survey.picks.time + np.random.default_rng(0).normal(0, 0.03, 540)
    clean, spoilt = (
        invert(start, with_times(displaced(survey, 1), picks), iterations=5, relocation=True, device=device)
        for picks in (times, times + 60 * np.isin(np.arange(540), [100, 400]))
    )
    np.testing.assert_allclose(spoilt["speed"], clean["speed"], rtol=0.02)
    np.testing.assert_allclose(spoilt["event_depth"], clean["event_depth"], atol=1)
    np.testing.assert_allclose(spoilt["residual"][[100, 400]], 60, atol=0.3)


def test_only_the_ratios_of_weights_matter(small, device):
    start, _, survey = small
    plain, heavy = (
        invert(start, survey, iterations=2, weights={"absolute": {"weight": weight}}, device=device)
        for weight in (1, 1024)
    )
    for name in "speed", "coverage", "station_term":
        np.testing.assert_allclose(heavy[name], plain[name], rtol=1e-6, atol=1e-9)


def test_a_mine_is_imaged_as_well_as_a_crust(device):
    random, errors = np.random.default_rng(0), []
    events, stations = random.uniform(1, 14, (40, 3)), random.uniform(0, (0, 15, 15), (8, 3))
    for km in 1, 0.01:
        axes = dict.fromkeys("zyx", np.linspace(0, 15 * km, 8))
        start = xr.DataArray(np.full((8, 8, 8), 5.0), axes, tuple(axes))
        times = arrival_times(1.03 * start, km * events, km * stations, device=device)["time"].values
        options = {"iterations": 5, "station_terms": False, "checkerboard": True}
        board = invert(start, survey_of(km * events, km * stations, times, spherical=False), device=device, **options)
        errors.append([(board["speed"] - board["true_speed"]).std(), board["rms"][-1, 0] / km])
        assert board["rms"][-1, 0] > 0.01 * np.median(times)  # a checkerboard has noise unless told otherwise
    np.testing.assert_allclose(*errors, rtol=0.01)


def test_noisy_picks_are_damped_more(small, device):
    start, _, survey = small
    noisy = with_times(survey, survey.picks.time + np.random.default_rng(0).normal(0, 0.5, 540))
    automatic, fixed = (
        abs(invert(start, noisy, iterations=8, regularisation=given, device=device)["speed"] / start["speed"] - 1).max()
        for given in ({}, {"damping_s": 2})
    )
    assert automatic < 0.05 < fixed


def test_coverage_is_that_of_the_result(small, device):
    start, _, survey = small
    result = invert(start, displaced(survey, 4), iterations=1, relocation=True, device=device)
    events = Points(survey.events.names, np.stack([result[f"event_{axis}"] for axis in start["speed"].dims], axis=1))
    # With exact picks there is nothing to change.
    times = arrival_times(result[["speed"]], events.positions, survey.stations.positions, order=2, device=device)
    exact = with_times(replace(survey, events=events), times["time"].values.ravel())
    again = invert(result[["speed"]], exact, iterations=1, device=device)
    np.testing.assert_allclose(result["coverage"], again["coverage"], atol=0.05)


def test_bounds_hold(small, device):
    start, _, survey = small
    options = {"vp_bounds_km_s": (5.4, 6.7), "station_terms": False, "iterations": 4}
    speeds = invert(start, with_times(survey, 0.9 * survey.picks.time), device=device, **options)["speed_history"]
    assert speeds.max() == np.float32(6.7) and speeds.min() >= np.float32(5.4)


def test_validation_picks_stop_an_overfit_and_test_picks_play_no_part(small, device):
    start, _, survey = small
    times = survey.picks.time + np.random.default_rng(0).normal(0, 0.2, 540)
    options = {"validation_share": 0.2, "test_share": 0.1, "patience": 3, "relocation": {"every": 2}, "iterations": 40}
    result = invert(start, with_times(survey, times), device=device, **options)
    validation, is_test = result["rms"].sel(role="validation"), result["pick_role"].values == "test"
    assert is_test.sum() == 54 and result.sizes["iteration"] < 41 and not result["is_result"][-1]
    assert validation[result["is_result"]].item() < validation[-1]
    spoilt = invert(start, with_times(survey, times + 5 * is_test), device=device, **options)
    for name in "speed_history", "event_depth", "station_term":
        np.testing.assert_array_equal(spoilt[name], result[name])


def test_teleseismic_picks_need_no_origin_time(small, device):
    start, true, survey = small
    turn = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    events = np.column_stack([np.full(12, 50), 30 + 35 * np.sin(turn), 100 + 50 * np.cos(turn)])
    times = arrival_times(true, events, survey.stations.positions, teleseismic="ak135", device=device)["time"].values
    picks = survey.picks.chosen(slice(108))._replace(time=(times + np.arange(12)[:, None]).ravel())
    distant = Survey(True, survey.stations, Points(survey.events.names[:12], events), *np.ones((3, 12)), picks)
    options = {"iterations": 8, "station_terms": False, "regularisation": {"damping_s": 0}}
    result = invert(start, distant, teleseismic="ak135", device=device, **options)
    np.testing.assert_allclose(result["origin_shift"], np.arange(12), atol=0.03)
    assert result["misfit"][-1] < result["misfit"][0] / 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"iteration": 3}, "did you mean 'iterations'"),
        ({"vp_bounds_km_s": (6, 7)}, "the start model has speeds from 5.5"),
        ({"weights": {"absolute": {"weight": 0}}}, "no pick with a weight"),
        ({"weights": {"absolute": {"residual_ramp_s": (2, 1, 1, 0)}}}, "a ramp is"),
        ({"regularisation": {"knots": {"z_km": [0, 1], "x_km": [0, 1]}}}, "along depth, lat, lon"),
        ({"phases": ["S"]}, "needs picks"),
    ],
)
def test_bad_input_is_named(small, options, message):
    with pytest.raises(InputError, match=message):
        invert(small[0], small[2], **options)
