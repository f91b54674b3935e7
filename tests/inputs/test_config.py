"""Configs as people type them."""

import pytest
import yaml

from wavemake import InputError
from wavemake.core.yaml_files import ConfigFiles, read_yaml
from wavemake.diffraction.parameters import BeamDescription, Spectrum
from wavemake.traveltime.parameters import Solving

ALIASES = "a0: &a0 [0]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(20))


def as_written(folder, text, **overrides):
    (folder / "c.yaml").write_text(text)
    return ConfigFiles([folder / "c.yaml"]).as_written(yaml.safe_load(text) | overrides)


def test_names_and_numbers_are_what_was_typed(tmp_path):
    text = "jobs: {007: {shots: 010}, no: [1:30], 1.10: {on: yes}, 2024-01-05: 0, 2024_01: 0.5}\nseed: 010\n"
    jobs = {"007": {"shots": "010"}, "no": ["1:30"], "1.10": {"on": True}, "2024-01-05": 0, "2024_01": 0.5}
    assert as_written(tmp_path, text, seed=3) == {"jobs": jobs, "seed": 3}
    assert Spectrum.parse({"energy_eV": 9000, "fwhm_eV": 1, "channels": "010"}).channels == 10


def test_merged_keys_may_be_replaced(tmp_path):
    text = "a: &a {x: 010, y: 1}\nb: {<<: *a, y: 2}\n"
    assert as_written(tmp_path, text)["b"] == {"x": "010", "y": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  x: 1\n  x: 2\n", "line 3: the key 'x' is also on line 2"),
        ("7: a\n007: b\n", "line 2: the key '007' needs quotes to differ from '7' on line 1"),
        (ALIASES, r"line 8: has more than the limit of 10\^7 values"),
        ("a: &a [*a]\n", r"line 1: has more than the limit"),
    ],
    ids=["twice", "same number", "aliases", "loop"],
)
def test_traps_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=f"c.yaml: {message}"):
        as_written(tmp_path, text)
    with pytest.raises(InputError, match=f"c.yaml: {message}"):
        read_yaml(tmp_path / "c.yaml")


def test_yaml_from_windows(tmp_path):
    (tmp_path / "c.yaml").write_bytes("name:\N{NO-BREAK SPACE}Zürich\r\n".encode("utf-16"))
    assert read_yaml(tmp_path / "c.yaml") == {"name": "Zürich"}
    (tmp_path / "c.yaml").write_text("a:\n\tb: 1\n")
    with pytest.raises(InputError, match=r"c.yaml: line 2: cannot be read as YAML"):
        read_yaml(tmp_path / "c.yaml")


def test_a_fault_is_found_in_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.yaml").write_text("toy:\n  v1.2:\n    Rows: 0\n    colums: 1\n    list:\n      - 1\n      - x\n")
    (tmp_path / "b.yaml").write_text("toy:\n  other: {}\n")
    files = ConfigFiles(["a.yaml", "b.yaml"])
    for message, place in [
        ("toy.v1.2.rows: must be positive", "a.yaml: {} (line 3)"),
        ("toy.v1.2: unknown key 'colums'; did you mean 'columns'?", "a.yaml: {} (line 4)"),
        ("toy.v1.2.list.1: should be a number", "a.yaml: {} (line 7)"),
        ("toy.other.rows: is required", "b.yaml: {} (line 2)"),
        ("device: should be cpu", "the config: {}"),
    ]:
        assert files.located(message) == place.format(message)


def test_letter_case_exponents_and_decimal_commas():
    typed = "Spectrum:\n  FILE: s.txt\n  file_unit: KEV\nfluence_per_m2: 1e12\nfluence_spread: 0,25\n"
    plain = {"spectrum": {"file": "s.txt", "file_unit": "keV"}, "fluence_per_m2": 10**12, "fluence_spread": 0.25}
    assert BeamDescription.parse(yaml.safe_load(typed)) == BeamDescription.parse(plain)
    assert Solving.parse({"phases": ["p", "s"], "teleseismic": "AK135"}) == Solving(
        phases=["P", "S"], teleseismic="ak135"
    )
    with pytest.raises(InputError, match=r"Energy_eV: .*got '9,000'"):
        Spectrum.parse({"Energy_eV": "9,000"})
    with pytest.raises(InputError, match="energy_eV is given twice"):
        Spectrum.parse({"energy_eV": 9000, "energy_ev": 8000})
