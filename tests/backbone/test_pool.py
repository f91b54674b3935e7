"""The local pool, under a real Snakemake."""

import asyncio
import json
import os
import socket
import ssl
import stat
import subprocess
import sys

import psutil
import pytest
from distributed import Security
from distributed.comm import connect

from backbone.harness import Workspace, contents, wait_for
from wavemake import Store
from wavemake.core.device import visible_gpus


def test_one_pool_serves_every_job_with_no_more_workers_than_cores(project, undisturbed):
    project.configure(a={"factor": 2}, b={"seed": 1, "factor": 3}, c={"seed": 2})
    project.steer(limit=0)
    run = project.snakemake()
    run.until(lambda: len({entry["pid"] for entry in project.journal()}) == 2)
    assert len(project.processes("pool.server")) == 1
    project.steer(limit=None)
    run.succeeds()
    assert len({entry["pid"] for entry in project.journal()}) == 2
    assert len(project.journal()) == len({entry["unseeded"] for entry in project.journal()}) == 3 * 6 + 2 * 2
    assert contents(project.store()) == undisturbed()
    assert not project.processes()
    assert not list(project.folder.glob(".snakemake/wavemake/pool-*"))
    assert (project.folder / "logs" / "pool.log").read_text() == ""


def test_two_runs_in_one_folder_have_a_pool_each(project):
    project.configure(a={}, b={"seed": 1})
    project.steer(limit=1)
    first, second = (project.start("snakemake", f"results/toy/{job}/noise.zarr", "--cores", 1) for job in "ab")
    second.until(lambda: len(project.journal()) == 4)
    first.interrupt()
    first.fails()
    wait_for(lambda: len(project.processes("pool.server")) == 1)
    project.steer(limit=None)
    second.succeeds()
    assert project.shards() == [0, 0, 1, 1, 2, 3, 4, 5] and project.done("a") == {0}


def test_workers_that_start_late_get_shards_that_were_already_submitted(project):
    project.configure(a={"rows": 3})
    project.steer(limit=0)
    run = project.start("snakemake", "--cores", 16)
    run.until(lambda: len({entry["pid"] for entry in project.journal()}) == 3)
    assert len(project.workers()) == 3


def test_a_forked_worker_computes_on_the_real_device(project, device):
    project.empty()
    project.start("wavemake", "init", ".", "--workflow", "traveltime").succeeds()
    job = {"model": {"sinusoid": {}, "shape": dict.fromkeys("xyz", 8)}}
    job["sources"] = {"s": {"seeds": [dict.fromkeys("xyz", 1)]}}
    (project.folder / "config.yaml").write_text(json.dumps({"traveltime": {"a": job}}))
    if device == "gpu":
        project.environment["CUDA_VISIBLE_DEVICES"] = visible_gpus()[-1]
    project.snakemake("results/traveltime/a/times.zarr").succeeds()
    assert Store(project.folder / "results/traveltime/a/times.zarr").attrs["device"].startswith(device)
    assert (project.folder / "logs" / "pool.log").read_text() == ""


def test_a_worker_can_still_choose_its_gpu_when_it_is_forked():
    script = """
import os, threading
from wavemake.core.pool import crew
crew._load_libraries()
os.environ["CUDA_VISIBLE_DEVICES"] = ""
from wavemake.core.device import _gpu_census
print(threading.active_count(), _gpu_census()[0])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "0"]


def test_each_visible_gpu_gets_one_worker(project):
    project.with_gpus("GPU-a1,GPU-b2,7")
    project.configure(a={"rows": 30})
    project.steer(limit=0)
    run = project.start("snakemake", "--cores", 1)
    run.until(lambda: len({entry["pid"] for entry in project.journal()}) == 3)
    project.steer(limit=None)
    run.succeeds()
    workers = {(entry["CUDA_VISIBLE_DEVICES"], entry["pid"]) for entry in project.journal()}
    assert sorted(gpu for gpu, _ in workers) == ["7", "GPU-a1", "GPU-b2"]
    assert Store(project.store()).attrs["device"] == "gpu (Mock)"


@pytest.mark.parametrize(("cores", "further_workers"), [(4, 0), (5, 5)])
def test_a_step_without_a_gpu_gets_the_cores_beside_one(project, cores, further_workers):
    project.with_gpus("0")
    project.configure(a={"rows": 40, "factor": 2})
    project.start("snakemake", "results/toy/a/noise.zarr", "--cores", cores).succeeds()
    assert len({entry["pid"] for entry in project.journal()}) == 1
    project.steer(limit=0)
    run = project.start("snakemake", "--cores", cores)
    run.until(lambda: len(project.journal()) == 40 + (further_workers or 4))
    assert len({entry["pid"] for entry in project.journal()[40:]}) == (further_workers or 1)
    assert len(project.workers()) == 1 + further_workers
    sockets = [found for process in project.processes() for found in process.net_connections()]
    assert {found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    project.steer(limit=None)
    run.succeeds()
    noise, scaled = (Store(project.store().with_name(f"{name}.zarr")) for name in ("noise", "scaled"))
    assert (scaled.read("value") == 2 * noise.read("value")).all() and scaled.attrs["device"] == "cpu"
    assert not project.processes() and not list(project.folder.rglob("pool.json"))
    assert (project.folder / "logs" / "pool.log").read_text() == ""


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A pool at work, and the addresses that it listens on, all of which must be loopback."""
    project = Workspace(tmp_path_factory.mktemp("busy"))
    project.configure(a={})
    project.steer(limit=0)
    try:
        project.snakemake().until(lambda: len(project.journal()) == 2)
        sockets = [found for process in project.processes() for found in process.net_connections()]
        (record,) = project.folder.glob(".snakemake/wavemake/pool-*/*/pool.json")
        addresses = [found.laddr for found in sockets if found.status == psutil.CONN_LISTEN]
        assert [address.ip for address in addresses] == ["127.0.0.1"] * 3
        yield record, addresses
    finally:
        project.close()


