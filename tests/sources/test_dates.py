"""The date of a photo: each place that may hold one, and which of them counts."""

import io
import json
import shutil
import struct

import pytest
from PIL import ExifTags, Image
from test_keywords import picture

from helpers import QUICK, Collection, ending, exiftool
from tagprop import Settings, run
from tagprop.query.answers import Answers
from tagprop.query.search.criteria import Criteria
from tagprop.sources.metadata.dates import date_in_name, parse_date
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.xmp.keywords import Rules


def date_inside(path):
    return Embedded(io.BytesIO(path.read_bytes()), path.name, Rules()).keywords().taken


def write(path, *edits):
    exiftool("-overwrite_original", *edits, path)
    return path


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("2019:06:15 14:05:09", "2019-06-15T14:05:09"),
        ("2019:06:15 24:04:20", "2019-06-15T00:04:20"),
        ("2019: 6: 5  4: 5: 9\0", "2019-06-05T04:05:09"),
        ("2019/06/15 14.05.09", "2019-06-15T14:05:09"),
        ("2019-06-15T14:05+02:00", "2019-06-15T14:05:00"),
        ("2019-06-15T14:05:09.123Z", "2019-06-15T14:05:09"),
        ("20190615T140509-0500", "2019-06-15T14:05:09"),
        ("2019:06:15 99:99:99", "2019-06-15"),
        ("2019:06:15   :  :  ", "2019-06-15"),
        ("1985-07", "1985-07-01"),
        ("19850000", "1985-01-01"),
        ("0000:00:00 00:00:00", ""),
        ("    :  :     :  :  ", ""),
        ("0001:01:01 00:00:00.000", ""),
        ("1970:01:01 00:00:00", ""),
        ("2019:02:30 10:00:00", ""),
    ],
)
def test_dates_as_programs_write_them(written, expected):
    assert parse_date(written) == expected


@pytest.mark.parametrize(
    "name",
    [
        "IMG-20190615-WA0001.jpg",
        "IMG_20190615_140509.jpg",
        "IMG20190615140509.jpg",
        "PXL_20190615_140509123.MP.jpg",
        "20190615T140509.jpg",
        "Screenshot 2019-06-15 at 2.05.09 PM.png",
        "signal-2019-06-15-140509.jpg",
        "2001-01-01/scan 2019.06.15.tif",
        "20191399 2019_06_15.jpg",
    ],
)
def test_a_day_in_a_name(name):
    assert date_in_name(name) == "2019-06-15"


@pytest.mark.parametrize(
    "name",
    ["2019061512_8a3f.jpg", "120190615.jpg", "e20190615ab3.jpg", "2019-0615.jpg", "2019-06-15/IMG_2019.jpg"],
)
def test_a_serial_number_is_no_day(name):
    assert date_in_name(name) == ""


def test_the_order_of_the_dates_inside_an_image(tmp_path):
    fields = ["EXIF:DateTimeOriginal", "XMP-exif:DateTimeOriginal", "XMP-photoshop:DateCreated"]
    fields += ["IPTC:DateCreated", "EXIF:CreateDate", "XMP-xmp:CreateDate", "IPTC:DigitalCreationDate"]
    edits = [f"-{field}={2001 + place}:06:15 14:05:09" for place, field in enumerate(fields)]
    years = [
        date_inside(write(picture(tmp_path / f"{first}.jpg"), *edits[first:]))[:4]
        for first in range(len(edits))
    ]
    assert years == [str(2001 + place) for place in range(len(fields))]


