"""Whether tags are right as often as their probabilities say."""

from typing import Any

import numpy as np

from tagprop.compiled import Array, Mask

BINS = 10


def counts(probabilities: Array, truth: Mask) -> Array:
    """Histogram the (image, tag) pairs by probability: 4 × BINS, which add up over blocks."""
    bins = np.minimum(probabilities * BINS, BINS - 1).astype(np.intp)
    n_pairs = np.bincount(bins.ravel(), minlength=BINS)
    n_right = np.bincount(bins.ravel(), truth.ravel(), BINS)
    n_expected = np.bincount(bins.ravel(), probabilities.ravel(), BINS)
    n_images_by_best_tag = np.bincount(bins.max(axis=1), minlength=BINS)
    return np.stack([n_pairs, n_right, n_expected, n_images_by_best_tag])


def summarise(totals: Array) -> dict[str, Any]:
    """Turn summed `counts` into the reliability curve, and into what each threshold would give."""
    tags, right, expected, _ = totals
    given, given_right, _, images = np.cumsum(totals[:, ::-1], axis=1)[:, ::-1]
    return {
        "images": int(images[0]),
        "curve": [
            {
                "probability": expected[tenth] / tags[tenth],
                "right": right[tenth] / tags[tenth],
                "tags": int(tags[tenth]),
            }
            for tenth in np.flatnonzero(tags)
        ],
        "thresholds": [
            {
                "min_precision": tenth / BINS,
                "tags": int(given[tenth]),
                "right": given_right[tenth] / given[tenth] if given[tenth] else None,
                "images": images[tenth] / images[0],
            }
            for tenth in range(1, BINS)
        ],
    }
