"""The gradient is that of the function that is minimised."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wavemake.core.iterative import Team
from wavemake.tomography import misfit_and_gradient
from wavemake.tomography.basis import Basis
from wavemake.tomography.evaluation import Evaluator
from wavemake.tomography.misfit import Data, pick_weights
from wavemake.tomography.objective import Objective
from wavemake.tomography.parameters import Inversion, Regularisation, Weights
from wavemake.tomography.problem import Problem
from wavemake.tomography.replay import Replay
from wavemake.traveltime import Picks, Points, Survey, arrival_times
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.medium import Medium


def mixed_survey(survey, kinds):
    """With P and S, differences of the given kinds, and a teleseismic event."""
    random, picks = np.random.default_rng(1), survey.picks.chosen(slice(None, None, 4))
    count, kind = picks.time.size, random.choice(kinds, picks.time.size)
    other_event = np.where(kind == "cr", (picks.event + 1) % 60, -1)
    other_station = np.where(kind == "cs", (picks.station + 1) % 9, -1)
    phase = (picks.station > 5).astype(np.int8)
    time = np.where(kind == "abs", picks.time * (1 + 0.7 * phase), 0) + random.normal(0, 0.3, count)
    places = survey.events.positions.copy()
    places[0] = 30, 60, 140
    picks = Picks(picks.event, picks.station, other_event, other_station, phase, time, random.uniform(0.5, 2, count))
    return replace(survey, picks=picks.chosen(other_event != 0), events=Points(survey.events.names, places))


@pytest.mark.parametrize(("order", "kinds"), [(2, ["abs", "cr"]), (3, ["abs", "cs", "cr"])])
def test_taylor(small, order, kinds, device):
    model, random = small[0], np.random.default_rng(0)
    grid = Grid.through({axis: model[axis] for axis in model["speed"].dims}, True)
    start = Medium(grid, {"P": model["speed"].values, "S": model["speed"].values / 1.7})
    weights = {
        "absolute": {"residual_ramp_s": (0.1, 0.5, 1, 0.2), "distance_ramp_km": (10, 60, 1, 0.5)},
        "common_source": {"weight": 2, "azimuth_ramp_deg": (20, 90, 1, 0.1)},
    }
    options = {"anisotropy": True, "teleseismic": "ak135", "precision": "float64", "vp_bounds_km_s": (5.45, 9)}
    settings = Inversion(order=order, weights=weights, regularisation={"damping_s": 2}, **options)
    problem, evaluate = Problem(start, mixed_survey(small[2], kinds), settings), Evaluator(start, settings, device)
    team = Team(lambda questions: map(evaluate, questions), 2)
    first, coverage = problem.first_state(), dict.fromkeys(["P", "S", "time"], np.ones(grid.shape))
    objective = Objective(problem, team, Replay(None), coverage, first)
    times = problem.solve(team, first, "times")["time"]
    first = problem.with_distant_events_centred(first, times)
    problem.cap_outliers(problem.survey.picks.time - problem.paths.of_picks(times + problem.delays(first)), 0.07)
    state = objective.moved(first, random.normal(0, 0.1, objective.scale.size))
    direction = random.normal(size=objective.scale.size)
    value, gradient, _ = objective(state)
    slope, steps = gradient @ direction, np.array([4e-5, 1e-5])
    remainder = np.abs([objective(objective.moved(state, h * direction))[0] - value - h * slope for h in steps])
    assert remainder[1] < 1e-3 * abs(slope) * steps[1]
    assert np.log(remainder[0] / remainder[1]) / np.log(4) > 1.8

    problem.settings = settings.model_copy(update={"regularisation": Regularisation()})  # damping follows the misfit
    objective = Objective(problem, team, Replay(None), coverage, first)
    above, below = (objective(objective.moved(state, h * direction))[0] for h in (1e-6, -1e-6))
    assert (above - below) / 2e-6 == pytest.approx(objective(state)[1] @ direction, rel=1e-4)


def test_scaling_all_speeds_gives_the_sum_of_residual_times_time(small, device):
    """Times are inversely proportional to a common factor on the speeds."""
    start, _, survey = small
    found = misfit_and_gradient(start, survey, device=device)
    times = arrival_times(start, survey.events.positions, survey.stations.positions, order=2, device=device)["time"]
    residuals = survey.picks.time - times.values.ravel()
    assert found["misfit"].item() == pytest.approx(residuals @ residuals / 2, rel=1e-4)
    assert (found["by_speed"] * start["speed"]).sum().item() == pytest.approx(
        residuals @ times.values.ravel(), rel=1e-3
    )


@pytest.mark.parametrize("anisotropy", [False, True])
def test_devices_agree(small, anisotropy, device):
    start = small[1].assign(eta=0.02 + 0 * small[1]["speed"]) if anisotropy else small[1]
    options = {"anisotropy": anisotropy, "precision": "float64" if anisotropy else "float32"}
    here, on_cpu = (misfit_and_gradient(0.98 * start, small[2], device=d, **options) for d in (device, "cpu"))
    for name, expected in on_cpu.items():
        np.testing.assert_allclose(
            here[name], expected, atol=(1e-9 if anisotropy else 2e-4) * abs(expected).max().item()
        )


@given(excess=st.floats(-5, 5), start=st.floats(0, 2), width=st.sampled_from([0, 0.3, 2]), above=st.floats(0, 2))
def test_a_ramp_enters_the_misfit_and_its_gradient_alike(excess, start, width, above):
    one = np.zeros(1, int)
    data = Data(one, one - 1, np.zeros(1), np.full(1, 3.0), one, np.array([(start, start + width, 1, above)]))
    below_slope, above_slope = (data.pull(np.array([excess + h]))[0] for h in (-1e-6, 1e-6))
    slope = (data.misfit(np.array([excess + 1e-6])) - data.misfit(np.array([excess - 1e-6]))) / 2e-6
    assert min(below_slope, above_slope) - 1e-5 <= slope <= max(below_slope, above_slope) + 1e-5
    if width:
        assert data.pull(np.array([excess])) == pytest.approx(
            3 * excess * np.interp(abs(excess), [start, start + width], [1, above])
        )


def test_a_capped_residual_pulls_no_harder():
    first, times = np.arange(3), np.array([0.25, -4.0, 4.0])
    ramps, caps = np.array([(0, 1, 1, 1), (1, 3, 1, 0.5), (0, 1, 1, 1)]), np.array([0.5, np.inf, np.inf])
    data = Data(first, np.full(3, -1), np.zeros(3), np.full(3, 2.0), np.array([0, 0, 1]), ramps, caps)
    np.testing.assert_allclose(data.pull(times), [0.5, -1, 4])
    np.testing.assert_allclose(data.weights_at(times), [2, 0.25, 1])
    np.testing.assert_allclose(data.costs(times)[:2], [0.0625, 3.75])


def test_weights_multiply():
    stations, events = (
        Points(np.array(["n", "e"]), np.array([(0, 30.0, 0), (0, 0, 10)])),
        np.array([(5, 0.0, 0), (5, 30, 30)]),
    )
    columns = [0, 0, 0], [0, 0, 0], [-1, -1, 1], [-1, 1, -1], [0, 0, 0], [1.0] * 3, [3.0] * 3
    picks = Picks(*map(np.array, columns))
    survey = Survey(False, stations, Points(np.array(["a", "b"]), events), *np.full((3, 2), 2.0), picks)
    pair = {"weight": 5, "azimuth_ramp_deg": (0, 180, 1, 0)}
    weights = Weights(absolute={"distance_ramp_km": (20, 60, 1, 0)}, common_source=pair, common_receiver=pair)
    np.testing.assert_allclose(pick_weights(survey, weights), [6 * 0.75, 6 * 5 * 0.5, 6 * 5 * 0.5])


@given(shape=st.tuples(*[st.integers(1, 12)] * 3), method=st.sampled_from(["multigrid", "smoothing"]))
def test_projection_is_the_transpose_of_expansion(shape, method):
    basis, random = Basis(Grid(shape, (0, 0, 0), (1, -2, 3)), Regularisation(method=method)), np.random.default_rng(0)
    coefficients, field = random.normal(size=basis.shape), random.normal(size=shape)
    assert np.vdot(basis.expand(coefficients), field) == pytest.approx(np.vdot(coefficients, basis.project(field)))
    np.testing.assert_allclose(basis.expand(np.ones(basis.shape)), 1)
