"""Real processes, killed and starved."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from distributed import Client
from PIL import Image

import tagprop
from helpers import (
    COMMAND,
    Collection,
    assert_same_scores,
    cli,
    cli_json,
    results_in,
    scores,
    wait_until,
)
from servers import dask_cluster, running
from tagprop.cluster.observer import Observer
from tagprop.jobs.opening import open_run
from tagprop.jobs.pipeline import run_stages
from tagprop.store import upkeep

pytestmark = pytest.mark.slow

SETTINGS = {"descriptors": "gist,rgb,harris-hue", "neighbours": 20, "block_size": 16}
# A driver that stops itself at the given point, where the test then kills it.
DRIVER = """
import os, signal, sys
from tagprop import Settings
from tagprop.cluster import observer
from tagprop.jobs import opening, pipeline

class Stopping(observer.Observer):
    def progress(self, label, done, total):
        if label == sys.argv[1] and done:
            os.kill(os.getpid(), signal.SIGSTOP)

with opening.open_run(Settings.load(), Stopping()) as context:
    pipeline.run_stages(context)
"""


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, client):
    collection = Collection(tmp_path_factory.mktemp("undisturbed"), client).populate(80)
    collection.run(**SETTINGS)
    return collection


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with dask_cluster(
        tmp_path_factory.mktemp("cluster"), env={"PYTHONPATH": str(Path(__file__).parents[1])}
    ) as address:
        yield address


def settings_for(collection, store, **more):
    return {"images": collection.images, "tags": collection.table, "store": store, **SETTINGS, **more}


def start_driver(settings, label, log):
    environment = {f"TAGPROP_{name.upper()}": str(value) for name, value in settings.items()}
    return running([sys.executable, "-c", DRIVER, label], log, environment)


def receipts(store):
    return {path: path.stat().st_mtime_ns for path in store.glob("pieces/*/receipts/*.json")}


@pytest.mark.parametrize(
    "label",
    [
        "scan",
        "codebooks-sample",
        "describe",
        "neighbours-search",
        "neighbours-measure",
        "train",
        "predict-votes",
        "evaluate-tags",
        "publish-thumbnails",
    ],
)
def test_a_killed_driver_is_resumed(undisturbed, scheduler, tmp_path, label):
    settings = settings_for(undisturbed, tmp_path / "store", scheduler=scheduler)
    with start_driver(settings, label, tmp_path / "log") as driver:
        wait_until(lambda: driver.status() == psutil.STATUS_STOPPED)
        driver.kill()
    with Client(scheduler, set_as_default=False) as client:
        wait_until(
            lambda: not any(client.run(lambda dask_worker: dask_worker.state.executing_count).values())
        )
    finished = receipts(tmp_path / "store")
    tagprop.run(tagprop.Settings(**settings))
    assert finished and all(
        receipts(tmp_path / "store").get(path, time) == time for path, time in finished.items()
    )
    assert_same_scores(scores(tmp_path / "store"), scores(undisturbed.store))


def test_work_is_kept_even_if_images_arrive_after_the_kill(collection, scheduler, tmp_path):
    collection.save_table()
    with start_driver(
        settings_for(collection, collection.store, scheduler=scheduler), "train", tmp_path / "log"
    ) as driver:
        wait_until(lambda: driver.status() == psutil.STATUS_STOPPED)
    collection.add(100, "000-first.jpg")
    assert collection.run(**SETTINGS)["described"] == 1
    assert [run["outcome"] for run in collection.stored.status()["runs"]] == ["killed", "published"]


def test_during_a_run_readers_see_the_last_version_and_a_paused_writer_loses(
    collection, scheduler, tmp_path, monkeypatch
):
    collection.run(**SETTINGS)
    before = scores(collection.store)
    collection.populate(10, first=100).save_table()
    with start_driver(
        settings_for(collection, collection.store, scheduler=scheduler), "evaluate-tags", tmp_path / "log"
    ) as driver:
        wait_until(lambda: driver.status() == psutil.STATUS_STOPPED)
        assert_same_scores(scores(collection.store), before, 0)
        assert cli_json("status", "--store", collection.store)["runs"][-1]["outcome"] == "running"
        monkeypatch.setattr("tagprop.store.lock.EXPIRY_SECONDS", 0)
        collection.run(variant="ml")
        wait_until(lambda: driver.resume() or driver.poll() is not None)
    assert "taken over" in (tmp_path / "log").read_text()
    assert (collection.stored.version, collection.head.model.variant.name) == (2, "ml")


@pytest.mark.parametrize("target", ["describe", "train"])
def test_a_killed_worker_changes_nothing(undisturbed, scheduler, tmp_path, target):
    killed, finished = [], {}

    class Killer(Observer):
        def progress(self, label, done, total):
            if label == target and 1 <= done < total and not killed:
                finished.update(receipts(tmp_path / "store"))
                killed.append(min(client.run(os.getpid).values()))
                os.kill(killed[0], signal.SIGKILL)

    with Client(scheduler, set_as_default=False) as client:
        with open_run(
            tagprop.Settings(**settings_for(undisturbed, tmp_path / "store")), Killer(), client
        ) as context:
            run_stages(context)
        client.wait_for_workers(2)
    assert killed and all(
        receipts(tmp_path / "store").get(path, time) == time for path, time in finished.items()
    )
    assert_same_scores(scores(tmp_path / "store"), scores(undisturbed.store))


def test_a_file_that_kills_its_worker_is_isolated(collection, scheduler):
    Image.new("RGB", (40, 40)).save(collection.images / "020-black.png")
    functions = {"own": {"function": "own_descriptors:crash_on_black", "version": "1", "distance": "l2"}}
    collection.client = None
    collection.run(functions=functions, scheduler=scheduler)
    status = collection.stored.status()
    assert status["images"] == 60 and [file["path"] for file in status["skipped"]] == ["020-black.png"]
    assert "ends the worker" in status["skipped"][0]["reason"]
    assert collection.run(functions=functions, scheduler=scheduler)["outcome"] == "unchanged"


def test_a_full_disk_leaves_the_published_version_whole(collection, tmp_path, prefect_api):
    disk = tmp_path / "disk"
    disk.mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", disk]).returncode
    ):
        pytest.skip("mounting a small disk needs root on Linux")
    try:
        collection.store = disk / "store"
        collection.run()
        before = scores(collection.store)
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 150_000))
        collection.populate(60, first=100)
        result = cli(*collection.arguments(), status=1, env=prefect_api | {"TAGPROP_RETRY_SECONDS": "0"})
        assert result.stderr.count("stage failed") == 3 and "No space left" in result.stderr.splitlines()[-1]
        assert not upkeep.verify(collection.snapshot.store, collection.snapshot.artifacts())
        assert_same_scores(scores(collection.store), before, 0)
        (disk / "filler").unlink()
        collection.run()
        assert collection.stored.status()["images"] == 120
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_passing_failure_is_retried_and_bad_input_is_not(collection, tmp_path, prefect_api):
    collection.run()
    collection.add(100)
    obstacle = collection.store / "report.html"
    obstacle.unlink()
    obstacle.mkdir()
    environment = prefect_api | {"TAGPROP_RETRY_SECONDS": "2"}
    with running([*COMMAND, *collection.arguments()], tmp_path / "log", environment) as process:
        wait_until(lambda: "stage failed" in (tmp_path / "log").read_text() or process.poll() is not None)
        shutil.rmtree(obstacle)
        assert process.wait(120) == 0, (tmp_path / "log").read_text()
    for name in list(collection.rows)[:30]:
        collection.delete(name)
    before = results_in(collection.store)
    result = cli(*collection.arguments(), status=2, env=environment)
    assert (
        result.stderr.splitlines().count("Reading the photos") == 1 and results_in(collection.store) == before
    )
