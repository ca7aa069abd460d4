import json
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from helpers import Collection, cli, contents, exiftool, proposals, sidecar, tags_in
from tagprop import StoredCollection
from tagprop.export import sidecar_edits
from tagprop.export.sidecar_export import SidecarExport
from tagprop.query.review.state import Review
from tagprop.sources.xmp.keywords import Keywords, combine, deduplicated, leaves, read_keywords
from tagprop.sources.xmp.packets import Packet
from tagprop.store.files.locations import Location
from tagprop.synthetic import draw_scene

UNTAGGED = ["009.jpg", "019.jpg", "029.jpg", "039.jpg"]


@pytest.fixture
def photos(tmp_path, client):
    """Keywords are inside the images. 009.jpg has a sidecar without any, and 001.jpg one with its own."""
    collection = Collection(tmp_path, client)
    for seed in range(40):
        image, (sky, *others) = draw_scene(seed)
        image.save(
            collection.images / f"{seed:03}.jpg",
            xmp=b"" if seed % 10 == 9 else sidecar(dc=others, lr=[f"Sky|{sky}"]),
        )
    (collection.images / "009.xmp").write_bytes(sidecar())
    (collection.images / "001.jpg.xmp").write_bytes(sidecar(dc=["sea", "R&D <1>"]))
    collection.run(tags=None)
    return collection


def export(photos, top=5, include_tagged=False, undo=False, **options):
    wanted = None if undo else proposals(photos.store, top, include_tagged)
    job = SidecarExport(photos.snapshot, wanted, review=Review(photos.snapshot), **options)
    return Counter(outcome.action for outcome in job.run())


def fields(path):
    [found] = json.loads(exiftool("-json", "-XMP:all", path))
    return {name: value if isinstance(value, list) else [value] for name, value in found.items()}


def canonical(folder):
    return {
        path.name: etree.canonicalize(path.read_text(), strip_text=True, with_comments=True)
        for path in folder.glob("*.xmp")
    }


def test_exiftool_reads_what_is_written_and_an_undo_removes_it(photos):
    before, sidecars, tags = contents(photos.images), canonical(photos.images), tags_in(photos.images)
    command = ["export", "--store", photos.store, "--format", "xmp", "--include-tagged"]
    command += ["--top", 5, "--min-precision", 0]
    assert len(cli(*command, "--dry-run").stdout.splitlines()) == 40 and contents(photos.images) == before
    assert "38 created, 2 updated" in cli(*command).stderr
    proposed = [
        proposal["tag"] for proposal in photos.stored.annotate([photos.images / "009.jpg"], 5).popitem()[1]
    ]
    expected = [
        f"TagProp|{'Sky|' * (tag in ('day', 'night', 'sunset', 'overcast'))}{tag}" for tag in proposed
    ]
    read = fields(photos.images / "009.xmp")
    assert read["HierarchicalSubject"] == expected and read["TagsList"] == [
        text.replace("|", "/") for text in expected
    ]
    assert (read["Rating"], read["Label"]) == ([3], ["two\nlines"]) and "Subject" not in read
    # Whichever one field a tool reads, it finds the owner's keywords there.
    for name in ("000.jpg", "001.jpg"):
        read = fields(photos.images / f"{name}.xmp")
        for field, separator in (("Subject", "|"), ("HierarchicalSubject", "|"), ("TagsList", "/")):
            assert (
                sorted(text.split(separator)[-1] for text in read[field] if "TagProp" not in text)
                == tags[name]
            )
    assert tags_in(photos.images) == tags
    assert export(photos, include_tagged=True) == {"unchanged": 40}
    assert "2 updated, 38 deleted" in cli(*command, "--undo").stderr
    assert canonical(photos.images) == sidecars
    assert all(
        digest == before[path] for path, digest in contents(photos.images).items() if path.endswith(".jpg")
    )


def test_proposals_never_come_back_even_after_a_tool_has_flattened_them(photos, tmp_path):
    tags = tags_in(photos.images)
    export(photos, include_tagged=True)
    for name in ("009.xmp", "001.jpg.xmp", "000.jpg.xmp"):
        parts = {
            part
            for text in fields(photos.images / name)["HierarchicalSubject"]
            if "TagProp" in text
            for part in text.split("|")
        }
        exiftool("-overwrite_original", *(f"-XMP:Subject+={part}" for part in parts), photos.images / name)
    exiftool("-overwrite_original", "-XMP:Subject+=mine", photos.images / "009.xmp")
    tags["009.jpg"] = ["mine"]
    assert tags_in(photos.images) == tags
    photos.run(tags=None, store=tmp_path / "fresh")
    fresh = StoredCollection(tmp_path / "fresh")
    assert fresh.status()["tagged"] == 37 and set(fresh.vocabulary) == {*photos.stored.vocabulary, "mine"}
    for options in ({"top": 1, "include_tagged": True}, {}, {"undo": True}):
        export(photos, **options)
        assert tags_in(photos.images) == tags
    assert "HierarchicalSubject" not in fields(photos.images / "009.xmp")


