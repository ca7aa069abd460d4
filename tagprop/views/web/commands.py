"""Runs and exports that the page starts. Each is the command line's own command, in a process of its own."""

import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from tagprop.errors import InputError

Kind = Literal["run", "preview", "sidecars", "undo"]

_PROGRAM = sys.executable, "-P", "-m", "tagprop_flows.cli"
_MAX_BYTES, _STOPPING_SECONDS = 32_768, 30
_PROGRESS = re.compile(r"\s+([0-9]+)% of this step")
_STEP = re.compile(r"[A-Z][a-z]+ing [a-z ]+|Sidecars so far: .*")


class Launch(NamedTuple):
    """The arguments of `tagprop ui` that its commands get too."""

    images: str | None = None
    config: Path | None = None


class Work(NamedTuple):
    """The latest command."""

    kind: Kind
    is_running: bool
    has_failed: bool
    step: str
    per_cent: int | None  # Of that step.
    messages: list[str]  # The last ones.
    results: list[str]  # The first ones.


class Commands:
    """One command runs at a time. Its output goes to files, so that it outlasts a killed server."""

    def __init__(self, store: str, launch: Launch) -> None:
        self._images, self._lock = launch.images, threading.Lock()
        self._flags = [f"--store={store}", *([f"--config={launch.config}"] if launch.config else [])]
        self.tool: str | None = None  # The photo tool of the latest export, which a preview must not forget.
        self._latest: tuple[Kind, subprocess.Popen[bytes], tempfile.TemporaryDirectory[str]] | None = None

    def run(self, flags: Sequence[str] = ()) -> None:
        self._start("run", ["run", *filter(None, [self._images]), *flags])

    def export_sidecars(self, kind: Kind, tool: str | None) -> None:
        flags = {"preview": ["--dry-run"], "undo": ["--undo"]}.get(kind, [])
        self._start(kind, ["export", "--format=xmp", *flags, *([f"--for={tool}"] if tool else [])])
        self.tool = tool

    def stop(self) -> None:
        if self._latest:
            self._latest[1].send_signal(signal.SIGINT)
            try:
                self._latest[1].wait(_STOPPING_SECONDS)
            except subprocess.TimeoutExpired:
                self._latest[1].kill()

    def latest(self) -> Work | None:
        with self._lock:
            if not self._latest:
                return None
            kind, process, folder = self._latest
            status = process.poll()
            with Path(folder.name, "results").open("rb") as file:
                results = _lines(b"".join(file.readlines(_MAX_BYTES)))
            with Path(folder.name, "messages").open("rb") as file:
                file.seek(max(file.seek(0, 2) - _MAX_BYTES, 0))
                lines = _lines(file.read())
        progress = _PROGRESS.match(lines[-1]) if lines else None
        step = next(filter(_STEP.fullmatch, reversed(lines)), "Starting")
        step += f": {lines[-1].strip()}" * bool(progress) if lines else ""
        messages = [line for line in lines if not (_PROGRESS.match(line) or _STEP.fullmatch(line))]
        return Work(
            kind,
            status is None,
            bool(status),
            step,
            int(progress[1]) if progress else None,
            messages,
            results,
        )

    def _start(self, kind: Kind, arguments: Sequence[str]) -> None:
        with self._lock:
            if self._latest and self._latest[1].poll() is None:
                raise InputError("TagProp is still working. Wait for that to end, or stop it.")
            folder = tempfile.TemporaryDirectory(prefix="tagprop-page-")
            with (
                Path(folder.name, "results").open("wb") as results,
                Path(folder.name, "messages").open("wb") as messages,
            ):
                command = [*_PROGRAM, *arguments, *self._flags]
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=results, stderr=messages)
            if self._latest:
                self._latest[2].cleanup()
            self._latest = kind, process, folder


def _lines(data: bytes) -> list[str]:
    return list(filter(None, data.decode(errors="replace").splitlines()))
