"""`PathMatcher` as joins, for more paths than fit in memory."""

import os
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.sources.tables.formats.raw_table import in_batches
from tagprop.sources.tables.matching import loose_forms, roots_of, written_forms
from tagprop.sources.tables.path_ends import match_ends, name_of

_FORMS = pa.schema({"path": pa.binary(), "tidy": pa.string(), "folded": pa.string(), "stem": pa.string()})
_NAMES = pa.schema(
    {"name": pa.binary(), "is_written": pa.bool_(), "path": pa.binary(), "is_taken": pa.bool_()}
)
_BY_ENDS = pa.schema(
    {"text": pa.string(), "found": pa.binary(), "is_doubtful": pa.bool_(), "is_by_folders": pa.bool_()}
)


def match_paths(engine: Engine, written: str, existing: str, root: str | None) -> None:
    """Make the table `matched`: the table `written`, with a `path` beside its column `written`, or null.

    `existing` is a table with the paths that there are.
    """
    engine.make(
        "matched", f"SELECT w.*, path FROM {written} w LEFT JOIN {existing} ON encode(written) = path"
    )
    if not engine.count("matched WHERE path IS NULL"):
        return
    roots = roots_of(root)
    engine.put("sought", _FORMS)
    for table in engine.batches("SELECT DISTINCT written FROM matched WHERE path IS NULL"):
        forms = [written_forms(text, roots) for text in table[0].to_pylist()]
        engine.append("sought", pa.table([table[0], *zip(*forms, strict=True)], schema=_FORMS))
    engine.put("forms", _FORMS)
    for table in engine.batches(f"SELECT path FROM {existing}"):
        forms = [loose_forms(os.fsdecode(path)) for path in table[0].to_pylist()]
        engine.append("forms", pa.table([table[0], *zip(*forms, strict=True)], schema=_FORMS))
    joins = "".join(
        f""" LEFT JOIN (
            SELECT {form}, min(path) AS by_{form} FROM forms SEMI JOIN sought USING ({form})
            GROUP BY {form} HAVING count(*) = 1
        ) USING ({form})"""
        for form in _FORMS.names[1:]
    )
    engine.run(f"""
        UPDATE matched SET path = found FROM (
            SELECT decode(path) AS text, coalesce(by_tidy, by_folded, by_stem) AS found FROM sought {joins}
        ) WHERE written = text
    """)
    engine.drop("sought", "forms")


def match_rest_by_ends(engine: Engine, existing: str, root: str | None) -> None:
    """Give more of `matched` a path. The table `by_ends` then has those paths, each with its `text`."""
    engine.put("by_ends", _BY_ENDS)
    if not engine.count("matched WHERE path IS NULL"):
        return
    engine.put("names", _NAMES)
    sought = "SELECT DISTINCT encode(written), true FROM matched WHERE path IS NULL"
    files = f"SELECT path, path IN (SELECT path FROM matched WHERE path IS NOT NULL) FROM {existing}"
    for query, is_written in ((sought, True), (files, False)):
        for table in engine.batches(query):
            names = [os.fsencode(name_of(os.fsdecode(path), is_written)) for path in table[0].to_pylist()]
            engine.append(
                "names", pa.table([names, [is_written] * len(table), *table.columns], schema=_NAMES)
            )
    shared = "FROM names SEMI JOIN (FROM names WHERE is_written) USING (name) ORDER BY name"
    pairs = (
        pair
        for _, rows in groupby(engine.each(shared), itemgetter(0))
        for pair in _matched_among(
            [(is_written, os.fsdecode(path), is_taken) for _, is_written, path, is_taken in rows], root
        )
    )
    for batch in in_batches(pairs):
        engine.append("by_ends", pa.table(list(zip(*batch, strict=True)), schema=_BY_ENDS))
    if engine.count("matched WHERE path IS NOT NULL") or engine.count("by_ends WHERE is_by_folders"):
        engine.run("DELETE FROM by_ends WHERE is_doubtful")
    engine.run("UPDATE matched SET path = found FROM by_ends WHERE written = text")
    engine.drop("names")


def _matched_among(rows: list[tuple[bool, str, bool]], root: str | None) -> list[tuple[Any, ...]]:
    files = {path: is_taken for is_written, path, is_taken in rows if not is_written}
    written = [path for is_written, path, _ in rows if is_written]
    found = match_ends(written, files, set(filter(files.get, files)), roots_of(root)) if files else []
    return [(text, os.fsencode(path), *marks) for text, path, *marks in found]
