"""Reading a photo's position, camera, exposure and caption from each place that may hold them."""

import io
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import QUICK, Collection, exiftool
from journeys import exif_of
from tagprop import Settings, run
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.metadata.facts import facts_of, parse_degrees
from tagprop.sources.tables.tag_tables import read_table
from tagprop.sources.xmp.keywords import Rules
from tagprop.store.files.locations import Location


def facts_inside(path):
    return Embedded(io.BytesIO(path.read_bytes()), path.name, Rules()).keywords().facts


def test_real_files_are_read_as_exiftool_reads_them(shared):
    photos = sorted((shared / "archive/images").rglob("*.jpg"))[::8]
    photos += [
        path for path in (shared / "photo-files").rglob("*") if path.suffix.lower() in (".jpg", ".heic")
    ]
    names = {"ExposureTime": "exposure_time", "FNumber": "aperture", "FocalLength": "focal_length"}
    wanted = [f"-EXIF:{name}" for name in (*names, "Model")] + [
        "-Composite:GPSLatitude",
        "-Composite:GPSLongitude",
    ]
    n_located = 0
    for theirs in json.loads(exiftool("-json", "-n", "-m", *wanted, *photos)):
        [path] = [path for path in photos if str(path) == theirs["SourceFile"]]
        ours = facts_inside(path)
        for name in (name for name in names if isinstance(theirs.get(name), int | float) and theirs[name]):
            assert ours[names[name]] == pytest.approx(theirs[name], rel=1e-6), path
        assert str(theirs.get("Model", "")).strip() in ours.get("camera", ""), path
        if theirs.get("GPSLatitude"):
            assert ours["position"] == pytest.approx(
                [theirs["GPSLatitude"], theirs["GPSLongitude"]], abs=1e-5
            )
            n_located += 1
    assert n_located > 10


@given(st.floats(-180, 180))
def test_every_way_to_write_degrees_gives_them_back(degrees):
    whole, minutes = divmod(abs(degrees) * 60, 60)
    letter, word = ("W", "West") if degrees < 0 else ("E", "East")
    for text in (
        str(degrees),
        f"{degrees:.7f}".replace(".", ","),
        f"{whole:.0f},{minutes:.6f}{letter}",
        f"{whole:.0f} deg {int(minutes)}' {minutes % 1 * 60:.4f}\" {letter} {word}",
        f"{letter} {whole:.0f}° {minutes:.6f}′",
    ):
        assert parse_degrees(text) == pytest.approx(degrees, abs=1e-6), text


@pytest.mark.parametrize(
    "position", [("0", "0"), ("91", "10"), ("10", ""), ("nan nan nan", "1"), ("1e999", "1")]
)
def test_what_is_no_position(position):
    assert facts_of(dict(zip(("GPSLatitude", "GPSLongitude"), position, strict=True))) == {}


@given(st.dictionaries(st.sampled_from(["GPSLatitude", "GPSLongitude", "ISO", "Flash", "Title"]), st.text()))
def test_any_text_gives_facts_that_can_be_stored(fields):
    json.dumps(facts_of(fields), allow_nan=False, ensure_ascii=False).encode()


