"""What the scorer needs to know of a batch of images, besides their votes.

Each array has an entry for each image of the batch, and `images` are positions in the batch.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tagprop.compiled import Array, Ids, Mask
from tagprop.model import dense
from tagprop.model.probability.calibration import neighbour_distance
from tagprop.scoring.answers.classifiers import TagClassifier
from tagprop.scoring.calibration.events import in_new_event
from tagprop.scoring.head import Head, Images
from tagprop.store.artifacts.votes import Votes
from tagprop.store.catalog.images import CatalogImages
from tagprop.store.snapshot import Snapshot


@dataclass(frozen=True)
class StoredBatch:
    """Images of the collection, whose ids ascend."""

    snapshot: Snapshot
    ids: Ids

    @cached_property
    def neighbour_distance(self) -> Array:
        return self.snapshot[Votes].take("neighbour_distance", self.ids)

    @cached_property
    def in_new_event(self) -> Mask:
        return in_new_event(self.snapshot, self.ids)

    @cached_property
    def originals(self) -> Ids:
        """The id of the tagged image that each is a copy of, or −1."""
        return self.snapshot[Votes].take("originals", self.ids)

    @cached_property
    def in_catalog(self) -> CatalogImages:
        return self.snapshot.catalog.at(self.ids)

    def is_lacking(self, images: Any, tag_ids: Any) -> Mask:
        """Whether the owner has tagged an image, but not with that tag. The two broadcast together."""
        is_tagged = self.in_catalog.training
        if not (is_tagged.any() and np.size(images)):
            return np.zeros((), bool)
        truth = self.in_catalog.truth
        if np.prod(truth.shape) <= dense.MAX_SCORES:  # To index a dense matrix is many times quicker.
            return is_tagged[images] & ~truth.toarray()[images, tag_ids]
        images, tag_ids = np.broadcast_arrays(images, tag_ids)
        return is_tagged[images] & ~truth[images.ravel(), tag_ids.ravel()].reshape(images.shape)

    def taught_logits(self, classifier: TagClassifier, images: Array, model_logits: Array) -> Array:
        return classifier.of_stored(self.ids[images], model_logits)


@dataclass(frozen=True)
class NewBatch:
    """Images that are not in the collection. It has the attributes of `StoredBatch` that the scorer uses."""

    head: Head
    images: Images
    in_new_event: Mask

    @cached_property
    def neighbour_distance(self) -> Array:
        return neighbour_distance(self.images.neighbourhoods)

    @cached_property
    def originals(self) -> Ids:
        if not self.head.snapshot[Votes].summary.has_originals:
            return np.full(len(self.images.ids), -1, np.int32)
        return self.head.originals(self.images)

    def is_lacking(self, images: Any, tag_ids: Any) -> Mask:
        return np.zeros((), bool)

    def taught_logits(self, classifier: TagClassifier, images: Array, model_logits: Array) -> Array:
        return classifier.of_images(
            self.images.reading(images), self.images.facts().take(images), model_logits
        )


Batch = StoredBatch | NewBatch
