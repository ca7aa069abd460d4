"""Other variants and neighbourhood sizes on a published version's descriptors. Nothing here is published."""

from collections.abc import Iterator, Sequence
from typing import Any

from tagprop.cluster.mapping import Cluster
from tagprop.evaluation.queries import MOST_QUERIES
from tagprop.jobs.evaluate.stage import measure, measure_queries
from tagprop.jobs.neighbours.stage import find_candidates, select_and_measure
from tagprop.jobs.train import fit_model
from tagprop.model.variants import VARIANTS
from tagprop.query.stored import measures_of
from tagprop.store.snapshot import Snapshot


def sweep(
    cluster: Cluster, published: Snapshot, variants: Sequence[str], counts: Sequence[int]
) -> Iterator[tuple[str, int, Snapshot]]:
    """Each variant at each K, measured. All share one search, and a smaller K is a prefix of the largest."""
    own_count = published.manifest.settings["neighbours"]
    largest = max(*counts, own_count)
    searched, _ = find_candidates(cluster, published, largest, published)
    for name in variants:
        variant = VARIANTS[name]
        measured = select_and_measure(cluster, searched, variant.selection, largest, published)
        for count in counts:
            cluster.observer.stage(f"{name}, K = {count}")
            if (name, count) == (published.manifest.settings["variant"], own_count):
                yield name, count, published
            else:
                trained, _ = fit_model(
                    cluster, measured, variant, min(count, len(published.catalog.reference_ids))
                )
                yield name, count, measure(cluster, trained)


def compare_variants(
    cluster: Cluster, published: Snapshot, variants: Sequence[str], queries: bool
) -> dict[str, dict[str, Any]]:
    results = {}
    for name, _, snapshot in sweep(cluster, published, variants, [published.manifest.settings["neighbours"]]):
        results[name] = measures_of(snapshot)
        if queries:
            results[name]["queries"] = measure_queries(cluster, snapshot)
    if queries and results[variants[0]]["queries"]["sampled"]:
        cluster.observer.warn(
            f"The images have too many sets of tags to try all, so at most {MOST_QUERIES:,} were "
            "drawn at random."
        )
    return results
