"""The table at a fixed path."""

import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tagprop
from cloud import Cloud
from helpers import in_process, proposals, wait_until
from tagprop import InputError
from tagprop.query import current, stored


def table_of(collection):
    return collection.store / "current-proposals.parquet"


def assert_is_current(collection):
    """Against every image scored anew, since the default export takes the same shortcuts as the file."""
    scored = pa.concat_tables(proposals(collection.store, None, False, 0.5))
    assert collection.stored.proposals().select(["path", "tag", "rank"]) == scored.select(
        ["path", "tag", "rank"]
    )
    found, expected = pd.read_parquet(table_of(collection)), scored.to_pandas()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-6, atol=1e-9)


def test_it_follows_runs_decisions_renames_and_rollbacks(collection):
    collection.run()
    assert_is_current(collection)
    opened, store = collection.stored, ("--store", collection.store)
    query = f"SELECT tag, source FROM '{table_of(collection)}' WHERE path = '009.jpg' ORDER BY rank"
    [(best, _), *_] = duckdb.sql(query).fetchall()
    second = next(tag for tag in opened.vocabulary if tag != best)
    opened.decide([("009.jpg", best, "reject")])
    in_process("accept", second, "009.jpg", *store)
    assert duckdb.sql(query).fetchall()[0] == (second, "owner")
    assert best not in dict(duckdb.sql(query).fetchall())
    in_process("rename", second, "renamed", *store)
    assert duckdb.sql(query).fetchall()[0] == ("renamed", "owner")
    collection.populate(10, first=100).run()
    assert_is_current(collection)
    opened.decide([("019.jpg", None, "done")])  # It is still on the first version.
    assert "109.jpg" in pq.read_table(table_of(collection))["path"].to_pylist()
    assert_is_current(collection)
    assert opened.rollback().version == 3
    assert "109.jpg" not in pq.read_table(table_of(collection))["path"].to_pylist()
    assert_is_current(collection)


def test_any_decisions_give_the_export_though_only_their_ranges_are_computed(tmp_path, client):
    collection, random = Cloud(tmp_path, client), np.random.default_rng(0)
    collection.stored = opened = collection.run(list(range(4500)), neighbours=5)
    assert pq.read_metadata(table_of(collection)).num_row_groups > 2
    paths = sorted(set(opened.proposals()["path"].to_pylist()))
    for step in range(12):
        path, tag = str(random.choice(paths)), "new" if step == 10 else str(random.choice(opened.vocabulary))
        action = str(random.choice(["accept", "reject", "done"]))
        opened.decide([(path, None if action == "done" else tag, action)])
        if step % 5 == 4:
            opened.undo()
        assert_is_current(collection)


def test_a_proposal_returns_when_a_rejection_that_the_run_had_seen_is_undone(tmp_path, client):
    collection = Cloud(tmp_path, client, 200)
    [first, *_] = collection.run(range(200), search="exact").proposals().to_pylist()
    tagprop.StoredCollection(collection.store).decide([(first["path"], first["tag"], "reject")])
    collection.stored = collection.run(range(200), search="exact")
    row = [("path", "=", first["path"]), ("tag", "=", first["tag"])]
    assert not len(pq.read_table(table_of(collection), filters=row))
    collection.stored.undo()
    assert len(pq.read_table(table_of(collection), filters=row)) == 1
    assert_is_current(collection)


@pytest.mark.slow
def test_a_large_collection_is_followed_in_the_background_and_at_exit(collection, monkeypatch):
    collection.run()
    monkeypatch.setattr(stored, "_MAX_IMAGES_WAITED_FOR", 0)
    collection.stored.decide([("009.jpg", "sea", "accept")])
    wait_until(lambda: "owner" in pq.read_table(table_of(collection))["source"].to_pylist(), 60)
    code = f"""from tagprop.query import current, stored
current._MIN_PAUSE_SECONDS, stored._MAX_IMAGES_WAITED_FOR = 3600, 0
stored.StoredCollection({str(collection.store)!r}).decide([("019.jpg", "sea", "accept")])"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
    assert_is_current(collection)


def test_a_writer_that_is_overtaken_writes_again(collection, monkeypatch):
    collection.run()
    tables, waiting = current.default_tables, [("019.jpg", "sea", "accept")]

    def overtaken(scorer):
        if waiting:
            collection.stored.decide([waiting.pop()])
        return tables(scorer)

    monkeypatch.setattr(current, "default_tables", overtaken)
    collection.stored.decide([("009.jpg", "sea", "accept")])
    assert not waiting
    assert_is_current(collection)


def test_a_run_mends_it_leaves_it_alone_or_removes_it(collection):
    collection.run()
    table_of(collection).write_bytes(b"PAR1")
    collection.run()
    assert_is_current(collection)
    written = table_of(collection).stat()
    collection.run()
    assert table_of(collection).stat().st_mtime_ns == written.st_mtime_ns
    with pytest.raises(InputError, match="store's own table"):
        in_process("export", "--store", collection.store, "--out", table_of(collection))
    collection.run(current_proposals=False)
    collection.stored.decide([("009.jpg", "sea", "accept")])
    assert not table_of(collection).exists()


@pytest.mark.slow
def test_python_verifies_a_store_whose_catalog_is_damaged(collection):
    collection.run()
    assert collection.stored.verify() == []
    seal = collection.store / "pieces" / collection.snapshot.manifest.catalog / "piece.json"
    seal.write_text("{")
    opened = subprocess.run(
        [
            sys.executable,
            "-c",
            f"import tagprop; print(tagprop.StoredCollection({str(collection.store)!r}).verify())",
        ],
        capture_output=True,
        text=True,
    )
    assert "piece.json" in opened.stdout, opened.stderr
    collection.run()
    assert collection.stored.verify() == []
