"""Per-tag classifiers for taught tags. Each follows from the log and the version."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from tagprop.catalog.image_sets import ImageSet, ids_given, is_among
from tagprop.compiled import Array, Ids, Mask
from tagprop.errors import InputError
from tagprop.model import tag_classifier
from tagprop.model.blending import blend
from tagprop.scoring.answers.label_table import LabelTable
from tagprop.scoring.answers.priors import ModelPrior, NamePrior
from tagprop.scoring.calibration.probabilities import Calibration
from tagprop.scoring.similarity.images import ImageSimilarity, ImageVectors
from tagprop.scoring.similarity.texts import TextMatcher
from tagprop.store.arrays import shared_positions
from tagprop.store.cache import cached_by_id
from tagprop.store.checkpoints import Checkpoints

MAX_ANSWERS = 256  # Of each kind.
MIN_ANSWERS, EXAMPLES_AN_ANSWER = 6, 4  # For a tag that the run's model can score.
MIN_OF_EACH = 3  # With fewer accepted or rejected images, probabilities are guesses.
_ANCHORS = 32
# In a large collection, a classifier also scores the neighbours of some accepted images, the seeds.
_NEIGHBOURS, _SEEDS, _NEIGHBOURS_A_SEED = 3072, 64, 256


class TagAnswers(NamedTuple):
    """All that one tag's classifier follows from. The images' ids ascend."""

    tag_id: int | None  # None for a tag that does not exist yet.
    text: str  # The tag's description, or else its name.
    n_examples: int = 0  # That the run's model learnt from. With none, the model has no part.
    accepted: tuple[int, ...] = ()
    rejected: tuple[int, ...] = ()

    @property
    def ids(self) -> Ids:
        return np.array([*self.accepted, *self.rejected], np.int32)

    @property
    def is_accepted(self) -> Mask:
        return np.arange(len(self.ids)) < len(self.accepted)


@dataclass(frozen=True)
class TagClassifier:
    """It scores the images `ids`, which ascend. In a small collection, those are all."""

    similarity: ImageSimilarity
    answers: TagAnswers
    prior: ModelPrior | NamePrior
    fitted_on: Ids  # The answered images, and then the anchors.
    fit: tag_classifier.Fit
    ids: Ids
    prior_logits: Array
    fitted_logits: Array  # Questions go by these.
    prevalence_shift: float  # What is added to them, for as long as nearly all answers are of one kind.

    @property
    def is_guess(self) -> bool:
        answers = self.answers
        return not answers.n_examples and min(len(answers.accepted), len(answers.rejected)) < MIN_OF_EACH

    @cached_property
    def logits(self) -> Array:
        return self.fitted_logits + self.prevalence_shift

    def of_stored(self, ids: Ids, model_logits: Array) -> Array:
        """Give stored images' logits. An image that it does not score keeps the model's."""
        (scored, positions), logits = shared_positions(ids, self.ids), model_logits.copy()
        logits[scored] = self.logits[positions]
        return logits

    def of_images(self, vectors: ImageVectors, model_logits: Array) -> Array:
        """Give the logits of any images."""
        prior_logits = self.prior.of_images(vectors, model_logits)
        return self.fit.logits(self._distances(vectors), prior_logits) + self.prevalence_shift

    def support(self, vectors: ImageVectors) -> Array:
        """Weigh how much each accepted image speaks for the tag: images × accepted images."""
        to_accepted = self._distances(vectors)[:, : len(self.answers.accepted)]
        return blend.nearest_weights(to_accepted, blend.NEIGHBOURS)

    def logits_without(self, left_out: Ids) -> Array:
        """Fit again without the answers on some images, and give the `fitted_logits` of that fit."""
        fitted_on = self.fitted_on[~np.isin(self.fitted_on, left_out)]
        is_accepted = self.answers.is_accepted[~np.isin(self.answers.ids, left_out)]
        n_examples = self.answers.n_examples
        return _fit(self.similarity, self.ids, self.prior_logits, fitted_on, is_accepted, n_examples)[1]

    def _distances(self, vectors: ImageVectors) -> Array:
        return self.similarity.between(vectors, self.similarity.vectors(self.fitted_on))


class TagClassifiers:
    """The classifiers of one version. A tag's classifier is fitted again only when its answers change."""

    def __init__(self, similarity: ImageSimilarity, texts: TextMatcher) -> None:
        self._similarity, self._texts, self._catalog = similarity, texts, similarity.snapshot.catalog
        self._lock = threading.Lock()
        self._latest: dict[int | None, tuple[object, TagClassifier]] = {}  # One for each tag.
        self._checkpoints = Checkpoints(similarity.snapshot)
        self._unsaved: dict[str, tuple[object, dict[str, Any]]] = {}  # The inputs and arrays of new fits.

    def answers(self, label_table: LabelTable, tag_id: int) -> TagAnswers:
        labels, tag = label_table.answers(tag_id), label_table.tags[tag_id]
        n_examples, listed = 0, ""
        if tag_id < label_table.n_modelled:
            # An export may have made keywords of acceptances. They are examples only once they are learnt.
            given, accepted = ids_given(self._catalog, tag_id), labels[labels["is_accepted"]]
            n_examples = int(len(given) - is_among(accepted["id"], given).sum() + accepted["is_learnt"].sum())
            labels = labels[~labels["is_learnt"]]
            listed = self._catalog.summary.listed.get(self._catalog.vocabulary[tag_id], "")
        shuffled = labels[np.argsort(labels["hash_prefix"])]
        accepted_ids, rejected_ids = (
            tuple(sorted(shuffled["id"][shuffled["is_accepted"] == kind][:MAX_ANSWERS].tolist()))
            for kind in (True, False)
        )
        text = label_table.descriptions.get(tag) or listed or tag
        return TagAnswers(tag_id, text, n_examples, accepted_ids, rejected_ids)

    def is_taught(self, answers: TagAnswers, calibration: Calibration) -> bool:
        """Whether the answers are a large enough part of what is known of a tag to get it a classifier."""
        vocabulary, n_answers = self._catalog.vocabulary, len(answers.accepted) + len(answers.rejected)
        if answers.tag_id is None or answers.tag_id >= len(vocabulary):
            return True
        is_listed = vocabulary[answers.tag_id] in self._catalog.summary.listed
        if not answers.n_examples and not (is_listed and calibration.head.reads_names):
            return n_answers > 0
        # Acceptances alone say less of a tag than a model that was fitted on whole images does.
        if len(answers.rejected) < MIN_OF_EACH and not calibration.is_guess(answers.tag_id):
            return False
        return n_answers >= max(MIN_ANSWERS, answers.n_examples / EXAMPLES_AN_ANSWER)

    def classifier(self, answers: TagAnswers, calibration: Calibration) -> TagClassifier:
        inputs = answers, answers.n_examples and calibration.checks
        with self._lock:
            if answers.tag_id not in self._latest or self._latest[answers.tag_id][0] != inputs:
                self._latest[answers.tag_id] = inputs, self._load_or_fit(answers, calibration, inputs)
            return self._latest[answers.tag_id][1]

    def save_checkpoints(self) -> None:
        """Leave the new fits in the store, so that the next command fits only the tags that it teaches."""
        with self._lock:
            unsaved, self._unsaved = self._unsaved, {}
        for name, (inputs, arrays) in unsaved.items():
            self._checkpoints.save(name, inputs, **arrays)

    def _load_or_fit(self, answers: TagAnswers, calibration: Calibration, inputs: object) -> TagClassifier:
        name, prior = f"classifier-{answers.tag_id}", self._prior(answers, calibration)
        inputs = inputs, isinstance(prior, NamePrior) and bool(prior.match)
        if not (arrays := self._checkpoints.load(name, inputs)):
            # On matrices this small, BLAS's threads only wait for each other, and for long on a busy machine.
            with _thread_pools().limit(limits=1, user_api="blas"):
                arrays = self._fit(answers, prior)
            if answers.tag_id is not None:
                self._unsaved[name] = inputs, arrays
        fields: dict[str, Any] = dict(arrays)
        fit = tag_classifier.Fit(fields.pop("coefficients"), float(fields.pop("variance")))
        shift = float(fields.pop("prevalence_shift"))
        return TagClassifier(self._similarity, answers, prior, fit=fit, prevalence_shift=shift, **fields)

    def _prior(self, answers: TagAnswers, calibration: Calibration) -> ModelPrior | NamePrior:
        if answers.tag_id is not None and answers.n_examples:
            return ModelPrior(calibration, answers.tag_id, answers.n_examples)
        accepted_ids = answers.ids[answers.is_accepted]
        # Answers still teach where the text model is not installed, as on a machine that only exports.
        with suppress(InputError):
            match = self._texts.match(answers.text)
            match.logits(np.zeros(0))  # Its curve may be the first to need that model.
            return NamePrior(self._similarity, match, accepted_ids)
        return NamePrior(self._similarity, None, accepted_ids)

    def _fit(self, answers: TagAnswers, prior: ModelPrior | NamePrior) -> dict[str, Any]:
        """Give the numbers of a `TagClassifier` and of its `fit`, by the names of their fields."""
        similarity = self._similarity
        fitted_on = np.concatenate([answers.ids, np.setdiff1d(self._anchors, answers.ids)])
        if similarity.is_small:
            ids = ImageSet(self._catalog).ids()
        else:
            ids = np.unique(np.concatenate([fitted_on, prior.best_ids(), *self._neighbours(answers)]))
        prior_logits, was_likely = prior.at(ids)
        fit, logits = _fit(similarity, ids, prior_logits, fitted_on, answers.is_accepted, answers.n_examples)
        is_unanswered = ~np.isin(ids, answers.ids)
        prevalence_shift = tag_classifier.prevalence_shift(
            logits[is_unanswered],
            n_likely_before=int(was_likely[is_unanswered].sum()),
            n_accepted=len(answers.accepted),
            n_rejected=len(answers.rejected),
            n_refuted=int(was_likely[np.isin(ids, answers.rejected)].sum()),
        )
        return fit._asdict() | {
            "fitted_on": fitted_on,
            "ids": ids,
            "prior_logits": prior_logits,
            "fitted_logits": logits,
            "prevalence_shift": prevalence_shift,
        }

    def _neighbours(self, answers: TagAnswers) -> list[Ids]:
        """Find the neighbours of each seed. Later rounds of teaching get them from the cache."""
        similarity = self._similarity
        seeds = self._catalog.sample_of(answers.ids[answers.is_accepted], _SEEDS)

        def search(ids: Ids) -> list[Ids]:
            return similarity.nearest(similarity.vectors(ids), _NEIGHBOURS_A_SEED, ImageSet(self._catalog))

        by_seed = cached_by_id((similarity.cache_key, "neighbours"), seeds, search)
        return [ids[: _NEIGHBOURS // len(seeds)] for ids in by_seed]

    @cached_property
    def _anchors(self) -> Ids:
        return self._catalog.sample("NOT test", _ANCHORS)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _fit(
    similarity: ImageSimilarity, ids: Ids, prior: Array, fitted_on: Ids, is_accepted: Mask, n_examples: int
) -> tuple[tag_classifier.Fit, Array]:
    """Fit on some of the images `ids`, and give the fit and the logits of all."""
    distances, positions = similarity.among(ids, fitted_on), np.searchsorted(ids, fitted_on)
    fit = tag_classifier.Fit.of(distances[positions], prior[positions], is_accepted, n_examples)
    return fit, fit.logits(distances, prior)
