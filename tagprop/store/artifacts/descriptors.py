"""Artifacts of describing: codebooks, the rows of a segment, and their vectors."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tagprop.compiled import Array
from tagprop.store.arrays import StoredArray
from tagprop.store.artifacts.base import Artifact, Record
from tagprop.store.artifacts.files import ROW_GROUP
from tagprop.store.digests import as_text
from tagprop.store.pieces import PARQUET_OPTIONS, Part
from tagprop.store.records import fingerprint

_ROWS, _RUNTIMES = "rows.parquet", "runtimes"
_SCHEMA = pa.schema({"id": pa.int32(), "content": pa.string()})


class Patches(Artifact[None]):
    """Working data: for each part, an array of each kind of patch that the codebooks are fitted on."""

    kind = "patches"

    def of(self, kind: str, number: int) -> StoredArray:
        return self.array(f"{kind}-{number}")


class CodebooksSummary(Record):
    kinds: list[str]


class Codebooks(Artifact[CodebooksSummary]):
    """An array of visual words for each kind of patch."""

    kind = "codebooks"
    made_from = (Patches,)

    def by_kind(self) -> dict[str, Array]:
        return {kind: self.array(kind).whole() for kind in self.summary.kinds}


class SegmentRows(Artifact[None]):
    """The id and the hash of each row of a segment."""

    kind = "segment"

    def write(self, ids: Array, digests: Array) -> None:
        part, sink = self.part(0), pa.BufferOutputStream()
        with pq.ParquetWriter(sink, _SCHEMA, **PARQUET_OPTIONS) as writer:
            for first in range(0, len(ids), ROW_GROUP):
                group = slice(first, first + ROW_GROUP)
                writer.write_table(pa.table([ids[group], as_text(digests[group])], schema=_SCHEMA))
        part.write(_ROWS, sink.getvalue().to_pybytes())
        part.finish()
        self.seal(1, None)

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        with self.parquet(_ROWS) as file:
            for batch in file.iter_batches(ROW_GROUP, columns=columns, use_threads=False):
                yield pa.Table.from_batches([batch])

    def ids(self) -> Array:
        return self.table(_ROWS, ["id"])["id"].to_numpy()

    def rows(self) -> Iterator[tuple[int, str]]:
        for table in self.batches():
            yield from zip(*table.to_pydict().values(), strict=True)


class Hole(NamedTuple):
    """A row that was left without a descriptor. Where the cause is not `lasting`, a later run tries again."""

    id: int
    reason: str
    lasting: bool


class DescriptorsSummary(Record):
    holes: list[Hole] = []


class Descriptors(Artifact[DescriptorsSummary]):
    """For one segment and one recipe, an array for each descriptor. A part's result is its holes."""

    kind = "descriptors"

    def holes(self) -> list[Hole]:
        """The holes of the parts that are written so far."""
        if self.is_whole():
            return self.summary.holes
        return [Hole(*hole) for number in sorted(self.finished_parts()) for hole in self.result(number)]

    def note_runtime(self, part: Part, runtime: str) -> None:
        part.write(f"{_RUNTIMES}/{fingerprint(runtime)}.txt", runtime.encode())

    def runtimes(self) -> list[str]:
        """Those that computed an encoder's vectors, where they were not copied from another segment."""
        names = (self.location / _RUNTIMES).names(r"[0-9a-f]+\.txt")
        return [self.read(f"{_RUNTIMES}/{name}").decode() for name in names]
