"""Both routes on a real SLURM. They skip where it cannot start, unless WAVEMAKE_REQUIRE_SLURM is set."""

import os
import re
import shutil
import subprocess

import psutil
import pytest
import yaml

from backbone.harness import HERE, Workspace, contents, wait_for

AWKWARD = """my 'own' "runs" $(touch hacked) {x}"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """What goes before a command to run it on the cluster's login node."""
    give_up = pytest.fail if os.environ.get("WAVEMAKE_REQUIRE_SLURM") else pytest.skip
    if os.getuid() or not all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "munged", "unshare", "ip"])):
        give_up("needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2")
    state, spaces = tmp_path_factory.mktemp("slurm"), ["--net", "--mount", "--uts", "--pid"]
    command = ["unshare", *spaces, "--fork", "--mount-proc", "--kill-child", "bash", HERE / "slurm.sh", state]
    environment = {"PATH": os.environ["PATH"]}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as holder:
        if holder.stdout.readline() != b"ready\n":
            give_up(f"SLURM did not start; see {state}")
        yield ["nsenter", f"--target={psutil.Process(holder.pid).children()[0].pid}", *spaces]


def slurm(cluster, *command):
    return subprocess.check_output([*cluster, *command], text=True, env={"PATH": os.environ["PATH"]}).splitlines()


@pytest.fixture
def login(cluster, tmp_path):
    """Makes projects whose commands run on the cluster."""
    made = []

    def make(name="project"):
        base = tmp_path / str(len(made))
        made.append(Workspace(base, name, [*cluster, "env", f"--chdir={base / name}"]))
        return made[-1]

    yield make
    slurm(cluster, "scancel", "--me")
    for project in made:
        project.close()
    wait_for(lambda: not slurm(cluster, "squeue", "--noheader"))


def start(project, profile, *arguments, **site):
    """Run with a shipped profile, edited as a site would edit it."""
    file = project.folder / "profiles" / profile / "config.yaml"
    settings = yaml.safe_load(file.read_text())
    settings["config"]["slurm"] |= {"cpus": 1} | site
    if profile == "slurm":
        settings |= {"slurm-init-seconds-before-status-checks": 1, "seconds-between-status-checks": 1}
    file.write_text(yaml.safe_dump(settings))
    return project.start("snakemake", "--profile", f"profiles/{profile}", *arguments)


def seen(project, *keys):
    return {tuple(entry[key] for key in keys) for entry in project.journal()}


def test_a_shipped_workflow_gives_the_same_bytes_by_every_route(login):
    projects = {"default": login(), "slurm": login("my runs (1); {x}"), "slurm-pool": login(AWKWARD)}
    for project in projects.values():
        project.empty()
        project.start("wavemake", "init", ".", "--workflow", "traveltime").succeeds()
        model = {"sinusoid": {"mean_km_s": 6, "amplitude_km_s": 3}, "shape": {"x": 20, "y": 16, "z": 12}}
        sources = {f"s{x}": {"seeds": [{"x": x, "y": 2, "z": 3}]} for x in range(4)}
        config = {"traveltime": {"small": {"model": model, "sources": sources}}}
        (project.folder / "config.yaml").write_text(yaml.safe_dump(config))
    target = "results/traveltime/small/times.zarr"
    projects["default"].snakemake(target).succeeds()
    runs = [start(projects["slurm"], "slurm", target, gpus=1), start(projects["slurm-pool"], "slurm-pool", target)]
    assert runs[0].succeeds().count("has been submitted with SLURM jobid") == 2
    runs[1].succeeds()
    assert list(projects["slurm-pool"].folder.glob("logs/workers/*.log"))
    local, by_executor, by_pool = (contents(project.folder / "results") for project in projects.values())
    assert local == by_executor == by_pool and local
    assert not [file for project in projects.values() for file in project.folder.parent.rglob("hacked")]


def test_the_executor_asks_for_more_on_retry_and_ctrl_c_empties_the_queue(login, cluster):
    def asked():
        (row,) = slurm(cluster, "squeue", "--noheader", "--states=RUNNING", "--Format=tres-alloc:99,timelimit")
        cpus, memory = re.search(r"cpu=(\d+),mem=(\d+)M", row).groups()
        return int(cpus), int(memory), int(row.split()[-1].split(":")[0])

    project = login()
    project.with_gpus()
    (project.folder / "it's $(touch hacked)").write_text("1")
    project.configure(a={"rows": 20, "offset_file": "it's $(touch hacked)"})
    project.steer(limit=2)
    # Snakemake forgets its jobs while it asks about them, so that is when Ctrl-C comes.
    squeue, slow = project.folder.with_name("squeue"), project.folder.with_name("slow")
    squeue.write_text(f'#!/bin/sh\nrmdir "{slow}" 2>/dev/null && sleep 5\nexec {shutil.which("squeue")} "$@"\n')
    squeue.chmod(0o755)
    project.environment["PATH"] = f"{squeue.parent}{os.pathsep}{project.environment['PATH']}"
    run = start(project, "slurm", gpus=2)
    run.until(lambda: len(project.done()) == 2)
    first = asked()
    assert len(seen(project, "CUDA_VISIBLE_DEVICES")) == 1
    slurm(cluster, "scancel", "--me")
    run.until(lambda: len(seen(project, "SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES")) == 3)
    second = asked()
    assert (first[0], second[0]) == (4, 8) and second[1] > first[1] and second[2] > first[2]
    assert project.shards().count(0) == 1
    assert not (project.folder / "hacked").exists()
    slow.mkdir()
    run.until(lambda: not slow.exists())
    run.interrupt()
    run.fails()
    wait_for(lambda: not slurm(cluster, "squeue", "--noheader") and not project.processes())


