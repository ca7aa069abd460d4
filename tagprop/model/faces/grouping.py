"""Grouping faces that nobody has named, so that the owner can name many at once."""

import numpy as np

from tagprop.compiled import Array, Ids

MIN_GROUP = 3
_MIN_MEAN_Z_SCORE = 3.5  # Between the faces of two groups that are joined.
_MAX_Z_SCORE, _NEVER, _TINY = 10, -1e4, 1e-4


def group_faces(points: Array, ids: Ids) -> list[Array]:
    """Give the positions of each group's faces, with the largest group and the most typical face first.

    `points` is whitenings × faces × length. Two faces of one image are never one person's.
    """
    from scipy.cluster.hierarchy import fcluster, linkage  # Slow to load, and seldom needed.
    from scipy.spatial.distance import squareform

    if len(ids) < MIN_GROUP:
        return []
    z_scores = np.full((len(ids), len(ids)), _NEVER, np.float32)
    for of_whitening in points:
        products = of_whitening @ of_whitening.T
        low, median = np.quantile(products, [0.16, 0.5], axis=1, keepdims=True).astype(np.float32)
        by_row = (products - median) / np.maximum(median - low, _TINY)
        np.maximum(z_scores, np.minimum(by_row, by_row.T), out=z_scores)
    distances = _MAX_Z_SCORE - np.where(ids[:, None] == ids, _NEVER, z_scores.clip(max=_MAX_Z_SCORE))
    tree = linkage(squareform(distances, checks=False), "average")
    labels = fcluster(tree, _MAX_Z_SCORE - _MIN_MEAN_Z_SCORE, "distance")
    groups = [np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) >= MIN_GROUP)]
    groups.sort(key=lambda group: (-len(group), group[0]))
    return [group[np.argsort(distances[np.ix_(group, group)].sum(axis=1), kind="stable")] for group in groups]
