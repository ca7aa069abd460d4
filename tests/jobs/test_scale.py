"""Approximate search, memory budgets and estimates, on synthetic vectors."""

import re

import numpy as np
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score

from cloud import Cloud
from helpers import assert_same_scores, cli, results_in, scores
from servers import ON_LOOPBACK
from tagprop import InputError
from tagprop.cluster.mapping import Cluster
from tagprop.jobs.evaluate import ranking
from tagprop.jobs.planning import search
from tagprop.neighbours import candidates, cells
from tagprop.scoring import held_out as held_out_module
from tagprop.scoring.heads import vote
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.held_out import HeldOut
from tagprop.store import upkeep
from tagprop.store.arrays import StoredArray
from tagprop.store.artifacts.evaluation import Evaluation
from tagprop.store.artifacts.neighbours import Neighbours
from tagprop.store.catalog.catalog import IdRange


@pytest.fixture
def cloud(tmp_path, client):
    return Cloud(tmp_path, client)


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(1, 70))
def test_a_shard_gives_the_nearest_in_the_probed_cells(seed, count, depth):
    random = np.random.default_rng(seed)
    points, point_cells = random.normal(size=(count, 6)).astype("f4"), random.integers(8, size=count)
    ids, probes = 3 * np.arange(count), np.argsort(random.random((count, 9)), axis=1)[:, :3]
    keys = cells.search_shard(points, ids, probes, (ids, point_cells, points), depth)
    for row, found in enumerate(candidates.ids_of(keys)):
        ranked = np.argsort(cdist(points[[row]], points)[0])
        expected = [ids[point] for point in ranked if point != row and point_cells[point] in probes[row]][
            :depth
        ]
        assert found.tolist() == expected + [-1] * (depth - len(expected))


def test_approximate_search_finds_true_neighbours_and_says_what_it_lost(cloud):
    stored = cloud.run(range(4500))
    centroids = stored._snapshot.store.artifact(stored._snapshot.manifest.search_index.centroids)
    assert len(StoredArray(centroids, "centroids").whole()) > cells.probe_count(125)
    cloud.assert_neighbours_are_true_and_near(stored)
    found, loss = scores(cloud.store, False), stored.status()["search_loss"]
    vectors = {name: matrix[[9]] for name, matrix in cloud.vectors.items()}
    for proposal in stored.annotate(["new"], 5, vectors)["new"]:
        assert proposal["score"] == pytest.approx(found["9", proposal["tag"]], abs=1e-3)
    assert "Search is approximate" in (cloud.store / "report.html").read_text()

    exact = cloud.run(range(4500), search="exact")
    assert exact.status()["search_loss"] is None and exact.status()["last_run"]["described"] == 0
    assert loss["approximate"]["map"] == pytest.approx(stored.measures()["map"], abs=1e-6)
    assert loss["exact"]["map"] == pytest.approx(exact.measures()["map"], abs=0.003)
    assert stored.measures()["map"] > exact.measures()["map"] - 0.01


def test_the_index_follows_changes_and_is_rebuilt_when_outgrown_while_the_ids_stay(cloud):
    first = cloud.run(range(600))._snapshot.manifest.search_index
    ids = cloud.run(range(600))._snapshot.catalog.ids_at([str(row) for row in range(50, 600)])
    assert cloud.run(range(600)).status()["last_run"]["outcome"] == "unchanged"
    stored = cloud.run(range(50, 800))
    assert stored._snapshot.manifest.search_index.centroids == first.centroids
    assert stored.status()["last_run"]["described"] == 200
    cloud.assert_neighbours_are_true_and_near(stored)
    stored = cloud.run(range(50, 1500))
    assert stored._snapshot.manifest.search_index.centroids != first.centroids
    assert stored.status()["last_run"]["described"] == 700
    assert stored._snapshot.catalog.ids_at(list(ids)) == ids
    cloud.assert_neighbours_are_true_and_near(stored)
    assert not upkeep.verify(stored._snapshot.store, stored._snapshot.artifacts())


@pytest.fixture(scope="module")
def undisturbed_scores(tmp_path_factory, client):
    cloud = Cloud(tmp_path_factory.mktemp("undisturbed"), client)
    cloud.run(range(400))
    return scores(cloud.store)


