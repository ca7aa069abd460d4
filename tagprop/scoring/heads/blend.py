"""The head of `sigma-kernel`, which serves from no example to thousands: a name, a vote and a regression."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.catalog.images import Sizes
from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids, Mask
from tagprop.evaluation.events import NO_EVENT
from tagprop.model import dense
from tagprop.model.blending import blend, blend_cost, ridge
from tagprop.model.probability.curves import Curves
from tagprop.scoring import tag_names
from tagprop.scoring.calibration.events import events_of
from tagprop.scoring.calibration.fitting import labelled_pairs
from tagprop.scoring.completeness import is_partial
from tagprop.scoring.facts.mix import FactMix
from tagprop.scoring.facts.references import FactNeighbours, are_tagged
from tagprop.scoring.folds import FOLDS
from tagprop.scoring.head import Curve, FittedCurve, Fitting, Head, Images, Labelled, Learnt
from tagprop.scoring.heads import balance, blend_curves, blend_facts, regression
from tagprop.scoring.heads.regression import IMAGES_A_PASS, BlendModel, Regression
from tagprop.scoring.heads.vote import fit_metric
from tagprop.store.arrays import in_batches
from tagprop.store.artifacts.model import TagNames
from tagprop.store.manifest import Descriptor, are_embeddings, text_descriptor
from tagprop.store.snapshot import Snapshot

_METRIC_IMAGES = 300  # With this many tagged images, the learnt metric and the equal one count the same.
_TAGGED_SAMPLE = 1024
_EXAMPLES_A_NAME = 50


class BlendHead(Head):
    name = "blend"
    usual_worker_gb = 6
    reads_names = True

    @classmethod
    def worker_bytes(cls, sizes: Sizes, descriptors: Sequence[Descriptor]) -> float:
        n_landmarks = cls.comparisons_an_image(sizes)
        length = sum(descriptor.length for descriptor in descriptors)
        n_sampled = (
            0 if text_descriptor(descriptors) is None else min(sizes.n_images, tag_names.SAMPLE_IMAGES)
        )
        embedded = sum(descriptor.length for descriptor in descriptors if descriptor.encoder)
        kept = 4 * n_landmarks * length + 4 * n_sampled * (2 * embedded + 3 * sizes.n_tags)
        return ridge.working_bytes(n_landmarks, sizes.n_tags, FOLDS) + kept

    @classmethod
    def comparisons_an_image(cls, sizes: Sizes) -> int:
        return min(sizes.n_references, ridge.max_landmarks(sizes.n_tags))

    @classmethod
    def seconds_per_image(cls, sizes: Sizes) -> tuple[float, float]:
        return blend_cost.seconds_per_image(cls.comparisons_an_image(sizes), sizes.n_tags)

    @classmethod
    def votes_an_image(cls, n_tags: int) -> int:
        return min(n_tags, blend.MAX_VOTES)

    @classmethod
    def further_inputs(cls, snapshot: Snapshot) -> list[object]:
        catalog = snapshot.catalog
        return [
            snapshot.manifest.tag_names,
            tag_names.sample_key(catalog),
            sorted(catalog.summary.listed),
            is_partial(snapshot),
            catalog.fingerprint(regression.SINGLE_ANSWERS),
            snapshot.manifest.settings["facts"] and blend_facts.fit_inputs(catalog),
        ]

    @classmethod
    def fit(cls, fitting: Fitting) -> dict[str, Any]:
        cluster, snapshot, catalog = fitting.cluster, fitting.snapshot, fitting.snapshot.catalog
        parameters: dict[str, Any] = {
            "variant": fitting.variant.name,
            "names": snapshot.manifest.tag_names,
            "shares": _learn_metric_weights(fitting),  # The stored name of the descriptors' weights.
            "has_fold_gaps": False,  # They are measured last, and only where there is a regression.
        }
        stored, trust = BlendModel.of(snapshot), _name_trust(cluster, snapshot)
        stored.name_trust.write_whole(fitting.output, trust)
        parameters |= regression.fit_regression(fitting, parameters["shares"], trust)
        head = cls(snapshot, fitting.unsealed(parameters))
        sampled = tag_names.sample_ids(catalog)
        ids = np.union1d(sampled, catalog.sample("training", _TAGGED_SAMPLE))
        judging = balance.judging_tags(catalog.training_counts)
        summarise = partial(head._summarised, judging, sampled)
        sums, trials = zip(
            *cluster.map("train-blend", summarise, in_batches(ids, IMAGES_A_PASS)), strict=True
        )
        is_listed = np.array([tag in catalog.summary.listed for tag in catalog.vocabulary])
        max_vote_fraction = (
            blend.MAX_VOTE_FRACTION_OF_EMBEDDINGS
            if are_embeddings(snapshot.manifest.descriptors)
            else blend.MAX_VOTE_FRACTION
        )
        blend_at = partial(
            blend.Blend.fit,
            reduce(operator.add, sums),
            trust,
            catalog.example_counts,
            catalog.totals.n_example_images,
            is_listed,
            max_vote_fraction,
        )
        usual = blend.default_balance(catalog.n_training)
        parameters["balance"] = balance.choose_balance(blend_at, balance.Trial.joined(trials), judging, usual)
        fitted = blend_at(parameters["balance"])
        for array, values in zip((stored.means, stored.weights, stored.offsets), fitted, strict=True):
            array.write_whole(fitting.output, values)
        if head._has_regression:
            measure = partial(head._regression.fold_gaps, parameters["coefficients"])
            [gaps] = cluster.map("train-fold-gaps", measure, [catalog.sample_of(sampled, IMAGES_A_PASS)])
            stored.fold_gaps.write_whole(fitting.output, gaps)
            parameters = parameters | {"has_fold_gaps": True}
        head = cls(snapshot, fitting.unsealed(parameters))
        fit_curves = partial(head._fit_pixel_curves, cluster)
        return parameters | {"facts": blend_facts.fit_facts(fitting, head._pixel_evidence, fit_curves)}

    def still_serves(self, later: Snapshot) -> bool:
        has_its_names = later.manifest.tag_names == self.snapshot.manifest.tag_names
        landmarks = self._stored.landmarks.whole() if self._has_regression else np.empty(0)
        has_its_setting = later.manifest.settings["facts"] == self.snapshot.manifest.settings["facts"]
        return has_its_names and has_its_setting and bool(later.catalog.has(landmarks).all())

    def event_sample(self) -> Ids:
        """The regression's landmarks, among which it can be solved without each event at little cost."""
        catalog = self.snapshot.catalog
        ids = self._stored.landmarks.whole() if self._has_regression else np.empty(0, np.int32)
        return ids[catalog.has(ids, "training")]

    def votes_without_own_event(self, images: Images, events: Array) -> sparse.csr_array:
        parameters = self.summary.parameters
        gains = parameters["name_gain"] * self._name_trust
        predicted = self._regression.without_own_event(parameters["ridge"], gains, images.ids, events)
        own = events_of(self.snapshot, images.ids)[:, None]

        def is_of_own_event(positions: Array, ids: Ids) -> Mask:
            return (events_of(self.snapshot, ids) == own[positions]) & (own[positions] != NO_EVENT)

        return self.votes(images, predicted, is_of_own_event)

    def votes(
        self,
        images: Images,
        predicted: Array | None = None,
        barred: Callable[[Array, Ids], Mask] | None = None,
    ) -> sparse.csr_array:
        """`barred` takes positions among the images and their neighbours by a fact, and marks some."""
        order = [np.empty(0, int)]
        blocks = [sparse.csr_array((0, len(self._blend.offsets)), dtype=np.float32)]
        for positions, _, evidence in self._evidence(images, predicted, barred):
            order.append(positions)
            blocks.append(self._encoded(evidence))
        return sparse.vstack(blocks, "csr")[np.argsort(np.concatenate(order))]

    @property
    def fact_mix(self) -> FactMix | None:
        return self._facts.mix if self._facts else None

    @property
    def votes_are_local(self) -> bool:
        return True

    def logits(self, votes: Array, tag_ids: Any = slice(None)) -> Array:
        return blend.evidence_of(votes) + self._blend.offsets[tag_ids]

    def neighbour_weights(self, images: Images) -> Array:
        ids, distances = images.neighbourhoods
        metric_weights = np.array(self._regression.metric_weights, np.float32)
        combined = distances @ metric_weights if ids.shape[1] else distances[:, :, 0]
        return blend.nearest_weights(np.where(ids >= 0, combined, np.inf), blend.NEIGHBOURS)

    def inputs(self, images: Images) -> dict[str, Array]:
        """Each part is what it adds to a usual image's vote, the `baseline`. It may be negative."""
        names = (*blend.INPUTS, "facts") if self._facts else blend.INPUTS
        parts = np.empty((len(names), len(images.ids), len(self._blend.offsets)))
        votes = np.empty(parts.shape[1:])
        for positions, of_pixels, evidence in self._evidence(images):
            parts[:, positions] = [*of_pixels, evidence - of_pixels.sum(axis=0)][: len(names)]
            votes[positions] = self._encoded(evidence).toarray()
        parts /= blend.EVIDENCE_SPAN
        return {**dict(zip(names, parts, strict=True)), "baseline": votes - parts.sum(axis=0)}

    def learnt(self) -> Learnt:
        names = [descriptor.name for descriptor in self.snapshot.manifest.descriptors]
        return Learnt(
            descriptor_weights=dict(zip(names, self._regression.metric_weights, strict=True)),
            ridge=self.summary.parameters["ridge"],
            name_trust=self._name_trust.tolist() if TagNames in self.snapshot else (),
        )

    def fit_curve(self, cluster: Cluster, labelled: Labelled) -> FittedCurve:
        kept = Curves(*np.where(self._facts.keeps_curve, self._facts.curves, np.nan)) if self._facts else None
        balance = self.summary.parameters["balance"]
        return blend_curves.fit_curve(cluster, self, labelled, self._name_trust, balance, kept)

    def curve(self, stored: Mapping[str, Any]) -> Curve:
        of_tags = Curves(*np.array(stored["curves"]))
        return lambda votes, _, tag_ids: of_tags.logits(blend.evidence_of(votes), tag_ids)

    def _evidence(
        self,
        images: Images,
        predicted: Array | None = None,
        barred: Callable[[Array, Ids], Mask] | None = None,
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Positions among the images, each input's part of their evidence, and the whole after the facts."""
        facts = images.facts() if self._facts else None
        for positions, inputs in self._inputs(images, predicted):
            parts = self._blend.evidence(inputs)
            evidence = parts.sum(axis=0)
            if self._facts and facts:
                references = self._facts.mix.references
                neighbours = FactNeighbours(
                    references, facts.take(positions), barred and partial(barred, positions)
                )
                is_tagged = are_tagged(self.snapshot.catalog, images.ids[positions])
                evidence = self._facts.corrected(evidence, neighbours, is_tagged)
            yield positions, parts, evidence

    def _encoded(self, evidence: Array) -> sparse.csr_array:
        return self._blend.votes(evidence, self._facts.keeps_curve if self._facts else False)

    def _pixel_evidence(self, ids: Ids) -> Array:
        evidence = np.empty((len(ids), len(self._blend.offsets)), np.float32)
        for positions, _, of_batch in self._evidence(self.images(ids)):
            evidence[positions] = of_batch
        return evidence

    def _fit_pixel_curves(self, cluster: Cluster) -> Curves:
        return Curves(*np.array(self.fit_curve(cluster, labelled_pairs(cluster, self)).curve["curves"]))

    def _inputs(self, images: Images, predicted: Array | None = None) -> Iterator[tuple[Array, Array]]:
        """Positions among the images, a few at a time, with their inputs as 3 × images × tags.

        `predicted`, as images × tags, takes the place of the stored regression.
        """
        ids, weights = images.neighbourhoods.ids, self.neighbour_weights(images)
        positions, labels = self.snapshot.catalog.labels_of(ids[weights > 0])
        voters, n_tags = (weights[weights > 0], (np.nonzero(weights)[0], positions)), labels.shape[1]
        by_neighbours = sparse.csr_array(voters, (len(ids), labels.shape[0]), np.float32) @ labels
        names = tag_names.open_names(self.snapshot[TagNames]) if TagNames in self.snapshot else None
        for batch in in_batches(np.arange(len(ids)), IMAGES_A_PASS):
            read, fits = images.reading(batch), self._fits_for(images.ids[batch])
            if names:
                seen = tag_names.seen(self.snapshot, read)
                nearest = names.nearest(seen)
            if self._has_regression and predicted is None:
                features = self._regression.landmarks.features(read, len(batch))
            for fit in np.unique(fits).tolist():
                for chosen in dense.batches(np.flatnonzero(fits == fit), n_tags):
                    inputs = np.zeros((len(blend.INPUTS), len(chosen), n_tags), np.float32)
                    by_name, by_vote, by_regression = inputs
                    if names:
                        by_name[:] = names.scores(seen.vectors[chosen], nearest[chosen])
                    by_vote[:] = by_neighbours[batch[chosen]].toarray()
                    if predicted is not None:
                        by_regression[:] = predicted[batch[chosen]]
                    elif self._has_regression:
                        digest = self.summary.parameters["coefficients"]
                        coefficients = regression.open_coefficients(self._stored, fit, digest)
                        by_regression[:] = (
                            features[chosen].astype(np.float32) @ coefficients + self._fold_gaps[fit]
                        )
                        if names and (gain := self.summary.parameters["name_gain"]):
                            by_regression += gain * self._name_trust * names.matches(seen.vectors[chosen])
                    yield batch[chosen], inputs

    def _fits_for(self, ids: Array) -> Array:
        """An image that was learnt from takes the regression that was fitted without its fold."""
        if not self._has_regression:
            return np.full(len(ids), regression.ALL_FOLDS)
        return regression.fits_for(self._stored, self.summary.parameters["coefficients"], ids)

    def _summarised(self, judging: Array, sampled: Ids, ids: Ids) -> tuple[blend.Sums, balance.Trial]:
        chosen = self.snapshot.catalog.at(ids)
        is_sampled, is_tagged = np.isin(ids, sampled), chosen.training
        sums, trials = [], []
        for batch, inputs in self._inputs(self.images(ids)):
            labels, tagged = chosen.truth[batch].toarray(), is_tagged[batch]
            sums.append(blend.Sums.of(inputs, is_sampled[batch], tagged, labels))
            trials.append(balance.Trial(inputs[:, :, judging][:, tagged], labels[tagged][:, judging] > 0))
        return reduce(operator.add, sums), balance.Trial.joined(trials)

    @property
    def _regression(self) -> Regression:
        return Regression(self.snapshot, tuple(self.summary.parameters["shares"]))

    @property
    def _has_regression(self) -> bool:
        return self.summary.parameters["ridge"] is not None

    @cached_property
    def _facts(self) -> blend_facts.BlendFacts | None:
        return blend_facts.open_facts(self.snapshot, self.summary.digest) if self.follows_facts else None

    @cached_property
    def _stored(self) -> BlendModel:
        return BlendModel.of(self.snapshot)

    @cached_property
    def _fold_gaps(self) -> Array:
        if self.summary.parameters["has_fold_gaps"]:
            return self._stored.fold_gaps.whole()
        return np.zeros(regression.ALL_FOLDS + 1, np.float32)

    @cached_property
    def _name_trust(self) -> Array:
        return self._stored.name_trust.whole()

    @cached_property
    def _blend(self) -> blend.Blend:
        return blend.Blend(
            self._stored.means.whole(), self._stored.weights.whole(), self._stored.offsets.whole()
        )


def _learn_metric_weights(fitting: Fitting) -> list[float]:
    """Weigh the descriptors, between equal weights and those that the paper's training finds.

    The learnt weights count for more as the tagged images grow. Among embeddings they count at most half,
    as one embedding is about as good as another.
    """
    snapshot = fitting.snapshot
    n_descriptors, n_tagged = len(snapshot.manifest.descriptors), snapshot.catalog.n_training
    equal, confidence = np.full(n_descriptors, 1 / n_descriptors), n_tagged / (n_tagged + _METRIC_IMAGES)
    if are_embeddings(snapshot.manifest.descriptors):
        confidence = confidence / 2 if n_tagged >= _METRIC_IMAGES and not is_partial(snapshot) else 0
    if n_descriptors == 1 or n_tagged < 2 or not confidence:
        return equal.tolist()
    learnt = ridge.normalised_metric_weights(fit_metric(replace(fitting, last=None)).theta)
    return (confidence * learnt + (1 - confidence) * equal).tolist()


def _name_trust(cluster: Cluster, snapshot: Snapshot) -> Array:
    """How much better each name fits its tag's examples than other images, by some of those examples."""
    catalog = snapshot.catalog
    if TagNames not in snapshot:
        return np.zeros(len(catalog.vocabulary))
    ids = np.unique(catalog.sample_of_examples(_EXAMPLES_A_NAME)["id"])
    sums = cluster.map("train-names-trust", partial(_lifts, snapshot), in_batches(ids, IMAGES_A_PASS))
    lifts, counts = sum(sums, np.zeros((2, len(catalog.vocabulary))))
    return blend.name_trust(lifts, counts, catalog.totals.n_example_images)


def _lifts(snapshot: Snapshot, ids: Ids) -> Array:
    """2 × tags: the sum of each name's scores on its examples among some images, and their number."""
    examples = snapshot.catalog.at(ids).examples
    return np.stack(
        [examples.multiply(tag_names.name_scores(snapshot, ids)).sum(axis=0), examples.sum(axis=0)]
    )