def test_each_source_and_which_of_them_counts(tmp_path, client):
    collection = Collection(tmp_path, client).populate(12)
    paths = [collection.images / f"{number:03}.jpg" for number in range(6)]
    for path in paths:
        exif = exif_of(position=(-10, -20), camera="X100T", caption="OLYMPUS DIGITAL CAMERA")
        Image.open(io.BytesIO(path.read_bytes())).save(path, exif=exif)
    exiftool("-overwrite_original", "-IPTC:Caption-Abstract=Harbour", "-IPTC:City=Oban", paths[1])
    exiftool("-overwrite_original", "-XMP:Title=Ferry", "-XMP:GPSLatitude=1", "-XMP:GPSLongitude=2", paths[2])
    exiftool("-XMP:GPSLatitude=-3.5", "-XMP:GPSLongitude=4.25", "-XMP:Description=Mended", f"{paths[3]}.xmp")
    takeout = {"title": "004.jpg", "description": "Picnic", "geoData": {"latitude": 5.5, "longitude": -6.5}}
    (collection.images / "004.jpg.json").write_text(json.dumps(takeout))
    (collection.images / "005.jpg.json").write_text(
        json.dumps({"geoData": {"latitude": 0.0, "longitude": 0.0}})
    )
    collection.run()
    catalog = collection.snapshot.catalog
    ids = catalog.ids_at([path.name for path in paths]).values()
    rows = [catalog.facts(np.array([image_id])).to_pylist()[0] for image_id in ids]
    assert [(row["latitude"], row["longitude"], row["caption"]) for row in rows] == [
        (-10, -20, None),
        (-10, -20, "Harbour. Oban"),
        (-10, -20, "Ferry"),
        (-3.5, 4.25, "Mended"),
        (5.5, -6.5, "Picnic"),
        (-10, -20, None),
    ]
    assert {row["camera"] for row in rows} == {"X100T"}


@pytest.mark.parametrize(
    "text",
    [
        "path,tags,Site,lat,lon,date,id\na.jpg,urn,Trench 2,56.5,-6.25,2019-06-03,7\n",
        "Finds\n\nPATH;Tags;Site;Latitude;LONGITUDE;Date Taken\n"
        " a.jpg ;urn; Trench 2 ;56,5;-6,25;2019/06/03\n",
        "path\turn\tSite\tdecimalLatitude\tdecimalLongitude\teventDate\n"
        "a.jpg\t1\tTrench 2\t56°30'N\t6°15'W\t2019:06:03\n",
        "path;tags;Site;lat;lon;date\na.jpg;urn;Trench 2;56,5;(6,25);03.06.2019\n",
        "path,tags,Site,lat,lon,date\n"
        "a.jpg,urn,Trench 2,\N{FULLWIDTH DIGIT FIVE}6\N{FULLWIDTH FULL STOP}5,6.25-,3 Jun 2019\n",
    ],
)
def test_the_further_columns_of_a_table(tmp_path, text):
    (tmp_path / "t.csv").write_text(text, "utf-8")
    [(_, tags, _, facts)] = read_table(Location(str(tmp_path / "t.csv")), Settings()).rows
    assert list(tags) == ["urn"]
    assert json.loads(facts) == {
        "position": [56.5, -6.25],
        "taken": "2019-06-03",
        "columns": {"Site": "Trench 2"},
    }


def test_a_date_with_two_readings_is_left_out_and_the_cause_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("path,tags,date\na.jpg,urn,03/06/2019\nb.jpg,urn,06/14/2019\n")
    table = read_table(Location(str(tmp_path / "t.csv")), Settings())
    assert [facts for *_, facts in table.rows] == ["", '{"taken": "2019-06-14"}']
    [note] = table.notes
    assert "two readings" in note


def test_a_table_gives_a_date_only_where_the_photo_has_none_and_a_copys_row_counts(tmp_path, client):
    collection = Collection(tmp_path, client).populate(12)
    collection.move("000.jpg", "IMG_20150510.jpg")
    shutil.copy(collection.images / "004.jpg", collection.images / "copy.jpg")
    cells = {"IMG_20150510.jpg": "2020", "001.jpg": "20190603", "002.jpg": "43617", "003.jpg": "1550102000"}
    lines = [f"{path},sea,{date}," for path, date in cells.items()] + ["copy.jpg,sky,,A+"]
    collection.table.write_text("\n".join(["path,tags,date,site", *lines]))
    run(Settings(images=collection.images, tags=collection.table, store=collection.store, **QUICK), client)
    catalog = collection.snapshot.catalog
    *dated, copied = catalog.ids_at([*cells, "004.jpg"]).values()
    assert list(map(catalog.taken_at, dated)) == ["2015-05-10", "2019-06-03", "", ""]
    assert catalog.values("facts", "columns", [copied]) == [[[("site", "A+")]]]


def test_seconds_that_a_camera_does_not_know():
    assert parse_degrees("56.0 30.0 nan S") == -56.5
