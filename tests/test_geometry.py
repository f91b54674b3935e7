import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from damage import damaged
from wavemake import InputError
from wavemake.diffraction import rotation
from wavemake.geometry import Detector, Panel, assemble, curved_detector, from_extra_geom, read_geom, to_panels
from wavemake.geometry.crystfel import FLIP, write_geom
from wavemake.geometry.parameters import Geometry

GEOM = """\
; two panels
clen = 95 mm
res = 5000
bad_beamstop/min_x = -3
a/min_fs = 0
a/max_fs = 9
a/min_ss = 0
a/max_ss = 4
a/fs = +x
a/ss = 0.1x -1.0y +1e-2z
a/corner_x = -20
a/corner_y = 3
coffset = 0.005
res = 10000
b/min_fs = 0
b/max_fs = 3
b/min_ss = 5
b/max_ss = 11
b/fs = -y
b/ss = x
b/corner_x = 1
b/corner_y = 2
b/coffset = -0.001
"""
LPD_QUADRANTS = [(11.4, 299), (-11.5, 8), (254.5, -16), (278.5, 275)]
DSSC_QUADRANTS = [(-130, 5), (-130, -125), (5, -125), (5, 5)]


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "d.geom").write_bytes(text.encode(encoding))
    return read_geom(tmp_path / "d.geom", **options)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (GEOM, "utf-8"),
        (GEOM.replace("\n", "\r\n\r\n"), "utf-8-sig"),
        (GEOM.replace("two", "Jürgen's two").replace(" = ", "\t=\t"), "cp1252"),
        ("My detector, 2024/05\n" + GEOM.upper(), "utf-16"),
        (GEOM.replace(".", ",").replace("-", "\N{MINUS SIGN}").replace("\n", "\r"), "utf-8"),
    ],
)
def test_geom_units_defaults_and_frames(tmp_path, text, encoding):
    detector = read(tmp_path, text, encoding)
    # CrystFEL applies a default only to panels named after it, so `a` has no coffset and the first res.
    np.testing.assert_allclose(detector.origin_mm, [(4, 0.6, -95), (-0.1, 0.2, -94)])
    np.testing.assert_allclose(detector.slow_step_mm, [(-0.02, -0.2, -0.002), (-0.1, 0, 0)])
    assert detector.shape == (2, 7, 10)
    assert detector.selected.sum() == 5 * 10 + 7 * 4
    assert detector.panels[1].placement == (0, 5, 0)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("95 mm", "/LCLS/detector_1/EncoderValue", r"line 2: clen = /LCLS.* supply its value as distance_mm"),
        ("95 mm", "95 inches", "line 2: clen.* in m or mm"),
        ("a/corner_y = 3", "", "panel a has no corner_y"),
        ("a/corner_y = 3", "a/corner_y 3", "line 12: expected 'key = value'"),
        ("a/fs = +x", "a/fs = right", "line 9: fs = right: expected a direction"),
        ("b/ss = x", "b/ss = y", "panel b has fast and slow directions that span no plane"),
        ("a/max_fs = 9", "a/max_fs = 9e12", "more than the limit"),
        ("res = 5000", "res = 0", "positive number"),
        ("res = 5000", "res = 200e-6", "line 3: .* pixels per metre"),
        ("95 mm", "95", "line 2: clen = 95: would be in metres"),
        ("a/corner_y = 3", "a/corner_y = 1,023", "line 12: '1,023' has a comma"),
        ("a/max_fs = 9", "a/max_fs = 9.5", "line 6: .* whole number"),
        ("coffset = 0.005", "coffset: 0.005", "line 13: expected 'key = value'"),
    ],
)
def test_faults_in_a_geom_are_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"d.geom: .*{message}"):
        read(tmp_path, GEOM.replace(old, new))


@settings(max_examples=100)
@given(damaged(GEOM))
def test_a_damaged_geom_is_read_or_refused(tmp_path, text):
    try:
        detector = read(tmp_path, text)
    except InputError:
        return
    assert np.isfinite(detector.corners_mm).all()


@given(st.integers(0, 2**32))
def test_a_written_geom_reads_back(tmp_path, seed):
    random = np.random.default_rng(seed)
    frames = rotation(random.normal(size=(3, 3)), random.uniform(0, 60, 3))
    panels = [Panel(random.normal((0, 0, -200), 30), f @ (0.1, 0, 0), f @ (0, 0.13, 0), (4, 6)) for f in frames]
    write_geom(tmp_path / "d.geom", Detector(panels), {})
    np.testing.assert_allclose(read_geom(tmp_path / "d.geom").corners_mm, Detector(panels).corners_mm, atol=1e-8)


