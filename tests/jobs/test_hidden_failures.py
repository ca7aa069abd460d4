"""No skipped sidecar, wrong clock, power cut or full disk passes for success, and the next run recovers."""

import errno
import os
import pickle
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from helpers import COMMAND, Collection, assert_same_scores, ending, scores
from servers import inbox
from tagprop import Settings
from tagprop.errors import DiskFullError, RunError
from tagprop.jobs.watch import after_crash
from tagprop.query.status.health import health_of
from tagprop.store import history, records
from tagprop.store.catalog.catalog import open_catalog
from tagprop.store.files.local_files import replacing_file
from tagprop.store.files.locations import Location
from tagprop.store.root import Store, now

MONTH = timedelta(days=30)


@pytest.fixture(scope="module")
def original(tmp_path_factory, client):
    """Two versions, and the scores of the first. The second has ten more images."""
    collection = Collection(tmp_path_factory.mktemp("original"), client).populate(40)
    collection.add(101, "trip/Łódź.jpg", tagged=False)
    collection.run(descriptors="rgb")
    collection.first_scores = scores(collection.store)
    collection.populate(10, first=40).run(allow_worse=True)
    return collection


def copy_of(original, folder):
    collection = Collection(folder, original.client)
    collection.images, collection.rows, collection.table = original.images, original.rows, original.table
    shutil.copytree(original.store, collection.store)
    return collection


@pytest.fixture
def copy(original, tmp_path):
    return copy_of(original, tmp_path)


def test_an_export_that_skips_a_sidecar_fails_until_it_is_made_in_full(copy, tmp_path):
    out, metrics = tmp_path / "out", tmp_path / "tagprop.prom"
    out.mkdir()
    os.mkfifo(out / "009.jpg.xmp")
    export = ["export", "--store", copy.store, "--format", "xmp", "--out", out]
    with inbox() as (address, notices):
        environment = {"TAGPROP_NOTIFY": address, "TAGPROP_METRICS_FILE": str(metrics)}
        ending(*export, "--dry-run", status=1, env=environment)
        assert not notices and copy.stored.health()["state"] == "healthy"
        ending(*export, status=1, env=environment)
        assert (
            out / "019.jpg.xmp"
        ).exists() and 'failed{store="' + f'{copy.store}"}} 1' in metrics.read_text()
        ending(*export, "--folder", "trip", "--strict", status=0, env=environment)
        ending("export", "--store", copy.store, status=0, env=environment)
        assert "009.jpg" in ending("health", "--store", copy.store, status=1).stdout
        assert "009.jpg" in copy.stored.status()["failure"]
        (out / "009.jpg.xmp").unlink()
        ending(*export, status=0, env=environment)
    assert [notice["type"] for notice in notices] == ["failure", "success"]
    assert "009.jpg" in notices[0]["message"] and copy.stored.health()["state"] == "healthy"


def test_a_run_whose_export_skips_a_sidecar_fails_after_its_other_exports(copy, tmp_path):
    out, table = tmp_path / "out", tmp_path / "table.csv"
    out.mkdir()
    (out / "009.jpg.xmp").write_text("the owner's")
    with inbox() as (address, notices):
        settings = {"exports": [{"format": "xmp", "out": out}, {"out": table}], "notify": address}
        with pytest.raises(RunError, match=r"skipped: 1. For 1 \(009.jpg"):
            copy.run(**settings)
        assert table.exists() and copy.stored.health()["state"] == "failed"
        (out / "009.jpg.xmp").unlink()
        copy.run(**settings)
    assert [notice["type"] for notice in notices] == ["failure", "success"]
    assert copy.stored.health()["state"] == "healthy"


@pytest.fixture
def store(tmp_path):
    store = Store(Location(str(tmp_path)))
    store.marker.write(b"")
    return store


def record_run(store, outcome, ahead=timedelta(), is_released=False):
    """As a run whose clock is `ahead` would. Releases named a record's file by its id alone."""
    time = datetime.now(UTC) + ahead
    fields = {
        "id": f"{time:%Y%m%dT%H%M%S.%f}-abcd",
        "started": now(ahead.total_seconds()),
        "outcome": outcome,
    }
    if is_released:
        (store.location / f"runs/{fields['id']}.json").write(records.encode(fields))
        return fields["id"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "now", lambda: fields["started"])
        history.save(store, history.RunRecord(**fields))
    return fields["id"]


@pytest.mark.parametrize("is_released", [False, True])
def test_a_run_under_a_clock_that_was_ahead_hides_no_later_failure(store, is_released):
    record_run(store, "published", MONTH, is_released)
    health = health_of(store, 36)
    assert health.state == "stale" and "dated in the future" in health.statement
    record_run(store, "failed", is_released=is_released)
    assert health_of(store, 36).state == "failed"
    record_run(store, "unchanged")
    assert health_of(store, 36).statement == "The last success was 0.0 hours ago."
    assert [run.outcome for run in history.past_runs(store, 9)] == ["published", "failed", "unchanged"]


