"""From a list of words to many tags: what is learnt, what is claimed, and what is said."""

import csv
import io
import json
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

from helpers import Collection, assert_same_scores, in_process, proposals, rows_of, scores
from tagprop import InputError, Settings
from tagprop.jobs.dry_run.estimate import estimate
from tagprop.query.proposals.table import Proposals
from tagprop.scoring.scorer import Scorer
from tagprop.store import upkeep
from things import WORDS, Things


def code_of(word):
    return f"K-{WORDS.index(word)}"


def map_of(things, **settings):
    """By scikit-learn, from the exported scores of the test images."""
    things.run(**settings)
    found, tested, vocabulary = scores(things.store), things.names("test"), things.stored.vocabulary
    truth = [[tag in things.rows[name][0] for tag in vocabulary] for name in tested]
    expected = average_precision_score(truth, [[found[name, tag] for tag in vocabulary] for name in tested])
    assert things.stored.measures()["map"] == pytest.approx(expected, abs=1e-4)
    return expected


def likely(things, least=0.8):
    """Whether each of the untagged images' proposals that reach a probability is right."""
    rows = rows_of(proposals(things.store, None, False, least))
    return [row["tag"] in things.truth[row["path"]] for row in rows if row["source"] == "proposed"]


def test_every_query_works_with_no_tagged_image_with_one_and_with_none_again(tmp_path, client):
    things = Things(tmp_path, client, 80)
    for n_tagged, settings in ((0, {}), (1, {}), (30, {}), (0, {"allow_loss": True})):
        record = things.tag(n_tagged).run(**settings)
        stored, store, found = things.stored, ("--store", things.store), scores(things.store)
        status = stored.status()
        assert (status["training"], stored.vocabulary) == (n_tagged, sorted(WORDS))
        assert record["described"] == 80 * (stored.version == 1)
        assert status["measures"]["measured_on"] == ("folds" if n_tagged > 1 else "nothing")
        assert status["probabilities"]["basis"] == ("tags" if n_tagged > 1 else "guess")
        assert len(right := likely(things, 0.5)) > 25 and np.mean(right) > 0.7

        hits = stored.search(["heron"], 5, untagged=True)
        assert sum("heron" in things.truth[hit["path"]] for hit in hits) >= 4
        for proposal in stored.annotate([things.images / "0079.png"], 3).popitem()[1]:
            assert proposal["score"] == pytest.approx(found["0079.png", proposal["tag"]], abs=1e-4)
        explained = stored.explain(hits[0]["path"], "heron")
        assert sum(explained["inputs"].values()) == pytest.approx(explained["vote"])
        assert explained["inputs"]["name"] > 0
        if n_tagged != 1:
            assert [explained["inputs"][part] > 0 for part in ("neighbours", "regression")] == [
                n_tagged > 0
            ] * 2
        assert bool(stored.audit()["missing"]) == bool(n_tagged)
        assert len(stored.checks(5)) == 5 and not upkeep.verify_version(things.snapshot)

        assert status["probabilities"]["statement"] in in_process("status", *store)
        assert "the photo's match with the word" in in_process("explain", hits[0]["path"], "heron", *store)
        assert "Probably missing" in in_process("audit", *store)
        assert ("Nothing is measured" in in_process("evaluate", *store)) == (n_tagged < 2)
        exported = list(csv.DictReader(io.StringIO(in_process("export", *store))))
        assert len(exported) == len(right)
        sidecars = in_process("export", *store, "--format", "xmp", "--dry-run")
        assert sidecars.count("create") == len({row["path"] for row in exported})
        assert "Probabilities" in (things.store / "report.html").read_text()
    assert things.run()["outcome"] == "unchanged"


@pytest.mark.slow
def test_each_step_from_names_to_all_tags_is_better(tmp_path, client):
    things = Things(tmp_path, client, 700, n_tested=300)
    steps = [map_of(things.tag(*given)) for given in ((0,), (5,), (100,), (400, 1), (400,))]
    assert steps[0] > 0.6 and steps[1] > steps[0] - 0.02  # Five images can mislead, but not far.
    assert min(steps[2:4]) > steps[0] and steps[4] > max(steps[2:4])
    status = things.stored.status()
    assert status["baselines"]["names"] == pytest.approx(steps[0], abs=1e-4)
    assert status["baselines"]["frequency"] < 0.3 and status["baselines"]["warnings"] == []
    assert {tag["trust"] for tag in status["tags"]} == {"good"}
    given = Counter(tag for name in things.names("train") for tag in things.truth[name])
    assert {tag["tag"]: tag["examples"] for tag in status["tags"]} == given

    whole = scores(things.store)
    things.run(block_size=90)
    assert_same_scores(scores(things.store), whole, 1e-4)


