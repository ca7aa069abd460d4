"""The paper's measures. Each is taken for one tag, and then averaged over the tags."""

from collections.abc import Iterator, Mapping

import numpy as np

from tagprop.compiled import Array, jit

TAGS_PER_IMAGE = 5
_MOST_BY_INSERTION = 32
RESAMPLES, _BATCH = 2000, 100
TITLES = {"precision": "P", "recall": "R", "f1": "F1", "n_plus": "N+", "bep": "BEP", "map": "mAP"}


def best_tags(logits: Array, top: int) -> Array:
    """Each image's `top` best tags, best first. Ties go to the earlier tag."""
    if top > _MOST_BY_INSERTION:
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


def ranking_quality(scores: Array, relevant: Array) -> tuple[float, float]:
    """Average precision and break-even precision of one ranking with at least one relevant image.

    Tied images pass a threshold together, as in scikit-learn, so their order cannot flatter a result.
    """
    ordered, hits = np.sort(scores), np.sort(scores[relevant])
    n_images, n_hits = len(ordered), len(hits)
    precisions = (n_hits - np.searchsorted(hits, hits)) / (n_images - np.searchsorted(ordered, hits))
    cut = ordered[-n_hits]
    ranks_left = n_hits - np.count_nonzero(ordered > cut)
    tied_share = np.count_nonzero(hits == cut) / np.count_nonzero(ordered == cut)
    return float(precisions.mean()), float(np.count_nonzero(hits > cut) + ranks_left * tied_share) / n_hits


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
