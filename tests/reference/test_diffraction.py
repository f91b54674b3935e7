"""Against simtbx."""

import numpy as np
import pytest

import cases
from benchmarks import workloads
from wavemake.diffraction import Background, Beam, Crystal, Noise, StructureFactors, add_noise, read_structure, simulate
from wavemake.geometry import Detector, Panel, Sensor
from wavemake.geometry.dials import read_expt, read_expt_beam, read_expt_cells


def case_names(*kinds):
    described = {name: cases.inputs("diffraction", name) for name in cases.names("diffraction", "[0-9]*.json")}
    return [name for name, case in described.items() if case["kind"] in kinds and not case.get("curved")]


def simulate_case(case, arrays, **options):
    step = case["pixel_mm"]
    panels = [
        Panel(p["origin_mm"], step * np.array(p["fast"]), step * np.array(p["slow"]), case["panel_shape"])
        for p in case["panels"]
    ]
    sensor = case["sensor"]
    detector = Detector(
        panels, sensor and Sensor(sensor["layers"] * sensor["layer_mm"], sensor["attenuation_mm"], sensor["layers"])
    ).select(**(case["roi"] or {}), pixels=arrays.get("pixel_list"))
    sources = case["sources"]
    if case["kind"] == "background" and (chosen := case["background"]["override_source"]) >= 0:
        sources = [sources[chosen] | {"weight": len(sources)}]
    polarisation = case["polarisation"] or {"kahn": None, "axis": (1, 0, 0)}
    beam = Beam(
        [source["wavelength_A"] for source in sources],
        [source["weight"] for source in sources],
        direction=[source["direction"] for source in sources],
        channel=[source.get("channel", 0) for source in sources],
        fluence_per_m2=case["fluence_per_m2"],
        polarisation=polarisation["kahn"],
        polarisation_axis=polarisation["axis"],
    )
    options |= {"oversample": case["oversample"], "point_pixel": case["point_pixel"]}
    if case["kind"] == "background":
        matter = Background(arrays["stol"], arrays["F_bg"], case["background"]["molecules"], extrapolate=True)
        return simulate(detector, beam, background=matter, **options).values
    crystal = dict(case["crystal"])
    vectors = [crystal.pop(key) for key in ("a_A", "b_A", "c_A")]
    factors = StructureFactors.from_box(arrays["F"], **case["structure_factors"])
    crystal = Crystal(vectors, **crystal, mosaic_in_lab_frame=True)
    return simulate(detector, beam, crystal, factors, dmin_A=case["dmin_A"], **options).values


@pytest.mark.parametrize("name", case_names("spots", "background"))
@pytest.mark.parametrize(("options", "of_peak", "of_sum"), [({}, 1e-4, 1e-5), ({"dtype": "float64"}, 1e-10, 1e-10)])
def test_image(name, options, of_peak, of_sum, device):
    arrays = cases.arrays("diffraction", name)
    image = simulate_case(cases.inputs("diffraction", name), arrays, device=device, **options)
    expected = arrays["image"]
    assert np.abs(image - expected).max() <= of_peak * expected.max()
    assert image.sum(dtype=float) == pytest.approx(expected.sum(), rel=of_sum)


@pytest.mark.parametrize("name", case_names("psf"))
def test_point_spread(name, device):
    arrays = cases.arrays("diffraction", name)
    for spread, expected in zip(cases.inputs("diffraction", name)["psf"], arrays["image"], strict=True):
        source = arrays["input"].astype(float).reshape(1, *expected.shape)
        blurred = add_noise(source, Noise(poisson=False, point_spread=spread), device=device).values[0]
        assert np.abs(blurred - expected).max() <= 1e-10 * expected.max()


