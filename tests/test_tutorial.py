"""The commands of docs/tutorial.md, in order, on real photographs."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tagprop
from helpers import contents, exiftool, wait_until
from servers import NO_TEMPORARY_SERVER, free_ports, running

TUTORIAL = Path(__file__).parents[1] / "docs/tutorial.md"
SERVING = {"tagprop ui": "The page is at", "tagprop schedule": "Serving"}


@pytest.mark.slow
def test_the_tutorial(shared, tmp_path):
    photos, work = tmp_path / "Pictures", tmp_path / "work"
    photos.mkdir()
    work.mkdir()
    with (shared / "flickr/tags.csv").open() as file:
        truth = {row["path"]: row["tags"].split(";") for row in csv.DictReader(file)}
    flowers = [path for path, tags in truth.items() if "flower" in tags][:8]
    for path in [*flowers, *[path for path in truth if "flower" not in truth[path]][:24]]:
        shutil.copy(shared / "flickr/images" / path, photos)
    originals, (ui_port, prefect_port) = contents(photos), free_ports(2)
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PHOTOS": str(photos)}
    environment |= {"TAGPROP_UI_PORT": str(ui_port), "TAGPROP_PREFECT_PORT": str(prefect_port)}
    environment |= {"PREFECT_HOME": str(tmp_path / "prefect"), "TAGPROP_WORKERS": "1"} | NO_TEMPORARY_SERVER

    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    printed, accepted = {}, ""
    for command in re.findall(r"cat > (?s:.*?)\nEND$|^tagprop .*", script, re.MULTILINE):
        if greeting := SERVING.get(" ".join(command.split()[:2])):
            with running(["bash", "-c", command], tmp_path / "log", environment, work):
                wait_until(lambda greeting=greeting: greeting in (tmp_path / "log").read_text())
            continue
        if "--per-image" in command:  # As a photo tool would, when a proposal is accepted there.
            with_flower = (
                path for path in sorted(photos.glob("*.xmp")) if "TagProp/flower" in path.read_text()
            )
            accepted = next(with_flower).stem
            edits = [
                "-XMP-digiKam:TagsList+=flower",
                "-XMP-lr:HierarchicalSubject+=flower",
                "-XMP-dc:Subject+=flower",
            ]
            exiftool("-overwrite_original", *edits, photos / f"{accepted}.xmp")
        options = {"env": os.environ | environment, "cwd": work, "capture_output": True, "text": True}
        result = subprocess.run(["bash", "-c", command], **options)
        assert result.returncode == 0, command + result.stderr
        printed[command] = result.stdout

    first, with_own_words = [
        output for command, output in printed.items() if command.startswith("tagprop run")
    ][:2]
    assert int(re.search(rf"(\d+) of {len(originals)} photos got keywords", first)[1]) > len(originals) / 2
    assert "unchecked" in first and "mAP" not in first + with_own_words
    assert len(tagprop.StoredCollection(work / "my-store").vocabulary) == 7
    [found] = [output for command, output in printed.items() if command.startswith("tagprop search flower")]
    assert sum(Path(path).name in found for path in flowers) >= 4
    assert "TagProp/flower" in exiftool("-TagsList", *photos.glob("*.xmp"))
    assert accepted in (work / "proposals.csv").read_text()
    [best] = tagprop.StoredCollection(work / "my-store").search(["flower"], 1)
    assert (best["path"], best["tagged"]) == (accepted, True)
    assert originals.items() <= contents(photos).items()
