"""The file of arguments for ExifTool, applied by ExifTool itself."""

import json
import os

import pytest
from PIL import Image

from helpers import QUICK, Collection, contents, exiftool, in_process, tags_in
from tagprop import Settings, run
from tagprop.export.exiftool import _command
from tagprop.export.sidecar_files import LeftAlone
from tagprop.query.answers import Answers
from tagprop.sources.metadata.sidecars import embedded_in, sidecar_keywords
from tagprop.sources.xmp.keywords import Rules
from tagprop.store.files.locations import Location

FIELDS = ["-XMP:Subject", "-HierarchicalSubject", "-TagsList", "-IPTC:Keywords"]
ODD_NAMES = ["-all= #1 100%d $x @y.jpg", " Łódź 海.png", os.fsdecode(b"caf\xe9.jpg")]


def keywords_in(path):
    [found] = json.loads(exiftool("-j", "-struct", *FIELDS, path))
    return {name: value for name, value in found.items() if name != "SourceFile"}


def photo(folder, *edits):
    Image.new("RGB", (20, 20)).save(folder / "a.jpg")
    if edits:
        exiftool("-overwrite_original", *edits, folder / "a.jpg")
    return folder / "a.jpg"


def apply(path, proposed, accepted=(), sidecars=()):
    def command():
        location, beside = Location(str(path)), [Location(str(path.with_name(name))) for name in sidecars]
        keywords = [sidecar_keywords(Rules(), sidecar) for sidecar in beside]
        return _command(location, embedded_in(location, Rules()), keywords, proposed, accepted)

    (arguments := path.with_suffix(".args")).write_bytes(command())
    for _ in range(2):
        exiftool("-@", arguments, "-common_args", "-overwrite_original")
    assert not command()
    return keywords_in(path)


def test_tags_stay_text(tmp_path):
    tags = ["a\n-all=\n-execute", "back\\slash\\n\\x41", "<a.jpg", "$FileName ${x;y} @z", '"R&D" <1> = #']
    tags += ["Łódź 海", "*"]
    wanted = [["Above", f"{tag} too"] for tag in tags], [[tag] for tag in tags]
    assert apply(photo(tmp_path, "-XMP:Subject=mine"), *wanted) == {
        "Subject": ["mine", *tags],
        "HierarchicalSubject": ["mine", *(f"TagProp|Above|{tag} too" for tag in tags), *tags],
    }


@pytest.mark.parametrize(
    ("edits", "accepted"),
    [
        (["-IPTC:Keywords=Animals"], ["Curie, Marie"]),
        (["-XPKeywords=Animals"], []),
        (["-Subject=Animals"], []),
        (["-Subject=Animals", "-HierarchicalSubject=Animals", "-TagsList=Animals"], ["Curie, Marie"]),
    ],
)
def test_the_owners_keywords_stay_and_proposals_are_not_taken_for_theirs(tmp_path, edits, accepted):
    found = apply(photo(tmp_path, *edits), [["Animals", "dog"]], [[tag] for tag in accepted])
    assert "TagProp|Animals|dog" in found["HierarchicalSubject"]
    assert tags_in(tmp_path) == {"a.jpg": ["Animals", *accepted]}
    # Lightroom copies every level into the flat fields when it saves.
    copies = [f"-{field}+={level}" for field in ("Subject", "IPTC:Keywords") for level in ("TagProp", "dog")]
    exiftool("-overwrite_original", *copies, tmp_path / "a.jpg")
    assert tags_in(tmp_path) == {"a.jpg": ["Animals", *accepted]}


def test_a_keyword_that_the_sidecar_has_lost_is_not_spread(tmp_path):
    exiftool("-Subject=kept", tmp_path / "a.xmp")
    found = apply(photo(tmp_path, "-Subject=kept", "-Subject=deleted"), [["dog"]], sidecars=["a.xmp"])
    assert found["HierarchicalSubject"] == ["kept", "TagProp|dog"]


