"""Each image's candidate lists. An earlier version's lists are merged with the new training images only."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tagprop.catalog.changes import added_ids
from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.jobs.base_version import as_base
from tagprop.jobs.planning.search import MIN_MEASURED, SPARE_DEPTH, images_with_lists
from tagprop.neighbours import candidates, duplicates
from tagprop.scoring.layer_writing import LayerWriter
from tagprop.scoring.neighbour_search import NeighbourSearch, Queries
from tagprop.scoring.search_index import SketchIndex
from tagprop.store.arrays import Chunking, in_batches
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.neighbours import Candidates, CandidatesSummary
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.snapshot import Snapshot

# Past this many expected changes to a list, looking for the lists that stay would cost more than it saves.
_MAX_CHANGES_A_LIST = 0.4
_MAX_BLOCKS_A_TASK = 16  # Most of a block's images are ruled out at once.
_MAX_CHANGED_TRAINING_IMAGES = 100_000  # Their ids are sent with every task.


@dataclass(frozen=True)
class _Earlier:
    """An earlier version, and the training images that have come and gone since."""

    snapshot: Snapshot
    added: Ids
    removed: Ids

    def having_lists(self, ids: Ids) -> Array:
        """The positions of the ids that the earlier version has lists for."""
        return np.flatnonzero(self.snapshot.catalog.has(ids, self.snapshot[Candidates].summary.flag))

    def carried_over(self, ids: Ids, keys: Array, of_added: Array) -> Array:
        """Some images' earlier lists, less the training images that have gone, and with the new ones."""
        catalog = self.snapshot.catalog
        n_searched = catalog.n_training - catalog.at(ids).training
        return candidates.carry_over(keys, n_searched, self.removed, of_added, of_added.shape[-1])


def find_candidates(
    cluster: Cluster, snapshot: Snapshot, n_neighbours: int, last: Snapshot | None
) -> tuple[Snapshot, int]:
    """The snapshot with lists that serve up to `n_neighbours`, and the number of pairs compared exactly."""
    manifest, catalog = snapshot.manifest, snapshot.catalog
    n_needed = max(n_neighbours, MIN_MEASURED if manifest.neighbour_index else duplicates.ORDINARY_RANK)
    summary = CandidatesSummary(
        flag=images_with_lists(manifest, catalog.n_training),
        n_needed=n_needed,
        depth=min(int(n_needed * SPARE_DEPTH), catalog.n_training),
    )
    earlier = _earlier(snapshot, last)
    changed, n_pairs = _changed_lists(cluster, snapshot, earlier, summary) if earlier else (None, 0)
    writer = LayerWriter.plan(
        snapshot,
        Candidates,
        lambda: (manifest.search_key(), catalog.images_key, n_needed),
        summary.flag,
        earlier.snapshot[Candidates] if earlier else None,
        changed,
    )
    snapshot = snapshot.holding(writer.artifact)
    write = partial(_write_lists, snapshot, earlier, summary)
    return snapshot, n_pairs + sum(writer.write(cluster, "neighbours-search", write, summary))


def _earlier(snapshot: Snapshot, last: Snapshot | None) -> _Earlier | None:
    if not (base := as_base(snapshot, last, Candidates)):
        return None
    added = added_ids(base.catalog, snapshot.catalog, "training")
    removed = added_ids(snapshot.catalog, base.catalog, "training")
    return (
        _Earlier(base, added, removed) if len(added) + len(removed) <= _MAX_CHANGED_TRAINING_IMAGES else None
    )


def _changed_lists(
    cluster: Cluster, snapshot: Snapshot, earlier: _Earlier, summary: CandidatesSummary
) -> tuple[Ids | None, int]:
    """The images whose lists are new or differ, or None for all, and the pairs compared to find them."""
    before, n_changed = earlier.snapshot[Candidates].summary, len(earlier.added) + len(earlier.removed)
    # An image's lists have many images in common, so they count as the root of their number.
    n_entries = summary.depth * NeighbourSearch(snapshot).n_lists ** 0.5
    reaches_many = n_changed * n_entries > _MAX_CHANGES_A_LIST * snapshot.catalog.n_training
    layout = {"flag", "n_needed", "depth"}
    if reaches_many or before.model_dump(include=layout) != summary.model_dump(include=layout):
        return None, 0
    changed, n_pairs = [added_ids(earlier.snapshot.catalog, snapshot.catalog, summary.flag)], 0
    blocks = snapshot.id_ranges(summary.flag) if n_changed else []
    reach = partial(_reached, snapshot, earlier, _changed_cells(snapshot, earlier))
    batches = in_batches(blocks, min(len(blocks) // cluster.threads + 1, _MAX_BLOCKS_A_TASK))
    for ids, n_compared in cluster.map("neighbours-reach", reach, batches):
        changed.append(ids)
        n_pairs += n_compared
    return np.unique(np.concatenate(changed)), n_pairs


def _changed_cells(snapshot: Snapshot, earlier: _Earlier) -> Array:
    """The cells that a training image has entered or left. An exact search has none."""
    sides = [(snapshot, earlier.added), (earlier.snapshot, earlier.removed)]
    has_index = snapshot.manifest.neighbour_index
    found = [SketchIndex(version).cells_of(ids) for version, ids in sides if has_index and len(ids)]
    return np.unique(np.concatenate([np.empty(0, int), *found]))


def _reached(
    snapshot: Snapshot, earlier: _Earlier, changed_cells: Array, blocks: list[IdRange]
) -> tuple[Ids, int]:
    """The images of some blocks whose lists a training image has entered or left."""
    stored, search = earlier.snapshot[Candidates], NeighbourSearch(snapshot)
    depth, near, reached = stored.summary.depth, [], [np.empty(0, np.int32)]
    for ids in map(snapshot.catalog.ids_in, blocks):
        ids = ids[earlier.having_lists(ids)]
        near.append(ids[search.may_meet(ids, changed_cells, depth)])
    for ids in in_batches(np.concatenate(near), snapshot.manifest.max_block_rows):
        of_added = search.among_training(Queries(search.reader, ids), depth, earlier.added)
        if not len(earlier.removed):  # Then a list needs to be read only if its image has met a new one.
            has_met = (of_added != candidates.EMPTY).any(axis=(1, 2))
            ids, of_added = ids[has_met], of_added[has_met]
        keys = stored.take("keys", ids)
        reached.append(ids[(earlier.carried_over(ids, keys, of_added) != keys).any(axis=(1, 2))])
    return np.concatenate(reached), search.n_pairs


def _write_lists(
    snapshot: Snapshot,
    earlier: _Earlier | None,
    summary: CandidatesSummary,
    output: TaskOutput,
    ids: Ids,
    shards: Chunking,
) -> int:
    catalog, search = snapshot.catalog, NeighbourSearch(snapshot)
    keys = candidates.empty(len(ids), search.n_lists, summary.depth)
    if earlier:
        known = earlier.having_lists(ids)
        of_added = search.among_training(Queries(search.reader, ids[known]), summary.depth, earlier.added)
        keys[known] = earlier.carried_over(
            ids[known], earlier.snapshot[Candidates].take("keys", ids[known]), of_added
        )
    n_possible = catalog.n_training - catalog.at(ids).training
    is_short = (keys != candidates.EMPTY).sum(axis=2).min(axis=1) < np.minimum(summary.n_needed, n_possible)
    keys[is_short] = search.among_training(Queries(search.reader, ids[is_short]), summary.depth)
    snapshot[Candidates].keys.write_chunk(output, keys, shards)
    return search.n_pairs
