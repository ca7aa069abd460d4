"""The web page in Chromium, and its API, from a real server."""

import base64
import csv
import io
import re
import shutil
import socket

import httpx
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from playwright.sync_api import expect
from site_under_test import next_page, serving, sign_in, until_saved, until_the_table_is_current

from helpers import Collection, cli, contents, identity, wait_until
from tagprop import InputError
from tagprop.store.lock import Lock
from tagprop.synthetic import draw_scene
from things import Things

ODD_TAG, ODD_NAME = """<img src=x onerror="alert('海')"> & שלום""", """<b>"it's" {{ 1 }} &amp; море.jpg"""
TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def odd(tmp_path_factory, dask_client):
    """It runs on Dask, so that the overview has a link to the dashboard."""
    collection = Collection(tmp_path_factory.mktemp("odd"), dask_client).populate(100)
    collection.move("009.jpg", ODD_NAME)
    (collection.images / "<i>broken.jpg").write_bytes(b"?")
    for name, (tags, split) in collection.rows.items():
        collection.rows[name] = [ODD_TAG if tag == "sea" else tag for tag in tags], split
    collection.run()
    return collection


@pytest.fixture(scope="module")
def site(odd):
    with serving(odd) as client:
        yield client


@pytest.fixture
def page(page, request):
    if "site" in request.fixturenames:
        sign_in(page, request.getfixturevalue("site"))
    return page


@pytest.mark.slow
def test_decisions_outlast_the_server_and_take_effect_in_the_next_run(collection, page):
    collection.run()
    with serving(collection) as site:
        page.goto(site.link)
        page.get_by_label("Search by tag").fill("bo")
        expect(page.locator("#completions option").first).to_have_attribute("value", "boat")
        page.get_by_label("Search by tag").fill("boat")
        page.keyboard.press("Enter")
        expect(page.locator("#results .own").first).to_be_visible()
        page.get_by_label("Only untagged images").check()
        page.wait_for_url("**untagged=true")
        page.locator('#results a[title$="9.jpg"]').first.click()
        name = page.locator("article h1").inner_text()
        page.get_by_text("Less likely tags").click()
        accepted, rejected = (page.locator(".proposal").nth(n).get_attribute("data-tag") for n in (0, 1))
        page.locator(f'.proposal[data-tag="{accepted}"]').get_by_text("Accept").click()
        expect(page.locator("#own")).to_contain_text(accepted)
        page.wait_for_load_state()
        page.locator(f'.proposal[data-tag="{rejected}"]').get_by_text("Reject").click()
        expect(page.locator("#rejected")).to_contain_text(rejected)
    with serving(collection) as site:  # The first was killed.
        sign_in(page, site)
        assert collection.run()["trained"]
        page.goto(f"{site.url}/overview")
        expect(page.locator("h1")).to_have_text("Version 2")
        page.goto(f"{site.url}/images/{identity(collection.images / name)}")
        expect(page.locator("#own")).to_contain_text(accepted)
        expect(page.locator(f'.proposal[data-tag="{rejected}"]')).to_have_count(0)
    rows = csv.DictReader(io.StringIO(cli("export", "--store", collection.store, "--top", "all").stdout))
    sources = {row["tag"]: row["source"] for row in rows if row["path"] == name}
    assert sources[accepted] == "owner" and rejected not in sources
    assert len(collection.partial_labels()) == 2


