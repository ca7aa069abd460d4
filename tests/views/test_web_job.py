"""The whole job on the page, in a real browser: starting, looking, editing tags, running and exporting."""

import csv
import shutil
from pathlib import Path

import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect
from site_under_test import check_with_axe, images, next_page, press, serving, sign_in, states, until_saved

from helpers import Collection, contents, identity, wait_until
from servers import NO_TEMPORARY_SERVER, answers, free_ports, running

pytestmark = pytest.mark.slow

TOKEN = "a-token-for-the-tests"
NGINX = """
daemon off; master_process off; user root; pid {folder}/nginx.pid; events {{}}
http {{
    access_log off;
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass {target}; proxy_set_header Host $http_host; }}
    }}
}}
"""


@pytest.fixture(scope="module")
def album(tmp_path_factory, client):
    """Some photos have a slip in their tags. One is turned, and three have copies."""
    album = Collection(tmp_path_factory.mktemp("album"), client).populate(80)
    for seed in range(100, 330):
        album.add(seed, f"later/{seed}.jpg", tagged=False)
    nights = [name for name in album.names("train") if "night" in album.rows[name][0]]
    album.lacking, album.wrong = nights[0], next(name for name in album.names("train") if name not in nights)
    album.rows[album.lacking][0].remove("night")
    album.rows[album.wrong][0].append("night")
    (copies := album.images / "2021/gps").mkdir(parents=True)
    shutil.copy(album.images / "009.jpg", copies / "copy.jpg")
    (album.images / "0-link.jpg").symlink_to(album.images / "039.jpg")
    Image.open(album.images / "019.jpg").reduce(2).save(copies / "small.jpg", quality=95)
    turned = Image.open(album.images / "029.jpg")
    turned.getexif()[ExifTags.Base.Orientation] = 6
    turned.save(copies / "turned.jpg", exif=turned.getexif())
    album.run()
    return album


@pytest.fixture(scope="module")
def server(album):
    with serving(album, {"TAGPROP_UI_TOKEN": TOKEN, "TAGPROP_UI_NAMES": "photos.localhost"}) as site:
        yield site


@pytest.fixture
def site(server, page):
    sign_in(page, server)
    page.on("dialog", lambda dialog: dialog.accept())
    yield server
    for step in server.get("/api/steps", params={"limit": 200}).json():
        server.post(f"/api/steps/{step['step']}/undo").raise_for_status()


def test_from_a_folder_to_sidecars_without_the_terminal(collection, page):
    collection.save_table()
    (config := collection.folder / "quick.toml").write_text(
        'tags = "tags.csv"\ndescriptors = "rgb"\nworkers = 1'
    )
    before, start = contents(collection.images), [collection.images, "--config", config]
    page.on("dialog", lambda dialog: dialog.accept())
    with serving(collection, NO_TEMPORARY_SERVER, arguments=start) as site:
        page.goto(site.link)
        expect(page.locator("h1")).to_have_text("TagProp is looking at your photos")
        check_with_axe(page)
        assert (
            site.get("/api/tags").status_code == 503
            and site.post("/api/work/run", json={}).status_code == 400
        )
        expect(page.locator("#next-step")).to_be_visible(timeout=240_000)
        wait_until(lambda: not site.get("/api/work").json()["is_running"])

        page.goto(f"{site.url}/words")
        words = page.get_by_label("The words").input_value()
        page.get_by_label("The words").fill(words.replace("boat\n", "") + "K-1 = a red kite")
        page.get_by_text("Save, and run").click()
        wait_until(lambda: "K-1" in collection.stored.vocabulary and collection.stored.version == 2, 120)
        assert "boat" not in collection.snapshot.catalog.vocabulary
        wait_until(lambda: not site.get("/api/work").json()["is_running"])

        page.goto(f"{site.url}/export")
        page.get_by_label("Your photo tool").select_option("darktable")
        with page.expect_download() as download:
            page.get_by_text("A spreadsheet").click()
        rows = [(row["path"], row["tag"]) for row in csv.DictReader(download.value.path().open())]
        assert rows == [(row["path"], row["tag"]) for row in collection.stored.proposals().to_pylist()] != []
        for button, said, is_written in (
            ("Preview", f"create {rows[0][0]}.xmp", False),
            ("Write the sidecars", "The sidecars are written", True),
            ("Take them out again", "They are taken out", False),
        ):
            page.get_by_role("button", name=button).click()
            expect(page.locator("#written")).to_contain_text(said)
            expect(page.get_by_label("Your photo tool")).to_have_value("darktable")
            assert (contents(collection.images) != before) == is_written

        for path in sorted(collection.images.iterdir())[:20]:
            path.unlink()
        page.goto(f"{site.url}/run")
        page.get_by_text("Run now").click()
        page.get_by_label("meant to be gone").check()
        page.get_by_text("Run now").click()
        expect(page.get_by_text("The run has finished")).to_be_visible()
        assert len(collection.stored.paths) == 40


