"""Lattice transforms near a reflection, in the precision of `real`."""

import math
from typing import Any

import numpy as np

from wavemake.core.kernels.jit import Pointer, shared
from wavemake.core.kernels.primitives import (
    has_quick_sine,
    is_single,
    larger,
    like,
    nearest,
    quick_divide,
    quick_sine,
    quick_sqrt,
)
from wavemake.diffraction.kernels.optics import Vector

# sin(πx) / x as a polynomial in x², within 6e-9 for |x| ≤ 1/2.
_S4, _S3, _S2, _S1, _S0 = np.array([0.07755864, -0.59824123, 2.55006958, -5.16770968, 3.14159264], np.float32)
# The same within 1.2e-6, and exact at 0: no finer than the instruction that it goes with.
_R3, _R2, _R1, _R0 = np.array([-0.5600274, 2.5443311, -5.16746053, 3.14159265], np.float32)
_SPHERE = 0.723601254558268
# 3 (sin z - z cos z) / z³ as a series in z², highest power first; within 1e-15 below z = 1.
_SPHERE_SERIES = tuple(3 * (-1) ** n * (2 * n + 2) / math.factorial(2 * n + 3) for n in range(7, -1, -1))


@shared
def sin_pi(real: Pointer, x: Any) -> Any:
    """sin(πx) for |x| ≤ 1/2. Unlike a GPU's sine instruction it keeps its relative accuracy near 0."""
    if is_single(real):
        square = x * x
        return x * ((((_S4 * square + _S3) * square + _S2) * square + _S1) * square + _S0)
    return like(real, math.sin(math.pi * x))


@shared
def square_amplitude(real: Pointer, cells: Vector, offset: Vector) -> Any:
    """A parallelepiped of whole cells, up to its sign."""
    above_a, below_a = _grating(real, cells[0], offset[0])
    above_b, below_b = _grating(real, cells[1], offset[1])
    above_c, below_c = _grating(real, cells[2], offset[2])
    return quick_divide(above_a * above_b * above_c, below_a * below_b * below_c)


@shared
def _grating(real: Pointer, cells: Any, offset: Any) -> tuple[Any, Any]:
    # The floor takes the place of the limit at 0; three such factors still fit in float32.
    offset = larger(abs(offset), like(real, 1e-12))
    if has_quick_sine() and is_single(real):
        angle = like(real, math.pi) * cells * offset
        # Where the instruction's absolute error would show, the angle itself is as good.
        above, square = angle if angle < like(real, 0.008) else like(real, quick_sine(angle)), offset * offset
        return above, offset * (((_R3 * square + _R2) * square + _R1) * square + _R0)
    phase = cells * offset
    return sin_pi(real, phase - nearest(phase)), sin_pi(real, offset)


@shared
def round_amplitude(real: Pointer, rho_squared: Any) -> Any:
    """A sphere, per unit cell and up to its sign."""
    z_squared = like(real, math.pi**2) * rho_squared
    if z_squared < like(real, 1):
        series = like(real, 0)
        for coefficient in _SPHERE_SERIES:
            series = series * z_squared + like(real, coefficient)
        return like(real, _SPHERE) * series
    rho = quick_sqrt(rho_squared)
    z, phase = like(real, math.pi) * rho, rho - nearest(rho)
    wave = sin_pi(real, phase) - z * sin_pi(real, like(real, 0.5) - abs(phase))
    return quick_divide(like(real, 3 * _SPHERE) * wave, z * z_squared)
