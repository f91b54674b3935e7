from wavemake.core.text import read_table

__all__ = ["read_table"]
