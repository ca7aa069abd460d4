"""A block of images with their neighbours' tags, laid out for the many passes of training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, Ids, Mask, jit


class Neighbourhoods(NamedTuple):
    """Precomputed neighbours, as X for `TagProp(metric="precomputed")`. See Guillaumin et al., ICCV 2009.

    `ids` is images × K: row numbers of training images, nearest first, and −1 in empty places. A training
    image must not be its own neighbour. `distances` is images × K × base distances.

    >>> from tagprop import Neighbourhoods, TagProp
    >>> training = Neighbourhoods(np.array([[1, 2], [0, 3], [3, 0], [2, 1]]), np.tile([0.1, 1.0], (4, 1)))
    >>> model = TagProp("sd", metric="precomputed").fit(training, ["sea", "sea", "snow", "snow"])
    >>> model.predict(Neighbourhoods(np.array([[3, 0]]), np.array([[0.2, 0.9]]))).tolist()
    ['snow']
    """

    ids: Ids
    distances: Array


def no_neighbours(n_images: int) -> Neighbourhoods:
    return Neighbourhoods(np.empty((n_images, 0), np.int32), np.empty((n_images, 0, 1), np.float32))


class Entries(NamedTuple):
    """The entries of a sparse images × tags matrix, in CSR layout: an image or a neighbour has the tag.

    Every other pair is an absent tag without votes, and takes the tag's background score. Where the images
    are not `complete`, only their known labels are entries, and the other pairs cost nothing.
    """

    offsets: Array  # Image i has the entries from offsets[i] to offsets[i + 1].
    tag_ids: Ids
    present: Mask  # Whether the image itself has the entry's tag.
    complete: bool

    def as_matrix(self, values: Array, n_tags: int) -> sparse.csr_array:
        """Build the images × tags matrix from a value for each entry."""
        parts = (values, self.tag_ids.astype(np.int32), self.offsets.astype(np.int64))
        return sparse.csr_array(parts, shape=(len(self.offsets) - 1, n_tags))


@dataclass(frozen=True)
class Block:
    """Some images with their neighbours' distances and tags. Training passes over each block many times."""

    distances: Array  # Images × base distances × K, so that the inner loops run over K.
    valid: Mask  # Images × K: whether there is a neighbour in that place.
    entries: Entries
    target_offsets: Array  # Neighbour k of image i has the `targets` from target_offsets[i * K + k] on.
    targets: Array  # The entries that each neighbour votes for, counted from its image's first entry.
    n_tags: int

    @classmethod
    def build(
        cls,
        neighbourhoods: Neighbourhoods,
        labels: sparse.csr_array,
        known: sparse.csr_array | None = None,
        complete: bool = True,
    ) -> "Block":
        """Lay out a block. The neighbours' ids index `labels`. Training also needs the images' `known` tags.

        `known` is images × tags. Unless `complete`, it has 1 for a present tag and −1 for a known absent one.
        """
        ids = np.ascontiguousarray(neighbourhoods.ids, np.int32)
        n_tags = labels.shape[1]
        if known is None:
            known = sparse.csr_array((len(ids), n_tags), dtype=bool)
        offsets, tag_ids, present, target_offsets, targets = _lay_out(
            ids, _csr_indices(labels), (*_csr_indices(known), known.data > 0), n_tags, complete
        )
        distances = np.ascontiguousarray(neighbourhoods.distances.transpose(0, 2, 1), np.float32)
        entries = Entries(offsets, tag_ids, present, complete)
        return cls(distances, ids >= 0, entries, target_offsets, targets, n_tags)

    def votes(self, neighbour_weights: Array) -> Array:
        """Sum the weights, images × K, of the neighbours that have each entry's tag."""
        return _sum_votes(neighbour_weights, self.entries.offsets, self.target_offsets, self.targets)

    def weight_gradient(self, grad_votes: Array) -> Array:
        """Carry a gradient with respect to the entries' votes back to the neighbours' weights, images × K."""
        n_neighbours = self.valid.shape[1]
        return _sum_targets(grad_votes, self.entries.offsets, self.target_offsets, self.targets, n_neighbours)


