"""The seam for encoders, and what becomes of a batch that fails."""

import os
import threading
from base64 import b64decode, b64encode
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from colour_encoder import band_colours
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import help_of, scores
from servers import dask_cluster
from tagprop import InputError
from tagprop.features.describing import describe_files
from tagprop.features.extractors import Extractor
from tagprop.sources.decoding.images import decode
from tagprop.sources.files import Unavailable
from tagprop.store import upkeep
from tagprop.store.lock import Lock
from tagprop.store.manifest import Provenance

BLACK = "003-black.png"  # Early in its batch.


def set_fault_file(path):
    import_module("colour_encoder")
    os.environ["COLOURS_FAULT"] = str(path)


@pytest.fixture
def fault(collection, client, tmp_path):
    Image.new("RGB", (60, 40)).save(collection.images / BLACK)
    client.run(set_fault_file, tmp_path / "fault")
    return tmp_path / "fault"


def assert_vectors_are_the_images(collection):
    stored = collection.stored
    expected = [band_colours(decode((collection.images / path).read_bytes(), 64)) for path in stored.paths]
    np.testing.assert_allclose(stored.descriptor("colours").compute(scheduler="sync"), expected, atol=1e-4)


def skipped(collection):
    return {file["path"]: file["reason"] for file in collection.stored.status()["skipped"]}


def test_an_encoder_from_one_file_describes_a_collection_and_a_new_image(collection, fault):
    collection.run(descriptors="colourful")
    assert collection.stored.descriptor_names == ["colours"] and collection.stored.measures()["map"] > 0.5
    assert_vectors_are_the_images(collection)
    [best] = collection.stored.annotate([collection.images / "009.jpg"], 1).popitem()[1]
    assert best["score"] == pytest.approx(scores(collection.store)["009.jpg", best["tag"]], abs=1e-4)
    assert collection.run()["outcome"] == "unchanged"
    assert "colourful" in help_of("run")


def test_a_batch_that_runs_out_of_memory_loses_only_the_image_at_fault(collection, fault):
    fault.write_text("memory")
    assert collection.run(descriptors="colours")["described"] == 60
    assert skipped(collection) == {BLACK: "needs more memory than its worker has"}
    assert_vectors_are_the_images(collection)
    fault.unlink()
    assert collection.run()["described"] == 1 and not skipped(collection)
    assert_vectors_are_the_images(collection)


def test_rows_of_zeros_in_an_earlier_releases_store_are_found_and_mended(collection, fault, tmp_path):
    fault.write_text("zeros")
    collection.run(descriptors="colours")
    fault.unlink()
    store, manifest = collection.snapshot.store, collection.snapshot.manifest
    with Lock(store.location) as lock:  # That release kept no note of having looked.
        store.publish(manifest.changed(blank_ids={}), manifest.version, lock)
    [finding] = upkeep.verify_version(collection.snapshot)
    assert finding.endswith("16 rows of zeros")
    record = collection.run(allow_worse=True)
    assert record["described"] == 16 and any("described again: 16" in text for text in record["warnings"])
    assert_vectors_are_the_images(collection)
    assert not upkeep.verify_version(collection.snapshot) and collection.run()["outcome"] == "unchanged"
    collection.run(descriptors="colours", store=tmp_path / "fresh")
    scales = [collection.snapshot.manifest.descriptors[0].scale]
    collection.store = tmp_path / "fresh"
    assert scales == [pytest.approx(collection.snapshot.manifest.descriptors[0].scale)]


def test_a_function_that_runs_out_of_memory_is_not_bad_input(collection):
    Image.new("RGB", (40, 40)).save(collection.images / BLACK)
    functions = {"bands": {"function": "own_descriptors:hungry_on_black", "version": "1", "distance": "l2"}}
    assert collection.run(functions=functions)["described"] == 60
    assert skipped(collection) == {BLACK: "needs more memory than its worker has"}
    assert collection.run(functions=functions)["read"] == 1


