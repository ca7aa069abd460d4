"""A sidecar of ours hides nothing, puts nothing back, and has the name that the owner's tool reads."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)

import json
import os
from types import SimpleNamespace

import pytest
from PIL import Image
from test_xmp import export, fields, photos  # noqa: F401 (a fixture)

from helpers import contents, exiftool, in_process, sidecar, tags_in
from tagprop import Settings
from tagprop.export import sidecar_edits
from tagprop.export.selection import Candidate, Wanted
from tagprop.export.sidecar_export import SidecarExport
from tagprop.sources.folders.listing import list_folder
from tagprop.sources.xmp.keywords import Keywords, combine, leaves, read_keywords
from tagprop.sources.xmp.packets import Packet
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest
from tagprop.synthetic import draw_scene

pytestmark = pytest.mark.slow

METADATA = [
    "-XMP:Rating=4",
    "-XMP:Label=Red",
    "-IPTC:Caption-Abstract=At sea",
    "-EXIF:Artist=Ann",
    "-EXIF:Copyright=Ours",
]
METADATA += ["-RegionInfo={RegionList=[{Name=Bo,Type=Face,Area={X=0.5,Y=0.5,W=0.1,H=0.1}}]}"]
SHOWN = {"Rating": [4], "Label": ["Red"], "Description": ["At sea"], "Creator": ["Ann"], "Rights": ["Ours"]}
SHOWN |= {"RegionName": ["Bo"], "RegionAreaX": [0.5]}


def write(path, *edits):
    exiftool("-overwrite_original", *edits, path)


def shown(path):
    return {name: value for name, value in fields(path).items() if name in SHOWN}


def test_a_sidecar_begins_with_the_images_metadata_and_follows_it_until_the_owner_edits_it(photos):
    names = ["000.jpg", "019.jpg", "029.jpg"]
    for name in names:
        write(photos.images / name, *METADATA)
    released = Packet()  # As release 0.1.0 wrote them, with keywords alone.
    sidecar_edits.propose(released, Keywords(), [["boat"]])
    (photos.images / "029.jpg.xmp").write_bytes(released.to_bytes())
    tags = tags_in(photos.images)
    export(photos, include_tagged=True)
    assert all(shown(photos.images / f"{name}.xmp") == SHOWN for name in names)
    assert tags_in(photos.images) == tags and export(photos, include_tagged=True) == {"unchanged": 40}

    write(photos.images / "019.jpg.xmp", "-XMP:Rating=1", "-XMP:Label=")
    for name in names:
        write(photos.images / name, "-XMP:Rating=5", "-EXIF:Artist=Cy")
    export(photos, include_tagged=True)
    assert shown(photos.images / "000.jpg.xmp") == SHOWN | {"Rating": [5], "Creator": ["Cy"]}
    edited = {name: value for name, value in SHOWN.items() if name != "Label"} | {
        "Rating": [1],
        "Creator": ["Cy"],
    }
    export(photos, undo=True)
    assert sorted(path.name for path in photos.images.glob("*.xmp")) == [
        "001.jpg.xmp",
        "009.xmp",
        "019.jpg.xmp",
    ]
    assert shown(photos.images / "019.jpg.xmp") == edited and tags_in(photos.images) == tags
    assert b"tagprop:" not in (photos.images / "019.jpg.xmp").read_bytes().replace(b"urn:tagprop:", b"")


def test_a_tag_that_immich_removes_is_not_learnt_or_put_back(photos):
    export(photos, include_tagged=True)
    tags = tags_in(photos.images)
    for name, n_removed in (("000.jpg", 1), ("001.jpg", 1), ("002.jpg", 99)):  # Carried, mirrored, and all.
        kept = [text for text in fields(photos.images / f"{name}.xmp")["TagsList"] if "TagProp" not in text][
            n_removed:
        ]
        write(photos.images / f"{name}.xmp", "-XMP:TagsList=", *(f"-XMP:TagsList={text}" for text in kept))
        tags[name] = sorted(text.split("/")[-1] for text in kept)
    for options in ({"top": 1, "include_tagged": True}, {"include_tagged": True}, {}, {"undo": True}):
        assert tags_in(photos.images) == tags
        export(photos, **options)
        for name in ("000.jpg", "001.jpg", "002.jpg"):
            listed = fields(photos.images / f"{name}.xmp").get("TagsList", [])
            assert {text.split("/")[-1] for text in listed if "TagProp" not in text} <= set(tags[name])
    assert tags_in(photos.images) == tags


def test_each_tool_gets_the_name_that_it_reads_and_no_keyword_changes(photos):
    command = ["export", "--store", photos.store, "--format", "xmp", "--include-tagged"]
    command += ["--top", 5, "--min-precision", 0]
    os.utime(photos.images / "001.jpg.xmp", (10**9, 10**9))  # So the image's keywords are the later.
    before, tags = set(contents(photos.images)), tags_in(photos.images)
    assert set(draw_scene(1)[1]) < set(tags["001.jpg"])
    for flags, name in (
        (["--for", "digiKam"], "009.jpg.xmp"),
        (["--for", "lightroom"], "001.xmp"),
        (["--for", "immich", "--stem-names"], "001.xmp"),
    ):
        in_process(*command, *flags)
        assert b"TagProp|" in (photos.images / name).read_bytes() and tags_in(photos.images) == tags
    in_process(*command, "--undo")
    assert set(contents(photos.images)) == before and tags_in(photos.images) == tags


@pytest.mark.parametrize("is_released", [False, True])
def test_a_proposal_with_a_comma_never_comes_back_as_the_owners(is_released):
    packet = Packet(sidecar(dc=["lab"]))
    sidecar_edits.propose(packet, Keywords(), [["Curie, Marie"]])
    data = packet.to_bytes().decode()
    assert json.dumps(Packet(data.encode()).items("digiKam:TagsList")[-1]) == '"TagProp/Curie, Marie"'
    if is_released:  # It wrote a plain comma, and darktable made two tags of that.
        data = data.replace("TagProp|Curie\ufe50 Marie", "TagProp|Curie</rdf:li><rdf:li>Marie")
        data = data.replace("<rdf:li>lab<", "<rdf:li>Marie</rdf:li><rdf:li>Curie</rdf:li><rdf:li>lab<", 1)
    else:
        assert "|Curie," not in data
    packet = Packet(data.encode())
    for proposals in ([["boat"]], []):
        assert leaves(combine(Keywords(), read_keywords(packet))) == {"lab"}
        sidecar_edits.propose(packet, Keywords(), proposals)
    assert leaves(read_keywords(packet).owned) == {"lab"}


FACE = "-RegionInfo={RegionList=[{Name=Bo,Type=Face}]}"
ONE_PROPOSAL = Wanted([Candidate(["boat"], 1, 0.9)])


def settle(folder, wanted, tool=None, photo_tool=None):
    """An export to one photo, or with nothing `wanted` an undo."""
    manifest = Manifest(settings=Settings(images=folder, photo_tool=photo_tool).remembered())
    job = SidecarExport(
        SimpleNamespace(manifest=manifest, catalog=SimpleNamespace(keyword_edits=list)),
        wanted and SimpleNamespace(top=None),
        tool=tool,
        review=SimpleNamespace(log=SimpleNamespace(n_owners=0)),
    )
    outcomes = job._settle("a.jpg", wanted or Wanted(), list_folder(Location(str(folder)), None, [], []))
    assert "skip" not in [outcome.action for outcome in outcomes]


@pytest.mark.parametrize(
    ("inside", "beside", "edits", "options", "expected"),
    [
        ([], ["-Subject=a", "-HierarchicalSubject=a"], ["-TagsList+=boat"], {}, ["a", "boat"]),
        ([], ["-Subject=a"], ["-TagsList+=boat"], {"photo_tool": "immich"}, ["a", "boat"]),
        ([], ["-Subject=a", "-Subject=b", "-TagsList=a"], [], {"photo_tool": "immich"}, ["a"]),
        ([], ["-TagsList=a"], [], {"photo_tool": "darktable"}, ["a"]),
        ([], ["-XMP-mediapro:CatalogSets=Birds|Heron"], [], {}, ["Heron"]),
        ([], ["-Subject=Birds/Heron", "-LastKeywordXMP=Birds/Heron"], [], {}, ["Heron"]),
        (["-Subject=a", FACE], [], ["-XMP:Rating=5"], {}, ["Bo", "a"]),
        (["-Subject=a"], [FACE], [], {}, ["Bo", "a"]),
        (["-Subject=a"], [], ["-Subject+=boat", "-HierarchicalSubject+=boat"], {}, ["a", "boat"]),
        (["-Subject=a", FACE], [], ["-Subject-=Bo"], {}, ["a"]),
        (["-Subject=a", "-Subject=Birds|Heron"], [], ["-HierarchicalSubject-=Birds|Heron"], {}, ["a"]),
    ],
)
def test_the_owners_keywords_outlast_every_later_export_and_the_undo(
    tmp_path, inside, beside, edits, options, expected
):
    Image.new("RGB", (20, 20)).save(tmp_path / "a.jpg")
    for path, tags in ((tmp_path / "a.jpg", inside), (tmp_path / "a.jpg.xmp", beside)):
        if tags:
            write(path, *tags)
    settle(tmp_path, ONE_PROPOSAL, **options)
    if edits:
        write(tmp_path / "a.jpg.xmp", *edits)
    for wanted, tool in (
        (ONE_PROPOSAL, None),
        (ONE_PROPOSAL, "lightroom"),
        (ONE_PROPOSAL, None),
        (None, None),
    ):
        assert tags_in(tmp_path, **options) == {"a.jpg": expected}
        settle(tmp_path, wanted, tool, **options)
    assert tags_in(tmp_path, **options) == {"a.jpg": expected}
    assert not (tmp_path / "a.xmp").exists()
