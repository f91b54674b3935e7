"""What the detector stores hold."""

from wavemake.core.task import Variable
from wavemake.geometry.stored import GEOMETRY_VARIABLES

STACK = ("frame", "module", "ss", "fs")
_PER_CELL = ("module", "stage", "cell", "ss", "fs")
_IMAGE = ("module", "ss", "fs")
_MODULE = Variable(("module",), "int32", "1", "the module's number, from 0")
_IDS = {
    "train": Variable(("frame",), "uint64", "1", "train id", coordinate=True),
    "pulse": Variable(("frame",), "uint64", "1", "pulse id", coordinate=True),
    "cell": Variable(("frame", "module"), "int32", "1", "recorded cell id; -1 if there is no frame", coordinate=True),
    "module": _MODULE,
}

CONSTANTS = {
    "offset": Variable(_PER_CELL, "float32", "ADU", "mean dark signal; NaN without samples", compress=False),
    "noise": Variable(_PER_CELL, "float32", "ADU", "its standard deviation", compress=False),
    "gain": Variable(_PER_CELL, "float32", "ADU/ADU", "what the signal less its offset is multiplied by"),
    "stage_gain": Variable(("stage",), "float32", "ADU/ADU", "instead of `gain`, one factor for each stage"),
    "threshold": Variable(
        ("module", "edge", "cell", "ss", "fs"), "float32", "ADU", "AGIPD's levels between stages", compress=False
    ),
    "bias": Variable(("module", "cell", "ss", "fs"), "float32", "ADU", "added in stage 1 after the gain"),
    "bad": Variable(_PER_CELL, "uint32", "1", "flags; 0 is good"),
    "module": _MODULE,
}

_PREVIEWS = {
    "frame": "the frame that preview_frame chose",
    "brightest": "the module's brightest frame",
    "mean": "mean over the frames",
    "sum": "sum over the frames",
    "std": "standard deviation over the frames",
}
PREVIEWS = {
    f"{step}_{name}": Variable(_IMAGE, "float32", "ADU", f"{meaning}, {step}")
    for step in ("raw", "corrected")
    for name, meaning in _PREVIEWS.items()
}
SCORES = {
    "frame_sum": Variable(STACK[:2], "float64", "ADU", "sum of the unblanked pixels; NaN if none", gathered=True),
    "blank_pixels": Variable(STACK[:2], "int32", "1", "pixels without a value", gathered=True),
    "lit_pixels": Variable(STACK[:2], "int32", "1", "pixels above lit_threshold, outside bad regions", gathered=True),
    "score": Variable(("frame",), "int32", "1", "lit pixels of all modules"),
    "is_hit": Variable(("frame",), "bool", "1", "whether the score is above min_lit"),
    "brightest_frame": Variable(("module",), "int64", "1", "the frame with the module's largest sum"),
    "valid_frames": Variable(_IMAGE, "int64", "1", "frames in which the pixel has a value"),
}
CORRECTED = {
    "data": Variable(STACK, "float32", "ADU", "corrected frames; blanked pixels hold the fill", compress=False),
    "mask": Variable(STACK, "uint32", "1", "each pixel's flags, if asked for"),
    "gain_stage": Variable(STACK, "uint8", "1", "each pixel's gain stage, if asked for; 3 is none"),
    "frame_flags": Variable(
        STACK[:2], "uint32", "1", "8 if the cell has no constants, all bits if there is no frame", gathered=True
    ),
    "clipped_values": Variable(("module",), "int64", "1", "values that the stored type could not hold"),
    **_IDS,
    **SCORES,
    **PREVIEWS,
}

ASSEMBLED = {
    "mean": Variable(("y", "x"), "float32", "ADU", "the corrected mean, assembled as seen from the sample"),
    "brightest": Variable(("y", "x"), "float32", "ADU", "the stored frame with the largest sum, assembled"),
    "x": Variable(("x",), "float64", "mm", "to the right of the beam"),
    "y": Variable(("y",), "float64", "mm", "above the beam"),
    "selected": Variable(("panel", "slow", "fast"), "bool", "1", "false in the bad regions, if the geometry has any"),
    **GEOMETRY_VARIABLES,
}

RAW = {"data": Variable(("frame", "module", "plane", "ss", "fs"), "uint16", "1", "raw words"), **_IDS}

RECOVERY = {
    "true_photons": Variable(("frame",), "int64", "photons", "simulated, in the unblanked pixels", gathered=True),
    "recovered_photons": Variable(("frame",), "float64", "photons", "corrected, in the same pixels", gathered=True),
    "compared_pixels": Variable(("frame",), "int64", "1", "pixels that are not blanked", gathered=True),
    "exact_pixels": Variable(("frame",), "int64", "1", "those that round to their true photons", gathered=True),
    "residual_rms": Variable(("stage",), "float64", "photons", "recovered less true, by the true gain stage"),
    "injected_rms": Variable(("stage",), "float64", "photons", "what noise, rounding to ADU and the darks lead to"),
    "stage_pixels": Variable(("stage",), "int64", "1", "pixels compared in each stage"),
    "true_hit": Variable(("shot",), "bool", "1", "whether the shot had a crystal"),
    "found_hit": Variable(("shot",), "bool", "1", "whether it was called a hit, if hits are looked for"),
    "frame_shot": Variable(("frame",), "int64", "1", "the shot of each stored frame", coordinate=True),
}
