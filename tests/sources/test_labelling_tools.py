"""The tables that labelling tools export, and the limits on a table."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)

import json
import os
import subprocess
import sys

import numpy as np
import pandas
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from test_keywords import picture
from test_tables import COCO, EXPECTED, read  # noqa: F401 (a fixture)

from helpers import COMMAND, exiftool
from tagprop import InputError, Settings
from tagprop.catalog.engine import temporary_engine
from tagprop.catalog.matching import match_paths, match_rest_by_ends
from tagprop.settings import Vectors
from tagprop.sources import user_files
from tagprop.sources.tables.formats import json_files
from tagprop.sources.tables.tag_tables import read_table
from tagprop.sources.tables.vectors import open_vectors
from tagprop.store.files.locations import Location

UPLOADED, SERVED = "/data/upload/4/0a1b2c3d-%C3%A9.jpg", "/data/local-files/?d=Pictures/b.jpg"
FRAME = pandas.DataFrame({"path": list(EXPECTED), "tags": list(EXPECTED.values())})


def answer(*values, **more):
    return {"result": [{"value": value} for value in values], **more}


def classified(*labels):
    return {"_cls": "Classifications", "classifications": [{"label": label} for label in labels]}


EXPORTS = {
    "studio.json": [
        {
            "data": {"image": UPLOADED},
            "annotations": [answer({"choices": ["sea"]}, {"x": 1, "rectanglelabels": ["2019"]})],
        },
        {
            "data": {"image": SERVED},
            "annotations": [
                answer({"taxonomy": [["Nature", "sea"], ["sky"]]}),
                answer({"choices": ["no"]}, was_cancelled=True),
            ],
            "predictions": [answer({"choices": ["no"]})],
        },
    ],
    "studio-min.json": [
        {"image": UPLOADED, "id": 1, "annotator": 1, "choice": {"choices": ["sea", "2019"]}},
        {"image": SERVED, "id": 2, "annotator": 1, "choice": "sea"},
        {"image": SERVED, "id": 2, "annotator": 2, "choice": "sky"},
    ],
    "boxes.csv": 'image,label\né.jpg,"[{""x"":1,""labels"":[""sea""]},'
    '{""polygonlabels"":[""2019""]}]"\nb.jpg,sea\nb.jpg,sky',
    "cvat.xml": '<annotations><meta><label name="no"/></meta>'
    '<image name="a/é.jpg" subset="default"><tag label="sea"/>'
    '<box label="2019"><attribute name="no"/></box></image><image name="b.jpg"><tag label="sea"/>'
    '<polygon label="sky"/></image></annotations>',
    "datumaro.json": {
        "categories": {"label": {"labels": [{"name": name} for name in ("sea", "sky", "2019")]}},
        "items": [
            {"id": name, "annotations": [{"label_id": 0}, {"label_id": other}]}
            for name, other in (("a/é", 2), ("b", 1))
        ],
    },
    "labels.json": {
        "classes": ["sea", "sky"],
        "labels": {"é": ["sea", {"label": "2019"}], "b": [{"label": 0}, "1", 1.0], "c": None},
    },
    "samples.json": {
        "samples": [
            {
                "filepath": "data/a/é.jpg",
                "tags": ["train"],
                "truth": classified("sea", "2019"),
                "predictions": classified("no"),
            },
            {"filepath": "/home/x/b.jpg", "tags": ["to_review"], "truth": classified("sea", "sky")},
            {
                "filepath": "data/c.jpg",
                "tags": ["to_review"],
                "yolo": {"_cls": "Classification", "label": "no", "confidence": 0.4},
            },
        ]
    },
    "coco.json": COCO,
    "open-images.csv": "ImageID,Source,LabelName,Confidence\né,h,sea,1\né,h,2019,0.9\n"
    "b,h,sea,1\nb,h,sky,1\nb,h,no,0\nc,h,no,0",
    "kaggle.csv": "image_name,tags\né,sea 2019\nb,sea sky\nb,sea\n",
    "windows.csv": "path,tags\nD:\\Photos\\A\\é.jpg,sea;2019\nfile:///C:/Old/b.jpg,sea;sky\n",
    "pandas.csv": FRAME.to_csv(),
    "numpy.csv": FRAME.assign(tags=[np.array(tags) for tags in FRAME.tags]).to_csv(),
    "sets.csv": FRAME.assign(tags=[set(np.array(tags)) for tags in FRAME.tags]).to_csv(),
    "mapping.json": EXPECTED,
    **{
        f"{shape}.json": FRAME.to_json(orient=shape)
        for shape in ("columns", "index", "split", "table", "records")
    },
}


def text_of(name):
    return (
        EXPORTS[name]
        if isinstance(EXPORTS[name], str)
        else json.dumps(EXPORTS[name], ensure_ascii=False, indent=1)
    )


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_as_it_is_and_as_windows_saves_it(read, name, monkeypatch):
    assert read(text_of(name), name)[0] == EXPECTED
    monkeypatch.setattr(user_files, "_CHUNK_BYTES", 101)
    for encoding in ("utf-8-sig", "utf-16"):
        assert read(text_of(name).replace("\n", "\r\n").encode(encoding), name)[0] == EXPECTED


@pytest.mark.parametrize("name", ["studio.json", "coco.json", "samples.json"])
def test_a_large_document_is_streamed(read, name, monkeypatch):
    for limit in ("MAX_WHOLE_BYTES", "_MAX_WHOLE_LIST_BYTES"):
        monkeypatch.setattr(json_files, limit, 10)
    assert read(text_of(name).encode("utf-16"), name)[0] == EXPECTED
    with pytest.raises(InputError, match="not valid JSON"):
        read(text_of(name)[:-30], name)
    with pytest.raises(InputError, match="read whole"):
        read(text_of("labels.json"), name)


@pytest.mark.parametrize("options", [["-csv"], ["-csv", "-G1"], ["-json"]])
def test_exiftools_own_tables(read, tmp_path, options):
    for (name, tags), field in zip(EXPECTED.items(), ("XMP:Subject", "IPTC:Keywords", "Title"), strict=True):
        exiftool(
            "-overwrite_original",
            f"-{field}=",
            *(f"-{field}={tag}" for tag in tags),
            picture(tmp_path / name),
        )
    assert read(exiftool(*options, "-r", "-ext", "jpg", tmp_path), f"table.{options[0][1:]}") == (
        EXPECTED,
        [],
    )


def test_names_with_spaces_stay_whole_where_little_speaks_for_splitting(read):
    found, [note] = read("path,tags\nb.jpg,sea lion\nc.jpg,sea\n")
    assert found["b.jpg"] == ["sea lion"] and "--tag-separator ' '" in note
    assert read("path,tags\nb.jpg,sea lion\nc.jpg,polar bear\n")[1] == []
    assert read("path,tags\nb,New York\nc,York\n")[0]["b.jpg"] == ["New York"]
    assert read("path,tags\nb.jpg,16 0\nc.jpg,5\n")[0]["b.jpg"] == ["0", "16"]


@pytest.mark.parametrize(
    "content",
    [
        "SourceFile,Subject\nb.jpg,sea;sky\n",
        "path,tags,confidence\nb.jpg,sea;sky,0.4\n",
        "path,sea,sky,taxonomy\nb.jpg,1,1,Water\n",
        "filename,sourcefile,label,choice\nb.jpg,scan.tif,sea;sky,first\n",
        "path,tags\nb.jpg,\"['sea', nan, 'sky']\"\n",
        "path,tags\nb.jpg,[sea;sky]\n",
    ],
)
def test_a_table_that_only_resembles_a_tools_is_read_plainly(read, content):
    assert read(content)[0]["b.jpg"] == ["sea", "sky"]


def test_val_is_measured_on_only_for_want_of_a_test_split(tmp_path):
    for of_test, expected in (("", {"b", "c"}), ("sea", {"c"})):
        (tmp_path / "t.csv").write_text(
            f"path,tags,split\na,sea,train2017\nb,sea,Validation\nc,{of_test},test\n"
        )
        rows = read_table(Location(str(tmp_path / "t.csv")), Settings()).rows
        assert {path for path, _, is_test, _ in rows if is_test} == expected


FILES = ["a.jpg", "2019/a.jpg", "2020/a.jpg", "2019/b c.jpg", "2019/c.png"]
WRITTEN = [
    "/old/2019/a.jpg",
    "/x/a.jpg",
    "/y/a.jpg",
    "2021/c.png",
    "c",
    "/photos/2020/c.png",
    "../0a1b2c3d-b_c.jpg",
    "2020/a.jpg",
]


def by_ends(files, written):
    """The file that each written path matches, if any."""
    with temporary_engine() as engine:
        engine.put_paths("existing", files)
        engine.put_texts("written", "written", written)
        match_paths(engine, "written", "existing", "/photos")
        match_rest_by_ends(engine, "existing", "/photos")
        return {text: os.fsdecode(path) for text, path in engine.rows("FROM matched") if path}


def test_a_path_matches_by_its_end_only_where_that_is_clear():
    expected = {"/old/2019/a.jpg": "2019/a.jpg", "c": "2019/c.png", "../0a1b2c3d-b_c.jpg": "2019/b c.jpg"}
    assert by_ends(FILES, WRITTEN) == expected | {"2020/a.jpg": "2020/a.jpg"}
    assert by_ends(["a.jpg"], ["a.jpg", "gone/a.jpg"]) == {"a.jpg": "a.jpg"}
    assert by_ends(["2020/a.jpg"], ["/old/a.jpg"]) == {"/old/a.jpg": "2020/a.jpg"}
    assert list(by_ends(["2020/a.jpg", "2020/b.jpg"], ["/old/2019/a.jpg", "/old/2020/b.jpg"])) == [
        "/old/2020/b.jpg"
    ]
    twice = ["/data/upload/1/0a1b2c3d-a_1.jpg", "/data/upload/1/12345678-a_1.jpg"]
    found = by_ends(["x/a (1).jpg", "001.jpg", "x/b.jpg", "x/b.cr2"], [*twice, "20190704-001.jpg", "b"])
    assert found == dict.fromkeys(twice, "x/a (1).jpg") | {"b": "x/b.jpg"}


@given(st.lists(st.sampled_from(FILES), unique=True), st.lists(st.sampled_from(WRITTEN), unique=True))
def test_ends_match_only_existing_files_whatever_the_order(files, written):
    found = by_ends(files, written)
    assert set(found.values()) <= set(files) and found == by_ends(files[::-1], written[::-1])


def test_a_missing_chunk_of_vectors_is_named_and_real_zeros_are_not(tmp_path):
    (tmp_path / "v.txt").write_text("\n".join(f"{row}.jpg" for row in range(10)))
    array = zarr.create_array(tmp_path / "v.zarr", shape=(10, 4), chunks=(4, 2), dtype="f4")
    array[:] = np.arange(40).reshape(10, 4) * (np.arange(10) != 1)[:, None]
    vectors = open_vectors(Vectors(file=tmp_path / "v.zarr", distance="l2"))
    (tmp_path / "v.zarr/c/1/1").unlink()
    assert vectors.take(np.array([1, 9])).sum() == 150
    with pytest.raises(InputError, match=r"rows 4 to 7, which begin with 4\.jpg"):
        vectors.take(np.arange(10))


def under_a_cap(tmp_path, name):
    picture(tmp_path / "photos/a.jpg")
    command = [
        "prlimit",
        f"--data={600 * 2**20}",
        *COMMAND,
        "tags",
        tmp_path / "photos",
        "--tags",
        tmp_path / name,
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("t.csv", "path,tags,note\n", "a.jpg,sea,{}\n", ""),
        ("t.jsonl", "", '{{"path": "a.jpg", "tags": ["sea"], "note": "{}"}}\n', ""),
        ("t.json", "[", '{{"path": "a.jpg", "tags": ["sea"], "note": "{}"}},', "{}]"),
    ],
)
def test_a_table_of_500_megabytes_is_read_and_one_such_row_refused_under_a_cap(
    tmp_path, name, start, row, end
):
    for block, expected in ((row.format("x" * 2000) * 500, "a.jpg: sea"), ("x" * 10**6, "past the limit")):
        with (tmp_path / name).open("w") as file:
            file.writelines([start, '"' * (block[0] == "x"), *[block] * 500, end])
        result = under_a_cap(tmp_path, name)
        (tmp_path / name).unlink()
        assert expected in result.stdout + result.stderr and "Traceback" not in result.stderr, result.stderr
