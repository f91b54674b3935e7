"""Keeps the stores of each NAME.yaml here as format-N/NAME.zip, unless that exists: `python tests/stored/make.py`."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import yaml

from wavemake import share_path
from wavemake.core.project import Project
from wavemake.core.store.reader import FORMAT

HERE = Path(__file__).absolute().parent


def make(config, archive):
    stores = list(Project(yaml.safe_load(config.read_text())).tasks)
    with tempfile.TemporaryDirectory() as folder:
        options = "--snakefile", share_path("Snakefile"), "--configfile", config
        subprocess.run([sys.executable, "-m", "snakemake", *stores, *options], cwd=folder, check=True)
        archive.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED, compresslevel=9) as kept:
            for file in sorted(Path(folder, "results").rglob("[!.]*")):
                if file.is_file():
                    kept.write(file, file.relative_to(folder))


if __name__ == "__main__":
    for config in sorted(HERE.glob("*.yaml")):
        if not (archive := HERE / f"format-{FORMAT}" / f"{config.stem}.zip").exists():
            make(config, archive)
