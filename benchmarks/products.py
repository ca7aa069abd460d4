"""L2 and cosine between Corel's recorded embeddings, beside FAISS and NumPy, on one thread.

FAISS brings its own OpenBLAS, which takes its slowest kernels on a processor that it does not know. The
result names those in use, and OPENBLAS_CORETYPE chooses others.
"""

from pathlib import Path
from typing import Any

import faiss
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from tagprop.model.blending.names import unit
from tagprop.neighbours.metric import Metric

from . import recorded
from .common import best_ms

N_QUERIES = 1024


def by_faiss(queries: Any, references: Any, distance: str) -> Any:
    if distance == "l2":
        squares = faiss.pairwise_distances(queries, references)
        return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
    squares = faiss.pairwise_distances(unit(queries), unit(references))
    return np.multiply(squares, 0.5, out=squares)


def compare(references: Any, distance: str) -> dict[str, float]:
    metric, queries = Metric(distance), references[:N_QUERIES]
    works = {
        "ours": lambda: metric.between(metric.prepare(queries), metric.prepare(references)),
        "FAISS": lambda: by_faiss(queries, references, distance),
        "the bare product": lambda: queries @ references.T,
    }
    # FAISS puts equal vectors up to a thousandth of their length apart.
    tolerance = 2e-3 * np.linalg.norm(references, axis=1).max() if distance == "l2" else 1e-5
    np.testing.assert_allclose(works["ours"](), works["FAISS"](), atol=tolerance)
    ms = best_ms(works, 1, n_rounds=9)
    return {"ms": ms["ours"]} | {f"beside {peer}": ms[peer] / ms["ours"] for peer in list(works)[1:]}


def measure(folder: Path) -> dict[str, Any]:
    with threadpool_limits(1):
        figures = {
            f"{name}, {distance}": compare(recorded.recording("corel5k")[name].astype(np.float32), distance)
            for name in recorded.NAMES
            for distance in ("l2", "cosine")
        }
    libraries = [library for library in threadpool_info() if library["user_api"] == "blas"]
    return figures | {"kernels": {library["prefix"]: library.get("architecture") for library in libraries}}