def test_exif_in_the_containers_of_canon_minolta_and_png(tmp_path):
    def box(kind, content):
        return struct.pack(">I4s", len(content) + 8, kind) + content

    flat, nested = Image.Exif(), Image.Exif()
    for directory in (flat, nested.get_ifd(ExifTags.IFD.Exif)):
        directory[ExifTags.Base.DateTimeOriginal] = "2019:06:15 14:05:09"
    flat, nested = (exif.tobytes().removeprefix(b"Exif\0\0") for exif in (flat, nested))
    # The two RAW files have only the outer structure of a camera's, so ExifTool must vouch for it.
    canon = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48") + box(b"CNCV", b"CanonCR3") + box(b"CMT2", flat)
    (tmp_path / "a.cr3").write_bytes(
        box(b"ftyp", b"crx \0\0\0\1crx isom") + box(b"moov", box(b"uuid", canon))
    )
    minolta = b"\0TTW" + len(nested).to_bytes(4) + nested
    (tmp_path / "a.mrw").write_bytes(b"\0MRM" + len(minolta).to_bytes(4) + minolta)
    # This chunk is put behind the pixels.
    early = picture(tmp_path / "a.png", exif=nested).read_bytes()
    start = early.index(b"eXIf") - 4
    end = start + len(nested) + 12
    (tmp_path / "a.png").write_bytes(early[:start] + early[end:-12] + early[start:end] + early[-12:])
    found = json.loads(exiftool("-j", "-ext", "*", "-DateTimeOriginal", tmp_path))
    assert [entry["DateTimeOriginal"] for entry in found] == ["2019:06:15 14:05:09"] * 3
    assert [date_inside(path) for path in tmp_path.iterdir()] == ["2019-06-15T14:05:09"] * 3


def test_the_field_cases_are_found_by_their_dates(shared, tmp_path, client):
    cases = sorted((shared / "field-cases-2").glob("date_*"))
    shutil.copytree(cases[0] / "photos/tagged", tmp_path / "photos/tagged")
    for case in cases:
        shutil.copytree(case / "photos", tmp_path / "photos" / case.name, ignore=lambda *_: ["tagged"])
    stored = run(Settings(images=tmp_path / "photos", store=tmp_path / "store", **QUICK), client)
    found = stored.search(since="2019-06", until="2019-06")
    assert len(cases) == 6 and [hit["path"].split("/")[0] for hit in found] == [case.name for case in cases]
    assert found.n_undated == 6 and not stored.search(since="2001", until="2001")


def test_one_rule_dates_the_photos_of_a_table_from_run_to_run(tmp_path, client):
    collection = Collection(tmp_path, client).populate(20)
    images = collection.images

    def years():
        catalog = collection.snapshot.catalog
        return {file.path: file.taken[:4] for file in catalog.files() if file.taken}

    def takeout(name):
        (images / f"{name}.json").write_text('{"photoTakenTime": {"timestamp": "1560600000"}}')

    write(images / "000.jpg", "-EXIF:DateTimeOriginal=2001:01:01 10:00:00")
    for name in ("001.jpg", "002.jpg", "003.jpg", "009.jpg"):
        write(images / name, "-EXIF:DateTimeOriginal=1985:07:14 12:00:00", "-XMP:DateCreated=2021:03:02")
    write(images / "001.jpg.xmp", "-DateTimeOriginal=1985:07:14 12:00:00")  # A tool's copy.
    write(images / "001.xmp", "-DateTimeOriginal=1986:07:14 12:00:00")
    for name in ("002.jpg", "004.jpg"):
        write(images / f"{name}.xmp", "-CreateDate=2022:01:01 10:00:00")
    collection.move("005.jpg", "IMG_20100101.jpg")
    collection.move("006.jpg", "IMG_20110101.jpg")
    takeout("003.jpg")
    takeout("IMG_20100101.jpg")
    shutil.copy(images / "IMG_20110101.jpg", images / "undated copy.jpg")
    collection.run()
    expected = {"000.jpg": "2001", "001.jpg": "1986", "002.jpg": "1985", "003.jpg": "1985", "004.jpg": "2022"}
    expected |= {"009.jpg": "1985", "IMG_20100101.jpg": "2019", "IMG_20110101.jpg": "2011"}
    assert years() == expected

    result = ending("search", "--store", collection.store, "--since", 2011, "--until", 2011, status=0)
    assert "IMG_20110101.jpg" in result.stdout and "as they have no date: 12." in result.stderr
    answers = Answers(collection.snapshot)
    assert answers.hits([], Criteria(since="2011", untagged=True), slice(0, 5))["undated"] == 1
    assert answers.hits([], Criteria(), slice(0, 5))["undated"] == 0

    # Our sidecar's copy of a date must not hide the next change to the image.
    ending("export", "--store", collection.store, "--format", "xmp", status=0)
    write(images / "009.jpg", "-EXIF:DateTimeOriginal=1984:07:14 12:00:00")
    write(images / "000.jpg.xmp", "-DateTimeOriginal=2002:01:01 10:00:00")
    (images / "001.xmp").unlink()
    collection.run()
    assert years() == expected | {"000.jpg": "2002", "001.jpg": "1985", "009.jpg": "1984"}
