"""The `tagprop` command, whose last output is the seconds that its tasks took from the driver.

On Dask that is the time of waiting for results. In a small night it is the time of running the tasks.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

from tagprop_flows.cli import main

# By class. In the earlier releases, `Cluster` itself is the one that waits for Dask.
TIMED_METHODS = {
    "Cluster": ["results"],
    "DaskCluster": ["results"],
    "SmallNightCluster": ["submit", "map_files"],
}


def _with_subclasses(kind: type) -> Iterator[type]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def _timed(method: Callable[..., Any], durations: list[float]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        started = time.perf_counter()
        try:
            return method(*arguments, **options)
        finally:
            durations.append(time.perf_counter() - started)

    return call


def run_and_print_task_seconds() -> None:
    import tagprop.jobs.pipeline  # It defines every kind of cluster. Workers import this module too.

    durations: list[float] = []
    for kind in _with_subclasses(tagprop.cluster.mapping.Cluster):
        for name in TIMED_METHODS.get(kind.__name__, []):
            setattr(kind, name, _timed(getattr(kind, name), durations))
    try:
        main()
    finally:
        print(sum(durations))


if __name__ == "__main__":
    run_and_print_task_seconds()
