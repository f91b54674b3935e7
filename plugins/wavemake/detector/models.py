"""The detectors. Each is a description that the one correction kernel reads."""

from dataclasses import dataclass
from typing import Literal

from wavemake.core.errors import InputError
from wavemake.core.parameters import unknown_name

ModelName = Literal["dssc", "agipd", "lpd", "jungfrau"]
INVALID_STAGE = 3


@dataclass(frozen=True)
class Model:
    name: str
    frame_shape: tuple[int, int]
    cells: int
    stages: int
    source: str
    """The end of a module's source name at European XFEL, with its number as the group."""
    file_tag: str
    modules: int = 16
    """Of the usual detector."""
    first_module: int = 0
    """The number that the facility gives to our module 0."""
    signal_mask: int = 0xFFFF
    code_shift: int = 0
    stage_of_code: tuple[int, ...] | None = None
    """For the two bits at `code_shift`, if the word carries its gain stage."""
    has_level: bool = False
    """A second plane holds a level that thresholds turn into the stage. A signal of 0 is then lost data."""
    saturated_signal: int | None = None
    """In the last stage."""
    chip_shape: tuple[int, int] = (64, 64)
    double_rows: tuple[int, ...] = ()
    double_columns: tuple[int, ...] = ()

    @property
    def planes(self) -> int:
        return 2 if self.has_level else 1


_XTDF = r"/DET/(\d+)CH0:xtdf"
MODELS = {
    model.name: model
    for model in [
        Model("dssc", (128, 512), 800, 1, _XTDF, "DSSC"),
        Model(
            "agipd",
            (512, 128),
            352,
            3,
            _XTDF,
            "AGIPD",
            has_level=True,
            double_rows=tuple(64 * chip + side for chip in range(1, 8) for side in (-1, 0)),
        ),
        Model(
            "lpd",
            (256, 256),
            512,
            3,
            _XTDF,
            "LPD",
            signal_mask=0xFFF,
            code_shift=12,
            stage_of_code=(0, 1, 2, INVALID_STAGE),
            chip_shape=(32, 16),
        ),
        Model(
            "jungfrau",
            (512, 1024),
            16,
            3,
            r"/DET/(?:JNGFR|RECEIVER-|MODULE_)(\d*):daqOutput",
            "JNGFR",
            modules=1,
            first_module=1,
            signal_mask=0x3FFF,
            code_shift=14,
            stage_of_code=(0, 1, INVALID_STAGE, 2),
            saturated_signal=0,
            chip_shape=(256, 256),
            double_rows=(255, 256),
            double_columns=(255, 256, 511, 512, 767, 768),
        ),
    ]
}


def model_named(name: str | Model) -> Model:
    if isinstance(name, Model):
        return name
    if name.lower() not in MODELS:
        raise InputError(unknown_name("detector", name, list(MODELS)))
    return MODELS[name.lower()]
