"""Distances between any images of a version, tagged or not. All its descriptors count equally."""

from collections.abc import Sequence
from functools import cache, cached_property, partial

import numpy as np

from tagprop.catalog.image_sets import ImageSet
from tagprop.compiled import Array, Ids, Vectors
from tagprop.model.regions import Regions
from tagprop.neighbours import candidates
from tagprop.neighbours.metric import Prepared
from tagprop.scoring.neighbour_search import NeighbourSearch, Pool, Queries, Read
from tagprop.scoring.pictures import regions_of
from tagprop.scoring.similarity import search_end
from tagprop.store.arrays import ragged
from tagprop.store.cache import cached_by_id
from tagprop.store.records import fingerprint
from tagprop.store.segments import Which
from tagprop.store.snapshot import Snapshot

ImageVectors = Sequence[Vectors]  # For each descriptor, images × dimensions.

_ALWAYS_SMALL, _NEVER_SMALL, _MAX_SMALL_NUMBERS = 5000, 20_000, 200_000_000
_SAMPLE_IMAGES = 200


class ImageSimilarity:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.reader = snapshot, snapshot.descriptors()
        self._catalog, self._manifest = snapshot.catalog, snapshot.manifest

    @property
    def is_small(self) -> bool:
        """Whether every image's descriptors are kept in memory."""
        length = sum(descriptor.length for descriptor in self._manifest.descriptors)
        return self._catalog.n_images <= np.clip(_MAX_SMALL_NUMBERS // length, _ALWAYS_SMALL, _NEVER_SMALL)

    @cached_property
    def cache_key(self) -> str:
        """Names this version's images, distances and index in the cache of reads."""
        index = self._manifest.search_index
        return fingerprint(self._catalog.location.url, self._manifest.space(), index and index.centroids)

    @cached_property
    def max_distance_of_alike(self) -> float:
        """Where a search by likeness ends. It follows the distances within a sample of the collection."""
        sample = self.reader.read_all(self._catalog.sample("true", _SAMPLE_IMAGES))
        distances = self.between(sample, sample)
        return search_end.max_distance_of_alike(distances[np.triu_indices(len(distances), 1)])

    def vectors(self, ids: Ids) -> ImageVectors:
        """Read stored images in any order. Each is cached, as one image costs a whole chunk's reading."""

        def read_each(missing: Ids) -> list[list[Array]]:
            return [
                [vector.copy() for vector in image]
                for image in zip(*self.reader.read_all(missing), strict=True)
            ]

        by_image = cached_by_id((self.cache_key, "vectors"), ids, read_each)
        return [np.stack(of_descriptor) for of_descriptor in zip(*by_image, strict=True)]

    def reading(self, ids: Ids) -> Read:
        """As `vectors`, for the descriptors and for the items."""
        vectors = cache(partial(self.vectors, ids))

        def read(which: Which) -> Array:
            if isinstance(which, int):
                return vectors()[which]
            key = self.cache_key, which, *self._manifest.item_hashes(which)
            rows = cached_by_id(
                key,
                ids,
                lambda missing: [np.frombuffer(row, np.uint8) for row in self.reader.read(missing, which)],
            )
            return ragged(row.tobytes() for row in rows)

        return read

    def all_regions(self, ids: Ids) -> Regions:
        """The regions of all the images that a taught tag scores. The version must have regions."""
        regions = self._all_regions if self.is_small else regions_of(self._manifest, self.reading(ids))
        assert regions
        return regions

    def vectors_of(self, read: Read) -> ImageVectors:
        return list(map(read, range(len(self._manifest.descriptors))))

    def between(self, queries: ImageVectors, references: ImageVectors) -> Array:
        """Measure the distances of any images: queries × references."""
        return self._between(self._prepared(queries), self._prepared(references))

    def to_stored(self, queries: ImageVectors, ids: Ids) -> Array:
        """Measure the distances to stored images, whose ids ascend: queries × those images."""
        if not self.is_small:
            return self.between(queries, self.reader.read_all(ids))
        prepared = self._prepared(queries)
        to_all = np.hstack([self._between(prepared, chunk) for chunk in self._all_prepared])
        return to_all[:, np.searchsorted(self._all_ids, ids)]

    def among(self, ids: Ids, others: Ids) -> Array:
        """Measure ids × others. In a small collection, the others' distances are cached for teaching."""
        if not self.is_small:
            return self.between(self.vectors(ids), self.vectors(others))

        def measure_each(missing: Ids) -> list[Array]:
            return [
                distances.copy() for distances in self.to_stored(self.reader.read_all(missing), self._all_ids)
            ]

        columns = cached_by_id((self.cache_key, "distances"), others, measure_each)
        return np.stack(columns, axis=1)[np.searchsorted(self._all_ids, ids)]

    def nearest(self, vectors: ImageVectors, depth: int, among: ImageSet) -> list[Ids]:
        """Find each query's nearest images in a set, nearest first. A large set is searched by the index."""
        search, pool = NeighbourSearch(self.snapshot), Pool(among.batches, among.contains)
        queries = Queries(self.reader, np.full(len(vectors[0]), -1), vectors.__getitem__)
        if self._manifest.query_index and among.size > _NEVER_SMALL:
            keys = search.through_index(queries, pool, depth)
        else:
            keys = search.exactly(queries, pool, depth)
        return [ids[ids >= 0] for ids in candidates.ids_of(keys[:, -1])]

    def _prepared(self, vectors: ImageVectors) -> list[Prepared]:
        return [metric.prepare(matrix) for metric, matrix in zip(self.reader.metrics, vectors, strict=True)]

    def _between(self, queries: Sequence[Prepared], references: Sequence[Prepared]) -> Array:
        sides = zip(self.reader.metrics, queries, references, strict=True)
        return np.mean([metric.between(*pair) for metric, *pair in sides], axis=0)

    @cached_property
    def _all_ids(self) -> Ids:
        return ImageSet(self._catalog).ids()

    @cached_property
    def _all_prepared(self) -> list[list[Prepared]]:
        return list(map(self.reader.prepare, self.reader.in_chunks(self._all_ids)))

    @cached_property
    def _all_regions(self) -> Regions | None:
        return regions_of(self._manifest, partial(self.reader.read, self._all_ids))
