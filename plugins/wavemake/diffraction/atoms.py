"""Structure factors of an atomic model, at each energy."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gemmi
import numpy as np

from wavemake.core.device import require_memory
from wavemake.core.errors import InputError, about, reading
from wavemake.core.text import read_curve, read_text
from wavemake.diffraction.crystal import cell_vectors
from wavemake.diffraction.structure_factors import MAX_BOX, check_table_size

_LAST_TABULATED_ELEMENT = 92
_ROWS_AT_ONCE = 4096
_MOST_BYTES = 2**30
_MOST_ATOMS = 5 * 10**7
_MOST_GRID_POINTS = 2**33


def read_atoms(path: Path) -> gemmi.Structure:
    """A PDB or mmCIF file's first model, with its cell and space group checked."""
    text = read_text(path, _MOST_BYTES)
    with reading(path, "PDB or mmCIF"):
        structure = gemmi.read_structure_string(text, format=gemmi.CoorFormat.Detect)
        if not len(structure) or not structure[0].count_atom_sites():
            raise InputError("has no atoms; supply a PDB or mmCIF file of coordinates, or reflections as .mtz or .hkl")
        if not structure.cell.is_crystal():
            raise InputError("has no unit cell; supply a CRYST1 line, or _cell in mmCIF")
        cell_vectors(*structure.cell.parameters)
        if structure.find_spacegroup() is None:
            raise InputError(f"has no known space group (found {structure.spacegroup_hm!r})")
        for site in structure[0].all():
            if site.atom.element.atomic_number == 0 or site.atom.element.it92 is None:
                raise InputError(f"atom {site} is of no known element; supply its symbol in the element column")
        if (atoms := structure[0].count_atom_sites() * (1 + sum(not op.given for op in structure.ncs))) > _MOST_ATOMS:
            raise InputError(f"its NCS operators make {atoms} atoms, more than the limit of {_MOST_ATOMS}")
        structure.expand_ncs(gemmi.HowToNameCopiedChain.Dup)
        return structure


def reflections_within(cell: gemmi.UnitCell, dmin_A: float, channels: int) -> np.ndarray:
    """Every hkl of P1 to a resolution, Friedel mates apart, without 000."""
    check_table_size(4 / 3 * math.pi * cell.volume / dmin_A / dmin_A / dmin_A, channels)
    if math.prod(2 * edge / dmin_A + 1 for edge in cell.parameters[:3]) > 4 * MAX_BOX:  # gemmi visits them all
        raise InputError(f"the cell's indices within {dmin_A:.3g} Å span more than the limit of 2^28 reflections")
    hkl = gemmi.make_miller_array(cell, gemmi.SpaceGroup("P 1"), dmin_A, unique=False)
    if not len(hkl):
        raise InputError(f"the cell has no reflection within {dmin_A:.3g} Å")
    return hkl


