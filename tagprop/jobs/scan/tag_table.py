"""Matching a tag table to the listed files. The table is the user's, or that of the paper's authors."""

import os
from collections.abc import Collection, Iterable
from itertools import accumulate, chain, islice

import numpy as np
import pyarrow as pa

import tagprop
from tagprop.catalog.bulk import collector_paused
from tagprop.catalog.engine import Engine
from tagprop.catalog.inventory import ParsedTable
from tagprop.catalog.matching import match_paths, match_rest_by_ends
from tagprop.catalog.partitions import VERSION
from tagprop.errors import InputError
from tagprop.jobs.scan.listing import COMPANION, FAILURE, LISTED_IMAGES, SIDECAR
from tagprop.settings import Settings
from tagprop.sources.names.tag_limits import MAX_TAGS_AN_IMAGE, TOO_MANY_TAGS
from tagprop.sources.tables.fact_columns import with_boxes_of
from tagprop.sources.tables.inria import InriaSet
from tagprop.sources.tables.tag_tables import TagRow, read_table
from tagprop.sources.user_files import sha256_of_file
from tagprop.store.artifacts.readings import TagRows
from tagprop.store.files.locations import Location, printable
from tagprop.store.root import Store

_OPTIONS = {"tags", "encoding", "path_column", "tags_column", "split_column", "tag_separator"}
_ROWS_PER_PASS = 65_536
_SCHEMA = pa.schema(
    {
        "written": pa.string(),
        "tags": pa.list_(pa.string()),
        "test": pa.bool_(),
        "facts": pa.string(),  # As JSON, or null.
        "line": pa.int64(),
    }
)


@collector_paused()
def parse_table(settings: Settings, engine: Engine, store: Store | None = None) -> ParsedTable:
    """Make `table_rows`. A table whose bytes are those of the last run is not parsed again."""

    def artifact() -> TagRows | None:
        if not (store and settings.tags):
            return None
        content, options = sha256_of_file(Location(settings.tags)), settings.model_dump(include=_OPTIONS)
        return store.artifact_for(TagRows, VERSION, tagprop.__version__, content, options)

    if (stored := artifact()) and stored.is_whole() and stored.summary.n_batches:
        engine.view_of_batches("table_rows", stored)
        return ParsedTable(stored.summary.notes, stored)
    engine.put("table_rows", _SCHEMA)
    if settings.tags:
        rows, notes = read_table(Location(settings.tags), settings)
    elif settings.inria:
        rows, notes = InriaSet(settings.inria).table()
    else:
        return ParsedTable([])
    while table := _as_table(islice(rows, _ROWS_PER_PASS), engine.count("table_rows")):
        engine.append("table_rows", table)
    return ParsedTable(notes, stored if stored == artifact() else None)  # It may have been saved meanwhile.


def match_table(settings: Settings, engine: Engine) -> list[str]:
    """Make `from_table`, with the tags and facts of each file that the table names, and return any warnings.

    The engine has the tables `table_rows`, `listed` and `unlisted`.
    """
    if not (settings.tags or settings.inria):
        engine.make("from_table", "SELECT encode(written) AS path, tags, test, facts FROM table_rows")
        return []
    warnings = _match_rows(settings, engine)
    # A row that names a RAW file tags the JPEG file that stands for it.
    engine.make(
        "matched",
        f"""SELECT coalesce(note, path) AS path, tags, test, facts, line FROM matched
        LEFT JOIN (SELECT path, note FROM listed WHERE kind = '{COMPANION}') USING (path)
        WHERE path IS NOT NULL""",
    )
    engine.make("repeated", "SELECT path FROM matched GROUP BY path HAVING count(*) > 1")
    engine.make(
        "from_table",
        """SELECT path, tags, test, facts FROM matched ANTI JOIN repeated USING (path) UNION ALL
        SELECT path, flatten(list(tags ORDER BY line)), bool_or(test), arg_min(facts, line)
        FROM matched SEMI JOIN repeated USING (path) GROUP BY path""",
    )
    engine.drop("matched")
    crowded = "SELECT min(path) FROM from_table WHERE len(tags) > $1 AND list_unique(tags) > $1"
    if path := engine.value(crowded, MAX_TAGS_AN_IMAGE):
        table_name, image = printable(settings.tags or ""), printable(os.fsdecode(path))
        raise InputError(f"{table_name}, the rows of {image}: {TOO_MANY_TAGS}.")
    return warnings


def _match_rows(settings: Settings, engine: Engine) -> list[str]:
    """Make `matched` from `table_rows`, and return any warnings. A table that matches no file is refused."""
    photos = f"SELECT path FROM listed WHERE kind NOT IN ('{SIDECAR}', '{FAILURE}')"
    existing = f"({photos} UNION ALL SELECT path FROM unlisted)"
    match_paths(engine, "table_rows", existing, settings.images)
    match_rest_by_ends(engine, existing, settings.images)
    warnings = []
    for written, path in engine.rows("SELECT text, found FROM by_ends ORDER BY text LIMIT 1"):
        count, example = engine.count("by_ends"), f"{written} is {printable(os.fsdecode(path))}"
        warnings.append(f"Paths in the tag table that match by their ends: {count:,} ({example}).")
    unmatched = "SELECT written FROM matched WHERE path IS NULL GROUP BY written ORDER BY min(line)"
    if not (examples := engine.some_of(unmatched)):
        return warnings
    if not engine.count("matched WHERE path IS NOT NULL"):
        written = engine.value(f"{unmatched} LIMIT 1")
        image = engine.value(f"SELECT arg_min(shown, path) FROM {LISTED_IMAGES}")
        raise InputError(
            f"No row of the tag table matches a file. Its paths look like {written!r}, and the "
            f"images' like {image!r}. A path must end as just one image's does: where names repeat, give "
            "their folders too."
        )
    return [*warnings, f"Paths in the tag table that match no file: {examples}."]


def _as_table(rows: Iterable[TagRow], first_line: int) -> pa.Table:
    """One row for each path. Repeats are merged here, as DuckDB cannot spill the lists that it builds."""
    tags_by_path: dict[str, Collection[str]] = {}
    merged: dict[str, dict[str, None]] = {}  # The tags of each repeated path, as an ordered set.
    test_paths, facts_by_path = set(), dict[str, str]()
    for path, tags, is_test, facts in rows:
        if facts:
            facts_by_path[path] = (
                with_boxes_of(facts_by_path[path], facts) if path in facts_by_path else facts
            )
        if path not in tags_by_path:
            tags_by_path[path] = tags
        else:
            if path not in merged:
                tags_by_path[path] = merged[path] = dict.fromkeys(tags_by_path[path])
            merged[path].update(dict.fromkeys(tags))
        if is_test:
            test_paths.add(path)
    paths = list(tags_by_path)
    offsets = [0, *accumulate(map(len, tags_by_path.values()))]
    all_tags = pa.array(list(chain.from_iterable(tags_by_path.values())), pa.string())
    columns = {
        "written": paths,
        "tags": pa.ListArray.from_arrays(offsets, all_tags),
        "test": [path in test_paths for path in paths],
        "facts": list(map(facts_by_path.get, paths)),
        "line": first_line + np.arange(len(paths)),
    }
    return pa.table(columns, schema=_SCHEMA)
