"""Spectra, tables and structures as users have them."""

import gemmi
import numpy as np
import pytest

from wavemake import InputError
from wavemake.core.text import read_numbers
from wavemake.diffraction import StructureFactors, gaussian_spectrum, read_spectrum, read_structure, water_table
from wavemake.diffraction.examples import write_example_structure
from wavemake.diffraction.instrument import silicon_attenuation_mm
from wavemake.diffraction.reflections import read_hkl
from wavemake.diffraction.spectra import SaseSpectra

CELL = [40, 40, 30, 90, 90, 90]


def by_hkl(dataset):
    return dict(
        zip(zip(*(dataset[i].values.tolist() for i in "hkl"), strict=True), dataset["amplitude"].values, strict=True)
    )


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("9000.5 1\n9001 -2e-1\n", "ascii"),
        ("# comment\r\n9000.5\t1\r\n\r\n9001\t-0.2 7 extra # note\r\n", "utf-8-sig"),
        ("Spektrum für Lauf 7\nEnergie;Intensität\n9000,5;1\n;\n9001;-0,2\n", "cp1252"),
        ('"E","I"\n"9000.5","1"\n9001, -.2\n,\n', "utf-16"),
        ("2 columns follow\n  9.0005D3  +1\n  9001  \N{MINUS SIGN}0.2\nEnd of table\nmore text", "utf-8"),
        ("9000.5,1\n9001,\N{MINUS SIGN}0.2\n", "utf-8"),
        ('Run 7\n"9000,5",1\n9001,"-0,2"\n', "ascii"),
        ("\N{FULLWIDTH DIGIT NINE}000\N{FULLWIDTH FULL STOP}5 1\n9001 -0.2\n", "utf-8"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "t").write_bytes(text.encode(encoding))
    assert read_numbers(tmp_path / "t", 2).values.tolist() == [[9000.5, 1], [9001, -0.2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no rows"),
        ("9000 0\n9001 0\n", "spectrum is empty; supply"),
        ("9000 1\n9001 n/a\n9002 1\n", "line 2: expected a plain number for column 2, found 'n/a'"),
        ("9000 nan\n9001 1\n9002 1\n", "line 1: expected 2 numbers"),
        ("n/a 1\n9001 1\n9002 1\n", "line 1: expected 2 numbers"),
        ("E,I\n9000x,1\n9001,1\n", "line 2: expected 2 numbers"),
        ("E,I\n,1\n9001,1\n", "line 2: expected 2 numbers"),
        ("9000 high\n9001 1\n", "line 1: expected 2 numbers"),
        ("#DIV/0!,1\n9001,1\n", "line 1: expected 2 numbers"),
        ("about 9000.5,1.5\n9001,1\n", "line 1: expected 2 numbers"),
        ('"9,100.5",1\n"9,101.5",1\n', "line 1: expected a plain number for column 1, found '9,100.5'"),
        ("9 100,5;1\n9 101,5;1\n", "line 1: expected a plain number for column 1, found '9 100,5'"),
        ("200 9000\n500 9001\n900 9002\n600 9003\n300 9004\n", "column 2 is in order and the first is not"),
        ("9000 1\n9001\n", "line 2: expected a plain number for column 2"),
        ("9.0 1\n9.1 1\n", "not X-rays; set file_unit"),
        ("9000 1\n9000 2\n", "9000 is listed twice"),
    ],
)
def test_faults_in_a_spectrum_are_named(tmp_path, text, message):
    (tmp_path / "s.txt").write_text(text)
    with pytest.raises(InputError, match=f"s.txt: .*{message}"):
        read_spectrum(tmp_path / "s.txt")


def test_a_measured_spectrum_is_a_density_in_any_unit_and_order(tmp_path):
    energy = np.geomspace(8000, 10000, 900)
    density = np.exp(-(((energy - 9000) / 200) ** 2) / 2)
    np.savetxt(tmp_path / "ev", np.column_stack([energy, density]))
    np.savetxt(tmp_path / "a", np.column_stack([12398.42 / energy, density * energy**2]))
    for channels, weight in read_spectrum(tmp_path / "ev", channels=50), read_spectrum(tmp_path / "a", "A", 1000):
        assert (weight.sum(), channels @ weight) == pytest.approx((1, 9000), rel=1e-6)
    assert len(read_spectrum(tmp_path / "ev", channels=50)[0]) == 50