def dispersion(
    structure: gemmi.Structure, energy_eV: np.ndarray, anomalous: bool | Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """f' + i f'' at each energy, by element. A mapping gives some elements a file, or the values themselves."""
    if anomalous is False:
        return {}
    elements = sorted({site.atom.element.name for site in structure[0].all()})
    given = {} if anomalous is True else {symbol.capitalize(): curve for symbol, curve in anomalous.items()}
    if strangers := given.keys() - set(elements):
        raise InputError(f"anomalous: the model has no {min(strangers)}, only {', '.join(elements)}")
    curves = {}
    for symbol in elements:
        number = gemmi.Element(symbol).atomic_number
        if isinstance(given.get(symbol), str | Path):
            with about(f"anomalous.{symbol}"):
                curves[symbol] = _read_anomalous(Path(given[symbol]), energy_eV, number)
        elif symbol in given:
            curves[symbol] = np.full(energy_eV.shape, given[symbol], complex)
        elif number > _LAST_TABULATED_ELEMENT:
            raise InputError(f"anomalous: there is no tabulated f' and f'' for {symbol}; supply a curve")
        else:
            curves[symbol] = np.array([complex(*gemmi.cromer_liberman(number, energy)) for energy in energy_eV])
    return {symbol: curve for symbol, curve in curves.items() if curve.any()}


def _read_anomalous(path: Path, energy_eV: np.ndarray, atomic_number: int) -> np.ndarray:
    energy, real, imaginary = read_curve(path, 3)
    if energy_eV.min() < energy[0] or energy_eV.max() > energy[-1]:
        raise InputError(
            f"{path}: covers {energy[0]:g} to {energy[-1]:g} eV, but the spectrum needs {energy_eV.min():g} to "
            f"{energy_eV.max():g}; supply columns of eV, f' and f''"
        )
    if imaginary.min() < 0 <= real.min():
        raise InputError(f"{path}: its third column, f'', is negative; supply columns of eV, f' and f''")
    if np.median(real) > atomic_number / 2:
        raise InputError(f"{path}: its second column looks like f1, which is {atomic_number} + f'; supply f'")
    return np.interp(energy_eV, energy, real + 1j * imaginary)


def amplitudes_of(structure: gemmi.Structure, hkl: np.ndarray, curves: Mapping[str, np.ndarray]) -> np.ndarray:
    """|F₀ + Σ (f' + i f'') G| as (reflection, energy), where G is an element's sites with unit scattering factor."""
    dmin_A = float(structure.cell.calculate_d_array(hkl).min()) * 0.999
    parts = [_transform(gemmi.DensityCalculatorX(), structure, structure[0], hkl, dmin_A)]
    for symbol in curves:
        # To neutrons an atom is a point, so making its scattering length 1 leaves just the sites.
        points, element = gemmi.DensityCalculatorN(), gemmi.Element(symbol)
        points.addends.set(element, 1 - element.neutron92.get_coefs()[0])
        sites = gemmi.Selection(f"[{symbol}]").copy_model_selection(structure[0])
        parts.append(_transform(points, structure, sites, hkl, dmin_A))
    basis = np.stack(parts, axis=1)
    # Absent reflections come out as rounding noise, and exact zeros let them be culled.
    basis[structure.find_spacegroup().operations().systematic_absences(hkl)] = 0
    factors = np.stack(np.broadcast_arrays(np.ones(1), *curves.values())).astype(np.complex64)
    amplitudes = np.empty((len(hkl), factors.shape[1]), np.float32)
    for start in range(0, len(hkl), _ROWS_AT_ONCE):
        np.abs(basis[start : start + _ROWS_AT_ONCE] @ factors, out=amplitudes[start : start + _ROWS_AT_ONCE])
    return amplitudes


def check_density_grid(cell: gemmi.UnitCell, dmin_A: float) -> None:
    """Atoms are sampled finely even for a low resolution, so few reflections may still need a large grid."""
    finest_A, rate = _sampling(dmin_A)
    if (points := cell.volume * (2 * rate / finest_A) ** 3) > _MOST_GRID_POINTS:
        raise InputError(f"its cell needs a grid of {points:.3g} points, more than the limit of 2^33")
    require_memory(int(8 * points), "cpu", "transforming its atoms")


def _sampling(dmin_A: float) -> tuple[float, float]:
    return min(dmin_A, 2.5), 1.5 if dmin_A < 2 else 2


def _transform(density: Any, structure: gemmi.Structure, model: gemmi.Model, hkl: np.ndarray, dmin_A: float) -> Any:
    # These settings are within 2e-6 of direct summation, relative to the largest amplitude.
    (density.d_min, density.rate), density.cutoff = _sampling(dmin_A), 1e-7
    density.set_refmac_compatible_blur(model)
    density.grid.setup_from(structure)
    density.put_model_density_on_grid(model)
    return gemmi.transform_map_to_f_phi(density.grid, half_l=True).get_value_by_hkl(hkl, unblur=density.blur)
