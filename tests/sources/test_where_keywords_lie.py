"""Keywords in every place and form that photo tools leave them, and the owner's deletions."""

import json
import os
import struct

import numpy as np
import pytest
from test_decoding import dng_of
from test_keywords import picture

from helpers import cli, exiftool, preview, sidecar, tags_in
from tagprop import Settings
from tagprop.sources.metadata.containers import blocks_in
from tagprop.sources.xmp import keywords

DAY = 86_400
ADOBE, EXIFTOOL = "Adobe XMP Core 7.0", "Image::ExifTool 13.00"


def by(toolkit, packet):
    return packet.replace(b"<x:xmpmeta", f'<x:xmpmeta x:xmptk="{toolkit}"'.encode())


def notes_on(folder, **settings):
    return " ".join(preview(Settings(images=folder, **settings))[1])


def write(path, *edits):
    exiftool("-overwrite_original", *edits, path)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32-be", "utf-8-sig"])
def test_xmp_in_each_form_of_unicode(tmp_path, encoding):
    packet = (sidecar(dc=["Łódź"]).decode() + " \0").encode(encoding)
    picture(tmp_path / "a.jpg", xmp=packet)
    picture(tmp_path / "b.jpg")
    (tmp_path / "b.xmp").write_bytes(packet)
    assert preview(Settings(images=tmp_path)) == ({"a.jpg": ["Łódź"], "b.jpg": ["Łódź"]}, [])


def test_keywords_in_extended_xmp(tmp_path):
    many = [f"keyword {number:05}" for number in range(4000)]
    (tmp_path / "arguments").write_text("\n".join(f"-XMP:Subject={keyword}" for keyword in many))
    write(path := picture(tmp_path / "a.jpg"), "-@", tmp_path / "arguments")
    assert path.read_bytes().count(b"xmp/extension/") > 1 and tags_in(tmp_path) == {"a.jpg": many}


def test_iptc_in_another_code_page(tmp_path):
    write(picture(tmp_path / "a.jpg"), "-charset", "iptc=cyrillic", "-IPTC:Keywords=море")
    assert "--encoding" in notes_on(tmp_path)
    assert preview(Settings(images=tmp_path, encoding="windows-1251")) == ({"a.jpg": ["море"]}, [])


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (
            "-RegionInfo={RegionList=[{Name=Ann,Type=Face},{Name=AF,Type=Focus},{Name=Unknown,Type=Face}]}",
            "Ann",
        ),
        ("-RegionInfoMP={Regions=[{PersonDisplayName=Ann}]}", "Ann"),
        ("-PersonInImage=Ann", "Ann"),
        ("-LastKeywordXMP=Birds/Heron", "Birds;Heron"),
        ("-XMP-mediapro:CatalogSets=Birds|Heron", "Birds;Heron"),
        ("-XMP-mwg-kw:KeywordInfo={Hierarchy=[{Keyword=Birds,Children=[{Keyword=Heron}]}]}", "Birds;Heron"),
        (
            '-XMP-acdsee:Categories=<Categories><Category Assigned="0">Birds<Category Assigned="1">Heron'
            "</Category></Category></Categories>",
            "Birds;Heron",
        ),
        ("-XMP:Subject=Birds > Heron", "Birds;Heron"),
        ("-XMP:Subject=Heron < Birds", "Birds;Heron"),
        ("-IPTC:Keywords=|Birds|Heron", "Birds;Heron"),
    ],
)
def test_people_and_each_programs_hierarchy(tmp_path, edit, expected):
    write(picture(tmp_path / "a.jpg"), edit)
    assert tags_in(tmp_path, learn_ancestors=True) == {"a.jpg": expected.split(";")}


def test_what_may_be_one_name_is_split_only_on_evidence_or_request(tmp_path):
    picture(tmp_path / "a.jpg", xmp=sidecar(dc=["AC/DC", "boat, sea"]))
    write(picture(tmp_path / "windows.jpg"), "-XMP:Subject=Birds/Heron", "-LastKeywordXMP=Birds/Heron")
    assert tags_in(tmp_path) == {"a.jpg": ["AC/DC", "boat, sea"], "windows.jpg": ["Heron"]}
    assert "--tag-separator ','" in notes_on(tmp_path) and not notes_on(tmp_path, tag_separator=";")
    assert tags_in(tmp_path, tag_separator=",", hierarchy_separator="/")["a.jpg"] == ["DC", "boat", "sea"]


