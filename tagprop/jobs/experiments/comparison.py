"""Other variants and neighbourhood sizes on a published version's descriptors. Nothing here is published."""

from collections.abc import Iterator, Sequence
from typing import Any

from tagprop.cluster.mapping import Cluster
from tagprop.errors import InputError
from tagprop.evaluation.queries import MAX_QUERIES
from tagprop.jobs.evaluate.measuring import measure
from tagprop.jobs.experiments.queries import measure_queries
from tagprop.jobs.neighbours.candidates import find_candidates
from tagprop.jobs.neighbours.measuring import select_and_measure
from tagprop.jobs.train import fit_model
from tagprop.model.variants import VARIANTS
from tagprop.query.status.summary import measures_of
from tagprop.store.artifacts.votes import HeldOutVotes
from tagprop.store.snapshot import Snapshot


def sweep(
    cluster: Cluster, published: Snapshot, variants: Sequence[str], sizes: Sequence[int]
) -> Iterator[tuple[str, int, Snapshot]]:
    """Each variant at each K, measured. All share one search, and a smaller K is a prefix of the largest."""
    if HeldOutVotes not in published or not published.catalog.n_training:
        raise InputError("Variants and queries are compared by tagged images, and this store has too few.")
    published_size = published.manifest.settings["neighbours"]
    largest = max(*sizes, published_size)
    searched, _ = find_candidates(cluster, published, largest, published)
    for name in variants:
        measured = select_and_measure(cluster, searched, VARIANTS[name].selection, largest, published)
        for n_neighbours in sizes:
            cluster.observer.stage(f"{name}, K = {n_neighbours}")
            if (name, n_neighbours) == (published.manifest.settings["variant"], published_size):
                yield name, n_neighbours, published
            else:
                trained, _ = fit_model(
                    cluster, measured, name, min(n_neighbours, published.catalog.n_training)
                )
                yield name, n_neighbours, measure(cluster, trained)


def compare_variants(
    cluster: Cluster, published: Snapshot, variants: Sequence[str], queries: bool
) -> dict[str, dict[str, Any]]:
    published.store.convert(published.manifest)  # Workers on other machines can read only the store.
    results = {}
    for name, _, snapshot in sweep(cluster, published, variants, [published.manifest.settings["neighbours"]]):
        results[name] = measures_of(snapshot)
        if queries:
            results[name]["queries"] = measure_queries(cluster, snapshot)
    if queries and results[variants[0]]["queries"]["sampled"]:
        cluster.observer.warn(
            f"The images have too many sets of tags to try all, so at most {MAX_QUERIES:,} were "
            "drawn at random."
        )
    return results
