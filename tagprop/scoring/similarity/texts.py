"""How well images match a text, by the store's encoder that reads text."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from tagprop.catalog.image_sets import ImageSet
from tagprop.compiled import Array, Ids, Mask, Vectors
from tagprop.errors import InputError
from tagprop.features.encoders.protocol import TextReader
from tagprop.features.encoders.registry import ENCODERS
from tagprop.model.blending import names
from tagprop.model.probability.curves import Curves, name_curves
from tagprop.model.probability.name_probabilities import Matches
from tagprop.model.regions import Regions, of_best_picture
from tagprop.scoring import tag_names
from tagprop.scoring.neighbour_search import Read
from tagprop.scoring.pictures import Pictures, regions_of
from tagprop.scoring.search_index import SketchIndex
from tagprop.store.artifacts.model import TagNames
from tagprop.store.cache import cached_model
from tagprop.store.manifest import EncoderModel, text_descriptor
from tagprop.store.snapshot import Snapshot

# Past the first number of images, the search index chooses the second number to compare with a text.
MAX_READ_WHOLE, MAX_CANDIDATES = 131_072, 32_768
_READING = threading.Lock()


class PictureCosines(NamedTuple):
    """A text's cosines with the pictures of some images, and where each image's pictures begin."""

    cosines: names.Cosines
    starts: Array

    @classmethod
    def joined(cls, parts: Sequence["PictureCosines"]) -> "PictureCosines":
        offsets = np.cumsum([0, *(len(part.cosines.whole) for part in parts[:-1])])
        by_field: Any = zip(*(part.cosines for part in parts), strict=True)
        cosines = names.Cosines(*(np.concatenate(arrays) for arrays in by_field if arrays[0] is not None))
        starts = [part.starts + offset for part, offset in zip(parts, offsets, strict=True)]
        return cls(cosines, np.concatenate(starts))


class TextMatcher:
    """Compares texts with one version's images. A text's *direction* is what sets it apart from the tags."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._reader = snapshot, snapshot.descriptors()
        self._position = text_descriptor(snapshot.manifest.descriptors)

    @property
    def can_be_read(self) -> bool:
        return self._position is not None

    @property
    def is_loaded(self) -> bool:
        return self.can_be_read and _text_reader.cache_info().currsize > 0

    @property
    def uses_index(self) -> bool:
        return bool(self.snapshot.manifest.query_index) and self.snapshot.catalog.n_images > MAX_READ_WHOLE

    @property
    def position(self) -> int:
        """The position of the descriptor that can be compared with text."""
        if self._position is None:
            raise InputError(
                "This store's descriptors read no text, and no caption or file name has those words. Run it "
                "with `--descriptors fast` or `--descriptors deep`, or search by a tag or a similar image."
            )
        return self._position

    @cached_model
    def match(self, text: str) -> "TextMatch":
        known, common = self._known
        vector = known[text] if text in known else self._read([text])[0]
        texts = np.stack([*(known[other] for other in known if other != text), vector])
        # Only a tag's own name has the others as rivals. Another word may be broader than a tag that wins.
        return TextMatch(self, names.directions(texts, common)[:, -1], texts if text in known else texts[-1:])

    def cosines(self, direction: Array, read: Read, n_images: int) -> "PictureCosines":
        pictures = Pictures(self.snapshot.manifest, read, n_images)
        vectors = names.unit(pictures.read(self.position))
        return PictureCosines(names.Cosines.of(direction, vectors, pictures.regions), pictures.starts)

    def stored_cosines(self, direction: Array, ids: Ids) -> "PictureCosines":
        """Compare the pictures of stored images, whose ids ascend, with a direction."""
        chunks = list(self._reader.in_chunks(ids)) or [ids]
        return PictureCosines.joined(
            [self.cosines(direction, partial(self._reader.read, chunk), len(chunk)) for chunk in chunks]
        )

    def candidates_by_index(self, direction: Array, are_usable: Callable[[Ids], Mask]) -> Ids:
        """List about MAX_CANDIDATES images, ascending, from the cells that lie farthest in a direction."""
        found = []
        for ids in SketchIndex(self.snapshot).ids_along(self.position, direction):
            found.append(ids[are_usable(ids)])
            if sum(map(len, found)) >= MAX_CANDIDATES:
                break
        return np.sort(np.concatenate(found))

    def sample_probabilities(self, texts: Vectors) -> Array:
        """For each image of the sample, the probability that the last of some rival texts describes it."""
        matches = Matches(self.sample.vectors, self.sample_regions, self._nearest, texts, self._references)
        return matches.probabilities(np.array([len(texts) - 1]))[:, 0]

    @cached_property
    def sample(self) -> names.Embeddings:
        """The images that show what is usual in the collection."""
        if TagNames in self.snapshot:
            return tag_names.stored_sample(self.snapshot[TagNames])
        ids = tag_names.sample_ids(self.snapshot.catalog)
        return tag_names.seen(self.snapshot, partial(self._reader.read, ids))

    @cached_property
    def sample_regions(self) -> Regions | None:
        if TagNames in self.snapshot:
            return tag_names.stored_sample_regions(self.snapshot)
        ids = tag_names.sample_ids(self.snapshot.catalog)
        return regions_of(self.snapshot.manifest, partial(self._reader.read, ids))

    @cached_property
    def scene_weight(self) -> float:
        if TagNames in self.snapshot:
            return tag_names.stored_scene_weight(self.snapshot)
        return tag_names.scene_weight_of(self.sample_regions, self._references) if self.sample_regions else 0

    @cached_property
    def _nearest(self) -> sparse.csr_array:
        return names.sample_neighbour_weights(self.sample, self.sample)

    @cached_property
    def _references(self) -> Vectors:
        if TagNames in self.snapshot and self.snapshot[TagNames].summary.references:
            return self.snapshot[TagNames].references.whole()
        return self._read(tag_names.reference_texts(), tag_names.REFERENCE_PROMPTS)

    @cached_property
    def _known(self) -> tuple[dict[str, Array], Array]:
        """The vectors of the tags' names that the run has read, and the mean of the common words."""
        if TagNames not in self.snapshot:
            return {}, self._read(list(tag_names.COMMON_WORDS)).mean(axis=0)
        stored = self.snapshot[TagNames]
        of_tags, of_common = np.split(stored.texts.whole(), [len(self.snapshot.catalog.vocabulary)])
        return dict(zip(stored.summary.texts, of_tags, strict=False)), of_common.mean(axis=0)

    def _read(self, texts: list[str], prompts: Sequence[str] = tag_names.PROMPTS) -> Vectors:
        descriptor = self.snapshot.manifest.descriptors[self.position]
        with _READING:
            return tag_names.mean_of_prompts(
                _text_reader(descriptor.source, descriptor.encoder), texts, prompts
            )


