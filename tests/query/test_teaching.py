"""New tags, their classifiers, renames and acceptances in bulk, from Python and from the command line."""

import csv
import io

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

import tagprop
from helpers import in_process, rows_of
from tagprop import InputError
from tagprop.scoring.answers import classifiers, priors
from tagprop.scoring.similarity import images
from things import WORDS, Things

OTHERS = [word for word in WORDS if word != "heron"]


@pytest.fixture(scope="module")
def begun(tmp_path_factory, client):
    """Sixty of 600 images are tagged, but no one has heard of herons."""
    things = Things(tmp_path_factory.mktemp("begun"), client, 600).tag(60)
    things.rows = {
        name: ([tag for tag in tags if tag in OTHERS], "") for name, (tags, _) in things.rows.items()
    }
    things.words.write_text("\n".join(OTHERS))
    things.run()
    return things


def having(things, word):
    return [name for name, tags in things.truth.items() if word in tags]


def answer(things, stored, paths, tag, word="heron"):
    stored.decide([(path, tag, "accept" if word in things.truth[path] else "reject") for path in paths])


def teach(things, stored, tag, n_rounds):
    asked = []
    for _ in range(n_rounds):
        paths = [question["path"] for question in stored.questions(tag)]
        answer(things, stored, paths, tag)
        asked += paths
    assert len(set(asked)) == 12 * n_rounds
    return asked


def precision_of(things, stored, tag, answered):
    """The average precision of a search, on the images that it was not told about."""
    hits = [hit for hit in stored.search([tag], 600) if hit["path"] not in answered]
    truth = ["heron" in things.truth[hit["path"]] for hit in hits]
    return average_precision_score(truth, -np.arange(len(hits)))


def test_a_new_tag_counts_at_once_everywhere_and_keeps_its_number(things):
    stored, examples = things.stored, having(things, "heron")[-8:]
    before = stored.vocabulary
    stored.decide([(path, " Aunt  Ada", "accept") for path in examples])
    assert stored.vocabulary == things.stored.vocabulary == [*before, "Aunt Ada"]
    hits = stored.search(["aunt ada"], 18)
    assert {hit["path"] for hit in hits if hit["tagged"]} == set(examples)
    assert sum("heron" in things.truth[hit["path"]] for hit in hits[8:]) >= 7
    rows = [row for row in stored.proposals("all", True).to_pylist() if row["tag"] == "Aunt Ada"]
    assert {row["path"] for row in rows if row["source"] == "owner"} == set(examples)
    best, explained = hits[8]["path"], stored.explain(hits[8]["path"], "Aunt Ada")
    assert {neighbour["path"] for neighbour in explained["neighbours"]} == set(examples)
    [annotated] = [
        entry
        for entry in stored.annotate([things.images / best], 99).popitem()[1]
        if entry["tag"] == "Aunt Ada"
    ]
    [exported] = [row["probability"] for row in rows if row["path"] == best]
    assert [annotated["probability"], explained["probability"], hits[8]["score"]] == pytest.approx(
        [exported] * 3, abs=1e-4
    )
    assert annotated["basis"] == "guess"

    assert stored.undo() == "Accepted Aunt Ada on 8 images." and stored.vocabulary == before
    with pytest.raises(InputError, match=r"Unknown tag 'Aunt Ada'\.$"):
        stored.search(["Aunt Ada"])
    stored.decide([(examples[0], "Aunt Ada", "accept"), (examples[0], "Abbey", "accept")])
    things.run()
    assert things.stored.vocabulary == things.snapshot.catalog.vocabulary == [*before, "Aunt Ada", "Abbey"]


@pytest.mark.parametrize("tag", [" ", "a" * 201, "bell\x07", "TagProp|sea", "\ud800"])
def test_a_name_that_no_sidecar_could_keep_is_refused(things, tag):
    with pytest.raises(InputError, match="tag"):
        things.stored.decide([("0100.png", "dog", "accept"), ("0100.png", tag, "accept")])
    assert not things.store.with_name("store-decisions").exists()


def test_questions_teach_more_than_the_likeliest_and_the_next_run_keeps_it(things):
    stored, examples = things.stored, having(things, "heron")[:5]
    stored.decide([(path, tag, "accept") for path in examples for tag in ("K-1", "K-2")])
    asked, likeliest = teach(things, stored, "K-1", 5), []
    for _ in range(5):
        paths = [hit["path"] for hit in stored.search(["K-2"], 100) if not hit["tagged"]][:12]
        answer(things, stored, paths, "K-2")
        likeliest += paths
    answered = {*examples, *asked, *likeliest}
    taught = precision_of(things, stored, "K-1", answered)
    assert taught > precision_of(things, stored, "K-2", answered) + 0.02 and taught > 0.75
    assert "taught (2)" in stored.probability_statement and stored.questions("K-1")[0]["basis"] == "answers"
    things.run()
    assert precision_of(things, things.stored, "K-1", answered) >= taught - 0.002


