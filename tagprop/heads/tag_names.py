"""The tags' names, read by an encoder that reads text, and set beside a sample of the collection."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import chain

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.extraction.encoders.protocol import TextReader
from tagprop.extraction.encoders.registry import ENCODERS
from tagprop.model.names import Names, Seen, directions, unit
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.artifacts.model import TagNames, TagNamesSummary
from tagprop.store.manifest import Descriptor, text_descriptor
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot

SAMPLE_IMAGES = 4096
PROMPTS = ("{}", "a photo of {}.", "a picture with {} in it")
# What all of these share is what any word shares with any image.
COMMON_WORDS = (
    *(
        "person",
        "child",
        "dog",
        "bird",
        "tree",
        "flower",
        "water",
        "mountain",
        "sky",
        "house",
        "street",
        "room",
    ),
    *("car", "boat", "food", "table", "sign", "tool", "night", "party", "sport", "drawing", "red", "pattern"),
)
_NAMES_A_TASK = 64  # Each task loads the text model, and then lets it go.


def sample_rows(catalog: Catalog) -> Array:
    """The rows that show what is usual in the collection, tagged or not."""
    return catalog.sample(~catalog.test, SAMPLE_IMAGES)


def sample_key(catalog: Catalog) -> list[object]:
    """What has the sample drawn again: a doubling or halving of a small collection, or other test images."""
    n_sampled = min(int(np.count_nonzero(~catalog.test)), SAMPLE_IMAGES)
    return [n_sampled.bit_length(), np.sort(catalog.hash_prefixes[catalog.test])]


def read_names(cluster: Cluster, snapshot: Snapshot, earlier: Snapshot | None) -> Snapshot:
    """The snapshot with its tags' names, where an encoder reads text. `earlier` lends those it has."""
    catalog, position = snapshot.catalog, text_descriptor(snapshot.manifest.descriptors)
    if position is None or TagNames in snapshot:
        return snapshot
    descriptor = snapshot.manifest.descriptors[position]
    texts = [catalog.summary.listed.get(tag) or tag for tag in catalog.vocabulary] + list(COMMON_WORDS)
    names = snapshot.store.artifact_for(TagNames, snapshot.manifest.space(), texts, sample_key(catalog))
    snapshot = snapshot.holding(names)
    if not names.is_whole():
        part = names.part(0)
        names.texts.write_whole(part, _embedded(cluster, descriptor, texts, _known(earlier, descriptor)))
        part.finish()
        write = partial(_write_sample, snapshot, catalog.ids[sample_rows(catalog)])
        cluster.fill("train-names-sample", names, 2, write)
        names.seal(2, TagNamesSummary(recipe=descriptor.recipe, texts=texts))
    return snapshot


def _known(earlier: Snapshot | None, descriptor: Descriptor) -> dict[str, Array]:
    if not (earlier and earlier.has_whole(TagNames) and earlier.manifest.is_current(TagNames)):
        return {}
    names = earlier[TagNames]
    is_alike = names.summary.recipe == descriptor.recipe
    return dict(zip(names.summary.texts, names.texts.whole(), strict=True)) if is_alike else {}


def _embedded(cluster: Cluster, descriptor: Descriptor, texts: list[str], known: dict[str, Array]) -> Array:
    new = [text for text in dict.fromkeys(texts) if text not in known]
    shares = [new[first : first + _NAMES_A_TASK] for first in range(0, len(new), _NAMES_A_TASK)]
    found = chain(*cluster.map("train-names", partial(_read_share, descriptor), shares))
    vectors = known | dict(zip(new, found, strict=True))
    return np.stack([vectors[text] for text in texts])


def _read_share(descriptor: Descriptor, texts: list[str]) -> Array:
    assert descriptor.encoder
    model = descriptor.encoder
    return mean_of_prompts(ENCODERS[descriptor.source].text_reader(model.model, model.revision), texts)


def mean_of_prompts(read: TextReader, texts: list[str]) -> Array:
    vectors = unit(read([prompt.format(text) for text in texts for prompt in PROMPTS]))
    return unit(vectors.reshape(len(texts), len(PROMPTS), -1).mean(axis=1))


def _write_sample(snapshot: Snapshot, ids: Array, part: Part) -> None:
    """The sample's vectors are kept here, as its images may leave the collection."""
    catalog, stored = snapshot.catalog, snapshot[TagNames]
    texts, common = np.split(stored.texts.whole(), [len(catalog.vocabulary)])
    read = partial(snapshot.descriptors().read, ids)
    for array, values in zip(
        (stored.sample_vectors, stored.sample_points), seen(snapshot, read), strict=True
    ):
        array.write_whole(part, values.astype(np.float16))
    contrasted = directions(texts, common.mean(axis=0))
    stored.directions.write_whole(part, contrasted)
    stored.usual.write_whole(part, Names(contrasted, _sample_of(stored)).usual_scores())


def seen(snapshot: Snapshot, read: Callable[[int], Array]) -> Seen:
    """Some images, from their vectors. They are compared by all of the store's encoders."""
    descriptors, position = snapshot.manifest.descriptors, text_descriptor(snapshot.manifest.descriptors)
    vectors = {other: unit(read(other)) for other, descriptor in enumerate(descriptors) if descriptor.encoder}
    assert position is not None
    scales = {other: np.float32(len(vectors) * descriptors[other].metric.scale) ** 0.5 for other in vectors}
    return Seen(vectors[position], np.hstack([vectors[other] / scales[other] for other in vectors]))


@lru_cache(maxsize=1)
def open_names(stored: TagNames) -> Names:
    """Pieces never change, so a process may keep this from task to task."""
    return Names(stored.directions.whole(), _sample_of(stored), stored.usual.whole())


def name_scores(snapshot: Snapshot, rows: Array) -> Array:
    """Some rows of the catalog × tags."""
    names = open_names(snapshot[TagNames])
    images = seen(snapshot, partial(snapshot.descriptors().read, snapshot.catalog.at(rows).ids))
    return names.scores(images.vectors, names.nearest(images))


def name_matches(snapshot: Snapshot, rows: Array) -> Array:
    """As `name_scores`, without the support of the nearest images."""
    position = text_descriptor(snapshot.manifest.descriptors)
    assert position is not None
    vectors = snapshot.descriptors().read(snapshot.catalog.at(rows).ids, position)
    return open_names(snapshot[TagNames]).matches(unit(vectors))


def _sample_of(stored: TagNames) -> Seen:
    return Seen(
        *(array.whole().astype(np.float32) for array in (stored.sample_vectors, stored.sample_points))
    )
