"""How well every image matches a text, by the store's encoder that reads text."""

import logging
import threading
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.extraction.encoders.protocol import TextReader
from tagprop.extraction.encoders.registry import ENCODERS
from tagprop.heads.tag_names import COMMON_WORDS, mean_of_prompts
from tagprop.model import names
from tagprop.query.space import Space, Vectors
from tagprop.store.artifacts.model import TagNames
from tagprop.store.manifest import EncoderModel, text_descriptor

MOST_TEXT_LETTERS = 1000
_TEXTS_KEPT = 32
_READERS: dict[tuple[str, EncoderModel], TextReader] = {}  # They outlast a version.
_LOADING = threading.Lock()


class TextMatch(NamedTuple):
    """`evidence` has a mean of 0 and a spread of 1 over the catalog's rows."""

    evidence: Array
    of_images: Callable[[Vectors], Array]


class Texts:
    def __init__(self, space: Space) -> None:
        self._space, self._snapshot = space, space.snapshot
        self._position = text_descriptor(self._snapshot.manifest.descriptors)
        self.match = lru_cache(maxsize=_TEXTS_KEPT)(self._match)

    @property
    def can_be_read(self) -> bool:
        return self._position is not None

    @property
    def is_loaded(self) -> bool:
        return self.can_be_read and self._encoder in _READERS

    def _match(self, text: str) -> TextMatch:
        if (position := self._position) is None:
            raise InputError(
                "This store's descriptors read no text. Run it with `--descriptors fast` or "
                "`--descriptors deep`, or search by a tag or by a similar image."
            )
        if len(text) > MOST_TEXT_LETTERS:
            raise InputError(f"The text is past the limit of {MOST_TEXT_LETTERS:,} characters.")
        known, common = self._known
        vector = known[text] if text in known else self._read([text])[0]
        others = [known[other] for other in known if other != text]
        direction = names.directions(np.stack([*others, vector]), common)[:, -1]
        cosines = np.concatenate([vectors @ direction for vectors in self._image_vectors(position)])
        as_evidence = names.evidence_beside(cosines)
        return TextMatch(
            as_evidence(cosines), lambda images: as_evidence(names.unit(images[position]) @ direction)
        )

    def _image_vectors(self, position: int) -> Iterable[Array]:
        reader = self._space.reader
        chunks = reader.in_chunks(self._snapshot.catalog.ids)
        if self._space.is_small:
            return [self._all_vectors]
        return (names.unit(reader.read(chunk, position)) for chunk in chunks)

    @cached_property
    def _all_vectors(self) -> Array:
        assert self._position is not None
        return names.unit(self._space.reader.read(self._snapshot.catalog.ids, self._position))

    @cached_property
    def _known(self) -> tuple[dict[str, Array], Array]:
        """The tags' names that the run has read, and the mean of the common words."""
        if not (TagNames in self._snapshot and self._snapshot.manifest.is_current(TagNames)):
            return {}, self._read(list(COMMON_WORDS)).mean(axis=0)
        stored, n_tags = self._snapshot[TagNames], len(self._snapshot.catalog.vocabulary)
        of_tags, of_common = np.split(stored.texts.whole(), [n_tags])
        return dict(zip(stored.summary.texts, of_tags, strict=False)), of_common.mean(axis=0)

    def _read(self, texts: list[str]) -> Array:
        source, model = self._encoder
        with _LOADING:
            if (source, model) not in _READERS:
                logging.getLogger("tagprop").info("Loading the text model of %s, once.", model.model)
                _READERS[source, model] = ENCODERS[source].text_reader(model.model, model.revision)
            return mean_of_prompts(_READERS[source, model], texts)

    @property
    def _encoder(self) -> tuple[str, EncoderModel]:
        assert self._position is not None
        descriptor = self._snapshot.manifest.descriptors[self._position]
        assert descriptor.encoder
        return descriptor.source, descriptor.encoder
