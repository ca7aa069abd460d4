"""Timing requests to a `tagprop ui` of any release."""

import os
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import httpx
import psutil


def timed_requests(store: Path, path: str, queries: list[dict[str, Any]]) -> tuple[list[float], float]:
    """Start a server, and give the seconds of each request and the server's memory in GB after them."""
    token, durations = secrets.token_hex(24), []
    command = [sys.executable, "-m", "tagprop_flows.cli", "ui", "--store", str(store), "--port", "0"]
    environment = os.environ | {"TAGPROP_UI_TOKEN": token}
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            [url] = re.findall(r"http://[\d.]+:\d+", server.stdout.readline())
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, timeout=None, trust_env=False) as client:
                client.get("/openapi.json")  # The server has started once this is answered.
                for query in queries:
                    started = time.perf_counter()
                    client.get(path, params=query).raise_for_status()
                    durations.append(time.perf_counter() - started)
            return durations, server.memory_info().rss / 1e9
        finally:
            server.terminate()
