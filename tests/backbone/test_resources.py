"""What is asked of a batch system; none is needed here."""

import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wavemake import InputError, Plan, ShardCost, Task, Variable
from wavemake.core.iterative import IterativeTask
from wavemake.core.pool import batch
from wavemake.core.resources import estimate
from wavemake.core.slurm import Slurm


class Images(Task):
    shots: int
    pixels: int = 10**6

    def plan(self):
        image = Variable(("shot", "pixel"), "float32", "1", "")
        return Plan({"shot": self.shots, "pixel": self.pixels}, {"image": image}, {"shot": 16})

    def compute(self, shard):
        raise NotImplementedError


def asked(task, attempt=1, device="auto", **site):
    return estimate(task, task.plan(), Slurm(**{"gpus": 4} | site), device, attempt)


@given(shots=st.integers(1, 10**7), pixels=st.integers(1, 10**8), gpus=st.integers(0, 8), attempt=st.integers(1, 4))
def test_a_retry_asks_for_more_within_the_sites_limits(shots, pixels, gpus, attempt):
    task = Images(shots=shots, pixels=pixels)
    before, after = (asked(task, number, gpus=gpus) for number in (attempt, attempt + 1))
    assert (before["gpu"] or 0) <= (after["gpu"] or 0) <= min(gpus, task.plan().shard_count)
    assert bool(before["gpu"]) == bool(gpus)
    assert 4 * 16 * pixels * (shots >= 16) / 1e6 < before["mem_mb"] < after["mem_mb"]
    assert before["runtime"] < after["runtime"] or before["runtime"] == after["runtime"] == 240


def test_a_large_job_gets_more_gpus_and_time_but_its_memory_follows_the_shard():
    small, large, huge = (asked(Images(shots=shots)) for shots in (10, 10**4, 10**6))
    assert (small["gpu"], large["gpu"]) == (1, 4)
    assert small["runtime"] < large["runtime"] < huge["runtime"]
    assert small["mem_mb"] < large["mem_mb"] == huge["mem_mb"]


def test_a_loop_gets_all_that_the_site_allows():
    class Loop(Images, IterativeTask):
        def iterate(self, plan, team, memory):
            raise NotImplementedError

    found = asked(Loop(shots=1))
    assert (found["gpu"], found["runtime"]) == (4, 240) and asked(Loop(shots=1), gpus=0)["cpus_per_task"] == 8


def test_a_task_can_state_its_cost_and_do_without_a_gpu(monkeypatch):
    task, site = Images(shots=16), {"partition": "all", "gpu_partition": "fast"}
    assert asked(task, **site)["slurm_partition"] == "fast"
    monkeypatch.setattr(Images, "io_bound", True)
    monkeypatch.setattr(Images, "shard_cost", lambda *_: ShardCost(seconds=3600, memory_bytes=10**11))
    found = asked(task, **site)
    assert (found["gpu"], found["slurm_partition"]) == (None, "all")
    assert found["runtime"] > 60 and found["mem_mb"] > 10**5
    assert asked(task, device="gpu")["gpu"] == 1


@pytest.mark.parametrize("site", [{"partition": "a\ntouch b"}, {"account": "a\n"}, {"options": ["--qos=a\ntouch b"]}])
def test_a_setting_cannot_add_a_line_to_a_job_script(site):
    with pytest.raises(InputError, match=next(iter(site))):
        Slurm.parse(site)


def test_idle_jobs_are_given_back_and_busy_ones_kept(tmp_path, monkeypatch):
    queue, numbers = [], iter("123")

    async def submit(job):
        job.job_id = next(numbers)
        queue.append(job.job_id)

    async def resize(wanted, busy):
        for _ in range(4):
            await pool._resize(wanted, queue.copy(), busy)
        return queue

    monkeypatch.setattr(batch.SLURMJob, "start", submit)
    monkeypatch.setattr(batch.subprocess, "run", lambda command, check: queue.remove(command[-1]))
    pool = batch.Batch(tmp_path, Slurm(pool_jobs=3))
    assert asyncio.run(resize(3, set())) == asyncio.run(resize(0, set())) == ["1", "2", "3"]
    monkeypatch.setattr(batch, "_IDLE_SECONDS", -1)
    assert asyncio.run(resize(1, {"2"})) == ["2"]
    assert asyncio.run(resize(0, set())) == []


def test_a_dry_run_shows_the_request_and_an_override_is_noticed(project):
    project.with_gpus()  # so that a CUDA extra is installed on every machine
    for device, request in ("cpu", "cpus_per_task=6"), ("auto", "gpu=1, cpus_per_task=4"):
        project.configure(device, a={"factor": 2})
        text = project.snakemake("--profile", "profiles/slurm", "--dry-run").succeeds()
        assert re.search(rf"mem_mb=\d+.*runtime=\d+, {request}", text), text
    text = project.snakemake("--config", "device=cpu", "--profile", "profiles/slurm-pool").fails()
    assert "--config hides the profile's `slurm` settings" in text
