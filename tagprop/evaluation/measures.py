"""The paper's measures. Each is taken for one tag, and then averaged over the tags."""

from collections.abc import Iterator, Mapping

import numpy as np

from tagprop.compiled import Array, jit

TAGS_PER_IMAGE = 5
_MAX_BY_INSERTION = 32
RESAMPLES, _BATCH = 2000, 100
TITLES = {"precision": "P", "recall": "R", "f1": "F1", "n_plus": "N+", "bep": "BEP", "map": "mAP"}


def best_tags(logits: Array, top: int) -> Array:
    """Each image's `top` best tags, best first. Ties go to the earlier tag."""
    if top > _MAX_BY_INSERTION:
        return np.argsort(-logits, axis=1, kind="stable")[:, :top]
    return _best_by_insertion(np.ascontiguousarray(logits, np.float64), min(top, logits.shape[1]))


@jit
def _best_by_insertion(logits: Array, top: int) -> Array:
    best = np.empty((len(logits), top), np.int64)
    for image in range(len(logits)):
        image_logits, kept, worst = logits[image], best[image], -np.inf
        for tag_id in range(len(image_logits)):
            if tag_id < top or image_logits[tag_id] > worst:
                rank = min(tag_id, top - 1)
                while rank and image_logits[kept[rank - 1]] < image_logits[tag_id]:
                    kept[rank] = kept[rank - 1]
                    rank -= 1
                kept[rank] = tag_id
                worst = image_logits[kept[min(tag_id, top - 1)]]
    return best


def annotation_counts(logits: Array, truth: Array) -> Array:
    """For each tag, how often it is present, given and both: 3 × tags, which add up over blocks."""
    best = best_tags(logits, TAGS_PER_IMAGE)
    kinds = (
        np.flatnonzero(truth) % truth.shape[1],
        best.ravel(),
        best[np.take_along_axis(truth, best, axis=1)],
    )
    return np.stack([np.bincount(tag_ids, minlength=truth.shape[1]) for tag_ids in kinds])


class Ranking:
    """Where the relevant images, of which there is at least one, stand among all. The others' scores need
    not be held: they are counted a batch at a time."""

    def __init__(self, relevant_scores: Array) -> None:
        self._hits = np.sort(relevant_scores)
        self._n_above, self._n_at_least = np.zeros((2, len(self._hits)), np.int64)

    def count(self, scores: Array) -> None:
        """Each image must be counted once, the relevant ones too."""
        ordered = np.sort(scores)
        self._n_above += len(ordered) - np.searchsorted(ordered, self._hits, "right")
        self._n_at_least += len(ordered) - np.searchsorted(ordered, self._hits, "left")

    def quality(self) -> tuple[float, float]:
        """Average precision and break-even precision.

        Tied images pass a threshold together, as in scikit-learn, so their order cannot flatter a result.
        """
        n_hits = len(self._hits)
        precisions = (n_hits - np.searchsorted(self._hits, self._hits)) / self._n_at_least
        shares_within = np.clip((n_hits - self._n_above) / (self._n_at_least - self._n_above), 0, 1)
        return float(precisions.mean()), float(shares_within.mean())


def ranking_quality(scores: Array, relevant: Array) -> tuple[float, float]:
    ranking = Ranking(scores[relevant])
    ranking.count(scores)
    return ranking.quality()


def tag_measures(counts: Array, quality: Array) -> dict[str, Array]:
    """Per-tag measures, from `annotation_counts` and `ranking_quality` of the tags that occur."""
    present, given, right = counts
    return {
        "precision": right / np.maximum(given, 1),
        "recall": right / present,
        "map": quality[:, 0],
        "bep": quality[:, 1],
    }


def by_tag(logits: Array, truth: Array) -> dict[str, Array]:
    """`tag_measures` of images that are all in memory."""
    tag_ids = np.flatnonzero(truth.any(axis=0))
    quality = np.array([ranking_quality(logits[:, tag_id], truth[:, tag_id]) for tag_id in tag_ids])
    return tag_measures(annotation_counts(logits, truth)[:, tag_ids], quality)


def summarise(per_tag: Mapping[str, Array]) -> dict[str, float]:
    return {name: value.item() for name, value in _averages(per_tag).items()}


def intervals(
    per_tag: Mapping[str, Array], baseline: Mapping[str, Array] | None = None
) -> dict[str, tuple[float, float]]:
    """95 % intervals from resampling the tags: of each measure, or of its lead over a baseline."""
    draws = []
    for chosen in _resamples(len(per_tag["recall"])):
        draw = _averages(per_tag, chosen)
        if baseline is not None:
            draw = {name: draw[name] - value for name, value in _averages(baseline, chosen).items()}
        draws.append(draw)
    return {name: _middle([draw[name] for draw in draws]) for name in draws[0]}


def mean_interval(values: Array) -> tuple[float, float]:
    return _middle([values[chosen].mean(axis=-1) for chosen in _resamples(len(values))])


def _resamples(size: int) -> Iterator[Array]:
    random = np.random.default_rng(0)
    return (random.integers(size, size=(_BATCH, size)) for _ in range(RESAMPLES // _BATCH))


def _middle(batches: list[Array]) -> tuple[float, float]:
    low, high = np.percentile(np.concatenate(batches), [2.5, 97.5])
    return float(low), float(high)


def _averages(per_tag: Mapping[str, Array], chosen: Array | slice = slice(None)) -> dict[str, Array]:
    means = {name: per_tag[name][chosen].mean(axis=-1) for name in ("precision", "recall", "bep", "map")}
    precision, recall = means["precision"], means["recall"]
    return {
        "precision": precision,
        "recall": recall,
        "f1": 2 * precision * recall / np.maximum(precision + recall, 1e-300),
        "n_plus": np.sum(per_tag["recall"][chosen] > 0, axis=-1),
        "bep": means["bep"],
        "map": means["map"],
    }
