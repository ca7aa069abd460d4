"""Waiting for tasks, and what that leaves behind."""

import asyncio
import gc
import os
import time

import pytest
from distributed import Event

from helpers import wait_until
from tagprop.cluster.mapping import Cluster
from tagprop.cluster.observer import Observer


def test_a_long_wait_takes_no_more_coroutines_than_a_short_one(client):
    gate, counts = Event(client=client), []

    async def count_coroutines():
        return len(asyncio.all_tasks())

    class Counting(Observer):
        def progress(self, label, done, total):
            counts.append(client.sync(count_coroutines))
            if len(counts) == 6:
                gate.set()

    def held(number, name=gate.name):
        Event(name).wait()
        return number

    assert Cluster(client, Counting(), 60).map("held", held, range(100)) == list(range(100))
    assert counts[5] < counts[1] + 100


def test_workers_keep_no_results_once_they_are_gathered(client):
    """Else an adaptive cluster keeps its last worker until Python next collects garbage."""
    gc.disable()
    try:
        Cluster(client, Observer(), 60).map("napping", time.sleep, [0.6, 0.6])
        wait_until(lambda: not any(key.startswith("napping") for key in client.who_has()), 20)
    finally:
        gc.enable()


def test_a_functions_own_os_error_is_not_taken_for_a_worker_that_left(client, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        Cluster(client, Observer(), 60).on_every_worker(os.stat, tmp_path / "absent")
