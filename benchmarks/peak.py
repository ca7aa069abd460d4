"""The distance kernels on Corel, beside their own instructions run from registers alone."""

from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

from tagprop.neighbours.lanes import WIDTH, load, minimum, store

from .common import corel_store, seconds

ROUNDS, CHAINS = 2_000_000, 5

# For each distance, one step of its kernel, and the terms that it adds. A step reads its own total, so that
# the compiler cannot lift it out of the loop.
STEPS = {
    "l2": (lambda total, a, b: total + total * a, 1),
    "l1": (lambda total, a, b: total + minimum(total, a), 1),
    "chi2": (lambda total, a, b: total + ((total + a) + (total + b)) / ((total + a) * (total + b)), 2),
}


@numba.njit
def _spin(step: Any, tile: Any) -> None:
    a, b = load(tile, 0), load(tile, 1)
    v, w, x, y, z = load(tile, 2), load(tile, 3), load(tile, 4), load(tile, 5), load(tile, 6)
    for _ in range(ROUNDS):
        v, w, x, y, z = step(v, a, b), step(w, a, b), step(x, a, b), step(y, a, b), step(z, a, b)
    store(tile, 2, v + w + x + y + z)


def measure(folder: Path) -> dict[str, Any]:
    snapshot = corel_store(folder)
    reader, catalog = snapshot.descriptors(), snapshot.catalog
    work = {distance: np.zeros(2) for distance in STEPS}
    for position, metric in enumerate(reader.metrics):
        vectors = reader.read(catalog.ids, position)
        sides = metric.prepare(vectors), metric.prepare(vectors[catalog.training])
        terms = np.count_nonzero(vectors) * len(catalog.reference_ids)
        work[metric.distance] += terms, seconds(metric.between, *sides, repeats=2)
    figures = {}
    for distance, (step, terms) in STEPS.items():
        spin = partial(_spin, numba.njit(step), np.full((2 + CHAINS, WIDTH), distance == "chi2", np.float32))
        peak = ROUNDS * CHAINS * WIDTH * terms / seconds(spin, repeats=5)
        ours = work[distance][0] / work[distance][1]
        figures[distance] = {"billion_terms_a_second": ours / 1e9, "peak": peak / 1e9, "share": ours / peak}
    return figures
