"""Properties of the forward model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.every_term import every_term
from wavemake import InputError
from wavemake.diffraction import (
    Background,
    Beam,
    Crystal,
    Noise,
    StructureFactors,
    add_noise,
    cell_vectors,
    divergent_directions,
    list_spots,
    mosaic_domains,
    oversample_for,
    rotation,
    simulate,
    simulate_channels,
    water_table,
)
from wavemake.geometry import Detector, Panel, Sensor, curved_detector

SEEDS = st.integers(0, 2**32)
SHAPES = ["gauss", "gauss_argchk", "tophat", "round", "square"]
HKL_MIN = (-12, -12, -12)
FLAT = StructureFactors([(0, 0, 0)], [0], default_F=100)
CELL = cell_vectors(31, 38, 27, 88, 104, 97) @ rotation((1, 2, 3), 40).T
BEAM = Beam.from_spectrum([9000], fluence_per_m2=1e24)
SMALL = Detector.flat((48, 64), 0.5, 60, sensor=Sensor(0.3, 0.2, 2))


def random_shot(seed, shape):
    """Oblique cells, needles, plates, wide spectra, mosaics, rotation, divergence, tilted panels of both hands."""
    random = np.random.default_rng(seed)

    def turn(degrees):
        return rotation(random.normal(size=3), random.uniform(0, degrees))

    panels = []
    for _ in range(2):
        frame, step = turn(50), random.uniform(0.2, 1.2)
        origin = turn(60) @ (-8, 8, -random.uniform(40, 90))
        panels.append(Panel(origin, frame @ (step * random.choice([-1, 1]), 0, 0), frame @ (0, -step, 0), (21, 35)))
    detector = Detector(panels, Sensor(random.uniform(0.1, 2), 0.5, 2))
    places = random.random(5) if seed % 2 else np.linspace(0, 1, 5)  # an even spectrum has a loop of its own
    energy = random.uniform(7000, 12000) * (1 + random.choice([1e-3, 0.03, 0.2]) * places)
    direction = divergent_directions(random.choice([1, 20]), 2, seed) if random.random() < 0.5 else (0, 0, -1)
    beam = Beam.from_spectrum(energy, random.random(5), direction=direction, fluence_per_m2=1e24, polarisation=0.7)
    crystal = Crystal(
        cell_vectors(*random.uniform(12, 70, 3), *random.uniform(70, 110, 3)) @ turn(180).T,
        random.choice([1, 3, 10, 25, 60], 3),
        shape=shape,
        mosaic=mosaic_domains(random.choice([0.02, 1]), 3, seed) @ turn(1),
        fudge=random.choice([0.5, 1, 2]),
        phi_deg=random.uniform(0, 90) + np.array([0, 0.7]) if random.random() < 0.5 else None,
    )
    box = random.uniform(20, 100, (5, 25, 25, 25)) * (random.random((25, 25, 25)) < 0.7)
    return detector, beam, crystal, box, random.choice([0, 40])


@pytest.mark.parametrize("shape", SHAPES)
@given(seed=SEEDS)
def test_the_culled_sum_is_the_sum_over_every_term(shape, seed, device):
    detector, beam, crystal, box, default = random_shot(seed, shape)
    factors = StructureFactors.from_box(box, HKL_MIN, default_F=default)
    expected = every_term(detector, beam, crystal, box, HKL_MIN, 2, default)
    # What a pixel would get if every term sat on a lattice point with the largest amplitude
    ceiling = 7.95e-30 * 1e24 * (100 * crystal.cells.prod()) ** 2 * detector.solid_angle_sr()
    for dtype, dropped, rounding in ("float64", 4e-31, 1e-9), ("float32", 1e-8, 1e-4):
        if (shape, dtype) != ("tophat", "float32"):  # rounding may move a sample across its edge
            image = simulate(detector, beam, crystal, factors, oversample=2, dtype=dtype, device=device).values
            assert np.all(np.abs(image - expected) <= dropped * ceiling + rounding * expected.max())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("cell", [CELL, cell_vectors(40, 40, 25, 90, 90, 120)])
def test_automatic_oversampling_gives_spot_sums_within_one_percent(shape, cell, device):
    crystal = Crystal(cell, 24, shape=shape)
    finer = min(3 * oversample_for(crystal, SMALL, BEAM.wavelength_A[0]), 1024)
    automatic, converged = (
        list_spots(SMALL, BEAM, crystal, FLAT, oversample=m, device=device) for m in ("auto", finer)
    )
    sums = [
        dict(zip(zip(*(s[i].values for i in "hkl"), strict=True), s["photons"].values, strict=True))
        for s in (automatic, converged)
    ]
    strong = [hkl for hkl, photons in sums[1].items() if photons > 0.1 * converged["photons"].max()]
    assert len(strong) >= 3
    np.testing.assert_allclose([sums[0][hkl] for hkl in strong], [sums[1][hkl] for hkl in strong], rtol=0.01)


def test_channels_sum_to_the_fused_image(device):
    detector, beam, crystal, box, _ = random_shot(5, "gauss")
    scene = detector, beam, crystal, StructureFactors.from_box(box, HKL_MIN, default_F=40)
    options = {"background": Background([0, 1], [3, 2], 1e10), "oversample": 2, "device": device}
    channels, fused = simulate_channels(*scene, **options), simulate(*scene, **options)
    np.testing.assert_allclose(channels["energy"], 12398.42 / beam.wavelength_A[:5])
    np.testing.assert_allclose(channels.sum("energy"), fused, rtol=1e-5)


def test_crystals_add_and_selected_pixels_equal_the_full_image(device):
    crystals = [Crystal(CELL, 8), Crystal(CELL[[1, 2, 0]], 5, shape="round")]
    both = simulate(SMALL, BEAM, crystals, FLAT, device=device).values
    np.testing.assert_allclose(
        both, sum(simulate(SMALL, BEAM, one, FLAT, device=device) for one in crystals), rtol=1e-6
    )
    part = SMALL.select(slow=(3, 40), mask=np.random.default_rng(0).random(SMALL.shape) < 0.3)
    np.testing.assert_allclose(simulate(part, BEAM, crystals, FLAT, device=device), both * part.selected, rtol=1e-6)


def test_spots_hold_the_images_photons_and_lie_where_bragg_puts_them(device):
    detector = curved_detector(60, (2, 3), (48, 48), 0.4, "sphere")
    crystal = Crystal(CELL, 30, spot_scale=1e3)
    spots = list_spots(detector, BEAM, crystal, FLAT, least_photons=0, device=device)
    assert spots["photons"].sum() == pytest.approx(
        float(simulate(detector, BEAM, crystal, FLAT, device=device).sum()), rel=1e-5
    )
    inside = (np.minimum(spots["slow"], spots["fast"]) > 3) & (np.maximum(spots["slow"], spots["fast"]) < 45)
    spots = spots.isel(spot=inside & (spots["photons"] > 0.05 * spots["photons"].max()))
    position = detector.position_mm(spots["panel"].values, spots["slow"].values, spots["fast"].values)
    transfer = (position / np.linalg.norm(position, axis=1, keepdims=True) - (0, 0, -1)) / BEAM.wavelength_A[0]
    assert spots.sizes["spot"] > 5
    np.testing.assert_allclose(transfer @ CELL.T, np.stack([spots[index] for index in "hkl"], axis=1), atol=0.05)


def test_domains_turn_with_the_crystal(device):
    mosaic, spindle = mosaic_domains(1, 4), rotation((1, 0, 0), 70)
    turned = simulate(SMALL, BEAM, Crystal(CELL, 10, mosaic=mosaic, phi_deg=[70]), FLAT, device=device)
    mounted = simulate(
        SMALL, BEAM, Crystal(CELL @ spindle.T, 10, mosaic=spindle @ mosaic @ spindle.T), FLAT, device=device
    )
    assert np.abs(turned - mounted).max() <= 1e-5 * mounted.max()


def test_hexagons_tile_the_plane_and_have_their_spots_at_their_centres(device):
    panel = Panel((-15, 13, -60), (0.472, 0, 0), (0, -0.472 * 0.75**0.5, 0), (64, 64))
    crystal = Crystal(CELL, 12, spot_scale=1e4)
    hexagons, squares = (Detector([panel], hexagonal=shape) for shape in (True, False))
    first, second = (list_spots(d, BEAM, crystal, FLAT, least_photons=3, device=device) for d in (hexagons, squares))
    brightest = first.isel(spot=first["photons"].argmax("spot"))
    assert brightest["photons"].item() == pytest.approx(second["photons"].max().item(), rel=1e-3)
    image, centres = simulate(hexagons, BEAM, crystal, FLAT, device=device).values[0], hexagons.centres_mm(0)
    position = hexagons.position_mm(0, brightest["slow"].item(), brightest["fast"].item())
    near = np.linalg.norm(centres - position, axis=-1) < 1.2
    np.testing.assert_allclose(np.average(centres[near], 0, image[near]), position, atol=0.04)


def test_the_tabulated_background_is_the_direct_one(device):
    detector = Detector.flat((200, 200), 0.6, 70, sensor=Sensor(0.3, 0.2, 2))
    beam = Beam.from_spectrum([8000, 9000, 9100], direction=divergent_directions(5, 2), fluence_per_m2=1e22)
    water = Background(*water_table(), 1e12)
    direct, tabulated = (
        simulate(detector, beam, background=water, dtype=t, device=device) for t in ("float64", "float32")
    )
    np.testing.assert_allclose(tabulated, direct, rtol=2e-6)


def test_the_one_source_shortcut_carries_the_whole_weight(device):
    beam = Beam([1.3, 1.301], [2, 1], fluence_per_m2=1e22)
    full, short = (
        simulate(SMALL, beam, background=Background(*water_table(), 1e12, one_source=one), device=device)
        for one in (False, True)
    )
    np.testing.assert_allclose(short, full, rtol=1e-4)


@pytest.mark.parametrize("mean", [0.02, 3, 11.9, 12.1, 60, 5000])
def test_counts_are_poisson(mean, device):
    from scipy import stats

    counts = add_noise(np.full((1, 400, 500), mean, np.float32), device=device).values.ravel()
    edges = np.unique(stats.poisson.ppf(np.linspace(0.001, 0.999, 30), mean))
    expected = np.diff(stats.poisson.cdf(edges, mean), prepend=0, append=1) * counts.size
    assert stats.chisquare(np.bincount(np.searchsorted(edges, counts)), expected).pvalue > 1e-3


def test_noise_depends_on_seed_shot_and_pixel_alone(device):
    photons = np.full((2, 50, 50), 30, np.float32)
    noisy = add_noise(photons, seed=1, shot=7, device=device).values
    np.testing.assert_array_equal(add_noise(photons[:1], seed=1, shot=7, device="cpu"), noisy[:1])
    for other in add_noise(photons, seed=1, shot=8, device=device), add_noise(photons, seed=7, shot=1, device=device):
        assert abs(np.corrcoef(noisy.ravel(), other.values.ravel())[0, 1]) < 0.05
    gains = [add_noise(photons, Noise(poisson=False, calibration=0.1), seed=n, shot=n, device=device) for n in (0, 1)]
    np.testing.assert_array_equal(*gains)


def test_integers_round_and_saturate(device):
    noise = Noise(poisson=False, gain_adu=2, offset_adu=-3, saturation_adu=100)
    photons = np.array([[[0, 1.7, 1.8, 51, 1e20]]], np.float32)
    assert add_noise(photons, noise, device=device).values.ravel().tolist() == [-3, 0, 1, 99, 100]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Crystal(CELL, 7.5, shape="square"), "whole numbers.*round them"),
        (lambda: Crystal([[1, 0, 0], [0, 1, 0], [1, 1, 0]], 5), "no volume; supply"),
        (lambda: cell_vectors(10, 10, 10, 60, 60, 120), "no volume; supply"),
        (lambda: Beam.from_spectrum([], fluence_per_m2=1), "spectrum is empty; supply"),
        (lambda: Beam.from_spectrum([9000], [0], fluence_per_m2=1), "spectrum is empty; supply"),
        (lambda: Beam([1.0], [np.nan], fluence_per_m2=1), "weight: holds NaN"),
        (
            lambda: simulate(SMALL, Beam(1, fluence_per_m2=1, polarisation_axis=(0, 0, 2)), Crystal(CELL, 3), FLAT),
            "along the beam; supply",
        ),
        (lambda: simulate(SMALL, Beam(1, fluence_per_m2=1, direction=(0, 0, 0)), Crystal(CELL, 3), FLAT), "no length"),
        (lambda: simulate(SMALL, BEAM, Crystal(CELL, 3, mosaic=[2 * np.eye(3)]), FLAT), "rotation matrices"),
        (lambda: simulate(SMALL, BEAM, Crystal(CELL, 1e5), FLAT), "more blocks of fewer cells"),
        (lambda: simulate(SMALL, BEAM, background=Background([0, 0.05], [1, 1], 1)), r"needs 0 to 0.11\d*; supply"),
        (
            lambda: simulate(
                SMALL, Beam([1, 1.1, 1.2], fluence_per_m2=1), Crystal(CELL, 3), StructureFactors([(1, 0, 0)], [[1, 2]])
            ),
            "uses channel 2",
        ),
        (lambda: simulate(SMALL, BEAM, Crystal(CELL, 3), StructureFactors([(1, 0, 0)] * 2, [1, 2])), "more than once"),
    ],
)
def test_bad_input_says_what_to_supply(make, message):
    with pytest.raises(InputError, match=message):
        make()
