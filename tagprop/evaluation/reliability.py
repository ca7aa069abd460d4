"""Whether tags are right as often as their probabilities say."""

from typing import Any

import numpy as np

from tagprop.compiled import Array

BINS = 10


def counts(probabilities: Array, truth: Array) -> Array:
    """For each tenth of probability: the tags in it, those that are right, the sum of their probabilities,
    and the images whose best tag is in it. These add up over blocks."""
    bins = np.minimum(probabilities * BINS, BINS - 1).astype(np.intp)
    by_tag = [
        np.bincount(bins.ravel(), weights, BINS) for weights in (None, truth.ravel(), probabilities.ravel())
    ]
    return np.stack([*by_tag, np.bincount(bins.max(axis=1), minlength=BINS)])


def summarise(totals: Array) -> dict[str, Any]:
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
