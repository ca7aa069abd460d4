"""The plain words that end a run, and those of its progress and of an explanation."""

import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import ending
from tagprop.query.answers import Answers
from tagprop.query.status.outcome import count_keywords, outcome_in_words
from tagprop.views.pages import reasons_in_words
from tagprop_flows.progress import ConsoleObserver
from things import Things

entries = st.tuples(st.sampled_from("abcd"), st.floats(0, 1), st.sampled_from(["owner", "proposed"]))


@given(rows=st.lists(entries, min_size=1, max_size=20), batch_size=st.integers(1, 6))
def test_the_counts_do_not_depend_on_the_batches(rows, batch_size):
    table = pa.table(list(zip(*sorted(rows), strict=True)), names=["path", "probability", "source"])
    table = table.append_column("tag", table["path"])
    counts, likely = count_keywords(table.to_batches(batch_size)), [row for row in rows if row[1] >= 0.5]
    proposed = [probability for _, probability, source in likely if source == "proposed"]
    assert counts.n_photos == len({path for path, _, _ in likely})
    assert (counts.n_proposed, counts.n_accepted) == (len(proposed), len(likely) - len(proposed))
    assert counts.expected_right == pytest.approx(sum(proposed))
    assert sum(n_proposed for n_proposed, _ in counts.by_tag.values()) == len(proposed)


@pytest.fixture(scope="module")
def things(tmp_path_factory, client):
    things = Things(tmp_path_factory.mktemp("things"), client, 200).tag(100)
    things.run()
    return things


def test_a_run_says_how_many_photos_got_keywords_and_how_many_of_those_are_right(things):
    def said():
        return "\n".join(outcome_in_words(Answers(things.snapshot).now()))

    likely = [row for row in things.stored.proposals(12).to_pylist() if row["probability"] >= 0.5]
    share = np.mean([row["tag"] in things.truth[row["path"]] for row in likely])
    text = said()
    assert f"{len({row['path'] for row in likely})} of 200 photos got keywords, {len(likely)} in all." in text
    assert "unchecked" in text and text.count("What would help most") == 1
    assert abs(int(re.search(r"(\d+) in 10", text)[1]) - 10 * share) < 2
    things.snapshot.store.current_proposals.remove()
    assert said() == text
    things.answer(things.stored.checks(96))
    text = said()
    assert "of your checks" in text and "unchecked" not in text and "You have accepted" in text
    assert abs(int(re.search(r"(\d+) in 10", text)[1]) - 10 * share) < 2


def test_an_explanation_has_one_number_and_no_command_but_status_has_the_caveat(things):
    store, image = ("--store", things.store), "0150.png"
    tag, statement = things.truth[image][0], things.stored.probability_statement
    words = ending("explain", image, tag, *store, status=0).output.partition("The photos with")[0]
    assert re.findall(r"[\d.]+%|\d+", words) == [f"{things.stored.explain(image, tag)['probability']:.0%}"]
    for command in (["explain", image, tag], ["annotate", things.images / image], ["audit"], ["export"]):
        assert statement not in ending(*command, *store, status=0).output
    assert statement in ending("status", *store, status=0).output


def test_reasons_come_strongest_first_and_say_when_they_fall_short():
    inputs = {"name": 0.2, "neighbours": -0.1, "regression": 0.5, "answers": 0.001, "baseline": 9}
    assert reasons_in_words({"probability": 0.9, "inputs": inputs, "causes": []}) == (
        "For it: what the tag's photos have in common, then the photo's match with the word. "
        "Against it: similar photos that have the tag."
    )
    assert "too weakly" in reasons_in_words({"probability": 0.1, "inputs": inputs, "causes": []})


def test_the_progress_names_no_task(capsys, monkeypatch):
    seconds = iter(range(0, 1000, 20))
    with ConsoleObserver() as observer, monkeypatch.context() as patch:
        patch.setattr("tagprop_flows.progress.time", type("Clock", (), {"monotonic": seconds.__next__}))
        observer.stage("scan")
        for done in (0, 1, 4):
            observer.progress("scan-and-describe", done, 4)
    assert capsys.readouterr().err == "Reading the photos\n  25% of this step, about 0:01:00 left\n"
