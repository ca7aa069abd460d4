"""Which files are one photo, what lies beside them, and which folders hold no originals."""

import json
import unicodedata
from contextlib import chdir

import pytest
from test_keywords import picture

from helpers import exiftool, in_process, preview, sidecar, tags_in
from tagprop import Settings
from tagprop.errors import InputError
from tagprop.sources.folders.listing import list_folder
from tagprop.sources.folders.pairs import companions_among
from tagprop.sources.folders.sidecar_names import photo_group_key
from tagprop.sources.names.spelling import spelling, tag_key
from tagprop.sources.tags.json_files import read_json
from tagprop.sources.tags.registry import SOURCES
from tagprop.sources.tags.word_list import read_word_list
from tagprop.sources.xmp.keywords import Keywords
from tagprop.store.files.locations import Location

SCREENSHOT = "Screenshot_20210304-101112_Some_Chat_App_xy"
EDITED = ["a", "a-ha editado", "b", "b-modifie\u0301", SCREENSHOT, f"{SCREENSHOT}-edi"]
FIELD_CASES = {
    "heic_beside_raw": {"a.heic": ["heron"]},
    "pixel_phone_raw_names": {
        "PXL_20230101_101112345.MP.jpg": ["sea"],
        "PXL_20250101_101112345.RAW-01.COVER.jpg": ["heron"],
    },
    "two_raw_files_and_a_jpeg": {"a.jpg": ["heron"]},
    "sidecar_names_its_extension": {"IMG_7.JPG": ["heron"], "IMG_7.PNG": ["screenshot"]},
    "commas_of_other_scripts": {"a.jpg": ["海", "空", "船"], "b.jpg": ["بحر", "قارب"]},
    "commas_of_other_scripts --tags tags.csv": {"a.jpg": ["海", "船"], "b.jpg": ["海"]},
    "direction_marks_in_keywords": {name: ["ים"] for name in ("a.jpg", "b.jpg", "c.jpg")},
    "exiftool_csv_dashes --tags tags.csv": {"a.jpg": ["boat", "sea"], "b.jpg": []},
    "exiftool_json_sidecar": {"a.jpg": ["Ann", "boat", "sea"]},
    "one_long_tag_in_a_text_file": {
        "a.jpg": ["boat", "creator:ann", "sea", "series:the long way to a small harbour"]
    },
    "picasa_ini_faces": {"a.jpg": ["Ann"]},
    "takeout_edited_copies": {f"{stem}.jpg": ["Ann"] for stem in EDITED},
    "waste_baskets_and_conversions": {
        "Takeout/Google Photos/Photos from 2019/a.jpg": [],
        "nextcloud/ann/files/c.jpg": [],
        "photoprism/originals/e.heic": [],
    },
}
PICASA = """[Picasa]\r
name=Holiday\r
[a [1].JPG]\r
faces=rect64(1e00280045006e00),123456789abcdef;rect64(2e00280055006e00),ffffffffffffffff\r
[Contacts2]\r
0123456789abcdef=Zoë;zoe@example.org;\r
a torn line\r
[b.png]\r
faces=rect64(1e00280045006e00),0123456789abcdef\r
[c.jpg]\r
faces=rect64(1e00280045006e00),1111111111111111\r
[b.png]\r
keywords=boat,sea\r
"""


