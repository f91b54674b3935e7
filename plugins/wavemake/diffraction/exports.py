"""A store of images in other programs' formats."""

from pathlib import Path

import numpy as np

from wavemake.core.store.reader import Store
from wavemake.geometry.cxi import write_cxi
from wavemake.geometry.nxmx import write_nxmx
from wavemake.geometry.series import ImageSeries, Rotation
from wavemake.geometry.stored import geometry_from_store


def export_nxmx(store: Path, output: Path) -> None:
    write_nxmx(_series(Store(store)), output)


def export_cxi(store: Path, output: Path, geom: Path) -> None:
    write_cxi(_series(Store(store)), output, geom)


def _series(store: Store) -> ImageSeries:
    image, parameters = store.array("image"), store.attrs["parameters"]
    noise, turn = parameters.get("noise") or {}, parameters["experiment"]["rotation"]
    energy, spectrum, selected = store.read("energy"), store.read("spectrum"), store.read("selected")
    truth = {name: store.read(name) for name in ("cell_vectors", "spot_scale", "is_hit", "fluence") if name in store}
    offset = noise.get("offset_adu", 0)
    offset = np.float32(offset) if offset % 1 else image.dtype.type(offset)

    def read(shots: slice) -> np.ndarray:
        """DIALS and CrystFEL expect the pedestal to be gone."""
        return store.read("image", shots) - offset if offset else store.read("image", shots)

    return ImageSeries(
        geometry_from_store(store.read, store.attrs),
        image.shape,
        offset.dtype,
        read,
        (spectrum * energy).sum(axis=1) / spectrum.sum(axis=1, dtype=float),
        adu_per_photon=noise.get("gain_adu", 1),
        saturation=noise["saturation_adu"] - float(offset) if noise.get("saturation_adu") else None,
        good=None if selected.all() else selected,
        rotation=turn and Rotation(np.array(turn["axis"]), turn["start_deg"], turn["step_deg"]),
        beam_direction=tuple(store.attrs["beam_direction"]),
        per_frame={"experiment_identifier": store.read("shot").astype(str), "spectrum": spectrum, **truth},
    )
