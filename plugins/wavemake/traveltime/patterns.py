"""Built-in speed maps, as float32 (z, y, x) arrays."""

import numpy as np


def sinusoid(shape: tuple[int, ...], mean: float = 6.0, amplitude: float = 5.0) -> np.ndarray:
    """mean + amplitude × the product of one full sine period along each axis that has several nodes."""
    z, y, x = (np.sin(2 * np.pi * np.arange(n) / n) if n > 1 else np.ones(1) for n in shape)
    speed = np.empty(shape, np.float32)
    plane = amplitude * np.outer(y, x)
    for index, factor in enumerate(z):
        speed[index] = mean + factor * plane
    return speed


def checker(shape: tuple[int, ...], block: int, even: float = 10.0, odd: float = 1.0) -> np.ndarray:
    """Cubes of `block` nodes a side; the one at the origin has the speed `even`."""
    z, y, x = (np.arange(n) // block % 2 == 1 for n in shape)
    return np.where(z[:, None, None] ^ y[:, None] ^ x, np.float32(odd), np.float32(even))
