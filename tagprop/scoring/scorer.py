"""The scorer, which gives every probability that a user sees."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from tagprop.catalog.image_sets import ids_given, union
from tagprop.compiled import Array, Ids
from tagprop.model import dense
from tagprop.model.probability.adjustment import Adjustment, Spreads
from tagprop.model.probability.correction import tag_spreads
from tagprop.model.probability.curves import NEVER_LOGIT
from tagprop.model.probability.logistic import logits_of
from tagprop.scoring.answers.classifiers import TagAnswers, TagClassifier, TagClassifiers
from tagprop.scoring.answers.label_table import LabelTable
from tagprop.scoring.answers.shifts import ShiftingAnswer, checks_as_answers, early_answers
from tagprop.scoring.answers.taught_items import FacePrior
from tagprop.scoring.batches import Batch, StoredBatch
from tagprop.scoring.calibration.probabilities import Basis, Calibration
from tagprop.scoring.copies import PROBABILITY_OF_A_COPY, original_has_tag
from tagprop.scoring.faces.known import KnownPeople, open_people
from tagprop.scoring.head import Head
from tagprop.scoring.locating import Where
from tagprop.scoring.pictures import Pictures
from tagprop.store.artifacts.votes import Votes
from tagprop.store.catalog.catalog import Catalog, Check
from tagprop.store.catalog.images import Reviewed

_ABOVE_ALL_LOGITS, _MAX_SHIFT = 1e6, 5


@dataclass(frozen=True)
class Scorer:
    """The run's model and calibration, with the owner's decisions at one moment.

    Without a label table and classifiers, the decisions are those that the run found, and no tag is taught.
    """

    calibration: Calibration
    label_table: LabelTable | None = None
    classifiers: TagClassifiers | None = None

    @classmethod
    def of_run(cls, head: Head) -> "Scorer":
        return cls(Calibration.of_run(head))

    # Probabilities

    def probabilities(self, batch: Batch, votes: Array, images: Any, tag_ids: Any) -> Array:
        """Give the probability that each tag is right on each image. The other methods call this one.

        `votes`, `images` and `tag_ids` broadcast together, and `images` are positions in the batch. The
        calibration turns a vote into a logit, a taught tag's classifier refines that, the tag's other answers
        shift it, and a copy's tags are raised last.
        """
        logits = self._unshifted_logits(batch, votes, images, tag_ids)
        if self.label_table and self.label_table.decided_tag_ids:
            logits = logits + self.shifts(tag_ids)
        is_copied = original_has_tag(self.catalog, batch.originals, images, tag_ids)
        return np.maximum(expit(logits), PROBABILITY_OF_A_COPY * is_copied)

    def of_pairs(self, votes: Array, ids: Ids, tag_ids: Ids | int) -> Array:
        """Give the probability of each pair of a stored image and a tag, in any order."""
        if not len(ids):
            return np.empty(0)
        distinct, images = np.unique(ids, return_inverse=True)
        return self.probabilities(self.batch_at(distinct), votes, images, tag_ids)

    def of_stored(self, ids: Ids, tag_ids: Ids) -> Array:
        """As `of_pairs`, with the stored votes."""
        return self.of_pairs(self.votes.of_pairs(ids, tag_ids), ids, tag_ids)

    def of_all_tags(self, batch: Batch, votes: sparse.csr_array) -> Array:
        """Give the probabilities as images × tags, with the tags that are new since the run."""
        widened = sparse.csr_array(
            (votes.data, votes.indices, votes.indptr), (votes.shape[0], len(self.tags))
        )
        return dense.scores(widened, partial(self.probabilities, batch))

    def logits(self, votes: sparse.csr_array, probabilities: Array) -> Array:
        """Give what each `score` is the sigmoid of, as images × tags. A tag without a score has −inf."""
        logits = np.full(probabilities.shape, -np.inf)
        logits[:, : self.n_modelled] = self.head.all_logits(votes)
        taught = probabilities[:, self.taught_ids]
        logits[:, self.taught_ids] = np.where(
            taught > expit(NEVER_LOGIT + _MAX_SHIFT), logits_of(taught), -np.inf
        )
        logits[:, list(self.retired_ids)] = -np.inf
        return logits

    def ranking(self, batch: Batch, logits: Array) -> Array:
        """Give what an image's tags rank by: their logits, with the tags of its original above the rest."""
        images, tag_ids = np.ogrid[: logits.shape[0], : logits.shape[1]]
        return logits + _ABOVE_ALL_LOGITS * original_has_tag(self.catalog, batch.originals, images, tag_ids)

    def batch_at(self, ids: Ids) -> StoredBatch:
        return StoredBatch(self.head.snapshot, ids)

    def _unshifted_logits(self, batch: Batch, votes: Array, images: Any, tag_ids: Any) -> Array:
        modelled = np.minimum(tag_ids, self.n_modelled - 1)
        is_new, is_lacking = batch.in_new_event[images], batch.is_lacking(images, modelled)
        logits = self.calibration.logits(
            votes, batch.neighbour_distance[images], is_new, modelled, is_lacking
        )
        logits = np.where(np.less(tag_ids, self.n_modelled), logits, NEVER_LOGIT)
        logits = logits + np.zeros(np.broadcast_shapes(np.shape(images), np.shape(tag_ids)))
        for classifier, pairs in self._taught_pairs(tag_ids, logits.shape):
            of_pairs = np.broadcast_to(images, logits.shape)[pairs]
            logits[pairs] = batch.taught_logits(classifier, of_pairs, logits[pairs])
        return logits

    def _taught_pairs(self, tag_ids: Any, shape: tuple[int, ...]) -> Iterator[tuple[TagClassifier, Any]]:
        """Give each taught tag's classifier, with the indices of its pairs in an array of that shape."""
        if not (self.label_table and (taught := list(filter(self.is_taught, np.unique(tag_ids).tolist())))):
            return
        pairs = np.nonzero(np.broadcast_to(np.isin(tag_ids, taught), shape))
        tags_of_pairs = np.broadcast_to(tag_ids, shape)[pairs]
        order = np.argsort(tags_of_pairs, kind="stable")
        groups = np.split(order, np.searchsorted(tags_of_pairs[order], taught[1:]))
        for classifier, group in zip(filter(None, map(self.classifier, taught)), groups, strict=True):
            yield classifier, tuple(axis[group] for axis in pairs)

    # What the owner's answers have changed since the run

    def shifts(self, tag_ids: Any) -> Array:
        """Give what each tag's answers add to its logits. A shift is fitted when it is first asked for."""
        asked = np.unique(tag_ids)
        shifts = dict.fromkeys(asked[np.isnan(self._shifts[asked])].tolist(), 0.0)
        if answers := [answer for tag_id in shifts for answer in self._shifting_answers(tag_id)]:
            ids, answered_tags, is_accepted, weights = map(np.array, zip(*answers, strict=True))
            distinct, images = np.unique(ids, return_inverse=True)
            votes = self.votes.of_pairs(ids, answered_tags)
            logits = self._unshifted_logits(self.batch_at(distinct), votes, images, answered_tags)
            n_examples = np.pad(self.catalog.training_counts, (0, len(self.tags) - self.n_modelled))
            spreads = Spreads(shift=0, slope=0, tag_shift=tag_spreads(n_examples))
            shifts |= Adjustment.fit(logits, answered_tags, is_accepted, spreads, weights=weights).tag_shifts
        self._shifts[list(shifts)] = list(shifts.values())
        return self._shifts[tag_ids]

    def classifier(self, tag_id: int) -> TagClassifier | None:
        if self.classifiers and self.is_taught(tag_id):
            return self.classifiers.classifier(self.answers(tag_id), self.calibration)
        return None

    def is_taught(self, tag_id: int) -> bool:
        if not (self.classifiers and self._may_be_taught(tag_id)):
            return False
        return self.classifiers.is_taught(self.answers(tag_id), self.calibration)

    def answers(self, tag_id: int) -> TagAnswers:
        assert self.classifiers
        if (answers := self._answers[tag_id]) is None:
            answers = self._answers[tag_id] = self.classifiers.answers(self.decisions, tag_id)
        return answers

    @cached_property
    def taught_ids(self) -> list[int]:
        return list(filter(self.is_taught, range(len(self.tags))))

    @property
    def differs_from_run(self) -> bool:
        """Whether decisions have changed the tags, or some tag's probabilities, since the run."""
        return bool(
            list(self.tags) != self.catalog.vocabulary
            or self.retired_ids
            or list(self.calibration.checks) != self.catalog.checks
            or self.taught_ids
            or any(map(self._shifting_answers, range(len(self.tags))))
        )

    def _may_be_taught(self, tag_id: int) -> bool:
        if not (self.label_table and self.label_table.is_in_use(tag_id)):
            return False
        return tag_id >= self.n_modelled or tag_id in self.label_table.decided_tag_ids

    def _shifting_answers(self, tag_id: int) -> list[ShiftingAnswer]:
        if self.is_taught(tag_id):
            return checks_as_answers(self.answered_checks, tag_id)
        return early_answers(self.answers(tag_id), tag_id) if self._may_be_taught(tag_id) else []

    @cached_property
    def _shifts(self) -> Array:
        return np.full(len(self.tags), np.nan)

    @cached_property
    def _answers(self) -> list[TagAnswers | None]:
        return [None] * len(self.tags)

    # Where a tag is, in one image that has these pictures

    def where(self, pictures: Pictures, image_id: int, tag_id: int) -> Where:
        """The owner's own box counts, and otherwise the face or the region that speaks for the tag most."""
        classifier, found = self.classifier(tag_id), Where()
        if classifier:
            found = classifier.where(pictures, image_id)
        if not found.box and tag_id < self.n_modelled and not (classifier and self.people_with(tag_id)):
            found = self.head.where(pictures, image_id, tag_id)
        drawn = self.label_table.box(image_id, tag_id) if self.label_table else None
        return found._replace(box=drawn or found.box)

    def people_with(self, tag_id: int) -> KnownPeople | None:
        """The people who are known by their faces, if this tag names one."""
        if classifier := self.classifier(tag_id):
            return classifier.prior.people if isinstance(classifier.prior, FacePrior) else None
        return open_people(self.head.snapshot) if tag_id in self.head.person_ids else None

    # What the probabilities rest on

    def basis(self, *tag_ids: int) -> Basis:
        """Name what some tags' probabilities rest on. The least certain tag decides."""
        bases = set(map(self._basis_of, tag_ids))
        if "guess" in bases:
            return "guess"
        return "answers" if bases == {"answers"} else self.calibration.basis()

    def _basis_of(self, tag_id: int) -> Basis:
        if classifier := self.classifier(tag_id):
            return "guess" if classifier.is_guess else "answers"
        return self.calibration.basis(tag_id if tag_id < self.n_modelled else None)

    def statement(self, *tag_ids: int) -> str:
        """Say in a sentence what the probabilities of some tags rest on, or else those of all."""
        taught = list(filter(self.is_taught, tag_ids)) if tag_ids else self.taught_ids
        if not taught:
            return self.calibration.statement(tag_ids[0] if len(tag_ids) == 1 else None)
        if len(taught) < len(tag_ids or self.tags):
            others = f"Those of the tags that you have taught ({len(taught):,}) rest on your answers."
            return f"{self.calibration.statement()} {others}"
        if tag_ids and self.basis(*tag_ids) == "guess":
            return "Probabilities are unchecked estimates, until you have taught the tag some more."
        return "Probabilities rest on your answers, and are not measured."

    # The owner's tags and decisions. Lists of ids ascend.

    def reviewed_at(self, ids: Ids) -> Reviewed:
        return self.label_table.at(ids) if self.label_table else self.catalog.at(ids).reviewed

    def ids_tagged(self, tag_id: int) -> Ids:
        """List the images that have a tag from the table or files, test images aside, or had it accepted."""
        return union(ids_given(self.catalog, tag_id), self.decisions.accepted_ids(tag_id))

    def owner_tag_ids(self, ids: Ids) -> list[list[int]]:
        """List the tags that each image has from the owner. The images may come in any order."""
        distinct, positions = np.unique(ids, return_inverse=True)
        reviewed, given, tag_ids = self.reviewed_at(distinct), self.catalog.at(distinct).given, []
        for of_image in zip(*(matrix.tolil().rows for matrix in (given, *reviewed[:2])), strict=True):
            given_ids, accepted_ids, rejected_ids = of_image
            merged = {self.merged.get(tag_id, tag_id) for tag_id in given_ids}
            tag_ids.append(sorted(merged.union(accepted_ids).difference(rejected_ids, self.retired_ids)))
        return [tag_ids[position] for position in positions]

    def with_merged(self, tag_id: int) -> list[int]:
        """List a tag, and those that were merged into it since the run."""
        return [tag_id, *(other for other, into in self.merged.items() if into == tag_id)]

    def names(self, tag_ids: Sequence[int] | Ids) -> list[str]:
        return [self.tags[tag_id] for tag_id in tag_ids]

    @property
    def decisions(self) -> LabelTable:
        assert self.label_table, "Only a scorer from `Answers.now` has the decisions as a table."
        return self.label_table

    @property
    def answered_checks(self) -> Sequence[Check]:
        return self.label_table.answered_checks if self.label_table else self.catalog.checks

    @property
    def waiting_checks(self) -> Sequence[Check]:
        return self.label_table.waiting_checks if self.label_table else ()

    @property
    def tags(self) -> Sequence[str]:
        """All tags. The first `n_modelled` are the run's."""
        return self.label_table.tags if self.label_table else self.catalog.vocabulary

    @property
    def merged(self) -> Mapping[int, int]:
        return self.label_table.merged if self.label_table else {}

    @property
    def retired_ids(self) -> frozenset[int]:
        return self.label_table.retired_ids if self.label_table else frozenset()

    @property
    def n_modelled(self) -> int:
        return len(self.catalog.vocabulary)

    @property
    def head(self) -> Head:
        return self.calibration.head

    @cached_property
    def catalog(self) -> Catalog:
        return self.head.snapshot.catalog

    @property
    def votes(self) -> Votes:
        return self.head.snapshot[Votes]
