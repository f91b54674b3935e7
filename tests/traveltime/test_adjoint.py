"""The adjoint is the derivative of the times that the solver gives."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from wavemake.core.device import to_host
from wavemake.traveltime.adjoint import gradient
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.medium import Medium
from wavemake.traveltime.profiles import built_in
from wavemake.traveltime.shots import Engine, Shot

GRID = Grid.spanning([(0, 40), (30, 30.6), (100, 100.8)], (11, 14, 18), spherical=True)


def medium_of(parameters):
    return Medium(GRID, {"P": 1 / parameters[0]}, dict(zip(("xi", "eta"), parameters[1:], strict=False)))


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("kind", ["smooth", "rough", "teleseismic"])
def test_taylor(order, kind, device):
    random = np.random.default_rng(order)
    noise = gaussian_filter(random.normal(size=(3, *GRID.shape)), (0, *[0.7 if kind == "rough" else 2] * 3))
    noise /= noise.std()
    model = np.array([0.2 * np.exp((0.7 if kind == "rough" else 0.1) * noise[0]), *(0.03 * noise[1:])])
    places = [(20, 10, 60), (100, 70, 130)] if kind == "teleseismic" else [(13.3, 30.21, 100.37), (0, 30, 100)]
    shots = [Shot("", "P", np.array(place, float), kind == "teleseismic") for place in places]
    engine = Engine(
        medium_of(model), device, built_in("ak135"), order=order, dtype="float64", factored=medium_of(model)
    )
    source, pull = np.arange(40) % 2, random.normal(size=40)
    points = random.random((40, 3)) * (np.array(GRID.shape) - 1)

    def read(parameters):
        ((_, fields),) = engine.with_medium(medium_of(parameters)).solve(shots, "adjoint")
        return fields, fields.read(source, points)

    fields, readings = read(model)
    slopes = to_host(gradient(fields, readings, pull)).reshape(model.shape)
    for parameter in range(3):
        direction = np.zeros(model.shape)
        direction[parameter] = random.normal(size=GRID.shape)
        above, below = (read(model + step * direction)[1].time for step in (1e-8, -1e-8))
        assert pull @ (above - below) / 2e-8 == pytest.approx((slopes * direction).sum(), rel=2e-5, abs=5e-5)
