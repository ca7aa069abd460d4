"""The driver and the page of the soak test. Each lives until it is killed, and is then started again."""

import json
import re
import subprocess
import sys
from contextlib import suppress
from typing import Any, Self

import httpx
import psutil

from .archive import Archive, Choice

_DRIVER = """
import json, sys, tagprop
settings, run = tagprop.Settings(**json.loads(sys.argv[1])), tagprop.run
print("ready", flush=True)
for _ in sys.stdin:
    print(run(settings).status()["last_run"]["outcome"], flush=True)
"""


class _Process:
    def __init__(self, *arguments: str) -> None:
        self._command, self.process, self.greeting = [sys.executable, *arguments], None, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()

    def start(self) -> None:
        if self.process is None or self.process.poll() is not None:
            assert self.process is None or self.process.returncode == -9, "It ended by itself."
            self.process = psutil.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            self.greeting = self.process.stdout.readline()

    def kill(self) -> None:
        if self.process:
            with suppress(psutil.NoSuchProcess):
                self.process.kill()
            self.process.wait()


class Driver(_Process):
    def __init__(self, archive: Archive, scheduler: str) -> None:
        super().__init__("-c", _DRIVER, json.dumps(archive.settings | {"scheduler": scheduler}))

    def begin(self) -> None:
        self.start()
        print(file=self.process.stdin, flush=True)

    def end(self) -> str:
        return self.process.stdout.readline().strip() or ("killed" if self.process.wait() == -9 else "failed")


class Page(_Process):
    def __init__(self, archive: Archive) -> None:
        super().__init__("-m", "tagprop_flows.cli", "ui", "--store", str(archive.store), "--port", "0")

    def request(self, method: str, path: str, **options: Any) -> Any:
        url, token = re.search(r"(http://\S+)/\?token=(\S+)", self.greeting).groups()
        headers = {"Authorization": f"Bearer {token}"}
        response = httpx.request(method, url + path, headers=headers, timeout=120, trust_env=False, **options)
        assert response.is_success, response.text
        return response.json()

    def decide(self, choice: Choice) -> list[str] | None:
        """The ids of its entries in the log, or None where the page is gone."""
        body = [{"image": choice.sha256, "tag": choice.tag, "action": choice.action}]
        with suppress(httpx.TransportError):
            return [entry["id"] for entry in self.request("POST", "/api/decisions", json=body)]
        return None
