"""The tags' names, read by an encoder that reads text, and set beside a sample of the collection."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.errors import InputError
from tagprop.features.encoders.protocol import TextReader
from tagprop.features.encoders.registry import ENCODERS
from tagprop.model.blending.names import Embeddings, NameScorer, directions, sample_neighbour_weights, unit
from tagprop.model.probability.name_probabilities import NONSENSE, Matches
from tagprop.sources.tags.word_list import read_everyday_words
from tagprop.store.arrays import in_batches
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.model import TagNames, TagNamesSummary
from tagprop.store.cache import cached_model
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.manifest import Descriptor, text_descriptor
from tagprop.store.snapshot import Snapshot

SAMPLE_IMAGES = 4096
PROMPTS = ("{}", "a photo of {}.", "a picture with {} in it")
REFERENCE_PROMPTS = PROMPTS[1:2]  # There are many, and two more prompts each would gain little.
# The mean of these words' vectors is what any word has in common with any image.
COMMON_WORDS = (
    *("person", "child", "dog", "bird", "tree", "flower", "water", "mountain"),
    *("sky", "house", "street", "room", "car", "boat", "food", "table"),
    *("sign", "tool", "night", "party", "sport", "drawing", "red", "pattern"),
)
_PROMPTS_A_TASK = 192  # Each task loads the text model, and then lets it go.


def sample_ids(catalog: Catalog) -> Ids:
    """The images that show what is usual in the collection, tagged or not."""
    return catalog.sample("NOT test", SAMPLE_IMAGES)


def sample_key(catalog: Catalog) -> list[object]:
    """What has the sample drawn again: a doubling or halving of a small collection, or other test images."""
    n_sampled = min(catalog.n_images - catalog.totals.n_test, SAMPLE_IMAGES)
    return [n_sampled.bit_length(), catalog.fingerprint("SELECT hash_prefix FROM images WHERE test")]


def read_names(cluster: Cluster, snapshot: Snapshot, earlier: Snapshot | None) -> Snapshot:
    """The snapshot with its tags' names, where an encoder reads text. `earlier` lends those it has."""
    catalog, position = snapshot.catalog, text_descriptor(snapshot.manifest.descriptors)
    if position is None or TagNames in snapshot:
        return snapshot
    if catalog.totals.n_test == catalog.n_images:
        raise InputError(
            "Every image is in the test split. Names are judged on other images, so give it some."
        )
    descriptor = snapshot.manifest.descriptors[position]
    texts = [catalog.summary.listed.get(tag) or tag for tag in catalog.vocabulary] + list(COMMON_WORDS)
    references = reference_texts()
    names = snapshot.store.artifact_for(
        TagNames, snapshot.manifest.space(), texts, references, sample_key(catalog)
    )
    snapshot = snapshot.holding(names)
    if not names.is_whole():
        output = names.output(0)
        known_names, known_references = _known(earlier, descriptor)
        names.texts.write_whole(output, _embedded(cluster, descriptor, texts, known_names, PROMPTS))
        names.references.write_whole(
            output, _embedded(cluster, descriptor, references, known_references, REFERENCE_PROMPTS)
        )
        output.finish()
        write = partial(_write_sample, snapshot, sample_ids(catalog))
        cluster.fill("train-names-sample", names, 2, write)
        names.seal(2, TagNamesSummary(config_hash=descriptor.config_hash, texts=texts, references=references))
    return snapshot


@cache
def reference_texts() -> list[str]:
    """The everyday words, beside which a name's match on an image is high or low, and some nonsense."""
    return [word.description or word.keyword[-1] for word in read_everyday_words()] + list(NONSENSE)


def _known(earlier: Snapshot | None, descriptor: Descriptor) -> tuple[dict[str, Array], dict[str, Array]]:
    """The vectors of the names and of the references that an earlier version has read."""
    if not (earlier and earlier.has_whole(TagNames) and earlier.manifest.is_current(TagNames)):
        return {}, {}
    names, summary = earlier[TagNames], earlier[TagNames].summary
    if summary.config_hash != descriptor.config_hash:
        return {}, {}
    references = names.references.whole() if summary.references else np.empty(0)
    of_names = dict(zip(summary.texts, names.texts.whole(), strict=True))
    return of_names, dict(zip(summary.references, references, strict=True))


