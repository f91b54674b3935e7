"""Synthetic picks through a known pattern, on the survey's own paths."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wavemake.tomography.basis import cell_km
from wavemake.tomography.parameters import Checkerboard
from wavemake.tomography.problem import Problem, likely_pick_error
from wavemake.tomography.replay import Replay
from wavemake.traveltime.medium import Medium

if TYPE_CHECKING:
    from wavemake.core.iterative import Team

_SPACINGS_IN_A_SQUARE = 2.5


def true_medium(problem: Problem, board: Checkerboard) -> Medium:
    """The patterns of xi and eta are shifted by half a square, so that leaks between them and speed show."""
    grid, sizes = problem.grid, (board.vertical_km, board.horizontal_km, board.horizontal_km)
    defaults = _SPACINGS_IN_A_SQUARE * problem.basis.spacing_cells
    cells = [km / cell if km else default for km, cell, default in zip(sizes, cell_km(grid), defaults, strict=True)]

    def pattern(*shifts: float) -> np.ndarray:
        parts = zip(grid.shape, cells, shifts, strict=True)
        z, y, x = (np.sin(np.pi * (np.arange(n) / size + shift)) if n > 1 else np.ones(1) for n, size, shift in parts)
        return board.amplitude * z[:, None, None] * y[:, None] * x

    changes = {"xi": pattern(0, 0.5, 0), "eta": pattern(0, 0, 0.5)}
    return problem.models.changed([changes.get(n, -np.log1p(pattern(0, 0, 0))) for n in problem.models.names])


def observe_checkerboard(problem: Problem, board: Checkerboard, team: "Team", replay: Replay) -> Medium:
    """Replaces the problem's picks, and returns the true medium."""
    truth, survey = true_medium(problem, board), problem.survey
    times = replay.recall("checkerboard", [], lambda: problem.solve(team, problem.first_state(), "times", of=truth))[
        "time"
    ]
    deviation = likely_pick_error(times) if board.noise_s is None else board.noise_s
    noise = np.random.default_rng([problem.settings.seed, 1]).normal(0, deviation, times.size)
    problem.observe(replace(survey, picks=survey.picks._replace(time=problem.paths.of_picks(times + noise))))
    return truth
