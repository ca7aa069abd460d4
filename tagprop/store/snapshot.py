"""One version of a store, or a run's draft, opened for reading. It is small enough to send with each task."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tagprop.compiled import Array
from tagprop.errors import DamagedError
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.base import Artifact
from tagprop.store.artifacts.catalog import Catalog, open_catalog
from tagprop.store.artifacts.descriptors import Codebooks
from tagprop.store.locations import Location
from tagprop.store.manifest import Manifest
from tagprop.store.root import SomeArtifact, Store
from tagprop.store.segments import DescriptorReader

_FIELDS = Manifest.piece_fields()


@dataclass(frozen=True)
class Snapshot:
    store: Store
    manifest: Manifest

    @classmethod
    def published(cls, url: str) -> "Snapshot":
        store = Store(Location(url))
        return cls(store, store.published())

    def __reduce__(self) -> tuple[Any, ...]:
        """What has been read stays behind when a snapshot is sent to a worker."""
        return Snapshot, (self.store, self.manifest)

    def __getitem__(self, kind: type[SomeArtifact]) -> SomeArtifact:
        """This version's artifact of a kind, as in `snapshot[Votes]`."""
        if kind not in self._opened:
            self._opened[kind] = self.store.open(kind, getattr(self.manifest, _FIELDS[kind]))
        return self._opened[kind]

    def __contains__(self, kind: type[Artifact[Any]]) -> bool:
        return bool(getattr(self.manifest, _FIELDS[kind]))

    def has_whole(self, *kinds: type[Artifact[Any]]) -> bool:
        return all(kind in self and self[kind].is_whole() for kind in kinds)

    def pieces(self) -> list[str]:
        """Every piece that this version uses."""
        names = self.manifest.pieces()
        for kind in filter(self.__contains__, _FIELDS):
            with suppress(
                DamagedError
            ):  # Without its seal a piece is of no use, and nor is what it borrowed.
                names += self[kind].borrowed()
        return names

    def changed(self, **fields: Any) -> "Snapshot":
        return Snapshot(self.store, self.manifest.changed(**fields))

    def holding(self, artifact: Artifact[Any]) -> "Snapshot":
        return self.changed(**{_FIELDS[type(artifact)]: artifact.name})

    @property
    def catalog(self) -> Catalog:
        return open_catalog(self[Catalog].location)

    @property
    def blocks(self) -> Chunking:
        """How the catalog's rows are shared among tasks."""
        return self.blocks_of(self.catalog.n_rows)

    def blocks_of(self, n_rows: int) -> Chunking:
        return Chunking.of(n_rows, self.manifest.settings["block_size"], self.manifest.most_block_rows)

    @property
    def images_key(self) -> object:
        """A name for all that a head is shown: the rows, and any neighbours."""
        return self.manifest.neighbours or self.catalog.rows_key

    def descriptors(self) -> DescriptorReader:
        return DescriptorReader(self.store, self.manifest.segments, self.manifest.descriptors)

    def codebooks(self) -> dict[str, Array]:
        name = self.manifest.fit.codebooks
        return self.store.open(Codebooks, name).by_kind() if name else {}

    @cached_property
    def _opened(self) -> dict[type, Any]:
        return {}
