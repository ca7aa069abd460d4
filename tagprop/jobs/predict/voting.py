"""Every image's votes. While the model stays, only those that a change reaches are written again."""

from functools import partial

import numpy as np

from tagprop.catalog.changes import added_ids, changed_examples, changed_facts
from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Ids
from tagprop.jobs.base_version import as_base
from tagprop.scoring.head import Head
from tagprop.scoring.layer_writing import LayerWriter
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.neighbours import Neighbours
from tagprop.store.artifacts.votes import Votes, VotesSummary, zone_size
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.snapshot import Snapshot


def write_votes(cluster: Cluster, head: Head, last: Snapshot | None) -> Votes:
    snapshot, catalog, digest = head.snapshot, head.snapshot.catalog, head.summary.digest
    base = as_base(snapshot, last, Votes, FittedModel)
    neighbours, n_tags = snapshot.manifest.neighbours, len(catalog.vocabulary)

    def inputs() -> list[object]:
        facts = head.follows_facts and catalog.facts_key("all")
        return [digest, neighbours, catalog.images_key, catalog.training_key, zone_size(n_tags), facts]

    changed = _changed_votes(cluster, head, base) if base else None
    writer = LayerWriter.plan(snapshot, Votes, inputs, "all", base[Votes] if base else None, changed)
    write = partial(head.write_shard, writer.artifact, writer.blocks)
    writer.write(cluster, "predict-votes", write, VotesSummary(n_tags=n_tags, model_digest=digest))
    return writer.artifact


def _changed_votes(cluster: Cluster, head: Head, base: Snapshot) -> Ids | None:
    """The images whose votes may differ from the base's, or None for all."""
    snapshot, catalog = head.snapshot, head.snapshot.catalog
    if not (
        base[Votes].summary.model_digest == head.summary.digest
        and base.catalog.vocabulary == catalog.vocabulary
        and base.manifest.neighbour_plan == snapshot.manifest.neighbour_plan
    ):
        return None
    added = changed_facts(base.catalog, catalog) if head.follows_facts else added_ids(base.catalog, catalog)
    relabelled = changed_examples(base.catalog, catalog)
    if not len(relabelled):
        return added
    if not head.votes_are_local:
        return None
    if not head.has_neighbours:
        return added
    if not (base.has_whole(Neighbours) and snapshot[Neighbours].summary.flag == "all"):
        return None
    if (with_other_neighbours := snapshot[Neighbours].ids_written_since(base[Neighbours])) is None:
        return None
    # A training image that has come or gone has changed the neighbours of all that it reaches.
    relabelled = relabelled[catalog.has(relabelled, "training") & base.catalog.has(relabelled, "training")]
    blocks = snapshot.id_ranges("all") if len(relabelled) else []
    reached = cluster.map("predict-reach", partial(_with_any_neighbour, snapshot, relabelled), blocks)
    return np.unique(np.concatenate([added, with_other_neighbours, *reached]))


def _with_any_neighbour(snapshot: Snapshot, neighbour_ids: Ids, block: IdRange) -> Ids:
    ids = snapshot.catalog.ids_in(block)
    return ids[np.isin(snapshot[Neighbours].take("neighbour_ids", ids), neighbour_ids).any(axis=1)]
