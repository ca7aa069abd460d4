"""A walk in steps beside `os.walk`, and the folders that links and prefixes lead to."""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagprop.sources.folders import walking
from tagprop.sources.folders.listing import list_folder
from tagprop.store.files.locations import Location

FOLDERS = st.lists(st.lists(st.sampled_from(["a", "ab", "b", "é"]), max_size=3), min_size=1, max_size=12)


def walked(root, n_tasks=1):
    walk = walking.Walk(Location(str(root)), None, (), lambda found: found.files)
    return sorted(path for files in walk.run(map, n_tasks) for path, _, _ in files)


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@given(FOLDERS, st.integers(1, 4), st.integers(1, 4))
def test_any_steps_find_each_file_once(folders, step, n_tasks):
    with (
        tempfile.TemporaryDirectory() as root,
        patch.multiple(walking, MAX_FILES_FIRST_TASK=step, MAX_FILES_PER_TASK=step),
    ):
        for number, parts in enumerate(folders):
            touch(Path(root, *parts, f"{number}.jpg"))
        expected = sorted(
            Path(folder, name).relative_to(root).as_posix()
            for folder, _, names in os.walk(root)
            for name in names
        )
        for number, parts in enumerate(folders):  # Links to what is there anyway, and loops.
            Path(root, *parts, f"link-{number}").symlink_to(Path(root, *folders[number - 1]))
        assert walked(root, n_tasks) == expected


@pytest.mark.parametrize("step", [1, 1000])
def test_of_several_links_to_one_folder_the_same_one_always_names_it(tmp_path, monkeypatch, step):
    monkeypatch.setattr(walking, "MAX_FILES_FIRST_TASK", step)
    monkeypatch.setattr(walking, "MAX_FILES_PER_TASK", step)
    for path in ("outside/inner/x.jpg", "outside/y.jpg", "root/z.jpg", "root/a/z.jpg", "root/ab/z.jpg"):
        touch(tmp_path / path)
    for link, target in (("a/link", "outside"), ("ab/link", "outside"), ("inner", "outside/inner")):
        (tmp_path / "root" / link).symlink_to(tmp_path / target)
    assert walked(tmp_path / "root", 2) == ["a/z.jpg", "ab/link/y.jpg", "ab/z.jpg", "inner/x.jpg", "z.jpg"]


@pytest.mark.slow
def test_the_prefixes_of_a_bucket_are_listed_apart(bucket):
    wanted = ["2019/a.jpg", "2019/june/b.jpg", "2019-old/c.jpg", "d.jpg", "stored/e.jpg"]
    for key in [*wanted, "store/pieces/f.jpg", ".hidden/g.jpg", "2019/@eaDir/h.jpg"]:
        (bucket / "photos" / key).write(b"x")
    (bucket / "photos-2" / "i.jpg").write(b"x")
    assert sorted(list_folder(bucket / "photos", bucket / "photos/store", (), ()).images) == sorted(wanted)
