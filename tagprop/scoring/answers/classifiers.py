"""Taught tags. A lesson follows from the log and the version, so it is fitted when needed, not stored."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.model import blend, tag_classifier
from tagprop.model.probability.curves import NEVER, name_support
from tagprop.scoring.answers.label_table import LabelTable
from tagprop.scoring.calibration.events import in_new_event
from tagprop.scoring.calibration.probabilities import Calibration
from tagprop.scoring.similarity.space import Space, Vectors
from tagprop.scoring.similarity.texts import TextMatch, Texts
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.votes import Votes

MAX_ANSWERS = 256  # Of each kind.
MIN_ANSWERS, EXAMPLES_AN_ANSWER = 6, 4  # For a tag that the run's model can score.
MIN_OF_EACH = 3  # With fewer accepted or rejected images, probabilities are guesses.
_ANCHORS = 32
# What a lesson scores in a large collection.
_BEST_BY_PRIOR, _NEIGHBOURS, _SEEDS, _NEIGHBOURS_A_SEED = 1024, 3072, 64, 256


class Prior(NamedTuple):
    """The log-odds before any answer: of some rows, and of other images, given the model's."""

    of_rows: Callable[[Array], Array]
    of_images: Callable[[Vectors, Array], Array]
    best: Array  # In a large collection, the rows with the highest.
    before: Callable[[Array], Array]  # The logits that some rows had before the tag was taught.


class Subject(NamedTuple):
    """All that one tag's lesson follows from. With no given examples, the run's model has no part in it."""

    tag_id: int | None
    text: str
    n_examples: int
    accepted: tuple[int, ...]
    rejected: tuple[int, ...]


@dataclass(frozen=True)
class TagClassifier:
    """It scores `rows`, which ascend. Those are all of a small collection."""

    space: Space
    subject: Subject
    fitted_on: Array  # The accepted rows, the rejected ones, and the anchors.
    fit: tag_classifier.Fit
    rows: Array
    prior: Array
    fitted_logits: Array  # As they were fitted. Questions go by these.
    restraint: float  # What is added to them, for as long as nearly all answers are of one kind.
    prior_of_images: Callable[[Vectors, Array], Array]

    @property
    def is_guess(self) -> bool:
        subject = self.subject
        return not subject.n_examples and min(len(subject.accepted), len(subject.rejected)) < MIN_OF_EACH

    @cached_property
    def logits(self) -> Array:
        return self.fitted_logits + self.restraint

    def at(self, rows: Array) -> tuple[Array, Array]:
        """The positions among some rows of those that it scores, and their logits."""
        known, positions = shared_positions(rows, self.rows)
        return known, self.logits[positions]

    def of_images(self, vectors: Vectors, by_model: Array) -> Array:
        """The logits of any images, given the model's."""
        distances = self.space.between(vectors, self.space.vectors(self.fitted_on))
        return self.fit.logits(distances, self.prior_of_images(vectors, by_model)) + self.restraint

    def support(self, vectors: Vectors) -> Array:
        """Images × accepted rows: how much each of those speaks for the tag."""
        distances = self.space.between(vectors, self.space.vectors(self.fitted_on))
        return blend.nearest_weights(distances[:, : len(self.subject.accepted)], blend.NEIGHBOURS)

    def logits_without(self, left_out: Array) -> Array:
        """As `fitted_logits`, if the answers on some rows had not been given."""
        n_accepted, n_answers = (
            len(self.subject.accepted),
            len(self.subject.accepted) + len(self.subject.rejected),
        )
        kept = np.flatnonzero(~np.isin(self.fitted_on, left_out))
        holds = kept[kept < n_answers] < n_accepted
        return _fitted(
            self.space, self.rows, self.prior, self.fitted_on[kept], holds, self.subject.n_examples
        )[1]


