"""CXI with a `.geom` file, for CrystFEL."""

from pathlib import Path

import h5py
import numpy as np

from wavemake.core.errors import InputError
from wavemake.geometry.crystfel import write_geom
from wavemake.geometry.series import ImageSeries

_DETECTOR = "/entry_1/instrument_1/detector_1"
_ENERGY = "/entry_1/instrument_1/source_1/photon_energy_eV"


def write_cxi(series: ImageSeries, path: Path, geom_path: Path) -> None:
    if not np.allclose(series.beam_direction, (0, 0, -1), atol=1e-6):
        raise InputError("a .geom file cannot describe a beam that is not along -z; export NXmx instead")
    frame = (1, *series.shape[1:])
    settings: dict[str, object] = {"data": "/entry_1/data_1/data", "adu_per_photon": series.adu_per_photon}
    settings["photon_energy"] = _ENERGY if np.ptp(series.energy_eV) else float(series.energy_eV[0])
    with h5py.File(path, "w") as file:
        file["cxi_version"] = 150
        file[_ENERGY] = series.energy_eV
        detector = file.create_group(_DETECTOR)
        file["entry_1/data_1"] = h5py.SoftLink(_DETECTOR)
        data = detector.create_dataset("data", series.shape, series.dtype, chunks=frame)
        data.attrs["axes"] = "experiment_identifier:module_identifier:y:x"
        detector["module_identifier"] = np.arange(series.shape[1])
        mask = None
        if series.read_mask or series.good is not None:
            mask = detector.create_dataset("mask", series.shape, np.uint32, chunks=frame)
            # The customary 0xffff would miss the flags from bit 16 up.
            settings |= {"mask": "/entry_1/data_1/mask", "mask_good": "0x0", "mask_bad": "0xffffffff"}
        for batch in series.batches():
            data[batch] = values = series.read(batch)
            if mask is not None:
                flags = series.read_mask(batch, values) if series.read_mask else np.zeros(values.shape, np.uint32)
                if series.good is not None:
                    flags |= ~series.good
                mask[batch] = flags
        for name, values in series.per_frame.items():
            file[f"entry_1/{name}"] = values.astype(h5py.string_dtype()) if values.dtype.kind in "UT" else values
        detector["experiment_identifier"] = h5py.SoftLink("/entry_1/experiment_identifier")
    if series.saturation:
        settings["flag_morethan"] = series.saturation - 1
    write_geom(geom_path, series.detector, settings)