def test_a_name_or_a_description_is_a_start_and_the_run_keeps_the_description(things):
    stored = things.stored
    for tag, description in (("heron", None), ("K-114", "a heron")):
        assert (
            sum("heron" in things.truth[entry["path"]] for entry in stored.questions(tag, 12, description))
            >= 8
        )
    assert stored.vocabulary[len(OTHERS) :] == ["K-114"]
    assert precision_of(things, stored, "K-114", ()) > 0.7
    things.run()
    assert things.snapshot.catalog.summary.listed["K-114"] == "a heron"
    assert precision_of(things, things.stored, "K-114", ()) > 0.7


def test_it_says_when_more_answers_no_longer_help(things):
    stored, settled = things.stored, []
    for _ in range(14):
        settled.append(stored._answers.teaching("heron", 1)["progress"]["settled"])
        teach(things, stored, "heron", 1)
    assert not any(settled[:3]) and all(settled[-2:])


def test_own_vectors_are_taught_among_the_neighbours_in_a_large_collection(
    begun, tmp_path, client, monkeypatch
):
    names = list(begun.truth)
    np.save(tmp_path / "own.npy", [np.ravel(Image.open(begun.images / name)) - 128.0 for name in names])
    (tmp_path / "own.txt").write_text("\n".join(names))
    vectors = {"own": {"file": tmp_path / "own.npy", "distance": "cosine"}}
    settings = {"tags": begun.table, "descriptors": "none", "vectors": vectors, "search": "approximate"}
    small = tagprop.run(tagprop.Settings(store=tmp_path / "store", neighbours=10, **settings), client)
    nearest = [hit["path"] for hit in small.similar("0100.png", 5)]
    for name, value in {"_ALWAYS_SMALL": 100, "_NEVER_SMALL": 100}.items():
        monkeypatch.setattr(images, name, value)
    monkeypatch.setattr(priors, "N_BEST", 50)
    monkeypatch.setattr(classifiers, "_NEIGHBOURS", 300)
    stored, examples = tagprop.StoredCollection(tmp_path / "store"), having(begun, "heron")[:5]
    assert [hit["path"] for hit in stored.similar("0100.png", 5)] == nearest
    stored.decide([(path, "heron", "accept") for path in examples])
    teach(begun, stored, "heron", 5)
    tagprop.run(tagprop.Settings(store=tmp_path / "store"), client)
    for collection in (stored, tagprop.StoredCollection(tmp_path / "store")):
        finds = [hit["path"] for hit in collection.search(["heron"], 600) if not hit["tagged"]][:15]
        assert sum("heron" in begun.truth[path] for path in finds) >= 12
    assert 100 < len(stored._answers.now().classifier(len(OTHERS)).ids) < 400


def test_a_tag_is_renamed_and_merged_at_once_and_in_the_next_run_and_both_are_undone(things):
    def tagged(tag):
        return {hit["path"] for hit in things.stored.search([tag], 600) if hit["tagged"]}

    def exported():
        return [
            (row["path"], row["tag"], row["source"]) for row in things.stored.proposals(3, True).to_pylist()
        ]

    stored = things.stored
    stored.decide([("0100.png", "dog", "accept"), ("0101.png", "horse", "accept")])
    vocabulary, dogs, horses, table = stored.vocabulary, tagged("dog"), tagged("horse"), exported()
    stored.rename("dog", "Hound")
    assert exported() == [(path, "Hound" if tag == "dog" else tag, source) for path, tag, source in table]
    stored.decide([("0102.png", "hound", "accept")])
    dogs.add("0102.png")
    with pytest.raises(InputError, match="another name for 'Hound'"):
        stored.rename("horse", "dog")
    stored.rename("horse", "hound")
    for _ in ("before a run", "after it"):
        assert tagged("Hound") == tagged("dog") == tagged("horse") == dogs | horses
        assert things.stored.vocabulary == [
            {"dog": "Hound"}.get(tag, tag) for tag in vocabulary if tag != "horse"
        ]
        assert len(set(rows := exported())) == len(rows) and not {"dog", "horse"} & {
            tag for _, tag, _ in rows
        }
        things.run(allow_worse=True)

    merge, _, rename = (step["step"] for step in things.stored._answers.deciding.steps(3))
    with pytest.raises(InputError, match="First undo the later step: Merged horse into Hound"):
        in_process("undo", rename, "--store", things.store)
    for step in (merge, rename):
        in_process("undo", step, "--store", things.store)
    assert "dog" in things.stored.vocabulary and "Hound" not in things.stored.vocabulary
    things.run(allow_worse=True)
    assert (tagged("dog"), tagged("horse")) == (dogs, horses)
    assert sorted(things.stored.vocabulary) == sorted(vocabulary)


