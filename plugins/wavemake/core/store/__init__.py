"""Zarr stores: their layout, how they are written safely, and how they are read."""
