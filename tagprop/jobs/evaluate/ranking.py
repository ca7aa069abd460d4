"""How well the held-out votes rank the images for each tag, without any task holding a tag's every vote.

A task takes a few tags, and passes over the images twice. The first pass collects the logits of the images
that have each tag. The second counts the images that rank above each of those.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.evaluation.measures import Ranking
from tagprop.scoring.head import Head
from tagprop.scoring.held_out import HeldOut
from tagprop.store.catalog.catalog import Catalog, IdRange

# Of some evaluated images, gives the ids of those that count, and their true tags as images × tags.
Judge = Callable[[Ids], tuple[Ids, sparse.csr_array]]

_MAX_RELEVANT_A_TASK, _MAX_SCORES_A_TASK = 1_000_000, 25_000_000


def rank_tags(cluster: Cluster, label: str, head: Head, tag_ids: Ids, judge: Judge | None = None) -> Array:
    """Tags × 2: the average and the break-even precision, or NaN for a tag that no image has.

    The tag ids ascend. By default all evaluated images count, with the tags that their catalog gives them.
    """
    catalog = head.snapshot.catalog
    n_relevant, n_images = catalog.evaluated_counts[tag_ids], catalog.count(catalog.evaluated)
    work = np.cumsum(np.maximum(n_relevant / _MAX_RELEVANT_A_TASK, n_images / _MAX_SCORES_A_TASK))
    groups = np.split(tag_ids, np.flatnonzero(np.diff(work.astype(int))) + 1)
    rank = partial(_rank, head, HeldOut(head).id_ranges(), judge or partial(_own_truth, catalog))
    return np.concatenate(cluster.map(label, rank, groups))


def _own_truth(catalog: Catalog, ids: Ids) -> tuple[Ids, sparse.csr_array]:
    return ids, catalog.at(ids).truth


def _rank(head: Head, id_ranges: list[IdRange], judge: Judge, tag_ids: Ids) -> Array:
    held_out, catalog = HeldOut(head), head.snapshot.catalog
    of_relevant = [[np.empty(0)] for _ in tag_ids]
    for id_range in id_ranges:
        ids, truth = judge(catalog.ids_in(id_range))
        by_tag = truth[:, tag_ids].tocsc()
        relevant = np.split(by_tag.indices, by_tag.indptr[1:-1])
        for found, images, logits in zip(of_relevant, relevant, held_out.of_tags(tag_ids, ids), strict=True):
            found.append(logits[images])
    rankings = [Ranking(np.concatenate(found)) for found in of_relevant]
    for id_range in id_ranges:
        ids, _ = judge(catalog.ids_in(id_range))
        for ranking, logits in zip(rankings, held_out.of_tags(tag_ids, ids), strict=True):
            ranking.count(logits)
    quality = np.full((len(tag_ids), 2), np.nan)
    for position, ranking in enumerate(rankings):
        if any(map(len, of_relevant[position])):
            quality[position] = ranking.quality()
    return quality
