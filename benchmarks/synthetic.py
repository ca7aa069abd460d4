"""Large synthetic collections, with the clustering, sparsity and long-tailed tags of real ones.

Each image is a point of its own in a latent space, in one of many overlapping clusters of very different
sizes. Descriptors and tags are noisy views of that point, so no image is a near-copy of another.
"""

from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np

LATENT = 64
THEMES, CLUSTERS = 40, 4000
TAGGED_SHARE, TEST_SHARE = 0.5, 0.02
_SPECTRUM = (np.arange(1, LATENT + 1) ** -0.4 / np.linalg.norm(np.arange(1, LATENT + 1) ** -0.4)).astype("f4")

# The share of each histogram's bins that a Corel image fills.
FILLED = {
    "rgb": 0.06, "rgb-bands": 0.05, "lab": 0.02, "lab-bands": 0.02, "hsv": 0.17, "hsv-bands": 0.13,
    "dense-sift": 0.45, "dense-sift-bands": 0.21, "harris-sift": 0.22, "harris-sift-bands": 0.08,
    "dense-hue": 0.43, "dense-hue-bands": 0.26, "harris-hue": 0.36, "harris-hue-bands": 0.2,
}  # fmt: skip


@cache
def _fixed(seed: int, *shape: int) -> Any:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def _noise(random: Any, rows: int, length: int) -> Any:
    """Stretches of one long table, which is far quicker than drawing every number."""
    table = np.lib.stride_tricks.sliding_window_view(_fixed(0, 2**22), length)
    return table[random.integers(len(table), size=rows)]


def latents(random: Any, n_images: int) -> Any:
    """Of length about 1. Themes, clusters and the images themselves each give a third of the variance."""
    sizes = 1 / np.arange(10, CLUSTERS + 10)
    clusters = random.choice(CLUSTERS, n_images, p=sizes / sizes.sum())
    centres = _fixed(1, THEMES, LATENT)[clusters % THEMES] + _fixed(2, CLUSTERS, LATENT)[clusters]
    return (centres + random.standard_normal((n_images, LATENT), np.float32)) * _SPECTRUM / np.float32(3**0.5)


def view(random: Any, points: Any, seed: int, length: int, filled: float | None = None) -> Any:
    """A dense vector, or with `filled` a histogram of counts."""
    seen = points + 0.4 * _SPECTRUM * random.standard_normal(points.shape, np.float32)
    values = (seen @ _fixed(10 + seed, LATENT, length) + 0.55 * _noise(random, len(points), length)) / 1.21
    if filled is None:
        return values
    # Some bins are common and others rare, as colours and visual words are.
    values = 0.8 * values + 0.6 * _fixed(100 + seed, length) - np.float32(NormalDist().inv_cdf(1 - filled))
    return np.minimum(np.exp(2 * values), 60000).astype(np.uint16)


def tags(random: Any, points: Any, n_tags: int) -> tuple[list[list[str]], Any]:
    """About 3.5 tags an image, with long-tailed frequencies, and which images are for testing."""
    draws = random.random(len(points))
    rows = np.flatnonzero(draws < TAGGED_SHARE + TEST_SHARE)
    directions = _fixed(3, LATENT, n_tags) / np.linalg.norm(
        _SPECTRUM[:, None] * _fixed(3, LATENT, n_tags), axis=0
    )
    # A fifth of the images are tagged without regard to fashion, which fills the tail of rare tags.
    fashion = np.float32(1.3) * (random.random((len(rows), 1)) > 0.2)
    scores = 3 * points[rows] @ directions - fashion * np.log(np.arange(1, n_tags + 1, dtype="f4"))
    scores += _noise(random, len(rows), n_tags)
    best = np.argpartition(-scores, 8, axis=1)[:, :8]
    best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1), axis=1)
    lists: list[list[str]] = [[] for _ in points]
    for row, tag_ids, n_given in zip(rows, best.tolist(), 1 + random.poisson(2.5, len(rows)), strict=True):
        lists[row] = [f"tag{tag_id:05}" for tag_id in tag_ids[:n_given]]
    return lists, draws < TEST_SHARE
