"""What a tag's examples show of it among their regions, by multiple-instance learning.

Each example picks one of its regions: the one in the owner's box, or else the one that is most like the tag's
name and like the other examples. The whitened mean of those is a linear discriminant for the tag.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from tagprop.compiled import Array, Vectors
from tagprop.model.boxes import overlap
from tagprop.model.regions import Regions

SAMPLE_PICTURES = 512  # Their regions show what is usual.
_RIDGE = 3  # In mean variances.
_ROUNDS = 2
_MIN_OVERLAP = 0.05
_BOX_WEIGHT = 3  # An example with a box counts as so many without.
_TINY = 1e-6


class RegionSpace(NamedTuple):
    """The usual regions of a collection."""

    sample: Regions
    mean: Array
    precision: Array  # The inverse of the regularised covariance.

    @classmethod
    def of(cls, regions: Regions) -> "RegionSpace":
        sample = regions.take(np.arange(0, regions.n_pictures, -(-regions.n_pictures // SAMPLE_PICTURES)))
        mean, scatter = 0, 0
        for vectors, _ in sample.in_passes():
            mean, scatter = mean + vectors.sum(axis=0), scatter + vectors.T @ vectors
        mean = np.divide(mean, len(sample.records), dtype=np.float32)
        covariance = scatter / len(sample.records) - np.outer(mean, mean)
        ridge = (_RIDGE * np.trace(covariance) / len(mean) + _TINY) * np.eye(len(mean))
        return cls(sample, mean, linalg.inv(covariance + ridge).astype(np.float32))

    def picks(self, examples: Regions, boxes: Array, name: Array, name_trust: float) -> Vectors:
        """Examples × length: each one's weighted part of the tag's direction, which is their sum.

        `boxes` is examples × 4, and `name` is the rotated direction of the tag's name.
        """
        vectors, counts = examples.vectors() - self.mean, np.diff(examples.starts)
        owners, starts = np.repeat(np.arange(len(counts)), counts), examples.starts[:-1]
        overlaps = overlap(examples.boxes, boxes[owners])
        is_boxed = np.maximum.reduceat(overlaps, starts) > _MIN_OVERLAP
        weights = np.where(is_boxed, _BOX_WEIGHT, 1).astype(np.float32)

        def best_of_each(scores: Array) -> Vectors:
            return vectors[np.lexsort((-np.where(is_boxed[owners], overlaps, scores), owners))[starts]]

        means = np.add.reduceat(vectors, starts) / counts[:, None].astype(np.float32)
        picked, by_name = np.where(is_boxed[:, None], best_of_each(overlaps), means), vectors @ name
        for _ in range(_ROUNDS):
            by_examples = vectors @ (self.precision @ (weights @ picked))
            picked = best_of_each(name_trust * z_scores(by_name) + (1 - name_trust) * z_scores(by_examples))
        return weights[:, None] * picked

    def standardised(self, sums: Array) -> tuple[Array, Array]:
        """From length × tags sums of picks to directions and offsets, by which best regions give z-scores."""
        directions = self.precision @ sums
        usual = self.sample.best(directions)
        scales = (usual.std(axis=0) > _TINY) / np.maximum(usual.std(axis=0), _TINY)
        return directions * scales, -usual.mean(axis=0) * scales


def z_scores(values: Array) -> Array:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + _TINY)
