"""The scan in many batches and rounds, and what it leaves unread."""

import shutil
from pathlib import Path

import dask
import numpy as np
import pytest

import tagprop
from cloud import Cloud
from helpers import QUICK, Collection, assert_same_scores, scores, sidecar, tags_in
from tagprop.cluster.observer import Observer
from tagprop.jobs.opening import open_run
from tagprop.jobs.pipeline import run_stages
from tagprop.jobs.scan import listing
from tagprop.store.files.locations import Location

SMALL = {
    "sources.folders.walking.MAX_FILES_FIRST_TASK": 3,
    "sources.folders.walking.MAX_FILES_PER_TASK": 9,
    "catalog.engine.ROWS_PER_BATCH": 7,
    "jobs.scan.reading._MAX_FILES_PER_ROUND": 20,
    "jobs.rounds._TASKS_PER_THREAD": 2,
    "jobs.scan.tag_table._ROWS_PER_PASS": 4,
    "jobs.describe.unfinished.MAX_ROWS_A_BATCH": 20,
}


class Progress(Observer):
    def __init__(self):
        self.shown = {}

    def progress(self, label, done, total):
        self.shown.setdefault(label, []).append((done, total))


def run_watched(client, **settings):
    observer = Progress()
    with open_run(tagprop.Settings(**settings), observer, client) as context:
        run_stages(context)
    return observer.shown


@pytest.fixture
def archive(collection):
    """Folders with sidecars of both names, a RAW's sidecar, copies, two spellings and a broken sidecar."""
    for number, (name, (tags, _)) in enumerate(list(collection.rows.items())):
        folder = collection.images / f"{number % 3}" / f"{number % 2}"
        folder.mkdir(parents=True, exist_ok=True)
        collection.move(name, f"{number % 3}/{number % 2}/{name}")
        packet = sidecar(dc=tags, lr=[f"{['Places', 'PLACES'][number % 2]}|{tag}" for tag in tags[:1]])
        (folder / [f"{name}.xmp", f"{name[:3]}.XMP"][number % 2]).write_bytes(packet)
    (collection.images / "0/0/006.CR2").write_bytes(b"raw")
    (collection.images / "0/0/006.CR2.xmp").write_bytes(sidecar(dc=["from raw"]))
    (collection.images / "0/0/012.jpg.xmp").write_bytes(b"<broken")
    (collection.images / "0/1/003.XMP").rename(collection.images / "0/1/003.JPG.xmp")
    shutil.copy(collection.images / "0/0/000.jpg", collection.images / "2/copy.jpg")
    collection.rows = {name.upper(): (["listed"], "train") for name in sorted(collection.rows)[::4]}
    collection.rows["missing.jpg"] = (["listed"], "train")
    return collection


@pytest.mark.parametrize("source", ["sidecars", pytest.param("table", marks=pytest.mark.slow)])
def test_batches_and_rounds_change_nothing(archive, client, tmp_path, monkeypatch, source):
    settings = {"folder_tags": True, "block_size": 8, "tags": archive.table if source == "table" else None}
    usual = archive.run(store=tmp_path / "usual", **settings)
    for name, value in SMALL.items():
        monkeypatch.setattr(f"tagprop.{name}", value)
    before = listing.FILES_PER_BATCH
    client.run(lambda: setattr(listing, "FILES_PER_BATCH", 5))
    try:
        given = tagprop.StoredCollection(tmp_path / "usual").status()["settings"]
        shown = run_watched(client, store=archive.store, **given)
        assert archive.run(**settings)["outcome"] == "unchanged"
    finally:
        client.run(lambda: setattr(listing, "FILES_PER_BATCH", before))
    assert shown["scan-folders"] and shown["scan-tags"][-1][1] > 12
    for label in ("scan", "scan-tags", "describe"):
        assert shown[label] == sorted(shown[label]) and len({total for _, total in shown[label]}) == 1
    assert archive.stored.status()["runs"][0]["warnings"] == usual["warnings"]
    assert (
        archive.snapshot.manifest.catalog
        == tagprop.StoredCollection(tmp_path / "usual")._snapshot.manifest.catalog
    )
    assert_same_scores(scores(archive.store), scores(tmp_path / "usual"))
    previewed = tags_in(archive.images, **settings)
    assert {file.path: sorted(set(file.tags)) for file in archive.snapshot.catalog.files()} == previewed
    assert ("from raw" in previewed["0/0/006.jpg"]) == (source == "sidecars")
    assert ("listed" in previewed["0/0/000.jpg"]) == (source == "table")


def test_vectors_are_read_again_only_once_their_file_or_their_paths_change(tmp_path, client):
    cloud = Cloud(tmp_path, client)
    cloud.run(range(100), search="exact")
    assert "scan-vectors" not in run_watched(client, store=cloud.store)
    for change in (
        lambda: np.save(tmp_path / "plain.npy", cloud.vectors["plain"][100:200]),
        lambda: (tmp_path / "plain.txt").write_text("\n".join(map(str, reversed(range(100))))),
    ):
        before = scores(cloud.store)
        change()
        assert "scan-vectors" in run_watched(client, store=cloud.store, allow_worse=True)
        assert scores(cloud.store) != pytest.approx(before, abs=0.01)


def test_a_run_is_refused_once_every_example_is_rejected_under_another_name(tmp_path, client):
    collection = Collection(tmp_path, client).populate(8)
    collection.rows = {name: (["kitty"], "train") for name in list(collection.rows)[:4]}
    collection.run(descriptors="rgb", min_count=1, synonyms={"kitty": "cat"})
    collection.stored.decide([(name, "cat", "reject") for name in collection.rows])
    with pytest.raises(tagprop.InputError, match="no tagged image"):
        collection.run()


def test_workers_that_find_nothing_at_the_images_url_are_named(collection, dask_client, tmp_path):
    collection.client = dask_client
    images = Location(f"memory://{tmp_path.name}")  # Each process has its own.
    (images / "album/000.jpg").write((collection.images / "000.jpg").read_bytes())
    with pytest.raises(tagprop.InputError, match="cannot reach the images"):
        collection.run(images=images.url, tags=None)


def test_the_tables_of_files_spill_outside_the_store_and_are_removed(collection, client, tmp_path):
    folder = tmp_path / "tem[p]orary's"
    collection.save_table()
    settings = tagprop.Settings(
        images=collection.images, tags=collection.table, store=collection.store, **QUICK
    )
    with (
        dask.config.set({"temporary-directory": str(folder)}),
        open_run(settings, Observer(), client) as context,
    ):
        spilled = Path(context.workspace.engine.value("SELECT current_setting('temp_directory')"))
        run_stages(context)
        assert spilled.is_relative_to(folder) and spilled.parent.exists()
    assert not spilled.parent.exists()
