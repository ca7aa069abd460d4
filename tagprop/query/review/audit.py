"""Tags of the training images that are probably missing or probably wrong, from leave-one-out votes."""

from typing import Any

import numpy as np

from tagprop.catalog.image_sets import ImageSet
from tagprop.compiled import Array, Ids, Mask
from tagprop.scoring.scorer import Scorer

_FLOOR = 0.002  # Below this, a smaller probability says nothing more.
_PAIR = np.dtype([("probability", float), ("id", np.int32), ("tag_id", np.int32)])


def audit(scorer: Scorer, top: int) -> dict[str, list[dict[str, Any]]]:
    """List the likeliest tags that images lack, and the most suspect tags that they have.

    A tag that is hard to see is improbable on all its images. So a tag is suspect by how far it falls below
    the probability that it usually has where it is present.
    """
    catalog, n_tags = scorer.catalog, scorer.n_modelled
    missing, suspects, log_sums = np.empty(0, _PAIR), np.empty(0, _PAIR), np.zeros(n_tags)
    left_out = [*scorer.retired_ids, *scorer.merged.values()]  # Only a run judges two merged tags as one.
    for block in ImageSet(catalog).where("training").batches():
        for ids, votes in scorer.votes.in_dense_batches(block, len(scorer.tags)):
            batch, reviewed = scorer.batch_at(ids), scorer.reviewed_at(ids)
            probabilities = scorer.of_all_tags(batch, votes)[:, :n_tags]
            truth = batch.in_catalog.truth.toarray()
            is_open = ~(reviewed.accepted + reviewed.rejected)[:, :n_tags].toarray()
            is_open[:, [tag_id for tag_id in left_out if tag_id < n_tags]] = False
            may_be_missing = is_open & ~truth & ~reviewed.done[:, None]
            if len(missing) == top:
                may_be_missing &= probabilities >= missing["probability"][-1]
            missing = np.append(missing, _pairs(probabilities, ids, may_be_missing))
            missing = missing[np.argsort(missing["probability"], kind="stable")[::-1][:top]]
            suspects = np.append(suspects, _pairs(probabilities, ids, is_open & truth))
            log_sums += np.bincount(np.nonzero(truth)[1], np.log(probabilities[truth] + _FLOOR), n_tags)
        suspects = _least_likely_of_each_tag(suspects, top)
    usual = log_sums / np.maximum(catalog.training_counts, 1)
    shortfalls = np.log(suspects["probability"] + _FLOOR) - usual[suspects["tag_id"]]
    wrong = suspects[np.lexsort((suspects["tag_id"], suspects["id"], shortfalls))[:top]]
    return {"missing": _listed(scorer, missing), "wrong": _listed(scorer, wrong)}


def _pairs(probabilities: Array, ids: Ids, is_chosen: Mask) -> Array:
    images, tag_ids = np.nonzero(is_chosen)
    return np.rec.fromarrays([probabilities[is_chosen], ids[images], tag_ids], _PAIR)


def _least_likely_of_each_tag(pairs: Array, n_pairs: int) -> Array:
    pairs = pairs[np.lexsort((pairs["id"], pairs["probability"], pairs["tag_id"]))]
    return pairs[np.arange(len(pairs)) - np.searchsorted(pairs["tag_id"], pairs["tag_id"]) < n_pairs]


def _listed(scorer: Scorer, pairs: Array) -> list[dict[str, Any]]:
    paths = scorer.catalog.first_paths(pairs["id"])
    return [
        {"path": path, "tag": scorer.tags[tag_id], "probability": probability, "basis": scorer.basis(tag_id)}
        for path, (probability, _, tag_id) in zip(paths, pairs.tolist(), strict=True)
    ]