@pytest.mark.parametrize("address", ["/review?tag=boat&unlikely=true", "/teach?tag=boat"])
def test_a_card_opens_in_place_and_back_loses_nothing(site, page, address):
    page.goto(site.url + address)
    shown, titles = images(page), page.locator("#queue .path").all_text_contents()
    press(page, "r", "Enter")
    expect(page.locator("#viewer h1")).to_have_text(titles[1])
    press(page, "ArrowRight", "a")
    expect(page.locator("#viewer h1")).to_have_text(titles[3])
    page.get_by_label("Any tag, or a new one").fill("boat")
    press(page, "Enter")
    until_saved(page)
    page.go_back()
    expect(page.locator("#viewer")).to_be_hidden()
    assert images(page) == shown and states(page)[:5] == ["reject", "clear", "accept", "accept", "clear"]
    press(page, *"uuu")
    until_saved(page)
    assert set(states(page)) == {"clear"} and site.get("/api/steps").json() == []


def test_the_viewer_zooms_swipes_and_keeps_the_selection(site, page):
    page.goto(f"{site.url}/?folder=later")
    page.locator("#results input").nth(4).check()
    page.locator("#results a").first.click()
    picture = page.locator("#viewer .large")
    width = picture.bounding_box()["width"]
    press(page, "+")
    assert picture.bounding_box()["width"] == pytest.approx(2 * width)
    press(page, "-", "f")
    expect(page.locator("#viewed:fullscreen")).to_be_visible()
    press(page, "f")
    expect(page.locator(":fullscreen")).to_have_count(0)
    for x, then in ((600, page.mouse.down), (300, page.mouse.up)):
        page.mouse.move(x, 300)
        then()
    expect(page.locator("#viewer h1")).to_have_text("later/101.jpg")
    with next_page(page):
        page.get_by_text("Similar images", exact=True).click()
    page.go_back()
    expect(page.locator("#results input").nth(4)).to_be_checked()
    expect(page.locator("#viewer")).to_be_hidden()


def test_undo_takes_back_a_skip_and_then_a_whole_round(site, page):
    page.goto(f"{site.url}/teach?tag=boat")
    shown = images(page)
    press(page, *"rsu")
    assert states(page)[:2] == ["reject", "clear"]
    press(page, *"aa")
    with next_page(page):
        press(page, "n")
    assert len(site.get("/api/steps").json()) == 4
    with next_page(page):
        press(page, "u")
    assert images(page) == shown and site.get("/api/steps").json() == []


def test_the_grid_keeps_shapes_and_holds_only_what_is_near(site, page):
    page.goto(f"{site.url}/?folder=+GPS+")
    assert page.locator("#results .path").all_text_contents() == [
        f"2021/gps/{name}.jpg" for name in ("copy", "small", "turned")
    ]
    boxes = [picture.bounding_box() for picture in page.locator("#results img").all()]
    assert [box["width"] / box["height"] for box in boxes] == pytest.approx([1.5, 1.5, 2 / 3], abs=0.02)
    page.goto(f"{site.url}/?folder=later")
    wait_until(lambda: press(page, "End") or page.get_by_title("later/329.jpg").count())
    expect(page.get_by_title("later/100.jpg")).to_have_count(0)


def test_a_selection_gets_and_loses_tags_and_the_page_follows(site, page):
    def decide(typed, button):
        page.get_by_text("Select all").click()
        page.get_by_label("A tag for the selection").fill(typed)
        page.locator("#selection").get_by_role("button", name=button).click()

    page.goto(f"{site.url}/?folder=2021")
    expect(page.locator("#count")).to_contain_text("3 images, 0 of them tagged")
    decide("BOAT, garden", "Tag 3")
    expect(page.locator("#count")).to_contain_text("3 of them tagged")
    expect(page.locator("#results .own")).to_have_text(["boat", "garden"] * 3)
    decide("garden", "Take it off")
    expect(page.locator("#results .own")).to_have_text(["boat"] * 3)
    decide(" ", "Tag 3")
    expect(page.locator("#notice")).to_contain_text("First type a tag")


def test_a_merge_asks_first_and_is_found_under_many_later_steps(album, site, page):
    asked = []
    page.on("dialog", lambda dialog: asked.append(dialog.message))
    page.goto(f"{site.url}/tags?containing=boat")
    page.get_by_text("Rename, merge or delete").click()
    page.get_by_label("Its new name").fill("Sea")
    with next_page(page):
        page.get_by_role("button", name="Merge").click()
    assert asked[0].startswith("Merge boat into sea?")
    for seed in range(100, 155):
        choice = {"image": identity(album.images / f"later/{seed}.jpg"), "action": "reject", "tag": "snow"}
        site.post("/api/decisions", json=[choice]).raise_for_status()
    page.goto(f"{site.url}/decisions")
    expect(page.locator(".step img")).to_have_count(50)
    with next_page(page):
        press(page, "n")
    expect(page.locator(".step").last).to_contain_text("Merged boat into sea")
    page.goto(f"{site.url}/decisions?containing=merged")
    with next_page(page):
        page.get_by_role("button", name="Undo").click()

    page.goto(f"{site.url}/tags?containing=boat")
    page.get_by_text("Rename, merge or delete").click()
    with next_page(page):
        page.get_by_role("button", name="Delete").click()
    assert "boat" not in site.get("/api/tags").json()
    page.get_by_text("Deleted tags").click()
    with next_page(page):
        page.get_by_text("Bring back").click()
    expect(page.locator(".tag-state h2 bdi")).to_have_text("boat")


