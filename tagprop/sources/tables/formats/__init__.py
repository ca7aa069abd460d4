"""The file formats of tag tables. `by_suffix.open_table` opens any of them as a `RawTable`."""