def test_a_cylinders_panels_meet_and_touch_it():
    detector = curved_detector(100, (2, 12), (50, 80), 0.5)
    np.testing.assert_allclose(detector.distance_mm, 100)
    np.testing.assert_allclose(detector.corners_mm[:11, 1], detector.corners_mm[1:12, 0], atol=1e-9)
    assert np.degrees(detector.largest_scattering_angle()) == pytest.approx(6 * 2 * np.degrees(np.arctan(0.2)))
    with pytest.raises(InputError, match="do not fit"):
        curved_detector(100, (2, 16), (50, 80), 0.5)


def test_solid_angles_of_a_cubes_face_sum_to_a_sixth_of_the_sphere():
    assert Detector.flat((400, 400), 0.5, 100).solid_angle_sr().sum() == pytest.approx(4 * np.pi / 6, rel=1e-5)


def test_dssc_hexagons_are_where_extra_geom_has_them():
    from extra_geom import DSSC_1MGeometry

    theirs = DSSC_1MGeometry.from_quad_positions(DSSC_QUADRANTS)
    ours = Geometry(extra_geom="DSSC_1M", quadrants_mm=DSSC_QUADRANTS, distance_mm=500).build()
    np.testing.assert_allclose(ours.corners_mm, from_extra_geom(theirs, 500).corners_mm)
    positions = FLIP * (1000 * theirs.get_pixel_positions() + (0, 0, 500))
    centres = np.array([ours.centres_mm(panel) for panel in range(32)])
    for axis in range(3):
        np.testing.assert_allclose(centres[..., axis], to_panels(ours, positions[..., axis]), atol=1e-9)
    np.testing.assert_allclose(ours.pixel_area_mm2, 0.236**2 * 3**0.5 / 2)


@pytest.mark.parametrize(
    ("file", "options", "module", "shape"),
    [
        ("agipd_mar18_v11.geom", {}, (512, 128), (1259, 1092)),
        ("agipd_p700000_r0030.geom", {}, (512, 128), (1258, 1092)),
        ("jf4m_vds.geom", {}, (512, 1024), (2161, 2260)),
        ("lpd_mar_18_axesfixed.h5", {"extra_geom": "LPD_1M", "quadrants_mm": LPD_QUADRANTS}, (256, 256), (1203, 1105)),
        ("dssc_geo_june19.h5", {"extra_geom": "DSSC_1M", "quadrants_mm": DSSC_QUADRANTS}, (128, 512), (1109, 1099)),
    ],
)
def test_public_geometries_assemble(public, file, options, module, shape):
    """The shapes are EXtra-geom's, but that DSSC's 1281 rows of 204 µm are 1109 of our square 236 µm."""
    detector = Geometry(file=public / "detector" / file, distance_mm=1000, **options).build()
    modules = max(panel.placement[0] for panel in detector.panels) + 1
    stack = np.arange(modules)[:, None, None] * np.ones(module)
    image = assemble(detector, to_panels(detector, stack)).image
    assert image.shape == pytest.approx(shape, abs=12 if "jf4m" in file else 3)
    assert set(range(modules)) <= set(np.unique(image))
    # Two modules of the LPD file overlap, in EXtra-geom too.
    assert np.isfinite(image).sum() == pytest.approx(stack.size * (3**0.5 / 2 if detector.hexagonal else 1), rel=0.07)


def test_our_geom_reader_agrees_with_extra_geom(public, tmp_path):
    from extra_geom import AGIPD_1MGeometry

    file = public / "diffraction" / "agipd_p700000_r0030.geom"
    ours, theirs = read_geom(file), from_extra_geom(AGIPD_1MGeometry.from_crystfel_geom(file), 118.5)
    np.testing.assert_allclose(ours.corners_mm, theirs.corners_mm, atol=1e-9)
    assert [panel.placement for panel in ours.panels] == [panel.placement for panel in theirs.panels]
    (tmp_path / "d.geom").write_text(file.read_text(), "utf-16", newline="\r\n")
    from_windows = Geometry(file=tmp_path / "d.geom", extra_geom="AGIPD_1M", distance_mm=118.5).build()
    np.testing.assert_array_equal(from_windows.corners_mm, theirs.corners_mm)


@pytest.mark.parametrize(
    ("before", "after", "left"),
    [
        ("", "mask_edge_pixels = 1", [30, 30]),
        ("mask_edge_pixels = 1", "b/mask_edge_pixels = 2", [12, 2]),
        ("", "a/mask_edge_pixels = 4\nb/no_index = 0", [0, 30]),
        ("no_index = TRUE", "a/no_index = false", [30, 0]),
    ],
)
def test_panels_and_their_edges_can_be_bad(tmp_path, before, after, left):
    lines = ["clen = 0.1", "res = 5000", "fs = x", "ss = y", "min_fs = 0", "max_fs = 5", "min_ss = 0", "max_ss = 4"]
    lines += [before, "corner_x = 1", "a/corner_y = 1", "b/corner_y = -9", after]
    (tmp_path / "a.geom").write_text("\n".join(lines))
    geometry = Geometry(file=tmp_path / "a.geom")
    assert geometry.build_masked().selected.sum(axis=(1, 2)).tolist() == left
    assert geometry.has_bad_regions() == (sum(left) < 60)
    (tmp_path / "a.geom").write_text("\n".join([*lines, "\na/no_index = perhaps"]))
    with pytest.raises(InputError, match=r"a.geom: line 1\d: expected a whole number as no_index"):
        geometry.build_masked()


def masked_geom(folder, *lines):
    """Two panels of different sizes in data of (frame, module, ss, fs) = (any, 2, 5, 7)."""
    head = ["clen = 0.1", "res = 5000", "fs = x", "ss = y", "corner_x = 1", "min_ss = 1", "max_ss = 4", *lines]
    panels = ["a/corner_y = 1", "a/min_fs = 0", "a/max_fs = 3", "b/corner_y = -9", "b/min_fs = 4", "b/max_fs = 6"]
    (folder / "a.geom").write_text("\n".join(head + panels))
    return Geometry(file=folder / "a.geom")


@settings(max_examples=40)
@given(
    st.permutations(["%", "1", "ss", "fs"]),
    st.booleans(),
    st.sampled_from(["u1", "i2", ">u4", "f4"]),
    st.integers(0, 7),
    st.integers(0, 7),
)
def test_mask_files_flag_pixels_by_their_bits_in_any_layout(tmp_path_factory, axes, with_frames, dtype, good, bad):
    folder, values = tmp_path_factory.mktemp("masks"), np.random.default_rng(good).integers(0, 8, (1, 2, 5, 7))
    bad &= ~good  # else no pixel is left
    stored = values.transpose([["%", "1", "ss", "fs"].index(axis) for axis in axes])
    with h5py.File(folder / "m, é.h5", "w") as file:
        file["bits"] = (stored if with_frames else stored.squeeze()).astype(dtype)
        file["stop"] = stored == 6
    lines = [f"dim{number} = {axis}" for number, axis in enumerate(axes)]
    lines += ["mask_file = m, é.h5", "mask = /bits", f"Mask_Good = {good}", f"mask0_badbits = {bad:#x}"]
    lines += ["mask1_data = /in/the/data/file", "mask1_badbits = 1"]
    lines += [f"b/mask7_file = {folder}/m, é.h5", "b/mask7_data = stop", "b/mask7_badbits = 1"]
    geometry = masked_geom(folder, *lines)
    kept = np.isin(values[0, 1, 1:], [n for n in range(8) if n | good == n and not n & bad])
    detector = geometry.build_masked()
    selected = dict(zip(detector.names, detector.selected, strict=True))
    np.testing.assert_array_equal(selected["a"], kept[:, :4])
    np.testing.assert_array_equal(selected["b"][:, :3], (kept & (values[0, 1, 1:] != 6))[:, 4:])
    assert geometry.mask_paths() == [folder / "m, é.h5"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["mask = /small"], r"m.h5: /small: has shape \(5, 6\), which does not cover panel b"),
        (["mask = /frames"], r"m.h5: /frames: has shape \(3, 5, 7\); expected one mask for all frames"),
        (["mask = /frames", "dim0 = %", "dim1 = ss", "dim2 = fs"], "expected one mask for all frames"),
        (["mask = /other"], "m.h5: /other: no such array"),
        (["mask = /small", "mask_bad = ffff"], "a.geom: line 10: expected up to 32 bits"),
        (["mask = /small", "mask_file = gone.h5"], "a.geom: line 10: the mask file .*gone.h5 does not exist"),
        (["mask = /small", "mask_file = a.geom"], "a.geom: cannot be read as HDF5 masks"),
        ([], "a.geom: line 8: names a mask file, but panel a has no mask0_data"),
    ],
)
def test_a_mask_that_cannot_be_applied_is_refused_and_stops_no_simulation(tmp_path, lines, message):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file["small"], file["frames"] = np.zeros((5, 6), int), np.zeros((3, 5, 7), int)
    geometry = masked_geom(tmp_path, "mask_file = m.h5", *lines)
    assert geometry.build().names == ["a", "b"]
    with pytest.raises(InputError, match=message):
        geometry.build_masked()
