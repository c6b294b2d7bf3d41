"""The workers of a run: local processes, jobs of a batch system, or a running Dask cluster."""
