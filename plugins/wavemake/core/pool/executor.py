"""Where shards are submitted: to this process, or to a Dask client."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def this_process() -> Iterator[tuple[Executor, int]]:
    with ThreadPoolExecutor(1) as executor:
        yield executor, 1


class ClientExecutor(Executor):
    """Dask's own executor fails if a worker is lost just after it gave its result."""

    def __init__(self, client: "Client", priority: float = 0) -> None:
        self._client, self._priority = client, priority
        self._open: set[Future[Any]] = set()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        from distributed.protocol.pickle import dumps

        # As plain bytes: the scheduler unpacks all else, and would import every task's libraries to do so.
        call = self._client.submit(run_packed, dumps(partial(fn, *args, **kwargs)), pure=False, priority=self._priority)
        future = Future[Any]()
        self._open.add(future)
        future.add_done_callback(self._open.discard)
        future.add_done_callback(lambda _: call.release())
        self._client.loop.add_callback(self._fetch, call, future)  # type: ignore[union-attr]
        return future

    async def _fetch(self, call: Any, future: Future[Any]) -> None:
        with suppress(InvalidStateError):  # it was cancelled meanwhile
            try:
                future.set_result(await self._client.gather(call, asynchronous=True))
            except CancelledError:
                future.cancel()
            except BaseException as error:
                future.set_exception(error)

    def cancel_all(self) -> None:
        for future in self._open.copy():
            future.cancel()


def run_packed(call: bytes) -> Any:
    return pickle.loads(call)()
