"""European XFEL's raw files: their modules' frames, and the conditions that they record."""

import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from wavemake.core.errors import InputError
from wavemake.detector.models import Model
from wavemake.detector.parameters import Run
from wavemake.detector.runs.segments import Place, Segment

# By detector: the end of a control source's name, and the condition that each of its keys gives
_CONDITION_KEYS = {
    "agipd": {
        r"AGIPD.*/MDL/FPGA_COMP": {
            "bunchStructure/nPulses": "cells",
            "bunchStructure/repetitionRate": "rate_MHz",
            "gainModeIndex": "gain_mode",
            "gain": "gain_setting",
            "integrationTime": "integration_time",
        },
        r"AGIPD.*/PSC/HV": {"channels/U0/measurementSenseVoltage": "bias_V"},
        r"AGIPD.*/FPGA/M_\d+": {"highVoltage/actual": "bias_V"},
    },
    "jungfrau": {
        r"JF.*/DET/CONTROL": {
            "storageCells": "cells",
            "exposureTime": "integration_time",
            "highVoltage": "bias_V",
            "vHighVoltage": "bias_V",
            "gainMode": "gain_mode",
            "settings": "gain_setting",
        }
    },
}


def open_file(path: Path) -> Any:
    # Its H5File refuses a file in which a train occurs twice.
    from extra_data.file_access import FileAccess

    with warnings.catch_warnings(action="ignore"):  # about format 1.1, whose flags are read below
        return FileAccess(str(path))


def find_segments(access: Any, path: Path, model: Model, run: Run) -> dict[str, Segment]:
    """By source name."""
    segments = {}
    for source in sorted(access.instrument_sources):
        match = re.search(f"{model.source}$", source)
        belongs = model.name == "jungfrau" or model.file_tag in source
        if match and belongs and (run.source or "") in source:
            module = max(int(match[1] or 0) - model.first_module, 0)
            segments[source] = _segment(access, path, source, module, model, run.include_suspect_trains)
    return segments


def _segment(access: Any, path: Path, source: str, module: int, model: Model, with_suspect: bool) -> Segment:
    per_train = model.name == "jungfrau"
    name = f"{source}/{'data' if per_train else 'image'}"
    group = access.file[f"INSTRUMENT/{name}"]
    data = group["adc" if per_train else "data"]
    if data.dtype != np.uint16 or data.ndim != 4 or not (per_train or data.shape[1] == model.planes):
        raise InputError(f"{data.name}: expected raw {model.name} words, found {data.dtype} of shape {data.shape}")

    trains, trusted, first, count = _index(access, name)
    ids = {key: group[key][:] for key in (("trainId", "memoryCell") if per_train else ("trainId", "pulseId", "cellId"))}
    if (first + count)[count > 0].max(initial=0) > (length := min(len(data), *map(len, ids.values()))):
        raise InputError(f"is truncated: the index of {source} lists more than the {length} rows that it has")
    entry = np.repeat(np.arange(count.size), count)
    rows = first[entry] + np.arange(entry.size) - (count.cumsum() - count)[entry]
    recorded = ids["trainId"].reshape(-1)[rows]
    unnamed = (recorded == 0) | (trains[entry] == 0)
    suspect = ~unnamed & ~trusted[entry] & (not with_suspect)
    if (differs := ~unnamed & ~suspect & (recorded != trains[entry])).any():
        at = differs.argmax()
        raise InputError(
            f"{source}: the index puts row {rows[at]} in train {trains[entry[at]]}, but it records {recorded[at]}"
        )
    rows, recorded, each = rows[~unnamed & ~suspect], recorded[~unnamed & ~suspect], data.shape[1] if per_train else 1
    dropped = {"without_train_id": int(unnamed.sum()) * each, "in_suspect_trains": int(suspect.sum()) * each}
    if per_train:
        frames, pulse = (each * rows[:, None] + np.arange(each)).ravel(), np.tile(np.arange(each), rows.size)
        cell = ids["memoryCell"].reshape(len(ids["memoryCell"]), -1)[rows, :each].ravel()
        return Segment(
            Place(path, "jungfrau", group.name),
            module,
            data.shape[2:],
            frames,
            recorded.repeat(each),
            pulse,
            cell,
            dropped,
        )
    pulse, cell = ids["pulseId"].reshape(-1)[rows], ids["cellId"].reshape(-1)[rows]
    return Segment(Place(path, "hdf5", data.name), module, data.shape[2:], rows, recorded, pulse, cell, dropped)


def _index(access: Any, name: str) -> tuple[np.ndarray, ...]:
    """Each entry's train, whether that is trusted, and its first row and number of rows.

    EXtra-data leaves out a train id of 0 but not its entry, which gives every later train its predecessor's frames.
    """
    trains, index = access.file["INDEX/trainId"][:], access.file[f"INDEX/{name}"]
    first = index["first"][:].astype(np.int64)
    if "count" in index:
        count = index["count"][:].astype(np.int64)
    else:
        count = (index["last"][:].astype(np.int64) - first + 1) * (index["status"][:] != 0)
    entries = min(trains.size, first.size, count.size)
    if trains[entries:].any():
        raise InputError(f"is truncated: the index of {name} is shorter than the list of trains")
    trusted = np.zeros(trains.size, bool)
    if access.format_version == "0.5":
        trusted[trains != 0] = access.validity_flag
    else:
        trusted[:entries] = (access.file["INDEX/flag"][:entries] != 0) != (access.format_version == "1.1")
    return trains[:entries], trusted[:entries], first[:entries], count[:entries]


def find_conditions(access: Any, model: Model) -> list[tuple[str, str, Any]]:
    """(source, condition, value) for each that the file records."""
    found = []
    for pattern, keys in _CONDITION_KEYS.get(model.name, {}).items():
        for source in (name for name in access.control_sources if re.search(f"{pattern}$", name)):
            for key, condition in keys.items():
                if (dataset := access.file.get(f"RUN/{source}/{key}/value")) is not None and dataset.size:
                    value = np.ravel(dataset[0])[0]
                    value = value.decode() if isinstance(value, bytes) else value.item()
                    # JUNGFRAU counts the cells beyond the first.
                    found.append((source, condition, int(value) + 1 if key == "storageCells" else value))
    return found
