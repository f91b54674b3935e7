"""A structure's description, whatever its source, turned into amplitudes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gemmi
import numpy as np
from numpy.typing import ArrayLike

from wavemake.core.errors import InputError, about
from wavemake.diffraction import atoms, reflections
from wavemake.diffraction.crystal import cell_vectors
from wavemake.diffraction.parameters import Structure

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class OpenedStructure:
    """Read and checked; the costly part is still to do."""

    cell: tuple[float, ...]
    space_group: str
    hkl: np.ndarray
    energy_eV: np.ndarray | None
    """None if one set of amplitudes serves every energy."""
    amplitudes: Callable[[], np.ndarray]
    """Computes them, (reflection, energy)."""


def open_structure(
    description: Structure,
    energy_eV: np.ndarray,
    seen_per_A: float | None,
    anomalous: bool | Mapping[str, Any] | None = None,
) -> OpenedStructure:
    """`seen_per_A` is the longest scattering vector, which sets the resolution unless the description does."""
    file = description.file
    if file and description.format == "atoms":
        with about("file"):
            model = atoms.read_atoms(file)
        curves = atoms.dispersion(model, energy_eV, description.anomalous if anomalous is None else anomalous)
        dmin_A = description.dmin_A
        if dmin_A is None:
            if seen_per_A is None:
                raise InputError("dmin_A: is required for an atomic model")
            # A pixel's nearest lattice point may lie half a cell further out, and tricubic lookup reaches two more.
            reciprocal = model.cell.reciprocal()
            dmin_A = 1 / (seen_per_A + 2 * float(np.linalg.norm([reciprocal.a, reciprocal.b, reciprocal.c])))
        hkl = atoms.reflections_within(model.cell, dmin_A, energy_eV.size if curves else 1)
        with about(f"file: {file}"):
            atoms.check_density_grid(model.cell, dmin_A)
        return OpenedStructure(
            model.cell.parameters,
            model.find_spacegroup().xhm(),
            hkl,
            energy_eV if curves else None,
            lambda: atoms.amplitudes_of(model, hkl, curves),
        )

    with about("space_group"):
        group = reflections.find_space_group(description.space_group or "P 1")
    with about("cell_file"):
        cell = reflections.read_cell(description.cell_file) if description.cell_file else description.cell
    hkl, values = np.zeros((1, 3), np.int32), np.zeros(1, np.float32)
    with about("file"):
        if file and description.format == "mtz":
            cell, group, (hkl, values) = reflections.read_mtz(file, description.columns)
        elif file:
            hkl, values = reflections.read_hkl(file, group, description.values)
    assert cell
    if not gemmi.UnitCell(*cell).is_compatible_with_spacegroup(group, 0.02 * max(cell[:3]) ** 2):
        raise InputError(f"space_group: {group.xhm()} does not fit the cell {list(cell)}")
    return OpenedStructure(tuple(cell), group.xhm(), hkl, None, lambda: values[:, None])


def with_absences(
    hkl: np.ndarray, amplitude: np.ndarray, cell: tuple[float, ...], space_group: str, seen_per_A: float
) -> tuple[np.ndarray, np.ndarray]:
    """With 000 and the systematic absences listed as 0, so that a default amplitude does not fill them in."""
    unit_cell = gemmi.UnitCell(*cell)
    margin = float(np.linalg.norm(np.linalg.inv(cell_vectors(*cell))))
    candidates = atoms.reflections_within(unit_cell, 1 / (seen_per_A + margin), 1)
    absent = np.vstack(
        [candidates[gemmi.SpaceGroup(space_group).operations().systematic_absences(candidates)], (0, 0, 0)]
    )
    code = np.array([2**40, 2**20, 1])
    absent = absent[~np.isin(absent @ code, hkl @ code)]
    return np.vstack([hkl, absent]), np.vstack(
        [amplitude, np.zeros((len(absent), amplitude.shape[1]), amplitude.dtype)]
    )


def read_structure(
    file: Path | str, energy_eV: ArrayLike, *, anomalous: bool | Mapping[str, Any] = True, **options: Any
) -> "xr.Dataset":
    """Amplitudes from a PDB, mmCIF, MTZ or `.hkl` file, as `StructureFactors.from_xarray` takes them.

    The options are the config's keys for a structure; an atomic model needs `dmin_A`. Besides a file,
    `anomalous` may give an element its f' + i f'' as complex numbers.
    """
    import xarray as xr

    opened = open_structure(Structure.parse({"file": file, **options}), np.atleast_1d(energy_eV), None, anomalous)
    coordinates = {
        name: ("reflection", indices, {"units": "1"}) for name, indices in zip("hkl", opened.hkl.T, strict=True)
    }
    if opened.energy_eV is not None:
        coordinates["energy"] = ("energy", opened.energy_eV, {"units": "eV"})
    amplitude = ("reflection", "energy"), opened.amplitudes(), {"units": "electrons"}
    return xr.Dataset(
        {"amplitude": amplitude}, coordinates, {"cell": list(opened.cell), "space_group": opened.space_group}
    )
