"""Writing today's artifact from an old one, a partition or a shard at a time.

Old results go by *row*: an image's position in its version's catalog, or in its segment. Today's go by id.
A version of format 2 may still use artifacts of format 1, so each is judged by what it holds.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model.probability.adjustment import Adjustment
from tagprop.model.variants import NAME_VARIANT, PAPER_HEAD
from tagprop.store import sql
from tagprop.store.arrays import Chunking, StoredArray
from tagprop.store.artifact import Artifact
from tagprop.store.artifact_folder import ArtifactFolder
from tagprop.store.artifacts.descriptors import SEGMENT_SCHEMA, SegmentRows
from tagprop.store.artifacts.evaluation import Evaluation
from tagprop.store.artifacts.events import Events, EventVotes
from tagprop.store.artifacts.model import FittedCalibration, FittedModel
from tagprop.store.artifacts.neighbours import Folds, FoldsSummary, InvertedLists
from tagprop.store.artifacts.votes import HeldOutVotes, Votes, VoteTable
from tagprop.store.catalog.catalog import Catalog, CatalogSummary, IdRange
from tagprop.store.catalog.files import FILE_SCHEMA, ROW_GROUP, File, as_table
from tagprop.store.catalog.schema import Flag
from tagprop.store.catalog.tables import Tables
from tagprop.store.catalog.writing import (
    LABELLED_SCHEMA,
    PartitionRows,
    partition_starts,
    write_catalog,
    write_partition,
)


def borrowed_by(old: ArtifactFolder) -> list[str]:
    """The names of the other artifacts that hold some of an old one's content."""
    stored = old.read_seal() or {}
    names = [*stored.get("borrowed", []), *stored.get("partitions", []), stored.get("skipped")]
    return list(filter(None, names))


def write_segment_rows(segment: ArtifactFolder, rows: SegmentRows) -> None:
    with segment.parquet("rows.parquet") as file:
        batches = file.iter_batches(ROW_GROUP, use_threads=False)
        rows.write(pa.table([batch["id"], batch["content"]], schema=SEGMENT_SCHEMA) for batch in batches)


def write_lists(cells: ArtifactFolder, lists: InvertedLists, rows: SegmentRows) -> None:
    spans, n_before = [], 0
    for number, table in enumerate(rows.batches(["id"])):
        of_rows = StoredArray(cells, "cells").take(n_before + np.arange(len(table)))
        output = lists.output(number)
        spans.append(output.finish(lists.write_shard(output, table["id"].to_numpy(), of_rows)))
        n_before += len(table)
    lists.seal(len(spans), spans)


def _write_catalog(old: ArtifactFolder, catalog: Catalog) -> None:
    stored = old.read_seal()
    summary = CatalogSummary(**stored, parents=stored["hierarchies"], n_decisions=stored["decisions"])
    folder = catalog.location.parent
    partitions = (write_partition(folder, rows) for rows in _partitions(old) if len(rows.files))
    written = write_catalog(folder, summary, stored.get("checks", {}), partitions)
    catalog.seal(0, written.summary)  # The name of `written` follows from its content, and so came too late.


def _partitions(catalog: ArtifactFolder) -> Iterator[PartitionRows]:
    stored, folder = catalog.read_seal(), catalog.location.parent
    names = borrowed_by(catalog) or [catalog.name]  # A catalog of format 1 holds its tables itself.
    files = [sql.local_file(ArtifactFolder(folder / name), "files.parquet") for name in names]
    images = [sql.local_file(ArtifactFolder(folder / name), "rows.parquet") for name in names]

    def select(columns: str, parts: list[sql.LocalFile], rest: str = "") -> pa.Table:
        query = f"SELECT {columns} FROM read_parquet($paths, hive_partitioning = false) {rest}"
        return Tables(folder, []).sql(query, paths=[part.path for part in parts])

    done = pa.array(stored.get("done_tagged", []), pa.string())
    for first, stop in pairwise(partition_starts(select("max(id)", files)[0][0].as_py())):
        in_range = f"WHERE id >= {first} AND id < {stop} ORDER BY id, path"
        found = _with_defaults(select("*", files, in_range), as_table([File("")], File, FILE_SCHEMA))
        labelled = select("*, words AS truth", images, in_range)
        labelled = labelled.append_column("marked_done", pc.is_in(labelled["content"], done))
        labelled = _with_defaults(labelled, pa.table({"unseen": pa.array([[]], pa.list_(pa.int32()))}))
        labelled = labelled.append_column("accepted_in_bulk", labelled["unseen"])
        yield PartitionRows(found.select(FILE_SCHEMA.names), labelled.select(LABELLED_SCHEMA.names))


