import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

from helpers import assert_same_scores, contents, results_in, scores
from tagprop import InputError
from tagprop.cluster.trail import Trail
from tagprop.descriptors import colour, gist
from tagprop.jobs.describe.chunks import Chunk, describe_chunk
from tagprop.neighbours import candidates
from tagprop.sources.decoding.images import decode
from tagprop.store import upkeep
from tagprop.store.artifacts.layers import MAX_LAYERS
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.neighbours import Candidates
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.segments import segment_vectors
from tagprop.store.snapshot import Snapshot


def assert_neighbourhoods_are_those_of_a_fresh_search(collection):
    """From the files as they now are, with the store's scales, by SciPy and a plain loop."""
    stored, descriptors = collection.stored, collection.snapshot.manifest.descriptors
    assert sorted(stored.paths) == sorted(collection.rows)
    pixels = [decode((collection.images / name).read_bytes(), 192) for name in stored.paths]
    gists = np.array([gist.gist(rgb) for rgb in pixels])
    roots = np.sqrt([colour.colour_histograms(rgb)["rgb"] for rgb in pixels])
    roots /= roots.sum(axis=1, keepdims=True)
    full = np.stack([cdist(gists, gists), cdist(roots, roots, "cityblock")], axis=2) / [
        descriptor.scale for descriptor in descriptors
    ]
    references = np.flatnonzero(np.isin(stored.paths, collection.names("train")))
    ids, distances = (array.compute(scheduler="sync") for array in stored.neighbourhoods())
    all_ids = collection.snapshot.catalog.ids_in(IdRange())
    keys = collection.snapshot[Candidates].take("keys", all_ids)[:, :2, : ids.shape[1]]
    lists = np.searchsorted(all_ids, candidates.ids_of(keys))
    for row in range(len(ids)):
        # Tied images may change places, so lists are compared by their true distances.
        nearest = np.sort(full[row, references[references != row]], axis=0)[: ids.shape[1]]
        np.testing.assert_allclose(np.take_along_axis(full[row], lists[row].T, axis=0), nearest, atol=1e-5)
        assert ids[row].tolist() == list(dict.fromkeys(lists[row].T.ravel()))[: ids.shape[1]]
        assert set(ids[row]) <= set(references) - {row}
        np.testing.assert_allclose(distances[row], full[row, ids[row]], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_changes_ends_as_a_fresh_search(collection, seed):
    random, fresh = np.random.default_rng(seed), iter(range(100, 1000))
    collection.populate(30, first=60).run(block_size=16, neighbours=5, grace_hours=0)
    for _ in range(5):
        for action in random.choice(["add", "edit", "move", "delete", "retag"], random.integers(1, 40)):
            name = random.choice(sorted(collection.rows))
            tags, split = collection.rows[name]
            if action == "add":
                collection.add(next(fresh), tagged=random.random() < 0.7)
            elif action == "edit":
                collection.add(next(fresh), name, split)
            elif action == "move":
                collection.move(name, f"moved-{next(fresh)}.jpg")
            elif action == "delete":
                collection.delete(name)
            else:
                collection.rows[name] = ([] if tags else ["sea", "new tag"], split)
        collection.run(allow_loss=True, allow_worse=True, neighbours=int(random.choice([5, 5, 36])))
        assert_neighbourhoods_are_those_of_a_fresh_search(collection)


def test_the_cost_follows_what_changed(collection):
    collection.run()
    collection.move("000.jpg", "moved.jpg")
    collection.rows["001.jpg"] = (["sea"], "train")
    record = collection.run()
    assert (record["read"], record["described"], record["searched_pairs"], record["trained"]) == (
        1,
        0,
        0,
        True,
    )
    assert record["changes"] == {"added": 0, "changed": 0, "moved": 1, "deleted": 0, "retagged": 1}
    collection.add(100, tagged=False)
    record = collection.run()
    assert (record["read"], record["described"], record["searched_pairs"], record["trained"]) == (
        1,
        1,
        42,
        False,
    )
    first_likelihood = collection.head.model.curve[0]
    collection.add(101)
    assert collection.run()["searched_pairs"] == 61 + 43
    assert abs(collection.head.model.curve[0] - first_likelihood) < 0.15
    collection.delete("002.jpg")
    assert collection.run()["searched_pairs"] == 0


def test_a_chunk_that_is_described_again_writes_only_what_it_lacks(collection):
    """Dask repeats the task of a worker that died between one recipe and the next."""
    collection.run()
    snapshot, catalog = collection.snapshot, collection.snapshot.catalog
    [segment], config_hashes = snapshot.manifest.segments, snapshot.manifest.config_hashes()
    written, lacking, _ = (
        segment_vectors(snapshot.store, segment, config_hash).location.url for config_hash in config_hashes
    )
    before = {path: path.stat().st_mtime_ns for path in Path(written).rglob("*")}, contents(lacking)
    Path(lacking, "receipts/000000.json").unlink()
    rows = segment.chunking.rows_of(0)
    paths, nothing = list(map(os.fsencode, sorted(collection.rows)[: len(rows)])), [None] * len(rows)
    table = pa.table(
        [rows, paths, catalog.sha256s(rows), nothing, nothing],
        ["id", "path", "content", "kept_output", "kept_row"],
    )
    task = partial(
        describe_chunk, snapshot, {}, {}, 1, Trail(None), Chunk(segment, 0, config_hashes, table, {})
    )
    assert task() == len(rows)
    assert ({path: path.stat().st_mtime_ns for path in Path(written).rglob("*")}, contents(lacking)) == before


def test_training_starts_from_the_last_parameters(collection, tmp_path):
    collection.run()
    collection.add(100)
    collection.run()
    warm = collection.head.model.curve
    collection.store = tmp_path / "other"
    collection.run()
    assert warm[0] > collection.head.model.curve[0] + 0.01


def test_a_file_with_the_same_size_and_time_is_not_read(collection):
    collection.run()
    for path in collection.images.iterdir():
        status = path.stat()
        path.write_bytes(bytes(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert collection.run()["outcome"] == "unchanged"


def test_retraining_can_wait_while_predicting_goes_on(collection):
    collection.run(retrain_after=0.1)
    trained = []
    for seed in range(100, 105):
        collection.add(seed)
        collection.rows[f"{seed}.jpg"] = (["sea"], "train")
        trained.append(collection.run()["trained"])
        assert (f"{seed}.jpg", "night") in scores(collection.store)
    assert trained == [False] * 4 + [True]


def test_export_since_gives_only_what_changed(collection):
    collection.run()
    collection.add(100, tagged=False)
    collection.add(101, "019.jpg", tagged=False)
    collection.delete("009.jpg")
    collection.run()
    rows = collection.stored.proposals(5, since=1).to_pylist()
    assert {row["path"]: row["change"] for row in rows} == {
        "100.jpg": "added",
        "019.jpg": "changed",
        "009.jpg": "removed",
    }
    assert not len(collection.stored.proposals(since=2))
    with pytest.raises(InputError, match="no version 7"):
        collection.stored.proposals(since=7)


@pytest.mark.slow
def test_a_refit_is_advised_when_outgrown_and_required_for_a_new_test_image(collection):
    collection.run(descriptors="harris-hue")
    fitted = collection.snapshot.manifest
    record = collection.populate(130, first=100).run()
    assert record["described"] == 130 and any("--refit" in text for text in record["warnings"])
    assert collection.snapshot.manifest.descriptors == fitted.descriptors
    collection.rows["000.jpg"] = (collection.rows["000.jpg"][0], "test")
    before = results_in(collection.store)
    with pytest.raises(InputError, match=r"000\.jpg.*--refit"):
        collection.run()
    assert results_in(collection.store) == before
    assert collection.run(refit=True)["described"] == 190
    assert not collection.run()["warnings"]


@pytest.mark.slow
def test_many_small_runs_leave_a_small_store(collection):
    collection.run(grace_hours=0, keep_versions=2)
    for seed in range(100, 112):
        collection.add(seed)
        for name in sorted(collection.rows)[:2]:
            collection.delete(name)
        collection.run(allow_worse=True)
    store, manifest = collection.snapshot.store, collection.snapshot.manifest
    assert len(manifest.segments) <= MAX_LAYERS and sum(segment.rows for segment in manifest.segments) < 60
    assert store.versions() == [12, 13]
    assert set(store.artifact_names()) == {
        *collection.snapshot.artifacts(),
        *Snapshot(store, store.manifest(12)).artifacts(),
    }
    assert not upkeep.verify(store, store.artifact_names())
    assert_neighbourhoods_are_those_of_a_fresh_search(collection)


def test_an_open_version_outlasts_later_runs_for_the_grace_period(collection):
    collection.run(keep_versions=2)
    reader = collection.stored
    before = reader.search(["sea"])
    for seed in (100, 101, 102):
        collection.add(seed)
        collection.run()
    assert collection.snapshot.store.versions() == [3, 4] and reader.search(["sea"]) == before


@pytest.mark.parametrize("what", ["images", "tags"])
def test_a_sudden_loss_needs_confirming(collection, what):
    collection.run()
    for name in collection.names("train")[:20]:
        if what == "images":
            collection.delete(name)
        else:
            collection.rows[name] = ([], "train")
    before = results_in(collection.store)
    with pytest.raises(InputError, match=f"{what} of the last run are gone.*--allow-loss"):
        collection.run()
    assert results_in(collection.store) == before
    assert collection.run(allow_loss=True, allow_worse=True)["outcome"] == "published"


@pytest.mark.parametrize("with_test_split", [True, False])
@pytest.mark.slow
def test_a_worse_model_needs_confirming_and_can_be_rolled_back(collection, with_test_split):
    collection.populate(90, first=60)
    if not with_test_split:
        collection.rows = {name: (tags, "train") for name, (tags, _) in collection.rows.items()}
    collection.run()
    good, names = scores(collection.store), collection.names("train")
    collection.rows |= dict(zip(names, [collection.rows[name] for name in names[::-1]], strict=True))
    with pytest.raises(InputError, match="--allow-worse"):
        collection.run(colour_profiles=False)  # Every image is described anew, and gets another id.
    with pytest.raises(InputError, match="--allow-worse"):
        collection.run(colour_profiles=True)
    assert collection.stored.version == 1 and collection.stored.status()["runs"][-1]["outcome"] == "failed"
    assert not collection.run(allow_worse=True)["trained"]
    assert collection.stored.version == 2 and scores(collection.store) != good
    upkeep.roll_back(collection.snapshot.store)
    assert collection.stored.version == 3
    assert_same_scores(scores(collection.store), good, 0)
    with pytest.raises(InputError, match="no earlier version"):
        upkeep.roll_back(collection.snapshot.store)


def test_a_folder_that_is_away_keeps_its_images_until_it_returns(collection, tmp_path):
    for seed in range(100, 130):
        collection.add(seed, f"share/{seed}.jpg")
    shutil.move(collection.images / "share", tmp_path / "share")
    (collection.images / "share").symlink_to(tmp_path / "share")
    collection.run()
    (tmp_path / "share").rename(tmp_path / "away")
    record = collection.run()
    assert collection.stored.status()["tagged"] == 84 and any("share/" in text for text in record["warnings"])
    (tmp_path / "away").rename(tmp_path / "share")
    record = collection.run()
    assert (record["described"], record["warnings"], collection.stored.status()["skipped"]) == (0, [], [])


def test_an_unreadable_image_is_still_skipped_after_a_rollback(collection):
    collection.run()
    (collection.images / "cut.jpg").write_bytes((collection.images / "000.jpg").read_bytes()[:2000])
    collection.run()
    upkeep.roll_back(collection.snapshot.store)
    collection.run()
    assert [file["path"] for file in collection.stored.status()["skipped"]] == ["cut.jpg"]


@pytest.mark.slow
def test_a_refused_refit_is_not_passed_on(collection):
    collection.populate(90, first=60).run()
    scales, rows, names = (
        collection.snapshot.manifest.descriptors,
        dict(collection.rows),
        collection.names("train"),
    )
    collection.rows |= dict(zip(names, [rows[name] for name in names[::-1]], strict=True))
    collection.add(200)
    with pytest.raises(InputError, match="--allow-worse"):
        collection.run(refit=True)
    collection.rows |= rows
    collection.run()
    assert collection.snapshot.manifest.descriptors == scales


def test_a_kept_model_is_not_measured_on_its_own_training_images(collection):
    collection.run()
    collection.add(100)
    collection.run()
    collection.rows["100.jpg"] = (collection.rows["100.jpg"][0], "test")
    collection.run(retrain_after=0.5)
    assert collection.snapshot[FittedModel].summary.n_images == 42
