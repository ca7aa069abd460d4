"""Results by image id, of which a version writes only those that have changed.

Such an artifact is a *layer*. It holds the results of some images, in shards of ascending ids, and names the
earlier layers that hold the others. The newest layer that has an id counts.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from tagprop.compiled import Array, Ids
from tagprop.store.arrays import shared_positions
from tagprop.store.artifact import ArrayField, Artifact, Record
from tagprop.store.cache import cached_read

MAX_LAYERS = 6
_MAX_DEAD_FRACTION = 1 / 3


class LayerSummary(Record):
    earlier: list[str] = []  # The names of the earlier layers, oldest first.
    n_images: int = 0  # In this layer.
    first_ids: list[int] = []  # The first id of each of its shards.


SomeSummary = TypeVar("SomeSummary", bound=LayerSummary)


class Layer(Artifact[SomeSummary]):
    """One task writes one shard, which is one chunk of each array."""

    ids = ArrayField()

    def borrowed(self) -> list[str]:
        return self.summary.earlier

    @property
    def layers(self) -> list[Self]:
        """Oldest first. Not cached, as the cycle would keep a task's objects until a full collection."""
        return [*self._earlier, self]

    @cached_property
    def _earlier(self) -> list[Self]:
        return [type(self)(self.location.parent / name) for name in self.borrowed()]

    @cached_property
    def _first_ids(self) -> Ids:
        return np.array(self.summary.first_ids, np.int32)

    @cached_read
    def shard_ids(self, shard: int) -> Ids:
        return self.ids.chunk(shard)

    def locate(self, ids: Ids) -> Iterator[tuple[Self, int, Array, Array]]:
        """Find the current results of some ids, which ascend.

        Yields a layer, one of its shards, the positions in `ids` that the shard serves, and their rows in it.
        """
        missing = np.arange(len(ids))
        for layer in reversed(self.layers):
            wanted, is_found = ids[missing], np.zeros(len(missing), bool)
            bounds = np.append(np.searchsorted(wanted, layer._first_ids), len(wanted))
            for shard in np.flatnonzero(np.diff(bounds)).tolist():
                found, rows = shared_positions(
                    wanted[bounds[shard] : bounds[shard + 1]], layer.shard_ids(shard)
                )
                if len(found):
                    is_found[bounds[shard] + found] = True
                    yield layer, shard, missing[bounds[shard] + found], rows
            missing = missing[~is_found]
        assert not len(missing), f"{self.name} has no result for the image {ids[missing[0]]}."

    def take(self, name: str, ids: Ids) -> Array:
        """The rows of one array for some ids, which ascend."""
        with_images = next(layer for layer in self.layers if layer.summary.n_images)
        taken = with_images.array(name).empty(len(ids))
        for layer, shard, positions, rows in self.locate(ids):
            taken[positions] = layer._chunk(name, shard)[rows]
        return taken

    def _chunk(self, name: str, shard: int) -> Array:
        return self.array(name).chunk(shard)

    def ids_written_since(self, earlier: Self) -> Ids | None:
        """The ids whose results may differ from an earlier version's. None where the two share no layer.

        The earlier version's own layers count too: where a change is taken back, this one is the older.
        """
        if self.layers[0] != earlier.layers[0]:
            return None
        return ids_in(list(set(self.layers) ^ set(earlier.layers)))


def ids_in(layers: Sequence[Layer[Any]]) -> Ids:
    """The ids that any of some layers hold, ascending."""
    of_layers = (layer.ids.whole() for layer in layers if layer.summary.n_images)
    return np.unique(np.concatenate([np.empty(0, np.int32), *of_layers]))


def has_many_dead(n_live: int, n_stored: int) -> bool:
    """Whether so much of what is stored is of deleted images, or outdated, that it is worth writing again."""
    return n_live < (1 - _MAX_DEAD_FRACTION) * n_stored


def first_to_merge(sizes: Sequence[int]) -> int:
    """Of layers or segments, oldest first: the position from which they are merged into one.

    One joins those after it once they are half its size, so that an image is seldom written again.
    """
    if len(sizes) <= MAX_LAYERS:
        return len(sizes)
    joining = (position for position, size in enumerate(sizes[:-1]) if size <= 2 * sum(sizes[position + 1 :]))
    return next(joining, len(sizes) - 2)