@pytest.mark.slow
def test_the_file_that_ends_a_worker_is_found_in_its_batch_and_tried_again(collection, tmp_path):
    Image.new("RGB", (60, 40)).save(collection.images / BLACK)
    (fault := tmp_path / "fault").write_text("death")
    environment = {"PYTHONPATH": str(Path(__file__).parent), "COLOURS_FAULT": str(fault)}
    collection.client = None
    with dask_cluster(tmp_path, env=environment, worker_options=["--preload", "colour_encoder"]) as address:
        collection.run(descriptors="colours", scheduler=address, memory=2)
        assert list(skipped(collection)) == [BLACK] and "ends the worker" in skipped(collection)[BLACK]
        assert_vectors_are_the_images(collection)
        fault.unlink()
        assert collection.run(scheduler=address, memory=2)["outcome"] == "unchanged"
        for asked in ({"memory": 3}, {"memory": 2, "retry_skipped": True}):
            record = collection.run(scheduler=address, **asked)
            assert record["described"] == 1 and not skipped(collection)
            upkeep.roll_back(collection.snapshot.store)


@given(st.lists(st.sampled_from(["fine", "away", "broken", "hungry"]), max_size=12), st.integers(1, 5))
def test_every_row_is_described_or_listed_as_a_failure(kinds, batch):
    def read(row):
        if kinds[row] == "away":
            raise Unavailable("away")
        grey = 0 if kinds[row] == "hungry" else row + 1
        return b"?" if kinds[row] == "broken" else b"P5 1 1 255 " + bytes([grey])

    def describe(images, is_hungry):
        if is_hungry and not all(rgb.any() for rgb in images):
            raise MemoryError
        return np.array([[rgb.mean() + 100] for rgb in images])

    extractors = {
        "first": Extractor(16, {"a": 1}, np.dtype(float), lambda images: {"a": describe(images, False)}),
        "second": Extractor(
            20, {"b": 1}, np.dtype(float), lambda images: {"b": describe(images, True)}, batch
        ),
    }
    described = describe_files(extractors, [f"{row}.pgm" for row in range(len(kinds))], read)
    expected = [row + 101 if kind == "fine" else 0 for row, kind in enumerate(kinds)]
    assert [vectors.ravel().tolist() for vectors in described.by_name.values()] == [expected, expected]
    assert {row: failure.lasting for row, failure in described.failures.items()} == {
        row: kind == "broken" for row, kind in enumerate(kinds) if kind != "fine"
    }


def test_a_worker_whose_vectors_disagree_with_the_stores_is_refused(collection, fault):
    collection.run(descriptors="colours")
    store, manifest = collection.snapshot.store, collection.snapshot.manifest
    [(config_hash, known)] = manifest.provenance.items()
    assert known.runtimes == ["NumPy, float64"]
    other = known.changed(trial=b64encode(b64decode(known.trial)[2:] + bytes(2)).decode())
    with Lock(store.location) as lock:
        store.publish(manifest.changed(provenance={config_hash: other}), manifest.version, lock)
    with pytest.raises(InputError, match="does not give this store's vectors"):
        collection.stored.annotate([collection.images / "009.jpg"], 1)
    collection.add(100)
    with pytest.raises(InputError, match="cannot be mixed"):
        collection.run()


def test_an_earlier_releases_vectors_are_listed_as_not_recorded(collection, fault):
    collection.run(descriptors="colours")
    store, manifest = collection.snapshot.store, collection.snapshot.manifest
    with Lock(store.location) as lock:
        as_converted = dict.fromkeys(manifest.provenance, Provenance(runtimes=["not recorded"]))
        store.publish(manifest.changed(provenance=as_converted), manifest.version, lock)
    assert collection.run()["described"] == 0
    assert not any(known.trial for known in collection.snapshot.manifest.provenance.values())
    collection.add(100)
    collection.run()
    assert all(known.trial for known in collection.snapshot.manifest.provenance.values())
    assert collection.stored.status()["encoders"][0]["runtimes"] == ["NumPy, float64", "not recorded"]


def test_the_next_files_are_read_while_a_batch_is_described():
    later_file_is_read = threading.Event()

    def read(row):
        if row == 5:
            later_file_is_read.set()
        return b"P5 1 1 255 a"

    def describe(images):
        assert later_file_is_read.wait(60)
        return {"a": np.ones((len(images), 1))}

    extractors = {"only": Extractor(16, {"a": 1}, np.dtype(float), describe, 2)}
    assert describe_files(extractors, ["a.pgm"] * 20, read).rows == set(range(20))
