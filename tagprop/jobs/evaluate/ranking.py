"""How well the held-out votes rank the images for each tag, without any task holding a tag's every vote.

One pass by stretches of rows picks out the votes of the images that have a tag. A second, by groups of tags,
counts the images that rank above each of those.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.evaluation.measures import Ranking
from tagprop.model import dense
from tagprop.scoring.head import Head
from tagprop.scoring.held_out import HeldOut
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.votes import Hits, VotesSummary
from tagprop.store.pieces import Part

_MAX_HITS_A_TASK, _MAX_SCORES_A_TASK = 1_000_000, 25_000_000


class _Share(NamedTuple):
    """The rows that count in one stretch."""

    rows: Array
    places: Array
    truth: sparse.csr_array


def rank_tags(
    cluster: Cluster, label: str, head: Head, rows: Array, tag_ids: Array, truth: sparse.csr_array
) -> Array:
    """Tags × 2: the average and the break-even precision among some evaluated rows.

    `truth` is those rows × those tags, and has an image for every tag. Both ascend.
    """
    held_out = HeldOut(head)
    stretches, places = held_out.votes.stretches, held_out.places_of(rows)
    inputs = held_out.votes.name, stretches.block_rows, places, tag_ids, truth.indptr, truth.indices
    hits = head.snapshot.store.artifact_for(Hits, *inputs)

    def share_of(number: int) -> _Share:
        row_range = stretches.row_range(number)
        span = slice(*np.searchsorted(places, [row_range.start, row_range.stop]))
        return _Share(rows[span], places[span], truth[span])

    cluster.fill_from(
        f"{label}-hits", hits, len(stretches), share_of, partial(_write_hits, head, hits, stretches, tag_ids)
    )
    n_tags = held_out.votes.summary.n_tags
    hits.seal(
        len(stretches), VotesSummary(rows=stretches.rows, block_rows=stretches.block_rows, n_tags=n_tags)
    )
    n_hits = np.bincount(truth.indices, minlength=len(tag_ids))
    work = np.cumsum(np.maximum(n_hits / _MAX_HITS_A_TASK, stretches.rows / _MAX_SCORES_A_TASK))
    groups = np.split(tag_ids, np.flatnonzero(np.diff(work.astype(int))) + 1)
    qualities = np.concatenate(cluster.map(label, partial(_rank, head, hits), groups))
    hits.remove()
    return qualities


def _write_hits(
    head: Head, hits: Hits, stretches: Chunking, tag_ids: Array, part: Part, share: _Share
) -> None:
    held_out, by_tag = HeldOut(head), share.truth.tocsc()
    row_range = stretches.row_range(part.number)
    within, n_rows = share.places - row_range.start, row_range.stop - row_range.start
    columns, votes = (
        np.repeat(np.arange(len(tag_ids)), np.diff(by_tag.indptr)),
        np.empty(by_tag.nnz, np.float32),
    )
    for batch in dense.batches(np.arange(len(tag_ids)), stretches.block_rows):
        entries = slice(by_tag.indptr[batch[0]], by_tag.indptr[batch[-1] + 1])
        of_batch = held_out.votes.at(tag_ids[batch], share.places)
        votes[entries] = of_batch[columns[entries] - batch[0], by_tag.indices[entries]]
    shape = n_rows, held_out.votes.summary.n_tags
    hits.write_band(
        part, [sparse.csr_array((votes, (within[by_tag.indices], tag_ids[columns])), shape)], stretches
    )
    folds = np.full(n_rows, -1, np.int8)
    folds[within] = held_out.folds(share.rows)
    hits.folds.write_chunk(part, folds, stretches)


def _rank(head: Head, hits: Hits, tag_ids: Array) -> Array:
    held_out, stretches = HeldOut(head), hits.bands
    found = []
    for number in range(len(stretches)):
        of_tags, places, votes = hits.entries(number, tag_ids)
        found.append((of_tags, votes, hits.folds.chunk(number)[places - stretches.row_range(number).start]))
    of_tags, votes, folds = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(of_tags, kind="stable")
    rankings = {
        tag_id: Ranking(held_out.logits(votes[entries], folds[entries], tag_id))
        for tag_id, entries in zip(
            tag_ids, np.split(order, np.searchsorted(of_tags[order], tag_ids[1:])), strict=True
        )
    }
    for number in range(len(stretches)):
        folds = hits.folds.chunk(number)
        places, folds = stretches.rows_of(number)[folds >= 0], folds[folds >= 0]
        for batch in dense.batches(tag_ids, stretches.block_rows):
            for tag_id, votes in zip(batch, held_out.votes.at(batch, places), strict=True):
                rankings[tag_id].count(held_out.logits(votes, folds, tag_id))
    return np.array([ranking.quality() for ranking in rankings.values()])