def test_odd_text_appears_as_typed_and_nothing_comes_from_elsewhere(odd, site, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(site.url)
    page.get_by_label("Search by tag").fill(ODD_TAG)
    page.keyboard.press("Enter")
    expect(page.locator(".wanted bdi")).to_have_text(ODD_TAG)
    assert page.title() == f"{ODD_TAG} · TagProp" and page.locator("#results figure").count() > 10
    page.get_by_role("link", name=f"Review {ODD_TAG}").click()
    expect(page.locator("h1 bdi")).to_have_text(ODD_TAG)
    page.goto(f"{site.url}/images/{identity(odd.images / ODD_NAME)}")
    assert page.locator("h1").inner_text() == ODD_NAME
    assert page.locator(".large").evaluate("image => image.naturalWidth") > 100
    page.goto(f"{site.url}/overview")
    assert ODD_TAG in page.locator("#tags").inner_text()
    assert "<i>broken.jpg" in page.locator("#skipped").inner_text()
    assert "published" in page.locator("#runs").inner_text() and "Dask" in page.locator("#links").inner_text()
    assert all(url.startswith(site.url) and not url.endswith("/x") for url in requests)


def test_a_search_by_date_says_how_many_undated_images_it_left_out(odd, site, page):
    assert site.get("/api/images", params={"since": "2019"}).json()["undated"] == len(odd.rows)
    page.goto(f"{site.url}/?since=2019")
    expect(page.locator("#undated")).to_contain_text(f"no date: {len(odd.rows)}.")
    page.goto(site.url)
    expect(page.locator("#undated")).to_have_count(0)


def test_a_search_takes_unwanted_tags_and_alternatives_and_says_when_nothing_matches(odd, site, page):
    def assert_shows(*tags, **criteria):
        expected = [hit["path"] for hit in odd.stored.search(tags, **criteria)]
        expect(page.locator("#results .path")).to_have_text(expected[:60])
        hits = site.get("/api/search", params={"tag": tags, "limit": 200, **criteria}).json()
        assert [hit["path"] for hit in hits["results"]] == expected and hits["total"] == len(expected)

    page.goto(f"{site.url}/?tag=boat&tag=night")
    assert_shows("boat", "night")
    page.get_by_label("Any of the tags").check()
    page.wait_for_url("**any=true")
    assert_shows("boat", "night", any=True)
    page.get_by_label("Without a tag").fill(ODD_TAG)
    page.keyboard.press("Enter")
    expect(page.locator(".unwanted bdi")).to_have_text(ODD_TAG)
    assert_shows("boat", "night", any=True, without=[ODD_TAG])
    page.goto(f"{site.url}/?tag=boat&without=boat&without=bot")
    expect(page.locator("#count")).to_contain_text("Nothing matches.")
    expect(page.get_by_role("alert").first).to_contain_text("Did you mean 'boat'?")
    assert_shows("boat", without=["boat"])
    page.locator("#unlikely").click()
    expect(page.locator("#results figure").first).to_be_visible()
    assert site.get("/api/search", params={"without": "bot"}).status_code == 400
    assert site.get("/api/search").status_code == 422


def test_a_dropped_image_that_is_like_none_has_the_closest_one_step_away(site):
    noise = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)).save(noise, "PNG")
    for order, n_results in {"likely": 0, "score": 20}.items():
        hits = site.post("/api/similar", params={"order": order}, content=noise.getvalue()).json()
        assert len(hits["results"]) == n_results
    shown = site.post("/new", params={"name": "noise.png"}, content=noise.getvalue()).text
    assert shown.partition("None is like it.")[2].count('class="picture"') == 6


def test_scrolling_through_the_results_follows_the_ranking(site, page):
    page.goto(f"{site.url}/?tag=boat&tag=night&unlikely=true")
    ranked = site.get("/api/images", params={"tag": ["boat", "night"], "order": "unlikely", "limit": 200})
    page.locator("#results figure").nth(59).scroll_into_view_if_needed()
    expect(page.locator("#results .path")).to_have_text([hit["path"] for hit in ranked.json()["results"]])


