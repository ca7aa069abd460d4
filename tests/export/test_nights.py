"""Nights of a run and an export, with the owner's work in a photo tool between them."""

# ruff: noqa: F811 (a fixture is imported, and then named as an argument)

import json
import os
import shutil

import pytest
from test_xmp import export, fields, photos  # noqa: F401 (a fixture)

from helpers import Collection, contents, exiftool, in_process, scores, sidecar
from tagprop.query.answers import Answers
from tagprop.store.files.locations import Location

FACE = "-RegionInfo={RegionList=[{Name=Bo,Type=Face}]}"


def write(path, *edits):
    exiftool("-overwrite_original", *edits, path)


def branch(path):
    texts = fields(path).get("HierarchicalSubject", [])
    return {text.split("|")[-1]: text for text in texts if text.startswith("TagProp|")}


def night(photos):
    record = photos.run(tags=None, allow_worse=True)
    export(photos)
    return " ".join(record["warnings"])


def details(photos, path):
    answers = Answers(photos.snapshot)
    return answers.details(answers.images.id_at(path), 5)


def test_a_no_lasts_until_it_is_undone_and_a_yes_costs_nothing(photos):
    export(photos)
    no, yes, flat, lost = (
        photos.images / name for name in ("019.jpg.xmp", "029.jpg.xmp", "039.jpg.xmp", "009.xmp")
    )
    before, n_tagged = (
        {path: branch(path) for path in (no, yes, flat, lost)},
        photos.stored.status()["tagged"],
    )
    rejected, accepted, copied = (next(iter(before[path])) for path in (no, yes, flat))
    write(no, f"-HierarchicalSubject-={before[no][rejected]}")
    write(yes, f"-HierarchicalSubject-={before[yes][accepted]}", f"-HierarchicalSubject+={accepted}")
    write(flat, f"-Subject+={copied}")
    lost.write_bytes(sidecar())
    write(photos.images / "009.jpg", FACE)

    said = night(photos)
    assert "copy of our proposal: 1 (039.jpg)" in said
    assert [step["summary"] for step in Answers(photos.snapshot).deciding.steps(9)] == [
        f"Rejected {rejected} on 019.jpg."
    ]
    assert photos.partial_labels() == {
        ("019.jpg", rejected, -1),
        ("029.jpg", accepted, 1),
        ("009.jpg", "Bo", 1),
    }
    assert photos.stored.status()["tagged"] == n_tagged and details(photos, "029.jpg")["tags"] == [accepted]
    assert {"path": "029.jpg", "score": 1, "tagged": True} in photos.stored.search([accepted], 40)
    assert len(branch(lost)) == 5 and branch(flat).keys() == before[flat].keys()

    for _ in range(2):  # The second night finds only our records of the answers.
        assert branch(no).keys() == before[no].keys() - {rejected}
        assert branch(yes).keys() == before[yes].keys() - {accepted}
        assert not any(rejected in text for text in fields(no)["TagsList"])
        files = contents(photos.images)
        night(photos)
        assert contents(photos.images) == files and not details(photos, "029.jpg")["tagged"]

    tree = Location(str(photos.folder / "tree"))
    assert [export(photos, out=tree) for _ in range(2)] == [{"create": 4}, {"unchanged": 4}]

    Answers(photos.snapshot).deciding.undo()
    export(photos)
    assert rejected in branch(no)
    # An export that comes before any run must not lose a deletion either, and a dry one records nothing.
    write(no, f"-TagsList-={before[no][rejected].replace('|', '/')}")
    shown = in_process(
        "export", "--store", photos.store, "--format", "xmp", "--dry-run", "--top", 5, "--min-precision", 0
    )
    assert shown == f"update 019.jpg.xmp: -{before[no][rejected]}\n" and ("019.jpg", rejected) in scores(
        photos.store
    )
    export(photos)
    assert rejected not in branch(no) and ("019.jpg", rejected) not in scores(photos.store)

    export(photos, undo=True)
    photos.run(tags=None, allow_worse=True)
    assert not details(photos, "029.jpg")["tagged"] and not branch(yes)


