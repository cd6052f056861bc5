"""Training and exports on a Dask cluster. Only `--scheduler` imports this."""
