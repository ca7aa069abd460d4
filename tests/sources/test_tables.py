import json
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import preview
from tagprop import InputError, Settings
from tagprop.jobs.scan.preview import open_preview

EXPECTED = {"a/é.jpg": ["2019", "sea"], "b.jpg": ["sea", "sky"], "c.jpg": []}
CLEAN = "path,tags\na/é.jpg,sea;2019\nb.jpg,sea;sky\n"
COCO = {
    "images": [
        {"id": 1, "file_name": "a/é.jpg"},
        {"id": 2, "file_name": "b.jpg"},
        {"id": 3, "file_name": "c.jpg"},
    ],
    "categories": [{"id": 7, "name": "sea"}, {"id": 8, "name": "sky"}, {"id": 9, "name": "2019"}],
    "annotations": [
        {"image_id": image, "category_id": tag} for image, tag in [(1, 7), (1, 9), (2, 7), (2, 7), (2, 8)]
    ],
}


@pytest.fixture
def read(tmp_path):
    for name in EXPECTED:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def read(content, name="tags.csv", **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return preview(Settings(images=tmp_path, tags=tmp_path / name, **settings))

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        'sep=;\nPath;Tags\na/é.jpg;"sea;2019"\nb.jpg;"sea;sky"\n',
        'My photos, 2019\n\n" PATH ",Tags,,\n,,,\n"a/é.jpg", "sea; 2019;",,\n\nb.jpg,Sea;sky;sea\n',
        "note,tags,path\nold,sea;2019,a\\é.jpg\nnew,sea;sky,./B.JPG\n",
        CLEAN.replace("sky", "sky\0"),
        unicodedata.normalize("NFD", CLEAN),
        'path,tags\na/é.jpg,"sea\n2019"\npath,tags\nb.jpg,sea;sky\nc.jpg\n',
        "File name,Tag\na/é.jpg,sea\nb.jpg,sea\na/é.jpg,2019\nb.jpg,sky\n",
        "path;sea;sky;2019\na/é.jpg;1.00E+00;0;TRUE\nb.jpg;1,0;x;\nc.jpg;0;0;0\n",
    ],
)
def test_tables_as_people_save_them(read, content):
    assert read(content) == (EXPECTED, [])


def test_other_formats_and_named_columns(read, tmp_path):
    pq.write_table(
        pa.table({"path": list(EXPECTED), "tags": list(EXPECTED.values())}), tmp_path / "tags.parquet"
    )
    lines = '{"path": "a/é.jpg", "tags": ["sea", 2019]}\n\n{"Path": "b.jpg", "Tags": "sea;sky"}\n'
    named = 'Bild,Wörter\na/é.jpg,"sea,2019"\nb.jpg,"sea, sky"\n'.encode("cp1252")
    assert (
        read(None, "tags.parquet")[0]
        == read(lines, "tags.jsonl")[0]
        == read(json.dumps(COCO), "coco.json")[0]
        == EXPECTED
    )
    assert (
        read(named, path_column="bild", tags_column="Wörter", tag_separator=",", encoding="windows-1252")[0]
        == EXPECTED
    )
    assert read(CLEAN.replace("b.jpg", str(tmp_path / "b.jpg")))[0] == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('path,tags\nb.jpg,"sea, sky"\n', "row 2.*--tag-separator ','"),
        ("path,tags\nb.jpg,sea|sky\n", r"--tag-separator '\|'"),
        ("path,tags\nb.jpg,sea,sky\n", "row 2: there are more cells"),
        ('path,tags\nb.jpg,"sea\nc.jpg,sky\n', "quotation marks"),
        ("path,tags,split\nb.jpg,sea,other\n", "row 2: the split is 'other'"),
        ("path,caption\nb.jpg,the sea\n", "no `tags` column"),
        ("path,sea\nb.jpg,1\nc.jpg,2\n", "row 3: column 'sea' holds '2'"),
        ("path,tags\nb.jpg,['sea' ... 'sky']\n", "row 2: it begins as a list"),
        ("path,keywords,labels\nb.jpg,sea,sky\n", "Choose one"),
        ("b.jpg,sea\n", "no header"),
        ("", "no header"),
        (CLEAN.encode("cp1252"), "line 2.*--encoding"),
        ("path,tags\nb/é.jpg,sea\n", "No row.*'b/é.jpg'"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_comma_can_be_part_of_a_tag(read):
    assert read('path,tags\nb.jpg,"Paris, France"\n', tag_separator=";")[0]["b.jpg"] == ["Paris, France"]
    assert read('{"path": "b.jpg", "tags": ["a, b;c"]}', "tags.jsonl")[0]["b.jpg"] == ["a, b;c"]


def test_rows_that_match_no_file_are_counted_and_shown(read):
    assert read(CLEAN + "gone.jpg,sea\n")[1] == ["Paths in the tag table that match no file: 1 (gone.jpg)."]


def test_the_split_is_read_in_any_case(read, tmp_path):
    read("path,tags,Split\nb.jpg,sea, TEST\nc.jpg,sea,\n")
    settings = Settings(images=tmp_path, tags=tmp_path / "tags.csv")
    with open_preview(settings) as previewed:
        previewed.read_tags(previewed.n_images)
        assert list(previewed.tags_by_path("test")) == [("b.jpg", ["sea"])]
        assert ("c.jpg", ["sea"]) in previewed.tags_by_path("NOT test")


def test_the_vocabulary_merges_spellings_and_follows_its_settings(read):
    table = "path,tags\na/é.jpg,Café;ocean;todo\nb.jpg,cafe\u0301;Sea;rare\nc.jpg, Café ;TODO\n"
    found, _ = read(table, synonyms={"Ocean": "Sea"}, exclude_tags=["ToDo"], min_count=2)
    assert found == {"a/é.jpg": ["Café", "Sea"], "b.jpg": ["Café", "Sea"], "c.jpg": ["Café"]}
    with pytest.raises(InputError, match="circle"):
        read(table, synonyms={"ocean": "sea", "sea": "ocean"})


def test_what_may_be_misread_is_noted(read):
    assert "'a, b' in row 4" in read(CLEAN + 'c.jpg,"a, b"\n')[1][0]
    assert "0/1 columns checked" in read("path,label,checked\nb.jpg,sea,1\nc.jpg,sea,0\n")[1][0]


def test_a_tag_is_not_taken_for_the_header(read):
    assert read("path\ttags\nb.jpg\ttree, path\n", tag_separator=",")[0]["b.jpg"] == ["path", "tree"]
