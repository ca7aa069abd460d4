"""Tags that follow the place, the time, the camera and the owner's words, in a run and in teaching."""

import copy
import csv
import re
import shutil
from datetime import datetime, timedelta

import numpy as np
import pytest

import tagprop
from helpers import assert_same_scores, in_process, scores
from journeys import JOURNEYS, THINGS, Journeys
from tagprop.store import upkeep
from things import Things

NAMED = ["Schottland", "Türkei", "Turkey", "Reading", "Hambourg", "Paris", "Pixel 2", "summer", "2018"]
NAMED += ["Christmas", "red deer", "Toyota", "Glasgow"]


@pytest.fixture(scope="module")
def begun(tmp_path_factory, client):
    journeys = Journeys(tmp_path_factory.mktemp("journeys"), client)
    journeys.words.write_text("\n".join([*THINGS, *NAMED]))
    journeys.run()
    return journeys


@pytest.fixture
def journeys(begun, tmp_path):
    """A copy whose photos, table and store a test may change."""
    journeys = copy.copy(begun)
    journeys.rows, journeys.random = dict(begun.rows), np.random.default_rng(1)
    for name in ("images", "store", "table"):
        setattr(journeys, name, tmp_path / name)
    shutil.copytree(begun.images, journeys.images)
    shutil.copytree(begun.store, journeys.store)
    return journeys


def test_a_place_fills_its_own_trip_and_no_other_however_alike_that_looks(begun):
    for tag, journey in (("K-1", "a"), ("K-2", "b"), ("K-3", "c")):
        assert begun.exported(tag) == begun.of(journey, untagged=True)
    assert not upkeep.verify_version(begun.snapshot) and begun.run()["outcome"] == "unchanged"


def test_a_camera_is_given_on_a_new_trip_and_never_to_another_camera(begun):
    assert begun.exported("d300s") == begun.of("ace", untagged=True)


def test_things_are_found_on_new_trips_as_well_as_without_facts(begun, journeys):
    def f1(collection):
        found = {(path, tag) for tag in THINGS for path in collection.exported(tag) & begun.of("de")}
        true = {(path, tag) for path in begun.of("de") for tag in begun.truth[path]}
        return 2 * len(found & true) / (len(found) + len(true))

    journeys.run(facts=False)
    assert f1(begun) >= max(f1(journeys) - 0.01, 0.9)
    assert not journeys.exported("Türkei") & begun.of("e")
    assert all(row["follows"] == {"pixels": 1} for row in journeys.stored.status()["tags"])


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        *{
            "Schottland": "a",
            "Türkei": "e",
            "Hambourg": "b",
            "Paris": "",
            "Pixel 2": "d",
            "2018": "d",
        }.items(),
        ("summer", "bc"),  # January in Sydney.
        ("Turkey", ""),
        ("Reading", ""),
    ],
)
def test_a_word_with_no_example_matches_the_facts_unless_it_is_an_ordinary_one(begun, word, expected):
    assert begun.exported(word) == begun.of(expected, untagged=True)


def test_examples_and_a_hierarchy_say_whether_a_word_means_the_place(journeys):
    for path in sorted(journeys.of("b") - journeys.of("b", untagged=True))[:3]:
        journeys.rows[path] = [*journeys.rows[path][0], "Türkei"], "train"
    words = journeys.store.parent / "words.txt"
    words.write_text("Places|Reading\nPeople|Sydney\n")
    journeys.run(vocabulary=words, allow_loss=True)
    assert journeys.exported("Reading") == journeys.of("d")
    assert not journeys.exported("Sydney") and len(journeys.exported("Türkei") & journeys.of("e")) < 5


def test_explanations_and_the_status_name_the_cause(begun):
    near, far = min(begun.of("a", untagged=True)), min(begun.of("d"))
    explained = begun.stored.explain(near, "K-1")
    assert re.fullmatch(r"taken \d+ (m|hours?) from \d+ photos that you tagged K-1", explained["causes"][0])
    assert sum(explained["inputs"].values()) == pytest.approx(explained["vote"], abs=1e-5)
    assert "unlike that of the photos that you tagged K-1" in begun.stored.explain(far, "K-1")["causes"][0]
    assert "Not taken with a camera named d300s." in in_process(
        "explain", far, "d300s", "--store", begun.store
    )
    follows = {row["tag"]: next(iter(row["follows"])) for row in begun.stored.status()["tags"]}
    assert follows["K-1"] in ("time", "place") and follows["d300s"] == "camera"
    assert {follows[thing] for thing in THINGS} == {"pixels"} and follows["Schottland"] == "place"
    assert re.search(r"d300s .* camera", in_process("status", "--store", begun.store))


