"""One version of a store, or a run's draft, opened for reading. It is small enough to send with each task."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.model.blocks import Block, Neighbourhoods
from tagprop.model.calibration import Calibration
from tagprop.model.parameters import Model
from tagprop.store.arrays import StoredArray
from tagprop.store.catalog import Catalog, open_catalog
from tagprop.store.locations import Location
from tagprop.store.manifest import Manifest
from tagprop.store.root import Store
from tagprop.store.segments import DescriptorReader
from tagprop.store.votes import Votes


@dataclass(frozen=True)
class Snapshot:
    store: Store
    manifest: Manifest

    @classmethod
    def published(cls, url: str) -> "Snapshot":
        store = Store(Location(url))
        return cls(store, store.published())

    def changed(self, **fields: Any) -> "Snapshot":
        return Snapshot(self.store, self.manifest.model_copy(update=fields))

    def is_whole(self, *kinds: str) -> bool:
        names = [getattr(self.manifest, kind) for kind in kinds]
        return all(name and self.store.piece(name).is_whole() for name in names)

    def summary(self, kind: str) -> Any:
        return self.store.piece(getattr(self.manifest, kind)).summary()

    def array(self, kind: str, name: str) -> StoredArray:
        return StoredArray(self.store.piece(getattr(self.manifest, kind)), name)

    @property
    def catalog(self) -> Catalog:
        return open_catalog(self.store.piece(self.manifest.catalog))

    def descriptors(self) -> DescriptorReader:
        return DescriptorReader(self.store, self.manifest.segments, self.manifest.descriptors)

    def codebooks(self) -> dict[str, Array]:
        if not self.manifest.fit.codebooks:
            return {}
        piece = self.store.piece(self.manifest.fit.codebooks)
        return {kind: StoredArray(piece, kind).whole() for kind in piece.summary()["kinds"]}

    def neighbourhoods(self, rows: Array, count: int) -> Neighbourhoods:
        """The first `count` neighbours of the given rows of the catalog."""
        ids, distances = (
            self.array("neighbours", name).take(rows)[:, :count] for name in ("ids", "distances")
        )
        return Neighbourhoods(np.ascontiguousarray(ids), distances)

    def training_block(self, rows: Array, neighbourhoods: Neighbourhoods) -> Block:
        """The rows are all complete, or all have only a few decisions."""
        catalog = self.catalog
        complete = bool(catalog.complete[rows].all())
        return Block.build(
            neighbourhoods,
            catalog.labels,
            (catalog.truth if complete else catalog.partial_labels)[rows],
            complete,
        )

    def model(self) -> Model:
        return Model.from_json(self.summary("model")["model"])

    def by_block(self, rows: Array) -> list[Array]:
        """Rows of the catalog, which ascend, grouped by the block that holds their neighbours."""
        return self.array("neighbours", "ids").chunking.group(rows)

    def probability(self, remote: Array) -> dense.Score:
        """`remote` has the remoteness of each image that will be asked for."""
        calibration, frequencies = Calibration(**self.summary("calibration")), self.catalog.frequencies
        return lambda votes, images, words: calibration.probabilities(
            votes, frequencies[words], remote[images]
        )

    def thumbnails(self) -> dict[str, bytes]:
        piece = self.store.piece(self.manifest.thumbnails)
        return (
            {content: piece.read(f"{content}.jpg") for content in piece.summary()}
            if self.manifest.thumbnails
            else {}
        )

    def votes(self) -> Votes:
        return Votes(self.store.piece(self.manifest.votes))
