"""What a user says about an inversion."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from wavemake.core.parameters import Count, Index, NonNegative, Parameters, Positive
from wavemake.traveltime.parameters import Axes, Solving


def _check_ramp(ramp: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    if ramp[0] > ramp[1]:
        raise ValueError("a ramp is [from, to, weight below, weight above], with from ≤ to")
    return ramp


def _check_rising(nodes: list[float]) -> list[float]:
    if len(nodes) < 2 or sorted(set(nodes)) != nodes:
        raise ValueError("give two or more positions, in rising order")
    return nodes


Ramp = Annotated[tuple[NonNegative, NonNegative, NonNegative, NonNegative], AfterValidator(_check_ramp)]
Share = Annotated[float, Field(ge=0, le=0.4)]
FLAT = (0.0, 1.0, 1.0, 1.0)


class Weighting(Parameters):
    weight: NonNegative = 1
    """0 leaves this type of datum out."""
    residual_ramp_s: Ramp | None = None
    """[from, to, weight below, weight above], by the size of the residual. By default an outlier's pull is capped."""


class AbsoluteWeighting(Weighting):
    distance_ramp_km: Ramp = FLAT
    """By epicentral distance."""


class PairWeighting(Weighting):
    azimuth_ramp_deg: Ramp = FLAT
    """By the angle between the two paths at the point that they share."""


class Weights(Parameters):
    """These multiply the weights of events and picks. Only the ratios between weights matter."""

    absolute: AbsoluteWeighting = AbsoluteWeighting()
    common_source: PairWeighting = PairWeighting()
    common_receiver: PairWeighting = PairWeighting()


class Knots(Axes[Annotated[list[float], AfterValidator(_check_rising)]]):
    """The positions of the first coarse grid's nodes on each axis."""


class Regularisation(Parameters):
    """The model changes only by smooth functions on coarse nodes."""

    method: Literal["multigrid", "smoothing"] = "multigrid"
    """The mean of staggered trilinear grids, or Gaussians."""
    horizontal_km: Positive | None = None
    """The coarse spacing: half the shortest wavelength. By default 1/12 of the longer side, but at least 3 cells."""
    vertical_km: Positive | None = None
    """By default 1/8 of the depth range, but at least 2 cells."""
    knots: Knots | None = None
    """In place of the two spacings."""
    grids: Annotated[int, Field(ge=1, le=20)] = 5
    """For `multigrid`."""
    damping_s: NonNegative | None = None
    """A 10% change at a coarse node costs as much as a residual of a tenth of this. By default it follows the fit."""


class Relocation(Parameters):
    every: Count = 5
    """Events are relocated after this many iterations, and at the end."""
    least_picks: Count = 4
    """An event with fewer fitted picks stays where it is, and is flagged."""
    prior_km: Positive = 5
    """How far off the catalogue's positions may be. With 50 events or more, up to ten times less may be learnt."""
    prior_s: Positive = 1
    """The same for origin times."""
    least_depth_km: float | None = None
    """By default that of the highest station, or of the highest event if that is above it."""


class Checkerboard(Parameters):
    """A sinusoid in each direction, on top of the start model."""

    horizontal_km: Positive | None = None
    """The size of a square. By default 2.5 coarse spacings."""
    vertical_km: Positive | None = None
    amplitude: Annotated[float, Field(gt=0, le=0.5)] = 0.04
    """As a part of the speed; also of xi and eta, if they are inverted for."""
    noise_s: NonNegative | None = None
    """Of the synthetic picks: one standard deviation. By default 0.07 s, or 2% of the median time if that is less."""


class Inversion(Solving):
    iterations: Annotated[int, Field(ge=0, le=10_000)] = 20
    """0 only relocates. Raising it continues an earlier run."""
    order: Literal[1, 2, 3] = 2
    anisotropy: bool = False
    """Invert for xi and eta as well."""
    station_terms: bool = True
    """Invert for a delay at each station, for each phase. Without it, a bad clock becomes an anomaly."""
    vp_bounds_km_s: tuple[Positive, Positive] | None = None
    """No speed changes by more than a factor of 2 in any case."""
    vs_bounds_km_s: tuple[Positive, Positive] | None = None
    weights: Weights = Weights()
    regularisation: Regularisation = Regularisation()
    relocation: Relocation | None = None
    """`true` takes the defaults."""
    validation_share: Share = 0
    """Of the picks: not fitted, but used to stop, and to choose the iteration that is the result."""
    patience: Count = 8
    """Stop after this many iterations without a better fit to those."""
    test_share: Share = 0
    """Of the picks: used for nothing but to score the result."""
    seed: Index = 0
    """Of the choice of these picks, and of a checkerboard's noise."""

    @field_validator("relocation", "checkerboard", mode="before", check_fields=False)
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {} if value is True else None if value is False else value

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if any(bounds and bounds[0] >= bounds[1] for bounds in (self.vp_bounds_km_s, self.vs_bounds_km_s)):
            raise ValueError("speed bounds are [least, greatest]")
        return self