def test_a_word_that_only_a_far_town_or_an_islet_goes_by_is_left_to_the_pixels(begun):
    follows = {row["tag"]: row["follows"] for row in begun.stored.status()["tags"]}
    assert follows["Christmas"] == follows["red deer"] == {"pixels": 1} != follows["Paris"]
    assert follows["Toyota"] == {"pixels": 1} != follows["Glasgow"]  # The owner has not been to Japan.


def test_a_file_from_outside_is_judged_by_its_own_facts(journeys):
    facts = {"taken": datetime(2022, 3, 3, 12), "position": (55.95, -3.19), "camera": "NIKON D300S"}
    inside, bare = (journeys.images / journeys.photo(["dog"], "north", **given) for given in (facts, {}))
    with_facts, without = (
        {row["tag"] for row in rows} for rows in journeys.stored.annotate([inside, bare]).values()
    )
    assert with_facts - without == {"d300s", "Schottland"} and "dog" in without


def test_a_photo_borrows_a_place_from_minutes_away_and_follows_when_that_changes(journeys):
    noon = datetime(2021, 3, 3, 12)
    soon, late = (journeys.photo(["dog"], "town", taken=noon + timedelta(minutes=gap)) for gap in (10, 90))
    assert journeys.run()["trained"] is False and not journeys.exported("Paris")
    lender = journeys.photo(["dog"], "town", taken=noon, position=(48.86, 2.35))
    record = journeys.run()
    assert (record["described"], record["trained"]) == (1, False)
    assert journeys.exported("Paris") == {lender, soon} and late not in journeys.exported("Paris")
    journeys.delete(lender)
    journeys.run()
    assert not journeys.exported("Paris")


def test_a_corrected_position_describes_nothing_again_and_is_never_exported(journeys):
    path = min(journeys.of("d"))
    (journeys.images / f"{path}.xmp").write_text(
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:exif="http://ns.adobe.com/exif/1.0/" exif:GPSLatitude="48,51.6N" '
        'exif:GPSLongitude="2,21.0E"/></rdf:RDF></x:xmpmeta>'
    )
    assert journeys.run()["described"] == 0 and journeys.exported("Paris") == {path}
    in_process("export", "--store", journeys.store, "--format", "xmp")
    written = [file.read_text() for file in journeys.images.glob("*.xmp") if file.stem != path]
    assert any("Schottland" in text for text in written) and not any("GPS" in text for text in written)
    assert "56.6" not in in_process("export", "--store", journeys.store, "--per-image")


def test_the_test_images_facts_touch_nothing_that_is_learnt(journeys):
    tested = journeys.photo(["dog"], "north", taken=datetime(2015, 5, 10, 2, 1), position=(10, 10))
    journeys.rows[tested] = ["dog", "K-2"], "test"
    journeys.run(allow_worse=True)
    before = {key: score for key, score in scores(journeys.store).items() if key[0] != tested}
    (journeys.images / "elsewhere").mkdir()
    journeys.move(tested, f"elsewhere/{tested}")
    journeys.run(allow_worse=True)
    assert_same_scores(before, {key: score for key, score in scores(journeys.store).items() if key in before})


def test_a_taught_tag_learns_its_trip_and_is_silent_on_one_that_looks_the_same(journeys):
    accepted, rejected = sorted(journeys.of("a"))[::6], sorted(journeys.of("bcde"))[::12]
    answers = [(path, "K-9", "accept") for path in accepted] + [(path, "K-9", "reject") for path in rejected]
    journeys.stored.decide(answers)
    found = {hit["path"] for hit in journeys.stored.search(["K-9"])}
    assert found == journeys.of("a")
    assert "that you tagged K-9" in journeys.stored.explain(sorted(found)[1], "K-9")["causes"][0]


def test_a_new_word_is_matched_at_once(journeys):
    journeys.stored.decide([(min(journeys.of("c")), "Australien", "accept")])
    assert {hit["path"] for hit in journeys.stored.search(["Australien"])} == journeys.of("c")


def test_questions_come_from_several_events(journeys):
    asked = [journeys.journey_of[question["path"]] for question in journeys.stored.questions("K-1", 9)]
    assert max(map(asked.count, JOURNEYS)) <= 3


