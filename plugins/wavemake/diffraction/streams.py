"""Independent random streams, each a function of the seed, its purpose and the shot."""

import hashlib
from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """Apart, so that switching one effect on leaves the others' numbers as they were."""

    PHOTONS = 0
    CALIBRATION = 1
    READOUT = 2
    HIT = 3
    FLUENCE = 4
    SPECTRUM = 5
    CRYSTALS = 6
    """Crystal n uses this plus n."""


def key_for(seed: int, stream: int, shot: int) -> int:
    """63 well-mixed bits."""
    digest = hashlib.blake2b(b"%d %d %d" % (seed, stream, shot), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def generator_for(seed: int, stream: int, shot: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(key_for(seed, stream, shot)))
