"""The folder of an artifact: the immutable result of one job, named by a fingerprint of its inputs.

Each task writes its output, and then a receipt with its files' checksums. The job seals the artifact once
every task has a receipt. So a job resumes from its receipts, and a task that runs twice does no harm.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from tagprop.errors import DamagedError
from tagprop.store import records
from tagprop.store.files.locations import Location, as_os_errors

_SEAL, _RECEIPTS, _DAMAGE = "piece.json", "receipts", "damaged.json"
PARQUET_OPTIONS: dict[str, Any] = {"compression": "zstd", "write_page_checksum": True}


@dataclass(frozen=True)
class ArtifactFolder:
    location: Location

    @property
    def name(self) -> str:
        return self.location.name

    def has_seal(self) -> bool:
        return (self.location / _SEAL).exists()

    def is_whole(self) -> bool:
        return self.has_seal() and not (self.location / _DAMAGE).exists()

    def looks_whole(self) -> bool:
        """A quick check of an artifact on a disk for what a power cut leaves: files that are empty."""
        empty = {path.relative_to(self.location.url).as_posix() for path in _empty_files(self.location.url)}
        try:
            n_outputs = records.read(self.location / _SEAL)["parts"]
            # Other programs leave empty files too, so the receipts say which are ours.
            for number in range(n_outputs) if empty else ():
                if any(checksum and key in empty for key, checksum in self.checksums(number).items()):
                    return False
        except DamagedError:
            return False
        return not (self.location / _DAMAGE).exists()

    def read_seal(self) -> Any:
        return records.read(self.location / _SEAL)["summary"]

    def write_seal(self, n_outputs: int, summary: Any) -> None:
        (self.location / _SEAL).write(records.encode({"parts": n_outputs, "summary": summary}))
        (self.location / _DAMAGE).remove()

    def output(self, number: int) -> "TaskOutput":
        return TaskOutput(self, number)

    def finished_outputs(self) -> set[int]:
        return {int(name.partition(".")[0]) for name in (self.location / _RECEIPTS).names(r"[0-9]+\.json")}

    def has_output(self, number: int) -> bool:
        return self._receipt(number).exists()

    def checksums(self, number: int) -> dict[str, int]:
        """The checksums of one finished task's files."""
        return records.read(self._receipt(number))["files"]

    def result(self, number: int) -> Any:
        return records.read(self._receipt(number))["result"]

    def array_names(self) -> list[str]:
        return [key.removesuffix("/zarr.json") for key in self.checksums(0) if key.endswith("/zarr.json")]

    def read(self, key: str) -> bytes:
        try:
            return (self.location / key).read()
        except FileNotFoundError:
            raise DamagedError.of(str(self.location / key)) from None

    def read_verified(self, key: str, number: int) -> bytes:
        if zlib.crc32(data := self.read(key)) != self.checksums(number)[key]:
            raise DamagedError.of(str(self.location / key))
        return data

    def table(self, key: str, columns: list[str] | None = None) -> pa.Table:
        with self.parquet(key) as file:
            return file.read(columns, use_threads=False)

    @contextmanager
    def parquet(self, key: str, metadata: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
        """Fetches only what is read. Read with `use_threads=False`: Arrow's own threads abort a process
        that exits at once."""
        with self.opened(key) as source:
            yield pq.ParquetFile(source, metadata=metadata, page_checksum_verification=True, pre_buffer=False)

    @contextmanager
    def opened(self, key: str) -> Iterator[IO[bytes]]:
        try:
            with as_os_errors(), (self.location / key).open() as source:
                yield source
        except (pa.ArrowException, OSError, UnicodeError):
            self.read(key)  # Where the file system is at fault, this says so.
            raise DamagedError.of(str(self.location / key)) from None

    def verify(self) -> list[str]:
        """The files that are missing or damaged. Their tasks lose their receipts, so the job redoes them."""
        faults = []
        try:
            numbers = set(range(records.read(self.location / _SEAL)["parts"]))
        except DamagedError:
            numbers, faults = self.finished_outputs(), [_SEAL]
        for number in sorted(numbers):
            if found := self._faults_of(number):
                faults += found
                self._receipt(number).remove()
        if faults:
            (self.location / _DAMAGE).write(records.encode(faults))
        return faults

    def _faults_of(self, number: int) -> list[str]:
        def intact(key: str, checksum: int) -> bool:
            try:
                return zlib.crc32(self.read(key)) == checksum
            except DamagedError:
                return False

        try:
            checksums = self.checksums(number)
        except DamagedError:
            return [f"{_RECEIPTS}/{self._receipt(number).name}"]
        return [key for key, checksum in checksums.items() if not intact(key, checksum)]

    def remove(self) -> None:
        # What vouches for the data goes first, in case this is interrupted.
        for location in (self.location / _SEAL, self.location / _RECEIPTS, self.location):
            location.remove()

    def _receipt(self, number: int) -> Location:
        return self.location / _RECEIPTS / f"{number:06}.json"


@dataclass
class TaskOutput:
    artifact: ArtifactFolder
    number: int
    checksums: dict[str, int] = field(default_factory=dict)

    def write(self, key: str, data: bytes, vouch: bool = True) -> None:
        """Write a file of the artifact. Where several tasks write one file, only one need vouch for it."""
        (self.artifact.location / key).write(data)
        if vouch:
            self.checksums[key] = zlib.crc32(data)

    def write_table(self, key: str, table: pa.Table, **options: Any) -> None:
        self.write(key, parquet_of(table, **options))

    def finish(self, result: Any = None) -> Any:
        self.artifact._receipt(self.number).write(records.encode({"files": self.checksums, "result": result}))
        return result


def _empty_files(folder: str) -> Iterator[Path]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _empty_files(entry.path)
            elif not entry.stat(follow_symlinks=False).st_size:
                yield Path(entry.path)


def parquet_of(table: pa.Table, **options: Any) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **PARQUET_OPTIONS, **options)
    return sink.getvalue().to_pybytes()
