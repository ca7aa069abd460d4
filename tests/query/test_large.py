"""What a search does in a large collection, on a small one whose limits are lowered."""

import numpy as np
import pytest

from cloud import Cloud
from helpers import in_process
from tagprop.catalog import image_sets
from tagprop.catalog.image_sets import ImageSet
from tagprop.query.answers import Answers
from tagprop.query.search.criteria import Criteria
from tagprop.query.search.upper_bounds import max_probabilities
from tagprop.scoring.similarity import texts
from tagprop.scoring.similarity.images import ImageSimilarity
from tagprop.store import cache
from tagprop.store.artifacts import votes
from tagprop.store.snapshot import Snapshot
from things import WORDS, Things

pytestmark = pytest.mark.slow

QUERIES = [["t0"], ["t7"], ["t3", "t11"], ["t1", "t2", "t20"], ["new", "t4"]]


@pytest.fixture(scope="module", params=["sigma-ml", "sigma-kernel"])
def cloud(request, tmp_path_factory, client):
    """Its votes have two layers, and its ids gaps. It has decisions, checks, and a new, taught tag."""
    cloud = Cloud(tmp_path_factory.mktemp("cloud"), client)
    cloud.vectors["plain"][4409], cloud.vectors["counts"][4409] = (
        matrix[0] for matrix in cloud.vectors.values()
    )
    settings = {"block_size": 128, "variant": request.param}
    cloud.run([row for row in range(4500) if row < 4000 or row not in cloud.untagged], **settings)
    stored = cloud.run([row for row in range(4500) if row not in range(1009, 3000, 20)], **settings)
    best = [hit["path"] for hit in stored.search(["t0"], 3)]
    stored.decide([(best[0], "t0", "reject"), ("19", "t0", "accept"), ("29", "t3", "accept")])
    stored.decide(
        [(str(row), "new", "accept" if 4 in cloud.tags[row] else "reject") for row in range(9, 400, 10)]
    )
    choices = []
    for check in stored.checks(60):
        number = 4 if check["tag"] == "new" else int(check["tag"][1:])
        is_right = number in cloud.tags[int(check["path"])]
        choices.append((check["path"], check["tag"], "accept" if is_right else "reject"))
    stored.decide(choices)
    assert "checks" in stored.probability_statement
    return cloud


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(image_sets, "BLOCK_IDS", 1000)
    cache.clear()
    yield
    cache.clear()


def answers_of(cloud, monkeypatch, batch_images):
    monkeypatch.setattr(votes, "MIN_BATCH_IMAGES", batch_images)
    answers = Answers(Snapshot.published(str(cloud.store)))
    assert answers.snapshot[votes.Votes].borrowed()
    return answers, len(answers.snapshot[votes.Votes].batch_starts)


def test_batches_and_their_upper_bounds_change_no_result(cloud, monkeypatch):
    (whole, one), (in_batches, many) = (answers_of(cloud, monkeypatch, size) for size in (10**6, 1))
    assert one == 1 and many > 10
    queries = [*QUERIES, [f"t{cloud.tags[0, 0]}"]]  # The last is a tag that a copy has from its original.
    for tags in queries:
        for criteria in (
            Criteria(),
            Criteria(untagged=True),
            Criteria(like=whole.images.id_at("5")),
            Criteria(any=True, without=["t5", "new"]),
        ):
            for order, page in [
                ("score", slice(0, 1)),
                ("score", slice(5, 40)),
                ("likely", slice(0, 10)),
                ("probability", slice(0, 5)),
                ("unlikely", slice(0, 5)),
            ]:
                assert in_batches.hits(tags, criteria, page, order) == whole.hits(tags, criteria, page, order)
    kinds = ["proposals", "missing", "wrong"]
    for tag in whole.vocabulary():
        for queue, expected in zip(in_batches.queues(tag, kinds), whole.queues(tag, kinds), strict=True):
            assert np.array_equal(queue, expected) and (len(queue[0]) or tag != "t0")