@pytest.mark.slow
@pytest.mark.parametrize(
    "label",
    [
        *(f"describe-{step}" for step in ("sketch", "centroids", "cells", "sort", "merge", "catalog")),
        "neighbours-search",
    ],
)
def test_an_interrupted_index_resumes_to_the_same_result(cloud, undisturbed_scores, monkeypatch, label):
    whole_map = Cluster.map

    def half_map(self, its_label, function, items):
        if its_label != label:
            return whole_map(self, its_label, function, items)
        whole_map(self, its_label, function, items[: len(items) // 2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Cluster, "map", half_map)
        cloud.run(range(400))
    assert cloud.run(range(400)).status()["last_run"]["described"] == 0
    assert_same_scores(scores(cloud.store), undisturbed_scores, 1e-4)


@pytest.mark.slow
def test_new_images_keep_their_tags_and_vectors_when_they_are_put_in_the_order_of_the_cells(cloud):
    stored = cloud.run(range(4500))
    catalog, rows = stored._snapshot.catalog, list(map(int, stored.paths))
    assert len(list(cloud.store.glob("pieces/rows-*"))) == 1
    assert rows != sorted(rows, key=str) and len(catalog.summary.partitions) == 3
    truth = catalog.at(catalog.ids_in(IdRange())).truth.tolil().rows
    assert [{catalog.vocabulary[tag_id] for tag_id in tag_ids} for tag_ids in truth] == [
        {f"t{tag_id}" for tag_id in cloud.tags[row] if row not in cloud.untagged} for row in rows
    ]
    for name, vectors in cloud.vectors.items():
        np.testing.assert_allclose(
            stored.descriptor(name).compute(scheduler="sync"), vectors[rows], rtol=1e-6
        )
    assert cloud.run(range(4500))._snapshot.catalog.name == catalog.name  # Its files have new times.


def neighbours_by_path(stored):
    paths, rows = np.array(stored.paths), stored.neighbourhoods()[0].compute(scheduler="sync")
    return dict(zip(paths, map(set, paths[rows]), strict=True))


def test_a_large_collection_with_few_tags_has_an_index_and_stores_only_the_tagged_images_neighbours(
    cloud, monkeypatch
):
    monkeypatch.setattr(search, "APPROXIMATE_FROM", 500)
    monkeypatch.setattr(search, "EXACT_BELOW", 250)
    cloud.untagged |= set(range(100, 700))
    for rows in (range(600), range(5, 610)):
        cloud.untagged -= {rows[-1]}
        exact = cloud.run(rows, search="exact", store=cloud.folder / "exact", variant="sigma-kernel")
        stored = cloud.run(rows, search="auto", variant="sigma-kernel")
        manifest, catalog = stored._snapshot.manifest, stored._snapshot.catalog
        assert manifest.search_index and not manifest.neighbour_index
        assert stored._snapshot[Neighbours].summary.n_images == catalog.count("complete") < 110
        assert_same_scores(scores(cloud.store), scores(cloud.folder / "exact"), 1e-3)
    assert neighbours_by_path(stored) == neighbours_by_path(exact)
    found, expected = (side.explain("300", "t1")["neighbours"] for side in (stored, exact))
    assert [neighbour["path"] for neighbour in found] == [neighbour["path"] for neighbour in expected]


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["sigma-ml", "sigma-kernel"])
def test_rankings_that_are_counted_in_batches_and_groups_are_scikit_learns(
    tmp_path, client, monkeypatch, variant
):
    monkeypatch.setattr(held_out_module, "MIN_BATCH_IMAGES", 150)
    monkeypatch.setattr(ranking, "_MAX_RELEVANT_A_TASK", 300)
    snapshot = Cloud(tmp_path, client, has_tests=False).run(range(800), variant=variant)._snapshot
    held_out, measured = HeldOut(open_head(snapshot)), snapshot[Evaluation].summary.by_tag
    ids = snapshot.catalog.ids_in(IdRange("training"))
    logits = np.concatenate([logits for _, logits in held_out.in_batches(ids)])
    truth = snapshot.catalog.at(ids).truth.toarray()
    assert len(held_out.id_ranges()) > 3
    assert measured["map"] == pytest.approx(
        average_precision_score(truth, logits, average=None)[measured["word"]]
    )

    def judge(ids):
        return ids[ids % 3 > 0], snapshot.catalog.at(ids[ids % 3 > 0]).truth

    tag_ids = np.flatnonzero(truth.sum(axis=0) > 30)
    truth, logits = truth[ids % 3 > 0][:, tag_ids], logits[ids % 3 > 0][:, tag_ids]
    found = ranking.rank_tags(client, "ranking", open_head(snapshot), tag_ids, judge)
    assert found[:, 0] == pytest.approx(average_precision_score(truth, logits, average=None))


@pytest.mark.parametrize(("variant", "count"), [("sigma-ml", 2), ("sigma-kernel", 40), ("jec", 40)])
def test_approximate_search_on_a_few_images(collection, variant, count):
    for name in sorted(collection.rows)[count:]:
        collection.delete(name)
    collection.run(search="approximate", variant=variant)
    collection.add(100, tagged=False)
    collection.run()
    [best] = collection.stored.annotate([collection.images / "100.jpg"], 1).popitem()[1]
    assert best["score"] == pytest.approx(scores(collection.store)["100.jpg", best["tag"]], abs=1e-4)


def test_auto_does_not_change_sides_at_one_size():
    size = search.APPROXIMATE_FROM
    assert search.is_approximate("auto", size, False) and not search.is_approximate("auto", size - 1, False)
    assert search.is_approximate("auto", size - 1, True) and not search.is_approximate("auto", 100, True)


@pytest.mark.slow
def test_a_metric_from_a_sample_serves_as_well(cloud, monkeypatch):
    whole = cloud.run(range(3000), store=cloud.folder / "whole").measures()
    monkeypatch.setattr(vote, "METRIC_SAMPLE", 800)
    sampled = cloud.run(range(3000)).measures()
    assert [sampled[name] for name in ("f1", "map")] == pytest.approx([whole["f1"], whole["map"]], abs=0.01)


@pytest.mark.slow
def test_training_blocks_may_spill_to_disk(cloud):
    cloud.run(range(600), store=cloud.folder / "held", block_size=50)
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **ON_LOOPBACK) as cluster,
        Client(cluster) as cloud.client,
    ):
        cloud.client.run(lambda dask_worker: setattr(dask_worker.data.fast, "n", 100_000))
        cloud.run(range(600), block_size=50)
        [counts] = cloud.client.run(lambda dask_worker: dict(dask_worker.data.cumulative_metrics)).values()
    assert counts["disk-read", "count"] > 10
    assert_same_scores(scores(cloud.store), scores(cloud.folder / "held"), 1e-3)


