"""A command that resumes from the store's checkpoints answers as one that reads the whole log."""

import random
import shutil
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

import tagprop
from cloud import Cloud
from helpers import ending
from tagprop import InputError
from tagprop.catalog.decisions import log as log_module
from tagprop.catalog.decisions.entries import as_lines
from tagprop.catalog.decisions.following import follow
from tagprop.query.answers import Answers
from tagprop.query.current import keep_current
from tagprop.query.review.deciding import Choice
from tagprop.scoring.answers.classifiers import TagClassifiers
from tagprop.store.checkpoints import Checkpoints
from tagprop.store.snapshot import Snapshot

TAGS = ["t1", "T1", "t2", "t3", "heron", "Łódź"]


@pytest.fixture(scope="module")
def original(tmp_path_factory, client):
    cloud = Cloud(tmp_path_factory.mktemp("checkpoints"), client, 200)
    cloud.run(list(range(200)), neighbours=5, search="exact")
    return cloud.store


@pytest.fixture
def store(original, tmp_path):
    store = shutil.copytree(original, tmp_path / "store")
    answers = opened(store)
    for tag, first in (("heron", 0), ("egret", 20)):
        answers.decide_at([(str(first + n), tag, "accept" if n % 2 else "reject") for n in range(10)])
    keep_current(answers)
    return store


def opened(store):
    return Answers(Snapshot.published(str(store)))


def log_files(store):
    return sorted((store.parent / "store-decisions").iterdir())


def state(answers, with_proposals=True):
    table, log = answers.review.current(), answers.review.log
    labels = table.labels.tobytes(), table.done_ids.tolist(), sorted(table.checks, key=str)
    rows = with_proposals and pa.concat_tables(answers.proposals(3, True, None)).to_pydict()
    tags = table.tags, table.merged, table.descriptions
    return labels, tags, rows, answers.review.log_end(), log.n_owners, log.torn


def assert_as_if_read_whole(answers, store, with_proposals=True):
    found = state(answers, with_proposals)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoints, "load", lambda *_: None)
        assert found == state(opened(store), with_proposals)


def act(answers, draw):
    deciding, log = answers.deciding, answers.review.log
    ids, tag = [draw.randrange(12) for _ in range(draw.choice([1, 1, 3]))], draw.choice(TAGS)
    rare = ["many", "bulk", "undo", "rename", "define", "ask", "edit", "edit", "early", "repeat"]
    action = draw.choice(["accept", "reject"] * 6 + ["clear", "done", "reopen"] * 2 + rare)
    if action in ("accept", "reject", "clear", "bulk", "many"):
        ids = range(40) if action == "many" else ids
        kind = "accept" if action in ("bulk", "many") else action
        deciding.decide([Choice(image_id, kind, tag) for image_id in ids], bulk=action == "bulk")
    elif action in ("done", "reopen"):
        deciding.decide([Choice(ids[0], action)])
    elif action == "undo":
        deciding.undo()
    elif action == "rename":
        deciding.rename(tag, draw.choice(TAGS))
    elif action == "define":
        deciding.define(tag, f"a bird {ids}")
    elif action == "ask":
        for check in answers.checks(4)[:2]:
            answers.decide_at([(check["path"], check["tag"], draw.choice(["accept", "reject"]))])
    elif action == "edit":
        old, new = answers.catalog.sha256s(sorted(draw.sample(range(12), 2)))
        log.record([follow(old, new, "edited")])
    else:  # Another machine's file, with a slow clock or with an entry that the log has.
        entry = draw.choice([entry for entry in log.read() if entry.action == "accept"])
        if action == "early":
            entry = replace(
                entry, id=f"x{entry.id}", action="reject", time=entry.time + timedelta(microseconds=1)
            )
        (log.location / f"{draw.random()}.jsonl").write(as_lines([entry]))


@pytest.mark.parametrize("seed", range(3))
def test_any_story_gives_the_results_of_a_whole_reading(store, seed):
    draw, readers, n_resumed = random.Random(seed), [opened(store)], 0
    for step in range(40):
        readers = [readers[-1], opened(store)]
        writer = draw.choice(readers)
        with suppress(InputError):  # Such as clearing a tag that no longer exists.
            act(writer, draw)
        if draw.random() < 0.7:
            writer.review.save_checkpoint()
        if step % 4 == 0:
            keep_current(writer)
        for answers in (*readers, fresh := opened(store)):
            assert_as_if_read_whole(answers, store, with_proposals=answers is fresh and step % 4 == 1)
        n_resumed += fresh.review.log.is_resumed
    assert n_resumed > 20


