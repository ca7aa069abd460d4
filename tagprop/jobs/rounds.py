"""Mapping over more items than the driver may hold at once."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tagprop.cluster.mapping import Cluster
from tagprop.sources.tables.formats.raw_table import in_batches

_TASKS_PER_THREAD = 8


def map_in_rounds(
    cluster: Cluster,
    label: str,
    function: Callable[[Any], Any],
    items: Iterable[Any],
    n_items: int,
    at_once: int = 0,
) -> Iterator[Any]:
    """Yield the results in order. `at_once` tasks are submitted at a time, or else a few for each thread."""
    n_done = 0
    for some_items in in_batches(items, at_once or _TASKS_PER_THREAD * cluster.threads):
        yield from cluster.counting_from(n_done, n_items).map(label, function, some_items)
        n_done += len(some_items)
