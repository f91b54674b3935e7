"""Timings of the public functions beside their baselines: `python -m benchmarks --help`."""
