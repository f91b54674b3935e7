"""Dask would ask the driver about the GPUs, and fail on a name that only CUDA knows."""


def nvmlInit():
    raise SystemExit("the pool must leave NVML alone")
