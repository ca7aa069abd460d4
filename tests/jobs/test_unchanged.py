"""Finding that nothing has changed, and never claiming so where something has."""

import shutil

import pytest

from helpers import cli, contents, in_process, sidecar
from tagprop import InputError
from tagprop.jobs.scan import stage
from tagprop.sources.metadata import sidecars
from tagprop.store import upkeep
from tagprop.store.artifacts.votes import Votes


def test_no_change_is_recorded_as_a_run_that_starts_neither_prefect_nor_dask(collection, tmp_path):
    (collection.images / "broken.jpg").write_bytes(b"not a picture")
    collection.run()
    result = cli("run", "--store", collection.store, env={"PREFECT_HOME": str(tmp_path / "prefect")})
    assert "Nothing has changed." in result.stderr and "broken.jpg" in result.stderr
    assert "(version 1)" in result.stdout and not (tmp_path / "prefect/prefect.db").exists()
    assert "Dask" not in result.stderr
    assert [run["outcome"] for run in collection.stored.status()["runs"]] == ["published", "unchanged"]


def retag(collection):
    collection.rows["000.jpg"] = (collection.rows["000.jpg"][0][:1], "train")


@pytest.mark.parametrize(
    "change",
    [
        lambda collection: collection.add(100, tagged=False),
        lambda collection: collection.delete("009.jpg"),
        lambda collection: collection.stored.decide([("009.jpg", "new", "accept")]),
        lambda collection: collection.snapshot[Votes].remove(),
        retag,
    ],
    ids=["added", "deleted", "decided", "damaged", "retagged"],
)
@pytest.mark.slow
def test_any_change_is_found_and_then_settles(collection, change):
    collection.run()
    assert collection.run()["outcome"] == "unchanged"
    before = contents(collection.store / "pieces")
    change(collection)
    damaged = contents(collection.store / "pieces") != before
    assert collection.run()["outcome"] == "published" or damaged
    assert not upkeep.verify_version(collection.snapshot)
    assert collection.run()["outcome"] == "unchanged"


def test_a_missing_folder_is_refused_though_nothing_else_has_changed(collection, tmp_path):
    collection.run()
    collection.images.rename(tmp_path / "away")
    with pytest.raises(InputError, match="images"):
        collection.run()


@pytest.fixture
def with_sidecars(collection):
    """Tags lie in sidecars. One of those is broken, and so is an image."""
    for name in collection.names("train"):
        (collection.images / f"{name}.xmp").write_bytes(sidecar(dc=collection.rows[name][0]))
    (collection.images / "009.jpg.xmp").write_text("<broken")
    (collection.images / "broken.jpg").write_bytes(b"not a picture")
    return collection


def joins_in(collection, monkeypatch):
    """Whether a run goes through its tables, and its record."""
    calls, label_images = [], stage.label_images
    with monkeypatch.context() as patch:
        patch.setattr(stage, "label_images", lambda *arguments: calls.append(1) or label_images(*arguments))
        record = collection.run(tags=None)
    return bool(calls), record


@pytest.mark.slow
def test_a_night_with_no_change_joins_nothing_and_says_all_that_a_full_scan_would(with_sidecars, monkeypatch):
    collection = with_sidecars
    assert joins_in(collection, monkeypatch)[0]
    has_joined, quick = joins_in(collection, monkeypatch)
    (collection.store / "last-scan.json").write_text("damaged")
    has_joined_again, full = joins_in(collection, monkeypatch)
    assert has_joined_again and not has_joined and len(quick["warnings"]) >= 2
    assert all(
        quick[field] == full[field] for field in ("outcome", "version", "warnings", "changes", "measures")
    )

    changes = {
        "a sidecar": lambda: (collection.images / "000.jpg.xmp").write_bytes(sidecar(dc=["new"])),
        "a rename": lambda: (collection.images / "019.jpg").rename(collection.images / "moved.jpg"),
        "a folder": lambda: collection.add(100, "more/100.jpg"),
        "no folder": lambda: shutil.rmtree(collection.images / "more"),
        "a decision": lambda: collection.stored.decide([("029.jpg", "new", "accept")]),
        "a rollback": lambda: in_process("rollback", "--store", collection.store),
    }
    for name, change in changes.items():
        assert not joins_in(collection, monkeypatch)[0], name
        change()
        assert collection.run(tags=None)["outcome"] == "published", name


@pytest.mark.slow
def test_a_sidecar_that_could_not_be_read_is_tried_again_though_nothing_has_changed(with_sidecars):
    def deny(is_denied):  # Root can read any file, whatever its mode.
        def fail(location):
            raise PermissionError(13, "Permission denied")

        vars(sidecars).setdefault("real_reader", sidecars.read_sidecar)
        sidecars.read_sidecar = fail if is_denied else sidecars.real_reader

    collection = with_sidecars
    collection.run(tags=None)
    (collection.images / "000.jpg.xmp").write_bytes(sidecar(dc=["new"]))
    collection.client.run(deny, True)
    try:
        assert "Permission denied" in " ".join(collection.run(tags=None)["warnings"])
    finally:
        collection.client.run(deny, False)
    collection.run(tags=None)
    assert "new" in collection.stored.vocabulary
