"""Reflections, models, beams and constants: defaults that would be wrong, and headers that ask for too much."""

import gzip
import json
import zipfile

import gemmi
import numpy as np
import pytest

from wavemake import InputError
from wavemake.detector.constant_files import find_constants
from wavemake.detector.models import MODELS
from wavemake.detector.parameters import ConstantsSource
from wavemake.diffraction import read_spectrum, read_structure
from wavemake.diffraction.atoms import read_atoms
from wavemake.diffraction.reflections import read_cell, read_hkl, read_mtz
from wavemake.geometry.dials import read_expt_beam

P1 = gemmi.SpaceGroup("P 1")
PDB = """\
CRYST1   10.000   10.000   10.000  90.00  90.00  90.00 P 1
HETATM    1 FE    FE A   1       1.000   2.000   3.000  1.00 20.00          FE
"""


def saved(folder, name, text):
    (folder / name).write_text(text, "utf-8")
    return folder / name


@pytest.mark.parametrize(
    ("heading", "amplitude"),
    [
        ("", 9),
        ("H;K;L;Fobs", 9),
        ("h k l F²", 3),
        ("# h k l Fo^2 sigma", 3),
        ('"h","k","l","IMEAN"', 3),
        ("h k l indices", 9),
    ],
)
def test_a_heading_tells_intensities(tmp_path, heading, amplitude):
    assert read_hkl(saved(tmp_path, "a.hkl", f"{heading}\n1 2 3 9\n"), P1)[1].tolist() == [amplitude] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("l k h F\n1 2 3 9\n", "line 1: expected the columns h, k, l"),
        ("h k l sigF F\n1 2 3 1 9\n", "line 1: expected the columns h, k, l"),
        ("1 2 3 9 1\n0 0 0 0 0\n", "line 2: SHELX's closing zeros"),
        ("1 2 3 9\n1 2.5 3 9\n", "line 2: expected three whole numbers"),
        ("1 2 3\n1 2 4 9\n", "line 1: expected 4 numbers"),
    ],
)
def test_ambiguous_reflections(tmp_path, text, message):
    with pytest.raises(InputError, match=f"a.hkl: {message}"):
        read_hkl(saved(tmp_path, "a.hkl", text), P1)


def test_mtz_measurements_win_over_a_map(tmp_path):
    mtz = gemmi.Mtz(with_base=True)
    mtz.spacegroup = P1
    mtz.set_cell_for_all(gemmi.UnitCell(10, 10, 10, 90, 90, 90))
    for label, kind in {"FWT": "F", "PHWT": "P", "IMEAN": "J"}.items():
        mtz.add_column(label, kind)
    mtz.set_data(np.array([[1, 2, 3, 7, 90, 16]], np.float32))
    mtz.write_to_file(str(file := tmp_path / "a.mtz"))
    assert read_mtz(file)[2][1].tolist() == [4, 4]
    file.write_bytes(file.read_bytes().replace(b"6            1 ", b"6   2000000000 "))
    with pytest.raises(InputError, match="asks for 2000000000 reflections"):
        read_mtz(file)


def test_cell_files(tmp_path):
    text = "A = 4,5 NM\nb=40\N{ANGSTROM SIGN}\nc = 30 A\nal = 90°\nbe = 90 deg\nga = 90 deg\n"
    assert read_cell(saved(tmp_path, "x.cell", text)) == (45, 40, 30, 90, 90, 90)
    with pytest.raises(InputError, match="line 3: expected a line such as 'c = 79"):
        read_cell(saved(tmp_path, "x.cell", text.replace("30 A", "30")))


def test_atoms_from_windows_or_packed(tmp_path):
    (tmp_path / "a.pdb").write_bytes(PDB.replace("\n", "\r\n").encode("utf-16"))
    (tmp_path / "a.pdb.gz").write_bytes(gzip.compress(PDB.encode("utf-8-sig")))
    for name in "a.pdb", "a.pdb.gz":
        assert [site.atom.pos.tolist() for site in read_atoms(tmp_path / name)[0].all()] == [[1, 2, 3]]


def test_a_huge_cell_is_refused_at_any_resolution(tmp_path):
    file = saved(tmp_path, "a.pdb", PDB.replace("   10.000", " 9999.000"))
    for dmin_A in 1e-200, 2, 2000:
        with pytest.raises(InputError, match="more than the limit"):
            read_structure(file, 9000, dmin_A=dmin_A)


def test_other_quantities_are_not_taken_for_ours(tmp_path):
    henke = saved(tmp_path, "fe.nff", "E(eV)\tf1\tf2\n8000\t24.8\t3.2\n10000\t26.0\t2.3\n")
    with pytest.raises(InputError, match="looks like f1"):
        read_structure(saved(tmp_path, "a.pdb", PDB), 9000, dmin_A=3, anomalous={"Fe": henke})
    with pytest.raises(InputError, match="its heading says nm"):
        read_spectrum(saved(tmp_path, "s.csv", "Wavelength (nm),counts\n0.13,1\n0.14,2\n"), "A")


def beam_of(folder, **changes):
    beam = {"direction": [0, 0, 1], "wavelength": 1, "polarization_normal": [0, 1, 0], "polarization_fraction": 0.8}
    return read_expt_beam(saved(folder, "a.expt", json.dumps({"experiment": [{"beam": 0}], "beam": [beam | changes]})))


def test_an_expt_beam_is_polarised_as_dials_corrects_for(tmp_path):
    """DIALS gives the fraction to a field in the plane of polarisation, and the rest to one along its normal."""
    beam, ray = beam_of(tmp_path), np.array([0.48, 0.6, -0.64])
    along, across = (ray @ beam.polarisation_axis) ** 2, (ray @ np.cross(beam.direction, beam.polarisation_axis)) ** 2
    kahn = (1 + (ray @ beam.direction) ** 2 - beam.polarisation * (along - across)) / 2
    assert kahn == pytest.approx(0.8 * (1 - 0.48**2) + 0.2 * (1 - 0.6**2))


@pytest.mark.parametrize(
    "change", [{"direction": [np.nan, 0, 1]}, {"wavelength": 0}, {"polarization_fraction": 99}, {"probe": "neutron"}]
)
def test_faulty_expt_beams(tmp_path, change):
    with pytest.raises(InputError, match=r"a.expt: (direction|its beam|expected a beam)"):
        beam_of(tmp_path, **change)


def test_constants_are_sized_before_they_are_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "c.npz", "w") as archive, archive.open("Offset.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 128, 512)})
    with pytest.raises(InputError, match=r"c.npz: Offset: .* limit of 2\^30 values"):
        find_constants([tmp_path / "c.npz"], MODELS["dssc"], ConstantsSource(), (128, 512))
