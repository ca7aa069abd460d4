"""The releases, installed from this repository's history, and the way to run the probe under one."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

FIRST_RELEASE = "04c151d"
RELEASES = [FIRST_RELEASE, "6655786"]

ROOT = Path(__file__).parents[2]
PROBE = Path(__file__).with_name("release_probe.py")


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=1800, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(commit, folder):
    """Install a commit without its dependencies, and give the folder of its packages."""
    lookup = subprocess.run(["git", "cat-file", "-t", commit], cwd=ROOT, capture_output=True, text=True)
    if lookup.stdout.strip() != "commit":
        pytest.fail(
            f"The release {commit} is not in the history of {ROOT}. In a shallow clone, run "
            f"`git fetch --unshallow`. Git said: {lookup.stderr.strip()}",
            pytrace=False,
        )
    archive, packages = folder / "source.tar", folder / "packages"
    call("git", "archive", "--prefix", "source/", "--output", archive, commit, cwd=ROOT)
    call(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", packages, archive)
    return packages


def public_names(commit):
    """The names in the first table of a commit's python.md, where a bare one shares the last module."""
    files = call("git", "ls-tree", "-r", "--name-only", commit, "docs", cwd=ROOT, encoding="utf-8").split()
    [path] = [path for path in files if path.endswith("/python.md")]
    page = call("git", "show", f"{commit}:{path}", cwd=ROOT, encoding="utf-8")
    names = []
    for cell in re.findall(r"^\| (`.*?) \|", page.partition("\n## ")[0], re.MULTILINE):
        for name in re.findall(r"`([\w.]+)`", cell):
            names.append(name if "." in name else f"{names[-1].rpartition('.')[0]}.{name}")
    return names


def probe(folder, *arguments, packages=None):
    """What the probe finds in a folder of collections, under the given packages or else today's code."""
    findings = folder.parent / "findings.json"
    findings.unlink(missing_ok=True)
    environment = os.environ | ({"PYTHONPATH": str(packages)} if packages else {})
    call(sys.executable, PROBE, folder, findings, *arguments, env=environment, cwd=folder)
    return json.loads(findings.read_text())
