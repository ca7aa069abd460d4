"""Measuring one `tagprop run` from outside, by public names alone, so that any release can be measured."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import tagprop

from .common import peak_memory


def store_in(folder: Path) -> Path:
    """Each release has a store of its own."""
    return folder / f"store-{tagprop.__version__}"


def dry_run(flags: list[Any]) -> str:
    command = [sys.executable, "-m", "tagprop_flows.cli", "run", *map(str, flags), "--dry-run"]
    return subprocess.check_output(command, text=True)


def measured_run(flags: list[Any], store: Path, environment: dict[str, str] | None = None) -> dict[str, Any]:
    """`seconds` are those of the stages, and `serial_share` is the driver's own fraction of them.

    `written_mb` counts the new files that the run leaves. A hard link is no new file.
    """
    command = [
        sys.executable,
        "-m",
        "benchmarks.timed_command",
        "run",
        *map(str, flags),
        "--store",
        str(store),
    ]
    before, times_before, started = _files(store), os.times(), time.perf_counter()
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | (environment or {})) as process,
        peak_memory(process.pid) as peaks,
    ):
        output = process.communicate()[0]
        wall_seconds = time.perf_counter() - started
    if process.returncode:
        raise RuntimeError("The run failed.")
    record, after = tagprop.StoredCollection(store).status()["last_run"], _files(store)
    stage_seconds, task_seconds = sum(record["seconds"].values()), float(output.split()[-1])
    changed = [state for path, state in after.items() if before.get(path) != state]
    return {
        "seconds": stage_seconds,
        "wall_seconds": wall_seconds,
        "processor_seconds": sum(os.times()[2:4])
        - sum(times_before[2:4]),  # Of the children, with the start.
        "serial_share": 1 - task_seconds / stage_seconds,
        "stages": record["seconds"],
        "outcome": record["outcome"],
        "trained": record["trained"],
        "peak_gb": peaks,
        "store_mb": _megabytes(set(after.values())),
        "written_mb": _megabytes(set(changed) - set(before.values())),
        "written_with_links_mb": _megabytes(changed),  # As on S3, which copies.
    }


def _files(store: Path) -> dict[Path, tuple[int, int, int]]:
    """Each file's inode, time and size."""
    found = ((path, path.stat()) for path in store.rglob("*") if path.is_file())
    return {path: (status.st_ino, status.st_mtime_ns, status.st_size) for path, status in found}


def _megabytes(states: Any) -> float:
    return sum(size for _, _, size in states) / 1e6
