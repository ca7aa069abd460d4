"""Tasks in this process: the same results as on Dask, and Dask where a night is not small."""

import os
import shutil
import threading
import time
from contextlib import closing

import psutil
import pytest
from PIL import Image

from helpers import assert_same_scores, scores
from tagprop import InputError
from tagprop.cluster import small_night
from tagprop.cluster.observer import Observer
from tagprop.cluster.small_night import NeedsDask, SmallNightCluster


@pytest.mark.parametrize(
    "settings", [{"block_size": 16}, {"variant": "sigma-kernel", "search": "approximate"}]
)
def test_this_process_gives_what_a_dask_cluster_gives(collection, client, dask_client, tmp_path, settings):
    stores = {client: tmp_path / "here", dask_client: tmp_path / "there"}
    for _ in ("a first run", "a night"):
        records = []
        for collection.client, collection.store in stores.items():
            records.append(collection.run(**settings))
        assert_same_scores(*map(scores, stores.values()))
        for field in "outcome", "read", "described", "trained", "searched_pairs", "changes", "warnings":
            assert records[0][field] == records[1][field], field
        assert records[0]["measures"] == pytest.approx(records[1]["measures"])
        collection.populate(3, first=107)


def test_a_task_or_a_result_that_could_not_travel_to_a_worker_fails_here_too(client):
    lock = threading.Lock()
    for function in lambda _: lock.locked(), lambda _: threading.Lock():
        with pytest.raises(TypeError, match="pickle"):
            client.map("locking", function, [None])


def test_files_are_read_in_one_child_that_passes_on_errors_and_is_ended():
    def read(trail, item):
        if item == "bad":
            raise InputError("a bad file")
        return os.getpid()

    with closing(SmallNightCluster(Observer(), 2, 8e9)) as cluster:
        [child] = set(cluster.map_files("read", read, ["a", "b"], None))
        with pytest.raises(InputError, match="a bad file"):
            cluster.map_files("read", read, ["bad"], None)
        with pytest.raises(NeedsDask, match="many files"):
            cluster.map_files("read", read, ["a", "b", "c"], None)
    assert child != os.getpid() and not psutil.pid_exists(child)


def test_a_workers_memory_limit_holds_in_both_processes():
    def hoard(trail, n_bytes):
        held = b"x" * n_bytes
        time.sleep(60)
        return len(held)

    with (
        closing(SmallNightCluster(Observer(), 1, 0.4e9)) as cluster,
        pytest.raises(NeedsDask, match="memory"),
    ):
        cluster.map_files("hoard", hoard, [400_000_000], None)
    with pytest.raises(NeedsDask, match="memory"):
        SmallNightCluster(Observer(), 1, 1e6).map("absolute", abs, [-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_SECONDS", 3600), ("MAX_FILE_TASKS", 0), ("MAX_SECONDS", 0)]
)
def test_a_night_starts_dask_only_past_a_limit_with_the_same_result(collection, monkeypatch, limit, value):
    collection.run()
    expected = shutil.copytree(collection.store, collection.folder / "expected")
    collection.populate(3, first=107).run(store=expected)
    monkeypatch.setattr(small_night, limit, value)
    collection.client = None
    record = collection.run(workers=1, dashboard="127.0.0.1:0")
    assert ("Dask dashboard" in record["links"]) == (value == 0)
    assert (record["outcome"], record["described"]) == ("published", 3)
    if (limit, value) != ("MAX_SECONDS", 0):  # There, Dask may find the readings that the child has left.
        assert record["read"] == 3
    assert_same_scores(scores(collection.store), scores(expected))


@pytest.mark.slow
def test_a_new_file_that_crashes_its_decoder_is_skipped_in_the_same_night(collection):
    functions = {"own": {"function": "own_descriptors:crash_on_black", "version": "1", "distance": "l2"}}
    settings = {"functions": functions, "workers": 1, "memory": 4, "dashboard": "127.0.0.1:0"}
    collection.run(**settings)
    collection.add(109, tagged=False)
    Image.new("RGB", (40, 40)).save(collection.images / "black.png")
    collection.client = None
    assert collection.run(**settings)["described"] == 1
    assert [file["path"] for file in collection.stored.status()["skipped"]] == ["black.png"]
    next_night = collection.run(**settings)
    assert (next_night["outcome"], next_night["links"]) == ("unchanged", {})
