"""Teaching, selecting and renaming on the page, and its decisions under two tabs and a bad server."""

import io
import os
import shutil
import signal
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect
from site_under_test import check_with_axe, images, next_page, press, serving, sign_in, states, until_saved

from helpers import Collection, identity
from things import Things

pytestmark = pytest.mark.slow

REVIEW = "/review?tag=boat&unlikely=true"


@pytest.fixture(scope="module")
def scenes(tmp_path_factory, client):
    collection = Collection(tmp_path_factory.mktemp("scenes"), client).populate(50)
    for seed in range(100, 260):
        collection.add(seed, f"later/{seed}.jpg", tagged=False)
    collection.rows["000.jpg"][0].append("Old Tom")
    shutil.copy(collection.images / "001.jpg", collection.images / "copy.jpg")
    collection.run(min_count=2)
    return collection


@pytest.fixture(scope="module")
def server(scenes):
    with serving(scenes) as site:
        yield site


@pytest.fixture
def site(server, page):
    sign_in(page, server)
    yield server
    server.process.send_signal(signal.SIGCONT)
    for step in server.get("/api/steps", params={"limit": 200}).json():
        server.post(f"/api/steps/{step['step']}/undo").raise_for_status()


def on_server(site, shown, tag="boat"):
    details = [site.get(f"/api/images/{image}").json() for image in shown]
    return [
        "accept" if tag in found["accepted"] else "reject" if tag in found["rejected"] else "clear"
        for found in details
    ]


def test_one_tab_does_not_overwrite_another_and_undo_restores_what_was_there(site, page):
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto(site.url + REVIEW)
    shown = images(page)
    page.bring_to_front()
    press(page, *"rrrrr")
    until_saved(page)
    other.bring_to_front()
    press(other, "Shift+A")
    expect(other.locator("#troubles")).to_contain_text("decided elsewhere: 5")
    until_saved(other)
    assert states(other) == on_server(site, shown) == ["reject"] * 5 + ["accept"] * 19
    press(other, "u")
    until_saved(other)
    assert states(other) == on_server(site, shown) == ["reject"] * 5 + ["clear"] * 19


def test_the_next_page_skips_nothing_and_cannot_undo_unseen(site, page):
    page.goto(site.url + REVIEW)
    shown = images(page)
    site.post(
        "/api/decisions", json=[{"image": image, "action": "accept", "tag": "boat"} for image in shown[10:13]]
    )
    page.locator("#queue figure").first.get_by_text("Accept").dblclick()
    until_saved(page)
    queued = site.get("/api/queue", params={"tag": "boat", "limit": 200}).json()["results"]
    with next_page(page):
        press(page, "n")
    assert images(page) == [entry["image"] for entry in queued if entry["image"] not in shown][:24] != []
    press(page, "u")
    expect(page.locator("#notice")).to_contain_text("nothing to undo on this page")
    assert len(site.get("/api/steps").json()) == 2 and on_server(site, shown[:1]) == ["accept"]


def test_a_hung_server_loses_nothing_and_keys_act_on_what_is_shown(site, page):
    page.goto(site.url + REVIEW)
    shown = images(page)
    site.process.send_signal(signal.SIGSTOP)
    press(page, *"aaaaaaur")
    expect(page.locator("#troubles")).to_contain_text("not saved yet: 8")
    site.process.send_signal(signal.SIGCONT)
    until_saved(page)
    assert states(page)[:7] == on_server(site, shown[:7]) == ["accept"] * 5 + ["reject", "clear"]
    expect(page.locator("#troubles p")).to_have_count(0)


def test_a_missing_log_is_not_started_again_and_a_closed_tab_loses_nothing(scenes, site, page):
    page.goto(site.url + REVIEW)
    shown, log, tab = images(page), scenes.folder / "store-decisions", page.context.new_page()
    press(page, "a")
    until_saved(page)
    tab.goto(site.url + REVIEW)
    log.rename(scenes.folder / "away")
    try:
        press(tab, *"rr")
        expect(tab.locator("#troubles")).to_contain_text("no longer there")
        assert not log.exists() and "Saved" not in tab.inner_text("#notice")
        tab.close()
    finally:
        (scenes.folder / "away").rename(log)
    page.goto(site.url)
    expect(page.locator("#notice")).to_contain_text("saved now: 2")
    assert on_server(site, shown[:4]) == ["accept", "reject", "reject", "clear"]