def _with_defaults(table: pa.Table, defaults: pa.Table) -> pa.Table:
    """Add the columns that a table lacks, each with its value in the one row of `defaults`."""
    for name in set(defaults.column_names) - set(table.column_names):
        table = table.append_column(name, defaults[name].take(np.zeros(len(table), int)))
    return table


def _write_votes(old: ArtifactFolder, target: VoteTable[Any], catalog: Catalog) -> None:
    """Write one layer with all the votes. The old ones may lie partly in artifacts that they borrow from."""
    stored = old.read_seal()
    holders = [*(ArtifactFolder(old.location.parent / name) for name in borrowed_by(old)), old]
    # For each run of consecutive rows: its length, its holder, and its first row there.
    runs = StoredArray(old, "runs").whole() if len(holders) > 1 else np.array([[stored["rows"], 0, 0]])
    run_starts = np.cumsum(runs[:, 0]) - runs[:, 0]
    has_originals = stored.get("has_originals", False)  # Release 0.1.0 did not look for copies.
    flag: Flag = "all" if stored.get("counts_every_row", True) else catalog.evaluated
    shards = Chunking(catalog.count(flag), holders[0].read_seal()["block_rows"])
    id_ranges = catalog.id_ranges(flag, shards.block_rows)
    for number, id_range in enumerate(id_ranges):
        rows = shards.rows_of(number)
        of_rows = np.searchsorted(run_starts, rows, "right") - 1
        numbers, stored_rows = runs[of_rows, 1], runs[of_rows, 2] + rows - run_starts[of_rows]
        held = [(holders[holder], stored_rows[numbers == holder]) for holder in np.unique(numbers)]
        by_id = np.argsort(np.argsort(numbers, kind="stable"))  # From the order of the holders.

        output, ids = target.output(number), catalog.ids_in(id_range)
        votes = sparse.vstack([block for pair in held for block in _votes_in(*pair)], "csr")[by_id]
        target.ids.write_chunk(output, ids, shards)
        target.write_shard(output, ids, [votes])
        if isinstance(target, Votes):
            target.write_zone_map(output, ids, [votes])
            target.neighbour_distance.write_chunk(output, _array_in(held, "remoteness")[by_id], shards)
            originals = np.full(len(ids), -1, np.int32)
            if has_originals:
                originals = _array_in(held, "originals")[by_id]
            target.originals.write_chunk(output, originals, shards)
        output.finish()
    layout = {"n_images": shards.rows, "first_ids": [id_range.first for id_range in id_ranges]}
    summary = {"n_tags": stored["words"], "fold_sigmoids": stored.get("fold_sigmoids")}
    target.write_seal(len(id_ranges), layout | summary | {"has_originals": has_originals})


def _votes_in(holder: ArtifactFolder, rows: Array) -> Iterator[sparse.csr_array]:
    """Some of the rows that an old artifact holds itself, which ascend, as a matrix for each of its files."""
    stored = holder.read_seal()
    numbers, within = np.divmod(rows, stored["block_rows"])
    for number in np.unique(numbers).tolist():
        table = holder.table(f"votes/{number:06}.parquet", ["vote", "row", "word"])
        votes, file_rows, tag_ids = (column.to_numpy() for column in table.columns)
        entries = votes, (file_rows % stored["block_rows"], tag_ids)
        yield sparse.csr_array(entries, (stored["block_rows"], stored["words"]))[within[numbers == number]]


def _array_in(held: list[tuple[ArtifactFolder, Array]], name: str) -> Array:
    return np.concatenate([StoredArray(holder, name).take(rows) for holder, rows in held])


