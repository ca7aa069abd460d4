"""The paper's head: a weighted vote of the nearest tagged images, with a sigmoid for each tag or without."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.model import sigmoids, training
from tagprop.model.blocks import Block, Neighbourhoods
from tagprop.model.likelihood import Costs
from tagprop.model.parameters import Model
from tagprop.model.variants import PAPER_HEAD
from tagprop.scoring.folds import FOLDS, folds_of
from tagprop.scoring.head import Fitting, Head, Images, Learnt
from tagprop.scoring.heads.training_blocks import optimise, training_block, with_own_labels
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
            head = cls(fitting.snapshot, fitting.unsealed(model.to_json()))
            fit = head._fit_sigmoids(fitting.cluster, "train-sigmoids", in_folds=False)
            converged = model.converged and fit.converged
            model = replace(model, alpha=fit.alpha[0], beta=fit.beta[0], converged=converged)
        return model.to_json()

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
        fit = self._fit_sigmoids(cluster, "evaluate-folds", in_folds=True)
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

    def _with_labels(self, images: Images) -> tuple[Neighbourhoods, sparse.csr_array]:
        if not self.votes_are_local:
            training_ids, labels = _all_labels(self.snapshot.catalog)
            ids = images.neighbourhoods.ids
            positions = np.where(ids >= 0, np.searchsorted(training_ids, ids), -1).astype(np.int32)
            return images.neighbourhoods._replace(ids=positions), labels
        return with_own_labels(self.snapshot.catalog, images.neighbourhoods)

    def _fit_sigmoids(self, cluster: Cluster, label: str, in_folds: bool) -> sigmoids.Sigmoids:
        """Fit on every training image, of which only the votes are held: once, or once without each fold."""
        catalog, left_out = self.snapshot.catalog, np.array(range(FOLDS) if in_folds else [sigmoids.NO_FOLD])
        # Starting from the model's own sigmoids would let a fold's tags decide where a flat optimum is left.
        alpha = np.ones((len(left_out), self.model.n_tags))
        costs = Costs.of_counts(catalog.n_training, catalog.training_counts)
        fit = partial(sigmoids.fit_sigmoids, alpha=alpha, beta=0 * alpha, costs=costs, left_out=left_out)
        load = partial(self._voted, in_folds)
        # Images with only a few decisions are in no fold.
        return optimise(cluster, label, self.snapshot, load, None, fit, with_decided=not in_folds)

    def _voted(self, in_folds: bool, ids: Ids) -> sigmoids.Voted:
        """Training images with their votes, laid out for fitting the sigmoids."""
        catalog, images = self.snapshot.catalog, self.images_apart(ids) if in_folds else self.images(ids)
        folds = folds_of(self.snapshot, catalog.at(ids)) if in_folds else None
        return sigmoids.voted(training_block(catalog, ids, images.neighbourhoods), self.model, folds)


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
    return optimise(cluster, "train", snapshot, load, ids, partial(training.train, start=model, costs=costs))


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