def test_a_key_does_not_decide_a_photo_that_is_off_screen(site, page):
    page.set_viewport_size({"width": 360, "height": 600})
    page.goto(site.url + REVIEW)
    page.evaluate("scrollTo(0, 2000)")
    press(page, "a")
    expect(page.locator("#notice")).to_contain_text("Press again")
    assert set(states(page)) == {"clear"}
    press(page, "a", "Escape")
    assert states(page)[0] == "accept"
    until_saved(page)


def test_a_photo_that_was_replaced_blocks_neither_the_page_nor_its_undo(collection, page):
    collection.run()
    with serving(collection) as site:
        sign_in(page, site)
        page.goto(f"{site.url}/review?tag=night&queue=wrong")
        shown, names = images(page), page.locator("#queue .path").all_text_contents()
        press(page, "a")
        until_saved(page)
        for seed, name in enumerate(names[:2], 1000):
            collection.add(seed, name, tagged=False)
        collection.run(allow_worse=True)
        press(page, "Shift+A")
        expect(page.locator("#troubles")).to_contain_text("no longer in the collection: 1")
        assert set(on_server(site, shown[2:], "night")) == {"accept"}
        other = page.context.new_page()
        other.goto(f"{site.url}/decisions")
        expect(other.locator("#unmatched")).to_contain_text(names[0])
        page.bring_to_front()
        press(page, "u", "u")
        until_saved(page)
        assert (
            set(on_server(site, shown[2:], "night")) == {"clear"} and site.get("/api/unmatched").json() == []
        )


def test_a_range_is_tagged_by_keyboard_and_the_tag_is_renamed_and_undone(site, page):
    page.goto(f"{site.url}/?folder=later")
    expect(page.locator("#count")).to_contain_text("160 images")
    shown = images(page, "#results")
    page.locator("#results a").nth(1).focus()
    press(page, "Space", *["ArrowRight"] * 3, "Shift+Space")
    page.get_by_label("A tag for the selection").fill("<b>Grandma")
    press(page, "Enter")
    expect(page.locator("#notice")).to_contain_text("<b>Grandma: 4")
    assert on_server(site, shown[:6], "<b>Grandma") == ["clear", *["accept"] * 4, "clear"]
    page.goto(f"{site.url}/tags?containing=<b>grandma")
    page.get_by_text("Rename, merge or delete").click()
    page.get_by_label("Its new name").fill("Nan")
    with next_page(page):
        press(page, "Enter")
    assert on_server(site, shown[1:2], "Nan") == ["accept"]
    page.goto(f"{site.url}/decisions")
    for summary in ("Renamed <b>Grandma to Nan", "Accepted <b>Grandma on 4 images"):
        expect(page.locator(".step").first).to_contain_text(summary)
        with next_page(page):
            page.locator(".step button").first.click()
    assert "Grandma" not in site.get("/api/tags", params={"limit": 200}).text


def test_results_show_one_number_in_order_with_a_count_and_an_end(scenes, site, page):
    page.goto(f"{site.url}/?tag=boat,+sea&limit=200")
    assert page.locator(".wanted bdi").all_text_contents() == ["boat", "sea"]
    numbers = [int(text.strip("<>% \xa0")) for text in page.locator("#results .chance").all_text_contents()]
    assert numbers == sorted(numbers, reverse=True) and numbers[-1] >= 2
    expect(page.locator("#count")).to_contain_text(f"{len(numbers)} likely")
    n_shown = len(images(page, "#results"))
    with next_page(page):
        page.locator("#unlikely").click()
    assert n_shown + len(images(page, "#results")) == len(scenes.stored.paths)
    page.goto(f"{site.url}/?tag=boat&tag=sea&untagged=true")
    with next_page(page):
        page.locator("a.wanted").first.click()
    with next_page(page):
        page.get_by_label("Only untagged images").uncheck()
    page.go_back()
    expect(page.get_by_label("Only untagged images")).to_be_checked()


