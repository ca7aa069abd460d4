"""Groups of images that are nearly the same: identical files, re-saved copies, and bursts."""

from typing import Any

import numpy as np

from tagprop.compiled import Array
from tagprop.neighbours import candidates, cells, duplicates, sketch
from tagprop.query.search_index import SketchIndex
from tagprop.query.space import Space
from tagprop.store.locations import printable
from tagprop.store.manifest import are_embeddings

_SAMPLE_IMAGES = 1000
# Under embeddings, other photos of one subject come as near as 0.15, and a small copy may be as far as 0.3.
_GREATEST_EMBEDDED, _GREATEST_APART, _APART = 0.1, 0.3, 0.5
_BURST_GAP, _GREATEST_IN_A_BURST = np.timedelta64(3, "s"), 0.6


def duplicate_groups(space: Space) -> list[dict[str, Any]]:
    """The largest come first. A burst's frames are in the order in which they were taken."""
    catalog = space.snapshot.catalog
    consecutive = _consecutive(catalog.taken)
    pairs = np.vstack([_alike(space), consecutive[space.of_pairs(consecutive) <= _GREATEST_IN_A_BURST]])
    numbers = duplicates.groups(pairs, len(catalog.ids))
    n_files = np.bincount(np.searchsorted(catalog.ids, catalog.file_ids[catalog.file_ids >= 0]))
    rows = np.flatnonzero(np.bincount(numbers, n_files)[numbers] > 1)
    rows = rows[np.argsort(numbers[rows], kind="stable")]
    groups = [
        _group(space, members)
        for members in np.split(rows, np.flatnonzero(np.diff(numbers[rows])) + 1)
        if len(members)
    ]
    return sorted(groups, key=lambda group: (-len(group["paths"]), group["paths"]))


def _group(space: Space, rows: Array) -> dict[str, Any]:
    catalog = space.snapshot.catalog
    times = [""] * len(rows) if catalog.taken is None else catalog.taken[rows].astype(str).tolist()
    files = sorted(
        (time, printable(path), sha256)
        for time, paths, sha256 in zip(times, catalog.paths(rows), catalog.sha256s(rows), strict=True)
        for path in paths
    )
    kind = "identical" if len(rows) == 1 else "burst" if len(set(times) - {"", "NaT"}) > 1 else "alike"
    return {"kind": kind, "paths": [path for _, path, _ in files], "images": [sha256 for *_, sha256 in files]}


def _consecutive(taken: Array | None) -> Array:
    if taken is None:
        return np.empty((0, 2), int)
    order = np.argsort(taken, kind="stable")
    firsts = np.flatnonzero(np.diff(taken[order]) <= _BURST_GAP)
    return np.stack([order[firsts], order[firsts + 1]], axis=1)


def _alike(space: Space) -> Array:
    """Pairs of rows. Sketches find those that stand apart from the rest, and the true distances decide."""
    keys = _nearest_sketches(space)
    pairs = duplicates.links(keys[:, None], np.arange(len(keys)), len(keys))
    distances = space.of_pairs(pairs)
    if not are_embeddings(space.reader.descriptors):
        return pairs[distances <= duplicates.GREATEST_DISTANCE]
    is_alike, second = distances <= _GREATEST_EMBEDDED, candidates.ids_of(keys[pairs[:, 0], 1])
    in_doubt = np.flatnonzero(~is_alike & (distances <= _GREATEST_APART) & (second >= 0))
    to_second = space.of_pairs(np.stack([pairs[in_doubt, 0], second[in_doubt]], axis=1))
    is_alike[in_doubt] = distances[in_doubt] <= _APART * to_second
    return pairs[is_alike]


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
