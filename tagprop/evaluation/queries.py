"""Multi-tag retrieval, by the paper's protocol."""

from itertools import combinations

import numpy as np
from scipy import sparse

from tagprop.compiled import Array

MAX_QUERIES = 10_000
MAX_ENUMERATED = 1_000_000
MAX_DIFFICULT_HITS = 2  # A query with more relevant images than this counts as easy.

Query = tuple[int, ...]  # Tag ids.


def protocol_queries(truth: sparse.csr_array) -> tuple[list[Query], bool]:
    """List every set of tags that some image has in full, among the tags that occur at least twice.

    An image with n tags has 2ⁿ − 1 such sets. Past MAX_QUERIES a seeded sample is drawn. The second result
    says whether that happened.
    """
    is_usable = truth.sum(axis=0) >= 2
    rows = np.split(truth.indices, truth.indptr[1:-1])
    tag_sets = sorted({tuple(sorted(tag_ids[is_usable[tag_ids]].tolist())) for tag_ids in rows} - {()})
    random = np.random.default_rng(0)
    if sum(2 ** len(tag_ids) for tag_ids in tag_sets) <= MAX_ENUMERATED:
        found: set[Query] = set()
        for tag_ids in tag_sets:
            for n_tags in range(1, len(tag_ids) + 1):
                found.update(combinations(tag_ids, n_tags))
        queries = sorted(found)
        if len(queries) <= MAX_QUERIES:
            return queries, False
        return sorted(queries[position] for position in random.permutation(len(queries))[:MAX_QUERIES]), True
    drawn: set[Query] = set()
    for position in random.integers(len(tag_sets), size=5 * MAX_QUERIES):
        size = random.integers(1, min(len(tag_sets[position]), 5) + 1)
        drawn.add(tuple(sorted(random.choice(tag_sets[position], size, replace=False).tolist())))
        if len(drawn) == MAX_QUERIES:
            break
    return sorted(drawn), True


def summarise_queries(results: Array) -> dict[str, float | None]:
    """Average `results`, queries × 4: the numbers of tags and relevant images, the AP and the BEP."""
    sizes, n_relevant, precision, break_even = results.reshape(-1, 4).T

    def mean(values: Array) -> float | None:
        return float(values.mean()) if len(values) else None

    return {
        "count": len(sizes),
        "map": mean(precision),
        "single": mean(precision[sizes == 1]),
        "multi": mean(precision[sizes > 1]),
        "easy": mean(precision[n_relevant > MAX_DIFFICULT_HITS]),
        "difficult": mean(precision[n_relevant <= MAX_DIFFICULT_HITS]),
        "bep": mean(break_even),
    }