def test_an_acceptance_parses_its_own_image_and_fits_its_own_tag(store, monkeypatch):
    parsed, fitted, parse, fit = [], [], log_module.parse_lines, TagClassifiers._fit

    def counted_parse(data, location):
        parsed.extend((lines := parse(data, location)).decisions)
        return lines

    def counted_fit(self, answers, *others):
        fitted.append(answers.text)
        return fit(self, answers, *others)

    monkeypatch.setattr(log_module, "parse_lines", counted_parse)
    monkeypatch.setattr(TagClassifiers, "_fit", counted_fit)
    assert "Accepted heron on 4." in ending("accept", "heron", "4", "--store", store, status=0).stderr
    assert fitted == ["heron"]
    assert [entry.path for entry in parsed] == ["0", "29", "4"]  # With the log's two ends.


@pytest.mark.parametrize("change", ["edited", "torn", "grown", "escaped", "utf-16", "replaced"])
def test_a_changed_log_is_noticed(store, change):
    [file] = log_files(store)
    data, sha256 = file.read_bytes(), opened(store).catalog.sha256s([opened(store).images.id_at("4")])[0]
    changed = {
        "edited": data.replace(b'"reject"', b'"accept"'),
        "torn": data[:-20],
        "grown": data + data.splitlines()[3].replace(b'"id":"', b'"id":"z').replace(b"accept", b"reject"),
        "escaped": data.replace(sha256.encode(), f"\\u{ord(sha256[0]):04x}{sha256[1:]}".encode()),
        "utf-16": data.decode().encode("utf-16"),
        "replaced": data.replace(b'"id":"', b'"id":"z'),
    }
    file.write_bytes(changed[change])
    if change == "replaced":
        with pytest.raises(InputError, match="no longer there"):
            opened(store).review.current()
        return
    assert_as_if_read_whole(answers := opened(store), store, with_proposals=False)
    assert not answers.review.log.is_resumed
    keep_current(answers)
    (answers := opened(store)).decide_at([("4", "egret", "accept")])
    assert_as_if_read_whole(answers, store)
    assert answers.review.log.is_resumed == (change != "torn")


def test_a_damaged_checkpoint_is_passed_over_and_no_pickle_is_loaded(store, tmp_path):
    class Trace:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    checkpoints, file = Checkpoints(opened(store).snapshot), store / "checkpoints" / "small.npz"
    checkpoints.save("small", 1, values=np.arange(3))
    assert checkpoints.load("small", 1) and not checkpoints.load("small", 2)
    data = file.read_bytes()
    for position in range(len(data)):
        for damaged in (
            data[:position],
            data[:position] + bytes([data[position] ^ 8]) + data[position + 1 :],
        ):
            file.write_bytes(damaged)
            assert not (found := checkpoints.load("small", 1)) or found["values"].tolist() == [0, 1, 2]
    for file in (store / "checkpoints").iterdir():
        np.savez(file, key=np.array([Trace()]))
    assert_as_if_read_whole(opened(store), store)
    assert not (tmp_path / "loaded").exists()


def test_a_store_that_takes_no_checkpoint_still_takes_decisions(store):
    shutil.rmtree(store / "checkpoints")
    (store / "checkpoints").touch()  # A file in the folder's place stops root too.
    assert "Accepted heron on 4." in ending("accept", "heron", "4", "--store", store, status=0).stderr
    assert_as_if_read_whole(answers := opened(store), store)
    assert answers.review.log.n_owners == 21 and not answers.review.log.is_resumed


@pytest.mark.slow
def test_a_command_resumes_from_checkpoints_on_s3(bucket, tmp_path, client):
    store = f"{bucket.url}/store"
    Cloud(tmp_path, client, 100).run(list(range(100)), neighbours=5, search="exact", store=store)
    for path, action in (("1", "accept"), ("2", "reject"), ("9", "accept")):
        (answers := opened(store)).decide_at([(path, "heron", action)])
        keep_current(answers)
    assert_as_if_read_whole(answers := opened(store), store)
    assert answers.review.log.n_owners == 3 and answers.review.log.is_resumed


def test_the_status_lists_a_tag_before_any_run_has_seen_it(store):
    opened(store).deciding.define("stork", "a white bird")
    status = tagprop.StoredCollection(store).status()
    new = [(row["tag"], row["examples"], row["trust"]) for row in status["tags"][-3:]]
    assert new == [("heron", 5, "unmeasured"), ("egret", 5, "unmeasured"), ("stork", 0, "no example")]
    assert status["words"] == len(status["tags"]) == len(opened(store).vocabulary())
