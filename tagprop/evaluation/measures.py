"""The paper's measures. Each is taken for one tag, and then averaged over the tags."""

from collections.abc import Iterator, Mapping

import numpy as np

from tagprop.compiled import Array, Ids, Mask, jit

TAGS_PER_IMAGE = 5
_MAX_BY_INSERTION = 32
RESAMPLES, _BATCH = 2000, 100
TITLES = {"precision": "P", "recall": "R", "f1": "F1", "n_plus": "N+", "bep": "BEP", "map": "mAP"}


def best_tags(logits: Array, top: int) -> Ids:
    """Find each image's `top` best tags: images × top, best first. Ties go to the earlier tag."""
    if top > _MAX_BY_INSERTION:
        return np.argsort(-logits, axis=1, kind="stable")[:, :top]
    return _best_by_insertion(np.ascontiguousarray(logits, np.float64), min(top, logits.shape[1]))


@jit
def _best_by_insertion(logits: Array, top: int) -> Array:
    best = np.empty((len(logits), top), np.int64)
    for image in range(len(logits)):
        image_logits, best_ids, worst_kept = logits[image], best[image], -np.inf
        for tag_id in range(len(image_logits)):
            if tag_id < top or image_logits[tag_id] > worst_kept:
                rank = min(tag_id, top - 1)
                while rank and image_logits[best_ids[rank - 1]] < image_logits[tag_id]:
                    best_ids[rank] = best_ids[rank - 1]
                    rank -= 1
                best_ids[rank] = tag_id
                worst_kept = image_logits[best_ids[min(tag_id, top - 1)]]
    return best


def annotation_counts(logits: Array, truth: Mask) -> Array:
    """Count how often each tag is present, given, and both: 3 × tags. The counts add up over blocks."""
    given = best_tags(logits, TAGS_PER_IMAGE)
    present = np.flatnonzero(truth) % truth.shape[1]
    right = given[np.take_along_axis(truth, given, axis=1)]
    return np.stack([np.bincount(ids, minlength=truth.shape[1]) for ids in (present, given.ravel(), right)])


class Ranking:
    """The ranks of a query's relevant images (one or more), counted a batch of scores at a time."""

    def __init__(self, relevant_scores: Array) -> None:
        self._relevant = np.sort(relevant_scores)
        self._n_above, self._n_at_least = np.zeros((2, len(self._relevant)), np.int64)

    def count(self, scores: Array) -> None:
        """Add a batch of images' scores. Each image must be counted once, the relevant ones too."""
        ordered = np.sort(scores)
        self._n_above += len(ordered) - np.searchsorted(ordered, self._relevant, "right")
        self._n_at_least += len(ordered) - np.searchsorted(ordered, self._relevant, "left")

    def quality(self) -> tuple[float, float]:
        """Return the average precision and the break-even precision.

        Tied images pass a threshold together, as in scikit-learn, so their order cannot flatter a result.
        """
        n_relevant = len(self._relevant)
        precisions = (n_relevant - np.searchsorted(self._relevant, self._relevant)) / self._n_at_least
        fraction_in_top = np.clip((n_relevant - self._n_above) / (self._n_at_least - self._n_above), 0, 1)
        return float(precisions.mean()), float(fraction_in_top.mean())


def ranking_quality(scores: Array, relevant: Mask) -> tuple[float, float]:
    """Give the average precision and the break-even precision of one query's scores over all images."""
    ranking = Ranking(scores[relevant])
    ranking.count(scores)
    return ranking.quality()


def tag_measures(counts: Array, quality: Array) -> dict[str, Array]:
    """Work out each tag's measures from `annotation_counts`, 3 × tags, and `ranking_quality`, tags × 2."""
    present, given, right = counts
    return {
        "precision": right / np.maximum(given, 1),
        "recall": right / present,
        "map": quality[:, 0],
        "bep": quality[:, 1],
    }


def by_tag(logits: Array, truth: Mask) -> dict[str, Array]:
    """Work out the `tag_measures` of the tags that occur, for images that are all in memory."""
    tag_ids = np.flatnonzero(truth.any(axis=0))
    quality = np.array([ranking_quality(logits[:, tag_id], truth[:, tag_id]) for tag_id in tag_ids])
    return tag_measures(annotation_counts(logits, truth)[:, tag_ids], quality)


def summarise(per_tag: Mapping[str, Array]) -> dict[str, float]:
    """Average the `tag_measures` over the tags, and add F1 and N+."""
    return {name: value.item() for name, value in _averages(per_tag).items()}


def intervals(
    per_tag: Mapping[str, Array], baseline: Mapping[str, Array] | None = None
) -> dict[str, tuple[float, float]]:
    """Bootstrap over tags for 95 % intervals: of each measure, or of its difference from a baseline's."""
    draws = []
    for tag_ids in _resamples(len(per_tag["recall"])):
        draw = _averages(per_tag, tag_ids)
        if baseline is not None:
            draw = {name: draw[name] - value for name, value in _averages(baseline, tag_ids).items()}
        draws.append(draw)
    return {name: _central_interval([draw[name] for draw in draws]) for name in draws[0]}


def mean_interval(values: Array) -> tuple[float, float]:
    """Bootstrap a 95 % interval for the mean of some values."""
    return _central_interval([values[tag_ids].mean(axis=-1) for tag_ids in _resamples(len(values))])


def _resamples(size: int) -> Iterator[Ids]:
    """Yield the bootstrap's samples with replacement, in batches of _BATCH × size."""
    random = np.random.default_rng(0)
    return (random.integers(size, size=(_BATCH, size)) for _ in range(RESAMPLES // _BATCH))


def _central_interval(batches: list[Array]) -> tuple[float, float]:
    low, high = np.percentile(np.concatenate(batches), [2.5, 97.5])
    return float(low), float(high)


def _averages(per_tag: Mapping[str, Array], tag_ids: Ids | slice = slice(None)) -> dict[str, Array]:
    means = {name: per_tag[name][tag_ids].mean(axis=-1) for name in ("precision", "recall", "bep", "map")}
    precision, recall = means["precision"], means["recall"]
    return {
        "precision": precision,
        "recall": recall,
        "f1": 2 * precision * recall / np.maximum(precision + recall, 1e-300),
        "n_plus": np.sum(per_tag["recall"][tag_ids] > 0, axis=-1),
        "bep": means["bep"],
        "map": means["map"],
    }
