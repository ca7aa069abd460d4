"""What every kind of artifact has: a name, a version, what it is made from, and a typed summary."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar, get_args

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, TypeAdapter

from tagprop.store.arrays import StoredArray
from tagprop.store.artifact_folder import ArtifactFolder
from tagprop.store.files.locations import Location
from tagprop.store.records import fingerprint

Summary = TypeVar("Summary")

KINDS: dict[str, type["Artifact[Any]"]] = {}  # Each subclass enters itself.


class Record(BaseModel):
    """JSON of a store. A field's alias is its name on disk, which artifacts' fingerprints depend on."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Artifact(ArtifactFolder, Generic[Summary]):
    """An artifact of a known kind.

    Raise a kind's `version` with any change to its numbers. Stores then compute it again, and all that is
    `made_from` it. Descriptors have their versions in their config hashes, and distances in `Manifest.space`.
    """

    kind: ClassVar[str]
    version: ClassVar[int] = 1
    made_from: ClassVar[tuple[type["Artifact[Any]"], ...]] = ()
    _summary_type: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls
        if arguments := get_args(vars(cls).get("__orig_bases__", [None])[0]):
            cls._summary_type = arguments[0]

    def __reduce__(self) -> tuple[Any, ...]:
        """What has been read stays behind when an artifact is sent to a worker."""
        return type(self), (self.location,)

    @classmethod
    def of_inputs(cls, folder: Location, *inputs: object) -> Self:
        """The artifact that today's algorithms make from these inputs, whether it is written yet or not."""
        raised = {name: version for name, version in raised_versions().items() if name in cls.lineage()}
        return cls(folder / f"{cls.kind}-{fingerprint(raised or 1, *inputs)}")

    @classmethod
    def lineage(cls) -> set[str]:
        """This kind, and every kind that it is made from, however indirectly."""
        return {cls.kind}.union(*(source.lineage() for source in cls.made_from))

    @cached_property
    def summary(self) -> Summary:
        return _adapter(self._summary_type).validate_python(self.read_seal())

    def borrowed(self) -> list[str]:
        """The names of the other artifacts that hold some of this one's content. No manifest names them."""
        return []

    def is_whole(self) -> bool:
        return super().is_whole() and all(
            ArtifactFolder(self.location.parent / name).is_whole() for name in self.borrowed()
        )

    def seal(self, n_outputs: int, summary: Summary) -> None:
        self.write_seal(n_outputs, _adapter(self._summary_type).dump_python(summary))
        vars(self).pop("summary", None)

    def array(self, name: str) -> StoredArray:
        return self._arrays.setdefault(name, StoredArray(ArtifactFolder(self.location), name))

    @cached_property
    def _arrays(self) -> dict[str, StoredArray]:
        """Each array reads its metadata once."""
        return {}


class BatchesSummary(Record):
    n_batches: int
    notes: list[str] = []


class Batches(Artifact[BatchesSummary]):
    """A long table, in Parquet files that are written and read one at a time."""

    def write(self, tables: Iterable[pa.Table], notes: Sequence[str] = ()) -> None:
        output = self.output(0)
        for number, table in enumerate(tables):
            output.write_table(f"{number:06}.parquet", table, use_dictionary=False)
        output.finish()
        self.seal(1, BatchesSummary(n_batches=len(output.checksums), notes=list(notes)))

    def batch_keys(self) -> list[str]:
        return [f"{number:06}.parquet" for number in range(self.summary.n_batches)]

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return (self.table(key, columns) for key in self.batch_keys())


class ArrayField:
    """In an artifact's class, the array that has the attribute's name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, artifact: Artifact[Any], owner: type) -> StoredArray:
        return artifact.array(self._name)


def raised_versions() -> dict[str, int]:
    """The kinds that are past their first version."""
    return {name: kind.version for name, kind in KINDS.items() if kind.version > 1}


@cache
def _adapter(summary_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(summary_type)
