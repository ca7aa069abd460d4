"""Downloads, from a hub of our own on loopback. Its client reads its settings once, so each has a process."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

COMMIT, WEIGHTS = "a" * 40, bytes(3_000_000)
FETCH = f"""
import sys
from tagprop.features.encoders import hub
import huggingface_hub.utils._http as http
http.time.sleep = lambda seconds: None
try:
    print(hub.file_of(sys.argv[1], "{COMMIT}", "absent.bin", "model.safetensors").stat().st_size)
except Exception as error:
    print(type(error).__name__, error)
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        exists = self.path == f"/maker/model/resolve/{COMMIT}/model.safetensors"
        self.send_response(503 if self.server.is_down else 200 if exists else 404)
        for name, value in {
            "X-Repo-Commit": COMMIT,
            "ETag": '"1"',
            "Content-Length": len(WEIGHTS) * exists,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        return exists

    def do_GET(self):
        self.wfile.write(WEIGHTS * self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.asked, server.is_down = [], False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}

        def fetch(model="maker/model", **more):
            command, options = [sys.executable, "-c", FETCH, model], {"capture_output": True, "text": True}
            return subprocess.run(command, env=os.environ | environment | more, check=True, **options)

        server.fetch = fetch
        yield server
        server.shutdown()


def test_a_download_shows_progress_and_the_hub_is_never_asked_again(hub):
    first = hub.fetch()
    assert first.stdout == "3000000\n" and "Downloading maker/model: 3 of 3 MB" in first.stderr
    hub.asked.clear()
    hub.is_down = True
    assert hub.fetch().stdout == "3000000\n" and not hub.asked


def test_an_outage_may_pass_and_an_unknown_model_is_bad_input(hub):
    assert hub.fetch("maker/other").stdout.startswith("InputError Cannot get the model maker/other")
    assert "run once without HF_HUB_OFFLINE" in hub.fetch(HF_HUB_OFFLINE="1").stdout
    hub.is_down = True
    answer = hub.fetch().stdout
    assert answer.startswith("RunError") and "Check the connection" in answer
