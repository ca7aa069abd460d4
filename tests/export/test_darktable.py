"""A round trip through the real darktable, which its Lua interface drives."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from round_trip import NAME, OWN, WITH_COMMA, exported_photo

from helpers import in_process, sidecar, tags_in
from tagprop.query.answers import Answers
from tagprop.sources.xmp.packets import SMALL_COMMA, Packet

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("darktable"), reason="no darktable on PATH"),
]


def data_without_startup_script(folder):
    """darktable's own `luarc` builds widgets while the window's loop starts, and the two may deadlock."""
    if not folder.exists():
        folder.mkdir()
        for entry in (Path(shutil.which("darktable")).parents[1] / "share/darktable").iterdir():
            if entry.name != "luarc":
                (folder / entry.name).symlink_to(entry)
        (folder / "luarc").touch()
    return folder


def darktable(home, photo, commands=""):
    """Import the photo, run some Lua on it, and give what the library then holds."""
    script = f"""
        local dt = require "darktable"
        local image = dt.database.import([[{photo}]])
        {commands}
        dt.control.sleep(1000)
        os.exit()
    """
    home.mkdir(exist_ok=True)
    (home / "luarc").write_text(f'require("darktable").control.dispatch(function() {script} end)')
    for lock in home.glob("*.lock"):
        lock.unlink()
    folders = [flag for name in ("configdir", "cachedir", "tmpdir") for flag in (f"--{name}", home)]
    folders += ["--datadir", data_without_startup_script(home / "data")]
    settings = [
        "--conf",
        "ui_last/performance_configuration_version_completed=99",
        "--conf",
        "performance_configuration_version_completed=99",
    ]
    command = ["xvfb-run", "--auto-servernum", "darktable", "--disable-opencl", *folders, *settings]
    subprocess.run(command, check=True, timeout=180, capture_output=True)
    with closing(sqlite3.connect(home / "library.db")) as library:
        library.execute("ATTACH ? AS data", [str(home / "data.db")])

        def column(query):
            return {value for (value,) in library.execute(query)}

        tags = column("SELECT name FROM tagged_images JOIN data.tags ON tagid = id")
        return {
            "tags": {tag.replace(SMALL_COMMA, ",") for tag in tags if not tag.startswith("darktable|")},
            "stars": column("SELECT flags & 7 FROM images"),
            "labels": column("SELECT color FROM color_labels"),
            "texts": column("SELECT value FROM meta_data"),
        }


def test_proposals_arrive_nothing_is_lost_and_the_owners_edits_come_back(tmp_path, client):
    collection, proposed = exported_photo(tmp_path, client, "darktable")
    photo, rejected = collection.images / NAME, min(proposed - {WITH_COMMA})
    edits = f"""
        dt.tags.attach(dt.tags.create([[{WITH_COMMA.replace(",", SMALL_COMMA)}]]), image)
        dt.tags.detach(dt.tags.find("mistake"), image)
        dt.tags.detach(dt.tags.find([[TagProp|{rejected}]]), image)
    """
    found = darktable(tmp_path / "home", photo)
    assert found["tags"] == {*OWN, "Bo", *(f"TagProp|{tag}" for tag in proposed)}
    assert (found["stars"], found["labels"]) == ({4}, {0})
    assert found["texts"] >= {"At anchor", "Ann", "Ours", "The bay"}

    # Keywords alone, with a plain comma, as release 0.1.0 wrote them: the rest is hidden, and the name cut.
    shutil.copy(photo, tmp_path / "bare.jpg")
    (tmp_path / "bare.jpg.xmp").write_bytes(
        sidecar(lr=[f"TagProp|{WITH_COMMA}"]).replace(b'xmp:Rating="3" xmp:Label', b"xmp:Nickname")
    )
    bare = darktable(tmp_path / "third", tmp_path / "bare.jpg")
    assert (
        bare["stars"] != {4} and not bare["labels"] and not bare["texts"] and "TagProp|Curie" in bare["tags"]
    )

    darktable(tmp_path / "home", photo, edits)
    assert Packet(photo.with_suffix(".jpg.xmp").read_bytes()).has("darktable:xmp_version")
    for flags in (["--for", "darktable", "--include-tagged"], ["--undo"], None):
        assert tags_in(collection.images)[NAME] == ["Bay", "Bo", WITH_COMMA, "holiday"]
        if flags:
            in_process("export", "--store", collection.store, "--format", "xmp", *flags)
    steps = Answers(collection.snapshot).deciding.steps(9)
    assert [step["summary"] for step in steps] == [f"Rejected {rejected} on {NAME}."]
    after = darktable(tmp_path / "another", photo)
    assert after | {"tags": found["tags"]} == found
    assert after["tags"] == {"Places|Bay", "Bo", WITH_COMMA, "holiday"}
