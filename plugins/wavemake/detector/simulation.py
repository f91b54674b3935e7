"""A made-up detector with known constants, which turns photons into raw words."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from wavemake.detector.models import Model
from wavemake.detector.parameters import Simulation


@dataclass(frozen=True)
class Electronics:
    """Round figures of the right order, not measurements."""

    adu_per_photon: float
    response: tuple[float, ...]
    """Each stage's, relative to the first."""
    offset: tuple[int, ...]
    offset_spread: float
    noise: float
    noise_ratio: tuple[float, ...]
    saturation: int
    """The signal at which the last stage ends."""
    largest: int


ELECTRONICS = {
    "dssc": Electronics(5, (1,), (55,), 6, 0.8, (1,), 511, 511),
    "agipd": Electronics(70, (1, 1 / 33, 1 / 150), (5000, 6000, 7000), 200, 8, (1, 0.6, 0.5), 16383, 16383),
    "lpd": Electronics(30, (1, 1 / 10, 1 / 100), (1000, 1000, 1000), 50, 4, (1, 0.5, 0.4), 4095, 4095),
    "jungfrau": Electronics(370, (1, -1.4 / 41, -0.11 / 41), (2500, 14000, 14500), 200, 12, (1, 0.5, 0.4), 0, 16383),
}
_FIRST_LEVEL, _LEVEL_STEP, _LEVEL_NOISE = 6000, 2000, 40
_SWITCH_AT = 0.9
_GAIN_SPREAD = 0.03
FIRST_TRAIN = 1_000_000
PULSE_STEP = 4


class _Stream(IntEnum):
    CELLS, OFFSETS, GAINS, DEFECTS, NOISE = range(5)


class Defect(IntEnum):
    NONE, HOT, NOISY, STUCK = range(4)


def cell_pattern(model: Model, simulation: Simulation) -> np.ndarray:
    """One cycle through the cells in use, so that none is at its own position."""
    order = np.random.default_rng([simulation.seed, _Stream.CELLS]).permutation(simulation.frames_per_train)
    return np.roll(order, 1)[order.argsort()]


class SimulatedDetector:
    """One module. Everything is a function of the seed, the module, and the cell or frame."""

    def __init__(self, model: Model, simulation: Simulation, module: int) -> None:
        self._model, self._simulation, self._module = model, simulation, module
        self.electronics = typical = ELECTRONICS[model.name]
        self.adu_per_photon = (simulation.adu_per_photon or typical.adu_per_photon) * np.array(typical.response)
        noise = typical.noise if simulation.noise_adu is None else simulation.noise_adu
        self.noise_adu = noise * np.array(typical.noise_ratio)
        self._offsets: dict[int, np.ndarray] = {}

    def _random(self, stream: _Stream, *labels: int) -> np.random.Generator:
        return np.random.default_rng([self._simulation.seed, stream, self._module, *labels])

    def _spread(self, random: np.random.Generator) -> np.ndarray:
        return random.standard_normal((self._model.stages, *self._model.frame_shape), np.float32).clip(-3, 3)

    @cached_property
    def defects(self) -> np.ndarray:
        draw, fraction = self._random(_Stream.DEFECTS).random(self._model.frame_shape), self._simulation.bad_fraction
        return np.where(draw < fraction, 1 + 3 * draw / (fraction or 1), Defect.NONE).astype(np.uint8)

    @cached_property
    def response(self) -> np.ndarray:
        """ADU per photon, (stage, ss, fs)."""
        variation = 1 + _GAIN_SPREAD * self._spread(self._random(_Stream.GAINS))
        return (self.adu_per_photon[:, None, None] * variation).astype(np.float32)

    def gains(self, cells: range) -> np.ndarray:
        return np.repeat(1 / self.response[:, None], len(cells), axis=1)

    def offsets(self, cell: int) -> np.ndarray:
        """Whole numbers, so that darks without noise give them exactly."""
        if cell not in self._offsets:
            spread = self._spread(self._random(_Stream.OFFSETS, cell)) + 9 * (self.defects == Defect.HOT)
            typical = self.electronics
            self._offsets[cell] = np.rint(
                np.array(typical.offset, np.float32)[:, None, None] + typical.offset_spread * spread
            ).astype(np.int16)
        return self._offsets[cell]

    def stage_for(self, photons: np.ndarray) -> np.ndarray:
        """The first stage whose range holds the signal with room to spare."""
        typical, stage = self.electronics, np.zeros(photons.shape, np.uint8)
        for lower in range(self._model.stages - 1):
            room = typical.largest - typical.offset[lower] if typical.response[lower] > 0 else typical.offset[lower]
            stage += photons > _SWITCH_AT * (room - 3 * typical.offset_spread) / abs(self.adu_per_photon[lower]) / 1.1
        return stage

    def digitise(self, photons: np.ndarray | None, cell: int, frame: int, dark_stage: int | None = None) -> np.ndarray:
        """Raw words (plane, ss, fs). A dark frame has no photons, and is forced into its stage."""
        model, random = self._model, self._random(_Stream.NOISE, 0 if dark_stage is None else 1 + dark_stage, frame)
        offsets = self.offsets(cell)
        if photons is None:
            stage = np.full(model.frame_shape, dark_stage, np.uint8)
            signal, noise = offsets[dark_stage].astype(np.float32), np.float32(self.noise_adu[dark_stage])
        else:
            stage, photons = self.stage_for(photons), photons * (self.defects != Defect.STUCK).astype(np.float32)
            signal, noise = (
                stage.choose(offsets) + photons * stage.choose(self.response),
                self.noise_adu.astype(np.float32)[stage],
            )
        if self.noise_adu.any():
            scale = np.array([1, 1, 10, 0], np.float32)[self.defects]
            signal += noise * scale * random.standard_normal(model.frame_shape, np.float32)
        # AGIPD keeps 0 for lost data.
        words = np.rint(signal).clip(int(model.has_level), self.electronics.largest).astype(np.uint16)
        if model.stage_of_code:
            codes = np.array([model.stage_of_code.index(number) for number in range(model.stages)], np.uint16)
            words |= codes[stage] << model.code_shift
        if not model.has_level:
            return words[None]
        level = _FIRST_LEVEL + _LEVEL_STEP * stage.astype(np.float32)
        if self.noise_adu.any():
            level += _LEVEL_NOISE * random.standard_normal(model.frame_shape, np.float32)
        return np.stack([words, np.rint(level).astype(np.uint16)])
