"""Per-tag classifiers for taught tags. Each follows from the log and the version."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from tagprop.catalog.image_sets import NO_IDS, ImageSet, ids_given, is_among, union
from tagprop.compiled import Array, Ids, Mask
from tagprop.errors import InputError
from tagprop.features.facts.protocol import Name
from tagprop.model import tag_classifier
from tagprop.model.blending import blend
from tagprop.model.faces.space import Faces
from tagprop.model.regions import rotated
from tagprop.scoring.answers.label_table import LabelTable
from tagprop.scoring.answers.priors import ModelPrior, NamePrior
from tagprop.scoring.answers.taught_facts import fit_mix, ids_nearby, mixed_logits
from tagprop.scoring.answers.taught_items import NEW_TAG, FacePrior, RegionTerm
from tagprop.scoring.calibration.probabilities import Calibration
from tagprop.scoring.faces.known import faces_of
from tagprop.scoring.facts.fitting import names_of
from tagprop.scoring.facts.mix import FactMix
from tagprop.scoring.locating import Where, best_region
from tagprop.scoring.neighbour_search import Read
from tagprop.scoring.pictures import Pictures
from tagprop.scoring.similarity.images import ImageSimilarity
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


Prior = ModelPrior | NamePrior | FacePrior


class TagAnswers(NamedTuple):
    """All that one tag's classifier follows from. The images' ids ascend."""

    tag_id: int | None  # None for a tag that does not exist yet.
    tag: str
    text: str  # The tag's description, or else its name.
    n_examples: int = 0  # That the run's model learnt from. With none, the model has no part.
    accepted: tuple[int, ...] = ()
    rejected: tuple[int, ...] = ()
    boxes: tuple[tuple[int, list[float]], ...] = ()  # The ids of some accepted images, each with its box.

    @property
    def ids(self) -> Ids:
        return np.array([*self.accepted, *self.rejected], np.int32)

    @property
    def is_accepted(self) -> Mask:
        return np.arange(len(self.ids)) < len(self.accepted)

    def without(self, ids: Ids) -> "TagAnswers":
        kinds = self.accepted, self.rejected
        accepted, rejected = (tuple(np.setdiff1d(kind, ids).astype(int).tolist()) for kind in kinds)
        return self._replace(accepted=accepted, rejected=rejected)


@dataclass(frozen=True)
class TagClassifier:
    """It scores the images `ids`, which ascend. In a small collection, those are all."""

    similarity: ImageSimilarity
    answers: TagAnswers
    prior: Prior
    fit_region_term: Callable[[], RegionTerm | None]  # It is fitted once, when it is first needed.
    fitted_on: Ids  # The answered images, and then the anchors.
    fit: tag_classifier.Fit
    name: Name | None  # None where the facts have no part.
    ids: Ids
    prior_logits: Array
    fitted_logits: Array  # With the facts mixed in. Questions go by these.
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

    def of_images(self, read: Read, facts: pa.Table, model_logits: Array) -> Array:
        """Give the logits of any images."""
        prior, term = self.prior.of_images(read, model_logits), self.fit_region_term()
        logits = self.fit.logits(self._distances(read), prior + term.of_images(read) if term else prior)
        return (
            mixed_logits(self.fact_mix, facts, logits) if self.fact_mix else logits
        ) + self.prevalence_shift

    @cached_property
    def fact_mix(self) -> FactMix | None:
        """It is fitted again when it is asked for, as a checkpoint holds only arrays."""
        return self._fitted_without(NO_IDS).mix if self.name else None

    def support(self, pictures: Pictures, image_id: int) -> tuple[Ids, Array]:
        """The accepted images, and how much each speaks for the tag on one image."""
        if isinstance(self.prior, FacePrior):
            return self.prior.people.support(self._faces(pictures, image_id), self.prior.tag_id)
        to_accepted = self._distances(pictures.read_images)[:, : len(self.answers.accepted)]
        return self.answers.ids, blend.nearest_weights(to_accepted, blend.NEIGHBOURS)[0]

    def where(self, pictures: Pictures, image_id: int) -> Where:
        """Where the tag is in one image, by its name and by the regions of its examples."""
        if isinstance(self.prior, FacePrior):
            return self.prior.people.where(self._faces(pictures, image_id), self.prior.tag_id)
        by_picture, directions = np.zeros(pictures.counts.sum()), []
        if isinstance(self.prior, NamePrior) and (match := self.prior.match):
            by_picture += self.prior.trust * match.evidence_by_picture(pictures.read_images, 1)
            directions.append((self.prior.trust, rotated(match.direction)))
        if (term := self.fit_region_term()) and pictures.regions:
            by_picture += term.slope * pictures.regions.best(term.direction)
            directions.append((term.slope, term.direction))
        return best_region(pictures, int(by_picture.argmax()), directions)

    def _faces(self, pictures: Pictures, image_id: int) -> Faces:
        return faces_of(pictures.manifest, pictures.items, np.array([image_id], np.int32))

    def logits_without(self, left_out: Ids) -> Array:
        """Fit again without the answers on some images, and give the `fitted_logits` of that fit."""
        return self._fitted_without(left_out).logits

    def _fitted_without(self, left_out: Ids) -> "_Fitted":
        if isinstance(self.prior, FacePrior):  # No face is compared with itself anyway.
            return _Fitted(self.fit, self.fitted_logits, None)
        fitted_on = self.fitted_on[~np.isin(self.fitted_on, left_out)]
        answers = self.answers.without(left_out)
        return _fit(self.similarity, self.ids, self.prior_logits, fitted_on, answers, self.name)

    def _distances(self, read: Read) -> Array:
        return self.similarity.between(
            self.similarity.vectors_of(read), self.similarity.vectors(self.fitted_on)
        )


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
        boxes = tuple(entry for entry in label_table.boxes(tag_id).items() if entry[0] in accepted_ids)
        text = label_table.descriptions.get(tag) or listed or tag
        return TagAnswers(tag_id, tag, text, n_examples, accepted_ids, rejected_ids, boxes)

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
        fit_region_term = cache(partial(self._region_term, answers, prior))
        if not (arrays := self._checkpoints.load(name, inputs)):
            # On matrices this small, BLAS's threads only wait for each other, and for long on a busy machine.
            with _thread_pools().limit(limits=1, user_api="blas"):
                arrays = self._fit(answers, prior, fit_region_term())
            if answers.tag_id is not None:
                self._unsaved[name] = inputs, arrays
        fields: dict[str, Any] = dict(arrays)
        fit = tag_classifier.Fit(fields.pop("coefficients"), float(fields.pop("variance")))
        shift = float(fields.pop("prevalence_shift"))
        name_of_facts = None if isinstance(prior, FacePrior) else self._name(answers)
        fields |= {"fit": fit, "name": name_of_facts, "prevalence_shift": shift}
        return TagClassifier(self._similarity, answers, prior, fit_region_term, **fields)

    def _name(self, answers: TagAnswers) -> Name | None:
        """Give None where the facts are turned off, or where the run's model has used all that they show."""
        has_facts = self._similarity.snapshot.manifest.settings["facts"] and self._catalog.facts_present
        if not has_facts or (answers.n_examples and not len(answers.ids)):
            return None
        [name] = names_of(self._catalog, [answers.tag])
        return name._replace(is_described=name.is_described or answers.text != answers.tag)

    def _prior(self, answers: TagAnswers, calibration: Calibration) -> Prior:
        """A tag that the run has learnt as a thing stays one, unless the owner draws a box on a face."""
        prior, tag_id = self._prior_by_pixels(answers, calibration), answers.tag_id
        if isinstance(prior, ModelPrior) and not (answers.boxes or tag_id in calibration.head.person_ids):
            return prior
        ids, is_accepted = answers.ids, answers.is_accepted
        support = prior.support if isinstance(prior, NamePrior) else 1
        answered = ids[is_accepted], ids[~is_accepted], dict(answers.boxes)
        snapshot = self._similarity.snapshot
        return (
            FacePrior.learn(snapshot, NEW_TAG if tag_id is None else tag_id, answers.tag, answered, support)
            or prior
        )

    def _region_term(self, answers: TagAnswers, prior: Prior) -> RegionTerm | None:
        """The run's model has the regions of its own examples already, so only boxes add to it."""
        if isinstance(prior, FacePrior) or (isinstance(prior, ModelPrior) and not answers.boxes):
            return None
        name, trust = None, 0.0
        if isinstance(prior, NamePrior) and prior.match:
            name, trust = prior.match.direction, prior.trust
        return RegionTerm.fit(
            self._similarity, answers.ids[answers.is_accepted], dict(answers.boxes), name, trust
        )

    def _prior_by_pixels(self, answers: TagAnswers, calibration: Calibration) -> ModelPrior | NamePrior:
        if answers.tag_id is not None and answers.n_examples:
            return ModelPrior(calibration, answers.tag_id, answers.n_examples)
        accepted_ids = answers.ids[answers.is_accepted]
        # Answers still teach where the text model is not installed, as on a machine that only exports.
        with suppress(InputError):
            match = self._texts.match(answers.text)
            match.logits(np.zeros(0))  # Its curve may be the first to need that model.
            return NamePrior(self._similarity, match, accepted_ids)
        return NamePrior(self._similarity, None, accepted_ids)

    def _fit(self, answers: TagAnswers, prior: Prior, region_term: RegionTerm | None) -> dict[str, Any]:
        """Give the numbers of a `TagClassifier` and of its `fit`, by the names of their fields."""
        similarity, name = self._similarity, self._name(answers)
        fitted_on = np.concatenate([answers.ids, np.setdiff1d(self._anchors, answers.ids)])
        if similarity.is_small:
            ids = ImageSet(self._catalog).ids()
        else:
            nearby = ids_nearby(self._catalog, answers.ids[answers.is_accepted]) if name else NO_IDS
            ids = union(fitted_on, prior.best_ids(), nearby, *self._neighbours(answers))
        prior_logits, was_likely = prior.at(ids)
        if isinstance(prior, FacePrior):  # Photos that are alike as a whole need not show the same person.
            fit = tag_classifier.Fit(np.zeros(len(fitted_on)), 0)
            arrays = {"fitted_on": fitted_on, "ids": ids, "prior_logits": prior_logits, "prevalence_shift": 0}
            return fit._asdict() | arrays | {"fitted_logits": prior_logits}
        prior_logits = prior_logits + region_term.at(ids) if region_term else prior_logits
        fit, logits, mix = _fit(similarity, ids, prior_logits, fitted_on, answers, name)
        if mix and mix.name_trust:  # Where the facts match its name, the tag was likely before any answer.
            by_name = replace(mix, rules=[], weights=mix.weights[:0])
            was_likely = mixed_logits(by_name, self._catalog.facts(ids), np.where(was_likely, 2.0, -2.0)) > 0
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


class _Fitted(NamedTuple):
    fit: tag_classifier.Fit
    logits: Array
    mix: FactMix | None


def _fit(
    similarity: ImageSimilarity,
    ids: Ids,
    prior: Array,
    fitted_on: Ids,
    answers: TagAnswers,
    name: Name | None,
) -> _Fitted:
    """Fit on some of the images `ids`, by the pixels and then by the facts. The logits are of all."""
    distances, positions = similarity.among(ids, fitted_on), np.searchsorted(ids, fitted_on)
    fit = tag_classifier.Fit.of(
        distances[positions], prior[positions], answers.is_accepted, answers.n_examples
    )
    logits, catalog = fit.logits(distances, prior), similarity.snapshot.catalog
    if not name:
        return _Fitted(fit, logits, None)
    left_out = fit.left_out_logits(distances[positions], prior[positions])[: len(answers.ids)]
    modelled_id = answers.tag_id if answers.n_examples else None
    mix = fit_mix(catalog, name, modelled_id, (answers.ids, answers.is_accepted, left_out), (ids, logits))
    if not (mix.rules or mix.name_trust):
        return _Fitted(fit, logits, None)
    return _Fitted(fit, mixed_logits(mix, catalog.facts(ids), logits), mix)