def test_a_branch_that_was_cleared_rejects_nothing_once_other_proposals_come(tmp_path):
    apply(path := photo(tmp_path), [["dog"], ["cat"], ["sea"]])
    exiftool("-overwrite_original", "-HierarchicalSubject=", path)
    apply(path, [["dog"], ["boat"]])
    exiftool("-overwrite_original", "-HierarchicalSubject-=TagProp|dog", path)
    assert embedded_in(Location(str(path)), Rules()).keywords().rejected == [(2, ("TagProp", "dog"))]


def test_keywords_of_an_unknown_code_page_are_not_copied(tmp_path):
    with pytest.raises(LeftAlone, match="--encoding"):
        apply(photo(tmp_path, "-charset", "iptc=cyrillic", "-IPTC:Keywords=море"), [["dog"]])


def test_a_name_cannot_add_arguments(tmp_path):
    with pytest.raises(LeftAlone, match="line break"):
        apply(photo(tmp_path).rename(tmp_path / "a\n-all=\nb.jpg"), [["dog"]])


def test_a_collection_gets_its_proposals_once_and_learns_nothing_from_them(tmp_path, client):
    collection, arguments = Collection(tmp_path, client).populate(16), tmp_path / "keywords.args"
    images, tagged = collection.images, list(collection.rows)[:10]
    edits = [[*(f"-Subject={tag}" for tag in collection.rows[name][0]), images / name] for name in tagged[:9]]
    exiftool(*(word for edit in edits for word in (*edit, "-execute")), "-common_args", "-overwrite_original")
    for number, name in enumerate([*ODD_NAMES, "no place for keywords.bmp"]):
        Image.open(images / f"{10 + number:03}.jpg").rotate(90).save(images / name)
    stored = run(Settings(images=images, store=collection.store, **QUICK), client)
    stored.decide([("009.jpg", "Grandma", "accept")])
    before, tags = contents(images), tags_in(images)
    command = ["export", "--store", collection.store, "--top", 5, "--min-precision", 0]

    def export():
        return json.loads(in_process(*command, "--out", arguments, "--json"))

    result = export()
    assert (result["images"], result["for_sidecars"], result["skipped"]) == (10, 1, [])
    assert contents(images) == before
    exiftool("-@", arguments, "-common_args", "-overwrite_original_in_place")
    once = {path.name: path.read_bytes() for path in images.iterdir()}
    exiftool("-@", arguments, "-common_args", "-overwrite_original_in_place")
    assert {path.name: path.read_bytes() for path in images.iterdir()} == once

    proposed = stored.proposals(5, per_image=True).to_pylist()
    for row in (row for row in proposed if row["path"] in ("009.jpg", *ODD_NAMES[:2])):
        expected = {tag if tag == "Grandma" else f"TagProp|{tag}" for tag in row["tags"]}
        assert set(keywords_in(images / row["path"])["HierarchicalSubject"]) == expected
    assert all(b"TagProp|" in once[name] for name in ODD_NAMES)
    assert tags_in(images) == tags | {"009.jpg": ["Grandma"]}
    assert export()["unchanged"] == 10 and "No image lacks" in exiftool("-@", arguments)

    # The owner deletes one proposal inside an image, and moves another out of our branch.
    no, yes, *others = keywords_in(path := images / "010.jpg")["HierarchicalSubject"]
    tag = yes.removeprefix("TagProp|")
    edits = [f"-HierarchicalSubject-={no}", f"-HierarchicalSubject-={yes}", f"-HierarchicalSubject+={tag}"]
    exiftool("-overwrite_original", *edits, path)
    assert export()["images"] == 0
    n_tagged = stored.status()["tagged"]
    assert run(Settings(store=collection.store), client).status()["tagged"] == n_tagged
    in_process(*command, "--format", "xmp")
    assert set(others) <= set(keywords_in(f"{path}.xmp")["HierarchicalSubject"]) - {no, yes}
    assert b"relation" not in path.with_suffix(".jpg.xmp").read_bytes()
    steps = [step["summary"] for step in Answers(collection.snapshot).deciding.steps(9)]
    assert steps == [f"Rejected {no.removeprefix('TagProp|')} on 010.jpg.", "Accepted Grandma on 009.jpg."]