def test_no_probability_passes_the_upper_bound_of_its_zone(cloud, monkeypatch):
    scorer = answers_of(cloud, monkeypatch, 1)[0].now()
    ids, n_passed_over = ImageSet(scorer.catalog).ids(), 0
    assert len(ids) == 4400 < ids[-1]
    for tag_id in range(len(scorer.tags)):
        bounds = max_probabilities(scorer, tag_id)
        assert (
            scorer.of_stored(ids, np.full(len(ids), tag_id)) <= bounds[ids // scorer.votes.zone_size]
        ).all()
        n_passed_over += np.count_nonzero(bounds < 0.25)
    assert n_passed_over > scorer.votes.n_zones


def test_a_classifier_from_the_highest_votes_has_the_prior_of_a_small_collection(cloud, monkeypatch):
    def fit():
        answers = answers_of(cloud, monkeypatch, 1)[0]
        scorer = answers.now()
        return scorer.classifiers.classifier(scorer.answers(answers.tag_id("t7")), scorer.calibration)

    small = fit()
    monkeypatch.setattr(ImageSimilarity, "is_small", False)
    large = fit()
    assert len(large.ids) < len(small.ids) / 2
    assert large.prior_logits == pytest.approx(small.prior_logits[np.isin(small.ids, large.ids)])
    assert np.isin(small.ids[np.argsort(-small.prior_logits)[:200]], large.ids).all()


def test_counts_and_listings_are_those_of_the_images_that_are_left(cloud, monkeypatch):
    answers = answers_of(cloud, monkeypatch, 1)[0]
    paths = answers.catalog.first_paths(ImageSet(answers.catalog).ids())
    accepted = {
        row["path"] for table in answers.proposals(1, True, 0) for row in table.to_pylist() if not row["rank"]
    }
    untagged = sorted(path for path in paths if int(path) in cloud.untagged and path not in accepted)
    for criteria, expected in ((Criteria(), sorted(paths)), (Criteria(untagged=True), untagged)):
        hits = answers.hits([], criteria, slice(90, 130))
        assert [hit["path"] for hit in hits["results"]] == expected[90:130]
        assert (hits["total"], hits["tagged"]) == (len(expected), len(expected) - len(untagged))


def test_the_best_are_those_of_the_exported_scores_and_most_votes_are_not_read(cloud, monkeypatch):
    answers, n_batches = answers_of(cloud, monkeypatch, 1)
    exported = [row for table in answers.proposals(None, False, 0) for row in table.to_pylist()]
    expected = sorted((row["score"] for row in exported if row["tag"] == "t7"), reverse=True)[:3]
    reads, of_tags = [], votes.Votes.of_tags
    monkeypatch.setattr(votes.Votes, "of_tags", lambda *arguments: reads.append(1) or of_tags(*arguments))
    assert answers.find(["t7"], Criteria(untagged=True), 3).scores == pytest.approx(expected)
    reads.clear()
    answers.find(["t7"], Criteria(), 3)
    assert 0 < len(reads) < n_batches / 2


def test_the_index_finds_the_best_matches_of_a_direction_among_a_fifth_of_the_images(cloud, monkeypatch):
    monkeypatch.setattr(texts, "MAX_CANDIDATES", 900)
    monkeypatch.setattr("tagprop.scoring.search_index._CELLS_A_STEP", 1)
    snapshot, recalls = Snapshot.published(str(cloud.store)), []
    matcher, ids = texts.TextMatcher(snapshot), ImageSet(snapshot.catalog).ids()
    matcher._position = [descriptor.name for descriptor in snapshot.manifest.descriptors].index("plain")
    vectors = cloud.vectors["plain"][np.array(snapshot.catalog.first_paths(ids), int)]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    is_usable = np.arange(len(ids)) % 7 > 0
    among = ImageSet(snapshot.catalog).without(ids[~is_usable])
    for direction in np.random.default_rng(0).normal(size=(10, 40)).astype(np.float32):
        found = matcher.candidates_by_index(direction, among.contains)
        assert 900 <= len(found) < 1400 and np.isin(found, ids[is_usable]).all()
        best = ids[np.argsort(-np.where(is_usable, vectors @ direction, -np.inf))[:20]]
        recalls.append(np.isin(best, found).mean())
    assert np.mean(recalls) > 0.9


def test_a_run_measures_what_a_search_by_text_misses(tmp_path, client, monkeypatch):
    monkeypatch.setattr("tagprop.neighbours.cells.REFERENCES_PER_CELL", 8)
    monkeypatch.setattr("tagprop.scoring.search_index._CELLS_A_STEP", 1)
    things = Things(tmp_path, client, 330)
    pixels = (things.images / "0329.png").read_bytes()
    (things.images / "0329.png").unlink()
    things.run(search="approximate")
    assert "misses none" in in_process("status", "--store", things.store)
    exact = {word: things.stored.search_text(word, 20) for word in WORDS}

    monkeypatch.setattr(texts, "MAX_READ_WHOLE", 100)
    monkeypatch.setattr(texts, "MAX_CANDIDATES", 60)
    things.run(neighbours=49)
    stored, found = things.stored, []
    for word, best in exact.items():
        by_index = {hit["path"]: hit["score"] for hit in stored.search_text(word, 20)}
        found += [hit["path"] in by_index for hit in best]
        assert all(
            by_index.get(hit["path"], hit["score"]) == pytest.approx(hit["score"], abs=0.02) for hit in best
        )
    assert 0.2 < stored.status()["text_search_loss"]["found"] == pytest.approx(np.mean(found)) and not all(
        found
    )
    for shown in (in_process("status", "--store", things.store), (things.store / "report.html").read_text()):
        assert f"12 tags, it finds {np.mean(found):.0%} of the 20 best" in shown

    measured = things.snapshot.manifest.text_search_loss
    (things.images / "0329.png").write_bytes(pixels)
    assert things.run()["described"] == 1 and things.snapshot.manifest.text_search_loss == measured
