"""What every kind of artifact has: a name, a version, what it is made from, and a typed summary."""

from functools import cache, cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, TypeAdapter

from tagprop.store.arrays import StoredArray
from tagprop.store.locations import Location
from tagprop.store.pieces import Piece
from tagprop.store.records import fingerprint

Summary = TypeVar("Summary")

KINDS: dict[str, type["Artifact[Any]"]] = {}  # Each subclass enters itself.


class Record(BaseModel):
    """JSON of a store. To rename a field changes the store's format."""

    model_config = ConfigDict(frozen=True)


class Artifact(Piece, Generic[Summary]):
    """A piece of a known kind.

    Raise a kind's `version` with any change to its numbers. Stores then compute it again, and all that is
    `made_from` it. Descriptors have their versions in their recipes, and distances in `Manifest.space`.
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
        """The names of the pieces that hold some of this one's content, and which no manifest need name."""
        return []

    def is_whole(self) -> bool:
        return super().is_whole() and all(
            Piece(self.location.parent / name).is_whole() for name in self.borrowed()
        )

    def seal(self, n_parts: int, summary: Summary) -> None:
        self.write_seal(n_parts, _adapter(self._summary_type).dump_python(summary))
        vars(self).pop("summary", None)

    def array(self, name: str) -> StoredArray:
        return self._arrays.setdefault(name, StoredArray(Piece(self.location), name))

    @cached_property
    def _arrays(self) -> dict[str, StoredArray]:
        """Each array reads its metadata once."""
        return {}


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
