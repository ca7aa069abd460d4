"""Versions share what did not change, and answer as if they had shared nothing."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cloud import Cloud
from helpers import assert_same_scores, proposals, scores
from tagprop.cluster.mapping import Cluster
from tagprop.errors import InputError
from tagprop.store import upkeep
from tagprop.store.artifacts.layers import MAX_LAYERS
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.neighbours import Candidates, Neighbours
from tagprop.store.artifacts.votes import ProposalTable, Votes
from tagprop.store.snapshot import Snapshot

LAYERED = (Candidates, Neighbours, Votes)
MEASURED = (
    "model",
    "calibration",
    "folds",
    "held_out",
    "evaluation",
    "baselines",
    "reliability",
    "search_loss",
)


@pytest.fixture
def cloud(tmp_path, client):
    return Cloud(tmp_path, client)


@pytest.fixture(scope="module")
def begun(tmp_path_factory, client):
    cloud = Cloud(tmp_path_factory.mktemp("begun"), client)
    cloud.run(range(2100), search="exact")
    return cloud


def published(cloud):
    return Snapshot.published(str(cloud.store))


def n_images_written(snapshot):
    """By this version, for each kind of layer."""
    before = snapshot.parent.artifacts() if snapshot.parent else []
    return [0 if snapshot[kind].name in before else snapshot[kind].summary.n_images for kind in LAYERED]


def files_of(folder):
    return {(status.st_ino, status.st_mtime_ns): status.st_size for status in map(Path.stat, _files(folder))}


def _files(folder):
    return filter(Path.is_file, folder.rglob("*"))


@contextmanager
def interrupted_halfway(label):
    whole_map = Cluster.map

    def half_map(self, its_label, function, items):
        if its_label != label:
            return whole_map(self, its_label, function, items)
        whole_map(self, its_label, function, items[: len(items) // 2])
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Cluster, "map", half_map)
        yield


def assert_as_if_nothing_were_shared(cloud, rows, **settings):
    """Beside a copy of the store that has the model, and computes every row again."""
    stored, copy = cloud.run(rows, **settings), cloud.folder / "unshared"
    assert stored.status()["last_run"]["outcome"] == "unchanged"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(cloud.store, copy)
    for kind in (*LAYERED, ProposalTable):
        for artifact in copy.glob(f"pieces/{kind.kind}-*"):
            shutil.rmtree(artifact)
    unshared = cloud.run(rows, store=copy, **settings)
    assert not unshared.status()["last_run"]["trained"]
    assert [unshared._snapshot[kind].summary.n_images for kind in LAYERED] == [len(rows)] * 3
    assert_same_scores(scores(cloud.store), scores(copy), 1e-4)
    for ours, theirs in zip(stored.neighbourhoods(), unshared.neighbourhoods(), strict=True):
        np.testing.assert_array_equal(ours.compute(scheduler="sync"), theirs.compute(scheduler="sync"))
    for tag in stored.vocabulary[:5]:
        found, expected = (
            {hit["path"]: hit["score"] for hit in side.search([tag], 999)} for side in (stored, unshared)
        )
        assert sorted(found.values()) == pytest.approx(sorted(expected.values()), abs=1e-4)
        assert all(
            score == pytest.approx(expected.get(path, score), abs=1e-4) for path, score in found.items()
        )
    in_folder = pd.read_parquet(published(cloud)[ProposalTable].folder.url)
    pd.testing.assert_frame_equal(
        in_folder, pa.concat_tables(proposals(cloud.store, None, False, 0.5)).to_pandas()
    )


@pytest.mark.slow
@pytest.mark.parametrize(("search", "variant"), [("exact", "sigma-ml"), ("approximate", "sigma-kernel")])
def test_an_untagged_image_costs_its_own_rows(cloud, search, variant):
    settings, rows = {"search": search, "variant": variant}, list(range(4400))
    cloud.run(rows, **settings)
    first, before = published(cloud), files_of(cloud.store / "pieces")
    rows = [*rows, 4409]
    stored, after = cloud.run(rows, **settings), files_of(cloud.store / "pieces")
    assert n_images_written(published(cloud)) == [1, 1, 1]
    assert sum(after[file] for file in after.keys() - before.keys()) < 0.02 * sum(before.values())
    assert set(stored.proposals(5, since=1)["path"].to_pylist()) == {"4409"}
    rows.remove(19)
    cloud.run(rows, **settings)
    assert n_images_written(published(cloud)) == [0, 0, 0]
    assert all(getattr(published(cloud).manifest, name) == getattr(first.manifest, name) for name in MEASURED)
    assert_as_if_nothing_were_shared(cloud, rows, **settings)


@pytest.mark.slow
def test_untagged_images_are_not_trained_for_however_many(cloud):
    cloud.untagged |= set(range(500, 2000))
    cloud.run(range(500))
    stored = cloud.run([row for row in range(2000) if row < 500 or row % 10 != 8])
    assert not stored.status()["last_run"]["trained"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("search", "variant"), [("exact", "sigma-ml"), ("exact", "jec"), ("approximate", "sigma-kernel")]
)
def test_new_tags_rewrite_only_the_rows_that_they_reach(cloud, search, variant):
    settings, rows = {"search": search, "variant": variant, "retrain_after": 0.5}, list(range(1500))
    stored = cloud.run(rows, **settings)
    neighbours = stored.neighbourhoods()[0].compute(scheduler="sync")[:, :30]
    n_reached = (neighbours == stored.paths.index("5")).any(axis=1).sum()
    cloud.tags[5] = (cloud.tags[5] + 1) % 25
    cloud.run(rows, **settings)
    manifest = published(cloud).manifest
    assert (manifest.candidates, manifest.neighbours) == (
        stored._snapshot.manifest.candidates,
        stored._snapshot.manifest.neighbours,
    )
    if variant == "sigma-ml":
        assert 0 < n_reached == n_images_written(published(cloud))[2]
    assert_as_if_nothing_were_shared(cloud, rows, **settings)
    cloud.untagged ^= {9, 12}
    cloud.run(rows, **settings)
    assert 0 < n_images_written(published(cloud))[1] < len(rows) / 3
    if variant != "sigma-kernel":  # Its landmarks include the image that lost its tags.
        assert not cloud.run(rows, **settings).status()["last_run"]["trained"]
    assert_as_if_nothing_were_shared(cloud, rows, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_many_nights_leave_few_layers_and_the_same_answers(cloud, seed):
    random, rows, arriving = np.random.default_rng(seed), list(range(1200)), iter(range(1200, 4500))
    settings = {
        "search": "exact",
        "retrain_after": 0.5,
        "grace_hours": 0,
        "keep_versions": 2,
        "block_size": 256,
    }
    cloud.run(rows, **settings)
    n_shared = 0
    for _ in range(12):
        for action in random.choice(["add", "delete", "retag", "untag"], random.integers(1, 4)):
            row = int(random.choice(rows))
            if action == "add":
                rows += (new := [next(arriving) for _ in range(random.integers(1, 100))])
                cloud.untagged |= set(new[1:])
            elif action == "delete":
                rows.remove(row)
            elif action == "retag":
                cloud.tags[row] = (cloud.tags[row] + 1) % 25
            else:
                cloud.untagged ^= {row}
        cloud.run(rows, **settings)
        assert all(len(published(cloud)[kind].layers) <= MAX_LAYERS for kind in LAYERED)
        n_shared += all(published(cloud)[kind].borrowed() for kind in LAYERED)
    snapshot = published(cloud)
    store, earlier = (
        snapshot.store,
        Snapshot(snapshot.store, snapshot.store.manifest(snapshot.manifest.parent)),
    )
    assert n_shared >= 6
    assert set(store.artifact_names()) == {*snapshot.artifacts(), *earlier.artifacts()}
    assert not upkeep.verify_version(snapshot) and not upkeep.verify_version(earlier)
    assert_as_if_nothing_were_shared(cloud, rows, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["candidates", "neighbours", "votes", "catalog-partition", "proposals"])
def test_damage_to_what_is_borrowed_is_found_and_mended(things, kind):
    cloud, rows, settings = things, [*range(2100), 2109], {"search": "exact"}
    first = published(cloud)
    cloud.run(rows, **settings)
    expected, artifacts = scores(cloud.store), cloud.store / "pieces"
    name = next(name for name in first.artifacts() if name.rpartition("-")[0] == kind)
    file = max(
        (file for file in _files(artifacts / name) if file.suffix != ".json"),
        key=lambda file: file.stat().st_size,
    )
    file.write_bytes(file.read_bytes()[:-1])
    assert len(upkeep.verify_version(published(cloud))) == 1
    with pytest.raises(InputError, match="cannot be published again"):
        upkeep.roll_back(first.store)
    assert cloud.run(rows, **settings).status()["last_run"]["described"] == 0
    assert not upkeep.verify_version(published(cloud))
    assert_same_scores(scores(cloud.store), expected)


@pytest.mark.slow
def test_a_change_that_is_taken_back_leaves_no_neighbour_behind(cloud, monkeypatch):
    cloud.run(range(600), search="exact")
    first = published(cloud).manifest
    cloud.run(range(601), search="exact")
    assert published(cloud)[Neighbours].borrowed() == [first.neighbours]
    # The run then makes all lists anew, as it does after a larger change, and so finds the first run's.
    monkeypatch.setattr("tagprop.jobs.neighbours.candidates._MAX_CHANGES_A_LIST", 0)
    cloud.run(range(600), search="exact")
    assert published(cloud).manifest.candidates == first.candidates
    assert_as_if_nothing_were_shared(cloud, range(600), search="exact")


def test_a_rollback_returns_to_shared_rows_and_the_next_run_builds_on_them(cloud):
    settings = {"search": "exact", "grace_hours": 0, "keep_versions": 2}
    cloud.run(range(300), **settings)
    cloud.run([*range(300), 309], **settings)
    expected = scores(cloud.store)
    cloud.run([*range(300), 309, 319], **settings)
    upkeep.roll_back(published(cloud).store)
    assert_same_scores(scores(cloud.store), expected, 0)
    cloud.run([*range(300), 309, 329], **settings)
    assert n_images_written(published(cloud)) == [1, 1, 1]
    assert_as_if_nothing_were_shared(cloud, [*range(300), 309, 329], **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    "label", ["neighbours-search", "neighbours-measure", "predict-votes", "predict-proposals"]
)
def test_an_interrupted_night_leaves_the_last_version_and_resumes(things, label):
    cloud, rows = things, [*range(2100), *range(2109, 4000, 10)]
    before = scores(cloud.store)
    with interrupted_halfway(label):
        cloud.run(rows, search="exact")
    assert_same_scores(scores(cloud.store), before, 0)
    cloud.run(rows, search="exact")
    assert n_images_written(published(cloud)) == [190] * 3
    assert_as_if_nothing_were_shared(cloud, rows, search="exact")


@pytest.mark.slow
def test_an_interrupted_run_may_be_finished_with_other_blocks(cloud):
    rows, settings = range(400), {"search": "exact", "variant": "ml"}
    cloud.run(rows, search="exact", block_size=16)
    with interrupted_halfway("predict-votes"):
        cloud.run(rows, **settings, block_size=16)
    resumed = cloud.run(rows, **settings, block_size=8)
    clean = cloud.run(rows, **settings, store=cloud.folder / "clean")
    assert_same_scores(scores(cloud.store), scores(cloud.folder / "clean"), 1e-3)
    assert resumed.status()["measures"]["map"] == pytest.approx(clean.status()["measures"]["map"], abs=1e-3)


@pytest.mark.slow
def test_a_model_that_is_mended_gives_its_own_votes(cloud):
    cloud.run(range(150), search="exact")
    cloud.run(range(400), search="exact")
    before = published(cloud)
    digest = before[FittedModel].summary.digest
    Path(before[FittedModel].location.url, "receipts/000000.json").unlink()
    assert upkeep.verify_version(before)
    cloud.run(range(400), search="exact")
    assert published(cloud)[FittedModel].summary.digest != digest
    assert published(cloud).manifest.votes != before.manifest.votes
    assert_as_if_nothing_were_shared(cloud, range(400), search="exact")
