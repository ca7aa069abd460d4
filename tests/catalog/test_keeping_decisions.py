"""No decision is lost, and none goes to another picture, whatever happens to the files or to the log."""

import random
import shutil

import pytest
from PIL import Image, ImageEnhance

import tagprop
from helpers import Collection, cli, identity, in_process
from tagprop import InputError
from tagprop.catalog.decisions.following import follow
from tagprop.query.review.matching import unmatched
from tagprop.synthetic import draw_scene

A, B = "009.jpg", "copy.jpg"


def accepted(collection):
    rows = collection.stored.proposals().to_pylist()
    return {(row["path"], row["tag"]) for row in rows if row["source"] == "owner"}


def edit(collection, name, brightness=1.03):
    path = collection.images / name
    ImageEnhance.Brightness(Image.open(path)).enhance(brightness).save(path, quality=90)


def copy(collection, name, new_name):
    shutil.copy(collection.images / name, collection.images / new_name)


def log_of(collection):
    return collection.folder / "store-decisions"


@pytest.fixture
def decided(tmp_path, client):
    collection = Collection(tmp_path, client).populate(30)
    collection.run()
    collection.stored.decide([(A, "Grandma", "accept"), (A, None, "done")])
    return collection


def test_another_picture_inherits_nothing_and_the_original_keeps_all(decided, tmp_path):
    shutil.copy(decided.images / A, tmp_path / "original.jpg")
    decided.add(1000, A, tagged=False)
    assert any("look like another picture" in warning for warning in decided.run()["warnings"])
    assert not accepted(decided) and not len(
        decided.snapshot.catalog.select("SELECT id FROM images WHERE done")
    )
    assert "009.jpg    Grandma" in in_process("decisions", "--unmatched", "--store", decided.store)
    in_process("decisions", "--attach", A, "019.jpg", "--store", decided.store)
    assert accepted(decided) == {("019.jpg", "Grandma")}
    decided.stored.undo()
    decided.stored.decide([(A, "boat", "accept")])
    shutil.copy(tmp_path / "original.jpg", decided.images / B)
    decided.run()
    assert accepted(decided) == {(A, "boat"), (B, "Grandma")}


def test_two_pictures_that_the_release_joined_can_be_parted(decided):
    copy(decided, A, B)
    decided.add(1000, A, tagged=False)
    note = follow(identity(decided.images / B), identity(decided.images / A), A)
    decided.stored._answers.review.log.record([note])
    decided.run()
    decided.stored.decide([(A, "boat", "accept")])
    assert accepted(decided) == {(name, tag) for name in (A, B) for tag in ("Grandma", "boat")}
    in_process("decisions", "--part", A, "--store", decided.store)
    assert accepted(decided) == {(A, "boat"), (B, "Grandma")}
    decided.run()
    assert accepted(decided) == {(A, "boat"), (B, "Grandma")}


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ("copy edit-A", {A, B}),
        ("copy run edit-B delete-A", {B}),
        ("copy run edit-A edit-B", {A, B}),
        ("hide-A run return-A edit-A", {A}),
    ],
)
def test_decisions_follow_edits_of_copies(decided, tmp_path, story, expected):
    del decided.rows[A]
    events = {
        "copy": lambda: copy(decided, A, B),
        "edit-A": lambda: edit(decided, A),
        "edit-B": lambda: edit(decided, B, 0.97),
        "delete-A": (decided.images / A).unlink,
        "hide-A": lambda: (decided.images / A).rename(tmp_path / A),
        "return-A": lambda: (tmp_path / A).rename(decided.images / A),
        "run": decided.run,
    }
    for event in [*story.split(), "run"]:
        events[event]()
    assert accepted(decided) == {(name, "Grandma") for name in expected}


def test_a_store_knows_its_log(decided, tmp_path):
    (tmp_path / "link").symlink_to(decided.store)
    assert "Grandma" in in_process("export", "--store", tmp_path / "link")
    shutil.copytree(decided.store, tmp_path / "twin")
    assert str(log_of(decided)) in cli("export", "--store", tmp_path / "twin", status=2).stderr
    twin = tagprop.StoredCollection(tmp_path / "twin", tagprop.Settings(decisions=log_of(decided)))
    assert twin.search(["Grandma"], 1)[0]["path"] == A

    stored = decided.stored
    stored.search(["boat"])
    log_of(decided).rename(tmp_path / "away")
    for refused in (lambda: stored.decide([(A, "boat", "accept")]), decided.run):
        with pytest.raises(InputError, match="no longer there"):
            refused()
    assert not log_of(decided).exists()
    decided.run(allow_loss=True)
    stored.decide([(A, "boat", "accept")])
    assert accepted(decided) == {(A, "boat")}


