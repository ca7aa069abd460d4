"""A block of images with their neighbours' tags, laid out for the many passes of training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, jit


class Neighbourhoods(NamedTuple):
    """Precomputed neighbours.

    `ids` is images × K: row numbers of tagged images, nearest first, and −1 in empty places.
    `distances` is images × K × base distances.
    """

    ids: Array
    distances: Array


def no_neighbours(n_images: int) -> Neighbourhoods:
    return Neighbourhoods(np.empty((n_images, 0), np.int32), np.empty((n_images, 0, 1), np.float32))


class Slots(NamedTuple):
    """The (image, tag) pairs that need work: a neighbour has the tag, or the image itself does.

    Every other pair is an absent tag without votes, and takes the tag's background score. Where the images
    are not `complete`, only their known labels have slots, and the other pairs cost nothing.
    """

    offsets: Array
    tag_ids: Array
    present: Array
    complete: bool

    def as_matrix(self, values: Array, n_tags: int) -> sparse.csr_array:
        """Images × tags, from a value for each slot."""
        parts = (values, self.tag_ids.astype(np.int32), self.offsets.astype(np.int64))
        return sparse.csr_array(parts, shape=(len(self.offsets) - 1, n_tags))


@dataclass(frozen=True)
class Block:
    distances: Array  # images × base distances × K, so that the inner loops run over K
    valid: Array  # images × K
    slots: Slots
    ballot_offsets: Array  # For each image and neighbour, its range of `ballots`.
    ballots: Array  # The slots that a neighbour votes for, counted from the image's first.
    n_tags: int

    @classmethod
    def build(
        cls,
        neighbourhoods: Neighbourhoods,
        labels: sparse.csr_array,
        known: sparse.csr_array | None = None,
        complete: bool = True,
    ) -> "Block":
        """`labels` is indexed by the neighbours' ids. `known` holds the block's tags, which training needs.

        Unless `complete`, it has 1 for a tag that is known to be present and −1 for one known absent.
        """
        ids = np.ascontiguousarray(neighbourhoods.ids, np.int32)
        n_tags = labels.shape[1]
        if known is None:
            known = sparse.csr_array((len(ids), n_tags), dtype=bool)
        offsets, tag_ids, present, ballot_offsets, ballots = _lay_out(
            ids, _rows(labels), (*_rows(known), known.data > 0), n_tags, complete
        )
        distances = np.ascontiguousarray(neighbourhoods.distances.transpose(0, 2, 1), np.float32)
        return cls(
            distances, ids >= 0, Slots(offsets, tag_ids, present, complete), ballot_offsets, ballots, n_tags
        )

    def votes(self, neighbour_weights: Array) -> Array:
        """For each slot, the summed weight of the neighbours that have its tag."""
        return _cast(neighbour_weights, self.slots.offsets, self.ballot_offsets, self.ballots)

    def credit(self, slot_values: Array) -> Array:
        """The transpose of `votes`: for each neighbour, the sum over the slots that it votes for."""
        return _credit(
            slot_values, self.slots.offsets, self.ballot_offsets, self.ballots, self.valid.shape[1]
        )


class Blocks(Protocol):
    """Blocks held somewhere, in this process or on a cluster. Training needs only these two operations."""

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Blocks": ...

    def sum(self, function: Callable[..., Array], *arguments: Any) -> Array: ...


@dataclass(frozen=True)
class LocalBlocks:
    blocks: Sequence[Any]

    def map(self, function: Callable[..., Any], *arguments: Any) -> "LocalBlocks":
        return LocalBlocks([function(block, *arguments) for block in self.blocks])

    def sum(self, function: Callable[..., Array], *arguments: Any) -> Array:
        return np.sum(self.map(function, *arguments).blocks, axis=0)


def _rows(labels: sparse.csr_array) -> tuple[Array, Array]:
    return labels.indptr.astype(np.int64, copy=False), labels.indices.astype(np.int32, copy=False)


@jit
def _lay_out(
    ids: Array, labels: tuple[Array, Array], known: tuple[Array, Array, Array], n_tags: int, complete: bool
) -> tuple[Array, Array, Array, Array, Array]:
    (label_offsets, label_tag_ids), (known_offsets, known_tag_ids, known_present) = labels, known
    n_images, n_neighbours = ids.shape
    n_ballots = 0
    for neighbour in ids.ravel():
        if neighbour >= 0:
            n_ballots += label_offsets[neighbour + 1] - label_offsets[neighbour]
    offsets, ballot_offsets = np.zeros(n_images + 1, np.uint32), np.zeros(ids.size + 1, np.uint32)
    tag_ids, ballots = np.empty(n_ballots + len(known_tag_ids), np.uint32), np.empty(n_ballots, np.uint32)
    present = np.zeros(len(tag_ids), np.bool_)
    slot_of = np.full(n_tags, -1, np.int64)
    n_slots, n_ballots = 0, 0
    for image in range(n_images):
        first = n_slots
        for entry in range(known_offsets[image], known_offsets[image + 1]):
            slot_of[known_tag_ids[entry]], tag_ids[n_slots] = n_slots, known_tag_ids[entry]
            present[n_slots] = known_present[entry]
            n_slots += 1
        for rank in range(n_neighbours):
            neighbour = ids[image, rank]
            if neighbour >= 0:
                for tag_id in label_tag_ids[label_offsets[neighbour] : label_offsets[neighbour + 1]]:
                    if slot_of[tag_id] < first:
                        if not complete:
                            continue
                        slot_of[tag_id], tag_ids[n_slots] = n_slots, tag_id
                        n_slots += 1
                    ballots[n_ballots] = slot_of[tag_id] - first
                    n_ballots += 1
            ballot_offsets[image * n_neighbours + rank + 1] = n_ballots
        offsets[image + 1] = n_slots
    return offsets, tag_ids[:n_slots].copy(), present[:n_slots].copy(), ballot_offsets, ballots


@jit
def _cast(weights: Array, offsets: Array, ballot_offsets: Array, ballots: Array) -> Array:
    n_images, n_neighbours = weights.shape
    votes = np.zeros(offsets[-1])
    for image in range(n_images):
        image_votes, ranges = votes[offsets[image] :], ballot_offsets[image * n_neighbours :]
        for rank in range(n_neighbours):
            for ballot in range(ranges[rank], ranges[rank + 1]):
                image_votes[ballots[ballot]] += weights[image, rank]
    return votes


@jit
def _credit(values: Array, offsets: Array, ballot_offsets: Array, ballots: Array, n_neighbours: int) -> Array:
    credits = np.empty((len(offsets) - 1, n_neighbours))
    for image in range(len(credits)):
        image_values, ranges = values[offsets[image] :], ballot_offsets[image * n_neighbours :]
        for rank in range(n_neighbours):
            total = 0.0
            for ballot in range(ranges[rank], ranges[rank + 1]):
                total += image_values[ballots[ballot]]
            credits[image, rank] = total
    return credits
