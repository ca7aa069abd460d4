import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from helpers import COMMAND, exiftool, preview, sidecar, tags_in
from tagprop import Settings
from tagprop.sources.xmp import packets


def picture(path, **options):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (20, 20), "teal").save(path, **options)
    return path


def test_every_sample_is_read_as_exiftool_reads_it(shared):
    folder = shared / "photo-files"
    readings = json.loads((folder / "keywords-exiftool.json").read_text())

    def expected(name):
        fields = {
            field: value if isinstance(value, list) else [value]
            for field, value in readings.get(name, {}).items()
        }
        tags = set(fields.get("XMP-dc:Subject", []))
        tags |= {text.split("|")[-1] for text in fields.get("XMP-lr:HierarchicalSubject", [])}
        tags |= {text.split("/")[-1] for text in fields.get("XMP-digiKam:TagsList", [])}
        return sorted(tags or fields.get("IPTC:Keywords", []))

    found = tags_in(folder)
    assert len(found) == 47
    for name, tags in found.items():
        assert tags == (
            expected(f"{name}.xmp") or expected(f"{name.rpartition('.')[0]}.xmp") or expected(name)
        ), name


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif", "gif"])
def test_xmp_inside_each_format(tmp_path, suffix):
    exiftool(
        "-overwrite_original",
        "-XMP:Subject=Paris, France",
        "-XMP:Subject=2019",
        picture(tmp_path / f"a.{suffix}"),
    )
    assert tags_in(tmp_path) == {f"a.{suffix}": ["2019", "Paris, France"]}


def test_xmp_behind_the_pixels_of_a_png(tmp_path):
    path = picture(tmp_path / "a.png")
    chunk = b"XML:com.adobe.xmp\0\0\0\0\0" + sidecar(dc=["late"])
    path.write_bytes(
        path.read_bytes()[:-12]
        + len(chunk).to_bytes(4)
        + b"iTXt"
        + chunk
        + bytes(4)
        + path.read_bytes()[-12:]
    )
    assert tags_in(tmp_path) == {"a.png": ["late"]}


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png"])
@pytest.mark.parametrize("charset", ["utf8", "latin"])
def test_iptc_and_windows_keywords_count_only_where_the_fields_before_have_none(tmp_path, suffix, charset):
    path = picture(tmp_path / f"a.{suffix}")
    steps = [
        ("-XPKeywords=海;a, b", ["a, b", "海"]),
        ("-IPTC:Keywords=Výlet", ["Výlet"]),
        ("-XMP:Subject=xmp", ["xmp"]),
    ]
    for edit, expected in steps:
        exiftool("-overwrite_original", "-charset", f"iptc={charset}", edit, path)
        assert tags_in(tmp_path) == {path.name: expected}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"dc": ["a"], "lr": ["x|y|b"], "digiKam": ["x/c", "x/y/b"]}, ["a", "b", "c"]),
        (
            {"dc": ["AC/DC", "24/7"], "lr": ["Bands|AC/DC"], "digiKam": ["Bands/AC/DC", "24/7"]},
            ["24/7", "AC/DC"],
        ),
        ({"dc": ["darktable", "format", "jpg", "sea"], "lr": ["darktable|format|jpg"]}, ["sea"]),
        (
            {"dc": ["dog", "cat", "Auto"], "digiKam": ["auto/dog", "auto/cat", "Pets/cat", "Auto"]},
            ["Auto", "cat"],
        ),
        ({"dc": ["darktable|exported"]}, ["inside"]),
        ({"dc": ["TagProp", "sky", "sea"], "lr": ["TagProp|sky"]}, ["sea"]),
        ({}, ["inside"]),
    ],
)
def test_which_of_a_sidecars_keywords_count(tmp_path, fields, expected):
    picture(tmp_path / "a.jpg", xmp=sidecar(dc=["inside"]))
    (tmp_path / "A.XMP").write_bytes(sidecar(**fields))
    assert tags_in(tmp_path) == {"a.jpg": expected}


