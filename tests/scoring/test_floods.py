"""A few examples or answers neither put a tag everywhere nor take it away."""

import pytest

from helpers import Collection
from tagprop import InputError
from things import Things


def proposed(stored, tag):
    return {row["path"] for row in stored.proposals(tags=[tag]).to_pylist() if row["source"] == "proposed"}


def test_a_few_photos_of_one_dog_do_not_flood_under_the_papers_method(tmp_path, client):
    collection = Collection(tmp_path, client).populate(30)
    collection.rows = {name: (["Rex"] * (number < 8), "train") for number, name in enumerate(collection.rows)}
    collection.run(variant="sigma-ml")
    assert len(proposed(collection.stored, "Rex")) <= 1


def test_a_name_counts_only_where_its_examples_bear_it_out(tmp_path, client):
    things = Things(tmp_path, client, 240).tag(120)
    for name in [name for name in things.names("train")[:120] if "rose" not in things.truth[name]][:2]:
        things.rows[name] = ([*things.rows[name][0], "Aunt Rose"], "train")
    things.run()
    assert len(proposed(things.stored, "Aunt Rose")) <= 4 and len(proposed(things.stored, "rose")) > 10


def test_a_word_is_found_once_its_photos_arrive_and_stays_through_right_rejections(tmp_path, client):
    things, later = Things(tmp_path, client, 240), tmp_path / "later"
    dogs, rows = [name for name, tags in things.truth.items() if "dog" in tags], things.rows
    later.mkdir()
    for name in dogs:
        (things.images / name).rename(later / name)
    things.rows = {name: row for name, row in rows.items() if name not in dogs}
    things.run()
    for name in dogs:
        (later / name).rename(things.images / name)
    things.rows = rows
    things.run()
    stored = things.stored
    found = proposed(stored, "dog")
    assert len(found & set(dogs)) > 0.7 * len(dogs)
    stored.decide([(name, "dog", "reject") for name in rows if name not in {*dogs, *found}][:24])
    assert len(proposed(stored, "dog") & set(dogs)) > 0.65 * len(dogs)


def test_names_cannot_be_judged_on_test_images_alone(tmp_path, client):
    with pytest.raises(InputError, match="Every image is in the test split"):
        Things(tmp_path, client, 6, n_tested=6).run()
