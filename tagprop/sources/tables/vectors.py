"""Users' own vectors, keyed by path: NumPy, Zarr and Parquet files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.settings import Vectors
from tagprop.sources.user_files import open_text_stream
from tagprop.store.files.locations import Location


class VectorFile(Protocol):
    def paths(self) -> Iterable[str]:
        """The path of each row. A fault of the file may be raised only after the last path."""

    def take(self, rows: Array) -> Array:
        """The vectors of some ascending row numbers, as rows × dimensions."""

    def stamp(self) -> int | None:
        """A number that changes whenever the vectors do, or None if that needs reading them."""


def path_at(file: VectorFile, row: int) -> str:
    return next(islice(file.paths(), row, None))


def open_vectors(spec: Vectors) -> VectorFile:
    location = Location(spec.file)
    stem, _, suffix = location.url.rpartition(".")
    if suffix.lower() not in ("npy", "zarr", "parquet"):
        raise InputError(f"{location} must be a .npy, .zarr or .parquet file.")
    if not location.exists():
        raise InputError(f"There is no file at {location}.")
    if suffix.lower() == "parquet":
        return ParquetVectors(location)
    return MatrixVectors(location, Location(spec.paths or f"{stem}.txt"))


@contextmanager
def _reading(location: Location) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, EOFError, pa.ArrowException) as error:
        raise InputError(f"Cannot read vectors from {location}: {error}") from None


@dataclass(frozen=True)
class MatrixVectors:
    """A matrix in .npy or Zarr, beside a text file that gives the path of each row."""

    location: Location
    listing: Location

    def paths(self) -> Iterator[str]:
        if not self.listing.exists():
            raise InputError(f"{self.location} needs {self.listing}, with the path of each row on a line.")
        with _reading(self.location):
            shape, n_paths = self._matrix().shape, 0
        with open_text_stream(self.listing, "utf-8") as feed:
            for batch in feed.batched(filter(None, map(str.strip, feed.lines()))):
                n_paths += len(batch)
                yield from batch
        if len(shape) != 2 or shape[0] != n_paths:
            raise InputError(
                f"{self.location} has the shape {shape}, but {self.listing} has {n_paths} paths."
            )

    def take(self, rows: Array) -> Array:
        with _reading(self.location):
            matrix = self._matrix()
            vectors = np.asarray(matrix[rows], np.float32 if matrix.dtype == np.float32 else np.float64)
            if self._is_zarr:
                self._check_chunks(matrix, rows, vectors)
            return vectors

    def _check_chunks(self, matrix: Any, rows: Array, vectors: Array) -> None:
        """Zarr gives its fill value for a chunk that is not there, as after a copy that was cut short."""
        (height, width), fill = matrix.shards or matrix.chunks, matrix.fill_value or 0
        for column in range(-(-matrix.shape[1] // width)):
            part = vectors[:, column * width : (column + 1) * width]
            for number in np.unique(rows[((part == fill) | np.isnan(part)).all(axis=1)] // height).tolist():
                if not (self.location / (key := matrix.metadata.encode_chunk_key((number, column)))).exists():
                    first, last = number * height, min((number + 1) * height, matrix.shape[0]) - 1
                    raise InputError(
                        f"{self.location} lacks the chunk {key}, of rows {first} to {last}, which begin with "
                        f"{path_at(self, first)}. Copy it again. If they really hold only {fill:g}, write "
                        "the array with `write_empty_chunks`."
                    )

    def stamp(self) -> int | None:
        return None if self._is_zarr else self.location.stamp() + self.listing.stamp()

    @property
    def _is_zarr(self) -> bool:
        return self.location.url.lower().endswith(".zarr")

    def _matrix(self) -> Array:
        if self._is_zarr:
            import zarr

            return zarr.open_array(self.location.url, mode="r")  # type: ignore[return-value]
        if self.location.is_local:
            return np.load(self.location.url, mmap_mode="r")
        with self.location.open() as file:
            return np.load(file)


@dataclass(frozen=True)
class ParquetVectors:
    """A `path` column, and either one column of lists or a column for each dimension."""

    location: Location

    def paths(self) -> Iterator[str]:
        with _reading(self.location), self.location.open() as source:
            file = pq.ParquetFile(source, pre_buffer=False)
            names = [name for name in file.schema_arrow.names if name.strip().lower() == "path"]
            if len(names) != 1:
                raise InputError(f"{self.location} needs one column named `path`.")
            for batch in file.iter_batches(columns=names, use_threads=False):
                yield from map(str, batch[0].to_pylist())

    def take(self, rows: Array) -> Array:
        with _reading(self.location), self.location.open() as source:
            file = pq.ParquetFile(source, pre_buffer=False)
            sizes = np.array(
                [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
            )
            groups = np.searchsorted(np.cumsum(sizes), rows, side="right")
            skipped = np.cumsum(np.where(np.isin(np.arange(len(sizes)), groups), 0, sizes))
            table = file.read_row_groups(
                np.unique(groups).tolist(), self._columns(file.schema_arrow), use_threads=False
            )
            table = table.take(rows - skipped[groups])
            if pa.types.is_nested(table.schema[0].type):
                vectors = table[0].to_numpy(zero_copy_only=False)
                if (
                    len({None if vector is None else len(vector) for vector in vectors}) != 1
                    or table[0].null_count
                ):
                    raise InputError(f"{self.location} has vectors that are missing or differ in length.")
                return np.stack(vectors).astype(np.float64)
            return np.stack([column.to_numpy() for column in table.columns], axis=1).astype(np.float64)

    def stamp(self) -> int | None:
        return self.location.stamp()

    def _columns(self, schema: pa.Schema) -> list[str]:
        def numeric(kind: pa.DataType) -> bool:
            return pa.types.is_floating(kind) or pa.types.is_integer(kind)

        lists = [field.name for field in schema if numeric(getattr(field.type, "value_type", pa.null()))]
        numbers = [
            field.name for field in schema if numeric(field.type) and not field.name.startswith("__index")
        ]
        if len(lists) > 1 or not (lists or numbers):
            raise InputError(
                f"{self.location} needs one column of lists of numbers, or a column for each dimension."
            )
        return lists or numbers
