"""The Zarr and Parquet layout, the manifest and the lock."""