def test_a_description_gives_a_code_its_meaning_and_examples_overrule_a_name_without_one(tmp_path, client):
    things = Things(tmp_path, client, 400, n_tested=250).tag(0, spelt=code_of)
    things.words.write_text("\n".join(f"{code_of(word)} = a {word}" for word in WORDS))
    assert map_of(things) > 0.6
    things.words.write_text("\n".join(map(code_of, WORDS)))
    assert map_of(things) < 0.35
    assert "no better than guessing by frequency" in things.stored.status()["last_run"]["warnings"][0]
    with_codes = map_of(things.tag(60, spelt=code_of))
    assert np.mean([tag["name_trust"] for tag in things.stored.status()["tags"]]) < 0.15
    assert with_codes > 0.6


def test_a_tag_that_no_neighbour_has_is_proposed(tmp_path, client):
    things = Things(tmp_path, client, 150).tag(100)
    things.rows = {
        name: ([tag for tag in tags if tag != "heron"], split) for name, (tags, split) in things.rows.items()
    }
    things.run(min_count=3)
    proposed = [row["path"] for row in rows_of(proposals(things.store, 3, False)) if row["tag"] == "heron"]
    assert len(proposed) >= 3 and np.mean(["heron" in things.truth[path] for path in proposed]) > 0.6
    assert things.stored.explain(proposed[0], "heron")["neighbours"] == []


def test_incomplete_tags_give_estimates_and_checks_measure_their_precision(tmp_path, client):
    things = Things(tmp_path, client, 900).tag(600, tags_each=1)
    things.run()
    status = things.stored.status()
    assert status["probabilities"]["basis"] == "incomplete tags" and status["measures"]["lower_bound"]
    assert "lower bounds" in in_process("evaluate", "--store", things.store)
    assert status["checks"]["best_five"]["precision"] is None
    assert len(right := likely(things)) > 120 and np.mean(right) > 0.8

    best_five = [row["tag"] in things.truth[row["path"]] for row in rows_of(proposals(things.store, 5))]
    checks = things.stored.checks(200)
    assert len({(check["path"], check["tag"]) for check in checks}) == 200
    assert things.stored.checks(200) == checks and things.stored.checks(20) == checks[:20]
    things.answer(checks)
    for is_learnt in (False, True):
        status, right = things.stored.status(), likely(things)
        assert status["probabilities"]["basis"] == "checks" and status["checks"]["answered"] == 200
        assert len(right) > 120 and np.mean(right) > 0.8
        low, high = status["checks"]["best_five"]["interval"]
        assert low < np.mean(best_five) < high < low + 0.25
        assert things.run()["trained"] != is_learnt
    assert not {(check["path"], check["tag"]) for check in checks} & {
        (check["path"], check["tag"]) for check in things.stored.checks(50)
    }

    things.stored.decide([(check["path"], check["tag"], "clear") for check in checks])
    assert things.stored.status()["probabilities"]["basis"] == "incomplete tags"


def test_the_owner_says_whether_tags_are_complete_or_marks_images_as_done(tmp_path, client):
    things = Things(tmp_path, client, 400).tag(300, tags_each=1)

    def proposed_for():
        return {row["path"] for row in rows_of(proposals(things.store, 1, False)) if row["rank"]}

    things.run(completeness="complete")
    assert things.stored.status()["probabilities"]["basis"] == "tags" and len(proposed_for()) == 100
    assert not things.stored.measures()["lower_bound"] and len(likely(things)) < 30
    things.run(completeness="partial")
    assert len(proposed_for()) == 400 and len(likely(things)) > 30

    done = list(things.truth)[:80]
    things.stored.decide([(name, tag, "accept") for name in done for tag in things.truth[name]])
    things.stored.decide([(name, None, "done") for name in done])
    things.run()
    assert things.stored.status()["probabilities"]["basis"] == "done" and len(proposed_for()) == 320
    assert len(right := likely(things)) > 80 and np.mean(right) > 0.8
    assert not {entry["path"] for entry in things.stored.audit(500)["missing"]} & set(done)


def test_a_rejection_teaches_more_than_an_absence(tmp_path, client):
    things = Things(tmp_path, client, 200).tag(150, tags_each=1)

    def models_scores():
        """Without the lesson that the rejections also make."""
        rows = rows_of(Proposals(Scorer.of_run(things.head), None, min_precision=0))
        return {(row["path"], row["tag"]): row["score"] for row in rows}

    things.run()
    before = models_scores()
    lacking = [name for name in things.names("train") if things.truth[name][0] != "dog"]
    things.stored.decide([(name, "dog", "reject") for name in lacking if "tram" in things.truth[name]])
    assert things.run()["trained"]
    trams, after = (
        [name for name in list(things.truth)[150:] if "tram" in things.truth[name]],
        models_scores(),
    )
    assert np.mean([np.log(after[name, "dog"] / before[name, "dog"]) for name in trams]) < -0.01


def test_answers_alone_are_learnt_from(tmp_path, client):
    things = Things(tmp_path, client, 400, n_tested=200).tag(0, spelt=code_of)
    things.words.write_text("\n".join(map(code_of, WORDS)))
    things.run()
    things.stored.decide(
        [
            (name, code_of(word), "accept" if word in things.truth[name] else "reject")
            for name in list(things.truth)[:80]
            for word in WORDS
        ]
    )
    things.run()
    assert things.stored.measures()["map"] > 0.6 and things.stored.status()["training"] == 0


