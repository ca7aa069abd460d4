"""`PathMatcher` as joins, for more paths than fit in memory."""

import os

import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.collection.matching import loose_forms, roots_of, written_forms

_FORMS = pa.schema({"path": pa.binary(), "tidy": pa.string(), "folded": pa.string(), "stem": pa.string()})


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
