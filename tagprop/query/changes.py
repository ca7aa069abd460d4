"""The proposals that differ from an earlier version's."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from tagprop.heads.probabilities import Probabilities
from tagprop.heads.registry import open_head
from tagprop.query.proposals import SCHEMA, Proposals
from tagprop.store.snapshot import Snapshot

CHANGES_SCHEMA = SCHEMA.append(pa.field("change", pa.string()))


def changes_since(current: Proposals, version: int) -> Iterator[pa.Table]:
    """The rows of the images whose ordered tags differ, and one row for each image that has none any more."""
    store = current.head.snapshot.store
    earlier = open_head(Snapshot(store, store.manifest(version)))
    return _changes(
        replace(
            current, probabilities=Probabilities.of_run(earlier), reviewed=earlier.snapshot.catalog.reviewed
        ),
        current,
    )


def _changes(earlier: Iterable[pa.Table], current: Iterable[pa.Table]) -> Iterator[pa.Table]:
    before = {path: tags for table in earlier for path, tags in _tag_lists(table).items()}
    for table in current:
        kinds = {}
        for path, tags in _tag_lists(table).items():
            old = before.pop(path, None)
            if old != tags:
                kinds[path] = "added" if old is None else "changed"
        changed = table.filter(pc.is_in(table["path"], pa.array(list(kinds), pa.string())))
        yield changed.append_column(
            "change", pa.array([kinds[path] for path in changed["path"].to_pylist()], pa.string())
        )
    yield pa.Table.from_pylist([{"path": path, "change": "removed"} for path in before], CHANGES_SCHEMA)


def _tag_lists(table: pa.Table) -> dict[str, int]:
    """A hash for each path stands in for its ordered tags, which would not fit in memory for millions."""
    grouped = (
        table.group_by("path", use_threads=False).aggregate([("tag", "list"), ("rank", "list")]).to_pydict()
    )
    lists = zip(grouped["path"], grouped["tag_list"], grouped["rank_list"], strict=True)
    return {path: hash((*tags, *ranks)) for path, tags, ranks in lists}