def _write_folds(old: ArtifactFolder, folds: Folds, catalog: Catalog) -> None:
    """Format 1 listed every image, even one that is alone in its group."""
    stored, output = old.read_seal(), folds.output(0)
    if stored["near_duplicates"]:
        lists_all = stored.get("lists_every_row", True)
        ids = catalog.ids_in(IdRange()) if lists_all else StoredArray(old, "ids").whole()
        groups = StoredArray(old, "groups").whole()
        is_grouped = np.bincount(groups)[groups] > 1
        folds.ids.write_whole(output, ids[is_grouped])
        folds.groups.write_whole(
            output, np.unique(groups[is_grouped], return_inverse=True)[1].astype(np.int32)
        )
        folds.folds.write_whole(output, StoredArray(old, "folds").whole()[is_grouped])
    output.finish()
    folds.seal(1, FoldsSummary(**stored))


def _write_events(old: ArtifactFolder, events: Events, catalog: Catalog) -> None:
    """All images of one day and one folder have one event."""
    stored, output, tables, n_before = old.read_seal(), events.output(0), [], 0
    for ids in catalog.id_batches(IdRange()) if stored["n_tagged"] else ():
        facts, rows = catalog.tables.rows_of("facts", ids), n_before + np.arange(len(ids))
        columns = {name: facts.column(name) for name in ("day", "folder")}
        columns["event"] = StoredArray(old, "events").take(rows)
        columns["is_new"] = StoredArray(old, "is_new").take(rows)
        tables.append(pa.table(columns).group_by(list(columns), use_threads=False).aggregate([]))
        n_before += len(ids)
    if tables:
        output.write_table(Events.TABLE, pa.concat_tables(tables))
    output.finish()
    events.write_seal(1, stored)


def _write_event_votes(old: ArtifactFolder, votes: EventVotes) -> None:
    """Only the summary is read once the calibration is fitted."""
    stored = old.read_seal()
    votes.write_seal(0, stored | {"n_images": stored["rows"], "n_tags": stored["words"]})


def _write_model(old: ArtifactFolder, model: FittedModel) -> None:
    """The arrays are copied. The old heads of `sigma-kernel` are in `scoring/heads/released.py`."""
    stored, output = old.read_seal(), model.output(0)
    for number in old.finished_outputs():
        for key in old.checksums(number):
            output.write(key, old.read_verified(key, number))
    output.finish()
    parameters, head = stored["model"], PAPER_HEAD
    if parameters["variant"] == NAME_VARIANT:
        head = "released-blend" if "head" in parameters else "released-ridge"
        parameters.setdefault("has_fold_gaps", False)
    renamed = {"n_neighbours": stored["count"], "n_images": stored["images"]}
    model.write_seal(1, renamed | {"parameters": parameters | {"head": head}, "digest": stored["digest"]})


def _write_calibration(old: ArtifactFolder, calibration: FittedCalibration, catalog: Catalog) -> None:
    """The releases stored only the head's curve. These values leave that curve as it is."""
    neutral = {
        "fading": 0,
        "limits": [1] * len(catalog.vocabulary),
        "on": "tags",
        "given": asdict(Adjustment()),
        "are_incomplete": False,
        "label_frequency": 1,
        "unlabelled": [],
        "unlabelled_slope": 1,
    }
    calibration.seal(0, neutral | old.read_seal())


def _write_evaluation(old: ArtifactFolder, evaluation: Evaluation) -> None:
    stored = old.read_seal()
    evaluation.write_seal(0, stored | {"by_tag": stored["words"]})


# For each kind that a field of the manifest names, and whose layout has changed. The catalog comes first.
WRITERS: dict[type[Artifact[Any]], Callable[..., None]] = {
    Catalog: _write_catalog,
    Votes: _write_votes,
    HeldOutVotes: _write_votes,
    Folds: _write_folds,
    Events: _write_events,
    FittedCalibration: _write_calibration,
    EventVotes: _write_event_votes,
    FittedModel: _write_model,
    Evaluation: _write_evaluation,
}
NEED_CATALOG = {Votes, HeldOutVotes, Folds, Events, FittedCalibration}
