"""Damage, locks and formats."""

import json
import shutil
import subprocess
import sys
import time

import pytest

from helpers import Collection, assert_same_scores, cli, contents, scores
from tagprop import InputError
from tagprop.errors import DamagedError, RunError
from tagprop.store import cache, upkeep
from tagprop.store import lock as locking
from tagprop.store.files.locations import Location
from tagprop.store.lock import Lock, LockedError
from tagprop.store.manifest import Manifest
from tagprop.store.root import Store


@pytest.fixture(scope="module")
def original(tmp_path_factory, client):
    collection = Collection(tmp_path_factory.mktemp("original"), client).populate(70)
    collection.run(descriptors="rgb,harris-hue")
    return collection


@pytest.fixture
def copy(original, tmp_path, client):
    collection = Collection(tmp_path, client)
    collection.images, collection.rows = original.images, original.rows
    collection.table = original.table
    shutil.copytree(original.store, collection.store)
    return collection


def spoil(store, pattern, how):
    path = sorted((store / "pieces").glob(pattern))[0]
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0x10
    path.unlink() if how == "missing" else path.write_bytes(data)
    cache.clear()
    return path.relative_to(store).as_posix()


@pytest.mark.parametrize("how", ["missing", "flipped"])
@pytest.mark.parametrize(
    "pattern",
    [
        "descriptors-*/rgb/c.1.0",
        "descriptors-*/harris-hue/zarr.json",
        "candidates-*/keys/c.0.0.0",
        "neighbours-*/distances/c.1.0.0",
        "model-*/piece.json",
        "votes-*/votes/000001.parquet",
        "catalog-*/images.parquet",
        pytest.param("rows-*/000000.parquet", marks=pytest.mark.slow),
        pytest.param("codebooks-*/harris-hue/c.0.0", marks=pytest.mark.slow),
        pytest.param("votes-*/zones/000000.parquet", marks=pytest.mark.slow),
        pytest.param("thumbnails-*/*.jpg", marks=pytest.mark.slow),
    ],
)
def test_verify_finds_damage_and_the_next_run_rebuilds_it(original, copy, pattern, how):
    store, names = copy.snapshot.store, copy.snapshot.artifacts()
    spoilt = spoil(copy.store, pattern, how)
    assert upkeep.verify(store, names) == [spoilt]
    assert upkeep.verify(store, names)
    record = copy.run()
    assert record["described"] == {"descriptors": 32, "rows": 70}.get(pattern.partition("-")[0], 0)
    assert not upkeep.verify(store, copy.snapshot.artifacts())
    assert_same_scores(scores(copy.store), scores(original.store), 2e-3)


@pytest.mark.parametrize("how", ["missing", "flipped"])
def test_a_bad_chunk_is_never_read_and_a_run_that_meets_it_mends_it(copy, how):
    spoil(copy.store, "descriptors-*/rgb/c.1.0", how)
    with pytest.raises(DamagedError, match=r"c\.1\.0.*tagprop verify"):
        copy.stored.annotate([copy.images / "000.jpg"])
    with pytest.raises(DamagedError):
        copy.stored.descriptor("rgb").compute(scheduler="sync")
    assert any("rebuilt" in text for text in copy.run(neighbours=45)["warnings"])
    assert copy.stored.annotate([copy.images / "000.jpg"])


@pytest.mark.slow
def test_verify_as_a_command(copy):
    assert "whole" in cli("verify", "--store", copy.store).stdout
    spoilt = spoil(copy.store, "votes-*/votes/000001.parquet", "missing")
    assert "tagprop verify" in cli("search", "sea", "--store", copy.store, status=1).stderr
    assert cli("verify", "--store", copy.store, status=1).stdout.split() == [spoilt]


def test_a_newer_format_is_refused(copy):
    manifest = copy.store / "versions/000001/manifest.json"
    manifest.write_text(json.dumps({"format": 99}))
    before = contents(copy.store)
    for attempt in (copy.run, lambda: copy.stored):
        with pytest.raises(InputError, match=r"format 99.*Upgrade"):
            attempt()
    assert contents(copy.store) == before


def test_a_second_writer_is_refused(copy):
    with Lock(Location(str(copy.store))), pytest.raises(LockedError, match="Another run"):
        copy.run()
    assert copy.run()["outcome"] == "unchanged"


def test_a_dead_writers_lock_does_not_block(tmp_path):
    code = "import os, sys; from tagprop.store.lock import *; "
    code += "Lock(Location(sys.argv[1])).__enter__(); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert list(tmp_path.glob("lock/*/lease.json"))
    with Lock(Location(str(tmp_path))) as lock:
        assert lock.is_held()


def check_a_paused_writer_cannot_publish(location, monkeypatch):
    store = Store(location)
    with Lock(location) as paused:
        with pytest.raises(LockedError):
            Lock(location).__enter__()
        monkeypatch.setattr(locking, "EXPIRY_SECONDS", 0.2)
        time.sleep(0.3)
        with Lock(location) as successor:
            with pytest.raises(LockedError, match="taken over"):
                store.publish(Manifest(model="paused"), 0, paused)
            store.publish(Manifest(model="successor"), 0, successor)
            with pytest.raises(RunError, match="Another run published"):
                store.publish(Manifest(model="stale"), 0, successor)
        with pytest.raises(LockedError, match="taken over"):
            store.publish(Manifest(model="paused"), 1, paused)
    assert not store.version_location(1).claim("manifest.json", b"late")
    assert store.versions() == [1] and store.published().model == "successor"


def test_a_paused_writer_cannot_publish(tmp_path, monkeypatch):
    check_a_paused_writer_cannot_publish(Location(str(tmp_path)), monkeypatch)


@pytest.mark.slow
def test_a_paused_writer_cannot_publish_on_s3(bucket, monkeypatch):
    check_a_paused_writer_cannot_publish(bucket / "store", monkeypatch)


@pytest.mark.slow
def test_a_shared_file_outlasts_its_source_on_s3(bucket):
    (bucket / "old/file").write(b"rows")
    (bucket / "new/file").share(bucket / "old/file")
    (bucket / "old").remove()
    assert (bucket / "new/file").read() == b"rows"
    with pytest.raises(FileNotFoundError):
        (bucket / "newer/file").share(bucket / "old/file")


def test_a_folder_that_is_not_a_store_keeps_its_files(collection, tmp_path):
    (tmp_path / "scratch").mkdir()
    with pytest.raises(InputError, match="not a store, and has a `scratch`"):
        collection.run(store=tmp_path)
    assert (tmp_path / "scratch").is_dir()


@pytest.mark.slow
def test_a_chunk_rebuilt_without_a_deleted_image_is_not_read_by_an_older_version(collection):
    collection.run()
    older = collection.stored
    spoil(collection.store, "descriptors-*/rgb/c.0.0", "missing")
    upkeep.verify_version(collection.snapshot)
    collection.delete("000.jpg")
    collection.run()
    with pytest.raises(DamagedError, match="Row 0"):
        older.annotate([collection.images / "001.jpg"])
    with pytest.raises(InputError, match="cannot be published again"):
        upkeep.roll_back(collection.snapshot.store)
