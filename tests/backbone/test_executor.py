"""Calls on a Dask client."""

import time
from concurrent.futures import CancelledError

import pytest
from distributed import Client

from backbone.harness import PATIENCE, wait_for
from wavemake.core.pool.executor import ClientExecutor


@pytest.fixture
def client():
    options = {"processes": False, "protocol": "tcp", "dashboard_address": None, "host": "127.0.0.1"}
    with Client(n_workers=1, threads_per_worker=1, set_as_default=False, **options) as client:
        yield client


def test_a_result_stands_if_its_worker_is_lost_as_it_arrives(client, monkeypatch):
    gather = client._gather

    async def gather_and_lose(*arguments, **options):
        result = await gather(*arguments, **options)
        for state in client.futures.values():
            state.lose()
        return result

    monkeypatch.setattr(client, "_gather", gather_and_lose)
    assert ClientExecutor(client).submit(divmod, 7, 2).result(PATIENCE) == (3, 1)


def test_errors_and_cancellations_pass_through_and_nothing_is_kept(client):
    executor = ClientExecutor(client)
    with pytest.raises(ZeroDivisionError):
        executor.submit(divmod, 7, 0).result(PATIENCE)
    client.cluster.scale(0)
    wait_for(lambda: not client.cluster.scheduler.workers)
    first, second = executor.submit(time.time), executor.submit(time.time)
    wait_for(lambda: len(client.cluster.scheduler.tasks) == 2)
    first.cancel()
    wait_for(lambda: len(client.cluster.scheduler.tasks) == 1)
    client.close()
    with pytest.raises(CancelledError):
        second.result(PATIENCE)