def test_machine_tags_are_reported_and_can_be_kept(tmp_path):
    picture(tmp_path / "a.jpg", xmp=sidecar(digiKam=["auto/dog"]))
    assert "1 under `auto`" in preview(Settings(images=tmp_path))[1][0]
    assert tags_in(tmp_path, machine_tags=True) == {"a.jpg": ["dog"]}


def test_the_full_name_wins_and_a_raw_file_joins_its_jpeg(tmp_path):
    for name in ("a.jpg", "b.JPG", "c.jpg", "C.jpg"):
        picture(tmp_path / name)
    (tmp_path / "b.cr2").touch()
    for name in ("a.jpg.xmp", "a.xmp", "b.xmp", "b.cr2.xmp", "c.jpg.xmp"):
        (tmp_path / name).write_bytes(sidecar(dc=[name]).decode().encode("utf-16"))
    assert tags_in(tmp_path) == {
        "C.jpg": [],
        "a.jpg": ["a.jpg.xmp"],
        "b.JPG": ["b.cr2.xmp", "b.xmp"],
        "c.jpg": ["c.jpg.xmp"],
    }


def test_an_untidy_folder(tmp_path):
    for name in (
        "ok.JPG",
        "sub/deep.png",
        "@eaDir/t.jpg",
        "#recycle/t.jpg",
        ".hidden/t.jpg",
        "._ok.jpg",
        "store/t.jpg",
        "Drafts/t.jpg",
    ):
        picture(tmp_path / name)
    picture(tmp_path / os.fsdecode(b"caf\xe9.jpg"))
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    (tmp_path / "self.jpg").symlink_to(tmp_path / "self.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    found, notes = preview(
        Settings(images=tmp_path, store=tmp_path / "store", exclude=["drafts"], folder_tags=True)
    )
    assert found == {"caf\\xe9.jpg": [], "ok.JPG": [], "sub/deep.png": ["sub"]}
    assert len(notes) == 1 and "self.jpg cannot be read" in notes[0]
    assert list(tags_in(tmp_path, include=["*.png"])) == ["sub/deep.png"]


def test_editing_a_sidecar_describes_nothing_and_a_broken_one_keeps_its_tags(collection):
    for name, (tags, _) in collection.rows.items():
        (collection.images / f"{name}.xmp").write_bytes(sidecar(dc=tags))
    collection.run(tags=None)
    edited = collection.images / "000.jpg.xmp"
    for data, changes in ((sidecar(dc=["new"]), 1), (b"<x:xmpmeta", 0)):
        edited.write_bytes(data)
        record = collection.run(tags=None)
        assert (record["read"], record["described"], record["changes"]["retagged"]) == (0, 0, changes)
        assert collection.stored.search(["new"], 1) == [{"path": "000.jpg", "score": 1, "tagged": True}]
    assert "000.jpg.xmp: it is not well-formed" in record["warnings"][0]


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "secret.txt").write_text("hush")
    hostile = {
        "laughs": (f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><a b="&e10;">&e10;</a>', "document type"),
        "external": (
            f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "secret.txt").as_uri()}">]><a>&e;</a>',
            "document type",
        ),
        "deep": ("<a>" * 10**6, "100 levels"),
        "wide": ("<a>" + "<b/>" * 10**6, "200,000 elements"),
        "large": ("", f"limit of {packets.MAX_BYTES:,}"),
    }
    for name, (data, _) in hostile.items():
        picture(tmp_path / f"{name}.jpg")
        (tmp_path / f"{name}.xmp").write_text(data)
    os.truncate(tmp_path / "large.xmp", 20 * 2**30)
    result = subprocess.run(
        ["prlimit", f"--data={1500 * 2**20}", *COMMAND, "tags", tmp_path],
        capture_output=True,
        text=True,
        check=True,
    )
    for name, (_, reason) in hostile.items():
        assert reason in result.stderr.partition(f"{name}.xmp: ")[2].partition(".xmp")[0]
    assert "hush" not in result.stdout + result.stderr
