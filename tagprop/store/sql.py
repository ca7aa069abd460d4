"""Connecting to DuckDB, and the local files that it reads."""

import os
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import duckdb

from tagprop.store.artifact_folder import ArtifactFolder
from tagprop.store.cache import cached_read

MAX_MEGABYTES = 500
_THREADS = 2  # Each thread needs a part of the memory, and the other cores belong to the workers.
_WILDCARDS = frozenset("*?[\\") - {os.sep}


def connect(spill_folder: Path) -> duckdb.DuckDBPyConnection:
    """A database in memory. Past MAX_MEGABYTES it spills to the folder, which it makes when it needs it."""
    config: dict[str, Any] = {
        "memory_limit": f"{MAX_MEGABYTES}MB",
        "threads": _THREADS,
        # By default DuckDB holds on to hundreds of freed megabytes, which Arrow and NumPy cannot use.
        "allocator_flush_threshold": "8MB",
        "allocator_bulk_deallocation_flush_threshold": "32MB",
        "temp_directory": str(spill_folder),
        "autoinstall_known_extensions": False,  # That would call out.
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
    }
    return duckdb.connect(config=config)


class LocalFile:
    """A file of an artifact on this machine's disk, whose checksum has been verified.

    DuckDB checks no checksum itself, reads no URL, and takes some characters of a path for wildcards. So a
    file is copied where it cannot be read in place. The copy lasts as long as this object.
    """

    def __init__(self, artifact: ArtifactFolder, key: str) -> None:
        self._artifact, self._key = artifact, key
        source, data = artifact.location / key, self.verify()
        self.path, self.nbytes = source.url, 0
        if not (source.is_local and self.path.isprintable() and _WILDCARDS.isdisjoint(self.path)):
            with tempfile.NamedTemporaryFile(prefix="tagprop-", suffix=".parquet", delete=False) as copy:
                weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
                copy.write(data)
            self.path, self.nbytes = copy.name, len(data)

    def verify(self) -> bytes:
        """Read the store's file, and raise DamagedError if it is not what was written."""
        return self._artifact.read_verified(self._key, 0)


@cached_read
def local_file(artifact: ArtifactFolder, key: str) -> LocalFile:
    return LocalFile(artifact, key)


def reading(files: Iterable[LocalFile]) -> str:
    """The query that gives the rows of some Parquet files. There must be at least one."""
    paths = ", ".join(str(duckdb.ConstantExpression(file.path)) for file in files)
    return f"FROM read_parquet([{paths}], hive_partitioning = false)"
