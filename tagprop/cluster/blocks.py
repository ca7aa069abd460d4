"""Training blocks that stay on the workers."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
from dask.sizeof import sizeof

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.model.blocks import LocalBlocks
from tagprop.store.arrays import in_batches

_SUM_FAN_IN = 16


class ClusterBlocks:
    """Training blocks in groups. Each group is a task's result, so Dask rebuilds one that is lost."""

    def __init__(self, cluster: Cluster, label: str, groups: list[Any]) -> None:
        self._cluster, self._label, self._groups = cluster, label, groups

    @classmethod
    def load(
        cls, cluster: Cluster, label: str, load: Callable[[Any], Any], items: Sequence[Any], min_groups: int
    ) -> "ClusterBlocks":
        """A task serves several blocks, as a round trip costs by the task. Dask spills whole groups to disk
        when they outgrow a worker, so there are at least `min_groups`."""
        n_groups = min(len(items), max(cluster.threads, min_groups))
        batches = [items[first::n_groups] for first in range(n_groups)]
        return cls(
            cluster, label, cluster.submit_opaque(f"{label}-load", partial(_load_group, load), batches)
        )

    def map(self, function: Callable[..., Any], *arguments: Any) -> "ClusterBlocks":
        map_group = methodcaller("map", function, *arguments)
        groups = self._cluster.submit(f"{self._label}-votes", map_group, self._groups)
        return ClusterBlocks(self._cluster, self._label, groups)

    def sum(self, function: Callable[..., Array], *arguments: Any) -> Array:
        sums = self._cluster.submit(self._label, methodcaller("sum", function, *arguments), self._groups)
        while len(sums) > _SUM_FAN_IN:
            sums = self._cluster.submit(f"{self._label}-sum", sum, in_batches(sums, _SUM_FAN_IN))
        return np.sum(self._cluster.results(sums), axis=0)


@sizeof.register(LocalBlocks)
def _size_of_blocks(group: LocalBlocks) -> int:
    """Dask decides by this what to spill, and what is too large to move."""
    return sum(sizeof(list(vars(block).values())) + sizeof(list(block.entries)) for block in group.blocks)


def _load_group(load: Callable[[Any], Any], items: Sequence[Any]) -> LocalBlocks:
    return LocalBlocks([load(item) for item in items])
