"""A store of times in other programs' formats."""

from pathlib import Path
from urllib.parse import quote

from wavemake.core.errors import InputError
from wavemake.core.parameters import unknown_name
from wavemake.core.store.reader import Store
from wavemake.traveltime import nonlinloc, stores
from wavemake.traveltime.grid import Grid
from wavemake.traveltime.grid_files import write_nrrd
from wavemake.traveltime.src_rec import write_src_rec


def export_nrrd(store: Path, *outputs: Path) -> None:
    """A `.nrrd` output is named after the source whose table it gets. Any other is a folder, which gets them all."""
    times = Store(store)
    names, grid = times.read("source").tolist(), Grid.from_attrs(times.attrs)
    numbers = {name: number for number, name in enumerate(names)}
    for output in outputs:
        files = {output.stem: output}
        if output.suffix != ".nrrd":
            output.mkdir()
            files = {name: output / f"{_file_name(name)}.nrrd" for name in names}
        for name, file in files.items():
            if name not in numbers:
                raise InputError(f"{output.name}: {unknown_name('source', name, names)}")
            write_nrrd(file, times.read("time", numbers[name]), grid, "first-arrival time in s")


def export_nonlinloc(store: Path, folder: Path) -> None:
    times = Store(store)
    grid = Grid.from_attrs(times.attrs)
    if grid.spherical:
        raise InputError("NonLinLoc time grids are Cartesian, and this grid is spherical")
    folder.mkdir()
    sources = times.read("source_name"), times.read("source_phase"), stores.read_positions(times, "source")
    for number, (name, phase, place) in enumerate(zip(*sources, strict=True)):
        header = folder / f"times.{phase}.{_file_name(name)}.time.hdr"
        nonlinloc.write_times(header, grid, times.read("time", number), name, place, times.attrs["projection"])


def export_src_rec(store: Path, output: Path) -> None:
    """With predicted times, or, from an inversion, the relocated events and the observed times from their origins."""
    results = Store(store)
    if not results.attrs["grid"]["spherical"]:
        raise InputError("src_rec has latitudes and longitudes, and this grid is Cartesian")
    write_src_rec(output, stores.stored_survey(results, "observed" if "iteration" in results else "predicted"))


def _file_name(name: str) -> str:
    return quote(name, safe="")
