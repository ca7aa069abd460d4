"""Finding without a cluster that nothing has changed, and never claiming so where something has."""

import pytest

from helpers import cli, contents
from tagprop import InputError, Settings
from tagprop.cluster.observer import Observer
from tagprop.jobs.unchanged import confirm_unchanged
from tagprop.store.artifacts.votes import Votes


def confirmed(collection, **settings):
    collection.save_table()
    return confirm_unchanged(Settings(store=collection.store, **settings), Observer())


def test_no_change_is_recorded_as_a_run_that_starts_neither_prefect_nor_dask(collection, tmp_path):
    (collection.images / "broken.jpg").write_bytes(b"not a picture")
    collection.run()
    result = cli("run", "--store", collection.store, env={"PREFECT_HOME": str(tmp_path / "prefect")})
    assert "Nothing has changed." in result.stderr and "broken.jpg" in result.stderr
    assert "(version 1)" in result.stdout and not (tmp_path / "prefect/prefect.db").exists()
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
def test_any_change_is_left_to_a_run(collection, change):
    collection.run()
    assert confirmed(collection).version == 1
    change(collection)
    before = contents(collection.store / "runs") | contents(collection.store / "versions")
    assert confirmed(collection) is None
    assert before == contents(collection.store / "runs") | contents(collection.store / "versions")
    collection.run()
    assert confirmed(collection) == collection.snapshot.manifest


def test_other_settings_need_a_run_and_a_missing_folder_is_refused(collection, tmp_path):
    collection.run()
    assert not any(confirmed(collection, **more) for more in ({"neighbours": 5}, {"refit": True}))
    collection.images.rename(tmp_path / "away")
    with pytest.raises(InputError, match="images"):
        confirmed(collection)
