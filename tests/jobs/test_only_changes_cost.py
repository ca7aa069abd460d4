"""A night reuses what its changes do not reach, and still gives what a first run would."""

import numpy as np
import pytest

from cloud import Cloud
from helpers import Collection
from tagprop.catalog import partitions
from tagprop.jobs.scan import supplied, tag_table
from tagprop.store.catalog import writing
from tagprop.store.snapshot import Snapshot


def calls_of(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


def rows_without_ids(store):
    catalog = Snapshot.published(str(store)).catalog
    files = catalog.tables.sql("SELECT * EXCLUDE id FROM files ORDER BY path").to_pylist()
    images = catalog.tables.sql("SELECT * EXCLUDE id FROM images JOIN facts USING (id) ORDER BY path")
    labels = catalog.tables.sql("SELECT path, labels.* EXCLUDE id FROM labels JOIN images USING (id)")
    named = [row | {"tag_id": catalog.vocabulary[row["tag_id"]]} for row in labels.to_pylist()]
    return files, images.to_pylist(), sorted(named, key=lambda row: (row["path"], row["tag_id"]))


def test_only_the_partitions_that_a_change_reaches_are_made_again(collection, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "NARROW_RANGE", 8)
    monkeypatch.setattr(writing, "WIDE_RANGE", 16)
    settings = {"descriptors": "rgb", "decisions": tmp_path / "decisions"}
    collection.run(**settings)
    made = calls_of(monkeypatch, partitions, "_rows")

    def n_made_by_a_night(**changed):
        made.clear()
        collection.run(**changed)
        return sum(len(wanted) for _, wanted in made)

    collection.add(100, tagged=False)
    assert n_made_by_a_night() == 1
    collection.rows["003.jpg"] = ["sea", "night"], "train"
    collection.stored.decide([("049.jpg", "sea", "accept")])
    assert n_made_by_a_night() == 2
    collection.stored.decide([("049.jpg", "sea", "reject")])
    collection.move("020.jpg", "moved.jpg")
    (collection.images / "broken.jpg").write_bytes(b"?")
    assert n_made_by_a_night() == 3
    collection.run(**settings, store=tmp_path / "first")
    assert rows_without_ids(collection.store) == rows_without_ids(tmp_path / "first")
    assert n_made_by_a_night(exclude_tags=["night"]) == len(collection.snapshot.catalog.summary.partitions)


def test_a_tag_table_is_parsed_again_only_when_it_has_changed(tmp_path, client, monkeypatch):
    collection = Collection(tmp_path, client).populate(20)
    collection.rows["000.jpg"] = ["salt, pepper"], "train"
    parsed = calls_of(monkeypatch, tag_table, "read_table")
    warnings = collection.run(descriptors="rgb")["warnings"]
    assert len(parsed) == 1 and any("read as one tag" in warning for warning in warnings)
    (collection.images / "004.jpg").rename(collection.images / "004.JPG")
    assert collection.run()["warnings"] == warnings and len(parsed) == 1
    assert collection.in_catalog("004.JPG").training.all()
    collection.rows["009.jpg"] = ["sea"], "train"
    collection.run()
    assert len(parsed) == 2 and collection.in_catalog("009.jpg").training.all()


@pytest.fixture
def cloud(tmp_path, client):
    return Cloud(tmp_path, client, count=700, has_tests=False)


def test_stored_vectors_are_compared_with_their_file_only_where_its_checksum_is_in_doubt(cloud, monkeypatch):
    def config_hashes(n_images):
        stored = cloud.run(list(range(n_images)), search="exact")
        return [descriptor.config_hash for descriptor in stored._snapshot.manifest.descriptors]

    first = config_hashes(100)
    monkeypatch.setattr(supplied, "_is_same", lambda comparison: pytest.fail("The store was read."))
    assert config_hashes(101) == first
    monkeypatch.undo()
    assert config_hashes(99) == first
    cloud.vectors["plain"][[3, 4]] = cloud.vectors["plain"][[4, 3]]
    assert (np.array(config_hashes(102)) != first).sum() == 1


def test_a_kept_model_keeps_its_measures_until_one_example_in_a_hundred_has_changed(cloud):
    def after_tagging(rows):
        cloud.untagged -= set(rows)
        stored = cloud.run(list(range(700)), retrain_after=0.5)
        cloud.assert_neighbours_are_true_and_near(stored)
        manifest = stored._snapshot.manifest
        return manifest.model, manifest.calibration, manifest.evaluation, manifest.votes

    first = np.array(after_tagging([]))
    assert (first == after_tagging([9, 19])).tolist() == [True, True, True, False]
    assert (first == after_tagging(range(29, 99, 10))).tolist() == [True, False, False, False]
