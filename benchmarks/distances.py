"""Corel's 15 distances beside the fastest of scikit-learn, SciPy and FAISS for each, on one thread.

We do all 4,999 × 4,493 pairs. A peer does a block of queries against all references, and is scaled up.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

from tagprop.cluster.worker_setup import set_up_worker
from tagprop.neighbours import search
from tagprop.neighbours.metric import Metric

from .common import all_images, corel_store, seconds

PEER_QUERIES = 128
QUERY_BLOCKS = 8  # As in a run.


PEERS: dict[str, dict[str, Callable[[Any, Any], Any]]] = {
    "l2": {
        "scikit-learn": pairwise.euclidean_distances,
        "SciPy": cdist,
        "FAISS": lambda a, b: np.sqrt(np.maximum(faiss.pairwise_distances(a, b), 0)),
    },
    "l1": {
        "scikit-learn, sparse": pairwise.manhattan_distances,
        "SciPy": lambda a, b: cdist(a, b, "cityblock"),
        "FAISS": lambda a, b: faiss.pairwise_distances(a, b, faiss.METRIC_L1),
    },
    "chi2": {"scikit-learn": lambda a, b: -pairwise.additive_chi2_kernel(a, b)},  # The others have no χ².
}


def measure(folder: Path) -> dict[str, Any]:
    faiss.omp_set_num_threads(1)
    set_up_worker()
    snapshot = corel_store(folder)
    reader, images = snapshot.descriptors(), all_images(snapshot)
    vectors = [reader.read(images.ids, position) for position in range(len(reader.metrics))]
    each = {
        descriptor.name: _compare(Metric(descriptor.distance, descriptor.histogram), matrix, images.training)
        for descriptor, matrix in zip(reader.descriptors, vectors, strict=True)
    }

    def neighbourhoods() -> None:
        groups = np.array_split(np.flatnonzero(images.training), 5)
        blocks = [
            search.References(rows, lambda position, rows=rows: vectors[position][rows]) for rows in groups
        ]
        for ids in np.array_split(np.arange(len(images.ids)), QUERY_BLOCKS):
            queries = [
                metric.prepare(matrix[ids]) for metric, matrix in zip(reader.metrics, vectors, strict=True)
            ]
            keys = search.search(reader.metrics, queries, ids, blocks, 250)
            search.measure(reader.metrics, queries, search.select(keys, "in-turn", 200), blocks)

    ours, peers = (sum(row[side] for row in each.values()) for side in ("ours", "peer"))
    whole = seconds(neighbourhoods, repeats=2)
    return {
        "each": each,
        "distances": {"ours": ours, "peers": peers, "ratio": peers / ours},
        "search_select_and_measure": {"ours": whole, "ratio": peers / whole},
    }


def _compare(metric: Metric, vectors: Any, training: Any) -> dict[str, Any]:
    def ours(queries: Any = vectors) -> Any:
        return metric.between(metric.prepare(queries), metric.prepare(vectors[training]))

    plain = vectors.astype(np.float32) ** (0.5 if metric.histogram == "roots" else 1)
    if metric.histogram:
        plain /= np.maximum(plain.sum(axis=1, keepdims=True), 1e-9)
    times, filled = {}, plain.any(axis=1)
    for name, peer in PEERS[metric.distance].items():
        form = sparse.csr_matrix if "sparse" in name else np.asarray
        block = form(plain[filled][:PEER_QUERIES]), form(plain[training & filled])
        results: list[Any] = []
        times[name] = seconds(lambda: results.append(peer(*block))) * len(vectors) / PEER_QUERIES  # noqa: B023
        np.testing.assert_allclose(
            ours(vectors[filled][:PEER_QUERIES])[:, filled[training]], results[0], atol=5e-3
        )
    fastest = min(times, key=times.__getitem__)
    return {"ours": seconds(ours, repeats=2), "peer": times[fastest], "fastest": fastest}
