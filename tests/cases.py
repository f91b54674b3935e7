"""Finding the reference cases."""

import json
import os
from pathlib import Path

import numpy as np

REFERENCE = Path(os.environ.get("WAVEMAKE_REFERENCE", Path(__file__).parent / "reference" / "data"))


def names(area, pattern):
    return sorted({path.stem for path in (REFERENCE / area).glob(pattern)})


def inputs(area, name):
    return json.loads((REFERENCE / area / f"{name}.json").read_text())


def arrays(area, name):
    with np.load(REFERENCE / area / f"{name}.npz") as archive:
        return dict(archive)
