"""Artifacts of describing: codebooks, the images of a segment, and their vectors."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from tagprop.compiled import Array
from tagprop.store.arrays import StoredArray
from tagprop.store.artifact import Artifact, Batches, Record
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.records import fingerprint

_RUNTIMES = "runtimes"


class Patches(Artifact[None]):
    """Working data: for each task, an array of each kind of patch that the codebooks are fitted on."""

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


SEGMENT_SCHEMA = pa.schema({"id": pa.int32(), "content": pa.string()})


class SegmentRows(Batches):
    """The image that each row of a segment's arrays describes, by ascending id."""

    kind = "rows"

    def rows(self) -> Iterator[tuple[int, str]]:
        """Each image's id and hash."""
        for table in self.batches(["id", "content"]):
            yield from zip(*table.to_pydict().values(), strict=True)


class Hole(NamedTuple):
    """A row that was left without a descriptor. Where the cause is not `lasting`, a later run tries again."""

    id: int
    reason: str
    lasting: bool


class DescriptorsSummary(Record):
    holes: list[Hole] = []


class Descriptors(Artifact[DescriptorsSummary]):
    """For one segment and one config hash, an array for each descriptor. A task's result is its holes."""

    kind = "descriptors"

    def holes(self) -> list[Hole]:
        """The holes of the chunks that are written so far."""
        if self.is_whole():
            return self.summary.holes
        return [Hole(*hole) for number in sorted(self.finished_outputs()) for hole in self.result(number)]

    def note_runtime(self, output: TaskOutput, runtime: str) -> None:
        output.write(f"{_RUNTIMES}/{fingerprint(runtime)}.txt", runtime.encode())

    def runtimes(self) -> list[str]:
        """The runtimes that computed an encoder's vectors, unless those were copied from another segment."""
        names = (self.location / _RUNTIMES).names(r"[0-9a-f]+\.txt")
        return [self.read(f"{_RUNTIMES}/{name}").decode() for name in names]
