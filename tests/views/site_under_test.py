"""A real `tagprop ui`, and the ways in which tests wait for its page."""

import re
from contextlib import contextmanager

import httpx
import pyarrow.parquet as pq
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from helpers import COMMAND, wait_until
from servers import running
from tagprop.query.answers import Answers
from tagprop.query.current import state_of

expect.set_options(timeout=60_000)


@contextmanager
def serving(collection, env=None, port=0, arguments=()):
    """Gives a client that sends the token, with the server's `url`, `token`, printed `link` and `process`."""
    log = collection.folder / "ui.log"
    log.unlink(missing_ok=True)
    with running(
        [*COMMAND, "ui", *arguments, "--store", collection.store, "--port", port], log, env
    ) as process:
        link = wait_until(lambda: re.search(r"http://\S+(?= until)|Traceback", log.read_text()))[0]
        url, _, query = link.rpartition("/")
        token = query.removeprefix("?token=") or env["TAGPROP_UI_TOKEN"]
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120) as client:
            client.url, client.token, client.link, client.process = url, token, link, process
            yield client
    assert "Traceback" not in log.read_text(), log.read_text()


def sign_in(page, site):
    """Opens the printed link, without the cost of the page that it leads to."""
    assert page.request.get(f"{site.url}/?token={site.token}", max_redirects=0).status == 303


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def until_saved(page):
    expect(page.locator("body[aria-busy=true], [data-unsaved]")).to_have_count(0)


def until_the_table_is_current(collection):
    def is_current():
        written = pq.read_schema(collection.store / "current-proposals.parquet").metadata[b"tagprop.state"]
        return written.decode() == state_of(Answers(collection.snapshot))

    wait_until(is_current)


def states(page):
    return page.locator("#queue figure").evaluate_all("cards => cards.map(card => card.dataset.state)")


def images(page, within="#queue"):
    return page.locator(f"{within} figure").evaluate_all("cards => cards.map(card => card.dataset.image)")


@contextmanager
def next_page(page):
    """Waits for another document, though it may have the same address."""
    page.evaluate("document.documentElement.dataset.old = ''")
    yield
    expect(page.locator("html:not([data-old]) #notices")).to_be_attached()
    page.wait_for_load_state()


def check_with_axe(page, name=""):
    found = Axe().run(page)
    assert not found.violations_count, f"{name}: {found.generate_report()}"
