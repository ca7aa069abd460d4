"""Machines as operators set them up."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import COMMAND
from servers import free_ports

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def test_the_demo_runs_behind_a_proxy_from_a_read_only_install_with_no_home(tmp_path):
    install, home, work = (tmp_path / name for name in ("install", "home", "work"))
    for package, folder in (("tagprop", "tagprop"), ("tagprop_flows", "flows")):
        shutil.copytree(ROOT / folder, install / package, ignore=shutil.ignore_patterns("__pycache__"))
    home.mkdir()
    work.mkdir()
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("a read-only mount needs root")
    read_only = "".join(f"mount --bind -o ro {folder} {folder} && " for folder in (install, home))
    proxy = f"http://127.0.0.1:{free_ports(1)[0]}"  # Nothing listens there.
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "PYTHONPATH": str(install)}
    environment |= {"HTTP_PROXY": proxy, "https_proxy": proxy, "NO_PROXY": "example.org"}
    environment |= {"TAGPROP_WORKING_SIZE": "64"}
    command = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        f'{read_only}exec "$@"',
        "sh",
        *COMMAND,
        "demo",
        "--workers",
        "1",
    ]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=work, timeout=900)
    assert result.returncode == 0 and "mAP" in result.stdout, result.stderr
    assert "Traceback" not in result.stderr and not list(home.iterdir())
