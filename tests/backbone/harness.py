"""A user's project folder, and the commands that a user runs in it."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sysconfig
import time
from pathlib import Path

import psutil
import yaml

from wavemake import share_path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PATIENCE = 240  # seconds; only a failing test waits this long


def wait_for(condition, what=""):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting {what}"
        time.sleep(0.05)
    return found


def contents(store):
    """Every byte of a store."""
    files = (path for path in Path(store).rglob("*") if path.is_file() and path.name != ".snakemake_timestamp")
    return {str(path.relative_to(store)): path.read_bytes() for path in files}


class Run:
    """A command with a process group of its own, as in a terminal."""

    def __init__(self, command, folder, environment, transcript):
        self._transcript = transcript
        with transcript.open("wb") as output:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                # A shell's background jobs inherit "ignore".
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def text(self):
        return self._transcript.read_text()

    @property
    def running(self):
        return self.process.poll() is None

    def until(self, condition):
        """Wait for something that must happen while the command runs."""
        found = wait_for(lambda: condition() or (not self.running and self), self._transcript)
        assert found is not self, self.text
        return found

    def interrupt(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def succeeds(self):
        assert self.process.wait(PATIENCE) == 0, self.text
        return self.text

    def fails(self):
        assert self.process.wait(PATIENCE) != 0, self.text
        return self.text


class Workspace:
    """It starts as a project of the toy plugin. `prefix` goes before each command."""

    def __init__(self, base, name="project", prefix=()):
        self.folder, self._control, self.prefix = base / name, base / "control", list(prefix)
        self.folder.mkdir(parents=True)
        self._control.mkdir()
        self._runs = []
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SNAKEMAKE"))},
            "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
            "PYTHONPATH": str(HERE / "site"),
            "CUDA_VISIBLE_DEVICES": "",
            "TOY_CONTROL": str(self._control),
            # Snakemake's SLURM plugin calls `scontrol` at every start, which must not find a real cluster.
            **({} if prefix else {"SLURM_CONF": os.devnull}),
        }
        shutil.copy(HERE / "site" / "toy.smk", self.folder / "Snakefile")
        shutil.copytree(share_path("profiles"), self.folder / "profiles")
        (self._control / "journal").touch()
        self.steer(limit=None, fault="")

    def empty(self):
        shutil.rmtree(self.folder)
        self.folder.mkdir()

    def with_gpus(self, visible=""):
        self.environment["PYTHONPATH"] += os.pathsep + str(HERE / "fake_gpus")
        self.environment["CUDA_VISIBLE_DEVICES"] = visible

    def configure(self, device="auto", **jobs):
        (self.folder / "config.yaml").write_text(yaml.safe_dump({"device": device, "toy": jobs}))

    def steer(self, **settings):
        for name, value in settings.items():
            (self._control / "draft").write_text(str(10**9 if value is None else value))
            (self._control / "draft").replace(self._control / name)

    def start(self, *command):
        transcript = self._control / f"run-{len(self._runs)}.txt"
        self._runs.append(Run([*self.prefix, *map(str, command)], self.folder, self.environment, transcript))
        return self._runs[-1]

    def snakemake(self, *arguments):
        return self.start("snakemake", *arguments, "--cores", 2)

    def run_toy(self, recipe):
        """Job `a` without Snakemake."""
        script = 'exec wavemake run toy.noise results/toy/a/noise.zarr <<< "$0"'
        return self.start("bash", "-c", script, json.dumps({"parameters": recipe}))

    def store(self, job="a", step="noise"):
        return self.folder / "results" / "toy" / job / f"{step}.zarr"

    def done(self, job="a"):
        """The finished shards of unfinished work."""
        return {int(marker.stem) for marker in self.store(job).parent.glob(".noise.zarr.work/*/done/*.npz")}

    def journal(self):
        return [json.loads(line) for line in (self._control / "journal").read_text().split("\n")[:-1]]

    def shards(self, since=0):
        return sorted(entry["shard"] for entry in self.journal()[since:])

    def processes(self, part=""):
        """All that descend from this workspace's commands, with `part` in their command line."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                ours = process.environ().get("TOY_CONTROL") == str(self._control)
                if ours and part in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def workers(self):
        """They are forked from the crew's process, and have its command line."""
        alike, found = self.processes("pool.crew"), []
        for process in alike:
            with contextlib.suppress(psutil.Error):
                found += [process] * (process.parent() in alike)
        return found

    def close(self):
        for process in self.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        for run in self._runs:
            run.process.wait()
