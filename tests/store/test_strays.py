"""Files that file managers, shares and synchronisers leave in our folders."""

import pytest

from helpers import assert_same_scores, scores
from tagprop import InputError
from tagprop.features.encoders import hub
from tagprop.store.files.locations import Location


def litter(root):
    for folder in [root, *(path for path in root.rglob("*") if path.is_dir())]:
        for path in list(folder.iterdir())[:1]:
            (folder / f"._{path.name}").write_bytes(b"\0\5\x16\7\xff")
            (folder / f"{path.stem} (conflicted copy){path.suffix}.orig").write_bytes(b"\xff")
        for name in (".DS_Store", "Thumbs.db", "desktop.ini"):
            (folder / name).write_bytes(b"\0\xff")
        (folder / "@eaDir").mkdir()
        (folder / "@eaDir/SYNOINDEX_MEDIA_INFO").touch()
        (folder / "gone.jsonl").symlink_to("nowhere")


def test_they_change_nothing_in_a_store_or_its_log(collection):
    collection.run(grace_hours=0, keep_versions=2)
    collection.stored.decide([("009.jpg", "sea", "accept")])
    collection.run()
    before = scores(collection.store)
    for leftover in ("lock/000001", "versions/000003"):
        (collection.store / leftover).mkdir(parents=True)
    litter(collection.store)
    litter(collection.folder / "store-decisions")
    assert collection.stored.verify() == [] and collection.run()["outcome"] == "unchanged"
    assert_same_scores(scores(collection.store), before)
    next(collection.store.glob("pieces/descriptors-*/receipts/000000.json")).unlink()
    assert collection.stored.verify()
    for first in (100, 110, 120):
        assert collection.populate(10, first).run(allow_worse=True)["outcome"] == "published"
    assert len(collection.stored.status()["runs"]) == 6 and collection.stored.verify() == []
    assert "owner" in collection.stored.proposals()["source"].to_pylist()


def test_they_are_no_part_of_a_model_but_a_digest_that_counted_them_still_holds(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    revision = hub.current_revision(str(tmp_path))
    litter(tmp_path)
    assert hub.current_revision(str(tmp_path)) == revision
    as_released = hub._digest_of_folder(str(tmp_path), "*")
    assert as_released != revision
    hub.check_revision(str(tmp_path), as_released)
    (tmp_path / "config.json").write_text("[]")
    with pytest.raises(InputError, match="is not the one"):
        hub.check_revision(str(tmp_path), revision)


def test_a_claim_clears_a_folder_of_them_but_never_a_rivals_file(tmp_path):
    (tmp_path / "version").mkdir()
    (tmp_path / "version/.DS_Store").touch()
    folder = Location(str(tmp_path / "version"))
    assert folder.claim("manifest", b"first") and not folder.claim("manifest", b"second")
    assert (folder / "manifest").read() == b"first"
