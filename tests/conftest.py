import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from wavemake.core.device import visible_gpus

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session", params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu" and not visible_gpus():
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(scope="session")
def public():
    """Other people's files, which are not part of the project."""
    folder = Path(os.environ.get("WAVEMAKE_PUBLIC", ROOT.parent / "shared" / "public")).absolute()
    if not folder.is_dir():
        pytest.skip("set WAVEMAKE_PUBLIC to the folder of public data files")
    return folder
