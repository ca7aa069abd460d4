"""Matching the paths that people write to the files that exist, as joins."""

import os
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from tagprop.catalog.engine import Engine, temporary_engine
from tagprop.catalog.file_tables import load_files
from tagprop.sources.tables.formats.raw_table import in_batches
from tagprop.sources.tables.matching import loose_forms, roots_of, written_forms
from tagprop.sources.tables.path_ends import match_ends, name_of
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.files.locations import printable

_FORMS = pa.schema({"path": pa.binary(), "tidy": pa.string(), "folded": pa.string(), "stem": pa.string()})
_NAMES = pa.schema(
    {"name": pa.binary(), "is_written": pa.bool_(), "path": pa.binary(), "is_taken": pa.bool_()}
)
_BY_ENDS = pa.schema(
    {"text": pa.string(), "found": pa.binary(), "is_doubtful": pa.bool_(), "is_by_folders": pa.bool_()}
)


def find_paths(catalog: Catalog, written: Iterable[str], root: str | None) -> dict[str, str]:
    """The printable path of the catalog's file that each written path means, where there is one."""
    with temporary_engine() as engine:
        engine.put_texts("written", "written", written)
        match_paths(
            engine, "written", f"(SELECT path FROM {load_files(engine, catalog)} WHERE id >= 0)", root
        )
        matched = engine.rows("SELECT written, path FROM matched WHERE path IS NOT NULL")
    return {text: printable(os.fsdecode(path)) for text, path in matched}


def match_paths(engine: Engine, written: str, existing: str, root: str | None) -> None:
    """Make the table `matched`: the table `written` plus a column `path`, null where no file matches.

    `existing` is a table of the files' paths. An exact match wins. A looser one must lead to a single file.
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
    """Match the rest of `matched` by the paths' ends, and list those matches in the table `by_ends`."""
    engine.put("by_ends", _BY_ENDS)
    if not engine.count("matched WHERE path IS NULL"):
        return
    roots = roots_of(root)
    engine.put("names", _NAMES)
    sought = "SELECT DISTINCT encode(written), true FROM matched WHERE path IS NULL"
    files = f"SELECT path, path IN (SELECT path FROM matched WHERE path IS NOT NULL) FROM {existing}"
    for query, is_written in ((sought, True), (files, False)):
        for table in engine.batches(query):
            names = [os.fsencode(name_of(os.fsdecode(path), is_written)) for path in table[0].to_pylist()]
            engine.append(
                "names", pa.table([names, [is_written] * len(table), *table.columns], schema=_NAMES)
            )
    # Only paths that have one file name can match, so each name is worked on by itself.
    candidates = "FROM names SEMI JOIN (FROM names WHERE is_written) USING (name) ORDER BY name"
    by_name = groupby(engine.each(candidates), itemgetter(0))
    pairs = (pair for _, rows in by_name for pair in _match_one_name(rows, roots))
    for batch in in_batches(pairs):
        engine.append("by_ends", pa.table(list(zip(*batch, strict=True)), schema=_BY_ENDS))
    if engine.count("matched WHERE path IS NOT NULL") or engine.count("by_ends WHERE is_by_folders"):
        engine.run("DELETE FROM by_ends WHERE is_doubtful")
    engine.run("UPDATE matched SET path = found FROM by_ends WHERE written = text")
    engine.drop("names")


def _match_one_name(rows: Iterable[tuple[Any, ...]], roots: list[str]) -> list[tuple[Any, ...]]:
    """From the rows of `names` that have one name to rows of `by_ends`."""
    written, files, taken = list[str](), list[str](), set[str]()
    for _, is_written, path, is_taken in rows:
        (written if is_written else files).append(os.fsdecode(path))
        if is_taken and not is_written:
            taken.add(os.fsdecode(path))
    matches = match_ends(written, files, taken, roots) if files else []
    return [(text, os.fsencode(path), *flags) for text, path, *flags in matches]
