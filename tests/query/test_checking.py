"""Checks, acceptances in bulk and the end of teaching, tag by tag."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from helpers import ending, in_process
from tagprop import InputError
from tagprop.query.bulk import reason_to_leave_out
from things import SIDE, WORDS, Things, direction


@pytest.fixture(scope="module")
def begun(tmp_path_factory, client):
    """No image is tagged. The list of words lacks herons, and comets, which are on eight images."""
    things = Things(tmp_path_factory.mktemp("begun"), client, 500)
    for path in list(things.truth)[100:108]:
        pixels = np.asarray(Image.open(things.images / path)) + 150 * direction("comet").reshape(SIDE, SIDE)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(things.images / path)
        things.truth[path].append("comet")
    things.words.write_text("\n".join(word for word in WORDS if word != "heron"))
    things.run()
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


def accepted_in_bulk(things):
    entries = things.stored._answers.review.log_entries()
    return Counter(entry.tag for entry in entries if entry.bulk)


@pytest.fixture
def misled(things):
    """To this owner, two in three of the things that pass for trams are something else."""
    things.truth = {
        path: [tag for tag in tags if tag != "tram" or number % 3 == 0]
        for number, (path, tags) in enumerate(things.truth.items())
    }
    things.answer(things.stored.checks(200))
    return things


def test_a_tag_that_its_answers_speak_against_is_not_accepted_in_bulk(misled, caplog):
    stored = misled.stored
    by_tag = {tag["tag"]: tag for tag in stored.preview_above(0.3)}
    assert "You rejected it" in by_tag["tram"]["left_out"] and not accepted_in_bulk(misled)
    table = stored.proposals("all", min_precision=0.3).to_pylist()
    for name, tag in by_tag.items():
        proposed = {
            row["path"]: row["probability"]
            for row in table
            if (row["tag"], row["source"]) == (name, "proposed")
        }
        sample = {picture["path"]: picture["probability"] for picture in tag["sample"]}
        assert tag["count"] == len(proposed) and len(sample) == min(6, len(proposed))
        assert sample.items() <= proposed.items()
        assert {min(proposed.values()), max(proposed.values())} <= set(sample.values())

    caplog.set_level("WARNING")  # The cluster has silenced its handler.
    backed = {name: tag["count"] for name, tag in by_tag.items() if not tag["left_out"]}
    assert len(backed) >= 5 and stored.accept_above(0.3) == sum(backed.values())
    assert accepted_in_bulk(misled) == backed and "Left out 'tram'" in caplog.text
    assert stored.accept_above(0.3, tags="Tram") == by_tag["tram"]["count"]


def test_a_new_tag_is_left_out_until_checks_vouch_for_it(things):
    stored = things.stored
    things.answer(stored.checks(40))
    stored.questions("heron", description="a heron")
    examples = [path for path, tags in things.truth.items() if "heron" in tags][:5]
    stored.decide([(path, "heron", "accept") for path in examples])

    def previewed():
        return next(tag for tag in stored.preview_above(0.5) if tag["tag"] == "heron")

    assert previewed()["left_out"] and not previewed()["answers"]
    things.answer(stored.checks(1000))
    assert previewed()["answers"] >= 3 and not previewed()["left_out"]


def test_rejections_in_review_speak_against_a_tag_though_they_lower_their_images(things):
    things.answer(things.stored.checks(40))
    best = [hit["path"] for hit in things.stored.search(["dog"], 60) if not hit["tagged"]][:18]
    things.stored.decide(
        [(path, "dog", "reject" if rank % 3 else "accept") for rank, path in enumerate(best)]
    )
    [dog] = [tag for tag in things.stored.preview_above(0.5) if tag["tag"] == "dog"]
    assert dog["answers"] - dog["right"] >= 8 and "You rejected it" in dog["left_out"]


@pytest.mark.parametrize(
    ("n_proposals", "n_answers", "n_right", "is_measured", "is_left_out"),
    [
        (5, 0, 0, False, False),
        (5, 1, 0, False, True),
        (400, 0, 0, False, True),
        (400, 1, 1, False, True),
        (400, 3, 3, False, False),
        (400, 0, 0, True, False),
        (400, 6, 2, True, True),
        (400, 20, 18, False, False),
    ],
)
def test_which_tags_are_left_out(n_proposals, n_answers, n_right, is_measured, is_left_out):
    assert bool(reason_to_leave_out(n_proposals, n_answers, n_right, is_measured, False)) == is_left_out


def test_the_command_line_previews_and_accepts_without_a_prompt(misled):
    command = "checks", "--store", misled.store, "--accept-above", 0.3
    by_tag = {tag["tag"]: tag for tag in json.loads(in_process(*command, "--preview", "--json"))["tags"]}
    shown = in_process(*command, "--preview")
    assert f"Left out: tram on {by_tag['tram']['count']}. You rejected it" in shown
    assert all(picture["path"] in shown for tag in by_tag.values() for picture in tag["sample"])
    with pytest.raises(InputError, match="Unknown tag 'dgo'"):
        in_process(*command, "--without", "dgo")
    with pytest.raises(InputError, match="need --accept-above"):
        in_process(*command[:3], "--preview")
    assert not accepted_in_bulk(misled)

    first, *others = (name for name, tag in by_tag.items() if not tag["left_out"])
    in_process(*command, "--without", first)
    assert set(accepted_in_bulk(misled)) == set(others)
    in_process(*command, "--tag", "tram")
    assert set(accepted_in_bulk(misled)) == {*others, "tram"}


def test_the_line_is_told_while_checks_wait(things):
    things.answer(things.stored.checks(220)[:200])
    line = things.stored.status()["checks"]["line"]
    said = ending("checks", "--store", things.store, "--count", 20, "--json", status=0)
    assert len(json.loads(said.stdout)) == 20 and line["statement"] in said.stderr


def teach_until_told_to_stop(things, tag):
    for n_rounds in range(12):
        teaching = things.stored._answers.teaching(tag, 12)
        if teaching["progress"]["settled"]:
            return n_rounds, teaching["progress"]
        things.answer(teaching["questions"])
    pytest.fail(f"It still asks about {tag}.")


def test_teaching_stops_for_a_word_that_no_image_shows(things):
    things.stored.questions("K-1", description="a penguin")
    n_rounds, progress = teach_until_told_to_stop(things, "K-1")
    assert 3 <= n_rounds <= 6 and progress["statement"].startswith("No photo seems to show it.")
    things.stored.rename("K-1", "auk")
    things.stored.decide([("0000.png", "dog", "accept")])
    assert "No photo seems" in ending("questions", "auk", "--store", things.store, status=0).stderr
    things.stored.decide([("0001.png", "auk", "accept")])
    assert things.stored._answers.teaching("auk", 1)["progress"]["statement"] == "More answers still help."


def test_teaching_stops_once_the_images_of_a_rare_tag_are_found(things):
    things.truth = {path: ["K-1"] * ("comet" in tags) for path, tags in things.truth.items()}
    things.stored.decide([(path, "K-1", "accept") for path in ("0100.png", "0101.png")])
    _, progress = teach_until_told_to_stop(things, "K-1")
    assert progress["statement"].startswith("All its photos seem to be found.") and progress["accepted"] == 8


def test_rejecting_images_that_were_never_in_doubt_does_not_end_teaching(things):
    things.stored.questions("K-1", description="a heron")
    unlikeliest = things.stored._answers.teaching("K-1", 1, n_finds=500)["finds"][-60:]
    things.stored.decide([(image["path"], "K-1", "reject") for image in unlikeliest])
    assert not things.stored._answers.teaching("K-1", 1)["progress"]["settled"]
