"""What holds at one moment: the run's model, the owner's decisions, the tags' names, and the lessons."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import numpy as np

from tagprop.compiled import Array
from tagprop.heads.head import Head
from tagprop.heads.probabilities import Basis, Probabilities
from tagprop.query.lessons import Lesson, Subject, Teacher
from tagprop.query.tally import Tally
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.artifacts.rows import Reviewed


@dataclass(frozen=True)
class Standing:
    """Where a lesson scores an image, its probability takes the place of the model's."""

    probabilities: Probabilities
    tags: Sequence[str]  # The model scores those that the catalog has, which come first.
    merged: Mapping[int, int] = field(default_factory=dict)
    tally: Tally | None = None  # Without it, the decisions are the run's. Lessons need both.
    teacher: Teacher | None = None

    @classmethod
    def of_run(cls, head: Head) -> "Standing":
        """With the decisions that the run found, and the model alone."""
        return cls(Probabilities.of_run(head), head.snapshot.catalog.vocabulary)

    @property
    def reviewed(self) -> Reviewed:
        return (self.tally or self.catalog).reviewed

    def reviewed_at(self, rows: Array) -> Reviewed:
        """The rows ascend."""
        return self.tally.reviewed.at(rows) if self.tally else self.catalog.at(rows).reviewed

    @property
    def head(self) -> Head:
        return self.probabilities.head

    @property
    def catalog(self) -> Catalog:
        return self.head.snapshot.catalog

    @property
    def n_modelled(self) -> int:
        return len(self.catalog.vocabulary)

    def lesson(self, tag_id: int) -> Lesson | None:
        if not self.is_taught(tag_id):
            return None
        assert self.teacher and self.tally
        return self.teacher.lesson(self._subject(tag_id), self.probabilities)

    def is_taught(self, tag_id: int) -> bool:
        if not (self.teacher and self.tally and self.tally.is_in_use(tag_id)):
            return False
        return self.teacher.is_taught(self._subject(tag_id), self.probabilities)

    @cached_property
    def taught_ids(self) -> list[int]:
        if not self.tally:
            return []
        decided = np.union1d(self.reviewed.accepted.indices, self.reviewed.rejected.indices)
        return list(
            filter(self.is_taught, sorted({*decided.tolist(), *range(self.n_modelled, len(self.tags))}))
        )

    @cached_property
    def lessons(self) -> dict[int, Lesson]:
        return {tag_id: lesson for tag_id in self.taught_ids if (lesson := self.lesson(tag_id))}

    def taught(self, rows: Array) -> Array:
        """Rows × tags: the lessons' probabilities, and NaN where there is none."""
        chances = np.full((len(rows), len(self.tags)), np.nan)
        for tag_id, lesson in self.lessons.items():
            known, of_known = self.by_lesson(lesson, rows)
            chances[known, tag_id] = of_known
        return chances

    def by_lesson(self, lesson: Lesson, rows: Array) -> tuple[Array, Array]:
        """As `Lesson.at`, with the copies of tagged images."""
        known, chances = lesson.at(rows)
        assert lesson.subject.tag_id is not None
        return known, self.raised_for_copies(
            chances, self.probabilities.originals[rows[known]], lesson.subject.tag_id
        )

    def raised_for_copies(self, chances: Array, originals: Array, tag_id: int) -> Array:
        if tag_id >= self.n_modelled:
            return chances
        return self.probabilities.raised_for_copies(chances, originals, tag_id)

    def chances(self, votes: Array, rows: Array, tag_ids: Array | int, is_given: bool = False) -> Array:
        """The probability of each pair of a row and a tag."""
        ids, chances = np.broadcast_to(tag_ids, len(rows)), np.zeros(len(rows))
        if len(modelled := np.flatnonzero(ids < self.n_modelled)):
            chances[modelled] = self.probabilities.of_pairs(
                votes[modelled], rows[modelled], ids[modelled], is_given
            )
        for tag_id in np.unique(tag_ids).tolist():
            if lesson := self.lesson(tag_id):
                pairs = np.flatnonzero(ids == tag_id)
                known, of_known = self.by_lesson(lesson, rows[pairs])
                chances[pairs[known]] = of_known
        return chances

    def basis(self, *tag_ids: int) -> Basis:
        """What the probabilities of some tags rest on. The least certain of them decides."""
        lessons = [self.lesson(tag_id) for tag_id in tag_ids]
        if any(lesson and lesson.is_guess for lesson in lessons):
            return "guess"
        return "answers" if lessons and all(lessons) else self.probabilities.basis

    def statement(self, *tag_ids: int) -> str:
        """What the probabilities of some tags rest on, or else those of all."""
        taught = list(filter(self.is_taught, tag_ids)) if tag_ids else self.taught_ids
        if not taught:
            return self.probabilities.statement
        if len(taught) < len(tag_ids or self.tags):
            others = f"Those of the tags that you have taught ({len(taught):,}) rest on your answers."
            return f"{self.probabilities.statement} {others}"
        if tag_ids and self.basis(*tag_ids) == "guess":
            return "Probabilities are guesses, kept under 50 %, until you have taught the tag some more."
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
        assert self.teacher and self.tally
        return cache(partial(self.teacher.subject, self.tally))
