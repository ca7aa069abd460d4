"""The probability that a face is a known person's. docs/explanation/inside.md explains the constants."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from tagprop.compiled import Array, Ids

NO_FACE_LOGIT = -12.0
MAX_LOGIT = 6.0  # A twin or a sibling can look alike, so no face is certain.
_NEAREST_EXAMPLES = 5
# A face is probably a person's once its z-score passes this fraction of their examples' own, within two
# bounds. Few other faces show little of how strangers vary, so the upper bound rises as they grow few.
_THRESHOLD_FRACTION, _MIN_THRESHOLD, _MAX_THRESHOLD, _FEW_STRANGERS = 0.8, 5.5, 6.0, 25
_MIN_FRACTION = 0.6  # A level is very high where the other faces are all of a few people.
_SLOPE = 10  # The logit of a face at twice the threshold.
USUAL_LEVEL = 6.0
_OWN_SPREAD = 1.3  # Of a person's own faces' z-scores.
_GAP_WIDTH, _GAP_DEPTH = (
    0.25,
    0.1,
)  # Of the way from the lowest faces to the examples, and of the faces below.
_MIN_STRANGERS, _MIXTURE_ROUNDS, _MIN_SPREAD = 8, 20, 1e-3


class Person(NamedTuple):
    """One person's examples, in the whitening that suits them."""

    whitening: int
    points: Array  # Examples × length.
    ids: Ids  # Of the examples' images.
    centre: float  # Of other people's similarities.
    spread: float
    n_strangers: int  # So many faces gave those two.
    level: float  # The z-score that one example usually gets from the others.
    rejected: Array  # The points of faces that the owner has said to be someone else's.

    @property
    def threshold(self) -> float:
        highest = _MAX_THRESHOLD * (1 + _FEW_STRANGERS / self.n_strangers)
        highest = max(highest, _MIN_FRACTION * self.level)
        return float(np.clip(_THRESHOLD_FRACTION * self.level, _MIN_THRESHOLD, highest))

    def z_scores(self, points: Array, ids: Ids) -> Array:
        """How far each face stands out from strangers. No face is compared with those of its own image."""
        own = points[self.whitening]
        found = similarities(own, ids, self.points, self.ids)
        if len(self.rejected):  # A face that is more like a rejected one loses twice the difference.
            found = found - 2 * np.maximum((own @ self.rejected.T).max(axis=1) - found, 0)
        return np.nan_to_num((found - self.centre) / self.spread)

    def logits(self, points: Array, ids: Ids) -> Array:
        return _SLOPE * (self.z_scores(points, ids) / self.threshold - 1)


def similarities(points: Array, ids: Ids, examples: Array, example_ids: Ids) -> Array:
    """Each face's mean similarity to its nearest examples on other images, or NaN where there is none."""
    products = np.where(ids[:, None] == example_ids, -np.inf, points @ examples.T)
    nearest = np.sort(products, axis=1)[:, -_NEAREST_EXAMPLES:]
    counts = np.isfinite(nearest).sum(axis=1)
    return np.where(counts, np.where(np.isfinite(nearest), nearest, 0).sum(axis=1), np.nan) / counts.clip(1)


def strangers_spread(values: Array, own: float) -> tuple[float, float, int] | None:
    """The centre, spread and number of the similarities of those sampled faces that are not the person's.

    They are one of two normal distributions in a mixture. The other is of the person's own faces, which may
    be most of the sample. It lies at `own`, the examples' similarity to each other, which is NaN for one.
    """
    values = values[np.isfinite(values)]
    if len(values) < _MIN_STRANGERS:
        return None
    # Each face's probability of being a stranger's. All start as that, unless a gap parts them in two.
    lowest = np.quantile(values, 0.05)
    places = (values - lowest) / max(own - lowest, _MIN_SPREAD)
    has_gap = (abs(places - 0.5) < _GAP_WIDTH / 2).sum() < _GAP_DEPTH * (places < 0.5).sum()
    weights = (
        1.0 * (places < 0.5) if has_gap and (places < 0.5).sum() >= _MIN_STRANGERS else np.ones(len(values))
    )
    for _ in range(_MIXTURE_ROUNDS):
        n_strangers, centre = weights.sum(), np.average(values, weights=weights)
        spread = max(np.sqrt(weights @ (values - centre) ** 2 / max(n_strangers - 1, 1)), _MIN_SPREAD)
        z_scores, level = (
            (values - centre) / spread,
            USUAL_LEVEL if np.isnan(own) else (own - centre) / spread,
        )
        odds = _OWN_SPREAD * (n_strangers + 1) / (len(values) - n_strangers + 1)
        z_scores = z_scores.clip(min=0)  # A face that is unlike the examples is a stranger's, however unlike.
        weights = expit(np.log(odds) + (((z_scores - level) / _OWN_SPREAD) ** 2 - z_scores**2) / 2)
    return float(centre), float(spread), max(round(n_strangers), 1)


def face_logits(people: Sequence[Person], points: Array, ids: Ids) -> Array:
    """Faces × people. A face is one person's or nobody's, so the people compete for it."""
    alone = np.stack([person.logits(points, ids) for person in people], axis=1)
    with_nobody = np.pad(alone, ((0, 0), (0, 1)))
    best = with_nobody.argmax(axis=1)[:, None] == np.arange(len(people) + 1)
    total, without_best = (
        logsumexp(with_nobody, axis=1),
        logsumexp(np.where(best, -np.inf, with_nobody), axis=1),
    )
    fractions = np.where(best, 0, np.exp(with_nobody - total[:, None]))
    rivals = np.where(best, without_best[:, None], total[:, None] + np.log1p(-fractions))
    return np.clip(alone - rivals[:, :-1], NO_FACE_LOGIT, MAX_LOGIT)


def image_logits(of_faces: Array, images: Array, n_images: int) -> Array:
    """Images × people, from faces × people: an image's best face speaks for it."""
    logits = np.full((n_images, of_faces.shape[1]), NO_FACE_LOGIT)
    np.maximum.at(logits, images, of_faces)
    return logits
