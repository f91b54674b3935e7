"""A store of times in other programs' formats."""

from pathlib import Path

import numpy as np

from wavemake.core.errors import InputError
from wavemake.core.parameters import unknown_name
from wavemake.core.store.reader import Store
from wavemake.traveltime.grid import AXES
from wavemake.traveltime.grid_files import write_nrrd


def export_nrrd(store: Path, *outputs: Path) -> None:
    """Each output is named after the source whose field it gets."""
    times = Store(store)
    names = times.read("source").tolist()
    origin = np.array([times.read(axis, 0) for axis in AXES])
    for output in outputs:
        if output.stem not in names:
            raise InputError(f"{output.name}: {unknown_name('source', output.stem, names)}")
        field = times.read("time", names.index(output.stem))
        write_nrrd(output, field, np.array(times.attrs["steps_zyx_km"]), origin, "first-arrival time in s")