def test_review_by_keyboard_and_in_bulk_with_undo(site, page):
    def waiting():
        until_saved(page)
        return site.get("/api/queue", params={"tag": ODD_TAG, "queue": "wrong"}).json()["total"]

    def cards(state):
        return page.locator(f"#queue figure[data-state={state}]")

    total = waiting()
    page.goto(str(httpx.URL(f"{site.url}/review", params={"tag": ODD_TAG, "queue": "wrong"})))
    count = cards("clear").count()
    for key in ("a", "ArrowRight", "r"):
        page.keyboard.press(key)
    expect(page.locator("#queue figure").nth(2)).to_have_attribute("data-state", "reject")
    assert waiting() == total - 2 and cards("accept").count() == 1
    page.keyboard.press("Shift+A")
    expect(cards("accept")).to_have_count(count - 1)
    assert waiting() == total - count
    page.keyboard.press("u")
    expect(cards("accept")).to_have_count(1)
    for key in "uu":
        page.keyboard.press(key)
    expect(cards("clear")).to_have_count(count)
    assert waiting() == total
    page.locator("#queue figure").last.focus()
    for key in "ar":
        page.keyboard.press(key)
    expect(page.locator("#notice")).to_contain_text("end of the page")
    assert cards("accept").count() == 1
    page.keyboard.press("u")
    assert waiting() == total and cards("clear").count() == count


def test_a_test_image_is_not_queued_for_a_tag_that_it_has(odd, site):
    queued = site.get("/api/queue", params={"tag": "night", "limit": 200}).json()["results"]
    have_it = {name for name in odd.names("test") if "night" in odd.rows[name][0]}
    assert queued and have_it and have_it.isdisjoint(entry["path"] for entry in queued)