def test_after_back_the_keyboard_goes_on_from_the_result_that_was_opened(site, page):
    page.goto(f"{site.url}/?folder=later")
    result = page.locator("#results figure").nth(20).locator("a").first
    result.focus()
    press(page, "Enter")
    expect(page.locator("#viewer h1")).to_be_visible()
    page.go_back()
    expect(result).to_be_focused()
    expect(result).to_be_in_viewport()


def test_any_tag_is_explained_and_added_on_an_images_page(scenes, site, page):
    elsewhere = {"image": identity(scenes.images / "009.jpg"), "action": "accept", "tag": "Old Tom"}
    site.post("/api/decisions", json=[elsewhere]).raise_for_status()
    page.goto(f"{site.url}/images/{identity(scenes.images / '000.jpg')}")
    expect(page.locator("#own .rare")).to_contain_text("Old Tom")
    assert min(page.locator("#own button").first.bounding_box()[side] for side in ("width", "height")) >= 24
    absent = next(tag for tag in scenes.stored.vocabulary if not page.locator(f'[data-tag="{tag}"]').count())
    page.get_by_label("Any tag, or a new one").fill(absent)
    with next_page(page):
        page.get_by_role("button", name="Explain").click()
    expect(page.locator(".proposal").first).to_have_attribute("data-tag", absent)
    page.get_by_label("Any tag, or a new one").fill("Grandma")
    press(page, "Enter")
    expect(page.locator("#own").get_by_role("link", name="Grandma")).to_be_visible()
    expect(page.get_by_label("Any tag, or a new one")).to_be_focused()
    with next_page(page):
        page.get_by_role("link", name="Duplicates").click()
    assert page.locator(".group", has_text="Identical").locator(".path").all_text_contents() == [
        "001.jpg",
        "copy.jpg",
    ]


def test_an_images_page_queues_what_is_clicked_and_typed_while_the_server_hangs(scenes, site, page):
    image = identity(scenes.images / "later/100.jpg")
    page.goto(f"{site.url}/images/{image}")
    page.get_by_text("Less likely tags").click()
    proposals = page.locator(".proposal")
    tags = proposals.evaluate_all("sections => sections.map(section => section.dataset.tag)")
    site.process.send_signal(signal.SIGSTOP)
    for position, button in ((0, "Accept"), (1, "Accept"), (2, "Accept"), (2, "Reject")):
        proposals.nth(position).get_by_role("button", name=button).click()
    page.get_by_label("Any tag, or a new one").focus()
    page.keyboard.type("Rex\nTagProp|no\nOma\nmount")
    page.get_by_role("button", name="Mark as done").dblclick()
    expect(page.locator("#troubles")).to_contain_text("not saved yet: 8")
    site.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("button", name="Reopen")).to_be_focused()
    found = site.get(f"/api/images/{image}").json()
    assert set(found["accepted"]) == {*tags[:2], "Rex", "Oma"} and found["rejected"] == [tags[2]]
    assert found["done"] and page.locator("#own bdi").all_text_contents() == found["tags"]
    assert "TagProp|no" in page.inner_text("#troubles") and tags[2] not in page.inner_text("#own")
    expect(page.get_by_label("Any tag, or a new one")).to_have_value("mount")
    assert proposals.evaluate_all("all => all.map(section => section.dataset.tag)")[: len(tags)] == tags
    page.locator("#rejected").get_by_role("button", name="undo").click()
    expect(page.locator("#rejected")).to_be_hidden()
    expect(proposals.nth(2)).to_have_attribute("data-state", "clear")


