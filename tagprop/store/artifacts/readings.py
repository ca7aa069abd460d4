"""What scans have read from the user's files, so that a later scan need not read it again."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from tagprop.compiled import Array
from tagprop.errors import DamagedError
from tagprop.store.artifact import Artifact, Batches


class Reading(NamedTuple):
    path: str
    size: int
    stamp: str
    sha256: str | None  # None where the file could not be read this time, and empty where it is no image.
    problem: str = ""
    keywords: str = ""
    taken: str = ""


class ReadingsOutput(NamedTuple):
    number: int
    readings: list[Reading]
    described: list[int]  # The positions of those that have the encoders' vectors.
    runtimes: dict[str, str]  # By config hash.


class Readings(Artifact[None]):
    """Working data. A task's receipt has its readings, beside an array for each descriptor of an encoder."""

    kind = "scan"
    version = 3

    def write_output(self, contents: ReadingsOutput, vectors: Mapping[str, Array]) -> None:
        output = self.output(contents.number)
        for name, matrix in vectors.items() if contents.described else ():
            self.array(f"{name}-{output.number}").write_whole(output, matrix)
        output.finish(contents)

    def read_output(self, number: int) -> ReadingsOutput:
        _, readings, *others = self.result(number)
        return ReadingsOutput(number, [Reading(*fields) for fields in readings], *others)

    def outputs(self) -> Iterator[ReadingsOutput]:
        for number in sorted(self.finished_outputs()):
            with suppress(DamagedError):  # Its files are read again.
                yield self.read_output(number)

    def vectors(self, name: str, number: int) -> Array:
        return self.array(f"{name}-{number}").whole()


class TagRows(Batches):
    """The rows of the tag table, as they were parsed."""

    kind = "tag-rows"
