"""The checkerboard inversion, and a gradient at the size of the California case."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.timing import Benchmark, Row, cpu_seconds, row, wall_seconds
from benchmarks.tomography_cases import california_model, checkerboard_models, survey_of, synthetic_survey
from wavemake.core.device import Device
from wavemake.tomography import invert, misfit_and_gradient
from wavemake.traveltime import arrival_times, load_model


def _checkerboard_on_cpu() -> Iterator[Row]:
    random, (start, true) = np.random.default_rng(0), checkerboard_models((21, 31, 31))
    stations = np.array([(0, 30.2 + 1.6 * i / 3, 100.2 + 1.6 * j / 3) for i in range(4) for j in range(4)])
    survey = synthetic_survey(true, random.uniform((5, 30.2, 100.2), (40, 31.8, 101.8), (300, 3)), stations)
    seconds, result = cpu_seconds(partial(invert, start, survey, iterations=7, device="cpu"), 1)
    # The coverage takes a gradient at the start and one at the end.
    fall, gradients = (result["misfit"][0] / result["misfit"][-1]).item(), result["evaluations"].values[-1] + 2
    name, peer = f"checkerboard, {fall:.0f}-fold in {gradients} gradients", "TomoATT, 14.5-fold in 20 (stated)"
    yield row(name, "cpu", seconds, peer, 88, 88 / 9, fall >= 14.5 and gradients <= 10)


def _california_on_gpu() -> Iterator[Row]:
    """The real picks are not part of the project, so these are as many at random."""
    model, random = load_model(**california_model((61, 121, 91))), np.random.default_rng(0)
    events, stations = (random.uniform((0, -1.8, -0.7), (z, 0.3, 0.7), (n, 3)) for z, n in ((20, 160), (0, 152)))
    times = arrival_times(model, events, stations, order=2)["time"].values
    late = random.normal(0.1, 0.3, times.shape)
    survey = survey_of(events, stations, times + late)
    for anisotropy in False, True:
        seconds, found = wall_seconds(partial(misfit_and_gradient, model, survey, anisotropy=anisotropy), 3)
        # Times are inversely proportional to a common factor on the speeds.
        correct = np.isclose((found["by_speed"] * model["speed"]).sum(), np.vdot(late, times), rtol=1e-3)
        name = "California gradient" + ", with xi and eta" * anisotropy
        yield row(name, "gpu", seconds, "the target; TomoATT has no GPU adjoint", 2, 1, correct)


BENCHMARKS: dict[Device, dict[str, Benchmark]] = {
    "cpu": {"checkerboard": _checkerboard_on_cpu},
    "gpu": {"California": _california_on_gpu},
}
