"""Who may use the page: its token, and the sessions of browsers."""

import os
import re
import socket
import time

import pytest
import uvicorn
from fastapi.testclient import TestClient

from tagprop import Settings
from tagprop.views.web.server import make_app, serve

TOKEN = "a-token-for-the-tests"


@pytest.fixture
def start(finished, tmp_path, monkeypatch):
    """Each call is a new start of the server, and gives a browser that is not signed in."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))

    def start(**settings):
        app = make_app(Settings(store=finished.store, **settings))
        return TestClient(app, base_url="http://127.0.0.1:8765", follow_redirects=False)

    return start


def cookie_from_link(browser):
    reply = browser.get("/", params={"token": browser.app.state.guard.token})
    browser.cookies.clear()
    return {"Cookie": reply.headers["set-cookie"].partition(";")[0]}


def is_admitted(browser, headers):
    return {200: True, 401: False}[browser.get("/api/steps", headers=headers).status_code]


def test_no_route_answers_without_the_token(start):
    browser, other_token = start(), start().app.state.guard.token
    described = browser.app.openapi()["paths"]
    routes = [(method, re.sub(r"{\w+}", "0" * 64, path)) for path in described for method in described[path]]
    routes += [
        ("get", path) for path in ("/", "/?token=", f"/?token={other_token}", "/metrics", "/openapi.json")
    ]
    assert len(routes) > 25
    for headers in ({}, {"Authorization": f"Bearer {other_token}"}, {"Cookie": "tagprop-8765="}):
        for method, path in routes:
            reply = browser.request(method, path, headers=headers)
            assert reply.status_code == 401 and "set-cookie" not in reply.headers, path


def test_a_script_sends_the_token_as_a_header(start):
    script = start(ui_token=TOKEN)
    for path in ("/metrics", "/api/health", "/api/tags"):
        assert script.get(path, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


@pytest.mark.parametrize("settings", [{}, {"ui_token": TOKEN}])
def test_a_session_outlasts_a_restart_and_so_does_its_end(start, settings):
    first = start(**settings)
    leaving, staying = cookie_from_link(first), cookie_from_link(first)
    assert is_admitted(first, leaving)
    first.post("/sign-out", headers=leaving)
    for server in (first, start(**settings)):
        assert is_admitted(server, staying) and not is_admitted(server, leaving)
    assert not is_admitted(start(ui_token="another-token-altogether"), staying)


def test_sessions_are_private_and_expire(start, tmp_path):
    browser = start()
    cookie = cookie_from_link(browser)
    [file] = (folder := tmp_path / "state/tagprop/ui-sessions").iterdir()
    assert folder.stat().st_mode & 0o077 == 0
    assert not is_admitted(browser, {"Cookie": f"tagprop-8765={file.name}"})
    os.utime(file, (long_ago := time.time() - 31 * 24 * 3600, long_ago))
    assert not is_admitted(browser, cookie)
    assert is_admitted(browser, cookie_from_link(browser)) and not file.exists()


def test_signing_in_and_out_needs_no_writable_home(start, tmp_path):
    (tmp_path / "state").write_text("A file is in the folder's place, which stops root too.")
    browser = start()
    cookie = cookie_from_link(browser)
    assert is_admitted(browser, cookie)
    browser.post("/sign-out", headers=cookie)
    assert not is_admitted(browser, cookie)


def test_the_server_holds_back_no_part_of_an_answer(finished, monkeypatch):
    options = []

    def accept_one(server, listeners):
        with socket.create_connection(listeners[0].getsockname()), listeners[0].accept()[0] as accepted:
            options.append(accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))

    monkeypatch.setattr(uvicorn.Server, "run", accept_one)
    serve(Settings(store=finished.store, ui_port=0), print)
    assert options[0]


def test_an_unknown_tag_is_reported_before_a_list_of_known_ones(start):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    reply = start(ui_token=TOKEN).get("/", params={"tag": ["zebra", "sea, boat"]}, headers=headers)
    assert reply.status_code == 200 and "/teach?tag=zebra" in reply.text
