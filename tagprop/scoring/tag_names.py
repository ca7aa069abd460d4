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
from tagprop.model import dense, scenes
from tagprop.model.blending.names import (
    Cosines,
    Embeddings,
    NameScorer,
    directions,
    sample_neighbour_weights,
    unit,
)
from tagprop.model.probability import curves
from tagprop.model.probability.name_probabilities import NONSENSE, Matches
from tagprop.model.region_examples import RegionSpace
from tagprop.model.regions import Regions, of_best_picture
from tagprop.scoring.pictures import Pictures, regions_of
from tagprop.sources.tags.word_list import read_everyday_words
from tagprop.store.arrays import in_batches, ragged
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.model import TagNames, TagNamesSummary
from tagprop.store.cache import cached_model
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.manifest import CROPS, REGIONS, Descriptor, text_descriptor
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
_EXAMPLE_IMAGES = 1024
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
    inputs = snapshot.manifest.space(), texts, references, sample_key(catalog)
    of_regions = snapshot.manifest.item_hashes(REGIONS, CROPS)
    names = snapshot.store.artifact_for(TagNames, *inputs, *filter(None, [of_regions]))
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
    sample, regions = stored_sample(stored), regions_of(snapshot.manifest, read)
    best_region = Cosines.of(contrasted, sample.vectors, regions).best_region
    weight = scene_weight_of(regions, stored.references.whole())
    if regions and best_region is not None:
        stored.scene_weight.write_whole(output, np.array([weight]))
        stored.sample_regions.write_whole(output, ragged(regions.as_rows()))
        stored.sample_best_region.write_whole(output, best_region)
    stored.usual.write_whole(output, NameScorer(contrasted, sample, best_region, weight).score_scaling())


def scene_weight_of(regions: Regions | None, references: Array) -> float:
    return scenes.scene_weight(regions, references[: -len(NONSENSE)]) if regions else 0


def stored_scene_weight(snapshot: Snapshot) -> float:
    return float(snapshot[TagNames].scene_weight.whole()[0]) if snapshot.manifest.item(REGIONS) else 0


def seen(snapshot: Snapshot, read: Callable[[int], Array]) -> Embeddings:
    """Some images, from their vectors. They are compared by all of the store's encoders."""
    descriptors, position = snapshot.manifest.descriptors, text_descriptor(snapshot.manifest.descriptors)
    vectors = {other: unit(read(other)) for other, descriptor in enumerate(descriptors) if descriptor.encoder}
    assert position is not None
    scales = {other: np.float32(len(vectors) * descriptors[other].metric.scale) ** 0.5 for other in vectors}
    return Embeddings(vectors[position], np.hstack([vectors[other] / scales[other] for other in vectors]))


def open_names(snapshot: Snapshot) -> NameScorer:
    return _open_names(snapshot[TagNames], bool(snapshot.manifest.item(REGIONS)))


@cached_model
def _open_names(stored: TagNames, has_regions: bool) -> NameScorer:
    best_region = stored.sample_best_region.whole() if has_regions else None
    weight = float(stored.scene_weight.whole()[0]) if has_regions else 0
    return NameScorer(
        stored.directions.whole(), stored_sample(stored), best_region, weight, stored.usual.whole()
    )


def name_scores(snapshot: Snapshot, ids: Ids) -> Array:
    """Images × tags: how well each name fits, with the support of the nearest images."""
    names, images = open_names(snapshot), seen(snapshot, partial(snapshot.descriptors().read, ids))
    return names.scores(name_matches(snapshot, ids), names.nearest(images))


def name_matches(snapshot: Snapshot, ids: Ids) -> Array:
    """As `name_scores`, without the support of the nearest images."""
    pictures = Pictures(snapshot.manifest, partial(snapshot.descriptors().read, ids), len(ids))
    vectors = unit(pictures.read(text_descriptor(snapshot.manifest.descriptors) or 0))
    return of_best_picture(open_names(snapshot).matches(vectors, pictures.regions), pictures.starts)


def sample_matches(snapshot: Snapshot, ids: Ids, chosen: slice | None = None) -> Matches:
    """How some images match the tags' names, or the `chosen` stored texts, beside the everyday words."""
    stored, read = snapshot[TagNames], partial(snapshot.descriptors().read, ids)
    images, texts = (
        seen(snapshot, read),
        stored.texts.whole()[chosen or slice(len(snapshot.catalog.vocabulary))],
    )
    nearest, regions = sample_neighbour_weights(images, images), regions_of(snapshot.manifest, read)
    return Matches(images.vectors, regions, nearest, texts, stored.references.whole())


def stored_sample_regions(snapshot: Snapshot) -> Regions | None:
    if not (kind := snapshot.manifest.item(REGIONS)):
        return None
    return Regions.of_images(snapshot[TagNames].sample_regions.whole().tolist(), kind.length)


def region_space(snapshot: Snapshot) -> RegionSpace | None:
    kind = snapshot.manifest.item(REGIONS)
    return _region_space(snapshot[TagNames], kind.length) if kind and TagNames in snapshot else None


@cached_model
def _region_space(stored: TagNames, length: int) -> RegionSpace:
    return RegionSpace.of(Regions.of_images(stored.sample_regions.whole().tolist(), length))


def name_support(cluster: Cluster, snapshot: Snapshot, sampled: Ids) -> Array:
    """For each tag, how far its name bears out its examples, from 0 to 1."""
    taught = snapshot.catalog.sample("id IN (SELECT id FROM labels WHERE example)", _EXAMPLE_IMAGES)
    return cluster.map("names-support", partial(_name_support, snapshot, sampled), [taught])[0]


def _name_support(snapshot: Snapshot, sampled: Ids, taught: Ids) -> Array:
    ids, examples = np.union1d(sampled, taught), snapshot.catalog.at(taught).examples
    matches, positions = sample_matches(snapshot, ids), np.searchsorted(ids, taught)
    batches = dense.batches(np.arange(examples.shape[1]), max(len(ids), examples.shape[1]))
    totals = [
        examples[:, tag_ids].multiply(matches.probabilities(tag_ids)[positions]).sum(axis=0)
        for tag_ids in batches
    ]
    return curves.name_support(np.concatenate(totals), examples.sum(axis=0))


def stored_sample(stored: TagNames) -> Embeddings:
    return Embeddings(
        *(array.whole().astype(np.float32) for array in (stored.sample_vectors, stored.sample_points))
    )
