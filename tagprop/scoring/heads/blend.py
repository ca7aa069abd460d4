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
from tagprop.model.blending import blend, blend_cost, ridge
from tagprop.model.probability.curves import Curves
from tagprop.model.regions import rotated
from tagprop.scoring import tag_names
from tagprop.scoring.calibration.events import events_of
from tagprop.scoring.calibration.fitting import labelled_pairs
from tagprop.scoring.completeness import is_partial
from tagprop.scoring.faces.known import faces_of, open_people
from tagprop.scoring.facts.mix import FactMix
from tagprop.scoring.facts.references import FactNeighbours, are_tagged
from tagprop.scoring.folds import FOLDS
from tagprop.scoring.head import Curve, FittedCurve, Fitting, Head, Images, Labelled, Learnt
from tagprop.scoring.heads import balance, blend_curves, blend_faces, blend_facts, blend_regions, regression
from tagprop.scoring.heads.blend_inputs import BlendInputs
from tagprop.scoring.heads.regression import IMAGES_A_PASS, BlendModel
from tagprop.scoring.heads.vote import fit_metric
from tagprop.scoring.locating import Where, best_region
from tagprop.scoring.pictures import Pictures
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
            *filter(None, [snapshot.manifest.boxes, snapshot.manifest.people]),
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
        region_weights = blend_regions.fit_regions(fitting, parameters["coefficients"], trust)
        parameters["has_regions"] = region_weights is not None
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
            region_weights,
        )
        usual = blend.default_balance(catalog.n_training)
        parameters["balance"] = balance.choose_balance(blend_at, balance.Trial.joined(trials), judging, usual)
        fitted = blend_at(parameters["balance"])
        for array, values in zip((stored.means, stored.weights, stored.offsets), fitted, strict=True):
            array.write_whole(fitting.output, values)
        if head._inputs.has_regression:
            measure = partial(head._inputs.regression.fold_gaps, parameters["coefficients"])
            [gaps] = cluster.map("train-fold-gaps", measure, [catalog.sample_of(sampled, IMAGES_A_PASS)])
            stored.fold_gaps.write_whole(fitting.output, gaps)
            parameters = parameters | {"has_fold_gaps": True}
        head = cls(snapshot, fitting.unsealed(parameters))
        fit_curves = partial(head._fit_pixel_curves, cluster)
        facts = blend_facts.fit_facts(fitting, head._pixel_evidence, fit_curves)
        return parameters | {"facts": facts, "people": blend_faces.person_ids(snapshot)}

    def still_serves(self, later: Snapshot) -> bool:
        has_its_names = all(
            getattr(later.manifest, name) == getattr(self.snapshot.manifest, name)
            for name in ("tag_names", "people")
        )
        landmarks = self._inputs.stored.landmarks.whole() if self._inputs.has_regression else np.empty(0)
        has_its_setting = later.manifest.settings["facts"] == self.snapshot.manifest.settings["facts"]
        return has_its_names and has_its_setting and bool(later.catalog.has(landmarks).all())

    def event_sample(self) -> Ids:
        """The regression's landmarks, among which it can be solved without each event at little cost."""
        catalog = self.snapshot.catalog
        ids = self._inputs.stored.landmarks.whole() if self._inputs.has_regression else np.empty(0, np.int32)
        return ids[catalog.has(ids, "training")]

    def votes_without_own_event(self, images: Images, events: Array) -> sparse.csr_array:
        parameters = self.summary.parameters
        gains = parameters["name_gain"] * self._inputs.name_trust
        predicted = self._inputs.regression.without_own_event(parameters["ridge"], gains, images.ids, events)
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
        metric_weights = np.array(self._inputs.regression.metric_weights, np.float32)
        combined = distances @ metric_weights if ids.shape[1] else distances[:, :, 0]
        return blend.nearest_weights(np.where(ids >= 0, combined, np.inf), blend.NEIGHBOURS)

    def inputs(self, images: Images) -> dict[str, Array]:
        """Each part is what it adds to a usual image's vote, the `baseline`. It may be negative."""
        names = [*self._inputs.names, *["facts"] * bool(self._facts), *["faces"] * bool(self.person_ids)]
        parts = np.zeros((len(names), len(images.ids), len(self._blend.offsets)))
        votes = np.empty(parts.shape[1:])
        for positions, of_pixels, evidence in self._evidence(images):
            parts[: len(of_pixels), positions] = of_pixels
            if self._facts:
                parts[len(of_pixels), positions] = evidence - of_pixels.sum(axis=0)
            if self.person_ids:
                pairs = positions[:, None], self.person_ids
                parts[:, *pairs] = 0
                parts[-1, *pairs] = evidence[:, self.person_ids]
            votes[positions] = self._encoded(evidence).toarray()
        parts /= blend.EVIDENCE_SPAN
        return {**dict(zip(names, parts, strict=True)), "baseline": votes - parts.sum(axis=0)}

    def where(self, pictures: Pictures, image_id: int, tag_id: int) -> Where:
        ids, weights = np.array([image_id], np.int32), self._blend.weights[:, tag_id]
        if tag_id in self.person_ids:
            people = open_people(self.snapshot)
            return (
                people.where(faces_of(self.snapshot.manifest, pictures.items, ids), tag_id)
                if people
                else Where()
            )
        if not (pictures.regions and TagNames in self.snapshot):
            return Where()
        picture = 0
        if pictures.counts[0] > 1:
            [(_, inputs)] = self._inputs.of_pictures(pictures, ids)
            picture = int((weights @ inputs[:, :, tag_id]).argmax())
        # The regression starts from the name, so a name counts for more than its own weight says.
        name = rotated(tag_names.open_names(self.snapshot).directions[:, tag_id])
        directions = [(max(weights[0], self._inputs.name_trust[tag_id]), name)]
        if blend.REGION_INPUT in self._inputs.names:
            directions.append((2 * weights[3], self._inputs.region_direction(image_id, tag_id)))
        return best_region(pictures, picture, directions)

    def learnt(self) -> Learnt:
        names = [descriptor.name for descriptor in self.snapshot.manifest.descriptors]
        return Learnt(
            descriptor_weights=dict(zip(names, self._inputs.regression.metric_weights, strict=True)),
            ridge=self.summary.parameters["ridge"],
            name_trust=self._inputs.name_trust.tolist() if TagNames in self.snapshot else (),
        )

    def fit_curve(self, cluster: Cluster, labelled: Labelled) -> FittedCurve:
        kept = Curves(*np.where(self._facts.keeps_curve, self._facts.curves, np.nan)) if self._facts else None
        kept = blend_faces.with_face_curves(kept, self.person_ids, len(self._blend.offsets))
        balance = self.summary.parameters["balance"]
        return blend_curves.fit_curve(cluster, self, labelled, self._inputs.name_trust, balance, kept)

    def curve(self, stored: Mapping[str, Any]) -> Curve:
        of_tags = Curves(*np.array(stored["curves"]))
        return lambda votes, _, tag_ids: of_tags.logits(blend.evidence_of(votes), tag_ids)

    def _evidence(
        self,
        images: Images,
        predicted: Array | None = None,
        barred: Callable[[Array, Ids], Mask] | None = None,
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Positions among the images, each input's part of their evidence, and all of it in the end."""
        facts = images.facts() if self._facts else None
        by_faces = blend_faces.logits(self.snapshot, images, self.person_ids)
        for positions, inputs in self._inputs.of_images(images, self.neighbour_weights(images), predicted):
            parts = self._blend.evidence(inputs)
            evidence = parts.sum(axis=0)
            if self._facts and facts:
                references = self._facts.mix.references
                neighbours = FactNeighbours(
                    references, facts.take(positions), barred and partial(barred, positions)
                )
                is_tagged = are_tagged(self.snapshot.catalog, images.ids[positions])
                evidence = self._facts.corrected(evidence, neighbours, is_tagged)
            if self.person_ids:
                evidence[:, self.person_ids] = blend_faces.evidence(
                    by_faces[positions], parts.sum(axis=0)[:, self.person_ids]
                )
            yield positions, parts, evidence

    def _encoded(self, evidence: Array) -> sparse.csr_array:
        is_person = np.isin(np.arange(evidence.shape[1]), self.person_ids)
        return self._blend.votes(evidence, is_person | (self._facts.keeps_curve if self._facts else False))

    def _pixel_evidence(self, ids: Ids) -> Array:
        evidence = np.empty((len(ids), len(self._blend.offsets)), np.float32)
        for positions, _, of_batch in self._evidence(self.images(ids)):
            evidence[positions] = of_batch
        return evidence

    def _fit_pixel_curves(self, cluster: Cluster) -> Curves:
        return Curves(*np.array(self.fit_curve(cluster, labelled_pairs(cluster, self)).curve["curves"]))

    def _summarised(self, judging: Array, sampled: Ids, ids: Ids) -> tuple[blend.Sums, balance.Trial]:
        chosen = self.snapshot.catalog.at(ids)
        is_sampled, is_tagged = np.isin(ids, sampled), chosen.training
        sums, trials = [], []
        images = self.images(ids)
        for batch, inputs in self._inputs.of_images(images, self.neighbour_weights(images)):
            labels, tagged = chosen.truth[batch].toarray(), is_tagged[batch]
            sums.append(blend.Sums.of(inputs, is_sampled[batch], tagged, labels))
            trials.append(balance.Trial(inputs[:, :, judging][:, tagged], labels[tagged][:, judging] > 0))
        return reduce(operator.add, sums), balance.Trial.joined(trials)

    @cached_property
    def _inputs(self) -> BlendInputs:
        return BlendInputs(self.snapshot, self.summary.parameters)

    @cached_property
    def _facts(self) -> blend_facts.BlendFacts | None:
        return blend_facts.open_facts(self.snapshot, self.summary.digest) if self.follows_facts else None

    @cached_property
    def _blend(self) -> blend.Blend:
        stored = self._inputs.stored
        return blend.Blend(stored.means.whole(), stored.weights.whole(), stored.offsets.whole())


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
