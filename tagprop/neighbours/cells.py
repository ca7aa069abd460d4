"""Approximate search with FAISS: sketches are clustered into *cells*, and a query probes its nearest few."""

from typing import Any

import numpy as np

from tagprop.compiled import Array, Ids, Mask, Vectors
from tagprop.neighbours import candidates

REFERENCES_PER_CELL = 128
MAX_CELLS = 65_536
SAMPLE_PER_CELL = 32
_MIN_PROBES = 16
_SCANNED_PER_CANDIDATE = 16
_BRANCHES = 8
_MAX_CELLS_COMPARED = 4096
_CELLS_PER_GROUP, _MIN_GROUPS = 64, 32
_SAMPLED_SKETCHES, _ROUNDING_MARGIN = 8, 1.001


def _faiss() -> Any:
    import faiss  # Only approximate search pays for loading it.

    faiss.omp_set_num_threads(1)
    return faiss


def cell_count(n_references: int) -> int:
    return min(max(n_references // REFERENCES_PER_CELL, 1), MAX_CELLS)


def probe_count(depth: int) -> int:
    """Choose how many cells to probe for `depth` candidates. The cost does not grow with the collection."""
    return max(_MIN_PROBES, -(-_SCANNED_PER_CANDIDATE * depth // REFERENCES_PER_CELL))


def fit_centroids(sample: Vectors, n_cells: int) -> Array:
    """Fit about `n_cells` centroids by hierarchical k-means, so that cells with close numbers lie close."""
    if n_cells <= 1 or len(sample) <= _BRANCHES:
        return sample.mean(axis=0, keepdims=True, dtype=np.float32)
    means = _faiss().Kmeans(sample.shape[1], min(n_cells, _BRANCHES), niter=10, min_points_per_centroid=1)
    means.train(sample[:: max(1, len(sample) // (256 * _BRANCHES))].astype(np.float32))
    branches = nearest_cells(sample, means.centroids, 1)[:, 0]
    sizes = np.bincount(branches)
    if sizes.max() == len(sample):
        return fit_centroids(sample, 1)
    return np.concatenate(
        [
            fit_centroids(sample[branches == branch], min(n_cells - 1, round(n_cells * size / len(sample))))
            for branch, size in enumerate(sizes)
            if size
        ]
    )


def nearest_cells(sketches: Vectors, centroids: Vectors, n_probes: int) -> Array:
    """Find each sketch's nearest centroids: sketches × n_probes, nearest first."""
    return _faiss().knn(sketches.astype(np.float32), centroids, min(n_probes, len(centroids)))[1]


class CellFinder:
    """Finds the nearest cells of sketches, at a cost per sketch that stops growing with the collection.

    Where there are many cells, they are grouped, and a sketch is compared only with its nearest groups.
    """

    def __init__(self, centroids: Vectors) -> None:
        self.centroids = centroids
        self._grouped = _in_groups(centroids) if len(centroids) > _MAX_CELLS_COMPARED else None

    def nearest(self, sketches: Vectors, n_probes: int) -> Array:
        if self._grouped is None:
            return nearest_cells(sketches, self.centroids, n_probes)
        n_probes = min(n_probes, len(self.centroids))
        options = _faiss().SearchParametersIVF(nprobe=max(_MIN_GROUPS, n_probes))  # No group is empty.
        return self._grouped.search(sketches.astype(np.float32), n_probes, params=options)[1]

    def may_probe(self, sketches: Vectors, wanted: Array, n_probes: int) -> Mask:
        """Rule out most sketches that probe none of some cells, at a fraction of the cost of `nearest`.

        A sketch is ruled out once `n_probes` cells are nearer. Those are looked for among the cells that a
        few of the sketches probe, so the sketches should lie close together, as those of a block do.
        """
        sample = sketches[:: -(-len(sketches) // _SAMPLED_SKETCHES)]
        rivals = np.setdiff1d(self.nearest(sample, n_probes), wanted)
        if len(rivals) < n_probes:
            return np.ones(len(sketches), bool)
        centroids, queries = self.centroids[np.concatenate([wanted, rivals])], sketches.astype(np.float32)
        squares = (centroids**2).sum(axis=1) - 2 * queries @ centroids.T + (queries**2).sum(axis=1)[:, None]
        to_wanted = squares[:, : len(wanted)].min(axis=1, keepdims=True)
        return (_ROUNDING_MARGIN * squares[:, len(wanted) :] < to_wanted).sum(axis=1) < n_probes


def _in_groups(centroids: Vectors) -> Any:
    """Index the centroids in groups. Consecutive cells lie close, so their means serve as groups' centres."""
    faiss, width = _faiss(), centroids.shape[1]
    runs = np.array_split(centroids, len(centroids) // _CELLS_PER_GROUP)
    means = np.stack([run.mean(axis=0) for run in runs])
    centres = faiss.IndexFlatL2(width)
    centres.add(means[np.unique(nearest_cells(centroids, means, 1))])
    inverted_file = faiss.IndexIVFFlat(centres, width, centres.ntotal)
    inverted_file.is_trained = True
    inverted_file.add(centroids)
    return inverted_file


def search_shard(
    queries: Vectors, query_ids: Ids, probes: Ids, shard: tuple[Array, Array, Array], depth: int
) -> Array:
    """Search the cells that each query probes, in one shard. Returns candidate keys, queries × depth.

    `shard` is the references' ids, cells and sketches. FAISS's own file format is not stored, as it changes
    with its version, and filling an index from these arrays is only a copy.
    """
    faiss, (ids, cells, sketches) = _faiss(), shard
    present, lists = np.unique(cells, return_inverse=True)
    inverted_file = faiss.IndexIVFFlat(faiss.IndexFlatL2(queries.shape[1]), queries.shape[1], len(present))
    inverted_file.is_trained, inverted_file.nprobe = True, min(probes.shape[1], len(present))
    columns = sketches.astype(np.float32), ids.astype(np.int64), lists.astype(np.int64)
    inverted_file.add_core(len(ids), *map(faiss.swig_ptr, columns))
    positions = np.minimum(np.searchsorted(present, probes), len(present) - 1)
    probed_lists = np.where(present[positions] == probes, positions, -1)
    probed_lists = np.take_along_axis(
        probed_lists, np.argsort(probed_lists < 0, axis=1, kind="stable"), axis=1
    )[:, : inverted_file.nprobe]
    keys, active = candidates.empty(len(queries), 1, depth)[:, 0], probed_lists[:, 0] >= 0
    distances, found = inverted_file.search_preassigned(
        queries[active].astype(np.float32), depth + 1, np.ascontiguousarray(probed_lists[active]), None
    )
    found[found == query_ids[active, None]] = -1
    keys[active] = np.sort(candidates.pack(distances, found), axis=1)[:, :depth]
    return keys
