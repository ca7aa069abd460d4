"""Installs into fresh environments, used from outside the checkout."""

import json
import os
import re
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from helpers import wait_until
from servers import NO_TEMPORARY_SERVER, inbox, running
from tagprop.synthetic import write_collection

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_the_wheel_and_a_git_url_install_the_same_files_which_run_the_demo(tmp_path):
    clone, venv, elsewhere, log = (tmp_path / name for name in ("clone", "venv", "elsewhere", "ui.log"))
    call("git", "clone", "--quiet", ROOT, clone)
    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, clone)
    [wheel] = tmp_path.glob("*.whl")
    archive = zipfile.ZipFile(wheel)
    files = [name for name in archive.namelist() if "dist-info" not in name]
    assert {name.partition("/")[0] for name in files} == {"tagprop", "tagprop_flows"}

    # uv unpacks the dependencies in a fraction of pip's time, and pip still checks that they fit.
    call(sys.executable, "-m", "venv", venv)
    pinned = ["--constraints", ROOT / "constraints.txt", "--requirements", clone / "pyproject.toml"]
    call(
        sys.executable, "-m", "uv", "pip", "install", "--python", venv / "bin/python", *pinned, "--extra=fast"
    )
    call(
        venv / "bin/pip",
        "install",
        "--no-compile",
        "--constraint",
        ROOT / "constraints.txt",
        f"tagprop[fast] @ git+file://localhost{clone}",
    )
    [packages] = venv.glob("lib/*/site-packages")
    from_git = {name: (packages / name).read_bytes() for name in files}
    assert from_git == {name: archive.read(name) for name in files}
    call(venv / "bin/pip", "install", "--no-compile", "--no-deps", "--force-reinstall", wheel)

    elsewhere.mkdir()
    environment = {"PREFECT_HOME": str(tmp_path / "prefect"), "PYTHONDONTWRITEBYTECODE": ""}
    environment |= {"TAGPROP_WORKERS": "1"}  # Or each worker would compile the same kernels.
    environment |= {"TAGPROP_WORKING_SIZE": "96"}
    options = {"cwd": elsewhere, "env": os.environ | environment}
    output = call(venv / "bin/tagprop", "demo", **options)
    assert "synthetic" in output and "mAP" in output
    measures = json.loads(call(venv / "bin/tagprop", "evaluate", "--store", "demo", "--json", **options))
    assert measures["sigma-ml"]["map"] > 0.8
    assert not (packages / "torch").exists()
    (elsewhere / "words.txt").write_text("sailing boat\n")
    fast = ["--store", "fast", "--descriptors", "fast", "--vocabulary", "words.txt", "--include", "*0.*"]
    call(
        venv / "bin/tagprop",
        "run",
        "demo/synthetic/images",
        *fast,
        cwd=elsewhere,
        env=options["env"] | NO_TEMPORARY_SERVER,
    )
    options["env"] |= {"HF_HUB_OFFLINE": "1"}
    found = call(
        venv / "bin/tagprop", "search", "--text", "ein Boot", "--store", "fast", "--top", 1, **options
    )
    assert re.search(r"0\.(jpg|png)", found)
    with running([venv / "bin/tagprop", "ui", "--store", elsewhere / "demo", "--port", 0], log):
        open_pages(log, "/?tag=sea", "/overview", "/static/site.js")


def open_pages(log, *paths):
    """As a browser would, after the link that `tagprop ui` has printed."""
    link = httpx.URL(wait_until(lambda: re.search(r"http://\S+(?= until)|Traceback", log.read_text()))[0])
    with httpx.Client(timeout=120) as browser:
        browser.get(link)
        for path in paths:
            assert browser.get(link.join(path)).status_code == 200


def try_out(venv, folder):
    """The commands that lean most on the dependencies, from reading files to the page and a notice."""
    [photo] = (images := write_collection(folder / "few", 1)[0]).iterdir()
    tifffile.imwrite(images / "scan.tif", np.asarray(Image.open(photo)).astype("u2") * 257, compression="lzw")
    pillow_heif.from_pillow(Image.open(photo)).save(images / "phone.heic")
    program, log = venv / "bin/tagprop", folder / "ui.log"
    with inbox() as (address, notices):
        environment = {
            "PREFECT_HOME": str(folder / "prefect"),
            "TAGPROP_NOTIFY": address,
            "TAGPROP_WORKERS": "1",
            "TAGPROP_WORKING_SIZE": "64",
        }
        tagprop = partial(call, program, cwd=folder, env=os.environ | environment)
        assert "--vocabulary" in tagprop("run", "--help") and "schedule" in tagprop("--help")
        scenes, table = write_collection(folder / "scenes", 20)
        output = tagprop("run", scenes, "--tags", table, "--store", "store", "--descriptors", "paper")
        assert "Starting Prefect" in output and "without it" not in output
        assert "mAP" in tagprop("evaluate", "--store", "store")
        assert tagprop("annotate", images, "--store", "store", "--top", 1).count("%") >= 3
        tagprop("accept", "new", "scene-009.jpg", "--store", "store")
        assert "scene-009.jpg" in tagprop("export", "--store", "store", "--per-image", "--tag", "new")
        tagprop("export", "--store", "store", "--format", "xmp", "--strict")
        tagprop("health", "--test-notice")
    assert len(notices) == 1
    with running([program, "ui", "--store", folder / "store", "--port", 0], log):
        open_pages(log, "/?tag=sea", "/teach?tag=new", "/metrics", "/openapi.json")
    call(venv / "bin/python", "-c", "import onnx, onnxruntime, rawpy, s3fs, safetensors, sentencepiece")


@pytest.mark.parametrize(
    ("python", "resolution"),
    [(sys.executable, "lowest-direct"), (ROOT / ".tools/bin/python", "highest")],
    ids=["the lowest versions", "the newest Python"],
)
def test_an_install_without_the_constraints(python, resolution, tmp_path):
    if not Path(python).exists():
        pytest.skip("no newer Python: run `make tools`")
    uv, venv, clone = [sys.executable, "-m", "uv"], tmp_path / "venv", tmp_path / "clone"
    call("git", "clone", "--quiet", ROOT, clone)
    call(*uv, "venv", "--python", python, venv)
    options = ["--python", venv / "bin/python", "--resolution", resolution, "--only-binary", ":all:"]
    options += [f"--extra={extra}" for extra in ("fast", "heic", "raw", "s3")]
    call(*uv, "pip", "install", *options, "--requirements", clone / "pyproject.toml")
    call(*uv, "pip", "install", "--python", venv / "bin/python", "--no-deps", clone)
    try_out(venv, tmp_path)
