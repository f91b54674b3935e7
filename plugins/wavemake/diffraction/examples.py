"""The demo's structure."""

from pathlib import Path

import gemmi
import numpy as np


def write_example_structure(path: Path) -> None:
    """A made-up protein-sized coil of light atoms around four irons, whose edge is at 7112 eV."""
    random = np.random.default_rng(1)
    coil = 3 * np.sin(np.cumsum(random.normal(0, 0.25, (500, 3)), axis=0)) @ np.diag([4, 3, 3.5])
    positions = np.vstack([1.35 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]), coil]) + 14
    chain = gemmi.Chain("A")
    for number, position in enumerate(positions):
        symbol = "Fe" if number < 4 else "CCCNO"[number % 5]
        atom, residue = gemmi.Atom(), gemmi.Residue()
        atom.name, atom.element, atom.pos = symbol.upper(), gemmi.Element(symbol), gemmi.Position(*position)
        atom.b_iso, atom.occ = 18, 1
        residue.name, residue.seqid, residue.het_flag = "UNL", gemmi.SeqId(number + 1, " "), "H"
        residue.add_atom(atom)
        chain.add_residue(residue)
    structure, model = gemmi.Structure(), gemmi.Model(1)
    model.add_chain(chain)
    structure.add_model(model)
    structure.cell, structure.spacegroup_hm = gemmi.UnitCell(52, 61, 44, 90, 90, 90), "P 21 21 21"
    structure.write_pdb(str(path))
