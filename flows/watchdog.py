"""Ends a Prefect server of ours if this process is killed before it can do so itself."""

import subprocess
import sys

# The pipe closes when its writer dies, by whatever cause.
_WATCH = """
import contextlib, sys, psutil
server = psutil.Process(int(sys.argv[1]))
sys.stdin.read()
with contextlib.suppress(psutil.NoSuchProcess):
    server.terminate()
"""
_watchers: dict[int, "subprocess.Popen[bytes]"] = {}


def end_with_this_process(pid: int) -> None:
    if pid not in _watchers:
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-c", _WATCH, str(pid)]
        _watchers[pid] = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )
