"""What the diffraction stores hold."""

from wavemake.core.task import Variable
from wavemake.geometry.stored import GEOMETRY_VARIABLES

PIXELS = ("panel", "slow", "fast")
_ENERGY = Variable(("energy",), "float64", "eV", "photon energy of the channel")

AMPLITUDES = {
    "amplitude": Variable(("reflection", "energy"), "float32", "electrons", "|F| in P1", compress=False),
    **{name: Variable(("reflection",), "int32", "1", f"Miller index {name}", coordinate=True) for name in "hkl"},
    "energy": _ENERGY,
}

CHANNELS = {
    "image": Variable(("shot", "energy", *PIXELS), "float32", "photons", "expected photons of each channel"),
    "shot": Variable(("shot",), "int64", "1", "the shot's index"),
    "energy": _ENERGY,
    "selected": Variable(PIXELS, "bool", "1", "whether the pixel exists and was computed"),
    **GEOMETRY_VARIABLES,
}

SHOT_TRUTH = {
    "spectrum": Variable(("shot", "energy"), "float32", "1", "each channel's share of the photons", gathered=True),
    "fluence": Variable(("shot",), "float64", "photons/m2", "incident photons per area", gathered=True),
    "is_hit": Variable(("shot",), "bool", "1", "whether the crystals were in the beam", gathered=True),
}
CRYSTAL_TRUTH = {
    "crystal_name": Variable(("crystal",), "str", "1", "the crystal's name in the config", coordinate=True),
    "cell_vectors": Variable(
        ("shot", "crystal", "abc", "xyz"),
        "float64",
        "angstrom",
        "a, b and c in the lab frame, halfway through the shot; NaN in a blank shot",
        gathered=True,
    ),
    "spot_scale": Variable(("shot", "crystal"), "float64", "1", "mosaic blocks in the beam", gathered=True),
}
SPOTS = {
    f"spot_{name}": Variable(("spot",), dtype, units, meaning, gathered=True)
    for name, dtype, units, meaning in [
        ("shot", "int32", "1", "the spot's shot; spots are ordered by shot, crystal, h, k and l"),
        ("crystal", "int16", "1", "its position along `crystal`"),
        *((index, "int16", "1", f"its Miller index {index}") for index in "hkl"),
        ("panel", "int32", "1", "the panel nearest to its centroid"),
        ("slow", "float32", "pixels", "its centroid on that panel's face; pixel 0 spans 0 to 1"),
        ("fast", "float32", "pixels", "the same along a row"),
        ("photons", "float32", "photons", "its expected photons in the selected pixels of all panels"),
    ]
}
IMAGES = {
    **CHANNELS,
    "image": Variable(("shot", *PIXELS), "float32", "photons", "expected photons; with noise, the recorded values"),
    "powder": Variable(PIXELS, "float64", "photons", "the sum of all shots, if asked for"),
    "solid_angle": Variable(PIXELS, "float32", "sr", "of each pixel, if asked for"),
    "phi": Variable(("shot",), "float64", "degrees", "where a rotation series' shot starts", coordinate=True),
    **SHOT_TRUTH,
    **CRYSTAL_TRUTH,
    **SPOTS,
}
