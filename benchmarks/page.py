"""Timing requests to a `tagprop ui` of any release."""

import os
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import psutil


@contextmanager
def serving(store: Path) -> Iterator[tuple[str, str, psutil.Process]]:
    """Start a server, and give its address, its token and its process."""
    token = secrets.token_hex(24)
    command = [sys.executable, "-m", "tagprop_flows.cli", "ui", "--store", str(store), "--port", "0"]
    environment = os.environ | {"TAGPROP_UI_TOKEN": token}
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            [url] = re.findall(r"http://[\d.]+:\d+", server.stdout.readline())
            httpx.get(
                f"{url}/static/site.css", timeout=None, trust_env=False
            )  # It has started once this is answered.
            yield url, token, server
        finally:
            server.terminate()


def timed_requests(store: Path, path: str, queries: list[dict[str, Any]]) -> tuple[list[float], float]:
    """Give the seconds of each request to a new server, and its memory in GB after them."""
    with serving(store) as (url, token, server):
        headers, durations = {"Authorization": f"Bearer {token}"}, []
        with httpx.Client(base_url=url, headers=headers, timeout=None, trust_env=False) as client:
            for query in queries:
                started = time.perf_counter()
                client.get(path, params=query).raise_for_status()
                durations.append(time.perf_counter() - started)
        return durations, server.memory_info().rss / 1e9
