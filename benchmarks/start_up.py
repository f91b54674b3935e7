"""How long a user waits for the quickest commands, in an empty folder."""

import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import Benchmark, Row, row, wall_seconds
from wavemake import share_path
from wavemake.core.device import Device

_COMMANDS = {
    "wavemake --help": (["wavemake", "--help"], 0.3, "usage: wavemake"),
    "the demo's dry run": (["snakemake", "--dry-run", "-s", str(share_path("Snakefile"))], 3, "diffraction_image"),
}


def _output_of(program: str, *arguments: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(Path(sysconfig.get_path("scripts"), program)), *arguments]
        return subprocess.check_output(command, cwd=folder, stderr=subprocess.STDOUT, text=True)


def _start_up(device: Device) -> Iterator[Row]:
    for name, (command, limit, expected) in _COMMANDS.items():
        seconds, output = wall_seconds(partial(_output_of, *command))
        yield row(f"start-up: {name}", device, seconds, f"a limit of {limit} s", limit, 1, expected in output)


BENCHMARKS: dict[Device, dict[str, Benchmark]] = {
    device: {"start-up": partial(_start_up, device)} for device in ("cpu", "gpu")
}
