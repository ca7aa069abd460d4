"""Whole runs, without Prefect."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
import zarr
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score, recall_score

from helpers import Collection, assert_same_scores, results_in, scores
from servers import dask_cluster
from tagprop import InputError, Neighbourhoods, TagProp


def test_a_run_learns_and_measures_what_it_exports(finished):
    stored, found = finished.stored, scores(finished.store)
    test = finished.names("test")
    tags = [tag for tag in stored.vocabulary if any(tag in finished.rows[name][0] for name in test)]
    truth = np.array([[tag in finished.rows[name][0] for tag in tags] for name in test])
    matrix = np.array([[found[name, tag] for tag in tags] for name in test])
    table = pq.read_table(
        finished.store / "pieces" / finished.snapshot.manifest.proposals / "table"
    ).to_pylist()
    proposed = {(row["path"], row["tag"]) for row in stored.proposals(5).to_pylist()}
    measures = stored.measures()
    assert len(stored.descriptor_names) == 15 and measures["measured_on"] == "test"
    assert measures["map"] > 0.75
    assert measures["map"] == pytest.approx(average_precision_score(truth, matrix), abs=1e-3)
    given = [[(name, tag) in proposed for tag in tags] for name in test]
    assert measures["recall"] == pytest.approx(recall_score(truth, given, average="macro"))
    assert {row["path"] for row in table} == set(finished.rows) - set(finished.names("train"))


def test_the_cluster_trains_what_the_estimator_trains(finished):
    stored = finished.stored
    ids, distances = (array.compute(scheduler="sync") for array in stored.neighbourhoods())
    training = np.isin(stored.paths, finished.names("train"))
    ids = (np.cumsum(training) - 1)[ids]
    labels = [
        [tag in finished.rows[name][0] for tag in stored.vocabulary]
        for name in np.array(stored.paths)[training]
    ]
    model = TagProp(metric="precomputed").fit(Neighbourhoods(ids[training], distances[training]), labels)
    found = scores(finished.store)
    expected = [[found[name, tag] for tag in stored.vocabulary] for name in np.array(stored.paths)[~training]]
    np.testing.assert_allclose(
        model.predict_proba(Neighbourhoods(ids[~training], distances[~training])), expected, atol=0.01
    )


def test_annotating_a_file_gives_its_stored_scores(finished, tmp_path):
    copy = shutil.copy(finished.images / "009.jpg", tmp_path / "elsewhere.jpg")
    found = scores(finished.store)
    proposals = finished.stored.annotate([copy], top=99)[str(copy)]
    assert len(proposals) == len(finished.stored.vocabulary)
    assert [proposal["score"] for proposal in proposals] == pytest.approx(
        sorted((found["009.jpg", proposal["tag"]] for proposal in proposals), reverse=True), abs=1e-5
    )


def test_search_ranks_by_the_product_of_scores(finished):
    found = scores(finished.store)
    products = {name: found.get((name, "sea"), 1) * found.get((name, "night"), 1) for name in finished.rows}
    hits = finished.stored.search(["Sea", "night"], top=30)
    assert [hit["score"] for hit in hits] == pytest.approx(sorted(products.values(), reverse=True)[:30])
    assert all(hit["score"] == pytest.approx(products[hit["path"]]) for hit in hits)
    best = finished.stored.search(["sea"], top=5, untagged=True)
    assert not {hit["path"] for hit in best} & set(finished.names("train"))
    with pytest.raises(InputError, match="Did you mean 'meadow'"):
        finished.stored.search(["medow"])


def test_descriptors_and_neighbourhoods_are_lazy_and_agree(finished):
    stored = finished.stored
    gist, (ids, distances) = stored.descriptor("gist"), stored.neighbourhoods()
    assert gist.shape == (150, 512) and distances.shape == (150, 40, 15) and distances.npartitions > 1
    full = cdist(*[gist.compute(scheduler="sync")] * 2) / finished.snapshot.manifest.descriptors[0].scale
    ids, distances = ids.compute(scheduler="sync"), distances.compute(scheduler="sync")
    np.testing.assert_allclose(distances[:, :, 0], np.take_along_axis(full, ids, axis=1), rtol=1e-4)
    plain = zarr.open_array(
        finished.store / "pieces" / finished.snapshot.manifest.neighbours / "distances", mode="r"
    )
    np.testing.assert_array_equal(plain[:], distances)


def test_the_same_run_redoes_nothing_and_another_variant_describes_nothing(collection):
    assert collection.run()["described"] == 60
    artifacts = {path: path.stat().st_mtime_ns for path in (collection.store / "pieces").rglob("*")}
    again = collection.run()
    assert (again["outcome"], again["read"], again["described"], again["trained"]) == (
        "unchanged",
        0,
        0,
        False,
    )
    assert artifacts == {path: path.stat().st_mtime_ns for path in (collection.store / "pieces").rglob("*")}
    for variant in ("ml", "sigma-rk", "sd", "jec"):
        other = collection.run(variant=variant)
        assert (other["outcome"], other["described"], other["searched_pairs"]) == ("published", 0, 0)
        assert len(collection.stored.annotate(collection.images / "009.jpg")) == 1
    assert collection.run()["outcome"] == "unchanged" and collection.head.model.variant.name == "jec"


def test_adding_a_descriptor_computes_only_that_one(collection):
    collection.run(descriptors="gist")
    before = set(collection.snapshot.artifacts())
    collection.run(descriptors="gist,hsv")
    assert (
        len(
            [name for name in set(collection.snapshot.artifacts()) - before if name.startswith("descriptors")]
        )
        == 1
    )


@pytest.mark.parametrize("with_test_split", [True, False])
@pytest.mark.slow
def test_block_size_and_worker_count_change_nothing(collection, tmp_path, with_test_split):
    if not with_test_split:
        collection.rows = {name: (tags, "train") for name, (tags, _) in collection.rows.items()}
    first = collection.run(descriptors="gist,lab,harris-sift", block_size=7)
    collection.client = None
    with dask_cluster(tmp_path, workers=1) as address:
        second = collection.run(
            descriptors="gist,lab,harris-sift", block_size=64, store=tmp_path / "other", scheduler=address
        )
    assert_same_scores(scores(collection.store), scores(tmp_path / "other"), 1e-4)
    assert first["measures"] == pytest.approx(second["measures"], abs=1e-4)


def test_test_images_and_their_tags_change_no_prediction(collection, tmp_path):
    first = collection.run(descriptors="gist,harris-hue")
    test = collection.names("test")
    for name, tags in zip(test, [collection.rows[name][0] for name in test[::-1]], strict=True):
        collection.rows[name] = ([*tags, "only on test images"], "test")
    collection.delete(test[0])
    second = collection.run(descriptors="gist,harris-hue", store=tmp_path / "other")
    kept = {key: score for key, score in scores(collection.store).items() if key[0] != test[0]}
    assert_same_scores(kept, scores(tmp_path / "other"))
    assert second["measures"]["map"] < first["measures"]["map"] - 0.1


def test_copies_share_a_row_and_content_in_both_splits_is_for_testing(collection):
    for source, name, tags in (("000.jpg", "copy.jpg", ["extra"]), ("007.jpg", "leak.jpg", ["leaked"])):
        shutil.copy(collection.images / source, collection.images / name)
        collection.rows[name] = (tags, "train")
    record = collection.run()
    assert record["described"] == 60 and collection.stored.status()["images"] == 62
    assert "leaked" not in collection.stored.vocabulary and any(
        "both splits" in text for text in record["warnings"]
    )
    assert {hit["path"] for hit in collection.stored.search(["extra"], 2)} == {"000.jpg", "copy.jpg"}


def test_near_duplicates_do_not_flatter_the_folds(tmp_path, client):
    """The tags are random, so only an image's own re-saved copy could predict them."""
    collection, random = Collection(tmp_path, client).populate(100), np.random.default_rng(0)
    for name in list(collection.rows):
        collection.rows[name] = collection.rows[f"copy-{name}"] = ([f"tag{random.integers(10)}"], "train")
        Image.open(collection.images / name).save(collection.images / f"copy-{name}", quality=80)
    collection.run()
    measures = collection.stored.measures()
    assert measures["measured_on"] == "folds" and measures["near_duplicates"] >= 190
    assert measures["map"] < 0.3


