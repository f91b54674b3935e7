"""Merging statistics. Free of Numba, because drivers merge whole shards by the same formulas."""

from typing import Any

PREVIEWS = ("frame", "brightest", "mean", "sum", "std")


def merge_moments(first: Any, second: Any) -> tuple[Any, Any, Any]:
    """(count, mean, spread) of two samples together; scalars or arrays. An empty sample has mean 0."""
    count = first[0] + second[0]
    share = second[0] / (count + (count == 0))
    gap = second[1] - first[1]
    return count, first[1] + gap * share, first[2] + second[2] + gap * gap * first[0] * share


def mean_sum_variance(count: Any, mean: Any, spread: Any) -> tuple[Any, Any, Any]:
    """Each is NaN where nothing was counted; scalars or arrays."""
    mean = mean * (count / count)
    return mean, mean * count, spread / count
