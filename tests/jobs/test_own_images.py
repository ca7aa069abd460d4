"""A task reads only its own images, and asks nothing about the whole collection."""

from contextlib import contextmanager

import pytest

from cloud import Cloud
from tagprop.store.catalog.catalog import Catalog, IdRange
from tagprop.store.catalog.tables import Tables
from trips import Trips, dated

pytestmark = pytest.mark.slow


@contextmanager
def whole_arrays_refused(dask_client):
    def refuse(dask_worker):
        def fail():
            raise AssertionError("A worker read all of the catalog.")

        def sql(tables, query, allowed=Tables.sql, **values):
            """A task may query the partition that it is writing, which has no range of ids yet."""
            is_published = any(partition.stop_id for partition in tables.partitions)
            return fail() if is_published else allowed(tables, query, **values)

        def ids_in(catalog, block, allowed=Catalog.ids_in):
            return (
                fail()
                if isinstance(block, IdRange) and block == IdRange(block.flag)
                else allowed(catalog, block)
            )

        dask_worker.patch = pytest.MonkeyPatch()
        dask_worker.patch.setattr(Tables, "sql", sql)
        dask_worker.patch.setattr(Catalog, "ids_in", ids_in)

    dask_client.run(refuse)
    try:
        yield
    finally:
        dask_client.run(lambda dask_worker: dask_worker.patch.undo())


@pytest.mark.parametrize(
    ("variant", "has_tests"), [("sigma-kernel", False), ("sigma-ml", False), ("sigma-ml", True)]
)
def test_a_first_run_and_nights_with_new_images_tags_and_decisions(tmp_path, dask_client, variant, has_tests):
    cloud = Cloud(tmp_path, dask_client, 2400, has_tests)
    with whole_arrays_refused(dask_client):
        stored = cloud.run(list(range(2000)), variant=variant)
        stored.decide([(check["path"], check["tag"], "accept") for check in stored.checks(25)])
        stored.decide([("0", None, "done"), ("9", "t1", "accept"), ("19", "t1", "reject")])
        cloud.run(list(range(5, 2002)), variant=variant, retrain_after=0.5)
        stored = cloud.run([0, *range(900, 2400)], variant=variant, allow_loss=True)
    assert stored.version == 3 and stored.measures()["map"] > 0.5
    cloud.assert_neighbours_are_true_and_near(stored)


def test_a_run_that_leaves_out_whole_events(tmp_path, dask_client):
    trips = Trips(tmp_path, dask_client, dated)
    with whole_arrays_refused(dask_client):
        trips.run(search="approximate")
    assert trips.snapshot.manifest.event_votes


def test_the_refusal_is_noticed_where_a_head_does_need_every_label(tmp_path, dask_client):
    with (
        whole_arrays_refused(dask_client),
        pytest.raises(Exception, match="A worker read all of the catalog"),
    ):
        Cloud(tmp_path, dask_client, 600).run(list(range(600)), variant="jec")