@pytest.mark.parametrize("tagged", [1, 2, 5])
@pytest.mark.parametrize("variant", ["sigma-ml", "rk"])
def test_fewer_tagged_images_than_neighbours(tmp_path, client, tagged, variant):
    collection = Collection(tmp_path, client).populate(tagged)
    collection.add(9, tagged=False)
    collection.run(descriptors="paper", neighbours=200, variant=variant)
    found = scores(collection.store, include_tagged=False)
    assert len(found) == len(collection.stored.vocabulary) and all(
        0 <= score <= 1 for score in found.values()
    )


def test_unreadable_images_are_listed_and_not_read_again(collection):
    whole = (collection.images / "000.jpg").read_bytes()
    for name, data in {
        "empty.png": b"",
        "text.jpg": b"hello",
        "cut.jpg": whole[: len(whole) // 2],
    }.items():
        (collection.images / name).write_bytes(data)
        collection.rows[name] = (["only on broken files"], "train")
    collection.run(descriptors="harris-hue")
    status = collection.stored.status()
    assert {file["path"]: file["reason"][:12] for file in status["skipped"]} == {
        "cut.jpg": "cut off or d",
        "empty.png": "the file is ",
        "text.jpg": "not an image",
    }
    assert (status["images"], status["tagged"]) == (
        60,
        54,
    ) and "only on broken files" not in collection.stored.vocabulary
    again = collection.run()
    assert (again["outcome"], again["read"]) == ("unchanged", 0)


@pytest.mark.parametrize("has_results", [False, True])
@pytest.mark.parametrize("fault", ["no folder at", "holds no images", "matches a file", "no tagged image"])
def test_bad_input_leaves_the_store_as_it_was(collection, has_results, fault):
    if has_results:
        collection.run()
    before = results_in(collection.store)
    if fault == "matches a file":
        collection.rows = {f"other-{name}": row for name, row in collection.rows.items()}
    elif fault == "no tagged image":
        collection.rows = dict.fromkeys(collection.rows, ([], "train"))
        collection.add(99, tagged=False)
    else:
        shutil.rmtree(collection.images)
    if fault == "holds no images":
        collection.images.mkdir()
    with pytest.raises(InputError, match=fault):
        collection.run(allow_loss=True)
    assert results_in(collection.store) == before and collection.store.exists() == has_results


def test_the_full_distances_on_request(collection, tmp_path, monkeypatch):
    collection.run(distances=tmp_path / "full.zarr")
    gist = collection.stored.descriptor("gist").compute(scheduler="sync")
    matrix = zarr.open_array(tmp_path / "full.zarr/gist", mode="r")
    np.testing.assert_allclose(matrix[:] * matrix.attrs["scale"], cdist(gist, gist), rtol=1e-4)
    assert pq.read_table(tmp_path / "full.zarr/rows.parquet")["path"].to_pylist() == collection.stored.paths
    with pytest.raises(InputError, match="something other than distances"):
        collection.run(distances=collection.images)
    monkeypatch.setattr("tagprop.jobs.experiments.matrices.MAX_BYTES", 1000)
    with pytest.raises(InputError, match=r"60 images under 2 descriptors take .* GB, past the limit"):
        collection.run(distances=tmp_path / "full.zarr")
