"""The Dask cluster that all jobs of one Snakemake run share."""
