"""What a search by text misses: the best matches of a few tags' names, by the index and among all images."""

import math
from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.model.blending.names import Cosines, standardiser_for
from tagprop.model.regions import of_best_picture
from tagprop.neighbours import candidates
from tagprop.scoring.similarity.texts import TextMatcher
from tagprop.store.artifacts.evaluation import TextSearchLoss
from tagprop.store.artifacts.model import TagNames
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.records import fingerprint
from tagprop.store.snapshot import Snapshot

N_TEXTS, N_BEST = 16, 20
_GROWTH = 1.1  # It is measured again each time that the collection has grown or shrunk by this factor.
_EVIDENCE_SCALE = 16
_IMAGES_A_TASK = 65_536


def estimate_text_loss(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    """The snapshot must have an index, and the tags' names."""
    catalog, index = snapshot.catalog, snapshot.manifest.search_index
    assert index
    # The order of the hashes keeps the choice when a tag is added.
    names = set(snapshot[TagNames].summary.texts[: len(catalog.vocabulary)])
    texts = sorted(names, key=fingerprint)[:N_TEXTS]
    uses_index, size = TextMatcher(snapshot).uses_index, int(math.log(catalog.n_images, _GROWTH))
    loss = snapshot.store.artifact_for(TextSearchLoss, uses_index and [index.centroids, texts, size])
    if not loss.is_whole():
        found = _fraction_found(cluster, snapshot, texts) if uses_index else 1.0
        loss.seal(
            0, {"exact": not uses_index, "texts": len(texts) * uses_index, "best": N_BEST, "found": found}
        )
    return snapshot.holding(loss)


def _fraction_found(cluster: Cluster, snapshot: Snapshot, texts: list[str]) -> float:
    [directions] = cluster.map("evaluate-text-directions", partial(_directions, snapshot), [texts])
    id_ranges = snapshot.catalog.id_ranges("all", _IMAGES_A_TASK)
    by_range = cluster.map("evaluate-text-exact", partial(_best_matches, snapshot, directions), id_ranges)
    best_ids = candidates.ids_of(np.sort(np.hstack(by_range), axis=1)[:, :N_BEST])
    of_texts = list(zip(directions, best_ids, strict=True))
    return float(np.mean(cluster.map("evaluate-text-index", partial(_found_by_index, snapshot), of_texts)))


def _directions(snapshot: Snapshot, texts: list[str]) -> Array:
    matcher = TextMatcher(snapshot)
    return np.stack([matcher.match(text).direction for text in texts])


def _best_matches(snapshot: Snapshot, directions: Array, id_range: IdRange) -> Array:
    """Give a range's best matches as candidate keys, texts × N_BEST."""
    ids, matcher = snapshot.catalog.ids_in(id_range), TextMatcher(snapshot)
    usual = Cosines.of(directions.T, matcher.sample.vectors, matcher.sample_regions)
    standardised = standardiser_for(usual, matcher.scene_weight)
    cosines, starts = matcher.stored_cosines(directions.T, ids)
    distances = np.exp(
        -of_best_picture(standardised(cosines), starts).T / _EVIDENCE_SCALE
    )  # Keys must be positive.
    return np.sort(candidates.pack(distances, np.broadcast_to(ids, distances.shape)), axis=1)[:, :N_BEST]


def _found_by_index(snapshot: Snapshot, text: tuple[Array, Ids]) -> float:
    direction, best_ids = text
    found_ids = TextMatcher(snapshot).candidates_by_index(direction, snapshot.catalog.has)
    return np.isin(best_ids, found_ids).mean()
