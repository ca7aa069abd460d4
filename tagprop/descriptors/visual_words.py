"""Histograms of visual words: SIFT and hue patches, on the grid and at interest points."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tagprop.compiled import Array
from tagprop.descriptors import patches, points
from tagprop.descriptors.colour import BANDS

CODEBOOK_SIZES = {"dense-sift": 1000, "harris-sift": 1000, "dense-hue": 100, "harris-hue": 100}
LENGTHS = {
    name: length
    for kind, size in CODEBOOK_SIZES.items()
    for name, length in ((kind, size), (f"{kind}-bands", BANDS * size))
}
KMEANS_ROUNDS = 10
SAMPLE_IMAGES, SAMPLE_PATCHES = 750, 75_000  # What codebooks are fitted on, at most.


@dataclass(frozen=True)
class Patches:
    vectors: Array
    bands: Array


def local_descriptors(rgb: Array) -> dict[str, Patches]:
    """The patches of an image, for each name in CODEBOOK_SIZES."""
    levels = points.pyramid(rgb)
    found: dict[str, list[tuple[Array, Array]]] = {kind: [] for kind in CODEBOOK_SIZES}
    for level, interest_points in zip(levels, points.harris_laplace(levels), strict=True):
        grid = points.grid(level)
        corners = np.concatenate([grid, interest_points])
        bands = (corners[:, 0] + points.PATCH // 2) * BANDS // len(level.grey)
        for name, vectors in (("sift", patches.sift(level, corners)), ("hue", patches.hue(level, corners))):
            found[f"dense-{name}"].append((vectors[: len(grid)], bands[: len(grid)]))
            found[f"harris-{name}"].append((vectors[len(grid) :], bands[len(grid) :]))
    return {kind: Patches(*map(np.concatenate, zip(*parts, strict=True))) for kind, parts in found.items()}


def word_histograms(rgb: Array, codebooks: Mapping[str, Array]) -> dict[str, Array]:
    """Word counts for each name in LENGTHS."""
    histograms = {}
    for kind, found in local_descriptors(rgb).items():
        size = CODEBOOK_SIZES[kind]
        cells = found.bands * size + nearest_words(found.vectors, codebooks[kind])
        banded = np.bincount(cells, minlength=BANDS * size)
        histograms[kind], histograms[f"{kind}-bands"] = banded.reshape(BANDS, size).sum(axis=0), banded
    return histograms


def nearest_words(vectors: Array, codebook: Array) -> Array:
    half_norms = 0.5 * np.einsum("wd,wd->w", codebook, codebook)
    visual_words = np.empty(len(vectors), np.int64)
    step = 2**17 // len(codebook)  # Keeps the products in the CPU's cache.
    for first in range(0, len(vectors), step):
        closeness = vectors[first : first + step] @ codebook.T
        closeness -= half_norms
        visual_words[first : first + step] = closeness.argmax(axis=1)
    return visual_words


def sample_patches(rgb: Array, n_patches: int, seed: int) -> dict[str, Array]:
    """Up to `n_patches` patches of each kind, to learn codebooks from."""
    random = np.random.default_rng(seed)
    return {
        kind: found.vectors[random.permutation(len(found.vectors))[:n_patches]]
        for kind, found in local_descriptors(rgb).items()
    }


def fit_codebook(sample: Array, size: int) -> Array:
    """At most `size` words by k-means, and fewer where the sample has fewer distinct patches."""
    if not len(sample):
        return np.zeros((1, sample.shape[1]), np.float32)
    from scipy import sparse

    # Drawings repeat one flat patch thousands of times, and equal words would be wasted.
    fingerprints = sample @ np.random.default_rng(0).random(sample.shape[1])
    distinct = np.unique(fingerprints.astype(np.float32), return_index=True)[1]
    codebook = sample[np.random.default_rng(0).permutation(np.sort(distinct))[:size]]
    for _ in range(KMEANS_ROUNDS):
        visual_words = nearest_words(sample, codebook)
        membership = sparse.csr_array(
            (np.ones(len(sample), np.float32), (visual_words, np.arange(len(sample)))),
            (len(codebook), len(sample)),
        )
        members = membership.sum(axis=1)[:, None]
        np.divide(membership @ sample, members, out=codebook, where=members > 0)
    return codebook
