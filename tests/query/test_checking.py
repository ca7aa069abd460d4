"""Checks and acceptances in bulk, tag by tag."""

import copy
import shutil

import pytest

from things import WORDS, Things


@pytest.fixture(scope="module")
def begun(tmp_path_factory, client):
    """No image is tagged, and the list of words lacks herons."""
    things = Things(tmp_path_factory.mktemp("begun"), client, 500)
    things.words.write_text("\n".join(word for word in WORDS if word != "heron"))
    things.run()
    return things


@pytest.fixture
def things(begun, tmp_path):
    things = copy.copy(begun)
    things.store = shutil.copytree(begun.store, tmp_path / "store")
    return things


def test_checks_cover_a_tag_that_no_run_has_seen(things):
    for _ in range(3):
        things.answer(things.stored.questions("heron"))
    drawn = things.stored.checks(120)
    on_herons = [check for check in drawn if check["tag"] == "heron"]
    assert len(on_herons) >= 5
    for check in on_herons[:3]:
        explained = things.stored.explain(check["path"], "heron")
        assert check["probability"] == pytest.approx(explained["probability"], abs=1e-4)
    things.answer(drawn)
    assert things.stored.status()["checks"]["answered"] == 120


def test_the_checks_of_a_new_tag_go_with_its_last_decision(things):
    things.answer(things.stored.questions("heron"))
    drawn = things.stored.checks(200)
    n_others = sum(check["tag"] != "heron" for check in drawn)
    things.stored.undo()
    assert things.stored.status()["checks"]["waiting"] == n_others < 200
    assert "heron" not in {check["tag"] for check in things.stored.checks(200)}
