"""Search by tags, words, likeness, folder and date, where it ends, and the list of duplicates."""

import json
import shutil
from datetime import date
from itertools import combinations

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.distance import cdist
from scipy.stats import gmean

from helpers import ending, in_process
from tagprop import InputError
from tagprop.errors import unknown
from things import SIDE, WORDS, Things

TAKEN = {
    "0020.png": "2019:06:03 10:00:00",
    "0021.png": "2019:12:31 23:59:59",
    "0022.png": "2020:01:01 00:00:01",  # Two seconds later, and of something else.
    "0023.png": "0000:00:00 00:00:00",
}


def save(pixels, path, taken=None):
    exif = Image.Exif()
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).save(path, exif=exif.tobytes())


@pytest.fixture(scope="module")
def things(tmp_path_factory, client):
    things, random = Things(tmp_path_factory.mktemp("finding"), client, 200).tag(20), np.random.default_rng(1)

    def pixels(name, noise=0):
        return np.asarray(Image.open(things.images / name)) + random.normal(scale=noise, size=(SIDE, SIDE))

    for name, taken in TAKEN.items():
        save(pixels(name), things.images / name, taken)
    for folder in ("trip", "trip/day 2", "trip-old"):
        (things.images / folder).mkdir()
    shutil.copy(things.images / "0100.png", things.images / "trip/same.png")
    save(pixels("0101.png", 3), things.images / "trip/day 2/resaved.png")
    for second in range(3):  # Too unlike for copies, but taken at once.
        save(
            pixels("0102.png", 26),
            things.images / f"trip-old/{9 - second}.png",
            f"2021:05:05 12:00:0{second}",
        )
    (things.images / "0102.png").unlink()
    del things.rows["0102.png"]
    things.run()
    return things


def paths(hits):
    return [hit["path"] for hit in hits]


def found_by(stored, *tags, **criteria):
    return {hit["path"]: hit["score"] for hit in stored.search(tags, **criteria)}


def exported(stored):
    """{tag: {path: probability}} for the untagged images."""
    by_tag = {}
    for row in stored.proposals(top="all").to_pylist():
        by_tag.setdefault(row["tag"], {})[row["path"]] = row["probability"]
    return by_tag


def test_a_search_for_one_tag_lists_the_images_on_which_it_is_probably_right(things):
    n_found = 0
    for tag, probabilities in exported(things.stored).items():
        found = found_by(things.stored, tag, untagged=True)
        assert found == pytest.approx({path: p for path, p in probabilities.items() if p >= 0.5}, abs=1e-4)
        assert list(found.values()) == sorted(found.values(), reverse=True)
        n_found += len(found)
    assert n_found > 50


@pytest.mark.parametrize("n_tags", [2, 3])
def test_a_search_for_several_tags_ends_by_their_probabilities(things, n_tags):
    by_tag, n_found = exported(things.stored), 0
    for tags in combinations(WORDS[:7], n_tags):
        of_images = {path: [by_tag[tag][path] for tag in tags] for path in by_tag[tags[0]]}
        expected = {path: np.prod(p) for path, p in of_images.items() if gmean(p) >= 0.5 and min(p) >= 0.25}
        assert found_by(things.stored, *tags, untagged=True) == pytest.approx(expected, abs=1e-4)
        n_found += len(expected)
    assert n_found > 0


def test_words_end_by_their_probability_and_count_as_one_more_tag(things):
    stored = things.stored
    of_words, of_tag = found_by(stored, text="a tram"), found_by(stored, "dog")
    assert min(of_words.values()) >= 0.5
    assert np.mean(["tram" in things.truth.get(path, ()) for path in of_words]) >= 0.7
    both = found_by(stored, "dog", text="a tram")
    expected = {path: of_words[path] * of_tag[path] for path in of_words.keys() & of_tag.keys()}
    assert {path: both[path] for path in expected} == pytest.approx(expected) and min(both.values()) >= 0.25
    assert stored.search_text("a tram").n_unlikely == len(set(stored.paths) - of_words.keys()) > 100


def test_any_is_the_union_of_single_searches_and_without_their_difference(things):
    stored = things.stored
    [best, *_], [other, *_] = (found_by(stored, tag, untagged=True) for tag in ("dog", "rose"))
    taught = [
        (path, "K-7", "accept" if "tram" in things.truth[path] else "reject") for path in stored.paths[20:90]
    ]
    stored.decide([(best, "dog", "reject"), (other, "dog", "accept"), (other, "rose", "reject"), *taught])
    try:
        single = {tag: found_by(stored, tag) for tag in ("dog", "rose", "K-7")}
        assert best not in single["dog"] and single["dog"][other] == 1 and min(single["K-7"].values()) < 1
        for first, second in combinations(single, 2):
            ones, others = single[first], single[second]
            either = {path: max(ones.get(path, 0), others.get(path, 0)) for path in ones | others}
            assert found_by(stored, first, second, any=True) == either
            assert found_by(stored, first, without=second).keys() == ones.keys() - others.keys()
        unwanted = single["dog"].keys() | single["K-7"].keys()
        for criteria in (
            {},
            {"text": "a castle", "top": 999},
            {"like": "0007.png"},
            {"tags": "rose", "top": 999},
        ):
            everything = paths(stored.search(**criteria))
            rest = paths(stored.search(**criteria, without=["dog", "K-7"]))
            assert rest == [path for path in everything if path not in unwanted]
    finally:
        stored.undo()


