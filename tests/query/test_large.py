"""What a search does in a large collection, on a small one whose limits are lowered."""

import numpy as np
import pytest

from cloud import Cloud
from tagprop.query import texts
from tagprop.query.answers import Answers
from tagprop.query.criteria import Criteria
from tagprop.query.space import Space
from tagprop.query.texts import TextMatch
from tagprop.store.artifacts import votes
from tagprop.store.snapshot import Snapshot

pytestmark = pytest.mark.slow

QUERIES = [["t0"], ["t7"], ["t3", "t11"], ["t1", "t2", "t20"]]


@pytest.fixture(scope="module")
def cloud(tmp_path_factory, client):
    """Its votes lie in two partitions, and some of its images have decisions."""
    cloud = Cloud(tmp_path_factory.mktemp("cloud"), client)
    cloud.vectors["plain"][4409], cloud.vectors["counts"][4409] = (
        matrix[0] for matrix in cloud.vectors.values()
    )
    cloud.run([row for row in range(4500) if row < 4000 or row not in cloud.untagged], block_size=128)
    stored = cloud.run(list(range(4500)), block_size=128)
    best = [hit["path"] for hit in stored.search(["t0"], 3)]
    stored.decide([(best[0], "t0", "reject"), ("19", "t0", "accept"), ("29", "t3", "accept")])
    return cloud


def answers_of(cloud, monkeypatch, stretch):
    monkeypatch.setattr(votes, "LEAST_STRETCH", stretch)
    answers = Answers(Snapshot.published(str(cloud.store)))
    assert answers.snapshot[votes.Votes].borrowed()
    return answers, len(answers.snapshot[votes.Votes].stretches)


def test_stretches_and_their_ceilings_change_no_result(cloud, monkeypatch):
    (whole, one), (in_stretches, many) = (answers_of(cloud, monkeypatch, rows) for rows in (10**6, 1))
    assert one == 1 and many > 10
    queries = [*QUERIES, [f"t{cloud.tags[0, 0]}"]]  # The last is a tag that a copy has from its original.
    for tags in queries:
        for criteria in (Criteria(), Criteria(untagged=True), Criteria(like=5)):
            for order, page in [("score", slice(0, 1)), ("score", slice(5, 40)), ("likely", slice(0, 10))]:
                assert in_stretches.hits(tags, criteria, page, order) == whole.hits(
                    tags, criteria, page, order
                )
    kinds = ["proposals", "missing", "wrong"]
    for queue, expected in zip(in_stretches.queues("t0", kinds), whole.queues("t0", kinds), strict=True):
        assert len(queue[0]) and np.array_equal(queue, expected)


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
    monkeypatch.setattr(texts, "MOST_CANDIDATES", 900)
    monkeypatch.setattr("tagprop.query.search_index._CELLS_A_STEP", 1)
    space = Space(Snapshot.published(str(cloud.store)))
    vectors = cloud.vectors["plain"][np.array(space.snapshot.catalog.row_paths.to_pylist(), int)]
    position = [descriptor.name for descriptor in space.reader.descriptors].index("plain")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    among, recalls = np.arange(len(vectors)) % 7 > 0, []
    for direction in np.random.default_rng(0).normal(size=(10, 40)).astype(np.float32):
        exact, sampled = (TextMatch(space, position, direction, sample) for sample in (None, vectors[::3]))
        rows = sampled.candidates(among)
        assert 900 <= len(rows) < 1400 and among[rows].all()
        assert sampled.at(rows) == pytest.approx(exact.at(rows), abs=0.25)
        recalls.append(np.isin(np.argsort(-np.where(among, vectors @ direction, -np.inf))[:20], rows).mean())
    assert np.mean(recalls) > 0.9
