"""The images that wait for a review of one tag."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from tagprop.catalog.image_sets import NO_IDS, ImageSet, ids_given, is_among, union
from tagprop.compiled import Array, Ids
from tagprop.query.search.upper_bounds import max_probabilities
from tagprop.scoring.scorer import Scorer
from tagprop.scoring.zones import ids_in_zones

# Untagged images that may have the tag, tagged images that may lack it, and those that may have it wrongly.
Queue = Literal["proposals", "missing", "wrong"]
MIN_QUEUED = 0.02  # The probability below which an absent tag is not worth a look.
_USUAL_END, _FRACTION_OF_BEST = 0.25, 1 / 3


def queues(scorer: Scorer, tag_id: int, kinds: Sequence[Queue]) -> list[tuple[Ids, Array]]:
    """For each kind, list the undecided images, most urgent first, and their probabilities."""
    stored, classifier, all_images = scorer.votes, scorer.classifier(tag_id), ImageSet(scorer.catalog)
    tagged = union(*map(scorer.ids_tagged, scorer.with_merged(tag_id)))
    decided = scorer.decisions.of_tag(tag_id)["id"]
    may_be_wrong = tagged[~is_among(tagged, decided)]
    settled = union(tagged, decided, scorer.decisions.done_ids, ids_given(scorer.catalog, tag_id, test=True))
    lacking = {
        "proposals": all_images.where("NOT training").without(settled),
        "missing": all_images.where("training").without(settled),
    }
    is_promising = max_probabilities(scorer, tag_id) >= MIN_QUEUED
    if "wrong" in kinds:  # These are queued whatever their votes.
        is_promising[may_be_wrong // stored.zone_size] = True
    found = {kind: [(NO_IDS, np.empty(0))] for kind in kinds}
    for ids in ids_in_zones(stored, is_promising, all_images):
        [votes] = stored.of_tags(np.array([tag_id]), ids)
        scored = np.flatnonzero((votes > 0) | is_among(ids, classifier.ids if classifier else NO_IDS))
        for kind in found:
            chosen = (
                is_among(ids, may_be_wrong)
                if kind == "wrong"
                else scored[lacking[kind].contains(ids[scored])]
            )
            probabilities = scorer.of_pairs(votes[chosen], ids[chosen], tag_id)
            is_queued = (probabilities >= MIN_QUEUED) | (kind == "wrong")
            found[kind].append((ids[chosen][is_queued], probabilities[is_queued]))
    return [_in_order(kind, found[kind]) for kind in kinds]


def min_shown(probabilities: Array) -> float:
    """Where the page ends a queue. It follows the best proposal, so that a weak tag has some to review."""
    return float(np.clip(_FRACTION_OF_BEST * probabilities.max(initial=0), MIN_QUEUED, _USUAL_END))


def _in_order(kind: Queue, batches: list[tuple[Ids, Array]]) -> tuple[Ids, Array]:
    ids, probabilities = map(np.concatenate, zip(*batches, strict=True))
    order = np.argsort(probabilities if kind == "wrong" else -probabilities, kind="stable")
    return ids[order], probabilities[order]