def test_a_keyword_is_deleted_only_where_a_run_saw_it_go(photos):
    def tags_of(*paths):
        photos.run(tags=None, allow_worse=True)
        by_path = {file.path: sorted(file.tags) for file in photos.snapshot.catalog.files()}
        return [by_path[path] for path in paths]

    names = ["000.jpg", "002.jpg", "003.jpg", "004.jpg"]
    added, removed, geotagged, inside = (photos.images / f"{name}.xmp" for name in names)
    for path in (added, removed, geotagged, inside):
        path.write_bytes(sidecar(dc=["dog", "cat"], lr=["dog", "cat"], digiKam=["dog", "cat"]))
    assert tags_of(*names) == [["cat", "dog"]] * 4

    write(added, "-xmp:subject+=Anna", "-HierarchicalSubject+=People|Anna")
    write(removed, "-TagsList-=cat", "-TagsList-=dog", "-TagsList+=bird")
    write(photos.images / "003.jpg", "-GPSLatitude=56")
    write(photos.images / "004.jpg", "-xmp:subject+=later")
    os.utime(photos.images / "003.jpg", (geotagged.stat().st_mtime + 7200,) * 2)
    expected = [["Anna", "cat", "dog"], ["bird"], ["cat", "dog"], ["cat", "dog", "later"]]
    assert tags_of(*names) == expected

    export(photos, include_tagged=True)
    assert [text for text in fields(removed)["TagsList"] if "TagProp" not in text] == ["bird"]
    (photos.images / "moved").mkdir()
    for path in (removed, photos.images / "002.jpg"):
        shutil.move(path, photos.images / "moved")
    names[1] = "moved/002.jpg"
    assert tags_of(*names) == expected
    write(photos.images / "moved/002.jpg.xmp", "-TagsList+=cat", "-TagsList-=bird")
    (photos.images / "moved").rename(photos.images / "again")
    files = contents(photos.images / "again")
    export(photos, include_tagged=True)
    assert contents(photos.images / "again") == files and tags_of("again/002.jpg") == [["cat"]]


@pytest.mark.slow
def test_faces_are_a_full_list_where_nothing_else_is_tagged(tmp_path, client):
    collection = Collection(tmp_path, client).populate(12)
    for number, name in enumerate(list(collection.rows)[:10]):
        people = {"people": [{"name": ["Ann", "Bo"][number % 2]}]}
        (collection.images / f"{name}.json").write_text(json.dumps(people))
    collection.run(tags=None)
    assert collection.stored.status()["tagged"] == 10
    export(collection)
    write(collection.images / "010.jpg.xmp", "-HierarchicalSubject+=Ann")
    collection.run(tags=None)
    assert collection.stored.status()["tagged"] == 10 and ("010.jpg", "Bo") in scores(collection.store, False)
    (collection.images / "011.jpg.xmp").write_bytes(sidecar(dc=["sea"]))
    collection.run(tags=None, allow_worse=True)
    assert collection.stored.status()["tagged"] == 1 and ("000.jpg", "sea") in scores(collection.store, False)


@pytest.mark.slow
def test_the_raw_file_of_a_pair_gets_the_proposals_too(shared, tmp_path, client):
    collection = Collection(tmp_path, client)
    case = shared / "field-cases-2/export_for_the_raw_of_a_pair/photos"
    shutil.copytree(case, collection.images, copy_function=shutil.copyfile, dirs_exist_ok=True)
    collection.run(tags=None)
    raws = collection.images / "a.dng.xmp"
    before = fields(raws)
    export(collection, tool="darktable")
    assert branch(raws) and branch(raws) == branch(collection.images / "a.jpg.xmp")
    export(collection, undo=True)
    assert fields(raws) == before
