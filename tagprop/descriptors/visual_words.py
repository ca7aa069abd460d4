"""Histograms of visual words: SIFT and hue patches, on the grid and at interest points."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tagprop.compiled import Array, Ids, Vectors
from tagprop.descriptors import patches, points
from tagprop.descriptors.colour import BANDS

CODEBOOK_SIZES = {"dense-sift": 1000, "harris-sift": 1000, "dense-hue": 100, "harris-hue": 100}
_BANDS = {"": 1, "-bands": BANDS}  # By the suffix of a descriptor's name.
LENGTHS = {kind + suffix: n * size for kind, size in CODEBOOK_SIZES.items() for suffix, n in _BANDS.items()}
KMEANS_ROUNDS = 10
SAMPLE_IMAGES, SAMPLE_PATCHES = 750, 75_000  # What codebooks are fitted on, at most.


class Patches(NamedTuple):
    vectors: Vectors  # Patches × length.
    bands: Array  # The horizontal band, from 0 to 2, in which each patch lies.


def local_descriptors(rgb: Array) -> dict[str, Patches]:
    """Describe an image's patches, for each kind of patch in CODEBOOK_SIZES."""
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
    """Count an image's visual words into each of the histograms that LENGTHS names."""
    histograms = {}
    for kind, found in local_descriptors(rgb).items():
        size = CODEBOOK_SIZES[kind]
        cells = found.bands * size + nearest_words(found.vectors, codebooks[kind])
        banded = np.bincount(cells, minlength=BANDS * size)
        histograms[kind], histograms[f"{kind}-bands"] = banded.reshape(BANDS, size).sum(axis=0), banded
    return histograms


def nearest_words(vectors: Vectors, codebook: Vectors) -> Ids:
    """Assign each patch to the nearest row of a codebook, which is words × length."""
    half_norms = 0.5 * np.einsum("wd,wd->w", codebook, codebook)
    visual_words = np.empty(len(vectors), np.int64)
    step = 2**17 // len(codebook)  # Keeps the products in the CPU's cache.
    for first in range(0, len(vectors), step):
        closeness = vectors[first : first + step] @ codebook.T
        closeness -= half_norms
        visual_words[first : first + step] = closeness.argmax(axis=1)
    return visual_words


def sample_patches(rgb: Array, n_patches: int, seed: int) -> dict[str, Array]:
    """Draw up to `n_patches` of an image's patches of each kind, to learn codebooks from."""
    random = np.random.default_rng(seed)
    return {
        kind: found.vectors[random.permutation(len(found.vectors))[:n_patches]]
        for kind, found in local_descriptors(rgb).items()
    }


def fit_codebook(sample: Vectors, size: int) -> Vectors:
    """Cluster patches into `size` words by k-means, or into fewer if the sample has fewer distinct ones."""
    if not len(sample):
        return np.zeros((1, sample.shape[1]), np.float32)
    from scipy import sparse

    # Drawings repeat one flat patch thousands of times, and equal words would be wasted.
    fingerprints = sample @ np.random.default_rng(0).random(sample.shape[1])
    distinct = np.unique(fingerprints.astype(np.float32), return_index=True)[1]
    codebook = sample[np.random.default_rng(0).permutation(np.sort(distinct))[:size]]
    for _ in range(KMEANS_ROUNDS):
        visual_words = nearest_words(sample, codebook)
        ones, patch_ids = np.ones(len(sample), np.float32), np.arange(len(sample))
        membership = sparse.csr_array((ones, (visual_words, patch_ids)), (len(codebook), len(sample)))
        members = membership.sum(axis=1)[:, None]
        np.divide(membership @ sample, members, out=codebook, where=members > 0)
    return codebook
