"""A round trip through the real digiKam. It needs digikam, xvfb, xauth, xdotool and dbus-x11 from Debian.

    xvfb-run --auto-servernum dbus-launch --exit-with-session pytest tests/export/digikam_round_trip.py

digiKam has no scripting, so keys are sent to its window. That is too brittle for the suite.
"""

import os
import re
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress

import pytest
from PIL import ExifTags, Image
from round_trip import NAME, WITH_COMMA, exported_photo

from helpers import in_process, tags_in, wait_until
from servers import running
from tagprop.export import sidecar_edits
from tagprop.sources.xmp import regions
from tagprop.sources.xmp.keywords import Keywords
from tagprop.sources.xmp.packets import Packet

SETTINGS = """
[General Settings]
Version=7.9.0
Show Splash=false
Scan At Start=true
[Album Settings]
Album Path={home}
[Database Settings]
Database Type=QSQLITE
Database Name={home}/
Database Name Thumbnails={home}/
Database Name Face={home}/
Database Name Similarity={home}/
[Metadata Settings]
Use XMP Sidecar For Reading=true
Metadata Writing Mode=1
Save Tags=true
Save Face Tags=true
Save Rating=true
Save Color Label=true
Save Pick Label=true
Save EXIF Comments=true
Save Template=true
"""
TAGS = """WITH RECURSIVE paths(id, path) AS (
    SELECT id, name FROM Tags WHERE pid = 0
    UNION SELECT Tags.id, path || '|' || name FROM Tags JOIN paths ON pid = paths.id
) SELECT path FROM paths JOIN ImageTags ON tagid = id WHERE imageid = :id"""


def query(home, statement, **parameters):
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(home / "digikam4.db", 30)) as library,
        library,
    ):
        return {value for value, *_ in library.execute(statement, parameters)}
    return set()


def known_of(home, name):
    [image] = query(home, "SELECT id FROM Images WHERE name = :name", name=name)
    return {
        "tags": query(home, TAGS, id=image),
        "rating": query(home, "SELECT rating FROM ImageInformation WHERE imageid = :id", id=image),
        "captions": query(home, "SELECT comment FROM ImageComments WHERE imageid = :id", id=image),
        "rights": query(home, "SELECT value FROM ImageCopyright WHERE imageid = :id", id=image),
        "faces": query(home, "SELECT value FROM ImageTagProperties WHERE imageid = :id", id=image),
    }


def press(*keys):
    """A search fails until its window is there, and whenever another closes meanwhile."""
    wait_until(lambda: not subprocess.run(["xdotool", *keys]).returncode, 90, 1)
    time.sleep(2)


@contextmanager
def digikam(home):
    folders = {f"XDG_{kind}_HOME": str(home) for kind in ("CONFIG", "DATA", "CACHE")}
    as_root = {} if os.geteuid() else {"QTWEBENGINE_DISABLE_SANDBOX": "1"}  # Or its welcome page ends it.
    with running(["digikam"], home / "digikam.log", folders | as_root | {"HOME": str(home)}):
        yield


def import_photos(home, photos, n_photos):
    (home / "digikamrc").write_text(SETTINGS.format(home=home))
    with digikam(home):  # It makes its database, and then asks for a folder of photos.
        wait_until(lambda: query(home, "SELECT value FROM Settings WHERE keyword = 'DBVersion'"), pause=1)
        time.sleep(2)
    root = (
        "INSERT INTO AlbumRoots (label, status, type, identifier, specificPath) VALUES ('', 0, 1, :url, '/')"
    )
    query(home, root, url=f"volumeid:?path={photos}")
    with digikam(home):
        wait_until(lambda: len(query(home, "SELECT imageid FROM ImageInformation")) == n_photos, pause=1)
        time.sleep(5)


def test_our_faces_arrive_where_they_are_in_the_upright_photo(tmp_path):
    photos, home = tmp_path / "photos", tmp_path / "home"
    photos.mkdir(), home.mkdir()
    for orientation, size in ((1, (400, 200)), (6, (200, 400))):
        image, packet = Image.new("RGB", size), Packet()
        image.getexif()[ExifTags.Base.Orientation] = orientation
        image.save(photos / f"{orientation}.jpg", exif=image.getexif())
        regions.add_faces(packet, [("Ann", regions.as_stored((0.1, 0.2, 0.3, 0.7), orientation))], size, [])
        (photos / f"{orientation}.jpg.xmp").write_bytes(packet.to_bytes())
    import_photos(home, photos, 2)
    for name in ("1.jpg", "6.jpg"):
        known = known_of(home, name)
        [face] = known["faces"]
        assert [tag.rpartition("|")[2] for tag in known["tags"] if "_Digikam" not in tag] == ["Ann"]
        assert list(map(int, re.findall(r"\d+", face))) == pytest.approx([40, 40, 80, 100], abs=1)


def test_proposals_arrive_nothing_is_lost_and_the_owners_edits_come_back(tmp_path, client):
    collection, proposed = exported_photo(tmp_path, client, "digikam")
    photos, home, bare = tmp_path / "photos", tmp_path / "home", Packet()
    photos.mkdir(), home.mkdir()
    for name in (NAME, "without.jpg", "bare.jpg"):
        (photos / name).write_bytes((collection.images / NAME).read_bytes() + name.encode())
    shutil.copy(collection.images / f"{NAME}.xmp", photos)
    sidecar_edits.propose(bare, Keywords(), [["boat"]])  # Keywords alone, as release 0.1.0 wrote them.
    (photos / "bare.jpg.xmp").write_bytes(bare.to_bytes())
    import_photos(home, photos, 3)
    ours, without, of_bare = (known_of(home, name) for name in (NAME, "without.jpg", "bare.jpg"))
    assert all(without.values()) and not any(without[kind] <= of_bare[kind] for kind in without)
    assert ours == without | {"tags": without["tags"] | {f"TagProp|{tag}" for tag in proposed}}

    # A tag's shortcut gives it to the chosen photos, or takes it away.
    query(home, "INSERT INTO Tags (pid, name) VALUES (0, :name)", name=WITH_COMMA)
    for tag, keys in ((WITH_COMMA, "Shift+F7"), ("mistake", "Shift+F8")):
        statement = """INSERT INTO TagProperties
            SELECT id, 'tagKeyboardShortcut', :keys FROM Tags WHERE name = :tag AND pid = 0"""
        query(home, statement, tag=tag, keys=keys)
    with digikam(home):
        press("search", "--onlyvisible", "--name", "Download required", "windowfocus")
        press("key", "Escape")  # It offers to fetch its models of faces.
        press("mousemove", "180", "120", "click", "1")  # The album, whose first photo is ours.
        under_mouse = subprocess.check_output(["xdotool", "getmouselocation"], text=True)
        press("windowfocus", under_mouse.rpartition(":")[2].strip())
        press("key", "shift+F7")
        press("key", "shift+F8")
        wait_until(
            lambda: "mistake" not in Packet((photos / f"{NAME}.xmp").read_bytes()).items("dc:subject"), 60
        )
    shutil.copy(photos / f"{NAME}.xmp", collection.images)
    for flags in (["--for", "digikam", "--include-tagged"], ["--undo"], None):
        assert tags_in(collection.images)[NAME] == ["Bay", "Bo", WITH_COMMA, "holiday"]
        if flags:
            in_process("export", "--store", collection.store, "--format", "xmp", *flags)
    undone = (collection.images / f"{NAME}.xmp").read_text()
    assert "At anchor" in undone and not any(f"TagProp{mark}" in undone for mark in ("|", "/", "&lt;"))
