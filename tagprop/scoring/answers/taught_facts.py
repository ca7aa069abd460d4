"""The facts' part in a taught tag. It is mixed in as in a run's model, with the answers as its labels."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import expit

from tagprop.catalog.image_sets import NO_IDS
from tagprop.compiled import Array, Ids, Mask
from tagprop.features.facts.protocol import Name
from tagprop.model.fact_rules import Labels
from tagprop.model.probability.logistic import logits_of
from tagprop.scoring.facts.coverage import SAMPLE_IMAGES, uneven_kinds
from tagprop.scoring.facts.fitting import MixFitter
from tagprop.scoring.facts.mix import FactMix
from tagprop.scoring.facts.references import FactNeighbours, References
from tagprop.store.catalog.catalog import Catalog

_TRAINING_SAMPLE, _MAX_NEARBY = 4096, 3072
# The images of the same day, or of the same square of about two kilometres.
_NEARBY = f"""
    WITH squares AS (
        SELECT id, day, [round(50 * latitude), round(50 * longitude)] AS square, latitude FROM facts
    ), seeds AS (FROM squares SEMI JOIN accepted USING (id))
    SELECT id FROM squares
    WHERE day IN (SELECT day FROM seeds) OR square IN (SELECT square FROM seeds WHERE latitude IS NOT NULL)
    ORDER BY hash(id) LIMIT {_MAX_NEARBY}
"""


def ids_nearby(catalog: Catalog, accepted: Ids) -> Ids:
    """In a large collection, the further images that a tag's facts may lead to."""
    if not (len(accepted) and {"day", "latitude"}.intersection(catalog.facts_present)):
        return NO_IDS
    return catalog.select(_NEARBY, accepted=pa.table({"id": accepted}))


def fit_mix(
    catalog: Catalog,
    name: Name,
    modelled_id: int | None,
    answers: tuple[Ids, Mask, Array],
    scored: tuple[Ids, Array],
) -> FactMix:
    """`answers` has the answered images, whether each is accepted, and its logit without its own answer.

    `scored` has ascending ids and their logits. `modelled_id` is given for a tag whose examples the run's
    model has learnt. Those then vote too, and the model has seen to the tag's name.
    """
    (ids, is_accepted, left_out_logits), (scored_ids, logits) = answers, scored
    if modelled_id is not None:
        training = catalog.at(np.setdiff1d(catalog.sample("training", _TRAINING_SAMPLE), ids))
        ids = np.append(ids, training.ids)
        is_accepted = np.append(is_accepted, training.truth[:, [modelled_id]].toarray())
    examples = sparse.csr_array(is_accepted[:, None].astype(float))
    facts = catalog.facts(np.sort(ids)).take(np.argsort(np.argsort(ids)))
    labels = Labels(np.ones(len(ids), bool), examples, sparse.csr_array(examples.shape))
    others = np.setdiff1d(scored_ids, ids)
    untagged = catalog.sample_of(others[~catalog.at(others).test], SAMPLE_IMAGES)
    of_untagged = catalog.facts(untagged)
    mix = MixFitter(
        References(facts, np.arange(len(ids)), labels),
        expit(left_out_logits)[:, None],
        of_untagged,
        expit(logits[np.searchsorted(scored_ids, untagged)])[:, None],
        [name],
        np.zeros(1, bool),
        catalog.facts_present,
        uneven_kinds(facts, of_untagged, has_test_split=False),
    ).fit()
    return replace(mix, name_trust=mix.name_trust if modelled_id is None else {}, hidden=())


def mixed_logits(mix: FactMix, facts: pa.Table, logits: Array) -> Array:
    """An image that no fact touches keeps its logit."""
    pixels = expit(logits)[:, None]
    mixed = mix.probabilities(pixels, FactNeighbours(mix.references, facts), np.zeros(len(logits), bool))
    return np.where(mixed != pixels, logits_of(mixed), logits[:, None])[:, 0]
