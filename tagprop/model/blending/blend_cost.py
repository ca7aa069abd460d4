"""Estimating the blend's running time on this machine, by timing its arithmetic on random numbers."""

import numpy as np
from scipy import sparse

from tagprop.model.blending import blend, ridge
from tagprop.model.timing import seconds_of

_IMAGES, _MAX_LANDMARKS, _MAX_TAGS = 512, 2048, 512


def seconds_per_image(n_landmarks: int, n_tags: int) -> tuple[float, float]:
    """Estimate the seconds per image to fit and to vote, without distances. Large sizes are extrapolated."""
    timed_landmarks, timed_tags = min(max(n_landmarks, 1), _MAX_LANDMARKS), min(n_tags, _MAX_TAGS)
    random = np.random.default_rng(0)
    distances = random.random((_IMAGES, timed_landmarks), np.float32)
    inputs = random.random((3, _IMAGES, timed_tags), np.float32)
    coefficients = random.random((timed_landmarks, timed_tags), np.float32)
    features = ridge.similarities(distances)
    batches = [(features, sparse.csr_array((_IMAGES, timed_tags), dtype=bool), None)] * 2
    model = blend.Blend(inputs[:, 0], inputs[:, 1], inputs[0, 0])

    landmark_ratio, tag_ratio = n_landmarks / timed_landmarks, n_tags / timed_tags
    kernel = landmark_ratio * seconds_of(lambda: ridge.similarities(distances))
    gram = landmark_ratio**2 * seconds_of(lambda: ridge.Moments.summed(batches)) / len(batches)
    product = landmark_ratio * tag_ratio * seconds_of(lambda: features.astype(np.float32) @ coefficients)
    votes = tag_ratio * seconds_of(lambda: model.votes(model.evidence(inputs).sum(axis=0)).tocsc())
    return (kernel + gram) / _IMAGES, (kernel + product + votes) / _IMAGES
