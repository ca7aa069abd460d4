"""The paper's head: a weighted vote of the nearest tagged images, with a sigmoid for each tag or without."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.model import sigmoids, training
from tagprop.model.blocks import Block, Blocks, Neighbourhoods
from tagprop.model.likelihood import Costs
from tagprop.model.parameters import Model
from tagprop.model.variants import PAPER_HEAD
from tagprop.scoring.folds import FOLDS, folds_of
from tagprop.scoring.head import Fitting, Head, Images, Learnt
from tagprop.scoring.heads.training_blocks import OnStep, optimise, training_block, with_own_labels
from tagprop.scoring.neighbour_search import neighbourhoods_of
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.cache import cached_model
from tagprop.store.catalog.catalog import Catalog, IdRange
from tagprop.store.snapshot import Snapshot

# The metric has a few parameters, which more images than this do not move. The sigmoids take every image.
METRIC_SAMPLE = 25_000


class VoteHead(Head):
    name = PAPER_HEAD

    @classmethod
    def fit(cls, fitting: Fitting) -> dict[str, Any]:
        model = fit_metric(fitting)
        if fitting.variant.sigmoids and fitting.snapshot.catalog.n_training > METRIC_SAMPLE:
            model = cls.refit_sigmoids(fitting, model)
        return model.to_json()

    @classmethod
    def refit_sigmoids(cls, fitting: Fitting, model: Model) -> Model:
        """The model with its sigmoids fitted on every training image, of which only the votes are held."""
        head = cls(fitting.snapshot, fitting.unsealed(model.to_json()))
        fit = head._fit_sigmoids(fitting.cluster, "train-sigmoids", head._voted, [sigmoids.NO_FOLD])
        return replace(
            model, alpha=fit.alpha[0], beta=fit.beta[0], converged=model.converged and fit.converged
        )

    @cached_property
    def model(self) -> Model:
        return Model.from_json(self.summary.parameters)

    def votes(self, images: Images) -> sparse.csr_array:
        return self.model.votes(*self._with_labels(images))

    @property
    def votes_are_local(self) -> bool:
        return self.variant.weighting != "transfer"  # JEC goes by how often tags occur anywhere.

    def logits(self, votes: Array, tag_ids: Any = slice(None)) -> Array:
        return self.model.logits(votes, tag_ids)

    def fold_sigmoids(self, cluster: Cluster) -> list[list[list[float]]] | None:
        if not self.variant.sigmoids:
            return None
        fit = self._fit_sigmoids(cluster, "evaluate-folds", self._voted_in_folds, list(range(FOLDS)))
        return [fit.alpha.tolist(), fit.beta.tolist()]

    def neighbour_weights(self, images: Images) -> Array:
        return self.model.neighbour_weights(*self._with_labels(images))

    def inputs(self, images: Images) -> dict[str, Array]:
        return {"neighbours": self.votes(images).toarray()}

    def learnt(self) -> Learnt:
        theta, weighting = self.model.theta, self.variant.weighting
        names = [descriptor.name for descriptor in self.snapshot.manifest.descriptors]
        return Learnt(
            descriptor_weights=dict(zip(names, theta.tolist(), strict=True)) if weighting == "metric" else {},
            rank_weights=softmax(theta).tolist() if weighting == "rank" else [],
            distance_weight=float(theta[0]) if weighting == "combined" else None,
            curve=self.model.curve,
            converged=self.model.converged,
        )

    def voted_block(self, ids: Ids, images: Images, folds: Array | None = None) -> sigmoids.Voted:
        """Training images with their votes, laid out for fitting the sigmoids."""
        return sigmoids.voted(
            training_block(self.snapshot.catalog, ids, images.neighbourhoods), self.model, folds
        )

    def _with_labels(self, images: Images) -> tuple[Neighbourhoods, sparse.csr_array]:
        if not self.votes_are_local:
            training_ids, labels = _all_labels(self.snapshot.catalog)
            ids = images.neighbourhoods.ids
            positions = np.where(ids >= 0, np.searchsorted(training_ids, ids), -1).astype(np.int32)
            return images.neighbourhoods._replace(ids=positions), labels
        return with_own_labels(self.snapshot.catalog, images.neighbourhoods)

    def _voted(self, ids: Ids) -> sigmoids.Voted:
        return self.voted_block(ids, self.images(ids))

    def _voted_in_folds(self, ids: Ids) -> sigmoids.Voted:
        return self.voted_block(
            ids, self.images_apart(ids), folds_of(self.snapshot, self.snapshot.catalog.at(ids))
        )

    def _fit_sigmoids(
        self, cluster: Cluster, label: str, load: Callable[[Array], sigmoids.Voted], left_out: list[int]
    ) -> sigmoids.Sigmoids:
        catalog = self.snapshot.catalog
        with_decided = left_out == [sigmoids.NO_FOLD]  # Images with only a few decisions are in no fold.
        # Starting from the model's own sigmoids would let a fold's tags decide where a flat optimum is left.
        shape = len(left_out), self.model.n_tags
        costs = Costs.of_counts(catalog.n_training, catalog.training_counts)

        def fit(blocks: Blocks, _: OnStep) -> sigmoids.Sigmoids:
            return sigmoids.fit_sigmoids(blocks, np.ones(shape), np.zeros(shape), costs, np.array(left_out))

        return optimise(cluster, label, self.snapshot, load, None, fit, with_decided)


def fit_metric(fitting: Fitting) -> Model:
    """The paper's training, on a sample of the training images."""
    snapshot, cluster, catalog = fitting.snapshot, fitting.cluster, fitting.snapshot.catalog
    model = training.untrained(
        fitting.variant, len(catalog.vocabulary), fitting.n_neighbours, len(snapshot.manifest.descriptors)
    )
    if fitting.variant.weighting == "transfer":
        return model
    if fitting.last is not None:
        model = _resumed(model, catalog.vocabulary, fitting.last)
    ids = catalog.sample("training", METRIC_SAMPLE)
    load, costs = partial(_load_block, snapshot, fitting.n_neighbours), Costs.of(catalog.at(ids).truth)

    def train(blocks: Blocks, on_step: OnStep) -> Model:
        return training.train(blocks, model, costs, on_step)

    return optimise(cluster, "train", snapshot, load, ids, train)


def _resumed(fresh: Model, vocabulary: list[str], last: Snapshot) -> Model:
    old = Model.from_json(last[FittedModel].summary.parameters)
    if fresh.variant.sigmoids:
        _, tag_ids, old_ids = np.intersect1d(vocabulary, last.catalog.vocabulary, return_indices=True)
        fresh.alpha[tag_ids], fresh.beta[tag_ids] = old.alpha[old_ids], old.beta[old_ids]
    return replace(fresh, theta=old.theta)


def _load_block(snapshot: Snapshot, n_neighbours: int, ids: Ids) -> Block:
    return training_block(snapshot.catalog, ids, neighbourhoods_of(snapshot, ids, n_neighbours))


@cached_model
def _all_labels(catalog: Catalog) -> tuple[Ids, sparse.csr_array]:
    """For JEC, which counts how often tags occur together on any training image."""
    ids = catalog.ids_in(IdRange("training"))
    return ids, catalog.at(ids).truth
