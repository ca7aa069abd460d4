"""A sidecar's file keeps what it had, shows no more than its photo, and survives a failed export."""

import errno
import os
import re
import shutil
import signal
import stat
import struct
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from helpers import sidecar
from tagprop.export.sidecar_files import LeftAlone, clear_up, replace_sidecar, shared_by_hard_link
from tagprop.sources.files import Unavailable, read_image_file
from tagprop.sources.folders.listing import list_folder
from tagprop.store.files import local_files
from tagprop.store.files.locations import Location
from tagprop.store.files.replacing import replacing

OLD, NEW, SHORT = sidecar(dc=["sea"]), sidecar(dc=["sea", "boat"]), sidecar()
ACL = "system.posix_acl_access"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")


def at(path):
    return Location(str(path))


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"pixels")
    return tmp_path / "a.jpg"


@pytest.fixture
def existing(photo):
    photo.with_name("a.jpg.xmp").write_bytes(OLD)
    return photo.with_name("a.jpg.xmp")


def export(photo, expected, data, target=None):
    target = target or photo.with_name("a.jpg.xmp")
    replace_sidecar(at(target), at(photo), expected, data)
    return target


def access_of(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def acl_for(user):
    """The kernel's form of `u::rw, u:USER:r, g::-, m::r, o::-`."""
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except OSError as error:
        pytest.skip(f"this file system takes no {name}: {error}")


@contextmanager
def as_user(user, group):
    """Gives a folder that anyone can reach, and a switch from root to that user."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        try:
            yield Path(folder), lambda: (os.setegid(group), os.seteuid(user))
        finally:
            os.seteuid(0)
            os.setegid(0)


@pytest.mark.parametrize(
    ("of_photo", "expected"),
    [(0o600, 0o600), (0o400, 0o600), (0o640, 0o640), (0o644, 0o644), (0o664, 0o664), (0o777, 0o664)],
)
def test_a_new_sidecar_is_as_readable_as_its_photo(photo, of_photo, expected):
    photo.chmod(of_photo)
    assert access_of(export(photo, None, NEW))[2] == expected


def test_a_separate_tree_does_not_show_what_a_private_folder_hides(photo, tmp_path):
    (tmp_path / "private").mkdir(mode=0o700)
    photo = photo.rename(tmp_path / "private/a.jpg")
    photo.chmod(0o644)
    assert access_of(export(photo, None, NEW, tmp_path / "out/a.jpg.xmp"))[2] == 0o600


def test_a_new_sidecar_has_its_photos_access_control_list_and_not_the_folders(photo):
    photo.chmod(0o640)
    set_attribute(photo.parent, "system.posix_acl_default", acl_for(1234))
    assert ACL not in os.listxattr(export(photo, None, NEW))
    set_attribute(photo, ACL, acl_for(5678))
    assert os.getxattr(export(photo, None, NEW, photo.with_name("a.xmp")), ACL) == acl_for(5678)


@needs_root
def test_root_gives_a_new_sidecar_to_the_photos_owner_and_leaves_an_old_one_with_its_own(photo):
    os.chown(photo, 1000, 1001)
    photo.chmod(0o640)
    target = export(photo, None, OLD)
    assert access_of(target) == (1000, 1001, 0o640)
    os.chown(target, 1002, 1003)
    target.chmod(0o660)
    assert access_of(export(photo, OLD, NEW)) == (1002, 1003, 0o660) and target.read_bytes() == NEW


@needs_root
def test_another_user_keeps_an_old_sidecars_owner_and_lets_no_new_group_read():
    with as_user(1002, 1003) as (folder, switch):
        for name, owner, mode in (("a.jpg", 1002, 0o640), ("a.jpg.xmp", 1000, 0o666)):
            (folder / name).write_bytes(OLD)
            os.chown(folder / name, owner, 1001)
            (folder / name).chmod(mode)
        switch()
        target = export(folder / "a.jpg", OLD, NEW)
        assert access_of(target) == (1000, 1001, 0o666) and target.read_bytes() == NEW
        assert access_of(export(folder / "a.jpg", None, NEW, folder / "a.xmp")) == (1002, 1003, 0o600)


@pytest.mark.parametrize("data", [NEW, SHORT])
@pytest.mark.parametrize("is_linked", [False, True])
def test_an_old_sidecar_keeps_its_attributes_and_hard_links(photo, existing, data, is_linked):
    set_attribute(existing, "user.xdg.tags", b"family")
    if is_linked:
        photo.with_name("link").hardlink_to(existing)
    before = names_in(photo.parent)
    export(photo, OLD, data)
    assert existing.read_bytes() == data and os.getxattr(existing, "user.xdg.tags") == b"family"
    assert existing.stat().st_nlink == 1 + is_linked and names_in(photo.parent) == before


def test_a_hard_link_between_the_sidecars_of_different_photos_is_found(tmp_path):
    for name, pixels in {"a": b"1", "b": b"2", "c": b"3", "d": b"3", "e": b"4"}.items():
        (tmp_path / f"{name}.jpg").write_bytes(pixels)
    for name, link in {"a": "b.jpg.xmp", "c": "d.jpg.xmp", "e": "backup"}.items():
        (tmp_path / f"{name}.jpg.xmp").write_bytes(OLD)
        (tmp_path / link).hardlink_to(tmp_path / f"{name}.jpg.xmp")
    listing = list_folder(at(tmp_path), None, [], [])
    assert shared_by_hard_link(at(tmp_path), listing) == {"a.jpg.xmp", "b.jpg.xmp"}


@pytest.mark.parametrize("data", [NEW, None])
def test_a_read_only_sidecar_is_neither_replaced_nor_deleted(photo, existing, data):
    existing.chmod(0o444)
    with pytest.raises(LeftAlone, match="read-only"):
        export(photo, OLD, data)
    assert existing.read_bytes() == OLD


@needs_root
def test_an_error_names_the_folder_that_cannot_be_written():
    with as_user(1002, 1003) as (folder, switch):
        (folder / "a.jpg").touch()
        folder.chmod(0o755)
        switch()
        with pytest.raises(PermissionError, match=f"'{folder}'$"):
            export(folder / "a.jpg", None, NEW)


def test_a_named_pipe_is_never_opened(photo):
    os.mkfifo(pipe := photo.with_name("a.jpg.xmp"))
    with pytest.raises(LeftAlone, match="not a regular file"):
        export(photo, None, NEW)
    with pytest.raises(OSError, match="Not a regular file"):
        at(pipe).open()
    with pytest.raises(Unavailable, match="Not a regular file"):
        read_image_file(at(pipe))
    assert pipe.is_fifo() and not list_folder(at(photo.parent), None, [], []).sidecars


@pytest.mark.parametrize("n_denials", [2, 99])
def test_a_reader_that_blocks_a_rename_as_on_windows_does_not_block_the_write(
    photo, existing, monkeypatch, n_denials
):
    denials, rename = iter(range(n_denials)), os.replace

    def as_on_windows(source, target):
        if Path(target) == existing and next(denials, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        rename(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    monkeypatch.setattr(local_files.time, "sleep", lambda seconds: None)
    with existing.open("rb") as reader:
        export(photo, OLD, NEW)
        assert reader.read() == (OLD if n_denials == 2 else NEW)
    assert existing.read_bytes() == NEW and names_in(photo.parent) == ["a.jpg", "a.jpg.xmp"]


def test_a_killed_writers_partial_file_is_removed_and_a_living_ones_is_not(photo):
    code = f"""import os
from pathlib import Path
from tagprop.store.files.local_files import replacing_file
with replacing_file(Path({str(photo.with_name("table.csv"))!r})):
    os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    [abandoned] = photo.parent.glob(".*.partial")
    photo.with_name(".download.partial").touch()
    with local_files.replacing_file(photo.with_name("a.jpg.xmp")):
        clear_up(at(photo.parent), ["a.jpg"])
    assert names_in(photo.parent) == [".download.partial", "a.jpg", "a.jpg.xmp"]
    abandoned.touch()
    with replacing(at(photo.with_name("table.csv"))):
        assert not abandoned.exists()


@pytest.mark.parametrize(("left", "expected"), [(SHORT + OLD[len(SHORT) :], SHORT), (OLD, OLD)])
def test_an_interrupted_overwrite_is_finished_unless_the_sidecar_is_whole(existing, left, expected):
    existing.write_bytes(left)
    local_files.rescue_copy_of(existing).write_bytes(SHORT)
    clear_up(at(existing.parent), ["a.jpg"])
    assert existing.read_bytes() == expected and names_in(existing.parent) == ["a.jpg", "a.jpg.xmp"]


@pytest.mark.slow
def test_the_data_is_synced_before_the_rename_and_the_folder_after_it(photo, tmp_path_factory):
    if not shutil.which("strace"):
        pytest.skip("no strace on PATH")
    log, folder = tmp_path_factory.mktemp("strace") / "log", photo.parent
    code = f"""from tagprop.export.sidecar_files import replace_sidecar, Location
replace_sidecar(Location("{photo}.xmp"), Location("{photo}"), None, b"data")"""
    # Without LD_PRELOAD, by which `.ci/run` turns syncing off.
    strace = ["strace", "-y", "-e", "trace=write,fsync,/^rename", "-E", "LD_PRELOAD", "-o", log]
    subprocess.run([*strace, sys.executable, "-c", code], check=True)
    found = re.findall(rf'^(write|fsync|rename)\w*\(.*?{folder}(/[^>"]*)?[>"]', log.read_text(), re.MULTILINE)
    assert [(call, name.rpartition(".")[2]) for call, name in found] == [
        ("write", "partial"),
        ("fsync", "partial"),
        ("rename", "partial"),
        ("fsync", ""),
    ]
