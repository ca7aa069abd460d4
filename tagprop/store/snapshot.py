"""One version of a store, or a run's draft, opened for reading. It is small enough to send with each task."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, cast

from tagprop.compiled import Array, Ids
from tagprop.errors import DamagedError, InputError
from tagprop.store.arrays import Chunking
from tagprop.store.artifact import Artifact
from tagprop.store.artifacts.descriptors import Codebooks
from tagprop.store.catalog.catalog import Catalog, IdRange, open_catalog
from tagprop.store.catalog.schema import Flag
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest
from tagprop.store.root import DamagedManifestError, SomeArtifact, Store
from tagprop.store.segments import DescriptorReader

_FIELDS = Manifest.artifact_fields()


@dataclass(frozen=True)
class Snapshot:
    store: Store
    manifest: Manifest

    @classmethod
    def published(cls, url: str, checked: Manifest | None = None) -> "Snapshot":
        """The newest version, or where that is not whole, the last before it that is.

        A reader that asks often names the version that it has, which is then not `checked` again.
        """
        store = Store(Location(url))
        newest = cls(store, store.published())
        if newest.manifest == checked:
            return newest
        chosen = _last_whole(newest) if newest.manifest.parent else newest
        version = max(store.versions(), default=0)
        if chosen.manifest.version < version and version in damaged_versions(store):
            _warn_once(
                f"Version {version} of {store.location} is not whole, so version {chosen.manifest.version} "
                "answers. The next `tagprop run` mends that."
            )
        return chosen

    @cached_property
    def parent(self) -> "Snapshot | None":
        """The version that this one followed, if that is still kept."""
        if self.manifest.parent:
            with suppress(InputError, DamagedManifestError):
                return Snapshot(self.store, self.store.manifest(self.manifest.parent))
        return None

    def new_artifacts(self) -> list[str]:
        """The artifacts that the version before does not use."""
        return sorted(set(self.artifacts()) - set(self.parent.artifacts() if self.parent else ()))

    def looks_whole(self) -> bool:
        """A quick check of what this version added. At a URL it would take many requests, and is left out."""
        return not self.store.location.is_local or all(
            self.store.artifact(name).looks_whole() for name in self.new_artifacts()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """What has been read stays behind when a snapshot is sent to a worker."""
        return Snapshot, (self.store, self.manifest)

    def __getitem__(self, kind: type[SomeArtifact]) -> SomeArtifact:
        """This version's artifact of a kind, as in `snapshot[Votes]`."""
        if kind is Catalog:
            return cast(SomeArtifact, self.catalog)
        if kind not in self._opened:
            self._opened[kind] = self.store.open(kind, getattr(self.manifest, _FIELDS[kind]))
        return self._opened[kind]

    def __contains__(self, kind: type[Artifact[Any]]) -> bool:
        return bool(getattr(self.manifest, _FIELDS[kind]))

    def has_whole(self, *kinds: type[Artifact[Any]]) -> bool:
        return all(kind in self and self[kind].is_whole() for kind in kinds)

    def artifacts(self) -> list[str]:
        """Every artifact of the store that this version needs."""
        names = [
            held for name in self.manifest.artifacts() for held in self.store.unconverted(name) or [name]
        ]
        for kind, field in _FIELDS.items():
            if getattr(self.manifest, field) in names:
                with suppress(DamagedError):  # Without its seal, what an artifact borrowed is of no use.
                    names += self[kind].borrowed()
        return list(dict.fromkeys(names))

    def changed(self, **fields: Any) -> "Snapshot":
        return Snapshot(self.store, self.manifest.changed(**fields))

    def holding(self, artifact: Artifact[Any]) -> "Snapshot":
        return self.changed(**{_FIELDS[type(artifact)]: artifact.name})

    @property
    def catalog(self) -> Catalog:
        return open_catalog(self._catalog_location)

    def blocks_of(self, n_images: int) -> Chunking:
        """How so many images are divided among tasks."""
        return Chunking.of(n_images, self.manifest.settings["block_size"], self.manifest.max_block_rows)

    def id_ranges(self, flag: Flag) -> list[IdRange]:
        """The images with a flag, as the blocks of tasks."""
        return self.catalog.id_ranges(flag, self.blocks_of(self.catalog.count(flag)).block_rows)

    def split(self, ids: Ids) -> list[Ids]:
        """Some images, as the blocks of tasks."""
        return self.blocks_of(len(ids)).split(ids)

    def descriptors(self) -> DescriptorReader:
        manifest = self.manifest
        return DescriptorReader(self.store, manifest.segments, manifest.descriptors, manifest.items)

    def codebooks(self) -> dict[str, Array]:
        name = self.manifest.fit.codebooks
        return self.store.open(Codebooks, name).by_kind() if name else {}

    @cached_property
    def _catalog_location(self) -> Location:
        return self.store.open(Catalog, self.manifest.catalog).location

    @cached_property
    def _opened(self) -> dict[type, Any]:
        return {}


def damaged_versions(store: Store) -> list[int]:
    """The newest version with a manifest if it does not look whole, and any later ones."""
    if not (manifest := store.latest()):
        return []
    first_damaged = manifest.version + Snapshot(store, manifest).looks_whole()
    # A version that was published just now is later too, but can be read.
    return [
        version
        for version in store.versions()
        if version >= first_damaged and (version == manifest.version or not store.can_read(version))
    ]


def _last_whole(newest: Snapshot) -> Snapshot:
    """Where none is whole it is the newest, whose errors then name the files."""
    candidate: Snapshot | None = newest
    while candidate and not candidate.looks_whole():
        candidate = candidate.parent
    return candidate or newest


@cache
def _warn_once(text: str) -> None:
    logging.getLogger("tagprop").warning(text)