def test_the_command_says_where_the_matches_end_and_how_to_go_on(things, tmp_path):
    def search(*arguments):
        return ending("search", *arguments, "--store", things.store, status=0)

    expected = paths(things.stored.search(["dog", "rose"], any=True, without=["lake", "tram"]))
    result = search("dog", "rose", "--any", "--without", "lake", "--without", "tram")
    assert [line.split(maxsplit=2)[2] for line in result.stdout.splitlines()] == expected
    assert f"Matches: {len(expected)}. `--top {len(expected) + 20}`" in result.stderr
    Image.new("L", (SIDE, SIDE), 255).save(tmp_path / "blank.png")
    for nothing in (["dog", "--without", "dog"], WORDS[:8], ["--like", tmp_path / "blank.png"]):
        result = search(*nothing)
        assert not result.stdout and "Nothing matches. `--top 20`" in result.stderr
        assert json.loads(search(*nothing, "--json").stdout) == []
        result = search(*nothing, "--top", 20)
        assert len(result.stdout.splitlines()) == 20 and not result.stderr
    assert search("--since", 2030).stderr.endswith("Nothing matches.\n")


def test_any_words_find_tagged_and_untagged_images(things):
    found = paths(things.stored.search_text("a tram in the rain", 15))
    assert sum("tram" in things.truth.get(path, ()) for path in found) >= 13
    both = paths(things.stored.search(["dog"], 3, text="a tram"))
    assert sum({"tram", "dog"} <= set(things.truth.get(path, ())) for path in both) >= 2
    assert len(things.stored.search_text("a tram", 999)) == things.stored.status()["images"]
    printed = in_process(
        "search", "--text", "a tram in the rain", "--top", 15, "--json", "--store", things.store
    )
    assert paths(json.loads(printed)) == found


def test_similar_images_are_the_nearest_by_cosine(things, tmp_path):
    stored = things.stored
    vectors = stored.descriptor("things").compute(scheduler="sync")
    order = np.argsort(cdist(vectors[[stored.paths.index("0007.png")]], vectors, "cosine")[0])
    nearest = [stored.paths[row] for row in order[:6]]
    assert (
        paths(stored.similar("0007.png", 5))
        == paths(stored.similar(things.images / "0007.png", 5))
        == nearest[1:]
    )
    Image.open(things.images / "0007.png").save(tmp_path / "other.bmp")
    assert paths(stored.similar(tmp_path / "other.bmp", 6)) == nearest
    assert paths(stored.search(like="0101.png", folder="trip", top=1)) == ["trip/day 2/resaved.png"]


@pytest.mark.parametrize(
    ("criteria", "expected"),
    [
        ({"folder": "trip"}, ["trip/same.png", "trip/day 2/resaved.png"]),
        ({"folder": "./trip/day 2/"}, ["trip/day 2/resaved.png"]),
        ({"until": "2019"}, ["0020.png", "0021.png"]),
        ({"since": "2019-07", "until": "2020-01-01"}, ["0021.png", "0022.png"]),
        ({"since": date(2019, 6, 3), "until": date(2019, 6, 3)}, ["0020.png"]),
        ({"since": "2020", "folder": "trip"}, []),
        ({"top": 2}, ["0000.png", "0001.png"]),
        ({"top": 2, "untagged": True}, ["0020.png", "0021.png"]),
    ],
)
def test_folders_dates_and_browsing(things, criteria, expected):
    assert paths(things.stored.search(**criteria)) == expected


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ({"folder": "tri"}, "no image in the folder tri"),
        ({"since": "03/06/2019"}, "Write it as 2019"),
        ({"until": "2019-02-30"}, "not a date"),
        ({"without": "dgo"}, "Unknown tag 'dgo'"),
        ({"top": 0}, "at least 1"),
        ({"like": "nowhere.png"}, "neither a file nor"),
        ({"text": "a" * 1001}, "past the limit"),
    ],
)
def test_a_faulty_search_names_its_cause(things, criteria, message):
    with pytest.raises(InputError, match=message):
        things.stored.search(**criteria)


def test_duplicates_and_bursts(things):
    groups = json.loads(in_process("duplicates", "--json", "--store", things.store))
    assert [(group["kind"], group["paths"]) for group in groups] == [
        ("burst", ["trip-old/9.png", "trip-old/8.png", "trip-old/7.png"]),
        ("identical", ["0100.png", "trip/same.png"]),
        ("alike", ["0101.png", "trip/day 2/resaved.png"]),
    ]


def test_the_papers_descriptors_read_no_text_and_see_no_duplicate_among_other_scenes(finished):
    with pytest.raises(InputError, match="--descriptors deep"):
        finished.stored.search_text("a boat")
    assert finished.stored.duplicates() == []


def test_only_a_name_that_is_alike_is_suggested():
    assert str(unknown("tag", "zzz", ["water"])) == "Unknown tag 'zzz'."
    assert str(unknown("tag", "Watr", ["water"])).endswith("Did you mean 'water'?")