def test_a_sheet_of_checks_comes_back_from_a_spreadsheet(tmp_path, client):
    things, sheet = Things(tmp_path, client, 40), tmp_path / "checks.csv"
    things.words.write_text("=heron\ndog; small\ntram")
    things.run()
    store = ("--store", things.store)
    rows = list(csv.reader(io.StringIO(in_process("checks", *store, "--count", 30, "--csv"))))
    assert {row[1] for row in rows} == {"tag", "'=heron", "dog; small", "tram"}

    def answer(*answers):
        with sheet.open("w", newline="", encoding="utf-16") as file:
            filled = [[*row[:3], text] for row, text in zip(rows[1:], answers, strict=False)]
            csv.writer(file, delimiter=";").writerows(
                [["My checks"], [], list(map(str.title, rows[0])), *filled]
            )
        return json.loads(in_process("checks", *store, "--answers", sheet, "--json"))

    with pytest.raises(InputError, match="row 5: the answer is 'maybe'"):
        answer("yes", "maybe")
    assert things.stored.status()["checks"]["answered"] == 0
    found = answer(*["Yes", "1", "x", "NO", "0", ""] * 5)
    assert (found["answered"], found["waiting"]) == (25, 5)
    assert things.stored._answers.now().decisions.labels["is_accepted"].sum() == 15


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (("019.jpg", "sea", "agree"), "Unknown action"),
        (("absent.jpg", "sea", "accept"), "no image at absent.jpg"),
        (("019.jpg", None, "accept"), "need a tag"),
    ],
)
def test_a_faulty_choice_records_nothing(finished, choice, message):
    with pytest.raises(InputError, match=message):
        finished.stored.decide([("009.jpg", "sea", "accept"), choice])
    assert not (finished.folder / "store-decisions").exists()


def test_a_run_that_cannot_begin_says_what_helps(tmp_path, client):
    things = Things(tmp_path, client, 12)
    for settings, advice in (
        ({"vocabulary": None, "descriptors": "rgb"}, "built-in list"),
        ({"descriptors": "rgb"}, "reads text: use `--descriptors fast`"),
        ({"variant": "sigma-ml"}, "use `--variant sigma-kernel`"),
    ):
        with pytest.raises(InputError, match=advice):
            things.run(**settings)
        assert not (things.store / "versions").exists()
    planned = estimate(
        Settings(images=things.images, vocabulary=things.words, descriptors="things", store=things.store)
    )
    assert (planned.sizes.n_references, planned.sizes.n_tags) == (0, len(WORDS))
    # An encoder describes each file as its keywords are read, and the next run takes that work over.
    assert things.run()["read"] == 0
    shutil.rmtree(things.store)
    warnings = things.tag(1).run(descriptors="rgb")["warnings"]
    assert any("Listed words with no example cannot be found" in text and "deep" in text for text in warnings)


def test_descriptors_that_cannot_see_the_tags_are_said_to_fail(tmp_path, client):
    things = Things(tmp_path, client, 200).tag(200)
    [warning] = things.run(descriptors="hsv", variant="sd")["warnings"]
    assert "no better than guessing by frequency" in warning and "--descriptors fast" in warning
    assert warning in in_process("status", "--store", things.store)
    assert "guessing by frequency" in (things.store / "report.html").read_text()
    [warning] = things.run(descriptors="things", variant="jec", allow_worse=True)["warnings"]
    assert "no better than the tags' names alone" in warning and "--variant sigma-kernel" in warning


@pytest.mark.parametrize(("variant", "n_images"), [("sigma-ml", 60), ("sigma-kernel", 60), ("sigma-ml", 1)])
def test_a_copy_gets_its_originals_tags(tmp_path, client, variant, n_images):
    collection = Collection(tmp_path, client).populate(n_images)
    collection.add(109, tagged=False)
    tags = ["Aunt May", "picnic"]  # Nothing in the picture shows them, and no other image has them.
    collection.rows["000.jpg"] = (tags, "train")
    with Image.open(collection.images / "000.jpg") as original:
        original.save(collection.images / "saved again.jpg", quality=60)
        original.resize((original.width * 3 // 4, original.height * 3 // 4)).save(tmp_path / "smaller.png")
    collection.run(variant=variant)
    stored, exported = collection.stored, rows_of(proposals(collection.store, 2, False, 0.95))
    assert {row["path"] for row in exported if row["tag"] in tags} == {"saved again.jpg"}
    for found in (
        [row for row in exported if row["path"] == "saved again.jpg"],
        stored.annotate([tmp_path / "smaller.png"], 2).popitem()[1],
    ):
        assert sorted(row["tag"] for row in found) == tags and min(row["probability"] for row in found) > 0.95
    assert [hit["path"] for hit in stored.search(["picnic"], 2)] == ["000.jpg", "saved again.jpg"]
