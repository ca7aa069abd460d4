"""One module for each stage: its chunks on Dask, from the store to the store."""
