"""A piece: the immutable result of one job, named by a fingerprint of all that went into it.

Each task writes one part, and then a receipt with its files' checksums. The job seals the piece once every
part has a receipt. So a job resumes from its receipts, and a task that runs twice does no harm.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tagprop.errors import DamagedError
from tagprop.store import records
from tagprop.store.locations import Place, as_os_errors

_SEAL, _RECEIPTS, _DAMAGE = "piece.json", "receipts", "damaged.json"


@dataclass(frozen=True)
class Piece:
    place: Place

    @property
    def name(self) -> str:
        return self.place.name

    def is_whole(self) -> bool:
        return (self.place / _SEAL).exists() and not (self.place / _DAMAGE).exists()

    def summary(self) -> Any:
        return records.read(self.place / _SEAL)["summary"]

    def seal(self, n_parts: int, summary: Any = None) -> None:
        (self.place / _SEAL).write(records.encode({"parts": n_parts, "summary": summary}))
        (self.place / _DAMAGE).remove()

    def part(self, index: int) -> "Part":
        return Part(self, index)

    def finished_parts(self) -> set[int]:
        return {int(name.partition(".")[0]) for name in (self.place / _RECEIPTS).names()}

    def has_part(self, index: int) -> bool:
        return self._receipt(index).exists()

    def result(self, index: int) -> Any:
        return records.read(self._receipt(index))["result"]

    def array_names(self) -> list[str]:
        files = records.read(self._receipt(0))["files"]
        return [key.removesuffix("/zarr.json") for key in files if key.endswith("/zarr.json")]

    def read(self, key: str) -> bytes:
        try:
            return (self.place / key).read()
        except FileNotFoundError:
            raise DamagedError.of(str(self.place / key)) from None

    def table(self, key: str, columns: list[str] | None = None) -> pa.Table:
        with self.parquet(key) as file:
            return file.read(columns, use_threads=False)

    @contextmanager
    def parquet(self, key: str, metadata: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
        """Fetches only what is read. Read with `use_threads=False`: Arrow's own threads abort a process
        that exits at once."""
        try:
            with as_os_errors(), (self.place / key).open() as source:
                yield pq.ParquetFile(
                    source, metadata=metadata, page_checksum_verification=True, pre_buffer=False
                )
        except (pa.ArrowException, OSError, UnicodeError):
            self.read(key)  # Where the file system is at fault, this says so.
            raise DamagedError.of(str(self.place / key)) from None

    def verify(self) -> list[str]:
        """The files that are missing or damaged. Their parts lose their receipts, so the job redoes them."""
        faults = []
        try:
            parts = set(range(records.read(self.place / _SEAL)["parts"]))
        except DamagedError:
            parts, faults = self.finished_parts(), [_SEAL]
        for index in sorted(parts):
            if found := self._faults_of(index):
                faults += found
                self._receipt(index).remove()
        if faults:
            (self.place / _DAMAGE).write(records.encode(faults))
        return faults

    def _faults_of(self, index: int) -> list[str]:
        def intact(key: str, checksum: int) -> bool:
            try:
                return zlib.crc32(self.read(key)) == checksum
            except DamagedError:
                return False

        try:
            checksums = records.read(self._receipt(index))["files"]
        except DamagedError:
            return [f"{_RECEIPTS}/{self._receipt(index).name}"]
        return [key for key, checksum in checksums.items() if not intact(key, checksum)]

    def remove(self) -> None:
        # What vouches for the data goes first, in case this is interrupted.
        for place in (self.place / _SEAL, self.place / _RECEIPTS, self.place):
            place.remove()

    def _receipt(self, index: int) -> Place:
        return self.place / _RECEIPTS / f"{index:06}.json"


@dataclass
class Part:
    piece: Piece
    index: int
    checksums: dict[str, int] = field(default_factory=dict)

    def write(self, key: str, content: bytes, vouch: bool = True) -> None:
        """Of the parts that write one file, only one need vouch for it."""
        (self.piece.place / key).write(content)
        if vouch:
            self.checksums[key] = zlib.crc32(content)

    def write_table(self, key: str, table: pa.Table, **options: Any) -> None:
        self.write(key, parquet_of(table, **options))

    def finish(self, result: Any = None) -> Any:
        self.piece._receipt(self.index).write(records.encode({"files": self.checksums, "result": result}))
        return result


def parquet_of(table: pa.Table, **options: Any) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True, **options)
    return sink.getvalue().to_pybytes()