def test_two_colours_keep_their_shares_and_widths():
    energy, weight = gaussian_spectrum([7000, 7100], 10, 60, [3, 1])
    first = energy < 7050
    assert weight[first].sum() == pytest.approx(0.75)
    assert np.sqrt(np.cov(energy[first], aweights=weight[first], ddof=0)) == pytest.approx(10 / 2.355, rel=0.005)


def test_sase_spectra_are_spiky_and_average_to_their_envelope():
    energy, envelope = gaussian_spectrum(9000, 30, 200)
    sase, random = SaseSpectra(energy, envelope, 0.9), np.random.default_rng(0)
    relative = np.array([sase.draw(random) for _ in range(3000)]) / envelope
    np.testing.assert_allclose(relative.mean(axis=0), 1, atol=0.1)
    assert relative.std() == pytest.approx(1, abs=0.05)  # chaotic light
    assert np.corrcoef(relative[:, 1:].ravel(), relative[:, :-1].ravel())[0, 1] == pytest.approx(0.5, abs=0.05)


def test_silicon_absorbs_as_dials_has_it():
    assert 1 / silicon_attenuation_mm(12398.42 / 1.37611) == pytest.approx(10.68, rel=0.04)


def test_water_follows_its_source(public):
    stol, amplitude = np.loadtxt(public / "diffraction" / "water.stol").T
    np.testing.assert_allclose(water_table()[1], np.interp(water_table()[0], stol, amplitude), rtol=1e-3)


def test_atoms_match_direct_summation_at_each_energy(tmp_path):
    write_example_structure(tmp_path / "a.pdb")
    structure = gemmi.read_structure(str(tmp_path / "a.pdb"))
    structure.make_mmcif_document().write_file(str(tmp_path / "a.CIF"))
    (tmp_path / "fe.dat").write_text("eV f' f''\n7200 -4 3\n7000 -8 1\n")
    options = {"dmin_A": 4, "anomalous": {"FE": tmp_path / "fe.dat", "C": 0, "N": 0, "O": 0}}
    ours = by_hkl(read_structure(tmp_path / "a.pdb", [7000, 7100], **options))
    np.testing.assert_allclose(
        by_hkl(read_structure(tmp_path / "a.CIF", [7000, 7100], **options))[1, 2, 3], ours[1, 2, 3], rtol=1e-5
    )
    plain, with_unit = (
        gemmi.StructureFactorCalculatorX(structure.cell),
        gemmi.StructureFactorCalculatorX(structure.cell),
    )
    with_unit.addends.set(gemmi.Element("Fe"), 1)
    for hkl in (1, 2, 3), (-1, -2, -3), (7, -5, 2):
        normal = plain.calculate_sf_from_model(structure[0], hkl)
        sites = with_unit.calculate_sf_from_model(structure[0], hkl) - normal
        np.testing.assert_allclose(ours[hkl], np.abs(normal + np.array([-8 + 1j, -6 + 2j]) * sites), rtol=2e-4)
    assert not ours[1, 0, 0].any()
    tabulated = by_hkl(read_structure(tmp_path / "a.pdb", [7000, 7130], dmin_A=4))
    below, above = np.abs(np.array([tabulated[h] - tabulated[-h[0], -h[1], -h[2]] for h in tabulated])).mean(axis=0)
    assert above > 4 * below  # Friedel mates part at the iron edge
    with pytest.raises(InputError, match=r"anomalous.Fe: .*covers 7000 to 7200 eV"):
        read_structure(tmp_path / "a.pdb", 9000, **options)


def write_mtz(path, columns, rows):
    mtz = gemmi.Mtz(with_base=True)
    mtz.spacegroup = gemmi.SpaceGroup("P 4")
    mtz.set_cell_for_all(gemmi.UnitCell(*CELL))
    for label, kind in columns.items():
        mtz.add_column(label, kind)
    mtz.set_data(np.array(rows, np.float32))
    mtz.write_to_file(str(path))
    return path


def test_mtz_intensities_keep_their_anomalous_pairs(tmp_path):
    rows = [[1, 2, 3, 50, 16, 9], [2, 1, 1, 50, np.nan, 25], [3, 1, 1, 50, 4, -1], [4, 1, 1, 50, np.nan, np.nan]]
    file = write_mtz(tmp_path / "i.mtz", {"IMEAN": "J", "I(-)": "K", "I(+)": "K"}, rows)
    found = by_hkl(read_structure(file, 9000))
    assert [found[hkl][0] for hkl in [(1, 2, 3), (-2, 1, 3), (-1, -2, -3), (2, -1, -3)]] == [3, 3, 4, 4]
    assert (found[2, 1, 1], found[-2, -1, -1], found[3, 1, 1]) == (5, 5, 0)
    assert len(found) == 3 * 8
    assert by_hkl(read_structure(file, 9000, columns=["IMEAN"]))[4, 1, 1] == pytest.approx(50**0.5)
    with pytest.raises(InputError, match=r"columns: .* it has IMEAN, I\(-\)"):
        read_structure(file, 9000, columns=["FP"])


