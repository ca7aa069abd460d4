"""One pair has one probability, wherever it is shown, and each kind of evidence moves it."""

import numpy as np
import pytest

from tagprop.query.search.criteria import Criteria
from things import Things


@pytest.fixture(scope="module")
def begun(tmp_path_factory, client):
    """Half of the images have one of their tags, so that checks and the audit reach them too."""
    things = Things(tmp_path_factory.mktemp("one-scorer"), client, 240).tag(120, tags_each=1)
    things.run()
    return things


def exported(stored):
    rows = stored.proposals("all", include_tagged=True).to_pylist()
    return {(row["path"], row["tag"]): row["probability"] for row in rows if row["source"] == "proposed"}


def decide(things, stored, paths, tag, word=None):
    stored.decide(
        [(path, tag, "accept" if (word or tag) in things.truth[path] else "reject") for path in paths]
    )


def test_every_place_gives_a_pair_the_same_probability(things):
    stored, untagged = things.stored, list(things.truth)[120:]
    things.answer(stored.checks(30))
    decide(things, stored, untagged[:40], "heron")  # A taught tag,
    decide(things, stored, untagged[:40], "Aunt Ada", "rose")  # a new tag,
    decide(things, stored, untagged[:2], "dog")  # and too few answers to teach one.
    things.answer(stored.checks(30))
    expected, answers, shown = exported(stored), stored._answers, {}

    def pairs(entries, **known):
        return [(entry | known)[field] for entry in entries for field in ("path", "tag", "probability")]

    shown["checks"], shown["audit"] = pairs(stored.checks(40)), pairs(stored.audit(40)["missing"])
    for tag in ("heron", "Aunt Ada", "dog", "tram"):
        hits = answers.hits([tag], Criteria(), slice(0, 60), "probability")["results"]
        shown[f"search {tag}"] = pairs(
            [hit | {"probability": hit["proposed"][tag]} for hit in hits if hit["proposed"]], tag=tag
        )
        shown[f"questions {tag}"] = pairs(stored.questions(tag))
        [queue] = answers.queues(tag, ["proposals"])
        shown[f"queue {tag}"] = pairs(answers.queue(tag, *queue, slice(0, 10))["results"], tag=tag)
        open_paths = [path for path in (*things.truth,)[100::10] if (path, tag) in expected]
        shown[f"explain {tag}"] = pairs([stored.explain(path, tag) | {"path": path} for path in open_paths])
    last = next(path for path in untagged[::-1] if all((path, tag) in expected for tag in stored.vocabulary))
    shown["annotate"] = pairs(stored.annotate([things.images / last], 99).popitem()[1], path=last)
    shown["page"] = pairs(answers.details(answers.images.id_at(last), 99)["proposals"], path=last)
    for place, fields in shown.items():
        paths, tags, probabilities = (fields[start::3] for start in range(3))
        assert len(paths) >= 3, place
        assert probabilities == pytest.approx(
            [expected[pair] for pair in zip(paths, tags, strict=True)], abs=1e-4
        ), place


@pytest.mark.parametrize("action", ["accept", "reject"])
def test_the_first_answer_moves_its_own_tag_and_no_other(things, action):
    stored, before = things.stored, exported(things.stored)
    stored.decide([("0200.png", "dog", action)])
    changes = {pair: probability - before[pair] for pair, probability in exported(stored).items()}
    of_dog = np.array([change for (_, tag), change in changes.items() if tag == "dog"])
    assert (np.sign(of_dog) == (1 if action == "accept" else -1)).all() and np.abs(of_dog).max() < 0.15
    assert not any(change for (_, tag), change in changes.items() if tag != "dog")


def test_acceptances_alone_do_not_flood(things):
    stored = things.stored
    stored.decide([(path, "K-7", "accept") for path in list(things.truth)[120:150]])
    assert sum(probability >= 0.5 for (_, tag), probability in exported(stored).items() if tag == "K-7") < 60