def test_later_edits_inside_the_image_and_in_its_new_sidecar_both_count(photos):
    export(photos, include_tagged=True)
    image, (sky, ground, *things) = photos.images / "000.jpg", draw_scene(0)[1]
    exiftool("-overwrite_original", f"-XMP:Subject-={ground}", "-XMP:Subject+=inside", image)
    assert tags_in(photos.images)["000.jpg"] == sorted([sky, *things, "inside"])
    removals = [f"-XMP:{field}-={things[0]}" for field in ("Subject", "HierarchicalSubject")]
    exiftool("-overwrite_original", *removals, "-XMP:Subject+=beside", f"{image}.xmp")
    expected = sorted([sky, *things[1:], "inside", "beside"])
    assert tags_in(photos.images)["000.jpg"] == expected
    for options in ({"include_tagged": True}, {}, {"undo": True}):
        export(photos, **options)
        assert tags_in(photos.images)["000.jpg"] == expected == sorted(fields(f"{image}.xmp")["Subject"])


def test_a_separate_tree_starts_from_the_current_sidecars(photos, tmp_path):
    before, out = contents(photos.images), tmp_path / "out"
    out.mkdir()
    (out / "019.jpg.xmp").write_bytes(sidecar(dc=["not ours"]))
    assert export(photos, out=Location(str(out))) == {"create": 3, "skip": 1}
    assert fields(out / "009.xmp")["Rating"] == [3] and contents(photos.images) == before
    assert export(photos, out=Location(str(out))) == {"unchanged": 3, "skip": 1}
    exiftool("-overwrite_original", "-XMP:Subject=edited", out / "029.jpg.xmp")
    assert export(photos, out=Location(str(out)), undo=True) == {"delete": 2, "skip": 1}
    assert sorted(path.name for path in out.iterdir()) == ["019.jpg.xmp", "029.jpg.xmp"]


def test_shared_broken_linked_and_changing_sidecars_are_left_alone(photos, monkeypatch):
    shutil.copy(photos.images / "000.jpg", photos.images / "009.png")
    (photos.images / "019.jpg.xmp").write_text("<broken")
    (photos.images / "029.jpg.xmp").symlink_to(photos.images / "009.xmp")
    propose, meanwhile = sidecar_edits.propose, sidecar(dc=["meanwhile"])

    def while_a_tool_writes(packet, *arguments):
        if packet.items("lr:hierarchicalSubject") == ["darktable|changed"]:
            (photos.images / "039.jpg.xmp").write_bytes(meanwhile)
        propose(packet, *arguments)

    (photos.images / "039.jpg.xmp").write_bytes(sidecar(lr=["darktable|changed"]))
    monkeypatch.setattr(sidecar_edits, "propose", while_a_tool_writes)
    job = SidecarExport(photos.snapshot, proposals(photos.store, 5, False), review=Review(photos.snapshot))
    outcomes = list(job.run())
    assert [(outcome.action, outcome.path) for outcome in outcomes] == [("skip", name) for name in UNTAGGED]
    for outcome, cause in zip(
        outcomes, ["another image", "well-formed", "is a link", "changed during"], strict=True
    ):
        assert cause in outcome.reason
    assert (photos.images / "009.xmp").read_bytes() == sidecar() and (
        photos.images / "039.jpg.xmp"
    ).read_bytes() == meanwhile


tags = st.sampled_from(["sea", "Sky", "a, b", "<&>", "AC/DC", "x|y", "海", "2019", "People"])
keyword_lists = st.lists(st.lists(tags, min_size=1, max_size=2), max_size=3)


@given(
    inside=keyword_lists.map(
        lambda lists: [keyword[-1:] if "x|y" in keyword else keyword for keyword in lists]
    ),
    flat=st.lists(tags, max_size=2),
    rounds=st.lists(keyword_lists, min_size=1, max_size=3),
)
def test_exports_never_change_how_the_owners_keywords_read(inside, flat, rounds):
    embedded, packet = Keywords(owned=deduplicated(inside)), Packet(sidecar(dc=flat) if flat else sidecar())
    expected, first = leaves(combine(embedded, read_keywords(packet))), sidecar_edits.state(packet)
    for proposed in rounds:
        sidecar_edits.propose(packet, embedded, proposed)
        packet = Packet(packet.to_bytes())
        assert leaves(combine(embedded, read_keywords(packet))) == expected
    sidecar_edits.withdraw(packet, embedded)
    assert sidecar_edits.state(packet) == first


def test_an_undo_keeps_the_edits_of_both_the_sidecar_and_the_image():
    packet = Packet()
    sidecar_edits.propose(packet, Keywords(owned=[["cat"], ["beach"], ["old"]]), [["dog"]])
    packet.add("lr:hierarchicalSubject", ["Animals|cat"])
    embedded = Keywords(owned=[["cat"], ["beach"], ["new"]])
    sidecar_edits.withdraw(packet, embedded)
    assert sorted(combine(embedded, read_keywords(packet))) == [["Animals", "cat"], ["beach"], ["new"]]