def test_keywords_inside_raw_files_alone_and_beside_a_jpeg(tmp_path):
    dng, jpeg = dng_of(np.ones((48, 64), np.uint16)), picture(tmp_path / "pair.jpg", xmp=sidecar(dc=["sea"]))
    for name, edit in (("alone.dng", "-IPTC:Keywords=heron"), ("pair.dng", "-XMP:Subject=heron")):
        (tmp_path / name).write_bytes(dng)
        write(tmp_path / name, edit)
    # The other three have only the outer structure of a camera's file.
    (tmp_path / "olympus.orf").write_bytes(b"IIRO" + (tmp_path / "pair.dng").read_bytes()[4:])
    header = b"FUJIFILMCCD-RAW ".ljust(84, b"\0") + struct.pack(">II", 92, jpeg.stat().st_size)
    (tmp_path / "fuji.raf").write_bytes(header + jpeg.read_bytes())
    box = b"uuid" + bytes.fromhex("be7acfcb97a942e89c71999491e3afac") + sidecar(dc=["boat"])
    (tmp_path / "canon.cr3").write_bytes(b"\0\0\0\x0cftypcrx " + (len(box) + 4).to_bytes(4) + box)
    expected = {"alone.dng": ["heron"], "canon.cr3": ["boat"], "fuji.raf": ["sea"], "olympus.orf": ["heron"]}
    assert tags_in(tmp_path) == expected | {"pair.jpg": ["heron", "sea"]}
    (tmp_path / "pair.xmp").write_bytes(by(ADOBE, sidecar()))
    assert tags_in(tmp_path)["pair.jpg"] == ["sea"]


@pytest.fixture
def beside(tmp_path):
    """Each image's expected tags, which lie in files beside it."""
    long = "Screenshot_2019-06-03-14-05-09-123_com.example.app"
    files = {
        "a.jpg": ("a.txt", "boat, sea", ["boat", "sea"]),
        "b.jpg": ("B.JPG.TXT", "\ufeffCurie, Marie\r\n\r\nlab\r\n", ["Curie, Marie", "lab"]),
        "caption.jpg": ("caption.txt", "A boat lies at anchor in a quiet bay, at dusk.", []),
        "box.jpg": ("box.txt", "0 0.5 0.5 0.2 0.3", []),
        "c.jpg": ("c.jpg.supplemental-metadata.json", "Ann", ["Ann"]),
        "c(1).jpg": ("c.jpg.supplemental-metadata(1).json", "Bo", ["Bo"]),
        "c-edited.jpg": ("c.jpg.supplemental-metadata.json", "Ann", ["Ann"]),
        "d.jpg": ("d.jpg.json", "Cy", ["Cy"]),
        f"{long}.jpg": (f"{long[:46]}.json", "Di", ["Di"]),
        "e.jpg": ("e_01.jpg.xmp", "heron", ["heron"]),
        "f.jpg": ("other.xmp", "lost", []),
        "f_01.jpg": ("f_01.jpg.xmp", "gull", ["gull"]),
    }
    for number, (image, (name, content, _)) in enumerate(files.items()):
        picture(tmp_path / "photos" / image, comment=str(number))
        forms = {".json": json.dumps({"people": [{"name": content}]}), ".xmp": sidecar(dc=[content]).decode()}
        (tmp_path / "photos" / name).write_text(forms.get((tmp_path / name).suffix, content))
    return {image: tags for image, (_, _, tags) in files.items()}


def test_text_files_takeout_and_duplicates_are_read_and_summed_up(tmp_path, beside):
    for folder in ("@Recently-Snapshot", "Cat Previews.lrdata", "My.photoslibrary/resources", "thumbs"):
        (tmp_path / "photos" / folder).mkdir(parents=True)
        picture(tmp_path / "photos" / folder / "a.jpg")
    (tmp_path / "photos/thumbs/.immich").touch()
    picture(tmp_path / "photos/My.photoslibrary/originals/a.jpg")
    result = cli("tags", tmp_path / "photos", "--json")
    assert json.loads(result.stdout) == beside | {"My.photoslibrary/originals/a.jpg": []}
    for line in (
        "Images with tags in a text file: 2 (such as a.jpg)",
        "Images with people in a JSON file: 5",
        "folders that hold no originals: 4",
        "that match no image: 1 (other.xmp)",
        "were not read as tags: 2 (such as box.txt)",
    ):
        assert line in " ".join(result.stderr.split())


@pytest.mark.slow
def test_a_run_reads_the_same_in_the_smallest_shares_and_again_under_new_rules(
    tmp_path, beside, client, monkeypatch
):
    import tagprop
    from tagprop.jobs.scan import listing

    def tags_of_run(**settings):
        given = {"images": tmp_path / "photos", "store": tmp_path / "store", "descriptors": "rgb"}
        stored = tagprop.run(Settings(**given, **settings, allow_worse=True), client)
        return {file.path: sorted(file.tags) for file in stored._snapshot.catalog.files()}

    write(picture(tmp_path / "photos/g.jpg"), "-charset", "iptc=cyrillic", "-IPTC:Keywords=море")
    monkeypatch.setattr(listing, "FILES_PER_BATCH", 1)
    assert tags_of_run() == beside | {"g.jpg": ["ìîðå"]}
    assert tags_of_run(encoding="windows-1251") == beside | {"g.jpg": ["море"]}


