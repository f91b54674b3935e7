"""Progress as whole lines, which stay readable when several jobs share a terminal or write to a log."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta

_log = logging.getLogger("wavemake")
_SHORTEST_PAUSE = 5.0


class Progress:
    def __init__(self, total: int, done: int, at_once: int = 1, clock: Callable[[], float] = time.monotonic) -> None:
        self._total, self._done, self._at_once, self._clock = total, done, at_once, clock
        self._start = self._last_line = clock()
        self._first_finish = self._last_finish = self._start
        self._finishes = 0

    def advance(self, shards: int) -> None:
        """Call it often, with 0 too: it decides when a line is due."""
        now = self._clock()
        if shards:
            self._first_finish = self._first_finish if self._finishes else now
            self._last_finish, self._finishes, self._done = now, self._finishes + shards, self._done + shards
        if self._done < self._total and now - self._last_line >= max(_SHORTEST_PAUSE, (now - self._start) / 20):
            self._last_line = now
            line = f"{self._done} of {self._total} shards, {_span(now - self._start)} elapsed"
            has_pace = self._finishes >= self._at_once  # before that, the others may be nearly done too
            _log.info(f"{line}, about {_span(self._time_left(now))} left" if has_pace else line)

    def _time_left(self, now: float) -> float:
        # The first shards also paid for start-up and compiling; they are left out once as much time has passed again.
        steady = self._last_finish - self._first_finish
        if steady > self._first_finish - self._start:
            pace = steady / (self._finishes - 1)
        else:
            pace = (self._last_finish - self._start) / self._finishes
        return max(pace * (self._total - self._done) - (now - self._last_finish), 1)


def _span(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
