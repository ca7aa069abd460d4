"""What a run says of people: whom it has learnt by their faces, or that faces would help."""

from functools import partial

import numpy as np

from tagprop.compiled import Array, Ids
from tagprop.jobs.context import Context
from tagprop.model.probability.curves import SUPPORTED
from tagprop.scoring import tag_names
from tagprop.scoring.faces.words import is_ordinary_word, is_said_to_be_a_person
from tagprop.store.artifacts.examples import People
from tagprop.store.artifacts.model import TagNames
from tagprop.store.files.locations import some_of
from tagprop.store.snapshot import Snapshot

_MAX_TAGS, _MIN_EXAMPLES, _MAX_EXAMPLES = 200, 3, 8
_MIN_MATCH, _MIN_WITH_PEOPLE = 2.0, 0.8
_ON_FACES = "SELECT DISTINCT unnest(partial) FROM files WHERE NOT answered"


def tell_of_people(context: Context, snapshot: Snapshot) -> None:
    tags, journal = snapshot.catalog.vocabulary, context.journal
    if People not in snapshot:
        if context.settings.images and (names := _likely_names(context, snapshot)):
            journal.note(
                f"Tags that seem to name people: {some_of(names)}. Whole photos tell people apart poorly. "
                "`--faces default` finds them by their faces, and keeps that biometric data in the store."
            )
        return
    summary = snapshot[People].summary
    known = some_of([tags[tag_id] for tag_id in summary.people]) if summary.people else "none"
    journal.note(f"People who are known by their faces: {known}. `tagprop faces` lists faces without a name.")
    if summary.unclear:
        journal.warn(
            f"Names that are not proposed, as two people are on all their photos: "
            f"{some_of([tags[tag_id] for tag_id in summary.unclear])}. Draw a box around the face on one."
        )


def _likely_names(context: Context, snapshot: Snapshot) -> list[str]:
    """The tags on named faces or in a branch of people, or else unusual words whose photos show people."""
    catalog = snapshot.catalog
    used = {catalog.vocabulary[tag_id]: tag_id for tag_id in np.flatnonzero(catalog.example_counts).tolist()}
    said = {tag for tag in used if is_said_to_be_a_person(tag, catalog.summary.parents.get(tag, ()))}
    if context.settings.reads_keywords:
        said |= used.keys() & catalog.tables.sql(_ON_FACES)[0].to_pylist()
    if said or TagNames not in snapshot:
        return sorted(said)
    frequent = (tag for tag, tag_id in used.items() if catalog.example_counts[tag_id] >= _MIN_EXAMPLES)
    if not (unusual := [used[tag] for tag in frequent if not is_ordinary_word(tag)][:_MAX_TAGS]):
        return []
    support = tag_names.name_support(context.cluster, snapshot, tag_names.sample_ids(catalog))
    if not (unusual := [tag_id for tag_id in unusual if support[tag_id] < SUPPORTED]):  # As `frisbee` is not.
        return []
    tag_ids, ids = (column.to_numpy() for column in catalog.sample_of_examples(_MAX_EXAMPLES).columns)
    tag_ids, ids = tag_ids[np.isin(tag_ids, unusual)], ids[np.isin(tag_ids, unusual)]
    distinct, positions = np.unique(ids, return_inverse=True)
    [shows] = context.cluster.map("train-names-people", partial(_show_people, snapshot), [distinct])
    fractions = {tag_id: shows[positions][tag_ids == tag_id].mean() for tag_id in unusual}
    return [catalog.vocabulary[tag_id] for tag_id in unusual if fractions[tag_id] >= _MIN_WITH_PEOPLE]


def _show_people(snapshot: Snapshot, ids: Ids) -> Array:
    person = len(snapshot.catalog.vocabulary) + tag_names.COMMON_WORDS.index("person")
    return (
        tag_names.sample_matches(snapshot, ids, slice(person, person + 1)).best_anywhere()[:, 0] > _MIN_MATCH
    )