def test_a_saved_step_does_not_cut_off_the_tag_that_is_being_typed(scenes, site, page):
    image, typed = identity(scenes.images / "later/101.jpg"), ["Oma", "mountain", "Rex the dog"]
    page.goto(f"{site.url}/images/{image}")
    page.get_by_label("Any tag, or a new one").focus()
    for tag in typed:
        page.keyboard.type(tag[:2])
        until_saved(page)
        expect(page.locator("#own a")).to_have_count(typed.index(tag))
        page.keyboard.type(f"{tag[2:]}\n")
    until_saved(page)
    assert sorted(site.get(f"/api/images/{image}").json()["accepted"]) == sorted(typed)


def test_two_undos_on_a_hung_server_both_count(scenes, site, page):
    for name in ("later/100.jpg", "later/101.jpg"):
        choice = {"image": identity(scenes.images / name), "action": "accept", "tag": "boat"}
        site.post("/api/decisions", json=[choice]).raise_for_status()
    page.goto(f"{site.url}/decisions")
    site.process.send_signal(signal.SIGSTOP)
    with next_page(page):
        for button in page.locator(".step button").all():
            button.dblclick()
        site.process.send_signal(signal.SIGCONT)
    assert site.get("/api/steps").json() == []


def test_a_stale_tab_follows_a_rename_and_decides_nothing_on_the_tag_of_a_merge(site, page):
    def rename(tag, new_name):
        [entry] = site.post("/api/tags/rename", json={"tag": tag, "to": new_name}).json()
        return entry["id"]

    page.goto(site.url + REVIEW)
    shown, merge = images(page)[:4], rename("boat", "sea")
    press(page, "r", "a")
    expect(page.locator("#troubles")).to_contain_text("'boat' has been merged into 'sea'")
    until_saved(page)
    assert states(page)[:4] == on_server(site, shown, "sea") == ["clear"] * 4
    site.post(f"/api/steps/{merge}/undo").raise_for_status()
    assert on_server(site, shown, "sea") == on_server(site, shown) == ["clear"] * 4

    renaming = rename("boat", "ship")
    press(page, "r")
    until_saved(page)
    assert states(page)[:4] == on_server(site, shown, "ship") == ["clear", "clear", "reject", "clear"]
    page.goto(f"{site.url}/review?tag=ship&unlikely=true")
    first = images(page)[:1]
    site.post(f"/api/steps/{renaming}/undo").raise_for_status()
    press(page, "a")
    until_saved(page)
    assert states(page)[:1] == on_server(site, first) == ["accept"]
    assert "ship" not in site.get("/api/tags", params={"limit": 200}).json()


def test_several_new_files_are_previewed_and_outlast_a_look_at_a_similar_photo(scenes, site, page, tmp_path):
    Image.open(scenes.images / "002.jpg").save(tmp_path / "scan.tif")
    Image.open(scenes.images / "003.jpg").save(data := io.BytesIO(), "PNG")
    (tmp_path / "broken.png").write_bytes(data.getvalue()[:33] + b"\0\0\0\1\xff\xfe\xfd\xfc" * 9)
    page.goto(site.url)
    page.locator("#upload").set_input_files(
        [tmp_path / "scan.tif", tmp_path / "broken.png", scenes.images / "004.jpg"]
    )
    expect(page.locator("#troubles")).to_contain_text("broken.png")
    assert "b'" not in page.inner_text("#troubles")
    page.locator("#troubles").get_by_role("button", name="Close").click()
    expect(page.locator("#troubles p")).to_have_count(0)
    page.locator(".strip a:visible").first.click()
    expect(page.locator("#viewer h1")).to_be_visible()
    page.go_back()
    expect(page.locator(".dropped h1")).to_have_text(["scan.tif", "004.jpg"])
    assert (
        page.locator(".large").first.evaluate("image => image.decode().then(() => image.naturalWidth)") > 100
    )


def test_a_slow_upload_does_not_replace_a_later_one(scenes, site, page):
    page.goto(site.url)
    site.process.send_signal(signal.SIGSTOP)
    for name in ("002.jpg", "003.jpg"):
        page.locator("#upload").set_input_files(scenes.images / name)
        expect(page.locator("#notice")).to_contain_text("Tagging")
    site.process.send_signal(signal.SIGCONT)
    expect(page.locator(".dropped h1")).to_have_text(["003.jpg"])


