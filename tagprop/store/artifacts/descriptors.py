"""Artifacts of describing: codebooks, the rows of a segment, and their vectors."""

from typing import NamedTuple

import pyarrow as pa

from tagprop.compiled import Array
from tagprop.store.arrays import StoredArray
from tagprop.store.artifacts.base import Artifact, Record
from tagprop.store.pieces import Part
from tagprop.store.records import fingerprint

_ROWS, _RUNTIMES = "rows.parquet", "runtimes"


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

    def write(self, ids: Array, sha256s: list[str]) -> None:
        part = self.part(0)
        part.write_table(_ROWS, pa.table({"id": pa.array(ids, pa.int32()), "content": sha256s}))
        part.finish()
        self.seal(1, None)

    def ids(self) -> Array:
        return self.table(_ROWS, ["id"])["id"].to_numpy()

    def rows(self) -> list[tuple[int, str]]:
        return list(zip(*self.table(_ROWS).to_pydict().values(), strict=True))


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
        names = (self.location / _RUNTIMES).names()
        return [self.read(f"{_RUNTIMES}/{name}").decode() for name in names if name.endswith(".txt")]
