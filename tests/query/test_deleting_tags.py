"""Tags that the owner deletes, or gave by mistake."""

import pytest

from tagprop import InputError
from tagprop.query.answers import Answers
from tagprop.query.current import keep_current
from tagprop.query.status.advice import reasons_to_run
from things import Things


@pytest.fixture(scope="module")
def begun(tmp_path_factory, client):
    things = Things(tmp_path_factory.mktemp("deleting"), client, 120).tag(40)
    things.run()
    return things


def everywhere(things):
    """Every tag that any command lists."""
    stored, photo = things.stored, things.images / things.stored.paths[-1]
    rows = stored.proposals("all", include_tagged=True).to_pylist()
    rows += [*stored.annotate([photo], "all")[str(photo)], *stored.audit(200)["missing"], *stored.checks(60)]
    return {*stored.vocabulary, *(row["tag"] for row in rows)}


def test_a_deleted_tag_is_gone_at_once_and_after_a_run_until_it_is_brought_back(things):
    before = {hit["path"] for hit in things.stored.search(["heron"])}
    answers = Answers(things.snapshot)
    answers.deciding.edit_words({}, ["Heron"])
    keep_current(answers)
    for _ in range(2):
        assert "heron" not in everywhere(things) and "tram" in everywhere(things)
        with pytest.raises(InputError, match="was deleted"):
            things.stored.decide([(min(before), "heron", "accept")])
        things.run()
    Answers(things.snapshot).deciding.define("heron", "")
    things.run()
    assert len(before ^ {hit["path"] for hit in things.stored.search(["heron"])}) <= 1 < len(before)


def test_an_earlier_name_neither_deletes_nor_describes_the_tag_that_it_went_into(things):
    answers = Answers(things.snapshot)
    answers.deciding.edit_words({"heron": "a grey bird"}, [])
    answers.deciding.edit_words({}, ["heron"])
    [brought_back] = answers.deciding.define("heron", "")
    assert brought_back.description == "a grey bird"
    answers.deciding.rename("heron", "dog")
    for defined, deleted in (({"heron": "a bird"}, []), ({}, ["heron"])):
        with pytest.raises(InputError, match="'dog'"):
            answers.deciding.edit_words(defined, deleted)
    answers.deciding.undo(brought_back.its_step)
    assert "dog" in answers.vocabulary()


def test_to_undo_a_deletion_after_a_run_asks_for_another(things):
    Answers(things.snapshot).deciding.edit_words({}, ["heron"])
    things.run()
    assert not reasons_to_run(Answers(things.snapshot))
    things.stored.undo()
    assert reasons_to_run(Answers(things.snapshot))


def test_the_last_tag_cannot_be_deleted(things):
    with pytest.raises(InputError, match="must stay"):
        Answers(things.snapshot).deciding.edit_words({}, things.stored.vocabulary)


@pytest.mark.parametrize("runs_between", [False, True])
def test_a_mistyped_tag_goes_with_its_last_acceptance(things, runs_between):
    first, second = things.stored.paths[-2:]
    things.stored.decide([(first, "herron", "accept"), (second, "herron", "reject")])
    assert "herron" in everywhere(things)
    if runs_between:
        things.run()
    things.stored.decide([(first, "herron", "clear")])
    things.run()
    assert "herron" not in everywhere(things)


def test_an_image_that_is_done_gets_no_proposal_even_with_the_tagged_ones(things):
    things.stored.decide([(path := things.stored.paths[-1], None, "done")])
    assert path not in things.stored.proposals(5, include_tagged=True)["path"].to_pylist()
