"""The Corel store that several benchmarks read, and the clocks."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import psutil
from threadpoolctl import threadpool_limits

import tagprop
from tagprop.store.snapshot import Snapshot

DATA = Path(os.environ.get("TAGPROP_SHARED", Path(__file__).parents[2] / "shared")).resolve() / "data"
COREL = DATA / "corel5k"


def corel_settings(store: Path, **more: Any) -> Any:
    source = {"images": COREL / "images", "tags": COREL / "tags.csv", "store": store}
    return tagprop.Settings(**source | {"descriptors": "paper"} | more)


def corel_store(folder: Path) -> Snapshot:
    if not (folder / "corel/versions").exists():
        tagprop.run(corel_settings(folder / "corel"))
    return Snapshot.published(str(folder / "corel"))


def all_images(snapshot: Snapshot) -> Any:
    """The ids, flags and labels of a small collection's images, in the order of their ids."""
    return snapshot.catalog.at(snapshot.catalog.select("SELECT id FROM images"))


def seconds(work: Callable[..., Any], *arguments: Any, repeats: int = 1) -> float:
    """The best of `repeats`, on one thread."""
    cv2.setNumThreads(1)
    times = []
    with threadpool_limits(1):
        for _ in range(repeats):
            started = time.perf_counter()
            work(*arguments)
            times.append(time.perf_counter() - started)
    return min(times)


def best_ms(
    works: dict[str, Callable[[], Any]], n_items: int, clock: Any = time.process_time, n_rounds: int = 3
) -> Any:
    """For an item. The works take turns, so that a busy spell of the machine favours none."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(n_rounds):
        for name, work in works.items():
            started = clock()
            work()
            times[name].append(1000 * (clock() - started) / n_items)
    return {name: min(taken) for name, taken in times.items()}


def in_own_process(work: Callable[..., Any], *arguments: Any) -> Any:
    """So that nothing is cached from other work, and its memory is its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


def size_on_disk(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@contextmanager
def peak_memory(driver_id: int) -> Iterator[dict[str, float]]:
    """Resident memory in GB, five times a second: of the driver, its largest worker, and all together."""
    peaks, done, driver = (
        dict.fromkeys(["driver", "worker", "total"], 0.0),
        threading.Event(),
        psutil.Process(driver_id),
    )

    def watch() -> None:
        while not done.wait(0.2):
            with suppress(psutil.NoSuchProcess):
                sizes = {
                    process: process.memory_info().rss / 1e9
                    for process in [driver, *driver.children(recursive=True)]
                }
                workers = [
                    size for process, size in sizes.items() if "--multiprocessing-fork" in process.cmdline()
                ]
                now = {
                    "driver": sizes[driver],
                    "worker": max(workers, default=0),
                    "total": sum(sizes.values()),
                }
                peaks.update({name: max(peaks[name], now[name]) for name in peaks})

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()
