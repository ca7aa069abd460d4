"""Scores for the evaluated rows that owe nothing to those rows' own tags."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.heads.training_blocks import costs_of, training_blocks
from tagprop.heads.voter import Voter
from tagprop.model import sigmoids
from tagprop.model.blocks import Neighbourhoods
from tagprop.neighbours import candidates, duplicates
from tagprop.store.arrays import write_whole
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import bands, votes_summary, write_votes

FOLDS = 5


def score_held_out(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    catalog = snapshot.catalog
    snapshot = snapshot.changed(folds="") if catalog.has_test_split else assign_folds(cluster, snapshot)
    inputs = (snapshot.summary("model")["digest"], snapshot.manifest.neighbours, snapshot.manifest.folds)
    piece = snapshot.store.piece_for("held-out", inputs, catalog.training_key, catalog.evaluated)
    if not piece.is_whole():
        chunking = bands(snapshot.array("neighbours", "ids").chunking)
        cluster.fill("evaluate-votes", piece, len(chunking), partial(_vote, snapshot))
        refit = snapshot.manifest.folds and snapshot.model().variant.sigmoids
        summary = {"fold_sigmoids": _fold_sigmoids(cluster, snapshot) if refit else None}
        piece.seal(len(chunking), {**summary, **votes_summary(chunking, len(catalog.vocabulary))})
    return snapshot.changed(held_out=piece.name)


def assign_folds(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    """Near-duplicates form a group, and a group's fold follows from the least hash among its members."""
    piece = snapshot.store.piece_for("folds", snapshot.manifest.candidates)
    if not piece.is_whole():
        catalog = snapshot.catalog
        blocks = range(len(snapshot.array("candidates", "keys").chunking))
        pairs = np.concatenate(cluster.map("evaluate-duplicates", partial(_links, snapshot), blocks))
        groups = duplicates.groups(np.searchsorted(catalog.ids, pairs), len(catalog.ids))
        least = np.full(groups.max() + 1, np.iinfo(np.int64).max)
        np.minimum.at(least, groups, (catalog.digests[:, -1] % 2**48).astype(np.int64))
        part = piece.part(0)
        write_whole(part, "groups", groups.astype(np.int32))
        write_whole(part, "folds", (least[groups] % FOLDS).astype(np.int8))
        part.finish()
        piece.seal(1, {"near_duplicates": int(np.count_nonzero(np.bincount(groups)[groups] > 1))})
    return snapshot.changed(folds=piece.name)


def _links(snapshot: Snapshot, index: int) -> Array:
    catalog, keys = snapshot.catalog, snapshot.array("candidates", "keys")
    rows = keys.chunking.rows_of(index)
    rows = rows[catalog.training[rows]]
    if snapshot.manifest.index:  # Its lists rank by the sketch, and its neighbours by the true distances.
        ids, distances = snapshot.neighbourhoods(rows, duplicates.ORDINARY_RANK)
        nearest = candidates.pack(distances.mean(axis=2), ids)[:, None]
    else:
        nearest = keys.take(rows)
    return duplicates.links(nearest, catalog.ids[rows], len(catalog.reference_ids))


def neighbourhoods_apart(snapshot: Snapshot, rows: Array) -> Neighbourhoods:
    """In a fold, near-duplicates do not vote for each other, and the other neighbours move up."""
    ids, distances = snapshot.neighbourhoods(rows, snapshot.summary("model")["count"])
    if not snapshot.manifest.folds:
        return Neighbourhoods(ids, distances)
    groups = snapshot.array("folds", "groups").whole()
    by_id = np.full(snapshot.catalog.ids[-1] + 1, -1, groups.dtype)
    by_id[snapshot.catalog.ids] = groups
    barred = (by_id[ids] == groups[rows, None]) & (ids >= 0)
    if not barred.any():
        return Neighbourhoods(ids, distances)
    order = np.argsort(barred, axis=1, kind="stable")
    ids = np.take_along_axis(np.where(barred, -1, ids), order, axis=1)
    return Neighbourhoods(ids, np.take_along_axis(distances, order[:, :, None], axis=1))


def _vote(snapshot: Snapshot, part: Part) -> None:
    rows, voter = bands(snapshot.array("neighbours", "ids").chunking).rows_of(part.number), Voter(snapshot)
    rows = rows[snapshot.catalog.evaluated[rows]]
    votes = [voter.of_rows(block, neighbourhoods_apart(snapshot, block)) for block in snapshot.by_block(rows)]
    write_votes(part, votes, rows)


def _fold_sigmoids(cluster: Cluster, snapshot: Snapshot) -> list[list[list[float]]]:
    load, rows = partial(_load_voted, snapshot), np.flatnonzero(snapshot.catalog.training)
    blocks = training_blocks(cluster, "evaluate-folds", snapshot, load, rows, decided=False)
    # Starting from the model's own sigmoids would let a fold's tags decide where a flat optimum is left.
    shape = (FOLDS, len(snapshot.catalog.vocabulary))
    fit = sigmoids.fit_sigmoids(
        blocks, np.ones(shape), np.zeros(shape), costs_of(snapshot.catalog), np.arange(FOLDS)
    )
    return [fit.alpha.tolist(), fit.beta.tolist()]


def _load_voted(snapshot: Snapshot, rows: Array) -> sigmoids.Voted:
    folds = snapshot.array("folds", "folds").take(rows)
    return Voter(snapshot).for_sigmoids(rows, neighbourhoods_apart(snapshot, rows), folds)
