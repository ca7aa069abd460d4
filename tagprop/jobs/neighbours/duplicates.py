"""Storing the pairs of near-duplicates, from which `tagprop duplicates` makes its groups."""

from tagprop.cluster.mapping import Cluster
from tagprop.jobs.base_version import as_base
from tagprop.scoring.duplicates import find_pairs
from tagprop.store.artifacts.neighbours import DuplicatePairs
from tagprop.store.snapshot import Snapshot


def store_duplicates(cluster: Cluster, snapshot: Snapshot, last: Snapshot | None) -> Snapshot:
    base = as_base(snapshot, last, DuplicatePairs)
    if base and base.manifest.settings["images"] != snapshot.manifest.settings["images"]:
        base = None  # The pixels may have been out of reach before.
    pairs = find_pairs(cluster.map, snapshot, base)
    stored = snapshot.store.artifact_for(DuplicatePairs, *pairs)
    if not stored.is_whole():
        stored.write(pairs)
    return snapshot.holding(stored)