class Blocks(Protocol):
    """Blocks held somewhere, in this process or on a cluster. Training needs only these two operations."""

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Blocks":
        """Call `function(block, *arguments)` on each block, and keep the results where the blocks are."""

    def sum(self, function: Callable[..., Array], *arguments: Any) -> Array:
        """Call `function(block, *arguments)` on each block, and add up the resulting arrays."""


@dataclass(frozen=True)
class LocalBlocks:
    blocks: Sequence[Any]

    def map(self, function: Callable[..., Any], *arguments: Any) -> "LocalBlocks":
        return LocalBlocks([function(block, *arguments) for block in self.blocks])

    def sum(self, function: Callable[..., Array], *arguments: Any) -> Array:
        return np.sum(self.map(function, *arguments).blocks, axis=0)


def _csr_indices(labels: sparse.csr_array) -> tuple[Array, Ids]:
    return labels.indptr.astype(np.int64, copy=False), labels.indices.astype(np.int32, copy=False)


@jit
def _lay_out(
    ids: Ids, labels: tuple[Array, Ids], known: tuple[Array, Ids, Mask], n_tags: int, complete: bool
) -> tuple[Array, Ids, Mask, Array, Array]:
    """Build the three arrays of `Entries`, and a block's `target_offsets` and `targets`."""
    (label_offsets, label_tag_ids), (known_offsets, known_tag_ids, known_present) = labels, known
    n_images, n_neighbours = ids.shape
    max_targets = 0
    for neighbour in ids.ravel():
        if neighbour >= 0:
            max_targets += label_offsets[neighbour + 1] - label_offsets[neighbour]
    offsets, target_offsets = np.zeros(n_images + 1, np.uint32), np.zeros(ids.size + 1, np.uint32)
    tag_ids, targets = np.empty(max_targets + len(known_tag_ids), np.uint32), np.empty(max_targets, np.uint32)
    present = np.zeros(len(tag_ids), np.bool_)
    last_entry = np.full(n_tags, -1, np.int64)  # Of each tag.
    n_entries, n_targets = 0, 0
    for image in range(n_images):
        first = n_entries
        for label in range(known_offsets[image], known_offsets[image + 1]):
            last_entry[known_tag_ids[label]], tag_ids[n_entries] = n_entries, known_tag_ids[label]
            present[n_entries] = known_present[label]
            n_entries += 1
        for rank in range(n_neighbours):
            neighbour = ids[image, rank]
            if neighbour >= 0:
                for tag_id in label_tag_ids[label_offsets[neighbour] : label_offsets[neighbour + 1]]:
                    if last_entry[tag_id] < first:  # This image has no entry for the tag yet.
                        if not complete:
                            continue
                        last_entry[tag_id], tag_ids[n_entries] = n_entries, tag_id
                        n_entries += 1
                    targets[n_targets] = last_entry[tag_id] - first
                    n_targets += 1
            target_offsets[image * n_neighbours + rank + 1] = n_targets
        offsets[image + 1] = n_entries
    return offsets, tag_ids[:n_entries].copy(), present[:n_entries].copy(), target_offsets, targets


@jit
def _sum_votes(weights: Array, offsets: Array, target_offsets: Array, targets: Array) -> Array:
    n_images, n_neighbours = weights.shape
    votes = np.zeros(offsets[-1])
    for image in range(n_images):
        image_votes, ranges = votes[offsets[image] :], target_offsets[image * n_neighbours :]
        for rank in range(n_neighbours):
            for target in range(ranges[rank], ranges[rank + 1]):
                image_votes[targets[target]] += weights[image, rank]
    return votes


@jit
def _sum_targets(values: Array, offsets: Array, target_offsets: Array, targets: Array, width: int) -> Array:
    sums = np.empty((len(offsets) - 1, width))
    for image in range(len(sums)):
        image_values, ranges = values[offsets[image] :], target_offsets[image * width :]
        for rank in range(width):
            total = 0.0
            for target in range(ranges[rank], ranges[rank + 1]):
                total += image_values[targets[target]]
            sums[image, rank] = total
    return sums