def _embedded(
    cluster: Cluster,
    descriptor: Descriptor,
    texts: list[str],
    known: dict[str, Array],
    prompts: Sequence[str],
) -> Array:
    new, step = [text for text in dict.fromkeys(texts) if text not in known], _PROMPTS_A_TASK // len(prompts)
    batches = in_batches(new, step)
    found = chain(*cluster.map("train-names", partial(_read_texts, descriptor, prompts), batches))
    vectors = known | dict(zip(new, found, strict=True))
    return np.stack([vectors[text] for text in texts])


def _read_texts(descriptor: Descriptor, prompts: Sequence[str], texts: list[str]) -> Array:
    assert descriptor.encoder
    model = descriptor.encoder
    return mean_of_prompts(
        ENCODERS[descriptor.source].text_reader(model.model, model.revision), texts, prompts
    )


def mean_of_prompts(read: TextReader, texts: list[str], prompts: Sequence[str] = PROMPTS) -> Array:
    vectors = unit(read([prompt.format(text) for text in texts for prompt in prompts]))
    return unit(vectors.reshape(len(texts), len(prompts), -1).mean(axis=1))


def _write_sample(snapshot: Snapshot, ids: Array, output: TaskOutput) -> None:
    """The sample's vectors are kept here, as its images may leave the collection."""
    catalog, stored = snapshot.catalog, snapshot[TagNames]
    texts, common = np.split(stored.texts.whole(), [len(catalog.vocabulary)])
    read = partial(snapshot.descriptors().read, ids)
    for array, values in zip(
        (stored.sample_vectors, stored.sample_points), seen(snapshot, read), strict=True
    ):
        array.write_whole(output, values.astype(np.float16))
    contrasted = directions(texts, common.mean(axis=0))
    stored.directions.write_whole(output, contrasted)
    stored.usual.write_whole(output, NameScorer(contrasted, stored_sample(stored)).score_scaling())


def seen(snapshot: Snapshot, read: Callable[[int], Array]) -> Embeddings:
    """Some images, from their vectors. They are compared by all of the store's encoders."""
    descriptors, position = snapshot.manifest.descriptors, text_descriptor(snapshot.manifest.descriptors)
    vectors = {other: unit(read(other)) for other, descriptor in enumerate(descriptors) if descriptor.encoder}
    assert position is not None
    scales = {other: np.float32(len(vectors) * descriptors[other].metric.scale) ** 0.5 for other in vectors}
    return Embeddings(vectors[position], np.hstack([vectors[other] / scales[other] for other in vectors]))


@cached_model
def open_names(stored: TagNames) -> NameScorer:
    return NameScorer(stored.directions.whole(), stored_sample(stored), stored.usual.whole())


def name_scores(snapshot: Snapshot, ids: Ids) -> Array:
    """Images × tags: how well each name fits, with the support of the nearest images."""
    names = open_names(snapshot[TagNames])
    images = seen(snapshot, partial(snapshot.descriptors().read, ids))
    return names.scores(images.vectors, names.nearest(images))


def name_matches(snapshot: Snapshot, ids: Ids) -> Array:
    """As `name_scores`, without the support of the nearest images."""
    position = text_descriptor(snapshot.manifest.descriptors)
    assert position is not None
    vectors = snapshot.descriptors().read(ids, position)
    return open_names(snapshot[TagNames]).matches(unit(vectors))


def sample_matches(snapshot: Snapshot, ids: Ids) -> Matches:
    """How some images match the tags' names, beside the everyday words."""
    stored, catalog = snapshot[TagNames], snapshot.catalog
    images = seen(snapshot, partial(snapshot.descriptors().read, ids))
    texts = stored.texts.whole()[: len(catalog.vocabulary)]
    return Matches(images.vectors, sample_neighbour_weights(images, images), texts, stored.references.whole())


def stored_sample(stored: TagNames) -> Embeddings:
    return Embeddings(
        *(array.whole().astype(np.float32) for array in (stored.sample_vectors, stored.sample_points))
    )