def test_blocks_shrink_to_the_budget_and_what_cannot_fit_is_refused(cloud):
    roomy = cloud.run(range(600), search="exact", neighbours=400)
    before = results_in(cloud.store)
    with pytest.raises(InputError, match=r"needs about 0\.\d+ GB .* has 0\.30 GB") as refusal:
        cloud.run(range(600), search="exact", neighbours=400, memory=0.3)
    assert results_in(cloud.store) == before
    need = float(re.search(r"about (\S+) GB", str(refusal.value))[1])
    tight = cloud.run(
        range(600), search="exact", neighbours=400, memory=need + 0.006, store=cloud.folder / "tight"
    )
    assert tight._snapshot.manifest.max_block_rows < 600 <= roomy._snapshot.manifest.max_block_rows
    assert_same_scores(scores(cloud.folder / "tight"), scores(cloud.store), 1e-3)


@pytest.mark.slow
def test_a_dry_run_counts_the_work_and_changes_nothing(collection):
    flags = [*collection.arguments(), "--descriptors", "gist,dense-hue", "--dry-run"]
    output = cli(*flags).stdout
    assert "60 images, 60 of them to describe, with about 42 for training" in output
    assert all(word in output for word in ("Search is exact", "neighbours", "Memory: ", "Disk: "))
    assert "needs about" in cli(*flags, "--memory", 0.2, status=2).stderr
    assert not collection.store.exists()


def test_among_many_cells_those_that_are_found_are_nearly_always_the_nearest():
    random = np.random.default_rng(0)
    centres = random.normal(size=(300, 12))
    points = (centres[random.integers(300, size=30_200)] + random.normal(size=(30_200, 12)) / 2).astype("f4")
    finder, queries = cells.CellFinder(cells.fit_centroids(points[200:], 5000)), points[:200]
    assert len(finder.centroids) > 4096
    found, nearest = finder.nearest(queries, 16), np.argsort(cdist(queries, finder.centroids))[:, :16]
    assert np.mean(list(map(np.isin, nearest, found))) > 0.98
    assert (finder.nearest(queries[:3], 16) == found[:3]).all()
    assert finder.nearest(queries, 500).min() >= 0
