"""What a search does in a large collection, on a small one whose limits are lowered."""

import numpy as np
import pytest

from cloud import Cloud
from tagprop.query.answers import Answers
from tagprop.query.search.criteria import Criteria
from tagprop.query.search.upper_bounds import max_chances
from tagprop.scoring.similarity import texts
from tagprop.scoring.similarity.space import Space
from tagprop.scoring.similarity.texts import TextMatch
from tagprop.store.artifacts import votes
from tagprop.store.snapshot import Snapshot

pytestmark = pytest.mark.slow

QUERIES = [["t0"], ["t7"], ["t3", "t11"], ["t1", "t2", "t20"], ["new", "t4"]]


@pytest.fixture(scope="module", params=["sigma-ml", "sigma-kernel"])
def cloud(request, tmp_path_factory, client):
    """Its votes lie in two partitions. It has decisions, checks that correct it, and a new, taught tag."""
    cloud = Cloud(tmp_path_factory.mktemp("cloud"), client)
    cloud.vectors["plain"][4409], cloud.vectors["counts"][4409] = (
        matrix[0] for matrix in cloud.vectors.values()
    )
    settings = {"block_size": 128, "variant": request.param}
    cloud.run([row for row in range(4500) if row < 4000 or row not in cloud.untagged], **settings)
    stored = cloud.run(list(range(4500)), **settings)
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


def answers_of(cloud, monkeypatch, stretch):
    monkeypatch.setattr(votes, "MIN_STRETCH", stretch)
    answers = Answers(Snapshot.published(str(cloud.store)))
    assert answers.snapshot[votes.Votes].borrowed()
    return answers, len(answers.snapshot[votes.Votes].stretches)


def test_stretches_and_their_ceilings_change_no_result(cloud, monkeypatch):
    (whole, one), (in_stretches, many) = (answers_of(cloud, monkeypatch, rows) for rows in (10**6, 1))
    assert one == 1 and many > 10
    queries = [*QUERIES, [f"t{cloud.tags[0, 0]}"]]  # The last is a tag that a copy has from its original.
    for tags in queries:
        for criteria in (
            Criteria(),
            Criteria(untagged=True),
            Criteria(like=5),
            Criteria(any=True, without=["t5", "new"]),
        ):
            for order, page in [
                ("score", slice(0, 1)),
                ("score", slice(5, 40)),
                ("likely", slice(0, 10)),
                ("probability", slice(0, 5)),
                ("unlikely", slice(0, 5)),
            ]:
                assert in_stretches.hits(tags, criteria, page, order) == whole.hits(
                    tags, criteria, page, order
                )
    kinds = ["proposals", "missing", "wrong"]
    for tag in whole.vocabulary():
        for queue, expected in zip(in_stretches.queues(tag, kinds), whole.queues(tag, kinds), strict=True):
            assert np.array_equal(queue, expected) and (len(queue[0]) or tag != "t0")


def test_no_probability_passes_the_ceiling_of_its_strip(cloud, monkeypatch):
    scorer = answers_of(cloud, monkeypatch, 1)[0].now()
    stored, rows, n_passed_over = scorer.head.snapshot[votes.Votes], np.arange(4500), 0
    for tag_id in range(len(scorer.tags)):
        ceilings = max_chances(scorer, tag_id)
        chances = scorer.of_pairs(stored.at(np.array([tag_id]), rows)[0], rows, tag_id)
        assert (chances <= ceilings[stored.strips.of(rows)]).all()
        n_passed_over += np.count_nonzero(ceilings < 0.25)
    assert n_passed_over > len(stored.strips)


def test_a_lesson_from_the_highest_votes_has_the_prior_of_a_small_collection(cloud, monkeypatch):
    def lesson_of():
        answers = answers_of(cloud, monkeypatch, 1)[0]
        scorer, teacher = answers.now(), answers._teacher
        return teacher.classifier(
            teacher.subject(scorer.label_table, answers.tag_id("t7")), scorer.calibration
        )

    small = lesson_of()
    monkeypatch.setattr(Space, "is_small", False)
    large = lesson_of()
    assert len(large.rows) < len(small.rows) / 2 and large.prior == pytest.approx(small.prior[large.rows])
    assert np.isin(np.argsort(-small.prior)[:200], large.rows).all()


def test_the_best_are_those_of_the_exported_scores_and_most_votes_are_not_read(cloud, monkeypatch):
    answers, n_stretches = answers_of(cloud, monkeypatch, 1)
    exported = [row for table in answers.proposals(None, False, 0) for row in table.to_pylist()]
    expected = sorted((row["score"] for row in exported if row["tag"] == "t7"), reverse=True)[:3]
    reads, at = [], votes.Votes.at
    monkeypatch.setattr(
        votes.Votes, "at", lambda *arguments: reads.append(len(arguments[2])) or at(*arguments)
    )
    assert answers.find(["t7"], Criteria(untagged=True), 3).scores == pytest.approx(expected)
    reads.clear()
    answers.find(["t7"], Criteria(), 3)
    assert 0 < len(reads) < n_stretches / 2


def test_the_index_finds_the_best_matches_of_a_direction_among_a_fifth_of_the_images(cloud, monkeypatch):
    monkeypatch.setattr(texts, "MAX_CANDIDATES", 900)
    monkeypatch.setattr("tagprop.scoring.search_index._CELLS_A_STEP", 1)
    space = Space(Snapshot.published(str(cloud.store)))
    vectors = cloud.vectors["plain"][np.array(space.snapshot.catalog.row_paths.to_pylist(), int)]
    position = [descriptor.name for descriptor in space.reader.descriptors].index("plain")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    among, recalls = np.arange(len(vectors)) % 7 > 0, []
    for direction in np.random.default_rng(0).normal(size=(10, 40)).astype(np.float32):
        exact, sampled = (
            TextMatch(space, position, direction, sample, tuple) for sample in (None, vectors[::3])
        )
        rows = sampled.candidates(among)
        assert 900 <= len(rows) < 1400 and among[rows].all()
        assert sampled.at(rows) == pytest.approx(exact.at(rows), abs=0.25)
        recalls.append(np.isin(np.argsort(-np.where(among, vectors @ direction, -np.inf))[:20], rows).mean())
    assert np.mean(recalls) > 0.9
