"""Geometries of the EXtra-geom package."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from wavemake.core.errors import InputError, reading
from wavemake.core.text import read_text
from wavemake.geometry.crystfel import FLIP, MAX_GEOM_BYTES
from wavemake.geometry.detector import Detector, Panel

Model = Literal["AGIPD_1M", "AGIPD_500K2G", "DSSC_1M", "LPD_1M", "JUNGFRAU"]


def from_extra_geom(geometry: Any, distance_mm: float) -> Detector:
    """A panel for each tile. EXtra-geom keeps no distance; this one is added to each tile's own z."""
    hexagonal = type(geometry).__name__.startswith("DSSC")
    panels = []
    for module, tiles in enumerate(geometry.modules):
        # Each tile's place in a module's data, found by splitting an array of positions.
        places = geometry.split_tiles(np.indices(geometry.expected_data_shape[1:]))
        for number, (tile, place) in enumerate(zip(tiles, places, strict=True)):
            # Its hexagons have their centres 2/3 of a row step from the corner; ours have them at 1/2.
            corner = 1000 * (tile.corner_pos + hexagonal * tile.ss_vec / 6) + (0, 0, distance_mm)
            steps = FLIP * 1000 * tile.fs_vec, FLIP * 1000 * tile.ss_vec
            first_ss, first_fs = place[:, 0, 0].tolist()
            shape, name = (tile.ss_pixels, tile.fs_pixels), f"p{module}a{number}"
            panels.append(Panel(FLIP * corner, *steps, shape, name, (module, first_ss, first_fs)))
    return Detector(panels, hexagonal=hexagonal)


def load_extra_geom(model: Model, file: Path | None, quadrants_mm: Any, distance_mm: float) -> Detector:
    """From a `.geom` file, from an HDF5 file with quadrant positions, or ideal from quadrant positions alone."""
    import extra_geom

    kind = getattr(extra_geom, f"{model}Geometry")
    text = read_text(file, MAX_GEOM_BYTES) if file and file.suffix.lower() == ".geom" else None
    with reading(file or model, f"an {model} geometry"):
        if text is not None:
            with TemporaryDirectory() as folder:  # EXtra-geom takes only a file's name, and only plain text
                (plain := Path(folder, "plain.geom")).write_bytes(text.encode("ascii", "replace"))
                geometry = kind.from_crystfel_geom(str(plain))
        elif not hasattr(kind, "from_h5_file" if file else "from_quad_positions"):
            raise InputError(f"EXtra-geom reads {model} from a .geom file; supply one")
        elif quadrants_mm is None:
            geometry = kind.from_h5_file(str(file))
        elif file:
            geometry = kind.from_h5_file_and_quad_positions(str(file), quadrants_mm, unit=1e-3)
        else:
            geometry = kind.from_quad_positions(np.divide(quadrants_mm, kind.pixel_size * 1000), unit=kind.pixel_size)
        return from_extra_geom(geometry, distance_mm)
