"""Answers that come late or wrong: from a page that was opened before a merge, and in a faulty sheet."""

import shutil

import pytest

from helpers import ending
from tagprop import InputError, Settings
from tagprop.query.answers import Answers
from tagprop.query.review.deciding import Choice
from tagprop.store.snapshot import Snapshot

HEADER = "path,tag,probability,answer\n009.jpg,sea,0.5,yes\n"


@pytest.fixture
def answers(finished, tmp_path):
    store = shutil.copytree(finished.store, tmp_path / "store")
    return Answers(Snapshot.published(str(store)), Settings(store=store))


@pytest.mark.parametrize("action", ["accept", "reject", "clear"])
@pytest.mark.parametrize("says_when", [True, False])
@pytest.mark.parametrize(
    "renames",
    [
        [("boat", "sea")],
        [("boat", "ship"), ("ship", "sea")],
        [("boat", "sea"), ("sea", "ocean")],
    ],
)
def test_a_choice_on_a_tag_that_was_merged_away_is_refused(answers, renames, says_when, action):
    shown_at = answers.review.log.latest_time if says_when else None
    for tag, new_name in renames:
        answers.deciding.rename(tag, new_name)
    with pytest.raises(InputError, match="'boat' has been merged into 'sea'"):
        answers.deciding.decide([Choice(0, action, "boat", "clear")], shown_at=shown_at)
    assert len(answers.review.log_entries()) == len(renames)


def test_a_name_that_the_other_tag_has_taken_is_refused_only_on_the_older_page(answers):
    log, choices = answers.review.log, [Choice(0, "reject", "boat", "clear")]
    before = log.latest_time
    answers.deciding.rename("boat", "sea")
    answers.deciding.rename("sea", "boat")
    with pytest.raises(InputError, match="merged"):
        answers.deciding.decide(choices, shown_at=before)
    assert len(answers.deciding.decide(choices, shown_at=log.latest_time)) == 1


def test_a_step_that_was_saved_before_a_merge_may_be_sent_again(answers):
    choices, shown_at = [Choice(0, "reject", "boat", "clear")], answers.review.log.latest_time
    saved = answers.deciding.decide(choices, "the step", shown_at=shown_at)
    answers.deciding.rename("boat", "sea")
    assert answers.deciding.decide(choices, "the step", shown_at=shown_at) == saved != []


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("019.jpg,,0.5,yes", "the column `tag` is empty"),
        ("019.jpg, ,0.5,no", "the column `tag` is empty"),
        (",sea,0.5,yes", "the column `path` is empty"),
        ("absent.jpg,sea,0.5,yes", "no image at absent.jpg"),
        ("019.jpg,sea,0.5,maybe", "'maybe'"),
        (f"019.jpg,{'x' * 201},0.5,yes", "1 to 200 characters"),
        ("019.jpg,TagProp|sea,0.5,yes", "one of our proposals"),
        ("019.jpg,a\x07b,0.5,yes", "cannot be written"),
        ("019.jpg,boat,0.5,no", "merged into 'sea'"),
        ("019.jpg,sea,0.5,yes,more", "more cells"),
    ],
)
def test_a_fault_in_a_sheet_is_named_by_file_and_row(answers, tmp_path, row, message):
    answers.deciding.rename("boat", "sea")
    (sheet := tmp_path / "round.csv").write_text(f"{HEADER}\n{row}\n029.jpg,,0.5,\n")
    said = str(ending("checks", "--store", tmp_path / "store", "--answers", sheet, status=2).exception)
    assert said.startswith(f"{sheet}, row 4: ") and message in said
    assert len(answers.review.log_entries()) == 1
