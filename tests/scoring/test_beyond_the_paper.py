"""The kernel variant, probabilities, explanations and the audit."""

import csv
import io

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import cosine_distances

from helpers import Collection, cli, cli_json, proposals, rows_of, scores
from tagprop import InputError, Settings, run
from tagprop.model.blending import blend
from tagprop.model.probability.calibration import VoteCurve
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.heads.regression import BlendModel


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Synthetic vectors whose tags are drawn with known chances. The last 1,000 are for testing."""
    random = np.random.default_rng(0)
    vectors = random.normal(size=(2000, 8))
    chances = expit(2.5 * vectors @ random.normal(size=(8, 12)) / 8**0.5 * 2 - np.linspace(0, 5, 12))
    truth = random.random(chances.shape) < chances
    truth[np.arange(2000), chances.argmax(axis=1)] = True
    return tmp_path_factory.mktemp("world"), vectors, truth


def run_on(world, client, name, copies=1, truth=None, **settings):
    folder, vectors, truth = world[0], world[1], world[2] if truth is None else truth
    rows = np.concatenate([np.repeat(np.arange(1000), copies), np.arange(1000, 2000)])
    jitter = np.random.default_rng(1).normal(scale=0.01 * (copies > 1), size=(len(rows), 8))
    np.save(folder / f"{name}.npy", vectors[rows] + jitter)
    paths = [f"{row:04}-{position}" for position, row in enumerate(rows)]
    (folder / f"{name}.txt").write_text("\n".join(paths))
    tags = [";".join(f"t{tag_id:02}" for tag_id in np.flatnonzero(present)) for present in truth]
    lines = [
        f"{path},{tags[row]},{'test' if row >= 1000 else ''}" for path, row in zip(paths, rows, strict=True)
    ]
    (folder / f"{name}.csv").write_text("\n".join(["path,tags,split", *lines]))
    ready_made = {"own": {"file": folder / f"{name}.npy", "distance": "cosine"}}
    return run(
        Settings(
            tags=folder / f"{name}.csv",
            store=folder / name,
            descriptors="none",
            vectors=ready_made,
            neighbours=100,
            **settings,
        ),
        client,
    )


def test_the_regression_is_scikit_learns_and_is_cross_fitted(world, client):
    _, vectors, truth = world
    stored = run_on(world, client, "kernel", variant="sigma-kernel", block_size=300)
    snapshot = stored._snapshot
    similar = np.exp(-cosine_distances(vectors, vectors[:1000]) / snapshot.manifest.descriptors[0].scale)
    model, strength = BlendModel.of(snapshot), open_head(snapshot).learnt().ridge
    folds, means, weights = model.folds.whole()[:, 1], model.means.whole()[2], model.weights.whole()[2]
    for row, known in ((1500, np.ones(1000, bool)), (7, folds != folds[7])):
        peer = KernelRidge(alpha=strength, kernel="precomputed").fit(
            similar[:1000][known][:, known], truth[:1000][known]
        )
        explained = [stored.explain(stored.paths[row], tag) for tag in stored.vocabulary]
        parts = np.array([explanation["inputs"]["regression"] for explanation in explained])
        assert blend.EVIDENCE_SPAN * parts / weights + means == pytest.approx(
            peer.predict(similar[[row]][:, known])[0], abs=0.01
        )
    found = scores(snapshot.store.location.url)
    for proposal in stored.annotate(["new"], 12, {"own": vectors[[1500]]})["new"]:
        assert proposal["score"] == pytest.approx(found[stored.paths[1500], proposal["tag"]], abs=1e-4)
    assert stored.measures()["map"] > 0.8


def test_the_kernel_variant_without_a_test_split_or_many_images(tmp_path, client):
    collection = Collection(tmp_path, client).populate(3)
    collection.run(variant="sigma-kernel")
    collection.populate(60, first=3)
    collection.rows = {name: (tags, "train") for name, (tags, _) in collection.rows.items()}
    collection.run(retrain_after=0.5)
    assert (
        collection.stored.measures()["measured_on"] == "folds" and collection.stored.measures()["map"] > 0.5
    )
    collection.delete("000.jpg")
    assert collection.run()["trained"]


@pytest.mark.parametrize(("variant", "copies"), [("sigma-ml", 1), ("sigma-ml", 4), ("sigma-kernel", 3)])
def test_tags_are_right_as_often_as_their_probability_says_even_with_bursts(world, client, variant, copies):
    stored = run_on(world, client, f"{variant}-{copies}", copies, variant=variant)
    given = rows_of(proposals(stored._snapshot.store.location.url, 12, False, 0.8))
    right = np.mean([world[2][int(row["path"][:4]), int(row["tag"][1:])] for row in given])
    assert len(given) > 300 and min(row["probability"] for row in given) >= 0.8
    assert right == pytest.approx(np.mean([row["probability"] for row in given]), abs=0.05)
    [reported] = [row for row in stored.status()["reliability"]["thresholds"] if row["min_precision"] == 0.8]
    # In eight dimensions a few images pass for copies, which the reliability leaves out.
    assert (reported["tags"], reported["right"]) == pytest.approx((len(given), right), rel=0.005)
    assert reported["images"] == pytest.approx(len({row["path"] for row in given}) / 1000, abs=0.003)


def test_calibration_recovers_known_chances():
    random = np.random.default_rng(0)
    votes, remote = random.random(50_000), random.uniform(0.2, 0.8, 50_000)
    chances, frequency = expit(5 * votes - 4 * remote), np.full(50_000, 0.1)
    fitted = VoteCurve.fit(votes, frequency, remote, random.random(50_000) < chances)
    familiar = remote <= fitted.farthest
    assert abs(fitted.probabilities(votes, frequency, remote) - chances)[familiar].mean() < 0.01
    at_the_edge, just_past, far_off = fitted.probabilities(1, 0.1, fitted.farthest + np.array([0, 0.02, 0.3]))
    assert 0.85 * at_the_edge < just_past < at_the_edge and far_off == pytest.approx(0.1)


def test_an_image_unlike_any_tagged_one_gets_nothing(finished, tmp_path):
    noise, store = tmp_path / "noise.png", ("--store", finished.store)
    Image.fromarray(np.random.default_rng(0).integers(256, size=(128, 192, 3), dtype=np.uint8)).save(noise)
    found = cli_json("annotate", noise, finished.images / "019.jpg", *store, "--min-precision", 0.8)
    assert found[str(noise)] == [] and finished.stored.annotate([noise], 1)[str(noise)][0]["score"] > 0.8
    exported = csv.DictReader(io.StringIO(cli("export", *store, "--min-precision", 0.8).stdout))
    assert (
        [row["tag"] for row in exported if row["path"] == "019.jpg"]
        == [proposal["tag"] for proposal in found[str(finished.images / "019.jpg")]]
        != []
    )
    with pytest.raises(InputError, match="between 0 and 1"):
        finished.stored.annotate([noise], min_precision=80)


def test_an_explanation_accounts_for_the_score(finished, tmp_path):
    [best] = finished.stored.annotate([finished.images / "009.jpg"], 1).popitem()[1]
    found = cli_json("explain", "009.jpg", best["tag"], "--store", finished.store)
    shares = [neighbour["share"] for neighbour in found["neighbours"]]
    assert {key: found[key] for key in best} == pytest.approx(best, abs=1e-4)
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1)
    assert all(best["tag"] in finished.rows[neighbour["path"]][0] for neighbour in found["neighbours"])
    ids, distances = (
        array[finished.stored.paths.index("009.jpg")].compute(scheduler="sync")
        for array in finished.stored.neighbourhoods()
    )
    weights = dict(
        zip(
            np.array(finished.stored.paths)[ids],
            np.exp(-distances @ finished.head.model.theta),
            strict=True,
        )
    )
    expected = np.array([weights[neighbour["path"]] for neighbour in found["neighbours"]])
    assert shares == pytest.approx(expected / expected.sum())
    assert found["vote"] == pytest.approx(expected.sum() / sum(weights.values()))
    Image.open(finished.images / "009.jpg").save(tmp_path / "new.png")
    assert (
        found["neighbours"][0]["path"]
        in cli("explain", tmp_path / "new.png", best["tag"], "--store", finished.store).stdout
    )


def test_the_audit_finds_spoilt_tags(world, client):
    truth, random = world[2].copy(), np.random.default_rng(2)
    spoilt = {
        kind: random.permutation(np.argwhere(truth[:1000] == was))[:150]
        for kind, was in (("missing", True), ("wrong", False))
    }
    for pairs in spoilt.values():
        truth[tuple(pairs.T)] ^= True
    run_on(world, client, "spoilt", truth=truth)
    lists = cli_json("audit", "--store", world[0] / "spoilt", "--top", 40)
    for kind, pairs in spoilt.items():
        found = {(int(entry["path"][:4]), int(entry["tag"][1:])) for entry in lists[kind]}
        assert len(found) == 40 and len(found & set(map(tuple, pairs.tolist()))) >= 20