def test_the_scheduler_imports_no_task(busy):
    pool = psutil.Process(json.loads(busy[0].read_text())["pid"])
    loaded = " ".join(region.path for region in pool.memory_maps())
    assert "msgpack" in loaded and "numcodecs" not in loaded


def test_the_pool_speaks_only_tls(busy):
    _, addresses = busy
    for address in addresses:
        with socket.create_connection(address, 60) as plain:
            plain.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            try:
                answer = plain.recv(100)
            except ConnectionResetError:
                answer = b""
            assert answer[:1] in (b"", b"\x15")  # nothing, or a TLS alert


def test_only_the_holder_of_the_key_is_let_in(busy):
    record, addresses = busy
    ours, foreign = json.loads(record.read_text()), Security.temporary()

    async def greet(address, certificate, key):
        keys = Security(tls_ca_file=ours["certificate"], tls_client_cert=certificate, tls_client_key=key)
        comm = await connect(f"tls://{address.ip}:{address.port}", timeout=30, **keys.get_connection_args("client"))
        await comm.close()

    for address in addresses:
        asyncio.run(greet(address, ours["certificate"], ours["key"]))
        with pytest.raises((OSError, ssl.SSLError)):
            asyncio.run(greet(address, foreign.tls_client_cert, foreign.tls_client_key))


def test_other_users_cannot_read_the_key(busy):
    record, _ = busy
    assert [stat.S_IMODE(path.stat().st_mode) for path in (record, *record.parents[:2])] == [0o600, 0o700, 0o700]
    key = json.loads(record.read_text())["key"].splitlines()[1]
    pool = psutil.Process(json.loads(record.read_text())["pid"])
    assert not any(key in str([member.cmdline(), member.environ()]) for member in [pool, *pool.children()])
    if os.getuid() == 0:
        reading = subprocess.run(["cat", record.name], cwd=record.parent, user=65534, capture_output=True)
        assert reading.returncode and not reading.stdout


@pytest.mark.parametrize("ending", ["Ctrl-C", "SIGKILL"])
def test_nothing_is_left_running(project, ending):
    project.configure(a={})
    project.steer(limit=2)
    run = project.snakemake()
    run.until(lambda: len(project.journal()) == 4)
    if ending == "Ctrl-C":
        run.interrupt()
    else:
        run.process.kill()
    assert "Traceback" not in run.fails()
    wait_for(lambda: not project.processes())
    assert not list(project.folder.rglob("pool.json"))
    assert project.done() == {0, 1} and not project.store().exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("os.register_at_fork(after_in_child=lambda: os._exit(7))", "its workers end with status 7 as they start"),
        ("os._exit(7)", "the process that starts its workers has ended"),
    ],
)
def test_workers_that_cannot_start_are_reported(project, fault, message):
    project.configure(a={})
    (project.folder / "sitecustomize.py").write_text(
        f"import os, sys\nif 'wavemake.core.pool.crew' in sys.orig_argv:\n    {fault}\n"
    )
    project.environment["PYTHONPATH"] += os.pathsep + str(project.folder)
    assert message in project.snakemake().fails()
