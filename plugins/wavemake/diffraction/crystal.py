"""A mosaic crystal in the lab frame."""

import math
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.arrays import finite_array
from wavemake.core.errors import InputError

Shape = Literal["gauss", "gauss_argchk", "tophat", "round", "square"]
_SHAPES = get_args(Shape)
_PERFECT = finite_array("mosaic", np.eye(3)[None], 1, 3, 3)


class Crystal:
    """Identical blocks of unit cells, in slightly different orientations.

    Args:
        cell_vectors_A: The real-space a, b and c, as rows.
        cells: Unit cells of one block along a, b and c, or one number for all three.
        shape: The block's lattice transform.
        mosaic: A rotation matrix for each domain, (domain, 3, 3), acting on column vectors.
        spot_scale: The number of blocks in the beam.
        fudge: Scales the squared distance from a lattice point, for every shape but square.
        phi_deg: Angles about `spindle_axis` over which the exposure is averaged.
        mosaic_in_lab_frame: Turn the spindle first and apply `mosaic` after it, as simtbx does,
            so that the domains do not turn with the crystal.
    """

    def __init__(
        self,
        cell_vectors_A: ArrayLike,
        cells: ArrayLike,
        *,
        shape: Shape = "gauss",
        mosaic: ArrayLike | None = None,
        spot_scale: float = 1.0,
        fudge: float = 1.0,
        spindle_axis: ArrayLike = (1.0, 0.0, 0.0),
        phi_deg: ArrayLike | None = None,
        mosaic_in_lab_frame: bool = False,
    ) -> None:
        self.cell_vectors_A = finite_array("cell_vectors_A", cell_vectors_A, 3, 3)
        three: Any = [cells] * 3 if isinstance(cells, int | float | np.number) else cells
        self.cells = finite_array("cells", three, 3)
        self.shape, self.spot_scale, self.fudge = shape, float(spot_scale), float(fudge)
        check_cells(counts := self.cells.tolist(), shape)
        if not (0 <= self.spot_scale < math.inf and 0 < self.fudge < math.inf):
            raise InputError("spot_scale must be 0 or more, and fudge positive")
        a, b, c = self.cell_vectors_A.tolist()
        self.edges_A = math.hypot(*a), math.hypot(*b), math.hypot(*c)
        (ax, ay, az), (bx, by, bz), (cx, cy, cz) = a, b, c
        volume = ax * (by * cz - bz * cy) + ay * (bz * cx - bx * cz) + az * (bx * cy - by * cx)
        if abs(volume) <= 1e-4 * math.prod(self.edges_A):
            raise InputError("cell_vectors_A: the cell has no volume; supply three vectors that are not in one plane")
        na, nb, nc = counts
        ab, bc = na * nb * abs(ax * bx + ay * by + az * bz), nb * nc * abs(bx * cx + by * cy + bz * cz)
        ca, (la, lb, lc) = nc * na * abs(cx * ax + cy * ay + cz * az), self.edges_A
        self.block_A = math.sqrt(max((na * la) ** 2 + ab + ca, (nb * lb) ** 2 + ab + bc, (nc * lc) ** 2 + bc + ca))
        """A bound on a block's width in any direction: its longest edge, or more if the cell is oblique."""

        turns = _PERFECT if mosaic is None else finite_array("mosaic", mosaic, None, 3, 3)
        self.mean_cell_A = self.cell_vectors_A
        if phi_deg is not None:
            angles = finite_array("phi_deg", np.atleast_1d(phi_deg), None)
            spindle = rotation(spindle_axis, angles)[:, None]
            turns = (turns @ spindle if mosaic_in_lab_frame else spindle @ turns).reshape(-1, 3, 3)
            turns = finite_array("mosaic", turns, None, 3, 3)
            self.mean_cell_A = finite_array(
                "phi_deg", self.cell_vectors_A @ rotation(spindle_axis, angles.mean()).T, 3, 3
            )
        self.turns = turns
        """A rotation for each combination of spindle angle and mosaic domain."""

    @property
    def domain_cells_A(self) -> np.ndarray:
        return self.cell_vectors_A @ self.turns.mT


def check_cells(cells: list[float], shape: str) -> None:
    if shape not in _SHAPES:
        raise InputError(f"shape: expected one of {', '.join(_SHAPES)}, not {shape!r}")
    if not 1 <= min(cells) <= max(cells) <= 1e6:
        raise InputError(f"cells: each must be from 1 to 1e6, got {cells}")
    if shape == "square" and any(count % 1 for count in cells):
        raise InputError(f"cells: the square shape needs whole numbers, got {cells}; round them or use gauss")


def rotation(axis: ArrayLike, angle_deg: ArrayLike) -> np.ndarray:
    """Right-handed rotation matrices (..., 3, 3) for column vectors. Axes and angles broadcast."""
    axis, angle = np.asarray(axis, float), np.radians(angle_deg)[..., None, None]
    length = np.linalg.norm(axis, axis=-1, keepdims=True)
    if not (length > 0).all():
        raise InputError("a rotation axis has no length")
    cross = np.cross(np.eye(3), (axis / length)[..., None, :])
    return np.eye(3) + np.sin(angle) * cross + 2 * np.sin(angle / 2) ** 2 * (cross @ cross)


def cell_vectors(a: float, b: float, c: float, alpha: float, beta: float, gamma: float) -> np.ndarray:
    """Rows a, b, c from edges in Å and angles in degrees: a along x, b in the xy plane, as in a PDB file."""
    cos_a, cos_b, cos_g = (math.cos(math.radians(angle)) for angle in (alpha, beta, gamma))
    volume = 1 - cos_a**2 - cos_b**2 - cos_g**2 + 2 * cos_a * cos_b * cos_g
    if not (min(a, b, c, alpha, beta, gamma) > 0 and max(alpha, beta, gamma) < 180 and volume > 1e-8):
        raise InputError(
            f"the cell {[a, b, c, alpha, beta, gamma]} has no volume; supply a, b, c in Å and three angles in degrees"
        )
    sin_g = math.sin(math.radians(gamma))
    third = (c * cos_b, c * (cos_a - cos_b * cos_g) / sin_g, c * math.sqrt(volume) / sin_g)
    return np.array([(a, 0, 0), (b * cos_g, b * sin_g, 0), third])
