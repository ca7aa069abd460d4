"""The floors of docs/explanation/accuracy.md for one seed, on real collections and their recorded vectors."""

from importlib.util import find_spec

import pytest

import tagprop
from benchmarks.few_tags import ALL_TAGS, FEW_IMAGES, NO_TAGS, ONE_TAG, Archive, names_map
from benchmarks.yes_or_no import default_export

pytestmark = pytest.mark.slow

# With all tags: the mAP of release 0.1.0, and the F1 that must hold.
RELEASED_MAP, MIN_F1 = {"flickr": 0.871, "corel5k": 0.680}, {"corel5k": 0.56}
# The F1 of Flickr's default export. Corel's truth is too incomplete to measure names alone by.
MIN_EXPORTED_F1 = {NO_TAGS: 0.48, FEW_IMAGES: 0.62, ONE_TAG: 0.62, ALL_TAGS: 0.72}
# The mAP of a tuned logistic regression on the same rows, as benchmarks/few_tags.py measures it.
REGRESSION_MAP = {
    "flickr": {FEW_IMAGES: 0.7203, ONE_TAG: 0.7801, ALL_TAGS: 0.8666},
    "corel5k": {FEW_IMAGES: 0.2460, ONE_TAG: 0.5483, ALL_TAGS: 0.6662},
}


@pytest.fixture(scope="module", params=["flickr", "corel5k"])
def archive(request, shared, client, tmp_path_factory):
    if not find_spec("torch"):
        pytest.skip("the `deep` extra is not installed")
    return Archive.recorded(tmp_path_factory.mktemp("few-tags"), request.param, client)


@pytest.fixture(scope="module")
def by_names(archive, client):
    return names_map(archive.run(NO_TAGS, 0, client))


def map_of(store):
    return tagprop.StoredCollection(store).measures()["map"]


def assert_default_export_holds(archive, store, row):
    found = default_export(archive, store)
    if archive.folder.name == "flickr":
        assert found["precision"] >= 0.7 and found["f1"] >= MIN_EXPORTED_F1[row]
    if row != NO_TAGS:
        assert found["sure_right"] >= 0.75


def test_a_list_of_words_does_as_well_as_the_names_alone(archive, by_names):
    assert map_of(archive.folder / "start") >= by_names - 0.005 > 0.45
    assert_default_export_holds(archive, archive.folder / "start", NO_TAGS)


@pytest.mark.parametrize("row", [FEW_IMAGES, ONE_TAG, ALL_TAGS])
def test_each_row_holds_its_floors(archive, by_names, row, client):
    name, store = archive.folder.name, archive.run(row, 0, client)
    by_regression = REGRESSION_MAP[name][row]
    assert map_of(store) >= max(by_names, by_regression) - 0.005
    if row == ONE_TAG:
        archive.answer_checks(store)
        likely = archive.likely_tags(store)
        assert likely["tags"] > len(archive.test) / 2 and likely["right"] >= 0.75
    assert_default_export_holds(archive, store, row)
    if row == ALL_TAGS:
        assert map_of(store) >= RELEASED_MAP[name] - 0.005
        assert tagprop.StoredCollection(store).measures()["f1"] >= MIN_F1.get(name, 0)
    if name == "flickr":  # Corel's codes would take minutes to read.
        assert map_of(archive.with_codes(client).run(row, 0, client)) >= by_regression - 0.01
