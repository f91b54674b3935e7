"""Writing one module's raw frames in European XFEL's layout, format 1.0."""

from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np

from wavemake.detector.models import Model

_EMPTY_SLOT = 255


def write_module_file(
    path: Path,
    model: Model,
    module: int,
    train: np.ndarray,
    pulse: np.ndarray,
    cell: np.ndarray,
    read: Callable[[slice], np.ndarray],
) -> None:
    """The frames of a train are neighbours. `read` gives a train's words, (frame, plane, ss, fs)."""
    first = np.flatnonzero(np.diff(train.astype(np.int64), prepend=-1))
    count = np.diff(first, append=train.size)
    spans = [slice(start, start + size) for start, size in zip(first.tolist(), count.tolist(), strict=True)]
    frame = read(slice(0, 1)).shape[1:]
    per_train = model.name == "jungfrau"
    if per_train:
        source = f"SIM_DET_JF/DET/JNGFR{module + model.first_module:02d}:daqOutput/data"
    else:
        source = f"SIM_DET_{model.file_tag}1M-1/DET/{module}CH0:xtdf/image"
    with h5py.File(path, "w") as file:
        text = h5py.string_dtype("ascii")
        file["METADATA/dataFormatVersion"] = np.array(["1.0"], text)
        for key, value in {"dataSourceId": f"INSTRUMENT/{source}", "deviceId": source, "root": "INSTRUMENT"}.items():
            file[f"METADATA/dataSources/{key}"] = np.array([value], text)
        file.create_group("RUN")
        file["INDEX/trainId"], file["INDEX/flag"] = train[first].astype(np.uint64), np.ones(first.size, np.int32)
        file["INDEX/timestamp"] = np.zeros(first.size, np.uint64)
        file[f"INDEX/{source}/first"] = (np.arange(first.size) if per_train else first).astype(np.uint64)
        file[f"INDEX/{source}/count"] = (np.ones(first.size) if per_train else count).astype(np.uint64)
        group = file.create_group(f"INSTRUMENT/{source}")
        if not per_train:
            for key, ids, dtype in ("trainId", train, "u8"), ("pulseId", pulse, "u8"), ("cellId", cell, "u2"):
                group[key] = ids.astype(dtype)[:, None]
            data = group.create_dataset("data", (train.size, *frame), np.uint16, chunks=(1, *frame))
            for span in spans:
                data[span] = read(span)
            return
        group["trainId"], shape = train[first].astype(np.uint64), (first.size, int(count.max()), *frame[1:])
        cells = group.create_dataset("memoryCell", shape[:2], np.uint8, fillvalue=_EMPTY_SLOT)
        signal = group.create_dataset("adc", shape, np.uint16, chunks=(1, 1, *frame[1:]))
        code = group.create_dataset("gain", shape, np.uint8, chunks=(1, 1, *frame[1:]))
        for row, span in enumerate(spans):
            words = read(span)[:, 0]
            cells[row, : len(words)] = cell[span]
            signal[row, : len(words)], code[row, : len(words)] = words & model.signal_mask, words >> model.code_shift