@dataclass(frozen=True, eq=False)
class TextMatch:
    """One text's *evidence* on images: a z-score, with a mean of 0 and a spread of 1 over the collection."""

    matcher: TextMatcher
    direction: Array
    rival_texts: Vectors  # The text's own vector is the last.

    def candidates(self, among: ImageSet) -> Ids:
        """List the images of a set that are worth comparing with the text, ascending."""
        if self.matcher.uses_index and among.size > MAX_CANDIDATES:
            return self.matcher.candidates_by_index(self.direction, among.contains)
        return among.ids()

    def evidence(self, ids: Ids) -> Array:
        """The evidence on stored images, whose ids ascend."""
        if self.matcher.uses_index:
            return self._of_best_picture(self.matcher.stored_cosines(self.direction, ids))
        return self._all_evidence[np.searchsorted(self._all_cosines[0], ids)]

    def evidence_of(self, read: Read, n_images: int) -> Array:
        return self._of_best_picture(self.matcher.cosines(self.direction, read, n_images))

    def evidence_by_picture(self, read: Read, n_images: int) -> Array:
        return self._as_evidence(self.matcher.cosines(self.direction, read, n_images).cosines)

    def logits(self, evidence: Array) -> Array:
        return self._curve.logits(evidence.astype(float), 0)

    def probabilities(self, ids: Ids) -> Array:
        """The probability that the text describes each image. The ids ascend."""
        return expit(self.logits(self.evidence(ids)))

    def _of_best_picture(self, found: PictureCosines) -> Array:
        return of_best_picture(self._as_evidence(found.cosines), found.starts)

    @cached_property
    def _all_cosines(self) -> tuple[Ids, PictureCosines]:
        ids = ImageSet(self.matcher.snapshot.catalog).ids()
        return ids, self.matcher.stored_cosines(self.direction, ids)

    @cached_property
    def _all_evidence(self) -> Array:
        return self._of_best_picture(self._all_cosines[1])

    @cached_property
    def _sample_cosines(self) -> names.Cosines:
        return names.Cosines.of(self.direction, self.matcher.sample.vectors, self.matcher.sample_regions)

    @cached_property
    def _as_evidence(self) -> Callable[[names.Cosines], Array]:
        usual = self._sample_cosines if self.matcher.uses_index else self._all_cosines[1].cosines
        return names.standardiser_for(usual, self.matcher.scene_weight)

    @cached_property
    def _curve(self) -> Curves:
        evidence = self._as_evidence(self._sample_cosines)[:, None]
        return name_curves(evidence, evidence, self.matcher.sample_probabilities(self.rival_texts)[:, None])


@cache
def _text_reader(source: str, model: EncoderModel) -> TextReader:
    logging.getLogger("tagprop").info("Loading the text model of %s, once.", model.model)
    return ENCODERS[source].text_reader(model.model, model.revision)
