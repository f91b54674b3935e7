"""Liquid water's scattering per molecule.

Our own fit, within 0.1%, to the table for water that J. Holton publishes with nanoBragg (Beamline 8.3.1, Advanced
Light Source). That table ends at 0.5 /Å, and so does this one.
"""

import numpy as np

DENSITY_G_CM3 = 1.0
MOLAR_MASS_G_MOL = 18.015
_FLOOR = 2.562
# Gaussians: height in electrons, then centre and width in sin(θ)/λ
_PEAKS = (
    (0.3626, 0.0946, 0.0266),
    (2.6662, 0.153, 0.0403),
    (2.2629, 0.1601, 0.0402),
    (2.9351, 0.2258, 0.0407),
    (1.7967, 0.3439, 0.1478),
)


def water_table() -> tuple[np.ndarray, np.ndarray]:
    """sin(θ)/λ in 1/Å, and the amplitude in electrons."""
    stol = np.linspace(0, 0.5, 251)
    return stol, _FLOOR + np.sum(
        [height * np.exp(-(((stol - at) / width) ** 2)) for height, at, width in _PEAKS], axis=0
    )
