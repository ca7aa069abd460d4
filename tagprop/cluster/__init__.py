"""Running the stages' tasks: on Dask, or in this process for a small night."""
