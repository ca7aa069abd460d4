"""Only the pixels make a copy: in the list of duplicates, for a copy's tags, and for an edit's decisions."""

import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw
from scipy.spatial.distance import pdist, squareform

import tagprop
from helpers import Collection, in_process
from tagprop.neighbours import duplicates
from tagprop.query import new_images
from tagprop.scoring.duplicates import find_pairs
from tagprop.scoring.neighbour_search import neighbourhoods_of
from tagprop.store.artifacts.votes import Votes
from tagprop.store.lock import Lock
from tagprop.store.snapshot import Snapshot
from tagprop.synthetic import draw_scene

GROUPS = [
    ("alike", ["000.jpg", "saved again.jpg"]),
    ("similar", ["000.jpg", "with a subject.jpg"]),
    ("identical", ["001.jpg", "same.jpg"]),
]


def with_a_subject(path):
    """Small enough, and in the scene's own colours, for the descriptors to take it for the same picture."""
    image = Image.open(path)
    image.paste(image.crop((76, 44, 116, 84)).rotate(180), (76, 44))
    return image


@pytest.fixture(scope="module")
def collection(tmp_path_factory, client):
    collection = Collection(tmp_path_factory.mktemp("duplicates"), client).populate(40)
    images, collection.rows["000.jpg"] = collection.images, (["picnic"], "train")
    Image.open(images / "000.jpg").save(images / "saved again.jpg", quality=80)
    with_a_subject(images / "000.jpg").save(images / "with a subject.jpg", quality=90)
    shutil.copy(images / "001.jpg", images / "same.jpg")
    collection.run()
    return collection


def listed(stored):
    return sorted(
        ((group["kind"], group["paths"]) for group in stored.duplicates()), key=lambda pair: pair[1]
    )


def test_only_copies_are_alike_and_the_rest_are_similar(collection):
    assert listed(collection.stored) == GROUPS


def test_a_deleted_copy_is_shown_as_gone(collection, tmp_path):
    stored = collection.stored
    assert not any(group["gone"] for group in stored.duplicates())
    (collection.images / "same.jpg").rename(tmp_path / "same.jpg")
    try:
        assert [group["gone"] for group in stored.duplicates() if group["gone"]] == [["same.jpg"]]
        assert "  001.jpg\n  same.jpg (gone)\n" in in_process("duplicates", "--store", collection.store)
        assert (
            json.loads(in_process("duplicates", "--json", "--store", collection.store)) == stored.duplicates()
        )
    finally:
        (tmp_path / "same.jpg").rename(collection.images / "same.jpg")


def test_only_a_copy_gets_its_originals_tags(collection):
    snapshot, names = collection.snapshot, ["saved again.jpg", "with a subject.jpg"]
    by_path = snapshot.catalog.ids_at(["000.jpg", *names])
    original = by_path["000.jpg"]
    for name, confirmed in zip(names, [original, -1], strict=True):
        ids = np.array([by_path[name]])
        assert duplicates.originals(*neighbourhoods_of(snapshot, ids, 40)).tolist() == [original]
        assert snapshot[Votes].take("originals", ids).tolist() == [confirmed]
    found = new_images.describe(snapshot, {}, names, lambda name: (collection.images / name).read_bytes())
    as_new = new_images.as_images(collection.head, found.vectors, found.files)
    assert collection.head.originals(as_new).tolist() == [original, -1]


@pytest.mark.parametrize("lacking", [{}, {"miniatures": None}])
def test_a_version_without_stored_pairs_finds_them_when_asked(collection, tmp_path, client, lacking):
    older = Collection(tmp_path, client)
    shutil.copytree(collection.store, older.store)
    store, manifest = older.snapshot.store, older.snapshot.manifest
    with Lock(store.location) as lock:
        store.publish(manifest.changed(duplicates="", **lacking), manifest.version, lock)
    assert listed(older.stored) == GROUPS


def test_decisions_follow_an_edit_but_not_another_subject(collection):
    names = ["009.jpg", "019.jpg"]
    collection.stored.decide([(name, "Grandma", "accept") for name in names])
    stamped = draw_scene(9)[0]
    ImageDraw.Draw(stamped).text((2, 118), "1985", font_size=7)
    stamped.save(collection.images / names[0], quality=90)
    with_a_subject(collection.images / names[1]).save(collection.images / names[1], quality=90)
    assert any("look like another picture now: 1 (019.jpg)" in text for text in collection.run()["warnings"])
    rows = collection.stored.proposals().to_pylist()
    assert [row["path"] for row in rows if row["source"] == "owner"] == ["009.jpg"]


def test_nights_add_copies_and_frames_and_lose_only_what_is_deleted(tmp_path, client):
    collection = Collection(tmp_path, client).populate(40)
    images, copies = collection.images, ["000.jpg", "copy 70.jpg", "copy 80.jpg"]

    def save_frame(second, minute=0):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2021:05:05 12:0{minute}:0{second}"
        draw_scene(99)[0].save(images / f"frame {second}.jpg", quality=80 + second, exif=exif)

    def after_a_night():
        collection.run()
        return listed(collection.stored)

    Image.open(images / "000.jpg").save(images / "copy 70.jpg", quality=70)
    save_frame(0)
    assert after_a_night() == [("alike", copies[:2])]

    before, frames = collection.snapshot, ["frame 0.jpg", "frame 1.jpg", "frame 3.jpg"]
    Image.open(images / "000.jpg").save(images / "copy 80.jpg", quality=80)
    save_frame(1)
    save_frame(3)
    assert after_a_night() == [("alike", copies), ("burst", frames)]
    blocks_by_label = {}

    def recording(label, task, blocks):
        blocks_by_label[label] = blocks
        return list(map(task, blocks))

    find_pairs(recording, collection.snapshot, before)
    [searched] = blocks_by_label["neighbours-duplicates"]
    assert sorted(collection.snapshot.catalog.first_paths(searched)) == ["copy 80.jpg", *frames[1:]]

    collection.delete("000.jpg")
    (images / "frame 1.jpg").unlink()
    assert after_a_night() == [("alike", copies[1:]), ("burst", frames[::2])]

    save_frame(3, minute=1)
    assert after_a_night() == [("alike", copies[1:]), ("alike", frames[::2])]


@pytest.mark.parametrize("index_from", [20_000, 2000])
def test_the_closest_pairs_are_found_among_untagged_vectors(tmp_path, client, monkeypatch, index_from):
    monkeypatch.setattr("tagprop.jobs.planning.search.APPROXIMATE_FROM", index_from)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(3000, 32))
    vectors[-50:] = vectors[100:150] + random.normal(scale=0.01, size=(50, 32))
    np.save(tmp_path / "v.npy", vectors.astype(np.float32))
    (tmp_path / "v.txt").write_text("\n".join(map(str, range(3000))))
    (tmp_path / "tags.csv").write_text("path,tags\n" + "\n".join(f"{row},tag{row % 2}" for row in range(20)))
    source = {"vectors": {"v": {"file": tmp_path / "v.npy", "distance": "l2"}}, "tags": tmp_path / "tags.csv"}
    stored = tagprop.run(
        tagprop.Settings(**source, descriptors="none", store=tmp_path / "store", search="exact"), client
    )
    manifest = Snapshot.published(str(tmp_path / "store")).manifest
    assert bool(manifest.search_index) == (index_from < 3000)
    assert not (manifest.neighbour_index or manifest.query_index)
    closest = np.argwhere(np.triu(squareform(pdist(vectors) < 1))).tolist()
    assert len(closest) == 50
    assert sorted(sorted(map(int, paths)) for _, paths in listed(stored)) == closest
