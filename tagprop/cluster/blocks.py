"""Training blocks that stay on the workers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from operator import methodcaller
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.model.blocks import LocalBlocks
from tagprop.store.arrays import in_batches

_SUM_FAN_IN = 16
_USUAL_PASSES = 65  # For the progress shown, as nobody knows beforehand when an optimiser will stop.


@dataclass(frozen=True)
class ClusterBlocks:
    """Training blocks in groups. Each group is a task's result, so Dask rebuilds one that is lost."""

    cluster: Cluster
    label: str
    groups: list[Any]
    passes: Iterator[int]  # Counts the sums, also those over blocks that `map` has made of these.

    @classmethod
    def load(
        cls, cluster: Cluster, label: str, load: Callable[[Any], Any], items: Sequence[Any], min_groups: int
    ) -> "ClusterBlocks":
        """A task serves several blocks, as a round trip costs by the task. Dask spills whole groups to disk
        when they outgrow a worker, so there are at least `min_groups`."""
        n_groups = min(len(items), max(cluster.threads, min_groups))
        batches = [items[first::n_groups] for first in range(n_groups)]
        groups = cluster.submit_opaque(f"{label}-load", partial(_load_group, load), batches)
        return cls(cluster, label, groups, count(1))

    def map(self, function: Callable[..., Any], *arguments: Any) -> "ClusterBlocks":
        map_group = methodcaller("map", function, *arguments)
        return replace(self, groups=self.cluster.submit(f"{self.label}-votes", map_group, self.groups))

    def sum(self, function: Callable[..., Array], *arguments: Any) -> Array:
        sums = self.cluster.submit(self.label, methodcaller("sum", function, *arguments), self.groups)
        while len(sums) > _SUM_FAN_IN:
            sums = self.cluster.submit(f"{self.label}-sum", sum, in_batches(sums, _SUM_FAN_IN))
        total, n_passes = np.sum(self.cluster.results(sums), axis=0), next(self.passes)
        self.cluster.observer.progress(self.label, n_passes, max(_USUAL_PASSES, n_passes + 5))
        return total


@sizeof.register(LocalBlocks)
def _size_of_blocks(group: LocalBlocks) -> int:
    """Dask decides by this what to spill, and what is too large to move."""
    return sum(sizeof(list(vars(block).values())) + sizeof(list(block.entries)) for block in group.blocks)


def _load_group(load: Callable[[Any], Any], items: Sequence[Any]) -> LocalBlocks:
    return LocalBlocks([load(item) for item in items])
