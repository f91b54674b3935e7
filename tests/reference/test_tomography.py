"""Against TomoATT's inversion, and on real picks. `pytest -rP` shows the figures."""

import numpy as np
from scipy.ndimage import gaussian_filter

import cases
from benchmarks import tomography_cases as synthetic
from wavemake import tomography, traveltime

NAME = "checkerboard_inversion"


def checkerboard(anisotropy=0, refinement=1):
    grid = cases.inputs("traveltime", NAME)["grid"]
    shape = refinement * (np.array(grid["n_rtp"]) - 1) + 1
    return synthetic.checkerboard_models(shape, (grid["dep"], grid["lat"], grid["lon"]), anisotropy)


def test_the_kernel_is_like_the_peers(device):
    peer, (start, _) = cases.arrays("traveltime", NAME), checkerboard()
    # The same residuals as the peer had.
    ours = traveltime.arrival_times(start, peer["events"], peer["stations"], order=1, device=device)["time"].values
    survey = synthetic.survey_of(peer["events"], peer["stations"], ours + peer["t_obs"] - peer["t_start"])
    kernel = -tomography.misfit_and_gradient(start, survey, order=1, device=device)["by_speed"] * start["speed"]
    # The peer blanks its kernel beside each station, and spreads a ray over the nodes in another way.
    smoothed = (kernel.copy(data=gaussian_filter(values, 1.5)) for values in (kernel.values, peer["Ks_start"][::-1]))
    assert synthetic.correlation(*smoothed) > 0.9


def test_checkerboard(device):
    peer, figures, (start, true) = (
        cases.arrays("traveltime", NAME),
        cases.inputs("traveltime", NAME)["peer"],
        checkerboard(),
    )
    survey = synthetic.synthetic_survey(true, peer["events"], peer["stations"])
    result = tomography.invert(start, survey, iterations=17, device=device)
    # The start model's coverage costs one gradient too.
    after_10, after_20 = (result.isel(iteration=np.flatnonzero(result["evaluations"] < n)[-1]) for n in (10, 20))
    squares = figures["sum_squared_residuals_s2"]
    changes = (np.log(speed / start["speed"]) for speed in (after_20["speed_history"], true["speed"]))
    fall, correlation = (result["misfit"][0] / after_10["misfit"]).item(), synthetic.correlation(*changes)
    print(f"{fall:.1f}-fold in 10 gradients; correlation {correlation:.3f} after 20")
    assert fall > squares[0] / squares[-1]
    assert correlation > 0.93


def test_anisotropic_checkerboard_from_noisy_data_of_a_finer_grid(device):
    peer, (start, true) = cases.arrays("traveltime", NAME), checkerboard(0.03)
    survey = synthetic.synthetic_survey(checkerboard(0.03, 2)[1], peer["events"], peer["stations"], noise_s=0.05)
    result = tomography.invert(start, survey, anisotropy=True, iterations=12, device=device)
    correlations = {name: synthetic.correlation(result[name], true[name]) for name in ("xi", "eta")}
    print(correlations)
    assert min(correlations.values()) > 0.8


def test_california_picks_that_are_held_back_fit_better(public, device):
    start = traveltime.load_model(**synthetic.california_model((16, 32, 24)))
    survey = {"picks": public / "traveltime" / "src_rec_california.dat"}
    result = tomography.invert(start, survey, iterations=5, relocation=True, test_share=0.1, device=device)
    held = result.isel(pick=result["pick_role"].values == "test")
    assert np.sqrt((held["residual"] ** 2).mean() / (held["residual_before"] ** 2).mean()) < 0.75