class Teacher:
    """Fits the lessons of one version, and keeps each tag's last."""

    def __init__(self, space: Space, texts: Texts) -> None:
        self._space, self._texts, self._catalog = space, texts, space.snapshot.catalog
        self._lock = threading.Lock()
        self._kept: dict[int | None, tuple[object, TagClassifier]] = {}
        self._priors: tuple[object, Prior] | None = None
        self._best_by_name: tuple[TextMatch, Array] | None = None
        self._nearest: dict[int, Array] = {}

    def subject(self, label_table: LabelTable, tag_id: int) -> Subject:
        (rows, holds), tag = label_table.answers(tag_id), label_table.tags[tag_id]
        is_in_run = tag_id < len(self._catalog.vocabulary)
        n_examples, listed = 0, ""
        if is_in_run:
            # What was accepted on an image that is done has been learnt. An export may have made keywords of
            # other acceptances, which are no more examples than before.
            is_learnt = self._catalog.training[rows] & self._catalog.reviewed.done[rows]
            given, n_learnt = self._catalog.rows_given(tag_id), np.count_nonzero(is_learnt & holds)
            n_examples = len(given) - len(shared_positions(rows[holds], given)[0]) + int(n_learnt)
            rows, holds = rows[~is_learnt], holds[~is_learnt]
            listed = self._catalog.summary.listed.get(self._catalog.vocabulary[tag_id], "")
        kinds = (
            tuple(self._catalog.sample_of(rows[holds == kind], MAX_ANSWERS).tolist())
            for kind in (True, False)
        )
        return Subject(tag_id, label_table.descriptions.get(tag) or listed or tag, n_examples, *kinds)

    def is_taught(self, subject: Subject, calibration: Calibration) -> bool:
        """Whether the answers are a large enough part of what is known of a tag."""
        vocabulary, n_answers = self._catalog.vocabulary, len(subject.accepted) + len(subject.rejected)
        if subject.tag_id is None or subject.tag_id >= len(vocabulary):
            return True
        is_listed = vocabulary[subject.tag_id] in self._catalog.summary.listed
        if not subject.n_examples and not (is_listed and calibration.head.reads_names):
            return n_answers > 0
        # Acceptances alone say less of a tag than a model that was fitted on whole images does.
        if len(subject.rejected) < MIN_OF_EACH and not calibration.is_guess(subject.tag_id):
            return False
        return n_answers >= max(MIN_ANSWERS, subject.n_examples / EXAMPLES_AN_ANSWER)

    def classifier(self, subject: Subject, calibration: Calibration) -> TagClassifier:
        key = subject, subject.n_examples and calibration.correction
        with self._lock:
            if subject.tag_id not in self._kept or self._kept[subject.tag_id][0] != key:
                self._kept[subject.tag_id] = key, self._fit(subject, calibration)
            return self._kept[subject.tag_id][1]

    def _fit(self, subject: Subject, calibration: Calibration) -> TagClassifier:
        answered = np.array([*subject.accepted, *subject.rejected], int)
        fitted_on = np.concatenate([answered, np.setdiff1d(self._anchors, answered)])
        prior = (
            self._prior_of_model(subject, calibration) if subject.n_examples else self._prior_of_name(subject)
        )
        if self._space.is_small:
            rows = np.arange(len(self._catalog.ids))
        else:
            rows = np.unique(np.concatenate([fitted_on, prior.best, *self._around(subject)]))
        holds, of_rows = np.arange(len(answered)) < len(subject.accepted), prior.of_rows(rows)
        fit, logits = _fitted(self._space, rows, of_rows, fitted_on, holds, subject.n_examples)
        is_open, was_likely = ~np.isin(rows, answered), prior.before(rows) >= 0
        n_likely, n_refuted = (
            int(was_likely[is_open].sum()),
            int(was_likely[np.isin(rows, subject.rejected)].sum()),
        )
        restraint = tag_classifier.restraint(
            logits[is_open], n_likely, len(subject.accepted), len(subject.rejected), n_refuted
        )
        return TagClassifier(
            self._space, subject, fitted_on, fit, rows, of_rows, logits, restraint, prior.of_images
        )

    def _prior_of_model(self, subject: Subject, calibration: Calibration) -> Prior:
        assert subject.tag_id is not None
        key = subject.tag_id, subject.n_examples, calibration.correction
        if self._priors is None or self._priors[0] != key:
            stored, tag_id, known = self._space.snapshot[Votes], subject.tag_id, dict[int, float]()
            toned = partial(tag_classifier.prior_of_model, n_examples=subject.n_examples)

            def read(rows: Array) -> Array:
                [votes] = stored.at(np.array([tag_id]), rows)
                is_new = in_new_event(self._space.snapshot, rows)
                return calibration.logits(votes, stored.remoteness.take(rows), is_new, tag_id)

            def read_once(rows: Array) -> Array:
                new = np.setdiff1d(rows, np.fromiter(known, int))
                known.update(zip(new.tolist(), read(new).tolist(), strict=True))
                return np.array(list(map(known.__getitem__, rows.tolist())))

            of_rows: Callable[[Array], Array]
            if self._space.is_small:
                of_rows, best = read(np.arange(self._catalog.n_rows)).take, np.empty(0, int)
            else:
                of_rows, best = read_once, stored.highest(tag_id, _BEST_BY_PRIOR)
            self._priors = (
                key,
                Prior(lambda rows: toned(of_rows(rows)), lambda _, by_model: toned(by_model), best, of_rows),
            )
        return self._priors[1]

    def _prior_of_name(self, subject: Subject) -> Prior:
        # Answers still teach where the text model is not installed, as on a machine that only exports.
        with suppress(InputError):
            match, n_accepted = self._texts.match(subject.text), len(subject.accepted)
            if self._best_by_name is None or self._best_by_name[0] is not match:
                rows = match.candidates(np.ones(len(self._catalog.ids), bool))
                self._best_by_name = match, rows[self._highest(match.at(rows))]
            of_accepted = self._evidence_at(match, np.array(subject.accepted, int))
            [trust] = blend.name_trust(of_accepted.sum(keepdims=True), np.array([n_accepted]), n_accepted)
            is_borne_out = name_support(expit(match.logits(of_accepted)).sum(), n_accepted) >= 0.5
            return Prior(
                lambda rows: tag_classifier.prior_of_name(self._evidence_at(match, rows), trust),
                lambda vectors, _: tag_classifier.prior_of_name(match.of_images(vectors), trust),
                self._best_by_name[1],
                lambda rows: match.logits(self._evidence_at(match, rows)) + (0 if is_borne_out else NEVER),
            )

        def without_name(images: Array) -> Array:
            return tag_classifier.prior_of_name(np.zeros(len(images), np.float32), 0)

        return Prior(
            without_name, lambda vectors, _: without_name(vectors[0]), np.empty(0, int), without_name
        )

    def _evidence_at(self, match: TextMatch, rows: Array) -> Array:
        """A lesson in a large collection keeps its rows' vectors from round to round."""
        return (
            match.at(rows)
            if self._space.is_small or not len(rows)
            else match.of_images(self._space.vectors(rows))
        )

    def _highest(self, logits: Array) -> Array:
        if self._space.is_small or not np.ptp(logits):
            return np.empty(0, int)
        return np.argpartition(-logits, min(_BEST_BY_PRIOR, len(logits) - 1))[:_BEST_BY_PRIOR]

    def _around(self, subject: Subject) -> list[Array]:
        """The neighbours of the accepted images. Each one's are searched for once."""
        seeds = self._catalog.sample_of(np.array(subject.accepted, int), _SEEDS).tolist()
        if new := [row for row in seeds if row not in self._nearest]:
            found = self._space.nearest(self._space.vectors(np.array(new)), _NEIGHBOURS_A_SEED)
            self._nearest.update(zip(new, found, strict=True))
        return [self._nearest[row][: _NEIGHBOURS // len(seeds)] for row in seeds]

    @cached_property
    def _anchors(self) -> Array:
        return self._catalog.sample(~self._catalog.test, _ANCHORS)


def _fitted(
    space: Space, rows: Array, prior: Array, fitted_on: Array, holds: Array, n_examples: int
) -> tuple[tag_classifier.Fit, Array]:
    distances, positions = space.among(rows, fitted_on), np.searchsorted(rows, fitted_on)
    fit = tag_classifier.Fit.of(distances[positions], prior[positions], holds, n_examples)
    return fit, fit.logits(distances, prior)
