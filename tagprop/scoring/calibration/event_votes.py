"""Cross-validation that leaves out one whole event at a time, on a sample of the training images."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.evaluation.events import MIN_EVENTS, NO_EVENT, with_singleton_events
from tagprop.evaluation.measures import ranking_quality
from tagprop.model.probability.calibration import neighbour_distance
from tagprop.scoring.calibration.events import events_of
from tagprop.scoring.folds import assign_folds, near_duplicate_groups, without_neighbours
from tagprop.scoring.head import Head, Labelled
from tagprop.scoring.pairs import sample_pairs
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.events import Events, EventVotes, EventVotesSummary
from tagprop.store.snapshot import Snapshot


def hold_out_events(cluster: Cluster, head: Head) -> Snapshot:
    """The head's snapshot, which holds its events, with `EventVotes` if two or more of those are tagged."""
    snapshot, catalog = head.snapshot, head.snapshot.catalog
    if snapshot[Events].summary.n_tagged < 2 or not len(ids := head.event_sample()):
        return snapshot
    grouping: list[object] = [
        with_singleton_events(events_of(snapshot, ids)),
        snapshot[Events].summary.model_dump(),
    ]
    if len(ids) < catalog.n_training:  # The events of the sample's neighbours count too.
        grouping.append(
            catalog.fingerprint("SELECT id, day, folder FROM facts JOIN images USING (id) WHERE training")
        )
    stored = snapshot.store.artifact_for(
        EventVotes, head.summary.digest, snapshot.manifest.search_key(), catalog.training_key, grouping
    )
    if not stored.is_whole():
        in_folds = head.on(assign_folds(cluster, snapshot))
        [by_tag] = cluster.fill("predict-events", stored, 1, partial(_write, in_folds, stored, ids))
        summary = EventVotesSummary(
            n_images=len(ids), first_ids=[int(ids[0])], n_tags=len(catalog.vocabulary), **by_tag
        )
        stored.seal(1, summary)
    return snapshot.holding(stored)


def labelled_in_new_events(
    cluster: Cluster, head: Head, only_done: bool, may_be_incomplete: bool
) -> Labelled:
    """Pairs of the images with `EventVotes`, and the tags that are in enough events to be tried."""
    snapshot = head.snapshot
    ids = snapshot[EventVotes].ids.whole() if EventVotes in snapshot else np.empty(0, np.int32)
    ids = ids[snapshot.catalog.at(ids).done] if only_done else ids
    pairs = sample_pairs(cluster, snapshot, ids, partial(_read, snapshot), head.logits)
    can_be_tried = np.array(snapshot[Events].summary.by_tag) >= MIN_EVENTS
    return Labelled(pairs.only(can_be_tried[pairs.tag_ids]), len(ids), may_be_incomplete)


def _read(snapshot: Snapshot, ids: Ids) -> tuple[sparse.csr_array, Array]:
    return snapshot[EventVotes].of_images(ids), snapshot[EventVotes].take("neighbour_distance", ids)


def _write(head: Head, stored: EventVotes, ids: Ids, output: TaskOutput) -> dict[str, list[float]]:
    snapshot, images = head.snapshot, head.images_apart(ids)
    events = _joined(events_of(snapshot, ids), near_duplicate_groups(snapshot, ids))
    is_of_its_event = events_of(snapshot, images.neighbourhoods.ids) == events[:, None]
    neighbourhoods = without_neighbours(
        images.neighbourhoods, is_of_its_event & (events != NO_EVENT)[:, None]
    )
    votes = head.votes_without_own_event(
        replace(images, neighbourhoods=neighbourhoods), with_singleton_events(events)
    )
    stored.write_shard(output, ids, [votes])
    stored.ids.write_whole(output, images.ids)
    stored.neighbour_distance.write_whole(output, neighbour_distance(neighbourhoods))
    return _measures(votes, snapshot.catalog.at(ids).truth)


def _joined(events: Array, groups: Array) -> Array:
    """Near-duplicates take one event. To merge their events would let one stray copy join two trips."""
    is_grouped, events = groups >= 0, events.copy()
    of_group = np.full(groups.max() + 1, NO_EVENT)
    np.maximum.at(of_group, groups[is_grouped], events[is_grouped])
    # Numbers below NO_EVENT keep together the near-duplicates of which none has an event.
    of_group = np.where(of_group == NO_EVENT, NO_EVENT - 1 - np.arange(len(of_group)), of_group)
    events[is_grouped] = of_group[groups[is_grouped]]
    return events


def _measures(votes: sparse.csr_array, truth: sparse.csr_array) -> dict[str, list[float]]:
    present, by_tag, truth_by_tag = truth.sum(axis=0), votes.tocsc(), truth.tocsc()
    precisions = np.zeros(len(present))
    for tag_id in np.flatnonzero(present):
        scores, relevant = (matrix[:, [tag_id]].toarray()[:, 0] for matrix in (by_tag, truth_by_tag))
        precisions[tag_id] = ranking_quality(scores, relevant)[0]
    return {"present": present.tolist(), "average_precision": precisions.tolist()}
