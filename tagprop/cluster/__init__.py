"""Connecting to Dask, mapping blocks, progress, and isolating a file that kills its worker."""
