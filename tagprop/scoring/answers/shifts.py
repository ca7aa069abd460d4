"""Each tag's shift of its logits, from the answers that neither its classifier nor the calibration used."""

from collections.abc import Sequence
from typing import NamedTuple

from tagprop.model.probability.correction import answer_weights
from tagprop.scoring.answers.classifiers import TagAnswers
from tagprop.store.catalog.catalog import Check

# Past this, a tag's answers would hardly shift it, and only have every proposal written again.
_MAX_EXAMPLES_AN_ANSWER = 20


class ShiftingAnswer(NamedTuple):
    image_id: int
    tag_id: int
    is_accepted: bool
    weight: float = 1.0


def checks_as_answers(checks: Sequence[Check], tag_id: int) -> list[ShiftingAnswer]:
    """A taught tag is shifted by its checks, which its classifier leaves out."""
    of_tag = (check for check in checks if check.tag_id == tag_id)
    return [ShiftingAnswer(check.image_id, tag_id, bool(check.right)) for check in of_tag]


def early_answers(answers: TagAnswers, tag_id: int) -> list[ShiftingAnswer]:
    """A tag with too few answers for a classifier is shifted by those."""
    if len(answers.ids) * _MAX_EXAMPLES_AN_ANSWER < answers.n_examples:
        return []
    columns = zip(answers.ids, answers.is_accepted, answer_weights(answers.is_accepted), strict=True)
    return [
        ShiftingAnswer(image_id, tag_id, is_accepted, weight) for image_id, is_accepted, weight in columns
    ]