def test_all_above_the_line_is_accepted_as_one_step_and_is_not_learnt_from(things):
    def owners():
        return {
            (row["path"], row["tag"])
            for row in things.stored.proposals().to_pylist()
            if row["source"] == "owner"
        }

    stored = things.stored
    assert stored.status()["checks"]["line"] is None
    things.answer(stored.checks(200))
    things.run()
    stored, model, seen = things.stored, things.snapshot.manifest.model, owners()
    line, waiting = stored.status()["checks"]["line"], stored.checks(30)
    assert "in 10 are right" in in_process("status", "--store", things.store)
    n_accepted = stored.accept_above(line["min_precision"])
    right = [tag in things.truth[path] for path, tag in owners() - seen]
    assert len(right) == n_accepted > 100 and line["interval"][0] < np.mean(right) < line["interval"][1]
    assert stored.checks(30) == waiting and stored.status()["checks"]["answered"] == 200
    assert not things.run()["trained"] and things.snapshot.manifest.model == model
    in_catalog = things.snapshot.catalog.tables.sql("FROM labels WHERE accepted OR accepted_in_bulk")
    assert len(owners() - seen) == n_accepted == len(in_catalog) - len(seen)
    assert things.stored.undo().endswith("unseen.") and owners() == seen


def test_the_command_line_teaches_too(things, tmp_path, monkeypatch):
    store, sheet, examples = ("--store", things.store), tmp_path / "sheet.csv", having(things, "heron")[:3]
    monkeypatch.chdir(things.folder)
    in_process("accept", "=bird", examples[0], f"images/{examples[1]}", things.images / examples[2], *store)
    rows = list(csv.DictReader(io.StringIO(in_process("questions", "=bird", "--csv", *store))))
    assert [row["path"] for row in rows] == [entry["path"] for entry in things.stored.questions("=bird")]
    lines = [
        f"{row['path']};{row['tag']};{'yes' if 'heron' in things.truth[row['path']] else 'No'}"
        for row in rows
    ]
    sheet.write_text("\n".join(["Path;Tag;Answer", *lines]))
    assert rows[0]["path"] not in in_process("questions", "=bird", "--answers", sheet, *store)
    in_process("reject", "=bird", examples[0], *store)
    in_process("rename", "=bird", "heron", *store)
    assert "Renamed =bird to heron." in in_process("undo", "--list", *store)
    table = list(csv.DictReader(io.StringIO(in_process("export", *store))))
    accepted = {*examples[1:], *(row["path"] for row in rows if "heron" in things.truth[row["path"]])}
    assert {row["path"] for row in table if row["source"] == "owner" and row["tag"] == "heron"} == accepted
    assert [row["tag"] for row in table] == [row["tag"] for row in rows_of([things.stored.proposals()])]


def test_a_merge_carries_acceptances_but_takes_no_tag_from_an_image(things):
    stored, given = things.stored, {name: set(tags) for name, (tags, _) in things.rows.items()}
    horse, dog = (
        next(name for name in given if given[name] & {"dog", "horse"} == {tag}) for tag in ("horse", "dog")
    )
    stored.decide([(horse, "dog", "reject"), (dog, "dog", "reject")])
    stored.decide(
        [("0100.png", "horse", "accept"), ("0100.png", "dog", "reject"), ("0101.png", "dog", "accept")]
    )
    stored.rename("dog", "horse")
    assert not any(given[entry["path"]] & {"dog", "horse"} for entry in stored.questions("horse", 200))
    things.run(allow_worse=True)
    tagged = {hit["path"] for hit in things.stored.search(["horse"], 600) if hit["tagged"]}
    assert {horse, "0100.png", "0101.png"} <= tagged and dog not in tagged


def test_undoing_a_rename_leaves_the_decisions_on_an_earlier_tag_of_that_name(things):
    stored = things.stored
    for action in ("accept", "clear"):
        stored.decide([("0100.png", "Gran", action)])
    stored.rename("dog", "Gran")
    stored.undo()
    stored.undo()
    assert [row["tag"] for row in stored.proposals().to_pylist() if row["source"] == "owner"] == ["Gran"]
