"""Only the pixels make a copy: in the list of duplicates, for a copy's tags, and for an edit's decisions."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw

from helpers import Collection, in_process
from tagprop.neighbours import duplicates
from tagprop.query import new_images
from tagprop.store.artifacts.neighbours import Neighbours
from tagprop.store.artifacts.votes import Votes
from tagprop.store.lock import Lock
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
    stored, snapshot, names = (
        collection.stored,
        collection.snapshot,
        ["saved again.jpg", "with a subject.jpg"],
    )
    rows = np.array([stored.paths.index(name) for name in names])
    by_distances = duplicates.originals(*snapshot[Neighbours].of_rows(rows, 40))
    assert by_distances.tolist() == 2 * [snapshot.catalog.ids[stored.paths.index("000.jpg")]]
    original, answers = by_distances[0], stored._answers
    assert snapshot[Votes].originals.take(rows).tolist() == [original, -1]
    found = new_images.describe(snapshot, {}, names, lambda name: (collection.images / name).read_bytes())
    as_new = new_images.as_images(collection.head, found.vectors)
    assert answers.now().head.originals(as_new).tolist() == [original, -1]


def test_a_version_without_miniatures_confirms_on_the_files(collection, tmp_path, client):
    older = Collection(tmp_path, client)
    shutil.copytree(collection.store, older.store)
    store, manifest = older.snapshot.store, older.snapshot.manifest
    with Lock(store.location) as lock:
        store.publish(manifest.changed(miniatures=None), manifest.version, lock)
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
