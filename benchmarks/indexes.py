"""Our approximate search beside FAISS's HNSW and IVF-PQ, on mixed vectors in memory and one thread.

Each peer is turned up until its recall reaches ours. The time is that of a first run, which builds the index
and searches once for every image. It is scaled up from some blocks of queries.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from tagprop.jobs.index.sketcher import SAMPLE_IMAGES
from tagprop.jobs.planning.search import SPARE_DEPTH
from tagprop.neighbours import candidates, cells, sketch

from . import mixed
from .common import seconds

N_REFERENCES, LENGTH, NEIGHBOURS, BLOCK_ROWS, N_BLOCKS, REPEATS = 250_000, 384, 200, 2048, 4, 3
DEPTH, N_IMAGES = int(NEIGHBOURS * SPARE_DEPTH), int(N_REFERENCES / mixed.TAGGED_SHARE)

Search = Callable[[Any], Any]  # From a block of queries to the ids of their neighbours, nearest first.


def measure(folder: Path) -> dict[str, Any]:
    faiss.omp_set_num_threads(1)
    random = np.random.default_rng(0)
    vectors = np.vstack([mixed.draw(random, 10_000, LENGTH)[0] for _ in range(N_IMAGES // 10_000)])
    references, others = vectors[:N_REFERENCES], vectors[N_REFERENCES:]
    with threadpool_limits(1):
        started = time.perf_counter()
        projection = sketch.Projection.fit(references[:SAMPLE_IMAGES], sketch.LENGTH)
        sketches = projection.apply(references)
        sketching = time.perf_counter() - started
        search, centroids = _ours(projection, sketches)
        building = time.perf_counter() - started
        # A run gives its ids in the order of their cells, which suits every index.
        order = np.argsort(cells.nearest_cells(projection.apply(others), centroids, 1)[:, 0], kind="stable")
        firsts = np.linspace(0, len(order) - BLOCK_ROWS, N_BLOCKS, dtype=int)
        blocks = [others[order[first : first + BLOCK_ROWS]] for first in firsts]
        truths = [faiss.knn(block, references, NEIGHBOURS)[1] for block in blocks]
        ours = _figures(search, building, blocks, truths)
        figures = {"ours": ours}
        n_lists = 4 * int(N_REFERENCES**0.5)
        peers = {
            "HNSW32 on the sketches": ("HNSW32", "efSearch", DEPTH, True),
            "HNSW32": ("HNSW32", "efSearch", DEPTH, False),
            "IVF-PQ": (f"IVF{n_lists},PQ{LENGTH // 2}x4fs", "nprobe", 8, False),
        }
        for name, (factory, parameter, value, is_sketched) in peers.items():
            form = projection.apply if is_sketched else np.asarray
            started = time.perf_counter()
            index = _filled(factory, sketches if is_sketched else references, 32 * n_lists)
            building = time.perf_counter() - started + is_sketched * sketching

            def search(block: Any, index: Any = index, form: Any = form) -> Any:
                return index.search(form(block), DEPTH)[1]

            value = _turned_up(
                index, parameter, value, lambda: _recall(search, blocks, truths), ours["recall"]
            )
            peer = _figures(search, building, blocks, truths)
            figures[name] = peer | {parameter: value, "ratio": peer["run_seconds"] / ours["run_seconds"]}
    return figures


def _ours(projection: sketch.Projection, sketches: Any) -> tuple[Search, Any]:
    n_cells = cells.cell_count(len(sketches))
    centroids = cells.fit_centroids(sketches[: n_cells * cells.SAMPLE_PER_CELL], n_cells)
    row_cells, stored = cells.nearest_cells(sketches, centroids, 1)[:, 0], sketches.astype(np.float16)

    def search(block: Any) -> Any:
        queries = projection.apply(block)
        probes = cells.nearest_cells(queries, centroids, cells.probe_count(DEPTH))
        ids = np.flatnonzero(np.isin(row_cells, probes))
        shard, outside = (ids, row_cells[ids], stored[ids]), np.full(len(block), -1)
        return candidates.ids_of(cells.search_shard(queries, outside, probes, shard, DEPTH))

    return search, centroids


def _filled(factory: str, vectors: Any, n_sampled: int) -> Any:
    index = faiss.index_factory(vectors.shape[1], factory)
    index.train(vectors[:n_sampled])
    index.add(vectors)
    return index


def _turned_up(index: Any, parameter: str, value: int, recall: Callable[[], float], wanted: float) -> int:
    """It gives up after eight steps, and the recall that is reported then shows it."""
    for step in range(9):
        faiss.ParameterSpace().set_index_parameter(index, parameter, tried := round(value * 1.5**step))
        if recall() >= wanted:
            break
    return tried


def _recall(search: Search, blocks: list[Any], truths: list[Any]) -> float:
    found = np.vstack([search(block)[:, :NEIGHBOURS] for block in blocks])
    return float(np.mean(list(map(np.isin, np.vstack(truths), found))))


def _figures(search: Search, building: float, blocks: list[Any], truths: list[Any]) -> dict[str, float]:
    searching = seconds(lambda: list(map(search, blocks)), repeats=REPEATS) / (N_BLOCKS * BLOCK_ROWS)
    return {
        "recall": _recall(search, blocks, truths),
        "build_seconds": building,
        "query_ms": 1000 * searching,
        "run_seconds": building + N_IMAGES * searching,
    }
