"""What the blend's arithmetic takes on this machine, from timing it on a few random images."""

from functools import partial

import numpy as np
from scipy import sparse

from tagprop.model import blend, ridge
from tagprop.model.timing import seconds_of

_IMAGES, _MAX_LANDMARKS, _MAX_TAGS = 512, 2048, 512


def seconds_an_image(n_landmarks: int, n_tags: int) -> tuple[float, float]:
    """In fitting and in voting, without the distances. Larger sizes than are timed are scaled up."""
    random, landmarks, tags = (
        np.random.default_rng(0),
        min(max(n_landmarks, 1), _MAX_LANDMARKS),
        min(n_tags, _MAX_TAGS),
    )
    distances, inputs = (
        random.random(shape, np.float32) for shape in ((_IMAGES, landmarks), (3, _IMAGES, tags))
    )
    features, coefficients = ridge.similarities(distances), random.random((landmarks, tags), np.float32)
    batches = [(features, sparse.csr_array((_IMAGES, tags), dtype=bool), None)] * 2
    weights = blend.Blend(inputs[:, 0], inputs[:, 1], inputs[0, 0])
    more_landmarks, more_tags = n_landmarks / landmarks, n_tags / tags
    kernel = more_landmarks * seconds_of(partial(ridge.similarities, distances))
    gram = more_landmarks**2 * seconds_of(partial(ridge.Moments.summed, batches)) / len(batches)
    product = more_landmarks * more_tags * seconds_of(lambda: features.astype(np.float32) @ coefficients)
    votes = more_tags * seconds_of(lambda: weights.votes(inputs).tocsc())
    return (kernel + gram) / _IMAGES, (kernel + product + votes) / _IMAGES
