"""The miniatures of a version's images, and the suspected copies that they confirm."""

from contextlib import suppress

import numpy as np

from tagprop.compiled import Array, Ids
from tagprop.neighbours.miniatures import FOR_DUPLICATES, FOR_TAGS, is_same_picture, miniature
from tagprop.sources.decoding.contents import still
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.files import Unavailable, read_image_file
from tagprop.store.arrays import in_batches
from tagprop.store.files.locations import Location
from tagprop.store.segments import DescriptorReader
from tagprop.store.snapshot import Snapshot

_PAIRS_A_PASS = 8192


def miniatures_of(snapshot: Snapshot, ids: Ids) -> dict[int, Array]:
    """Read miniatures by id, or make them from the readable files if the version stores none."""
    manifest, ids = snapshot.manifest, np.unique(ids)
    if manifest.miniatures:
        stored = DescriptorReader(snapshot.store, manifest.segments, [manifest.miniatures]).read(ids, 0)
        return dict(zip(ids.tolist(), stored, strict=True))
    if not (folder := manifest.settings["images"]):
        return {}
    catalog, found = snapshot.catalog, {}
    for image_id, paths, sha256 in zip(ids.tolist(), catalog.paths(ids), catalog.sha256s(ids), strict=True):
        for path in paths:
            with suppress(Unavailable, Undecodable):
                content = read_image_file(Location(folder) / path, sha256)
                found[image_id] = miniature(still(content, manifest.settings["working_size"], path))
                break
    return found


def confirmed_originals(snapshot: Snapshot, originals: Ids, ids: Ids, of_new: Array | None = None) -> Ids:
    """Set each image's suspected original to −1 where the pixels differ.

    New images have −1 in `ids`, and their miniatures in `of_new`. Without pixels, the suspicion stands.
    """
    suspected = np.flatnonzero(originals >= 0)
    has_pixels = of_new is not None or (snapshot.manifest.settings["images"] and (ids >= 0).all())
    if not (len(suspected) and has_pixels):
        return originals
    stored = miniatures_of(snapshot, np.setdiff1d([originals[suspected], ids[suspected]], -1))
    confirmed = np.full_like(originals, -1)
    for position in suspected:
        copy = stored.get(ids[position]) if of_new is None else of_new[position]
        original = stored.get(originals[position])
        if copy is not None and original is not None and is_same_picture(original, copy, FOR_TAGS):
            confirmed[position] = originals[position]
    return confirmed


def confirmed_copies(snapshot: Snapshot, pairs: Ids) -> Ids:
    """Sort the images of pairs × 2 into sets of copies, by their pixels. Returns the pairs within a set."""
    from scipy.cluster.hierarchy import DisjointSet  # Slow to load, and seldom needed.

    sets = DisjointSet(np.unique(pairs).tolist())
    for batch in in_batches(pairs, _PAIRS_A_PASS):
        pixels = miniatures_of(snapshot, np.append(batch, [sets[image_id] for image_id in batch.flat]))
        for one, other in batch.tolist():
            # The two sets' representatives must match too, or a slow change would chain into one set.
            compared = {(one, other), (sets[one], sets[other])}
            if not sets.connected(one, other) and all(
                a in pixels and b in pixels and is_same_picture(pixels[a], pixels[b], FOR_DUPLICATES)
                for a, b in compared
            ):
                sets.merge(one, other)
    return pairs[[sets.connected(one, other) for one, other in pairs.tolist()]]
