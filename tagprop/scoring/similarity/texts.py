"""How well every image matches a text, by the store's encoder that reads text."""

import logging
import threading
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial

import numpy as np
from scipy import sparse
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.features.encoders.protocol import TextReader
from tagprop.features.encoders.registry import ENCODERS
from tagprop.model import names
from tagprop.model.probability.curves import Curves, name_curves
from tagprop.model.probability.name_probabilities import Matches
from tagprop.scoring import tag_names
from tagprop.scoring.similarity.space import Space, Vectors
from tagprop.store.artifacts.model import TagNames
from tagprop.store.manifest import EncoderModel, text_descriptor

MAX_TEXT_LETTERS = 1000
# Past this many images, the search index chooses those that a text is compared with.
MAX_READ_WHOLE, MAX_CANDIDATES = 131_072, 32_768
_TEXTS_KEPT = 32
_READERS: dict[tuple[str, EncoderModel], TextReader] = {}  # They outlast a version.
_LOADING = threading.Lock()


class TextMatch:
    """One text's evidence, which has a mean of 0 and a spread of 1 over the collection."""

    def __init__(
        self,
        space: Space,
        position: int,
        direction: Array,
        sample: Array | None,
        by_name: Callable[[], tuple[Array, Array]],
    ) -> None:
        """With a `sample` of unit vectors to tell what is usual, images are read only when asked about.

        `by_name` gives the unit vectors of some images, and the probability that the text describes each.
        """
        self._space, self._position, self._direction, self._by_name = (
            space,
            position,
            direction,
            by_name,
        )
        usual = space.cosines(position, direction) if sample is None else sample @ direction
        self._all, self._as_evidence = usual if sample is None else None, names.evidence_beside(usual)

    def candidates(self, among: Array) -> Array:
        """Rows, ascending, that hold the best matches of those that `among` is true for."""
        if self._all is not None or np.count_nonzero(among) <= MAX_CANDIDATES:
            return np.flatnonzero(among)
        return self._space.along(self._position, self._direction, among, MAX_CANDIDATES)

    def at(self, rows: Array) -> Array:
        """The rows ascend."""
        if self._all is None:
            return self._as_evidence(self._space.cosines(self._position, self._direction, rows))
        return self._as_evidence(self._all[rows])

    def probabilities(self, rows: Array) -> Array:
        """The probability that the text describes each row's image. The rows ascend."""
        return expit(self.logits(self.at(rows)))

    def logits(self, evidence: Array) -> Array:
        return self._curve.logits(evidence.astype(float), 0)

    @cached_property
    def _curve(self) -> Curves:
        vectors, probabilities = self._by_name()
        evidence = self._as_evidence(vectors @ self._direction)[:, None]
        return name_curves(evidence, evidence, probabilities[:, None])

    def of_images(self, images: Vectors) -> Array:
        return self._as_evidence(names.unit(images[self._position]) @ self._direction)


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
        if len(text) > MAX_TEXT_LETTERS:
            raise InputError(f"The text is past the limit of {MAX_TEXT_LETTERS:,} characters.")
        known, common = self._known
        vector = known[text] if text in known else self._read([text])[0]
        others = [known[other] for other in known if other != text]
        direction = names.directions(np.stack([*others, vector]), common)[:, -1]
        is_large = self._snapshot.manifest.search_index and len(self._snapshot.catalog.ids) > MAX_READ_WHOLE
        # Only the run's own names have rivals. Other words may well be broader than a tag that wins.
        by_name = partial(self._by_name, np.stack([*others, vector]) if text in known else vector[None])
        return TextMatch(
            self._space, position, direction, self._sample.vectors if is_large else None, by_name
        )

    def _by_name(self, texts: Array) -> tuple[Array, Array]:
        """The sample's vectors, and their probabilities for the last of some texts."""
        matches = Matches(self._sample.vectors, self._nearest, texts, self._references)
        return self._sample.vectors, matches.probabilities(np.array([len(texts) - 1]))[:, 0]

    @property
    def _names(self) -> TagNames | None:
        is_usable = TagNames in self._snapshot and self._snapshot.manifest.is_current(TagNames)
        return self._snapshot[TagNames] if is_usable else None

    @cached_property
    def _sample(self) -> names.Seen:
        if self._names:
            return tag_names.stored_sample(self._names)
        ids = self._snapshot.catalog.ids[tag_names.sample_rows(self._snapshot.catalog)]
        return tag_names.seen(self._snapshot, partial(self._space.reader.read, ids))

    @cached_property
    def _nearest(self) -> sparse.csr_array:
        return names.nearest_in(self._sample, self._sample)

    @cached_property
    def _references(self) -> Array:
        if self._names and self._names.summary.references:
            return self._names.references.whole()
        return self._read(tag_names.reference_texts(), tag_names.REFERENCE_PROMPTS)

    @cached_property
    def _known(self) -> tuple[dict[str, Array], Array]:
        """The tags' names that the run has read, and the mean of the common words."""
        if (stored := self._names) is None:
            return {}, self._read(list(tag_names.COMMON_WORDS)).mean(axis=0)
        of_tags, of_common = np.split(stored.texts.whole(), [len(self._snapshot.catalog.vocabulary)])
        return dict(zip(stored.summary.texts, of_tags, strict=False)), of_common.mean(axis=0)

    def _read(self, texts: list[str], prompts: Sequence[str] = tag_names.PROMPTS) -> Array:
        source, model = self._encoder
        with _LOADING:
            if (source, model) not in _READERS:
                logging.getLogger("tagprop").info("Loading the text model of %s, once.", model.model)
                _READERS[source, model] = ENCODERS[source].text_reader(model.model, model.revision)
            return tag_names.mean_of_prompts(_READERS[source, model], texts, prompts)

    @property
    def _encoder(self) -> tuple[str, EncoderModel]:
        assert self._position is not None
        descriptor = self._snapshot.manifest.descriptors[self._position]
        assert descriptor.encoder
        return descriptor.source, descriptor.encoder