def test_the_photos_of_one_dog_do_not_give_its_tag_to_their_whole_afternoon(journeys):
    noon, others = datetime(2020, 6, 6, 12), set()
    for minute in range(60):
        things = ["Rex"] if minute % 4 == 0 else [THINGS[minute % 6]]
        path = journeys.photo(things, "home", taken=noon + timedelta(minutes=minute), position=(50, 8))
        if things == ["Rex"]:
            journeys.rows[path] = things, "train"
        else:
            others.add(path)
    journeys.run(facts=False)
    by_pixels = journeys.exported("Rex")
    journeys.run(facts=True)
    assert len(journeys.exported("Rex") & others) <= len(by_pixels & others) + 1


def coded(tmp_path, client):
    """Each image has one of three codes, which its pixels do not show. Every second image is tagged."""
    things = Things(tmp_path, client, 90)
    codes = {path: f"K-{number // 2 % 3}" for number, path in enumerate(things.rows)}
    for number, path in enumerate(codes):
        things.rows[path] = [*things.truth[path], codes[path]] * (number % 2), "train"
    return things, codes


@pytest.mark.parametrize("untagged_too", [True, False])
def test_a_folder_counts_only_if_the_untagged_images_lie_in_it_too(tmp_path, client, untagged_too):
    things, codes = coded(tmp_path, client)
    for path, code in codes.items():
        folder = f"box {code[-1]}" if things.rows[path][0] or untagged_too else "new"
        (things.images / folder).mkdir(exist_ok=True)
        things.move(path, f"{folder}/{path}")
    things.run()
    precisions = [row["map"] for row in things.stored.status()["tags"] if row["tag"].startswith("K-")]
    assert min(precisions) > 0.95 if untagged_too else max(precisions) < 0.7


def test_a_column_of_the_table_is_learnt_from_and_a_change_to_it_counts(tmp_path, client):
    things, codes = coded(tmp_path, client)

    def run(sites):
        with things.table.open("w", newline="") as file:
            rows = [(path, ";".join(tags), sites[path]) for path, (tags, _) in things.rows.items()]
            csv.writer(file).writerows([("path", "tags", "Site"), *rows])
        settings = tagprop.Settings(
            images=things.images,
            tags=things.table,
            store=things.store,
            descriptors="things",
            vocabulary=things.words,
        )
        return set(tagprop.run(settings, client).proposals(tags=["K-0"])["path"].to_pylist())

    sites = {path: f"trench {code[-1]}" for path, code in codes.items()}
    expected = {path for path, code in codes.items() if code == "K-0" and not things.rows[path][0]}
    only_of_tagged = {path: site * bool(things.rows[path][0]) for path, site in sites.items()}
    assert run(only_of_tagged) != expected
    assert all("column Site" not in row["follows"] for row in things.stored.status()["tags"])
    assert run(sites) == expected
    assert run(sites | {min(expected): "Trench 1"}) == expected - {min(expected)}


def test_a_position_that_only_the_tagged_images_have_takes_no_tag_from_the_others(tmp_path, client):
    things = Things(tmp_path, client, 120).tag(60)
    things.run(facts=False)
    by_pixels = things.stored.proposals(tags=["heron"])["path"].to_pylist()
    with things.table.open("w", newline="") as file:
        rows = [
            (path, ";".join(tags), *((50 + 5 * ("heron" in tags), 8) if tags else ()))
            for path, (tags, _) in things.rows.items()
        ]
        csv.writer(file).writerows([("path", "tags", "lat", "lon"), *rows])
    stored = tagprop.run(tagprop.Settings(store=things.store, facts=True), client)
    assert stored.proposals(tags=["heron"])["path"].to_pylist() == by_pixels != []


def test_a_caption_and_a_folder_match_a_word_but_a_trip_to_the_beach_is_not_all_beach(journeys):
    captioned = journeys.photo(["dog"], "town", caption="Zoe's Rollerblades, at last")
    in_folder = journeys.photo(["dog"], "town", "2020 Zoe/1.png")
    of_trip = journeys.photo(["dog"], "town", "beach trip/1.png")
    words = journeys.store.parent / "words.txt"
    words.write_text("\n".join([*THINGS, "Zoë", "rollerblades"]))
    journeys.run(vocabulary=words, allow_loss=True)
    assert journeys.exported("Zoë") == {captioned, in_folder} and journeys.exported("rollerblades") == {
        captioned
    }
    assert of_trip not in journeys.exported("beach")
