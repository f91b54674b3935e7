"""Each fault ends in the bytes of an undisturbed run, or in a clear error with finished work kept."""

import contextlib
import os
import random
import subprocess
import threading
import time
from typing import ClassVar

import psutil
import pytest
from filelock import FileLock

from backbone.harness import PATIENCE, contents, wait_for
from wavemake import Plan, Task, Variable, WavemakeError, array_module, run_task
from wavemake.core.pool import client
from wavemake.core.pool.record import Record

VICTIMS = {"worker": None, "driver": "bin/wavemake run", "pool": "pool.server", "snakemake": "bin/snakemake"}


def gets_a_new_pool(project, run, killed):
    """One that is lost before the driver has used it is replaced. Otherwise the run ends."""
    wait_for(lambda: not run.running or set(project.processes("pool.server")) - set(killed))
    return run.running


def test_twenty_kills_at_random_moments(project, undisturbed):
    chance, recipe = random.Random(7), {"rows": 82, "columns": 20_000, "seconds": 0.03}
    project.configure(a=recipe)
    run, snapshots = None, []
    for number, victim in enumerate(chance.sample([*VICTIMS] * 5, 20), start=1):
        before = len(project.done())
        project.steer(limit=4 * number)  # however slow this process is, the job cannot end early
        run = run or project.snakemake()
        if number % 3:  # else the kill falls into start-up
            run.until(lambda: len(project.done()) >= before + 2)  # noqa: B023
        targets = run.until(lambda: project.processes(VICTIMS[victim]) if VICTIMS[victim] else project.workers())  # noqa: B023
        time.sleep(chance.uniform(0, 0.15))
        with contextlib.suppress(psutil.NoSuchProcess):
            targets[number % len(targets) if victim == "worker" else 0].kill()
        if not (victim == "worker" or (victim == "pool" and gets_a_new_pool(project, run, targets))):
            assert "Traceback" not in run.fails()
            wait_for(lambda: not project.processes())
            run = None
        if victim == "snakemake":
            project.snakemake("--unlock").succeeds()
        snapshots.append((project.done(), len(project.journal())))
        assert not project.store().exists()
    project.steer(limit=None)
    (run or project.snakemake()).succeeds()
    assert contents(project.store()) == undisturbed(**recipe)
    assert len(snapshots[-1][0]) > 20
    assert all(done.isdisjoint(project.shards(since)) for done, since in snapshots)


def test_a_pool_whose_lock_outlasts_its_connections_counts_as_ended(tmp_path, monkeypatch):
    record, lock = Record(1, "", 1, "", ""), FileLock(tmp_path / "alive", thread_local=False)
    record.write(tmp_path)
    lock.acquire()
    monkeypatch.setattr(client, "_DYING_SECONDS", 0.05)
    assert client._is_running(tmp_path, record)
    monkeypatch.setattr(client, "_DYING_SECONDS", PATIENCE)
    threading.Timer(0.1, lock.release).start()
    assert not client._is_running(tmp_path, record)


def test_a_retry_starts_a_new_pool(project):
    project.configure(a={})
    project.steer(limit=3)
    run = project.snakemake("--retries", 1)
    run.until(lambda: len(project.done()) == 3)
    project.processes("pool.server")[0].kill()
    run.until(lambda: "the worker pool was ended from outside. Finished shards are kept" in run.text)
    project.steer(limit=None)
    assert "resuming: 3 of 6" in run.succeeds()
    wait_for(lambda: not project.processes())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("kill", "a shard killed every worker that tried it"),
        ("memory", "fit in CPU memory: Unable to allocate 1.00 EiB"),
    ],
)
def test_a_shard_that_cannot_be_computed(project, undisturbed, fault, message):
    project.configure(a={})
    project.steer(fault=fault)
    text = project.start("snakemake", "--cores", 1).fails()
    assert message in text and "Traceback" not in text
    assert project.done() >= {0, 1}
    project.steer(fault="")
    assert "resuming" in project.run_toy({}).succeeds()
    assert contents(project.store()) == undisturbed()


def test_the_previous_result_outlives_reruns_that_fail_or_are_killed(project, undisturbed):
    def untouched():
        assert contents(project.store()) == previous
        assert (project.store() / "value" / "c.0.0").stat().st_ino == inode
        assert not list(project.folder.glob(".snakemake/backups/**/zarr.json"))

    project.configure(a={})
    project.snakemake().succeeds()
    previous, inode = contents(project.store()), (project.store() / "value" / "c.0.0").stat().st_ino
    project.configure(a={"seed": 1})
    project.steer(fault="raise")
    project.snakemake("--retries", 1).fails()
    untouched()
    project.steer(fault="", limit=0)
    for ending in "Ctrl-C", "SIGKILL":
        started, run = len(project.journal()), project.snakemake()
        run.until(lambda: len(project.journal()) > started)  # noqa: B023
        untouched()
        run.interrupt() if ending == "Ctrl-C" else run.process.kill()
        run.fails()
        wait_for(lambda: not project.processes())
        untouched()
    project.snakemake("--unlock").succeeds()
    project.steer(limit=None)
    project.snakemake().succeeds()
    assert contents(project.store()) == undisturbed(seed=1)
    assert "Nothing to be done" in project.snakemake().succeeds()


def test_a_full_disk(project, undisturbed):
    if subprocess.run(["sh", "-c", "unshare --mount mount -t tmpfs none /mnt"], capture_output=True).returncode:
        pytest.skip("cannot mount a small disk")
    recipe = {"columns": 100_000}
    project.configure(a=recipe)
    script = """
        mkdir results && mount -t tmpfs -o size=1500k none results
        snakemake --cores 2 && exit 1
        test ! -e results/toy/a/noise.zarr && mount -o remount,size=20m results &&
        snakemake --cores 2 && cp -r results/toy/a/noise.zarr copy.zarr
    """
    text = project.start("unshare", "--mount", "sh", "-c", script).succeeds()
    assert "No space left on device. Make room and run again" in text and "resuming" in text
    assert "Traceback" not in text
    assert contents(project.folder / "copy.zarr") == undisturbed(**recipe)


def test_an_unwritable_folder(project):
    project.configure(a={})
    project.store().parent.mkdir(0o555, parents=True)
    if os.getuid() == 0:
        project.prefix = ["setpriv", "--bounding-set=-dac_override"]
        if subprocess.run(["sh", "-c", f"{' '.join(project.prefix)} true"]).returncode:
            pytest.skip("cannot give up root's right to write anywhere")
    text = project.snakemake().fails()
    assert f"Error: {project.store().parent}/.noise.zarr.work: Permission denied" in text
    assert "Traceback" not in text


class Greedy(Task):
    variables: ClassVar = {"value": Variable(("row",), "uint8", "1", "never computed")}

    def plan(self):
        return Plan({"row": 1}, self.variables)

    def compute(self, shard):
        return {"value": array_module(shard.device).empty(2**60, "uint8")[:1]}


def test_running_out_of_memory_names_the_size(tmp_path, device):
    size = "1.00 EiB" if device == "cpu" else f"{2**60:,} bytes"
    with pytest.raises(WavemakeError, match=f"does not fit in {device.upper()} memory: .*{size}"):
        run_task(Greedy(), tmp_path / "a.zarr", device=device)