def test_checks_show_their_progress_and_a_draw_can_be_ended(site, page):
    page.goto(f"{site.url}/checks")
    with next_page(page):
        page.get_by_text("Draw 48 checks").click()
    press(page, *"aar")
    expect(page.locator("#so-far")).to_contain_text("so far: 3")
    expect(page.locator("#checked")).to_be_in_viewport()
    expect(page.locator("#answered")).to_have_js_property("position", 3 / 48)
    with next_page(page):
        page.get_by_text("End this draw").click()
    found = site.get("/api/checks").json()
    assert (found["answered"], found["waiting"]) == (3, 0)


def test_the_audits_queues_have_the_slips(album, site, page):
    for queue, name, key, state in (
        ("missing", album.lacking, "a", "accepted"),
        ("wrong", album.wrong, "r", "rejected"),
    ):
        page.goto(f"{site.url}/review?tag=night&queue={queue}")
        expect(page.locator("#queue .path").first).to_have_text(name)
        press(page, key)
        until_saved(page)
        assert site.get(f"/api/images/{identity(album.images / name)}").json()[state] == ["night"]


def test_duplicates_say_which_copy_is_best(album, site, page):
    page.goto(f"{site.url}/duplicates")
    with_link = page.locator(".group", has_text="0-link.jpg").filter(has_text="Identical")
    expect(with_link.locator(".best")).to_contain_text("039.jpg")
    group = page.locator(".group", has_text="Nearly the same").filter(has_text="2021/gps/small.jpg")
    expect(group).to_contain_text("96 × 64 pixels")
    for text in ("019.jpg", "192 × 128 pixels", "It has the most pixels"):
        expect(group.locator(".best")).to_contain_text(text)


def test_many_detailed_photos_can_be_dropped_again_and_again(site, page, tmp_path):
    for number in range(20):
        Image.effect_noise((480, 480), 100 + number).save(tmp_path / f"{number}.png")
    page.goto(site.url)
    for _ in range(3):
        page.locator("#upload").set_input_files(sorted(tmp_path.iterdir()))
        expect(page.locator(".dropped:visible")).to_have_count(20)
        press(page, "Escape")
    expect(page.locator("#troubles p")).to_have_count(0)


@pytest.mark.parametrize(("scheme", "width"), [("light", 320), ("dark", 1280)])
def test_every_page_passes_axe_fits_and_prints_no_command(album, site, page, scheme, width):
    def check(name):
        page.wait_for_load_state("networkidle")
        check_with_axe(page, name)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, name
        assert "`" not in (text := page.inner_text("body")) and "tagprop " not in text, name

    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 700})
    site.post("/api/checks", params={"count": 6})
    site.post(
        "/api/decisions", json=[{"image": (image := identity(album.images / "009.jpg")), "action": "done"}]
    )
    paths = [
        "browse?by=folder",
        "duplicates",
        "checks",
        "teach",
        "teach?tag=boat",
        "review?tag=boat",
        "tags",
        "words",
    ]
    for path in (
        *paths,
        "run",
        "export",
        "decisions",
        "overview",
        f"images/{image}",
        "absent",
        "?tag=boat",
        "",
    ):
        page.goto(f"{site.url}/{path}")
        check(path)
    page.locator("#results a").nth(1).click()
    page.locator("#viewer h1").wait_for()
    check("the viewer")
    site.post("/api/checks/end")


def test_signing_in_and_deciding_behind_a_proxy(site, page, tmp_path):
    if not (nginx := shutil.which("nginx", path=Path(__file__).parents[2] / ".tools/bin")):
        pytest.skip("`make tools` installs nginx")
    [port] = free_ports(1)
    (tmp_path / "nginx.conf").write_text(NGINX.format(folder=tmp_path, port=port, target=site.url))
    with running([nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf"], tmp_path / "nginx.log"):
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/sign-in"))
        page.goto(f"http://photos.localhost:{port}/sign-in?then=/review?tag=boat")
        page.get_by_label("Token").fill(TOKEN)
        with next_page(page):
            press(page, "Enter")
        press(page, "a")
        until_saved(page)
        assert page.url.startswith("http://photos.localhost") and len(site.get("/api/steps").json()) == 1
