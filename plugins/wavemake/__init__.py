"""Snakemake workflows that chain GPU-backed Dask tasks through Zarr stores."""