def test_a_torn_last_line_costs_only_itself_and_verify_tells_of_it(decided, tmp_path):
    decided.stored.decide([("019.jpg", "海", "accept"), ("029.jpg", "海", "accept")])
    decided.run()
    file, store = (
        sorted(log_of(decided).iterdir(), key=lambda path: "海" in path.read_text())[-1],
        ("--store", decided.store),
    )
    assert "so is its log" in in_process("verify", *store)
    data = file.read_bytes()
    file.write_bytes(data[: data.rindex("海".encode()) + 1])
    assert accepted(decided) == {(A, "Grandma"), ("019.jpg", "海")}
    assert any("line 2 is cut off" in warning for warning in decided.run()["warnings"])
    assert "line 2 is cut off" in cli("verify", *store, status=1).stderr
    told = cli("decisions", "--store", tmp_path / "other", "--import", file).stderr
    assert "Added 1 of" in told and "cut off" in told


def test_an_export_spares_the_log_and_tells_of_a_decision_that_was_taken_back(decided, tmp_path):
    [file] = log_of(decided).iterdir()
    (tmp_path / "link").symlink_to(log_of(decided))
    for out in (file, tmp_path / "link/new.jsonl"):
        with pytest.raises(InputError, match="log of decisions"):
            in_process("export", "--store", decided.store, "--out", out)
    decided.run()
    stored = decided.stored
    assert not len(stored.proposals(since=stored.version))
    stored.decide([("019.jpg", "boat", "accept"), ("000.jpg", "boat", "accept")])
    stored.undo()
    changes = {row["path"]: row["change"] for row in stored.proposals(5, since=stored.version).to_pylist()}
    assert changes == {"019.jpg": "changed", "000.jpg": "removed"}


class Owner:
    """What an owner expects: a decision is on a picture, wherever its copies and edits lie."""

    def __init__(self, collection, seed):
        self.collection, self.random, self.seeds = collection, random.Random(seed), iter(range(2000, 9999))
        self.steps, self.on_disk, self.published = [], {}, {}
        for _ in range(4):
            self.replace(self.new_name())
        self.run()

    def new_name(self):
        return f"{next(self.seeds)}.jpg"

    def replace(self, name):
        self.on_disk[name] = next(self.seeds)
        draw_scene(self.on_disk[name])[0].save(self.collection.images / name, quality=90)

    def run(self):
        self.collection.run()
        self.published, self.stored = dict(self.on_disk), self.collection.stored

    def act(self):
        action = self.random.choice(["decide"] * 5 + ["undo", "move", "copy", "edit", "replace", "run"])
        name, images = self.random.choice(sorted(self.on_disk)), self.collection.images
        if action == "decide":
            choices = [
                (
                    self.random.choice(sorted(self.published)),
                    self.random.choice(["boat", "sea", "new"]),
                    verdict,
                )
                for verdict in self.random.choices(["accept", "reject"], k=2)
            ]
            self.random.choice([self.stored, self.collection.stored]).decide(choices)
            self.steps.append([(self.published[path], tag, verdict) for path, tag, verdict in choices])
        elif action == "undo" and self.steps:
            self.collection.stored.undo()
            self.steps.pop()
        elif action in ("move", "copy"):
            self.on_disk[new_name := self.new_name()] = self.on_disk[name]
            copy(self.collection, name, new_name)
            if action == "move":
                (images / name).unlink()
                del self.on_disk[name]
        elif action == "edit" and self.published.get(name) == self.on_disk[name] and self.is_decided_on(name):
            edit(self.collection, name, self.random.uniform(0.97, 1.03))
            self.run()  # An edit is recognised where the image lay, and only where it has decisions.
        elif action == "replace":
            self.replace(name)
        elif action == "run":
            self.run()

    def is_decided_on(self, name):
        return any(picture == self.on_disk[name] for step in self.steps for picture, _, _ in step)

    def check(self):
        standing = {(picture, tag): verdict for step in self.steps for picture, tag, verdict in step}
        for stored in (self.stored, self.collection.stored):
            answers = stored._answers
            for name, picture in self.published.items():
                details = answers.details(answers.images.id_at(name), 1)
                found = {tag: verdict for verdict in ("accept", "reject") for tag in details[f"{verdict}ed"]}
                assert found == {tag: verdict for (its, tag), verdict in standing.items() if its == picture}
            lost = {picture for picture, _ in standing} - set(self.published.values())
            assert len(unmatched(answers.review)) == len(lost)


@pytest.mark.parametrize(("seed", "n_actions"), [(0, 25), pytest.param(1, 70, marks=pytest.mark.slow)])
def test_any_story_of_decisions_moves_copies_edits_runs_and_undos(tmp_path, client, seed, n_actions):
    owner = Owner(Collection(tmp_path, client).populate(30), seed)
    for _ in range(n_actions):
        owner.act()
        owner.check()
    owner.run()
    owner.check()
