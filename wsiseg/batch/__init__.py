"""Finding slides, scheduling and resuming. The only package that imports Dask."""