@pytest.mark.parametrize("case", cases.inputs("diffraction", "noise_moments"))
def test_noise_moments(case, device):
    shared_keys = {key: case[key] for key in ("flicker", "calibration", "offset_adu", "readout_adu")}
    photons = np.full((1, 1, case["pixels"]), case["photons"], np.float32)
    values = add_noise(photons, Noise(gain_adu=case["gain"], **shared_keys), device=device).values
    assert values.mean(dtype=float) == pytest.approx(case["mean"], abs=5 * np.sqrt(2 * case["variance"] / values.size))
    assert values.var(dtype=float) == pytest.approx(case["variance"], rel=0.005)


@pytest.mark.parametrize("name", workloads.D_CHECKS)
def test_benchmark_values(name, device):
    checks, shot = cases.arrays("diffraction", "benchmark_checks"), workloads.d_shot(name)
    total, peak = workloads.D_CHECKS[name]
    of_sum, of_peak = workloads.D_TOLERANCE.get(name, workloads.DEFAULT_TOLERANCE)
    name = "D1" if name == "D4b" else name  # its tiles hold all of D1's photons
    index, value, sums = (checks[f"{name}_{key}"] for key in ("index", "value", "sums"))
    whole = name != "D2" or device == "gpu"  # 9e9 terms
    if not whole:
        shot = workloads.Shot(shot.detector.select(pixels=index), shot.beam, shot.crystals, shot.factors, shot.options)
    image = shot(device=device).values
    assert np.abs(image.ravel()[index] - value).max() <= of_peak * peak
    if whole:
        assert image.sum(dtype=float) == pytest.approx(total, rel=of_sum)
        assert image.max() == pytest.approx(peak, rel=of_peak)
        assert np.abs(image.reshape(len(sums), -1).sum(axis=1, dtype=float) - sums).max() <= of_peak * sums.max()


@pytest.mark.parametrize("name", cases.inputs("diffraction", "expt_geometry"))
def test_expt_geometry(name, public):
    expected, file = cases.inputs("diffraction", "expt_geometry")[name], public / "diffraction" / name
    detector, beam = read_expt(file), read_expt_beam(file)
    for ours, theirs in zip(detector.panels, expected["panels"], strict=True):
        np.testing.assert_allclose(ours.origin_mm, theirs["origin_mm"], atol=1e-8)
        np.testing.assert_allclose(ours.fast_step_mm, np.multiply(theirs["fast"], theirs["pixel_mm"][0]), atol=1e-9)
        np.testing.assert_allclose(ours.slow_step_mm, np.multiply(theirs["slow"], theirs["pixel_mm"][1]), atol=1e-9)
        assert list(ours.shape[::-1]) == theirs["size_fast_slow"]
    thickness, mu = theirs["thickness_mm"], theirs["mu_per_mm"]
    assert detector.sensor == (Sensor(thickness, 1 / mu) if thickness else None)
    assert (beam.wavelength_A, *beam.direction) == (expected["wavelength_A"], *expected["direction"])
    assert beam.polarisation == pytest.approx(2 * expected["polarization_fraction"] - 1)
    assert beam.polarisation_axis @ expected["polarization_normal"] == 0
    if expected["abc_A"]:
        assert len(read_expt_cells(file)) == expected["experiments"]
        np.testing.assert_allclose(read_expt_cells(file)[0], expected["abc_A"], atol=1e-9)


def test_amplitudes_of_4bs7(public):
    expected = cases.arrays("diffraction", "4bs7_amplitudes")
    dispersion = {"Yb": -12 + 10j} | dict.fromkeys("CNOS", 0)
    ours = read_structure(public / "diffraction" / "4bs7.pdb", 8950, dmin_A=3.999, anomalous=dispersion)
    by_hkl = dict(
        zip(zip(*(ours[index].values for index in "hkl"), strict=True), ours["amplitude"].values[:, 0], strict=True)
    )
    listed = [by_hkl[tuple(hkl)] for hkl in expected["hkl"]]
    np.testing.assert_allclose(listed, expected["F"], atol=2e-6 * expected["F"].max())
