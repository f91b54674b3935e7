"""The step that joins a corrected run with its geometry. It is apart, so that a new one need not correct it again."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from wavemake.core.parameters import InputPath, Positive
from wavemake.core.store.reader import Store
from wavemake.core.task import Plan, Shard, Task, Values, lazily
from wavemake.detector import variables
from wavemake.detector.fitting import checked_geometry, fitted, mask_inputs
from wavemake.geometry.assembly import assemble
from wavemake.geometry.parameters import Geometry
from wavemake.geometry.placement import to_panels
from wavemake.geometry.stored import geometry_for_store, geometry_from_store


class AssembleRun(Task):
    """`RUN/assembled.zarr`: images of the whole detector, and the geometry and photon energy that exports use."""

    corrected: InputPath
    scores: InputPath
    """The store with the mean of all frames: `corrected`, unless that holds only hits."""
    geometry: Geometry | None = None
    photons: InputPath | None = None
    """A simulation's store, instead of a geometry and an energy."""
    photon_energy_eV: Positive | None = None
    units_per_photon: Positive | None = None

    revision: ClassVar = 2
    accelerated: ClassVar = False
    variables: ClassVar = variables.ASSEMBLED
    draw = lazily("wavemake.detector.plots:draw_assembled")
    key_numbers = lazily("wavemake.detector.key_numbers:of_assembled")

    def input_paths(self) -> dict[str, Path]:
        return super().input_paths() | mask_inputs(self.geometry)

    def plan(self) -> Plan:
        corrected, scores, energy = Store(self.corrected), Store(self.scores), self.photon_energy_eV
        data, modules = corrected.array("data"), corrected.read("module").tolist()
        shape = data.shape[2], data.shape[3]
        if self.geometry:
            detector = checked_geometry(self.geometry, shape, modules)
        else:
            assert self.photons
            simulated = Store(self.photons)
            detector = fitted(geometry_from_store(simulated.read, simulated.attrs, placed=True), shape, modules)
            energy = energy or float(simulated.read("spectrum").mean(axis=0) @ simulated.read("energy"))
        images = {"mean": scores.read("corrected_mean")} if "corrected_mean" in scores else {}
        if data.shape[0]:
            sums = np.nansum(corrected.read("frame_sum"), axis=1) if "frame_sum" in corrected else np.zeros(1)
            frame = corrected.read("data", int(sums.argmax()))
            images["brightest"] = np.where(frame == data.attrs.get("_FillValue"), np.nan, frame)
        sizes, known, attrs = geometry_for_store(detector)
        if detector.mask is not None:
            known["selected"], sizes["slow"], sizes["fast"] = detector.mask, *detector.shape[1:]
        for name, stack in images.items():
            picture = assemble(detector, to_panels(detector, stack, modules))
            known |= {name: picture.image, "x": picture.x_mm, "y": picture.y_mm}
            sizes |= {"x": picture.x_mm.size, "y": picture.y_mm.size}
        wanted = {name: self.variables[name] for name in known}
        wanted |= {name: replace(wanted[name], units=str(data.attrs["units"])) for name in images}
        extra: dict[str, Any] = {"photon_energy_eV": energy, "units_per_photon": self.units_per_photon}
        return Plan(sizes, wanted, known=known, attrs=attrs | {name: value for name, value in extra.items() if value})

    def compute(self, shard: Shard) -> Values:
        return {}
