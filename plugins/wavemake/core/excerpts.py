"""Choosing the part of a store that a quick look reads, so that its cost does not grow with the store."""

import numpy as np

MOST_ROWS = 200_000
_RUNS = 25


def spread(length: int, most: int = MOST_ROWS) -> slice | np.ndarray:
    """Every index, or `most` of them in a few evenly spaced runs. A stride would read every chunk."""
    if length <= most:
        return slice(None)
    run = max(most // _RUNS, 1)
    return (np.linspace(0, length - run, most // run, dtype=np.int64)[:, None] + np.arange(run)).ravel()


def if_sampled(length: int, most: int = MOST_ROWS) -> str:
    """What a label must add about a number that comes from `spread`."""
    return " (sampled)" * (length > most)


def thinned(length: int, most: int) -> slice:
    return slice(None, None, max(-(-length // most), 1))