def write(folder, files):
    """A file without content is a picture."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            picture(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


def listing_at(root):
    return list_folder(Location(str(root)), None, (), ())


def naming(extension, **fields):
    claim = f'xmlns:ps="http://ns.adobe.com/photoshop/1.0/" ps:SidecarForExtension="{extension}" xmp:Rating'
    return sidecar(**fields).replace(b"xmp:Rating", claim.encode())


@pytest.mark.parametrize(("case", "expected"), FIELD_CASES.items(), ids=list(FIELD_CASES))
def test_field_cases(shared, case, expected):
    name, *options = case.split()
    with chdir(shared / "field-cases-2" / name):
        assert json.loads(in_process("tags", "photos", "--json", *options)) == expected


def test_each_raw_file_goes_with_the_image_of_its_shot():
    shot, night = "x/PXL_20250101_101112345", "PXL_20250101_222222222"
    pairs = {
        "A.CR3": "a.HIF",
        "b.nef": "b.jpg",
        "b.dng": "b.jpg",
        f"{shot}.RAW-02.ORIGINAL.dng": f"{shot}.RAW-01.MP.COVER.jpg",
        f"{night}.dng": f"{night}.NIGHT.jpg",
        "renamed.RAW-02.ORIGINAL.dng": "renamed.RAW-01.jpg",
    }
    others = [
        "b.heic",
        f"{shot}.RAW-01.MP.COVER~2.jpg",
        "trip.1.dng",
        "trip.2.jpg",
        "x/b.nef",
        "c.dng",
        "c.png",
    ]
    assert companions_among({*pairs, *pairs.values(), *others}) == pairs
    assert all(photo_group_key(raw) == photo_group_key(photo) for raw, photo in pairs.items())


def test_a_photo_has_what_lies_beside_each_of_its_raw_files(tmp_path):
    shot = "PXL_20250101_101112345"
    picture(tmp_path / f"{shot}.MP.jpg")
    for suffix in ("dng", "nef"):
        (tmp_path / f"{shot}.{suffix}").write_bytes((tmp_path / f"{shot}.MP.jpg").read_bytes())
    write(tmp_path, {f"{shot}.xmp": sidecar(dc=["sea"]), f"{shot}.dng.txt": "boat"})
    write(tmp_path, {f"{shot}.nef.json": json.dumps({"people": [{"name": "Ann"}]})})
    assert tags_in(tmp_path) == {f"{shot}.MP.jpg": ["Ann", "boat", "sea"]}


@pytest.mark.parametrize(
    ("extension", "owners"),
    [("png", ["a.png"]), ("JPEG", ["a.jpg"]), ("NEF", ["a.jpg"]), ("CR2", ["a.jpg", "a.png"])],
)
def test_a_sidecar_that_names_an_extension_is_that_images_alone(tmp_path, extension, owners):
    write(tmp_path, {"a.jpg": None, "a.png": None, "a.xmp": naming(extension, dc=["sea"])})
    (tmp_path / "a.nef").write_bytes((tmp_path / "a.jpg").read_bytes())
    assert [path for path, tags in tags_in(tmp_path).items() if tags] == owners
    names = listing_at(tmp_path).sidecar_names
    may_write = [path for path in ("a.jpg", "a.png") if not names.is_shared("a.xmp", path)]
    assert may_write == (owners if len(owners) == 1 else [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("海、船\uff0c空", ["海", "空", "船"]),
        ("Curie, Marie\uff1b lab", ["Curie, Marie", "lab"]),
        ("بحر؛ قارب", ["بحر", "قارب"]),
        ("朝、海に船が浮かんでいる。", []),
        ("boat, sea, the long way to a small harbour", ["boat", "sea", "the long way to a small harbour"]),
        ("boat\ntitle:who is afraid of the sea?", ["boat", "title:who is afraid of the sea?"]),
        ("boat\nsea\nWe took this from the pier.", ["boat", "sea"]),
        ("Today, however, a boat lies at anchor in the bay.", []),
        ("in the morning, after the rain, a boat lies at anchor in the bay", []),
        ("Harbour\nA boat lies at anchor in a quiet bay", []),
    ],
)
def test_a_list_in_a_text_file_is_told_from_a_caption(tmp_path, text, expected):
    write(tmp_path, {"a.jpg": None, "a.txt": text})
    assert tags_in(tmp_path) == {"a.jpg": expected}


def test_the_commas_of_other_scripts_count_as_commas_in_tables_and_keywords(tmp_path):
    picture(tmp_path / "a.jpg", xmp=sidecar(dc=["海、船"]))
    write(tmp_path, {"tags.csv": "path,tags\na.jpg,海、船\n"})
    assert "--tag-separator '、'" in preview(Settings(images=tmp_path))[1][0]
    with pytest.raises(InputError, match="--tag-separator '、'"):
        tags_in(tmp_path, tags=tmp_path / "tags.csv")
    for table in ({}, {"tags": tmp_path / "tags.csv"}):
        assert tags_in(tmp_path, tag_separator=",", **table) == {"a.jpg": ["海", "船"]}


def test_invisible_marks_make_no_new_tag_but_joiners_are_spelling():
    forms = ["Tel Aviv", "\u2067 Tel Aviv\u2069", "\ufeffTel\u200e Aviv\u200b", "Tel A\u00adviv\u200c"]
    assert set(map(tag_key, forms)) == {"tel aviv"} and spelling(forms[1]) == "Tel Aviv"
    assert tag_key("نامه\u200cای") != tag_key("نامهای") and tag_key("\u200f") == ""


@pytest.mark.parametrize("options", [[], ["-G"], ["-g1", "-struct", "-l"], ["-f", "-Subject", "-all", "-G1"]])
def test_the_json_that_exiftool_prints_gives_the_tags_of_the_image_itself(tmp_path, options):
    edits = [f"-XMP:Subject={keyword}" for keyword in ("Heron", "2019", "guess")]
    edits += [f"-HierarchicalSubject={keyword}" for keyword in ("Birds|Heron", "TagProp|guess")]
    face = "-RegionInfo={RegionList=[{Name=Ann,Type=Face}]}"
    date = "-DateTimeOriginal=1985:07:14 12:00:00"
    for name, its_edits in {"a.jpg": [*edits, face], "b.jpg": ["-IPTC:Keywords=sea", date]}.items():
        original = picture(tmp_path / name)
        exiftool("-overwrite_original", *its_edits, original)
        write(tmp_path / "plain", {name: None, f"{name}.json": exiftool("-json", *options, original)})
    expected = {"a.jpg": ["2019", "Ann", "Birds", "Heron"], "b.jpg": ["sea"]}
    assert tags_in(tmp_path / "plain", learn_ancestors=True) == expected
    assert read_json(Location(str(tmp_path / "plain/b.jpg.json"))).taken == "1985-07-14T12:00:00"


@pytest.mark.parametrize(
    ("image", "json_name", "belongs"),
    [
        ("a-editat.jpg", "a.jpg.json", True),
        (unicodedata.normalize("NFD", "a-編集済み.jpg"), "a.jpg.json", True),
        ("a-ha editado.jpg", "a.HEIC.supplemental-metadata.json", True),
        ("a-edited(1).jpg", "a.jpg(1).json", True),
        ("a(1)-bearbeitet.jpg", "a.jpg.supplemental-metadata(1).json", True),
        (f"{'x' * 46}-.jpg", f"{'x' * 46}.json", True),
        ("a-e.jpg", "a.jpg.json", False),
        ("a-night.jpg", "a.jpg.json", False),
    ],
)
def test_an_edited_copy_shares_the_json_of_its_original(tmp_path, image, json_name, belongs):
    write(tmp_path, {image: None, json_name: json.dumps({"people": [{"name": "Ann"}]})})
    assert tags_in(tmp_path) == {image: ["Ann"] * belongs}
    # Or a run might give them to different tasks.
    assert photo_group_key(image) == photo_group_key(json_name)


@pytest.mark.parametrize(
    ("timestamp", "taken"),
    [("1560600000", "2019-06-15T12:00:00"), (-86_400, "1969-12-31T00:00:00"), ("0", ""), ("9" * 30, "")],
)
def test_takeouts_date(tmp_path, timestamp, taken):
    write(tmp_path, {"a.json": json.dumps({"photoTakenTime": {"timestamp": timestamp}})})
    assert read_json(Location(str(tmp_path / "a.json"))).taken == taken


@pytest.mark.parametrize("name", [".picasa.ini", "Picasa.ini"])
def test_picasas_faces_and_keywords(tmp_path, name):
    write(
        tmp_path, {"x/a [1].jpg": None, "x/b.png": None, "x/c.jpg": None, "b.png": None, f"x/{name}": PICASA}
    )
    tags, [note] = preview(Settings(images=tmp_path))
    assert tags == {"b.png": [], "x/a [1].jpg": ["Zoë"], "x/b.png": ["Zoë", "boat", "sea"], "x/c.jpg": []}
    assert "faces whose names" in note and "1 (x/c.jpg)" in note
    assert not any(tags_in(tmp_path, exclude=[name]).values())
    write(tmp_path, {f"x/{name}": PICASA.encode("cp1252")})
    assert f"could not be read: 1 (x/{name}: it is not utf-8" in preview(Settings(images=tmp_path))[1][0]


def test_names_of_faces_alone_leave_a_photos_tags_open(tmp_path):
    class Files:
        def parse_sidecars(self, names, parse):
            parsed = {name: parse(Location(str(tmp_path / name))) for its in names.values() for name in its}
            return {name: Keywords.from_text(keywords.to_text()) for name, keywords in parsed.items()}

    write(tmp_path, {"a [1].jpg": None, "b.png": None, ".picasa.ini": PICASA})
    write(tmp_path, {"b.png.json": json.dumps({"people": [{"name": "Ann"}]})})
    listing = listing_at(tmp_path)
    partial = [
        source.read(listing, Settings(images=tmp_path), list(listing.images), Files()).partial
        for source in SOURCES.values()
        if source.name in ("JSON files", "picasa")
    ]
    assert partial == [{"b.png": {"ann"}}, {"a [1].jpg": {"zoë"}}]


def test_a_url_passes_over_the_same_folders_as_a_disk(tmp_path):
    kept = ["a.jpg", "Bin/a.jpg", "sidecar/a.jpg", "cached-not/a.jpg", "x/thumbs/a.jpg", "upload/a.jpg"]
    markers = ["CACHEDIR.TAG", "cached/CACHEDIR.TAG", "x/y/CACHEDIR.TAG", "thumbs/.immich", "upload/.immich"]
    markers += ["2019/Trash/a.jpg.supplemental-metadata.json"]
    ignored = ["cached", "x/y", "thumbs", "2019/Trash", "Google Fotos/Papierkorb", "ann/files_versions"]
    ignored += ["storage/sidecar", "__groupfolders/trash"]
    files = [*kept, *markers, ".picasa.ini", *(f"{folder}/inner/a.jpg" for folder in ignored)]
    remote = Location(f"memory://{tmp_path.name}")
    for root in (Location(str(tmp_path)), remote):
        for name in files:
            (root / name).write(b"x")
        listing = list_folder(root, None, (), ())
        assert sorted(listing.images) == sorted(kept) and list(listing.sidecars) == [".picasa.ini/a.jpg"]
    remote.remove()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("words.txt", "```\nboat\nsea\n```"),
        ("words.md", "# Words\r\n\r\n  ~~~~ text\r\nboat\r\nsea\r\n  ~~~~\r\n"),
        ("words.txt", "```\r## At the coast\r- boat\r* sea\r---\r```\r"),
        ("words.txt", "1. boat\n2. sea\n"),
        ("words.csv", "```csv\ntag\nboat\nsea\n```\n"),
    ],
)
def test_markdown_is_no_part_of_a_word(tmp_path, name, text):
    write(tmp_path, {name: text})
    words = read_word_list(Location(str(tmp_path / name)), "utf-8")
    assert [word.keyword for word in words] == [("boat",), ("sea",)]


def test_a_word_keeps_marks_that_are_its_own(tmp_path):
    own = ["1. FC Köln", "-isms", "#sunset", "C++"]
    write(tmp_path, {"words.txt": "\n".join([*own, "- Birds", "  - Heron"])})
    words = read_word_list(Location(str(tmp_path / "words.txt")), "utf-8")
    assert ["|".join(word.keyword) for word in words] == [*own, "Birds", "Birds|Heron"]
