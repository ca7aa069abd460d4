"""Groups of identical files, of copies that the pixels confirm, of bursts, and of similar images."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tagprop.compiled import Array
from tagprop.features.miniatures import miniatures_of
from tagprop.neighbours import candidates, cells, duplicates, sketch
from tagprop.neighbours.miniatures import FOR_DUPLICATES, is_same_picture
from tagprop.scoring.search_index import SketchIndex
from tagprop.scoring.similarity.space import Space
from tagprop.store.locations import Location, printable
from tagprop.store.manifest import are_embeddings
from tagprop.store.snapshot import Snapshot

_SAMPLE_IMAGES, _PAIRS_A_PASS = 1000, 8192
# Under embeddings, other photos of one subject come as near as 0.15, and a small copy may be as far as 0.3.
_GREATEST_EMBEDDED, _GREATEST_APART, _APART = 0.1, 0.3, 0.5
_BURST_GAP, _GREATEST_IN_A_BURST = np.timedelta64(3, "s"), 0.6

Kind = Literal["identical", "alike", "burst", "similar"]


class Group(NamedTuple):
    kind: Kind
    paths: list[str]
    sha256s: list[str]


def duplicate_groups(space: Space) -> list[Group]:
    """The largest come first. A burst's frames are in the order in which they were taken.

    Copies may lie within a burst, and either within a group of similar images. The wider group then has only
    the first file of the narrower one.
    """
    catalog = space.snapshot.catalog
    n_rows, consecutive = len(catalog.ids), _consecutive(catalog.taken)
    in_bursts, near = consecutive[space.of_pairs(consecutive) <= _GREATEST_IN_A_BURST], _near_pairs(space)
    possible_copies = near[~_are_frames_of_a_burst(near, in_bursts, catalog.taken)]
    n_files = np.bincount(np.searchsorted(catalog.ids, catalog.file_ids[catalog.file_ids >= 0]))
    rows = np.union1d(np.flatnonzero(n_files > 1), np.vstack([near, in_bursts]))
    files = _files_of(space, rows)

    links: dict[Kind, Array] = {
        "alike": _confirmed(space, possible_copies),
        "burst": in_bursts,
        "similar": near,
    }
    groups, linked = [], np.empty((0, 2), int)
    for kind, pairs in links.items():
        linked = np.vstack([linked, pairs])
        numbers, by_number = duplicates.groups(linked, n_rows), defaultdict(list)
        for file in files:
            by_number[numbers[file.row]].append(file)
        for members in (members for members in by_number.values() if len(members) > 1):
            sha256s = [file.sha256 for file in members]
            paths = [file.path for file in members]
            groups.append(Group(kind if len(set(sha256s)) > 1 else "identical", paths, sha256s))
        files = [members[0] for members in by_number.values()]
    return sorted(groups, key=lambda group: (-len(group.paths), group.paths))


def as_they_stand(snapshot: Snapshot, groups: Sequence[Group]) -> list[dict[str, Any]]:
    """Each group with `gone`: the files deleted since the run, so that nobody deletes the last copy too."""
    url = snapshot.manifest.settings["images"]
    folder = Location(url) if url and groups and Location(url).exists() else None
    return [
        {
            "kind": group.kind,
            "paths": list(map(printable, group.paths)),
            "images": list(group.sha256s),
            "gone": [printable(path) for path in group.paths if folder and not (folder / path).exists()],
        }
        for group in groups
    ]


class _File(NamedTuple):
    taken: str
    path: str
    sha256: str
    row: int


def _files_of(space: Space, rows: Array) -> list[_File]:
    """In the order of their dates, and then of their paths."""
    catalog = space.snapshot.catalog
    times = [""] * len(rows) if catalog.taken is None else catalog.taken[rows].astype(str).tolist()
    columns = zip(times, catalog.paths(rows), catalog.sha256s(rows), rows.tolist(), strict=True)
    return sorted(_File(time, path, sha256, row) for time, paths, sha256, row in columns for path in paths)


def _consecutive(taken: Array | None) -> Array:
    if taken is None:
        return np.empty((0, 2), int)
    order = np.argsort(taken, kind="stable")
    firsts = np.flatnonzero(np.diff(taken[order]) <= _BURST_GAP)
    return np.stack([order[firsts], order[firsts + 1]], axis=1)


def _are_frames_of_a_burst(pairs: Array, in_bursts: Array, taken: Array | None) -> Array:
    """Such frames are no copies of each other, however still the scene was."""
    if taken is None:
        return np.zeros(len(pairs), bool)
    (one, other), bursts = pairs.T, duplicates.groups(in_bursts, len(taken))
    return (bursts[one] == bursts[other]) & (taken[one] != taken[other])


def _confirmed(space: Space, pairs: Array) -> Array:
    """The pairs of rows that join copies, by their pixels."""
    from scipy.cluster.hierarchy import DisjointSet  # Slow to load, and no other query needs it.

    snapshot, ids = space.snapshot, space.snapshot.catalog.ids
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    # Linked pairs are taken together, so that few miniatures are read twice.
    pairs = pairs[np.argsort(duplicates.groups(pairs, len(ids))[pairs[:, 0]], kind="stable")]
    copies, confirmed = DisjointSet(np.unique(ids[pairs]).tolist()), np.zeros(len(pairs), bool)
    for first in range(0, len(pairs), _PAIRS_A_PASS):
        batch = ids[pairs[first : first + _PAIRS_A_PASS]].tolist()
        wanted = {row_id for pair in batch for row_id in pair}
        pixels = miniatures_of(snapshot, np.array([*wanted, *(copies[row_id] for row_id in wanted)]))
        for position, (one, other) in enumerate(batch, first):
            # The two sets' own representatives must match too, or a slow change would chain into one set.
            compared = {(one, other), (copies[one], copies[other])}
            if not copies.connected(one, other) and all(
                a in pixels and b in pixels and is_same_picture(pixels[a], pixels[b], FOR_DUPLICATES)
                for a, b in compared
            ):
                confirmed[position] = copies.merge(one, other)
    return pairs[confirmed]


def _near_pairs(space: Space) -> Array:
    """Pairs of rows. Sketches find those that stand apart from the rest, and the true distances decide."""
    keys = _nearest_sketches(space)
    pairs = duplicates.links(keys[:, None], np.arange(len(keys)), len(keys))
    distances = space.of_pairs(pairs)
    if not are_embeddings(space.reader.descriptors):
        return pairs[distances <= duplicates.GREATEST_DISTANCE]
    is_near, second = distances <= _GREATEST_EMBEDDED, candidates.ids_of(keys[pairs[:, 0], 1])
    in_doubt = np.flatnonzero(~is_near & (distances <= _GREATEST_APART) & (second >= 0))
    to_second = space.of_pairs(np.stack([pairs[in_doubt, 0], second[in_doubt]], axis=1))
    is_near[in_doubt] = distances[in_doubt] <= _APART * to_second
    return pairs[is_near]


def _nearest_sketches(space: Space) -> Array:
    sketches = _sketches(space)
    rows, depth = np.arange(len(sketches)), duplicates.ORDINARY_RANK
    n_cells = cells.cell_count(len(rows))
    sample = space.snapshot.catalog.sample(rows >= 0, n_cells * cells.SAMPLE_A_CELL)
    finder = cells.CellFinder(cells.fit_centroids(sketches[sample], n_cells))
    probes = finder.nearest(sketches, cells.probe_count(depth))
    return cells.search_shard(sketches, rows, probes, (rows, probes[:, 0], sketches), depth)


def _sketches(space: Space) -> Array:
    catalog, reader = space.snapshot.catalog, space.reader
    if space.snapshot.manifest.search_index:
        return SketchIndex(space.snapshot).sketches(catalog.ids)

    def points(ids: Array) -> list[Any]:
        metrics = enumerate(reader.metrics)
        return [sketch.euclidean_form(metric, reader.read(ids, position)) for position, metric in metrics]

    sample = points(catalog.ids[catalog.sample(catalog.ids >= 0, _SAMPLE_IMAGES)])
    projections = [sketch.Projection.fit(part, sketch.part_length(len(sample))) for part in sample]

    def projected(parts: list[Any]) -> list[Array]:
        return [projection.apply(part) for projection, part in zip(projections, parts, strict=True)]

    joint = sketch.fit_joint(projected(sample), np.ones(len(sample)))
    return np.vstack(
        [sketch.sketches(projected(points(chunk)), joint) for chunk in reader.in_chunks(catalog.ids)]
    )
