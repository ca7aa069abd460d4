"""The owner's decisions, as runs and exports see them."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from helpers import cli, proposals, rows_of, sidecar
from tagprop import InputError
from tagprop.catalog.decisions.entries import Decision, as_lines, parse_lines
from tagprop.catalog.decisions.log import DecisionLog
from tagprop.query.review.matching import take_in
from tagprop.query.review.state import Review
from tagprop.store import upkeep
from tagprop.store.files.locations import Location

UNTAGGED = "009.jpg"


def decide(collection, name, action, tag=None):
    collection.stored.decide([(name, tag, action)])


def exported(collection, name):
    rows = rows_of(proposals(collection.store))
    return {row["tag"]: row["source"] for row in rows if row["path"] == name}


def assert_decided(collection, name):
    found = exported(collection, name)
    assert found["boat"] == "owner" and "sea" not in found and found["night"] == "proposed"


@pytest.fixture
def decided(collection):
    collection.run()
    decide(collection, UNTAGGED, "accept", "boat")
    decide(collection, UNTAGGED, "reject", "SEA")
    return collection


def test_decisions_count_at_once_and_can_be_taken_back(decided):
    assert_decided(decided, UNTAGGED)
    stored = decided.stored
    assert {"path": UNTAGGED, "score": 1, "tagged": True} in stored.search(["boat"], 60)
    assert UNTAGGED not in [hit["path"] for hit in stored.search(["sea"], 60)]
    assert "sea" not in [
        proposal["tag"] for proposal in stored.annotate([decided.images / UNTAGGED], 99).popitem()[1]
    ]
    for tag in ("boat", "sea"):
        decide(decided, UNTAGGED, "clear", tag)
    assert set(exported(decided, UNTAGGED).values()) == {"proposed"} and "sea" in exported(decided, UNTAGGED)


def test_an_image_teaches_its_decided_tags_and_is_a_neighbour_only_once_done(decided):
    def is_neighbour():
        stored = decided.stored
        return stored.paths.index(UNTAGGED) in stored.neighbourhoods()[0].compute(scheduler="sync")

    before, tag_id = decided.head.model, decided.stored.vocabulary.index("boat")
    assert decided.run()["trained"] and not is_neighbour()
    assert decided.partial_labels() == {(UNTAGGED, "boat", 1), (UNTAGGED, "sea", -1)}
    assert abs(decided.head.model.beta[tag_id] - before.beta[tag_id]) > 1e-3
    decide(decided, UNTAGGED, "done")
    decided.run()
    assert is_neighbour() and decided.in_catalog(UNTAGGED).truth.indices.tolist() == [tag_id]
    decide(decided, UNTAGGED, "reopen")
    decided.run()
    assert not is_neighbour()


def test_decisions_on_untagged_images_count_towards_retraining(decided):
    trained = [decided.run(retrain_after=0.05)["trained"]]  # A twentieth of the 42 examples is 2.1.
    assert decided.snapshot.manifest.changed_since_training == 1
    for name in ("019.jpg", "029.jpg"):
        decide(decided, name, "accept", "sea")
        trained.append(decided.run()["trained"])
    assert trained == [False, False, True]


def test_decisions_mend_a_training_image_and_leave_a_test_image_alone(collection):
    collection.run()
    for name in ("000.jpg", "007.jpg"):
        decide(collection, name, "reject", collection.rows[name][0][0])
    collection.run()
    catalog = collection.snapshot.catalog
    for name, first in (("000.jpg", 1), ("007.jpg", 0)):
        tag_ids = collection.in_catalog(name).truth.indices
        assert {catalog.vocabulary[tag_id] for tag_id in tag_ids} == set(collection.rows[name][0][first:])
        assert collection.rows[name][0][0] not in exported(collection, name)
    decide(collection, "000.jpg", "clear", tag := collection.rows["000.jpg"][0][0])
    assert tag not in exported(collection, "000.jpg")
    assert {"path": "000.jpg", "score": 1, "tagged": True} in collection.stored.search([tag], 60)


def test_a_decided_tag_outlasts_its_last_training_image(collection):
    collection.rows["001.jpg"] = ["grandma", "sea"], "train"
    collection.run()
    decide(collection, "001.jpg", "reject", "grandma")
    decide(collection, UNTAGGED, "accept", "grandma")
    collection.run()
    assert exported(collection, UNTAGGED)["grandma"] == "owner"
    decide(collection, "001.jpg", "clear", "grandma")
    assert {"path": "001.jpg", "score": 1, "tagged": True} in collection.stored.search(["grandma"], 60)


def test_a_table_may_repeat_an_accepted_tag(decided):
    decided.rows[UNTAGGED] = ["boat"], "train"
    decided.run()
    assert decided.in_catalog(UNTAGGED).training[0]


def test_an_exported_tag_does_not_make_a_training_image(collection):
    for name, (tags, _) in collection.rows.items():
        (collection.images / f"{name}.xmp").write_bytes(sidecar(dc=tags or ["favourite"]))
    collection.run(tags=None, exclude_tags="favourite")
    decide(collection, UNTAGGED, "accept", "boat")
    cli("export", "--store", collection.store, "--format", "xmp")
    assert collection.run(tags=None)["changes"]["retagged"] == 1
    assert not collection.in_catalog(UNTAGGED).training[0]


def test_decisions_follow_an_edit_that_leaves_a_copy(decided):
    shutil.copy(decided.images / UNTAGGED, decided.images / "copy.jpg")
    decided.run()
    Image.open(decided.images / UNTAGGED).rotate(2).save(decided.images / UNTAGGED)
    decided.run()
    for name in (UNTAGGED, "copy.jpg"):
        assert_decided(decided, name)
    assert decided.run()["outcome"] == "unchanged"


def test_imported_decisions_pass_over_another_picture_of_the_same_name(collection):
    collection.run()
    foreign = Decision(id="1", time="2026-01-01T00:00:00Z", **entry(1) | {"path": UNTAGGED, "tag": "boat"})
    assert take_in(Review(collection.snapshot), [foreign]) == (1, 1)
    assert exported(collection, UNTAGGED)["boat"] == "proposed"
    collection.run()
    assert exported(collection, UNTAGGED)["boat"] == "proposed"


def test_decisions_follow_an_image_through_everything(decided):
    decided.move(UNTAGGED, "moved.jpg")
    decided.add(100, UNTAGGED, tagged=False)
    decided.run()
    assert_decided(decided, "moved.jpg")
    assert "owner" not in exported(decided, UNTAGGED).values()
    Image.open(decided.images / "moved.jpg").rotate(2).save(decided.images / "moved.jpg")
    decided.run(refit=True)
    assert_decided(decided, "moved.jpg")
    upkeep.roll_back(decided.snapshot.store)
    assert_decided(decided, "moved.jpg")
    shutil.rmtree(decided.store)
    decided.move("moved.jpg", "again.jpg")
    decided.run()
    assert_decided(decided, "again.jpg")


def test_a_lost_log_stops_the_run_and_an_export_restores_it(decided, tmp_path):
    decided.run()
    store, copy = ("--store", decided.store), tmp_path / "copy.jsonl"
    cli("decisions", *store, "--export", copy)
    shutil.rmtree(tmp_path / "store-decisions")
    with pytest.raises(InputError, match="learnt from 2 decisions"):
        decided.run()
    assert "Added 2 of" in cli("decisions", *store, "--import", copy).stderr
    assert "Added 0 of" in cli("decisions", *store, "--import", copy).stderr
    assert decided.run()["outcome"] == "unchanged"
    assert_decided(decided, UNTAGGED)


def entry(number):
    return {"action": "accept", "content": f"{number:064x}", "path": "a\u2028\n.jpg", "tag": "海"}


def test_writers_need_no_lock(tmp_path):
    logs = [DecisionLog(Location(str(tmp_path / "store")), None) for _ in range(3)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda number: logs[number % 3].record([entry(number)]), range(120)))
    assert sorted(int(decision.content, 16) for decision in logs[0].read()) == list(range(120))


def test_an_import_takes_a_file_as_editors_save_it_and_names_a_bad_line(tmp_path):
    decisions = DecisionLog(Location(str(tmp_path / "store")), None).record([entry(1), entry(2)])
    file, lines = tmp_path / "own.jsonl", as_lines(decisions)
    file.write_bytes(b"\xef\xbb\xbf" + lines.replace(b"\n", b"\r\n\r\n"))
    assert parse_lines(file.read_bytes(), Location(str(file))) == (decisions, "")
    file.write_bytes(lines + lines[:50] + b"\n")
    with pytest.raises(InputError, match="line 3"):
        parse_lines(file.read_bytes(), Location(str(file)))
