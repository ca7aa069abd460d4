"""Fitting the curves of `sigma-kernel`, from the tags' names and from the tagged images."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.model import dense
from tagprop.model.blending import blend
from tagprop.model.probability import curves
from tagprop.model.probability.curves import Curves
from tagprop.scoring import tag_names
from tagprop.scoring.calibration.probabilities import LIKELY
from tagprop.scoring.head import FittedCurve, Head, Labelled
from tagprop.scoring.pairs import Pairs
from tagprop.store.artifacts.model import TagNames

# A tag is hardly in use where its name is likely on this many times its few examples, and fits those.
_UNUSED_RATIO, _UNUSED_RATIO_IF_INCOMPLETE, _MIN_TRUST = 5, 25, 0.5
_MAX_UNUSED_EXAMPLES = 5
_COMMON = 0.05  # A name that is likely on this fraction of the images is no code.


class _Sampled(NamedTuple):
    """What a sample of the collection shows of each tag."""

    by_name: Curves
    name_prevalence: Array
    likely_by_name: Array  # The fraction of the images on which the name alone makes the tag likely.
    max_prevalence: Array


def fit_curve(
    cluster: Cluster, head: Head, labelled: Labelled, name_trust: Array, balance: float, kept: Curves | None
) -> FittedCurve:
    """`kept` has the curves that are settled already, and NaN for the other tags."""
    catalog, pairs = head.snapshot.catalog, labelled.pairs
    n_tags, n_examples = len(catalog.vocabulary), catalog.example_counts
    ids = tag_names.sample_ids(catalog)
    votes = cluster.map("predict-sample", partial(_votes, head), head.snapshot.split(ids))
    summarise = partial(_summarised, head, sparse.vstack(votes, "csr"), _median_evidence(pairs, n_tags))
    [sampled] = cluster.map("predict-names", summarise, [ids])

    n_given = pairs.n_given(n_tags)
    ratio = _UNUSED_RATIO_IF_INCOMPLETE if labelled.may_be_incomplete else _UNUSED_RATIO
    is_foretold = labelled.n_images * sampled.likely_by_name > ratio * (n_given + 1)
    is_unused = is_foretold & (n_given <= _MAX_UNUSED_EXAMPLES) & (name_trust > _MIN_TRUST)
    is_unlabelled = is_unused | (n_given == 0)
    # Trust is how far examples stand above other images, which those of a common tag cannot do.
    if TagNames in head.snapshot and n_examples.any():
        support = tag_names.name_support(cluster, head.snapshot, ids)
        name_trust = np.maximum(name_trust, support * np.minimum(sampled.likely_by_name / _COMMON, 1))
    n_images = catalog.totals.n_example_images
    tags = curves.Tags(
        sampled.by_name,
        name_trust,
        blend.name_weights(name_trust, n_examples, n_images, balance),
        n_given,
        sampled.name_prevalence,
        np.maximum(n_examples / catalog.n_images, is_unlabelled * name_trust * sampled.name_prevalence),
        sampled.max_prevalence,
    )
    is_kept = ~np.isnan(kept.slopes) if kept else np.zeros(n_tags, bool)
    pairs = pairs.only(pairs.is_sampled & ~(is_unlabelled | is_kept)[pairs.tag_ids])
    evidence = blend.evidence_of(pairs.votes)
    fitted = curves.fit_curves(
        tags, labelled.n_images, evidence, pairs.tag_ids, pairs.labels, labelled.may_be_incomplete
    )
    # Labels say nothing of a word that the owner has not been using, such as one that is new in the list.
    goes_by_name = is_unlabelled & ((name_trust > _MIN_TRUST) | (n_examples == 0))
    stored = np.where(goes_by_name, sampled.by_name, fitted.curves)
    stored = np.where(is_kept, kept, stored) if kept else stored
    return FittedCurve(
        {"curves": stored.tolist()}, fitted.selection, np.flatnonzero(is_unlabelled), fitted.label_frequency
    )


def _votes(head: Head, ids: Ids) -> sparse.csr_array:
    return head.votes(head.images(ids))


def _median_evidence(pairs: Pairs, n_tags: int) -> Array:
    """The median evidence of each tag's examples, or −inf for a tag that has none."""
    examples, medians = pairs.only(pairs.labels), np.full(n_tags, -np.inf)
    order = np.lexsort((examples.votes, examples.tag_ids))
    tag_ids, starts, counts = np.unique(examples.tag_ids[order], return_index=True, return_counts=True)
    votes = examples.votes[order]
    medians[tag_ids] = blend.evidence_of(
        (votes[starts + counts // 2] + votes[starts + (counts - 1) // 2]) / 2
    )
    return medians


def _summarised(head: Head, votes: sparse.csr_array, medians: Array, ids: Ids) -> _Sampled:
    if has_names := TagNames in head.snapshot:
        matches = tag_names.sample_matches(head.snapshot, ids)
        scores = tag_names.name_scores(head.snapshot, ids)
    by_tag, parts = votes.tocsc(), []
    for tag_ids in dense.batches(np.arange(votes.shape[1]), max(votes.shape)):
        evidence, zeros = blend.evidence_of(by_tag[:, tag_ids].toarray()), np.zeros(len(tag_ids))
        by_name, probabilities = Curves(zeros + curves.NEVER_LOGIT, zeros), zeros[None]
        if has_names:
            probabilities = matches.probabilities(tag_ids)
            by_name = curves.name_curves(evidence, scores[:, tag_ids], probabilities)
        prevalence, likely = probabilities.mean(axis=0), np.mean(probabilities >= LIKELY, axis=0)
        parts.append([*by_name, prevalence, likely, curves.max_prevalence(evidence, medians[tag_ids])])
    intercepts, slopes, *prevalences = np.concatenate(parts, axis=1)
    return _Sampled(Curves(intercepts, slopes), *prevalences)