def test_a_clock_that_was_behind_hides_no_failure_and_costs_no_new_record_or_report(store, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RUNS", 1)
    ids = [record_run(store, "published"), record_run(store, "failed", -MONTH)]
    for run_id in ids:
        (store.location / f"reports/{run_id}.html").write(b"")
    assert health_of(store, 36).state == "failed"
    history.trim(store, n_reports=1)
    assert [run.id for run in history.past_runs(store, 9)] == ids[1:]
    assert (store.location / "reports").names() == [f"{ids[1]}.html"]


def test_a_record_from_the_future_does_not_speak_for_a_run_that_crashed(store):
    record_run(store, "published", MONTH)
    after_crash(Settings(store=store.location.url), datetime.now(UTC), pytest.fail)
    assert health_of(store, 36).state == "failed"


def test_a_long_run_that_succeeds_outweighs_one_that_was_refused_meanwhile(store):
    history.save(store, long := history.RunRecord(id=history.new_id(), started=now()))
    record_run(store, "failed", timedelta(minutes=1))
    history.save(store, long.model_copy(update={"outcome": "published"}))
    assert health_of(store, 36).state == "healthy"


@pytest.mark.parametrize("emptied", ["every file", "the data", "the manifest"])
def test_readers_fall_back_from_a_version_that_a_power_cut_emptied_and_a_run_mends_it(
    original, copy, emptied
):
    artifacts = [copy.store / "pieces" / name for name in copy.snapshot.new_artifacts()]
    files = [path for artifact in artifacts for path in artifact.rglob("*") if path.is_file()]
    for path in {
        "every file": [*files, copy.store / "current-proposals.parquet", copy.store / "last-scan.json"],
        "the data": [path for path in files if path.suffix != ".json"],
        "the manifest": [copy.store / "versions/000002/manifest.json"],
    }[emptied]:
        path.write_bytes(b"")
    open_catalog.cache_clear()
    search = ending("search", "sea", "--store", copy.store, status=0)
    assert ".jpg" in search.stdout and "so version 1 answers" in search.stderr
    assert_same_scores(scores(copy.store), original.first_scores, 0)
    assert "Version 2 is not whole" in ending("health", "--store", copy.store, status=1).stdout
    if emptied != "every file":
        ending("verify", "--store", copy.store, status=1)
    copy.run(allow_worse=True)
    assert copy.stored.verify() == [] and copy.stored.health()["state"] == "healthy"
    # The model is fitted afresh, where the original's began from that of version 1.
    assert_same_scores(scores(copy.store), scores(original.store), 0.01)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=20m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(disk, n_bytes_left):
    with (disk / "filler").open("ab") as filler:
        filler.write(bytes(shutil.disk_usage(disk).free - n_bytes_left))


@pytest.mark.parametrize("n_bytes_left", [0, 2**17])
def test_a_full_store_frees_its_own_space_and_publishes(original, small_disk, n_bytes_left):
    copy = copy_of(original, small_disk)
    (left_by_a_refused_run := copy.store / "pieces/votes-0123abcd").mkdir()
    (left_by_a_refused_run / "data").write_bytes(bytes(4_000_000))
    fill(small_disk, n_bytes_left)
    assert copy.run(neighbours=12, allow_worse=True)["outcome"] == "published"
    assert copy.snapshot.store.versions() == [1, 2, 3] and copy.stored.verify() == []


def test_a_store_that_stays_full_says_what_to_do_and_records_it(original, small_disk):
    copy = copy_of(original, small_disk)
    fill(small_disk, 0)
    with pytest.raises(RunError, match=f"holds the store {copy.store} is full.*move the store"):
        copy.run(descriptors="gist,rgb,lab,hsv", allow_worse=True)
    assert "is full" in ending("health", "--store", copy.store, status=1).stdout
    assert copy.stored.verify() == []
    assert_same_scores(scores(copy.store), scores(original.store), 0)


def test_a_full_disk_is_named_and_costs_a_hard_linked_file_nothing(small_disk):
    (target := small_disk / "a.xmp").write_bytes(b"old")
    (small_disk / "link").hardlink_to(target)
    fill(small_disk, 2**14)  # Room for the partial file, but not for the target to grow as well.
    with pytest.raises(DiskFullError) as caught, replacing_file(target, keep_identity=True) as sink:
        sink.write(bytes(2**14))
    from_a_worker = pickle.loads(pickle.dumps(caught.value))
    assert f"holds {small_disk} is full" in str(from_a_worker) and from_a_worker.errno == errno.ENOSPC
    assert target.read_bytes() == b"old" and len(list(small_disk.iterdir())) == 3


def test_redirected_output_is_utf8_whatever_the_code_page(original):
    command = [*COMMAND, "search", "sea", "--store", original.store, "--folder", "trip", "--top", "5"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "trip/Łódź.jpg" in printed.decode("utf-8")
