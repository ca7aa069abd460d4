"""Searching by position, place, camera, words and event, and tagging a whole event."""

import json
from datetime import datetime

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.metrics.pairwise import haversine_distances
from views.site_under_test import next_page, serving, sign_in

from helpers import ending, identity, in_process
from journeys import N_IMAGES, Journeys
from tagprop import InputError
from tagprop.query.answers import Answers
from tagprop.query.browsing import albums
from tagprop.query.search.criteria import Criteria

CAPTION = "Zoë <b>asleep</b> on the ferry"


@pytest.fixture(scope="module")
def begun(tmp_path_factory, client):
    journeys = Journeys(tmp_path_factory.mktemp("journeys"), client)
    journeys.captioned = journeys.photo(["dog"], "town", caption=CAPTION.encode())
    journeys.named = journeys.photo(["dog"], "town", "IMG_0042 Geburtstag.png", taken=datetime(2001, 2, 3))
    journeys.run()
    return journeys


def paths(hits):
    return {hit["path"] for hit in hits}


@pytest.mark.parametrize("kilometres", [0.3, 700, 30_000])
def test_near_finds_what_the_haversine_formula_does(begun, kilometres):
    centre = begun.positions[photo := min(begun.of("a"))]
    distances = (
        6371 * haversine_distances(np.radians([centre]), np.radians(list(begun.positions.values())))[0]
    )
    expected = {
        path for path, distance in zip(begun.positions, distances, strict=True) if distance <= kilometres
    }
    assert len(expected) > 1
    for near in (tuple(centre), f"{centre[0]:.6f}, {centre[1]:.6f}", photo, begun.images / photo):
        assert paths(begun.stored.search(near=near, within=kilometres)) == expected


@pytest.mark.parametrize(
    ("flags", "journeys"),
    [
        (["--place", "Vereinigtes Königreich"], "ad"),
        (["--place", "reading, england"], "d"),
        (["--place", "Sydney, Canada"], ""),
        (["--near", "-33.87,151.21", "--within", "5"], "c"),
        (["--camera", "nikon d 300s"], "ace"),
        (["--camera", "D300"], ""),
        (["--camera", "caf\udce9"], ""),
        (["--camera", "D300S", "--place", "Istanbul"], "e"),
        (["--event", "0040.png"], "b"),
    ],
)
def test_the_command_narrows_by_facts(begun, flags, journeys):
    assert paths(json.loads(in_process("search", *flags, "--store", begun.store, "--json"))) == begun.of(
        journeys
    )


def test_facts_narrow_a_search_by_tags(begun):
    assert paths(begun.stored.search(["dog"], place="Turkey")) == paths(
        begun.stored.search(["dog"])
    ) & begun.of("e")


def test_a_mistake_is_named(begun):
    for given, cause in (
        ({"place": "Nowhere at all"}, "no town, region or country"),
        ({"near": "151.2,-33.9"}, "latitude comes first"),
        ({"near": begun.captioned}, "does not say where"),
        ({"near": (1, 2), "within": 0}, "positive number"),
        ({"within": 5}, "give that too"),
        ({"event": begun.captioned}, "has no date"),
    ):
        with pytest.raises(InputError, match=cause):
            begun.stored.search(**given)


@pytest.mark.parametrize("top", [None, 3])
def test_a_photos_own_words_rank_it_first(begun, top):
    for text, path in ((CAPTION, begun.captioned), ("ZOE ferry", begun.captioned), ("img_0042", begun.named)):
        assert begun.stored.search_text(text, top)[0]["path"] == path
    assert begun.named not in paths(begun.stored.search_text("burts"))


def test_words_are_found_without_an_encoder(collection):
    collection.move("009.jpg", "Nan's 80th.jpg")
    collection.run()
    assert paths(collection.stored.search_text("80th")) == {"Nan's 80th.jpg"}
    assert "read no text" in str(
        ending("search", "--text", "81st", "--store", collection.store, status=2).exception
    )


def test_an_event_is_tagged_in_one_step(things):
    ending("accept", "Nan's 80th", min(things.of("d")), "--event", "--store", things.store, status=0)
    assert {hit["path"] for hit in things.stored.search(["Nan's 80th"]) if hit["tagged"]} == things.of("d")
    assert f"on {N_IMAGES} images" in things.stored.undo()


def test_what_the_owner_has_said_of_one_photo_outlasts_a_decision_on_its_event(things):
    first, second, *_ = sorted(things.of("d"))
    things.stored.decide([(second, "K-1", "reject")])
    ending("accept", "K-1", first, "--event", "--store", things.store, status=0)
    ending("reject", "K-1", min(things.of("a", untagged=True)), "--event", "--store", things.store, status=0)
    expected = (things.of("d") - {second}) | (things.of("a") - things.of("a", untagged=True))
    assert paths(things.stored.search(["K-1"])) == expected


@pytest.mark.parametrize(
    ("by", "expected"), [("time", "February 2001"), ("event", "3 Feb"), ("place", "Hamburg")]
)
def test_each_album_has_the_count_and_a_cover_of_its_search(begun, by, expected):
    answers = Answers(begun.snapshot)
    found = albums(answers, by)
    assert len(found) > 2 and albums(answers, by, expected.upper())
    for album in found:
        search = {"event": answers.images.id_of(album.cover)} if by == "event" else album.search
        ids = answers.find([], Criteria(**search), None).ids
        assert len(ids) == album.n_images and album.cover in answers.catalog.sha256s(ids)


def test_the_api_and_the_page(things, page):
    image = identity(things.images / min(things.of("b")))
    with serving(things) as site:
        for query in (
            {"near": image, "within": 3},
            {"place": "Hamburg"},
            {"camera": "x100t"},
            {"event": image},
        ):
            found = site.get("/api/search", params=query | {"limit": 200}).json()
            assert paths(found["results"]) == things.of("b")
        assert site.get("/api/search", params={"near": "Hamburg"}).status_code == 400

        sign_in(page, site)
        page.goto(f"{site.url}/images/{identity(things.images / things.captioned)}")
        expect(page.locator("#caption")).to_have_text(CAPTION)
        page.goto(site.url)
        page.get_by_text("Filters").click()
        page.get_by_label("Town, region or country").fill("Türkiye")
        with next_page(page):
            page.keyboard.press("Enter")
        expect(page.locator("#count")).to_contain_text(f"{N_IMAGES} images")
        page.locator("#results a.picture").first.click()
        with next_page(page):
            page.get_by_role("link", name="Its event").click()
        page.get_by_label("A tag for the whole event").fill("Bosphorus")
        with next_page(page):
            page.get_by_role("button", name="Tag the whole event").click()
    assert {hit["path"] for hit in things.stored.search(["Bosphorus"]) if hit["tagged"]} == things.of("e")
