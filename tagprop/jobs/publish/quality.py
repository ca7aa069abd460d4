"""The guard against publishing a model that measures worse than the last."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.errors import InputError
from tagprop.evaluation import measures
from tagprop.jobs.context import Context
from tagprop.jobs.evaluate.ranking import rank_tags
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.neighbours import Folds
from tagprop.store.artifacts.votes import HeldOutVotes
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.snapshot import Snapshot

MIN_SHARED_IMAGES = 20
MAX_DROP = 0.1  # Of the published model's mAP.


def check_quality(context: Context, new: Snapshot) -> None:
    """Compare the two models' mAP on the images and tags that both were measured on."""
    old = context.baseline(Catalog, FittedModel, HeldOutVotes, Folds)
    if old is None or old.manifest.evaluation == new.manifest.evaluation:
        return
    if HeldOutVotes not in old or HeldOutVotes not in new:
        return
    if (n_images := _count_shared(old.catalog, new.catalog)) < MIN_SHARED_IMAGES:
        return
    old_head, new_head = open_head(old), open_head(new)
    if not len(pairs := _compare(context.cluster, old_head, new_head)):
        return
    before, after = pairs.mean(axis=0)
    if after >= (1 - MAX_DROP) * before or measures.mean_interval(pairs[:, 1] - pairs[:, 0])[1] >= 0:
        return
    finding = (
        f"The new model's mAP is {after:.1%}, and the published one's {before:.1%}, on the same "
        f"{n_images:,} images."
    )
    # To ask for another variant by name is to choose it, and so it is to take all the tags away.
    is_same_head = (old_head.variant, old_head.name) == (new_head.variant, new_head.name)
    is_alike = is_same_head and new.catalog.example_counts.any()
    has_other_words = old.catalog.summary.has_everyday_words != new.catalog.summary.has_everyday_words
    if is_alike and not has_other_words and not context.settings.allow_worse:
        raise InputError(f"{finding} It was not published. To publish it, run again with --allow-worse.")
    context.journal.warn(f"{finding} `tagprop rollback` returns to the earlier one.")


def _count_shared(old: Catalog, new: Catalog) -> int:
    query = f"""SELECT count(*) FROM (FROM images WHERE {new.evaluated})
        SEMI JOIN (FROM earlier_images WHERE {old.evaluated}) USING (content)"""
    return new.tables.sql(query, earlier=old.tables)[0][0].as_py()


def _compare(cluster: Cluster, old_head: Head, new_head: Head) -> Array:
    """Tags × 2: the average precision under each head, for the tags that both can be judged on."""
    old, new = old_head.snapshot.catalog, new_head.snapshot.catalog
    _, old_tags, new_tags = np.intersect1d(old.vocabulary, new.vocabulary, return_indices=True)
    # Test tags are the judge of both models. In folds the tags are also what is learnt, and spoilt tags
    # would fail the published model as well, so each model answers to its own.
    labelled_by, labelled_tags = (new, new_tags) if new.has_test_split else (old, old_tags)
    of_old = _Judge(new, _renumbered(old, new), labelled_by, labelled_tags, old_tags)
    precisions = np.empty((len(old_tags), 2))
    of_new = _Judge(old, _renumbered(new, old), new, new_tags, new_tags)
    for side, (head, judge) in enumerate([(old_head, of_old), (new_head, of_new)]):
        if len(order := np.argsort(judge.ranked_tags)):
            quality = rank_tags(cluster, "publish-compare", head, judge.ranked_tags[order], judge)
            precisions[order, side] = quality[:, 0]
    return precisions[~np.isnan(precisions).any(axis=1)]


def _renumbered(own: Catalog, other: Catalog) -> tuple[Ids, Ids]:
    """An image that is described anew gets another id. Gives such ids, ascending, and the `other`'s."""
    query = f"""SELECT own.id, other.id FROM images own JOIN other_images other USING (content)
        WHERE own.{own.evaluated} AND own.id != other.id ORDER BY own.id"""
    pairs = own.tables.without(other.tables).sql(query, other=other.tables.without(own.tables))
    return pairs[0].to_numpy(), pairs[1].to_numpy()


@dataclass(frozen=True)
class _Judge:
    """Counts the images that the `other` version evaluates too, by the tags that one catalog gives them."""

    other: Catalog
    renumbered: tuple[Ids, Ids]
    labelled_by: Catalog
    labelled_tags: Ids  # The shared tags, as that catalog numbers them.
    ranked_tags: Ids  # The same, as the ranked version numbers them.

    def __call__(self, ids: Ids) -> tuple[Ids, sparse.csr_array]:
        other_ids, (found, positions) = ids.copy(), shared_positions(ids, self.renumbered[0])
        other_ids[found] = self.renumbered[1][positions]
        ascending, order = np.unique(other_ids, return_inverse=True)
        is_shared = self.other.has(ascending, self.other.evaluated)[order]
        ids, other_ids = ids[is_shared], other_ids[is_shared]
        rows, labels = self.labelled_by.labels_of(other_ids if self.labelled_by == self.other else ids)
        images, columns = labels[rows][:, self.labelled_tags].nonzero()
        entries = np.ones(len(images), bool), (images, self.ranked_tags[columns])
        return ids, sparse.csr_array(entries, (len(ids), self.ranked_tags.max() + 1))