def test_hkl_files_with_a_crystfel_cell(tmp_path):
    (tmp_path / "x.cell").write_text(
        "CrystFEL unit cell file\na = 4.0 nm\nb = 40 A\nc = 30 A\nal = 90 deg\nbe = 90 deg\nga = 1.5707963 rad\n"
    )
    (tmp_path / "f.hkl").write_text("1 2 3 9 0.1\n-1 -2 -3 16 0.1\n2 1 1 25 0.1\n")
    (tmp_path / "i.hkl").write_text(
        "CrystFEL reflection list version 2.0\n"
        "Symmetry: 4\n h k l I phase sigma(I) nmeas\n1 2 3 9 - 1 4\nEnd of reflections\n"
    )
    options = {"cell_file": tmp_path / "x.cell", "space_group": "P4"}
    amplitudes = read_structure(tmp_path / "f.hkl", 9000, **options)
    np.testing.assert_allclose(amplitudes.attrs["cell"], CELL, rtol=1e-6)
    assert [by_hkl(amplitudes)[hkl][0] for hkl in [(-2, 1, 3), (2, -1, -3), (-2, -1, -1)]] == [9, 16, 25]
    assert by_hkl(read_structure(tmp_path / "i.hkl", 9000, **options))[1, 2, 3] == 3


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.hkl", "1 2 3 4\n1 2 3 5\n", {"cell": CELL, "space_group": "P 1"}, r"\[1, 2, 3\] is listed more than once"),
        ("a.hkl", "1 2 3 -4\n", {"cell": CELL, "space_group": "P 1"}, "set values: intensities"),
        ("a.hkl", "9000 9000 9000 4\n", {"cell": CELL, "space_group": "P 1"}, "more than the limit"),
        ("a.hkl", "1 2 3 4\n", {"cell": CELL}, "give the space_group"),
        ("a.hkl", "1 2 3 4\n", {"cell": CELL, "space_group": "Q 7"}, "no known space group"),
        ("a.hkl", "1 2 3 4\n", {"cell": CELL, "space_group": "P 6"}, "does not fit the cell"),
        ("a.mtz", "not an MTZ file", {}, "a.mtz: cannot be read as MTZ"),
        ("a.pdb", "REMARK nothing\n", {"dmin_A": 2}, "a.pdb: has no atoms"),
        (
            "a.pdb",
            "ATOM      1  CA  ALA A   1       1.000   2.000   3.000  1.00 20.00           C\n",
            {"dmin_A": 2},
            "has no unit cell",
        ),
    ],
)
def test_faults_in_a_structure_are_named(tmp_path, name, content, options, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_structure(tmp_path / name, 9000, **options)


def test_intensities_without_a_heading_are_not_taken_for_amplitudes(tmp_path):
    hkl = np.argwhere(np.ones((9, 9, 14))) + 1
    intensity = np.random.default_rng(0).exponential(1e4, len(hkl)) * np.exp(-(hkl**2).sum(axis=1) / 150)
    group, path = gemmi.SpaceGroup("P 1"), tmp_path / "a.hkl"
    np.savetxt(path, np.column_stack([hkl, intensity**0.5]), "%g")
    expected = read_hkl(path, group)
    np.savetxt(path, np.column_stack([hkl, intensity]), "%g")
    with pytest.raises(InputError, match=r"a.hkl: its fourth column has no heading, and varies as intensities do"):
        read_hkl(path, group)
    np.testing.assert_allclose(read_hkl(path, group, "intensities")[1], expected[1], rtol=1e-5)


def test_a_read_structure_becomes_structure_factors(tmp_path):
    (tmp_path / "a.hkl").write_text("1 2 3 40\n-2 0 1 50\n")
    factors = StructureFactors.from_xarray(
        read_structure(tmp_path / "a.hkl", 9000, cell=CELL, space_group="P 1"), default_F=3
    )
    listed = dict(zip(map(tuple, factors.hkl.tolist()), factors.amplitude[:, 0], strict=True))
    assert (listed[1, 2, 3], listed[-2, 0, 1], factors.default_F, factors.channels) == (40, 50, 3, 1)