def test_an_unplugged_drive_and_a_cut_off_address_are_explained(scenes, site, page):
    scenes.images.rename(scenes.folder / "unplugged")
    try:
        page.goto(site.url)
        expect(page.locator("#troubles")).to_contain_text("Is its drive connected?")
    finally:
        (scenes.folder / "unplugged").rename(scenes.images)
    page.goto(f"{site.url}/images/abc")
    expect(page.locator("main")).to_contain_text("may have been cut off")
    assert "[" not in site.get("/api/images/abc").json()["detail"]


def last_notice_after_enter(page):
    """What the page said while it waited for the next one."""
    page.locator("#notice").evaluate(
        "notice => addEventListener('pagehide', () => sessionStorage.said = notice.innerText)"
    )
    with next_page(page):
        press(page, "Enter")
    return page.evaluate("sessionStorage.said")


def test_a_tag_is_taught_from_its_description_and_checked(tmp_path, client, page):
    things = Things(tmp_path, client, 400).tag(60)
    things.run()
    (tmp_path / "sitecustomize.py").write_text("import things")  # So that the server has their encoder.
    folders = [tmp_path, Path(__file__).parents[1], os.environ.get("PYTHONPATH", "")]
    with serving(things, {"PYTHONPATH": os.pathsep.join(map(str, folders))}) as site:
        sign_in(page, site)
        page.goto(f"{site.url}/teach")
        page.get_by_label("A tag, or a new one").fill("K-114")
        page.get_by_label("What it looks like").fill("a grey heron")
        assert "Loading the model" in last_notice_after_enter(page)
        asked = []
        for _ in range(3):
            asked += (names := page.locator("#queue .path").all_inner_texts())
            press(page, "s", *("a" if "heron" in things.truth[name] else "ArrowRight" for name in names[1:]))
            with next_page(page):
                press(page, "n")
        n_fitting = sum("heron" in things.truth[name] for name in asked if asked.index(name) % 12)
        assert len(set(asked)) == 36
        expect(page.locator("#progress")).to_contain_text(f"{n_fitting} fit and {33 - n_fitting} do not")
        finds = page.locator("#finds a").evaluate_all("links => links.map(link => link.title)")
        assert sum("heron" in things.truth[name] for name in finds) >= 9

        page.goto(site.url)
        page.get_by_label("Or by any words").fill("an old tram")
        assert last_notice_after_enter(page) == ""
        shown = page.locator("#results .path").all_inner_texts()
        assert sum("tram" in things.truth[name] for name in shown) >= 0.8 * len(shown) > 0
        hits = site.get("/api/search", params={"text": "an old tram", "limit": 60}).json()["results"]
        assert [hit["path"] for hit in hits] == shown

        things.truth = {name: [*tags, *["K-114"] * ("heron" in tags)] for name, tags in things.truth.items()}
        things.answer(things.stored.checks(160)[:150])
        page.goto(f"{site.url}/checks")
        expect(page.locator("#queue figure")).to_have_count(10)
        expect(page.locator("#line")).to_contain_text("in 10 are right")
        with next_page(page):
            page.locator("#preview").click()
        line = {"min_precision": site.get("/api/checks").json()["line"]["min_precision"]}
        preview = site.get("/api/checks/accept", params=line).json()
        expect(page.locator("#bulk img")).to_have_count(sum(len(tag["sample"]) for tag in preview))
        check_with_axe(page)
        unticked, *ticked = (tag for tag in preview if not tag["left_out"])
        page.get_by_label(f"{unticked['tag']} on {unticked['count']}").uncheck()
        expect(page.locator("#accept-above")).to_contain_text(f"{sum(tag['count'] for tag in ticked):,}")
        with next_page(page):
            page.locator("#accept-above").click()
        left = site.get("/api/checks/accept", params=line).json()
        assert ticked and left == [tag for tag in preview if tag not in ticked]
        with next_page(page):
            page.locator("form", has_text="unseen.").get_by_role("button", name="Undo").click()
        assert site.get("/api/checks/accept", params=line).json() == preview
