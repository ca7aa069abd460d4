"""Boxes, films and faces on the page, in a real browser."""

import json

import pytest
from playwright.sync_api import expect
from site_under_test import check_with_axe, serving, sign_in, until_saved
from small_face_model import write_face_models

from benchmarks.faces import write_scenes
from benchmarks.footage import shots, write_film
from helpers import Collection, contents, exiftool, identity, in_process
from small_siglip import write_siglip
from tagprop.synthetic import draw_scene

pytestmark = pytest.mark.slow

HERS = [f"her{number}.jpg" for number in range(4)]


@pytest.fixture(scope="module")
def album(tmp_path_factory, client, shared):
    """Drawings, a film, thirty strangers, and one portrait in four scenes."""
    album = Collection(tmp_path_factory.mktemp("boxes"), client).populate(30)
    stills = [(draw_scene(seed)[0], 3) for seed in (100, 0, 101)]
    write_film(album.images / "film.mp4", shots(stills, draw_scene(0)[0].size))
    scenes = {name: ["0000.jpg"] for name in HERS}
    scenes |= {f"others{n}.jpg": [f"{31 + 41 * n + 13 * k:04}.jpg" for k in range(3)] for n in range(10)}
    album.boxes = write_scenes(album.images, scenes)
    models = write_face_models(album.folder / "models", shared)
    album.run(descriptors=f"fast:{write_siglip(album.folder / 'small')}", faces=models)
    return album


@pytest.fixture(scope="module")
def server(album):
    with serving(album) as site:
        yield site


@pytest.fixture
def site(server, page):
    sign_in(page, server)
    return server


def shown_box(page):
    """The outline, as fractions of the picture."""
    box, picture = (page.locator(selector).bounding_box() for selector in (".box", "img.large"))
    x, y = box["x"] - picture["x"], box["y"] - picture["y"]
    sides = x, y, x + box["width"], y + box["height"]
    return [side / picture[axis] for side, axis in zip(sides, ("width", "height") * 2, strict=True)]


def test_the_page_outlines_what_is_explained_and_records_a_drawn_box(album, site, page):
    image, tag = identity(album.images / "009.jpg"), album.stored.vocabulary[0]
    page.goto(f"{site.url}/images/{image}?tag={tag}")
    assert shown_box(page) == pytest.approx(album.stored.explain("009.jpg", tag)["box"], abs=0.01)

    page.get_by_text("Draw a box").click()
    picture = page.locator("img.large").bounding_box()
    for (x, y), then in (((0.7, 0.9), page.mouse.down), ((0.2, 0.5), page.mouse.up)):
        page.mouse.move(picture["x"] + x * picture["width"], picture["y"] + y * picture["height"])
        then()
    page.keyboard.type("corner\n")
    until_saved(page)
    found = site.get("/api/explain", params={"image": image, "tag": "corner"}).json()
    assert found["box"] == pytest.approx([0.2, 0.5, 0.7, 0.9], abs=0.01)


def test_a_found_film_opens_at_its_time(album, site, page):
    timed = {tag: album.stored.explain("film.mp4", tag)["time"] for tag in album.stored.vocabulary[:8]}
    tag = max(timed, key=timed.get)
    assert timed[tag] > 2
    is_unlikely = album.stored.explain("film.mp4", tag)["probability"] < 0.5
    page.goto(f"{site.url}/?tag={tag}&unlikely={is_unlikely}&limit=100")
    page.locator("figure", has_text="film.mp4").locator("a").first.click()
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    assert page.locator("video").evaluate("video => video.currentTime") == pytest.approx(timed[tag], abs=0.1)
    assert site.get(f"/api/images/{identity(album.images / '009.jpg')}/film").status_code == 404


def test_a_named_group_of_faces_reaches_the_sidecars_and_leaves_them_again(album, site, page):
    page.goto(f"{site.url}/faces")
    group = page.locator(".face-group", has=page.get_by_title(HERS[0]))
    expect(group.locator("img")).to_have_count(4)
    check_with_axe(page)
    group.get_by_title(HERS[3]).locator("input").uncheck()
    group.get_by_label("Their name").fill("Ann")
    group.get_by_text("Name these").click()
    expect(page.locator("#notice")).to_contain_text("now Ann: 3")
    assert {hit["path"] for hit in album.stored.search(["Ann"])} == set(HERS)

    page.goto(f"{site.url}/browse?by=person")
    expect(page.locator(".album")).to_have_text("Ann 4")
    page.goto(f"{site.url}/images/{identity(album.images / HERS[3])}")
    expect(page.locator(".face")).to_have_text("Ann?")

    before = contents(album.images)
    in_process("export", "--store", album.store, "--format", "xmp")
    for name in HERS:
        [found] = json.loads(exiftool("-json", "-struct", "-RegionInfo", album.images / f"{name}.xmp"))
        assert ("RegionInfo" in found) == (name != HERS[3]), "Only a confirmed face becomes a region."
        for region in found.get("RegionInfo", {}).get("RegionList", ()):
            [[x0, y0, x1, y1]], area = album.boxes[name], region["Area"]
            assert region["Name"] == "Ann" and x0 < area["X"] < x1 and y0 < area["Y"] < y1
    in_process("export", "--store", album.store, "--format", "xmp", "--undo")
    assert contents(album.images) == before
