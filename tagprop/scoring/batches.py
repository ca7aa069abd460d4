"""What the scorer needs to know of some images, besides their votes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.model.probability.calibration import remoteness
from tagprop.scoring.answers.classifiers import TagClassifier
from tagprop.scoring.calibration.events import in_new_event
from tagprop.scoring.copies import Copies
from tagprop.scoring.head import Images
from tagprop.scoring.similarity.space import Vectors
from tagprop.store.artifacts.rows import Rows
from tagprop.store.artifacts.votes import Votes
from tagprop.store.snapshot import Snapshot


class Batch(Protocol):
    """The arrays have an entry for each image, and `images` are positions in them."""

    @property
    def remoteness(self) -> Array: ...

    @property
    def in_new_event(self) -> Array: ...

    @property
    def originals(self) -> Array: ...

    def lack(self, images: Any, tag_ids: Any) -> Array:
        """Whether the owner has tagged an image, but not with that tag. The two broadcast together."""

    def refined(self, classifier: TagClassifier, images: Array, logits: Array) -> Array:
        """The model's logits of a taught tag, as its lesson has them."""


@dataclass(frozen=True)
class StoredBatch:
    """Rows of the catalog, which ascend."""

    snapshot: Snapshot
    copies: Copies
    rows: Array

    @cached_property
    def remoteness(self) -> Array:
        return self.snapshot[Votes].remoteness.take(self.rows)

    @cached_property
    def in_new_event(self) -> Array:
        return in_new_event(self.snapshot, self.rows)

    @cached_property
    def originals(self) -> Array:
        return self.copies.originals_at(self.rows)

    def lack(self, images: Any, tag_ids: Any) -> Array:
        is_tagged = self._labelled.training
        if not (is_tagged.any() and np.size(images)):
            return np.zeros((), bool)
        truth = self._labelled.truth
        if np.prod(truth.shape) <= dense.MAX_SCORES:  # To index a dense matrix is many times quicker.
            return is_tagged[images] & ~truth.toarray()[images, tag_ids]
        images, tag_ids = np.broadcast_arrays(images, tag_ids)
        return is_tagged[images] & ~truth[images.ravel(), tag_ids.ravel()].reshape(images.shape)

    def refined(self, classifier: TagClassifier, images: Array, logits: Array) -> Array:
        """In a large collection, the rows that the lesson leaves keep the model's."""
        known, of_known = classifier.at(self.rows[images])
        refined = logits.copy()
        refined[known] = of_known
        return refined

    @cached_property
    def _labelled(self) -> Rows:
        return self.snapshot.catalog.at(self.rows)


@dataclass(frozen=True)
class NewBatch:
    """Images that are not in the collection."""

    snapshot: Snapshot
    copies: Copies
    images: Images
    in_new_event: Array

    @cached_property
    def remoteness(self) -> Array:
        return remoteness(self.images.neighbourhoods)

    @cached_property
    def originals(self) -> Array:
        return self.copies.originals_of_new(self.images)

    def lack(self, images: Any, tag_ids: Any) -> Array:
        return np.zeros((), bool)

    def refined(self, classifier: TagClassifier, images: Array, logits: Array) -> Array:
        return classifier.of_images([matrix[images] for matrix in self._vectors], logits)

    @cached_property
    def _vectors(self) -> Vectors:
        return list(map(self.images.reading(), range(len(self.snapshot.manifest.descriptors))))
