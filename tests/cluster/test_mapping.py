"""Waiting for tasks, and what that leaves behind."""

import asyncio
import gc
import os
import time
import weakref

import numpy as np
import pytest
from distributed import Client, Event, LocalCluster, get_worker

from helpers import wait_until
from servers import ON_LOOPBACK
from tagprop.cluster.observer import Observer
from tagprop.cluster.on_dask import DaskCluster
from tagprop.errors import RunError


def test_a_long_wait_takes_no_more_coroutines_than_a_short_one(dask_client):
    gate, counts = Event(client=dask_client), []

    async def count_coroutines():
        return len(asyncio.all_tasks())

    class Counting(Observer):
        def progress(self, label, done, total):
            counts.append(dask_client.sync(count_coroutines))
            if len(counts) == 6:
                gate.set()

    def held(number, name=gate.name):
        Event(name).wait()
        return number

    assert DaskCluster(dask_client, Counting(), 60).map("held", held, range(100)) == list(range(100))
    assert counts[5] < counts[1] + 100


def test_workers_keep_no_results_once_they_are_gathered(dask_client):
    """Else an adaptive cluster keeps its last worker until Python next collects garbage."""
    gc.disable()
    try:
        DaskCluster(dask_client, Observer(), 60).map("napping", time.sleep, [0.6, 0.6])
        wait_until(lambda: not any(key.startswith("napping") for key in dask_client.who_has()), 20)
    finally:
        gc.enable()


def test_a_functions_own_os_error_is_not_taken_for_a_worker_that_left(dask_client, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        DaskCluster(dask_client, Observer(), 60).on_every_worker(os.stat, tmp_path / "absent")


def test_what_a_task_has_read_is_freed_while_its_result_is_held(dask_client):
    class Reader:
        def __call__(self, number):
            self.cache = np.ones(1000)
            vars(get_worker()).setdefault("caches_of_a_test", []).append(weakref.ref(self.cache))

    def are_freed(dask_worker):
        gc.collect()
        return [cache() is None for cache in vars(dask_worker).pop("caches_of_a_test", [])]

    cluster = DaskCluster(dask_client, Observer(), 60)
    futures = cluster.submit_opaque("reading", Reader(), range(6))
    cluster.results(futures)
    assert [is_freed for found in dask_client.run(are_freed).values() for is_freed in found] == [True] * 6


def test_a_run_fails_once_every_worker_is_paused_but_not_while_one_is_at_work():
    def pause(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = 1e-9

    def pause_and_go_on(seconds):
        pause(get_worker())
        time.sleep(seconds)
        return get_worker().status.name

    with (
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit="4GB", **ON_LOOPBACK) as local,
        Client(local, set_as_default=False) as client,
    ):
        cluster = DaskCluster(client, Observer(), 2)
        assert cluster.map("working", pause_and_go_on, [6]) == ["paused"]
        with pytest.raises(RunError, match="Every worker has been paused for 2 seconds"):
            cluster.map("waiting", abs, [1])