def test_a_dropped_image_is_tagged_and_not_stored(odd, site, page, tmp_path):
    draw_scene(1000)[0].save(path := tmp_path / "new.png")
    until_the_table_is_current(odd)  # The server may still be following the decisions of earlier tests.
    before, [best] = contents(odd.folder), odd.stored.annotate([path], 1)[str(path)]
    page.goto(site.url)
    page.evaluate(
        """([name, content]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([Uint8Array.from(atob(content), c => c.charCodeAt())], name));
            dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        [ODD_NAME, base64.b64encode(path.read_bytes()).decode()],
    )
    expect(page.locator(".proposal").first).to_have_attribute("data-tag", best["tag"])
    assert page.locator(".dropped h1").inner_text() == ODD_NAME and contents(odd.folder) == before
    page.locator("#upload").set_input_files(odd.table)
    expect(page.locator("#troubles")).to_contain_text("not an image")


def test_an_images_page_has_the_likely_tags_and_the_others_one_step_away(odd, site, page, tmp_path):
    def shown():
        return {section.get_attribute("data-tag") for section in page.locator(".proposal:visible").all()}

    file = odd.images / "019.jpg"
    everything = site.get(f"/api/images/{identity(file)}", params={"top": "all"}).json()["proposals"]
    likely = {entry["tag"] for entry in everything if entry["probability"] >= 0.5}
    assert {entry["tag"] for entry in site.get(f"/api/images/{identity(file)}").json()["proposals"]} == likely
    page.goto(f"{site.url}/images/{identity(file)}")
    assert shown() == likely != set()
    page.get_by_text("Less likely tags").click()
    with_less_likely = shown()
    assert likely < with_less_likely

    page.get_by_role("button", name="Mark as done").click()
    expect(page.get_by_text("None, as you marked this image as done.")).to_be_visible()
    assert not shown() and site.get(f"/api/images/{identity(file)}").json()["proposals"] == []
    page.reload()
    assert not page.locator(".proposal").count()
    page.get_by_role("button", name="Reopen").click()
    page.get_by_text("Less likely tags").click()
    assert shown() == with_less_likely

    Image.effect_noise((192, 128), 100).save(tmp_path / "noise.png")
    page.locator("#upload").set_input_files(tmp_path / "noise.png")
    expect(page.locator(".dropped").get_by_text("No tag is probably right for this image.")).to_be_visible()
    expect(page.locator(".dropped .proposal:visible")).to_have_count(0)


def test_the_api_agrees_with_the_library(odd, site):
    file, stored = odd.images / "019.jpg", odd.stored
    assert {"/api/search", "/api/annotate", "/api/explain", "/api/decisions"} <= set(
        site.get("/openapi.json").json()["paths"]
    )
    hits = site.get("/api/search", params={"tag": "BOAT", "untagged": True}).json()["results"]
    assert [hit["path"] for hit in hits] == [hit["path"] for hit in stored.search(["boat"], untagged=True)][
        :20
    ]
    explained = site.get("/api/explain", params={"image": identity(file), "tag": "boat"}).json()
    assert explained == stored.explain("019.jpg", "boat") | {"time": None}
    proposals = site.post("/api/annotate", content=file.read_bytes()).json()["proposals"]
    assert [entry["tag"] for entry in proposals] == [
        entry["tag"] for entry in stored.annotate([file])[str(file)]
    ]
    small = site.get(f"/api/images/{identity(file)}/thumbnail", params={"side": 64}).content
    assert max(Image.open(io.BytesIO(small)).size) == 64


def test_decisions_need_no_lock_and_are_all_or_nothing(odd, site):
    good = {"image": identity(odd.images / "029.jpg"), "action": "clear", "tag": "boat"}
    before = site.get("/api/decisions").json()
    for change, status in (({"tag": "bot"}, 400), ({"image": "0" * 64}, 404), ({"action": "keep"}, 422)):
        assert site.post("/api/decisions", json=[good, good | change]).status_code == status
    with Lock(odd.snapshot.store.location):
        recorded = site.post("/api/decisions", json=[good]).json()
    assert site.get("/api/decisions").json() == before + recorded and len(recorded) == 1


def test_the_guards(odd, site, tmp_path):
    assert site.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    for origin in ("http://elsewhere.example", "null", "http://127.0.0.1:1"):
        assert site.post("/api/decisions", json=[], headers={"Origin": origin}).status_code == 403
    for image in ("000.jpg", "..%2Ftags.csv", identity(odd.table), identity(odd.images / "<i>broken.jpg")):
        assert site.get(f"/api/images/{image}/thumbnail").status_code in (404, 422)
    file = odd.images / "039.jpg"
    address = f"/api/images/{identity(file)}/thumbnail"
    shutil.move(file, tmp_path / "kept")
    shutil.copy(odd.images / "000.jpg", file)
    assert site.get(address).status_code == 404
    shutil.move(tmp_path / "kept", file)
    assert site.get(address).status_code == 200
    with socket.create_connection(("127.0.0.1", site.base_url.port)) as line:
        head = f"POST /api/annotate HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {site.token}"
        line.sendall(f"{head}\r\nContent-Length: 100000001\r\n\r\n".encode())
        assert b" 413 " in line.recv(100)


@pytest.mark.parametrize("route", ["/api/annotate", "/api/decisions", "/sign-in"])
def test_a_browser_may_leave_in_the_middle_of_a_request(odd, site, route):
    with socket.create_connection(("127.0.0.1", site.base_url.port)) as line:
        head = f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nExpect: 100-continue"
        head += f"\r\nAuthorization: Bearer {site.token}"
        line.sendall(f"{head}\r\nContent-Type: application/json\r\n\r\n".encode())
        assert b" 100 " in line.recv(100)  # So the server is waiting for the body.
    assert site.get("/").status_code == 200
    assert "Traceback" not in (odd.folder / "ui.log").read_text()


def test_by_default_only_the_printed_link_opens_the_page_and_until_signing_out(site, page):
    page.context.clear_cookies()
    page.goto(f"{site.url}/?tag=boat")
    expect(page.get_by_label("Token")).to_be_visible()
    page.goto(site.link)
    assert page.url == f"{site.url}/"
    assert page.locator("#results img").first.evaluate("image => image.decode().then(() => image.width)")
    copied = {"Cookie": "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in page.context.cookies())}
    assert site.token not in copied["Cookie"] and page.evaluate("document.cookie") == ""
    assert httpx.get(f"{site.url}/api/tags", headers=copied).status_code == 200
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert httpx.get(f"{site.url}/api/tags", headers=copied).status_code == 401


def test_a_page_for_other_machines_needs_its_token(finished, page):
    assert "TAGPROP_UI_TOKEN" in cli("ui", "--store", finished.store, "--host", "0.0.0.0", status=2).stderr
    with serving(finished, {"TAGPROP_UI_TOKEN": TOKEN, "TAGPROP_UI_NAMES": "photos.example"}) as site:
        assert TOKEN not in (finished.folder / "ui.log").read_text()
        for token, status in (("", 401), (TOKEN[:-1], 401), (TOKEN, 200)):
            headers = {"Host": "photos.example", "Authorization": f"Bearer {token}".strip()}
            assert site.get("/api/tags", headers=headers).status_code == status
        for then in ("//photos.example", "/\\photos.example", "https://photos.example"):
            assert (
                site.post("/sign-in", params={"then": then}, data={"token": TOKEN}).headers["location"] == "/"
            )
        page.goto(f"{site.url}/review?tag=boat")
        page.get_by_label("Token").fill(TOKEN)
        with next_page(page):
            page.keyboard.press("Enter")
        expect(page.locator("h1 bdi")).to_have_text("boat")
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("Token")).to_be_visible()


def test_a_list_of_words_alone_is_searched_explained_and_checked(tmp_path, client, page):
    things = Things(tmp_path, client, 120)
    things.run()
    with serving(things) as site:
        page.goto(f"{site.link}&tag=heron")
        expect(page.locator("#statement")).to_contain_text("unchecked")
        page.locator("#results a").first.click()
        expect(page.locator('.proposal[data-tag="heron"]')).to_contain_text(
            "the photo's match with the word."
        )
        page.goto(f"{site.url}/review?tag=heron")
        expect(page.locator("#queue figure").first).to_be_visible()
        page.goto(f"{site.url}/overview")
        expect(page.locator("#tags .verdict").first).to_have_text("Unchecked")

        page.get_by_role("link", name="Answer some checks").click()
        page.get_by_role("button", name="Draw 48 checks").click()
        cards, n_right = page.locator("#queue figure"), 0
        expect(cards).to_have_count(24)
        for card in cards.all():
            is_right = card.get_attribute("data-tag") in things.truth[card.locator(".path").text_content()]
            card.get_by_text("Right" if is_right else "Wrong", exact=True).click()
            expect(card).to_have_attribute("data-state", "accept" if is_right else "reject")
            n_right += is_right
        with next_page(page):
            page.keyboard.press("n")
        expect(page.locator("#statement")).to_contain_text("your answers to 24 checks")
        expect(page.locator("#checked")).to_contain_text("best five")
        assert things.stored.status()["checks"]["waiting"] == 24
        assert sum(entry["action"] == "accept" for entry in site.get("/api/decisions").json()) == n_right
        page.goto(f"{site.url}/overview")
        expect(page.locator("#tags .verdict").first).to_have_text(re.compile("Reliable|Look it over"))


def test_a_failed_night_is_on_every_page_and_a_monitor_sees_it(collection, page):
    collection.run()
    table = collection.store / "current-proposals.parquet"
    with serving(collection) as site:
        assert site.get("/api/health").json()["state"] == "healthy"
        decision = {"image": identity(collection.images / "009.jpg"), "action": "accept", "tag": "sea"}
        site.post("/api/decisions", json=[decision]).raise_for_status()
        wait_until(lambda: "owner" in pq.read_table(table)["source"].to_pylist(), 60)
        with pytest.raises(InputError):
            collection.run(tags=collection.folder / "<b>absent.csv")
        page.goto(site.link)
        expect(page.locator("#failure")).to_contain_text("<b>absent.csv")
        page.get_by_role("link", name="All runs").click()
        expect(page.locator("#runs tbody tr").first).to_contain_text("failed")
        assert site.get("/api/health").status_code == 503
        assert f'tagprop_last_run_failed{{store="{collection.store}"}} 1.0' in site.get("/metrics").text
        collection.run()
        page.goto(site.url)
        expect(page.locator("#failure")).to_have_count(0)