ALL = {"dc": ["sea", "Birds", "Heron"], "lr": ["sea", "Birds|Heron"], "digiKam": ["sea", "Birds/Heron"]}


@pytest.mark.parametrize(
    ("toolkit", "changes", "tool", "expected"),
    [
        (EXIFTOOL, {"digiKam": ["sea"]}, None, ["Birds", "Heron", "sea"]),
        (EXIFTOOL, {"digiKam": ["sea", "new"]}, None, ["Birds", "Heron", "new", "sea"]),
        (EXIFTOOL, {"dc": [*ALL["dc"], "new"]}, None, ["Birds", "Heron", "new", "sea"]),
        (ADOBE, {"dc": ["sea", "new"], "lr": ["sea", "new"]}, None, ["Heron", "new", "sea"]),
        (EXIFTOOL, {"digiKam": []}, "immich", []),
        ("", {"digiKam": ["Birds/Heron", "new"]}, "immich", ["Birds", "Heron", "new"]),
        (ADOBE, {"dc": ["sea", "new"], "lr": ["sea", "new"]}, "lightroom", ["new", "sea"]),
        (ADOBE, {"dc": None, "lr": None}, "lightroom", []),
        ("", {"digiKam": ["sea"]}, "lightroom", ["Birds", "Heron", "sea"]),
    ],
)
def test_fields_that_disagree_all_count_unless_a_tool_is_named(tmp_path, toolkit, changes, tool, expected):
    picture(tmp_path / "a.jpg", xmp=sidecar(dc=["inside"]))
    fields = {name: items for name, items in (ALL | changes).items() if items is not None}
    (tmp_path / "a.xmp").write_bytes(by(toolkit, sidecar(**fields)))
    assert tags_in(tmp_path, photo_tool=tool) == {"a.jpg": expected}
    assert ("--photo-tool" in notes_on(tmp_path, photo_tool=tool)) == (tool is None)


def test_a_newer_file_adds_its_keywords_and_takes_none_away(tmp_path):
    image = picture(tmp_path / "a.jpg", xmp=sidecar(dc=["inside"]))
    (tmp_path / "a.jpg.xmp").write_bytes(sidecar(dc=["full name"]))
    (tmp_path / "a.xmp").write_bytes(sidecar(dc=[]))
    now = image.stat().st_mtime
    for days, (name, added) in enumerate(
        [("a.jpg", []), ("a.xmp", []), ("a.jpg", ["inside"]), ("a.jpg.xmp", [])]
    ):
        os.utime(tmp_path / name, (now, now + 60 + days * DAY))  # A minute may be only the order of a copy.
        assert tags_in(tmp_path) == {"a.jpg": ["full name", *added]}
    for path, day in ((image, "02"), (tmp_path / "a.jpg.xmp", "01"), (tmp_path / "a.xmp", "01")):
        write(path, f"-XMP:MetadataDate=2024:05:{day} 12:00:00+02:00")
    assert tags_in(tmp_path) == {"a.jpg": ["full name", "inside"]}


def test_keywords_that_a_catalog_of_the_release_holds_are_still_read():
    stored = '{"own": [["Birds", "Heron"]], "machine": [], "carried": [], "problem": ""}'
    assert keywords.Keywords.from_text(stored) == keywords.Keywords([["Birds", "Heron"]])


@pytest.mark.slow
def test_only_the_start_of_a_large_file_is_fetched_from_s3(bucket, tmp_path):
    (bucket / "a.jpg").write(
        picture(tmp_path / "a.jpg", xmp=sidecar(dc=["sea"])).read_bytes() + bytes(20 * 2**20)
    )
    with (bucket / "a.jpg").open() as file:
        assert b"sea" in blocks_in(file, "a.jpg").xmp[0]
        assert 0 < file.cache.total_requested_bytes < 2**19


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_beside_an_image_as_windows_saves_them(tmp_path, encoding):
    picture(tmp_path / "a.jpg")
    files = {
        "a.TXT": "café\n\nsea\n",
        "a.jpg.JSON": json.dumps({"people": [{"name": "Zoë"}]}, ensure_ascii=False, indent=1),
        "a_01.jpg.XMP": sidecar(dc=["heron"]).decode(),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert preview(Settings(images=tmp_path)) == ({"a.jpg": ["Zoë", "café", "heron", "sea"]}, [])
