"""TagProp as a scikit-learn estimator, in memory, on the same per-block functions as the cluster."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from tagprop.compiled import Array, Ids
from tagprop.evaluation.measures import best_tags
from tagprop.model import training
from tagprop.model.blocks import Block, LocalBlocks, Neighbourhoods
from tagprop.model.likelihood import Costs
from tagprop.model.variants import PAPER_HEAD, VARIANTS
from tagprop.neighbours.in_memory import MatrixIndex, VectorIndex, checked_neighbourhoods

_BLOCK_ROWS = 1024


class TagProp(ClassifierMixin, BaseEstimator):
    """Nearest-neighbour tagging with a learnt metric (Guillaumin, Mensink, Verbeek and Schmid, ICCV 2009).

    Parameters
    ----------
    variant : "sigma-ml", "ml", "sigma-sd", "sd", "sigma-rk", "rk" or "jec"
    n_neighbors : int
        K. With fewer training samples, all of them are used.
    metric : str, callable, or list of (columns, distance)
        A distance is "l1", "l2", "chi2", "cosine", or a function from two matrices to the distances between
        their rows. A list gives groups of columns, each a slice or a list of indices with its own distance,
        for the "ml" variants to weigh. With "precomputed", X is either the distances to the training samples
        (n_samples × n_training, with an optional last axis of base distances) or `Neighbourhoods`.
    n_tags : int or None
        `predict` gives each sample this many tags. With None it gives the tags that score above 0.5.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The classes of a one-dimensional y, or the column numbers of a tag matrix.
    weights_ : array of shape (n_distances,), (1,) or (n_neighbors,)
        The weight of each normalised base distance ("ml"), of their mean ("sd"), or of each rank ("rk").
    alpha_, beta_ : arrays of shape (n_classes,)
        The slope and the intercept of each tag's sigmoid. Empty for the variants without sigmoids.
    log_likelihood_ : float
    converged_ : bool

    Examples
    --------
    >>> import numpy as np
    >>> from tagprop import TagProp
    >>> X = np.random.default_rng(0).normal(size=(300, 4))
    >>> Y = X[:, :2] > 0  # The last two columns say nothing about the tags.
    >>> model = TagProp(n_neighbors=50, metric=[(slice(0, 2), "l2"), (slice(2, 4), "l1")]).fit(X, Y)
    >>> model.predict([[1.0, -1.0, 0.0, 0.0]])
    array([[ True, False]])
    >>> bool(model.weights_[0] > 5 * model.weights_[1])
    True
    """

    def __init__(
        self, variant: str = "sigma-ml", n_neighbors: int = 200, metric: Any = "l2", n_tags: int | None = None
    ) -> None:
        self.variant = variant
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.n_tags = n_tags

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from X, samples × features. y is 0/1 as samples × tags, dense or sparse, or a class each."""
        variant = VARIANTS[self.variant]
        if variant.head != PAPER_HEAD:
            raise ValueError(
                f"The estimator has the paper's variants. {variant.name} needs a store: see tagprop.run."
            )
        counts = {"n_neighbors": self.n_neighbors, "n_tags": 1 if self.n_tags is None else self.n_tags}
        for name, value in counts.items():
            if not isinstance(value, Integral) or value < 1:
                raise ValueError(f"{name} must be a positive integer, and is {value!r}.")
        if y is None:
            raise ValueError("TagProp requires y to be passed, but the target y is None.")
        X = self._checked_input(X, reset=True)
        self._labels = self._encode_labels(y)
        n_samples = self._labels.shape[0]
        if _count_samples(X) != n_samples:
            raise ValueError(f"X has {_count_samples(X)} samples, and y has {n_samples}.")

        self._selection = variant.selection
        self._index: MatrixIndex | VectorIndex | None = None
        if isinstance(X, Neighbourhoods):
            self._n_neighbours = min(self.n_neighbors, X.ids.shape[1])
        else:
            self._n_neighbours = min(self.n_neighbors, n_samples)
            self._index = MatrixIndex(X) if self._is_precomputed() else VectorIndex(X, self.metric)
        blocks = [
            Block.build(self._neighbours(X, rows, training=True), self._labels, self._labels[rows])
            for rows in _row_blocks(n_samples)
        ]
        self._n_distances = blocks[0].distances.shape[1]

        start = training.untrained(variant, len(self.classes_), self._n_neighbours, self._n_distances)
        self._model = model = training.train(LocalBlocks(blocks), start, Costs.of(self._labels))
        self.weights_ = softmax(model.theta) if variant.weighting == "rank" else model.theta
        self.alpha_, self.beta_, self.converged_ = model.alpha, model.beta, model.converged
        self.log_likelihood_ = model.curve[-1] if model.curve else np.nan
        return self

    def decision_function(self, X: Any) -> Array:
        """Return logits to rank by, samples × tags. Two classes give one log-odds for each sample."""
        logits = self._logits(X)
        if not self._is_multilabel and len(self.classes_) == 2:
            return log_expit(logits[:, 1]) - log_expit(logits[:, 0])
        return logits

    def predict_proba(self, X: Any) -> Array:
        """Return the paper's scores, samples × tags. They are class-balanced, so rare tags score above
        their frequency. For a one-dimensional y each row is scaled to sum to 1."""
        logits = self._logits(X)
        return expit(logits) if self._is_multilabel else softmax(log_expit(logits), axis=1)

    def predict(self, X: Any) -> Array:
        """Return a 0/1 matrix of samples × tags, or a class for each sample if y was one-dimensional."""
        logits = self._logits(X)
        if not self._is_multilabel:
            return self.classes_[logits.argmax(axis=1)]
        given = logits > 0
        if self.n_tags is not None:
            given[:] = False
            np.put_along_axis(given, best_tags(logits, self.n_tags), True, axis=1)
        return given.astype(self._label_type)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._is_precomputed()
        tags.input_tags.sparse = not self._is_precomputed()
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a pickle. Release 0.1.0 called `_n_neighbours` `_count`."""
        renamed = {"_n_neighbours" if name == "_count" else name: value for name, value in state.items()}
        super().__setstate__(renamed)

    def _is_precomputed(self) -> bool:
        return isinstance(self.metric, str) and self.metric == "precomputed"

    def _checked_input(self, X: Any, reset: bool) -> Any:
        if not reset and isinstance(X, Neighbourhoods) != (self._index is None):
            raise ValueError("Give Neighbourhoods for both fitting and predicting, or for neither.")
        if isinstance(X, Neighbourhoods):
            ids, distances = np.asarray(X.ids), np.atleast_3d(np.asarray(X.distances))
            if not self._is_precomputed():
                raise ValueError("Neighbourhoods need metric='precomputed'.")
            if distances.ndim != 3 or ids.shape != distances.shape[:2] or not ids.size:
                raise ValueError(
                    f"Neighbours of shape {ids.shape} do not fit distances of shape {distances.shape}."
                )
            return Neighbourhoods(ids, distances)
        as_distances = {"allow_nd": True, "ensure_non_negative": True}
        options = as_distances if self._is_precomputed() else {"accept_sparse": "csr"}
        return validate_data(self, X, reset=reset, dtype=np.float32, **options)

    def _encode_labels(self, y: Any) -> sparse.csr_array:
        """Turn y into a sparse matrix of samples × tags, and remember its form for `predict`."""
        y = check_array(y, accept_sparse="csr", ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self._is_multilabel = sparse.issparse(y) or type_of_target(y) == "multilabel-indicator"
        if self._is_multilabel:
            self.classes_, self._label_type = np.arange(y.shape[1]), y.dtype
            if not np.isin(y.data if sparse.issparse(y) else y, (-1, 0, 1)).all():
                raise ValueError("A tag matrix must hold 1 for a present tag, and 0 or −1 for an absent one.")
            return sparse.csr_array(y > 0)
        self.classes_, tag_ids = np.unique(column_or_1d(y, warn=True), return_inverse=True)
        return sparse.csr_array((np.ones(len(tag_ids), bool), (np.arange(len(tag_ids)), tag_ids)))

    def _neighbours(self, X: Any, rows: Ids, training: bool) -> Neighbourhoods:
        """Find the neighbours of some rows of X. In training, no sample may be its own neighbour."""
        query_ids = rows if training else np.full(len(rows), -1)
        if self._index is None:
            ids, distances = X.ids[rows, : self._n_neighbours], X.distances[rows, : self._n_neighbours]
            return Neighbourhoods(*checked_neighbourhoods(ids, distances, query_ids, self._labels.shape[0]))
        ids, distances = self._index.neighbours(X[rows], query_ids, self._selection, self._n_neighbours)
        return Neighbourhoods(ids, distances)

    def _logits(self, X: Any) -> Array:
        check_is_fitted(self)
        X = self._checked_input(X, reset=False)
        logits = []
        for rows in _row_blocks(_count_samples(X)):
            neighbourhoods = self._neighbours(X, rows, training=False)
            n_distances = neighbourhoods.distances.shape[2]
            if n_distances != self._n_distances:
                raise ValueError(f"X has {n_distances} base distances, and the model {self._n_distances}.")
            logits.append(self._model.all_logits(self._model.votes(neighbourhoods, self._labels)))
        return np.concatenate(logits)


def _count_samples(X: Any) -> int:
    return (X.ids if isinstance(X, Neighbourhoods) else X).shape[0]


def _row_blocks(n_samples: int) -> list[Ids]:
    return np.split(np.arange(n_samples), range(_BLOCK_ROWS, n_samples, _BLOCK_ROWS))
