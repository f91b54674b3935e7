"""The demo's network and earthquakes."""

from pathlib import Path

import numpy as np


def _write(path: Path, heading: str, prefix: str, rows: np.ndarray) -> None:
    lines = (f"{prefix}{n + 1},{lat:.4f},{lon:.4f},{down:.2f}" for n, (lat, lon, down) in enumerate(rows))
    path.write_text("\n".join([heading, *lines]) + "\n")


def write_example_stations(path: Path) -> None:
    sites = (np.indices((4, 4)).reshape(2, -1).T + np.random.default_rng(1).uniform(0.25, 0.75, (16, 2))) / 4
    _write(path, "name,lat,lon,elevation_m", "ST", np.column_stack([sites * (1, 1.25) + (38, 22), np.zeros(16)]))


def write_example_events(path: Path) -> None:
    hypocentres = np.random.default_rng(2).uniform((38.05, 22.05, 2), (38.95, 23.2, 27), (250, 3))
    _write(path, "name,lat,lon,depth_km", "EQ", hypocentres)
