"""Finding a few rows without the arrays of all, beside those arrays."""

import tempfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagprop.errors import DamagedError
from tagprop.store.artifacts.rows import ROW_SCHEMA, ROWS
from tagprop.store.catalog.catalog import Catalog, CatalogSummary
from tagprop.store.locations import Location
from tagprop.store.lookup import footer_checksums, footer_of
from tagprop.store.pieces import Piece, parquet_of
from tagprop.store.segments import SegmentIds

N_TAGS = 5


def ids_with_gaps(random, n_ids, share_kept):
    return (7 + np.union1d(0, np.flatnonzero(random.random(n_ids) < share_kept))).astype(np.int32)


def catalog_of(folder, records, random):
    """In three partitions of small row groups, and an empty one as the skipped files have."""
    names = []
    for share in [*np.array_split(np.array(records), 3), []]:
        names.append(f"partition-{len(names)}")
        table = pa.Table.from_pylist(list(share), ROW_SCHEMA)
        piece, content = (
            Piece(folder / names[-1]),
            parquet_of(table, row_group_size=int(random.integers(2, 9))),
        )
        part = piece.part(0)
        part.write(ROWS, content)
        part.finish()
        piece.write_seal(1, footer_checksums({ROWS: content}))
    summary = CatalogSummary(
        vocabulary=list("abcde"),
        parents={},
        decoders="",
        n_decisions=0,
        done_tagged=[records[0]["content"]],
        checks={records[-1]["content"]: [(2, 0.5, 1, True)]},
        partitions=names[:-1],
        skipped=names[-1],
    )
    (catalog := Catalog(folder / "catalog")).seal(0, summary)
    return catalog


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([0.5, 1]))
def test_some_rows_are_what_was_written(seed, share_kept):
    random = np.random.default_rng(seed)
    ids = ids_with_gaps(random, 60, share_kept)
    truth, (test, complete) = (
        random.random((len(ids), N_TAGS)) < 0.3,
        random.random((2, len(ids))) < [[0.2], [0.7]],
    )
    records = [
        dict.fromkeys(["words", "given"], np.flatnonzero(truth[row]).tolist())
        | dict.fromkeys(["accepted", "rejected", "unseen"], ())
        | {"id": ids[row], "content": random.bytes(32).hex(), "path": f"{ids[row]}.jpg"}
        | {"test": test[row], "complete": complete[row]}
        for row in range(len(ids))
    ]
    with tempfile.TemporaryDirectory() as folder:
        catalog, training = catalog_of(Location(folder), records, random), complete & ~test
        rows = np.union1d(0, np.flatnonzero(random.random(len(ids)) < 0.4))
        some = catalog.at(rows)
        assert some.ids.tolist() == ids[rows].tolist() and np.array_equal(some.training, training[rows])
        assert np.array_equal(some.truth.toarray(), truth[rows])
        assert np.array_equal(some.given_outside_test.toarray(), (truth & ~test[:, None])[rows])
        assert some.hash_suffixes.tolist() == [int(records[row]["content"][48:], 16) for row in rows]
        assert np.array_equal(some.reviewed.done, (complete & ~truth.any(axis=1))[rows] | (rows == 0))
        assert catalog.at(rows[:0]).truth.shape == (0, N_TAGS)
        assert catalog.first_paths([3, 1, 3]) == [f"{ids[row]}.jpg" for row in (3, 1, 3)]

        assert catalog.are_references(np.arange(-1, 80)).nonzero()[0].tolist() == (ids[training] + 1).tolist()
        neighbours = random.choice(np.append(np.flatnonzero(training), -1), (6, 4))
        positions, labels = catalog.labels_of(np.where(neighbours < 0, -1, ids[neighbours]))
        assert np.array_equal(positions < 0, neighbours < 0)
        assert np.array_equal(labels.toarray()[positions[positions >= 0]], truth[neighbours[neighbours >= 0]])
        assert (catalog.n_rows, catalog.n_references) == (len(ids), training.sum())
        assert catalog.n_examples.tolist() == truth[training].sum(axis=0).tolist()
        assert catalog.checks == [(len(ids) - 1, 2, 0.5, 1, True)]


@pytest.mark.parametrize("has_checksum", [True, False])
def test_no_damage_to_a_footer_is_believed_or_remembered(tmp_path, has_checksum):
    piece, content = Piece(Location(str(tmp_path))), parquet_of(pa.table({"id": range(1024, 1100)}))
    part = piece.part(0)
    part.write(ROWS, content)
    part.finish()
    piece.write_seal(1, footer_checksums({ROWS: content}) if has_checksum else None)
    for position in range(len(content) - 8 - int.from_bytes(content[-8:-4], "little"), len(content)):
        for spoilt in (
            content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :],
            content[:position],
        ):
            (tmp_path / ROWS).write_bytes(spoilt)
            with pytest.raises(DamagedError):
                footer_of(piece, ROWS)
    (tmp_path / ROWS).write_bytes(content)
    assert footer_of(piece, ROWS)[1].tolist() == [[1024, 1100]]


@pytest.mark.parametrize("share_kept", [0, 0.5, 0.95, 1])
def test_a_segments_runs_give_every_id_and_row(share_kept):
    ids = ids_with_gaps(np.random.default_rng(0), 200, share_kept)
    runs = SegmentIds(np.array_split(ids, min(3, len(ids))))
    assert runs.at(np.arange(len(ids))).tolist() == ids.tolist()
    assert runs.rows_of(ids).tolist() == list(range(len(ids))) and (runs.first, runs.last) == (
        ids[0],
        ids[-1],
    )
