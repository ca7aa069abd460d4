"""One image's labels, from its tags and the owner's decisions."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from tagprop.catalog.decisions.decided_labels import DecidedLabels
from tagprop.catalog.images import Image
from tagprop.catalog.vocabulary import Vocabulary

LABEL_SCHEMA = pa.schema(
    {"complete": pa.bool_(), "training": pa.bool_()}
    | dict.fromkeys(["words", "given", "accepted", "rejected", "unseen"], pa.list_(pa.int32()))
)


@dataclass(slots=True)
class Labels:
    complete: bool  # Whether the image has all its tags, so that any other counts as absent.
    training: bool  # Whether the image is complete, has a tag of the vocabulary, and is no test image.
    tag_ids: Sequence[int]
    given: Sequence[int]  # By the owner's table or files, before any decision.
    accepted: Sequence[int] = ()
    rejected: Sequence[int] = ()
    unseen: Sequence[int] = ()  # Accepted in bulk, and so not learnt from.


def labels_of(image: Image, vocabulary: Vocabulary) -> Labels:
    given = vocabulary.ids_of(image.owner_tags)
    # An export may have written accepted tags among the keywords, where they echo the decisions.
    echoes = set(vocabulary.ids_of(image.decided_labels.added)) if image.decided_labels else set()
    # Keywords outside the vocabulary make no image tagged.
    is_tagged = bool(set(vocabulary.ids_of(image.tags_that_complete) if image.partial else given) - echoes)
    if not is_tagged:
        given = [tag_id for tag_id in given if tag_id not in echoes]
    implied = vocabulary.with_ancestors(given)
    is_complete = is_tagged or image.is_done
    labels = Labels(is_complete, is_tagged and not image.test, implied if is_complete else [], implied)
    if image.decided_labels:
        decided = vocabulary.decided(image.decided_labels.tags.values())
        labels.accepted = sorted(tag_id for tag_id, holds in decided.items() if holds)
        labels.rejected = sorted(tag_id for tag_id, holds in decided.items() if not holds)
        labels.unseen = vocabulary.ids_of(image.decided_labels.unseen.values())
        labels.training = not image.test and bool(vocabulary.ids_of(image.tags))
        if labels.complete and not image.test:
            kept = vocabulary.with_ancestors({*given, *labels.accepted} - set(labels.rejected))
            labels.tag_ids = [tag_id for tag_id in kept if tag_id not in labels.rejected]
            labels.given = [tag_id for tag_id in implied if tag_id in given or tag_id in kept]
    return labels


def checks_of(
    decided_labels: DecidedLabels, vocabulary: Vocabulary
) -> list[tuple[int, float, int, bool | None]]:
    """The tag id, sampling probability, rank and any answer of each check that was drawn of an image."""
    if not decided_labels.asked:
        return []
    decided = vocabulary.decided(decided_labels.tags.values())
    asked = {
        tag_id: drawn for tag, *drawn in decided_labels.asked.values() for tag_id in vocabulary.ids_of([tag])
    }
    return [
        (tag_id, probability, int(rank), decided.get(tag_id))
        for tag_id, (probability, rank) in sorted(asked.items())
    ]
