"""The scorer, which gives every probability that a user sees."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.model.probability.curves import NEVER
from tagprop.model.probability.logistic import logits_of
from tagprop.scoring.answers.classifiers import Subject, TagClassifier, Teacher
from tagprop.scoring.answers.label_table import LabelTable
from tagprop.scoring.answers.shifts import Answer, Shifts, checks_as_answers, early_answers
from tagprop.scoring.batches import Batch, StoredBatch
from tagprop.scoring.calibration.probabilities import Basis, Calibration
from tagprop.scoring.copies import PROBABILITY_OF_A_COPY, Copies
from tagprop.scoring.head import Head
from tagprop.store.artifacts.rows import Reviewed
from tagprop.store.artifacts.votes import Votes
from tagprop.store.catalog.catalog import Catalog

_ABOVE_ALL_LOGITS, _MAX_SHIFT = 1e6, 5


@dataclass(frozen=True)
class Scorer:
    """What holds at one moment: the run's model, its calibration, and the owner's decisions."""

    calibration: Calibration
    copies: Copies
    tags: Sequence[str]  # The model scores those that the catalog has, which come first.
    merged: Mapping[int, int] = field(default_factory=dict)
    label_table: LabelTable | None = None  # Without it, the decisions are the run's. Lessons need both.
    teacher: Teacher | None = None

    @classmethod
    def of_run(cls, head: Head) -> "Scorer":
        """With the decisions that the run found, and the model alone."""
        return cls(Calibration.of_run(head), Copies(head), head.snapshot.catalog.vocabulary)

    def probabilities(self, batch: Batch, votes: Array, images: Any, tag_ids: Any) -> Array:
        """The probability that each tag is right on each image. The other methods call this one.

        `votes`, `images` and `tag_ids` broadcast together, and `images` are positions in the batch. The
        calibration turns a vote into a logit, a taught tag's lesson refines that, the tag's other answers
        shift it, and a copy's tags are raised last.
        """
        logits = self._unshifted(batch, votes, images, tag_ids)
        if decided := self._decided_ids and np.intersect1d(tag_ids, self._decided_ids).tolist():
            logits = self._shifts.of_tags(decided).apply(logits, tag_ids)
        are_copied = self.copies.are_copied(batch.originals, images, tag_ids)
        return np.maximum(expit(logits), PROBABILITY_OF_A_COPY * are_copied)

    def shift(self, tag_id: int) -> float:
        """What a tag's answers add to its logits, of those that neither a lesson nor the checks' fit used."""
        return self._shifts.of_tags([tag_id]).tag_shifts[tag_id]

    @property
    def differs_from_run(self) -> bool:
        """Whether answers have changed some tag's probabilities since the run stored its proposals."""
        has_other_checks = list(self.calibration.checks) != list(self.catalog.checks)
        return bool(
            has_other_checks or self.taught_ids or any(map(self._shifting_answers, self._decided_ids))
        )

    def batch_at(self, rows: Array) -> Batch:
        """The rows ascend."""
        return StoredBatch(self.head.snapshot, self.copies, rows)

    def of_pairs(self, votes: Array, rows: Array, tag_ids: Array | int) -> Array:
        """The probability of each pair of a row and a tag. The rows may come in any order."""
        if not len(rows):
            return np.empty(0)
        ascending, images = np.unique(rows, return_inverse=True)
        return self.probabilities(self.batch_at(ascending), votes, images, tag_ids)

    def of_stored(self, rows: Array, tag_ids: Array) -> Array:
        """As `of_pairs`, with the stored votes."""
        return self.of_pairs(self.head.snapshot[Votes].of_pairs(rows, tag_ids), rows, tag_ids)

    def of_all_tags(self, batch: Batch, votes: sparse.csr_array) -> Array:
        """Images × tags: the probabilities of all tags, also of those that are new since the run."""
        widened = sparse.csr_array(
            (votes.data, votes.indices, votes.indptr), (votes.shape[0], len(self.tags))
        )
        return dense.scores(widened, partial(self.probabilities, batch))

    def logits(self, votes: sparse.csr_array, probabilities: Array) -> Array:
        """Images × tags: what a `score` is the sigmoid of. It is −inf for a tag that has no score."""
        logits = np.full(probabilities.shape, -np.inf)
        logits[:, : self.n_modelled] = self.head.all_logits(votes)
        taught = probabilities[:, self.taught_ids]
        logits[:, self.taught_ids] = np.where(taught > expit(NEVER + _MAX_SHIFT), logits_of(taught), -np.inf)
        logits[:, list(self.merged)] = -np.inf
        return logits

    def ranking(self, batch: Batch, logits: Array) -> Array:
        """What an image's tags rank by: the logits, with the tags of its original above the rest."""
        images, tag_ids = np.ogrid[: logits.shape[0], : logits.shape[1]]
        return logits + _ABOVE_ALL_LOGITS * self.copies.are_copied(batch.originals, images, tag_ids)

    def _unshifted(self, batch: Batch, votes: Array, images: Any, tag_ids: Any) -> Array:
        modelled = np.minimum(tag_ids, self.n_modelled - 1)
        logits = self.calibration.logits(
            votes,
            batch.remoteness[images],
            batch.in_new_event[images],
            modelled,
            batch.lack(images, modelled),
        )
        logits = np.where(np.less(tag_ids, self.n_modelled), logits, NEVER)
        logits = logits + np.zeros(np.broadcast_shapes(np.shape(images), np.shape(tag_ids)))
        for classifier, pairs in self._taught_pairs(tag_ids, logits.shape):
            logits[pairs] = batch.refined(
                classifier, np.broadcast_to(images, logits.shape)[pairs], logits[pairs]
            )
        return logits

    def _unshifted_at(self, rows: Array, tag_ids: Array) -> Array:
        ascending, images = np.unique(rows, return_inverse=True)
        votes = self.head.snapshot[Votes].of_pairs(rows, tag_ids)
        return self._unshifted(self.batch_at(ascending), votes, images, tag_ids)

    @cached_property
    def _shifts(self) -> Shifts:
        n_examples = np.pad(self.catalog.n_examples, (0, len(self.tags) - self.n_modelled))
        return Shifts(self._shifting_answers, self._unshifted_at, n_examples)

    def _shifting_answers(self, tag_id: int) -> list[Answer]:
        if not (self.teacher and self.label_table and self.label_table.is_in_use(tag_id)):
            return []
        if self.is_taught(tag_id):
            return checks_as_answers(self.reviewed.checks, tag_id)
        return early_answers(self._subject(tag_id), tag_id)

    @cached_property
    def _decided_ids(self) -> list[int]:
        """The tags that have a decision, or none where the decisions are the run's."""
        if not self.label_table:
            return []
        return np.flatnonzero(np.bincount(self.label_table.columns["tag_id"])).tolist()

    def _taught_pairs(
        self, tag_ids: Any, shape: tuple[int, ...]
    ) -> Iterator[tuple[TagClassifier, tuple[Array, ...]]]:
        """Each lesson among some tags, with the indices of its pairs in an array of that shape."""
        asked = np.unique(tag_ids).tolist() if self.label_table else []
        taught = (
            list(filter(self.is_taught, asked)) if len(asked) == 1 else np.intersect1d(asked, self.taught_ids)
        )
        if not len(taught):
            return
        pairs = np.nonzero(np.broadcast_to(np.isin(tag_ids, taught), shape))
        of_pairs = np.broadcast_to(tag_ids, shape)[pairs]
        order = np.argsort(of_pairs, kind="stable")
        groups = np.split(order, np.searchsorted(of_pairs[order], taught[1:]))
        for tag_id, group in zip(taught, groups, strict=True):
            if classifier := self.classifier(int(tag_id)):
                yield classifier, tuple(axis[group] for axis in pairs)

    @property
    def reviewed(self) -> Reviewed:
        return (self.label_table or self.catalog).reviewed

    def reviewed_at(self, rows: Array) -> Reviewed:
        """The rows ascend."""
        return self.label_table.reviewed.at(rows) if self.label_table else self.catalog.at(rows).reviewed

    @property
    def head(self) -> Head:
        return self.calibration.head

    @property
    def catalog(self) -> Catalog:
        return self.head.snapshot.catalog

    @property
    def n_modelled(self) -> int:
        return len(self.catalog.vocabulary)

    def classifier(self, tag_id: int) -> TagClassifier | None:
        if not self.is_taught(tag_id):
            return None
        assert self.teacher and self.label_table
        return self.teacher.classifier(self._subject(tag_id), self.calibration)

    def is_taught(self, tag_id: int) -> bool:
        if not (self.teacher and self.label_table and self.label_table.is_in_use(tag_id)):
            return False
        return self.teacher.is_taught(self._subject(tag_id), self.calibration)

    @cached_property
    def taught_ids(self) -> list[int]:
        if not self.label_table:
            return []
        return list(
            filter(self.is_taught, sorted({*self._decided_ids, *range(self.n_modelled, len(self.tags))}))
        )

    def basis(self, *tag_ids: int) -> Basis:
        """What the probabilities of some tags rest on. The least certain of them decides."""
        bases = set(map(self._basis_of, tag_ids)) or {self.calibration.basis()}
        return (
            "guess" if "guess" in bases else "answers" if bases == {"answers"} else self.calibration.basis()
        )

    def _basis_of(self, tag_id: int) -> Basis:
        if classifier := self.classifier(tag_id):
            return "guess" if classifier.is_guess else "answers"
        return self.calibration.basis(tag_id if tag_id < self.n_modelled else None)

    def statement(self, *tag_ids: int) -> str:
        """What the probabilities of some tags rest on, or else those of all."""
        taught = list(filter(self.is_taught, tag_ids)) if tag_ids else self.taught_ids
        if not taught:
            return self.calibration.statement(tag_ids[0] if len(tag_ids) == 1 else None)
        if len(taught) < len(tag_ids or self.tags):
            others = f"Those of the tags that you have taught ({len(taught):,}) rest on your answers."
            return f"{self.calibration.statement()} {others}"
        if tag_ids and self.basis(*tag_ids) == "guess":
            return "Probabilities are unchecked estimates, until you have taught the tag some more."
        return "Probabilities rest on your answers, and are not measured."

    def members(self, tag_id: int) -> list[int]:
        """A tag, and those that were merged into it since the run."""
        return [tag_id, *(other for other, into in self.merged.items() if into == tag_id)]

    def rows_given(self, tag_id: int) -> list[Array]:
        """The rows with a tag from the table or files, and those that it was accepted on. Both ascend."""
        given = [self.catalog.rows_given(tag_id)] if tag_id < self.n_modelled else []
        return [*given, self.reviewed.accepted_rows(tag_id)]

    def owner_tag_ids(self, row: int) -> list[int]:
        given = {self.merged.get(tag_id, tag_id) for tag_id in self.catalog.given[[row]].indices.tolist()}
        accepted, rejected = (
            matrix[[row]].indices.tolist() for matrix in (self.reviewed.accepted, self.reviewed.rejected)
        )
        return sorted(given.union(accepted).difference(rejected))

    def names(self, tag_ids: Sequence[int] | Array) -> list[str]:
        return [self.tags[tag_id] for tag_id in tag_ids]

    @cached_property
    def _subject(self) -> Callable[[int], Subject]:
        assert self.teacher and self.label_table
        return cache(partial(self.teacher.subject, self.label_table))
