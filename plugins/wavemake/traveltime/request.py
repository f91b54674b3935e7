"""What a `traveltime` job wants solved, checked against its model."""

from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from wavemake.core.errors import InputError, about
from wavemake.core.parameters import Name
from wavemake.traveltime.medium import Medium
from wavemake.traveltime.parameters import Solving, Source, SurveyFiles
from wavemake.traveltime.paths import End, Paths, Work, check_in_the_open, check_survey_in_the_open, plan_paths
from wavemake.traveltime.shots import Shot
from wavemake.traveltime.sources import Seeds, check_off_walls, checked_seeds
from wavemake.traveltime.survey import Points, Survey, read_survey
from wavemake.traveltime.teleseismic import earth_around


class Layout(NamedTuple):
    work: Work
    survey: Survey | None
    paths: Paths | None


class Request(Solving):
    sources: dict[Name, Source] = {}
    """By name. Each gets a table."""
    survey: SurveyFiles | None = None
    """Each station gets a table. Times are predicted for the picks or, without any, for all pairs."""
    tables: bool = True
    """False keeps only the predicted times, and solves from the events if they are fewer."""
    solve_from: Literal["auto", "stations", "events"] = "auto"
    """The end of the survey that fields start from. `auto` is the stations if tables or angles are wanted."""
    angles: bool = False
    """Store each pick's take-off angle and azimuth at the event."""
    rays: bool = False
    """Store each pick's ray."""

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if not self.sources and not self.survey:
            raise ValueError("give sources or a survey")
        if self.sources and not self.tables:
            raise ValueError("sources give nothing but tables; remove them or `tables: false`")
        if self.angles and self.solve_from == "events":
            raise ValueError("angles need fields from the stations")
        return self

    def lay_out(self, medium: Medium) -> Layout:
        """Finds every fault in the inputs that can be found without solving."""
        earth_around(medium.grid, self.teleseismic)
        with about("survey", joiner="."):
            survey = read_survey(self.survey, self.phases) if self.survey else None
        phases: list[str] = [*dict.fromkeys(self.phases or (survey and survey.phases) or ["P"])]
        with about("phases"):
            for phase in phases:
                medium.speed(phase)
        shots = [self._shot(name, phase, medium) for phase in phases for name in self.sources]
        if survey is None:
            return Layout(Work(shots, np.zeros(len(shots) + 1, int), np.zeros((0, 3))), None, None)
        with about("survey"):
            survey = survey if survey.picks.time.size else survey.with_all_pairs(phases)
            if not survey.picks.time.size and (not self.tables or self.angles or self.rays):
                raise InputError("needs both stations and events for predicted times, angles or rays")
            end: End = self.solve_from
            if end == "auto" and (self.tables or self.angles):
                end = "stations" if survey.stations.names.size else "events"
            paths = plan_paths(survey, medium.grid, end, bool(self.teleseismic), phases * self.tables)
            check_survey_in_the_open(medium, phases, survey)
        bounds = np.concatenate([np.zeros(len(shots), int), paths.work.bounds])
        shots += paths.work.shots
        labels, counts = np.unique([f"{shot.name} ({shot.phase})" for shot in shots], return_counts=True)
        if (self.tables and counts.max(initial=0) > 1) or not shots:
            raise InputError(f"two tables would be named {labels[counts.argmax()]}" if shots else "nothing to solve")
        return Layout(Work(shots, bounds, paths.work.targets), survey, paths)

    def _shot(self, name: str, phase: str, medium: Medium) -> Shot:
        source, grid = self.sources[name], medium.grid
        if source.position is None:
            with about(f"sources.{name}.seeds"):
                nodes = checked_seeds([seed.zyx for seed in source.seeds or ()], grid.shape)
                check_off_walls(nodes, medium.speed(phase))
                return Shot(name, phase, Seeds(nodes, np.array([seed.time_s for seed in source.seeds or ()], float)))
        with about(f"sources.{name}.position"):
            if source.position.spherical != grid.spherical:
                raise InputError(f"the grid needs it as {', '.join(grid.axes)}")
            place = np.array(source.position.in_order(0), float)
            if not self.teleseismic:
                grid.locate(place, "source", [name])
            check_in_the_open(medium, phase, Points(np.array([name]), place[None]), "source")
            return Shot(name, phase, place, not grid.contains(place))