def test_one_step_spans_nodes_and_outlives_cancelled_workers(login, cluster):
    project, local = login(), login()
    for each in project, local:
        each.with_gpus("0")
        each.configure(a={"rows": 40})
    project.environment["CUDA_VISIBLE_DEVICES"] = ""
    project.steer(limit=4)
    run = start(project, "slurm-pool", pool_jobs=3)
    run.until(lambda: len(seen(project, "SLURM_JOB_ID")) == 3 and len(project.done()) == 4)
    assert len(seen(project, "SLURMD_NODENAME", "CUDA_VISIBLE_DEVICES")) == 3
    assert len(seen(project, "SLURMD_NODENAME")) == 2
    slurm(cluster, "scancel", project.journal()[0]["SLURM_JOB_ID"])
    run.until(lambda: len(seen(project, "SLURM_JOB_ID")) == 4)
    project.steer(limit=None)
    run.succeeds()
    assert not slurm(cluster, "squeue", "--noheader", "--states=PENDING,RUNNING")
    assert project.shards()[:5] == [0, 1, 2, 3, 4]
    local.run_toy({"rows": 40}).succeeds()
    assert contents(project.store()) == contents(local.store())


def test_workers_near_their_walltime_are_replaced_without_repeating_a_shard(login, undisturbed):
    project, recipe = login(), {"rows": 8, "seconds": 0.5}
    project.configure(a=recipe)
    start(project, "slurm-pool", pool_jobs=1, walltime_min=10, reserve_min=9.96).succeeds()
    assert len(seen(project, "SLURM_JOB_ID")) > 1
    assert project.shards() == list(range(8))
    assert contents(project.store()) == undisturbed(**recipe)


def test_runs_end_their_own_jobs_and_no_others(login, cluster, undisturbed):
    def queue():
        return set(slurm(cluster, "squeue", "--noheader", "--format=%i"))

    waiting, killed, survivor = projects = login(), login(), login()
    for project in projects:
        project.configure(a={})
        project.steer(limit=1)
    runs = [
        start(each, "slurm-pool", pool_jobs=1, partition="closed" if each is waiting else "main") for each in projects
    ]
    runs[0].until(lambda: "waiting for SLURM to start a worker (PartitionDown)" in runs[0].text)
    runs[1].until(killed.done)
    runs[2].until(survivor.done)
    assert len(queue()) == 3
    runs[0].interrupt()
    next(found for found in killed.processes("bin/snakemake")).kill()
    wait_for(lambda: len(queue()) == 1 and not waiting.processes() and not killed.processes())
    assert queue() == {survivor.journal()[0]["SLURM_JOB_ID"]}
    survivor.steer(limit=None)
    runs[2].succeeds()
    assert survivor.shards() == list(range(6))
    assert contents(survivor.store()) == undisturbed()


@pytest.mark.parametrize(
    ("site", "message"),
    [
        ({"partition": "absent"}, "SLURM refused a worker job: sbatch: error: invalid partition"),
        ({"options": ["--export=ALL,PYTHONHOME=/absent"]}, "its SLURM jobs end before a worker joins it"),
    ],
)
def test_a_pool_without_workers_says_why(login, site, message):
    project = login()
    project.configure(a={})
    text = start(project, "slurm-pool", "--retries", 0, pool_jobs=3, **site).fails()
    assert message in text and "Traceback" not in text


def test_the_executor_is_refused_where_it_would_be_unsafe(login, cluster):
    project = login(AWKWARD)
    project.configure(a={})
    assert "cannot put ' safely into a job script" in start(project, "slurm").fails()
    assert "would both submit jobs" in start(project, "slurm-pool", "--executor", "slurm", "--jobs", 2).fails()
    assert not list(project.folder.glob(".snakemake/slurm_logs/*"))


def test_doctor_sees_the_cluster(login):
    text = login().start("wavemake", "doctor").succeeds()
    assert "main*: 2 nodes, GPUs gpu:2" in text and "followed with squeue" in text
