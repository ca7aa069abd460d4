"""The proposals that may differ from those of an earlier export."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from tagprop.catalog.decisions.entries import ON_TAGS, Decision
from tagprop.query.answers import Answers
from tagprop.query.proposals.table import SCHEMA, Proposals, by_image, default_tables
from tagprop.scoring.answers.classifiers import MIN_ANSWERS
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.files.locations import printable
from tagprop.store.snapshot import Snapshot

# Programs read `change` by its position too, so it stays before the columns that came later.
_CHANGE_POSITION = SCHEMA.get_field_index("source") + 1
CHANGES_SCHEMA = SCHEMA.insert(_CHANGE_POSITION, pa.field("change", pa.string()))
_ANSWERS = ("accept", "reject", "clear", "undo")


def tables_of(
    answers: Answers, proposals: Proposals, since: int | None, per_image: bool = False
) -> tuple[pa.Schema, Iterator[pa.Table]]:
    schema = SCHEMA if since is None else CHANGES_SCHEMA
    if since is not None:
        tables = _changes_since(answers, proposals, since)
    elif proposals.is_default:
        tables = filter(len, default_tables(proposals.scorer))
    else:
        tables = iter(proposals)
    return (by_image(schema.empty_table()).schema, map(by_image, tables)) if per_image else (schema, tables)


def _changes_since(answers: Answers, current: Proposals, version: int) -> Iterator[pa.Table]:
    """Give the rows of the images that differ, and one row for each image that has no tag any more.

    The earlier export may have been made at any time after its version's run. So an image that has been
    decided on since that run is given again, even where the decision was taken back.
    """
    store, log = answers.snapshot.store, answers.review.log
    stored = Snapshot(store, store.manifest(version))
    settings = stored.manifest.settings | {"decisions": log.location and log.location.url}
    earlier = Answers(stored.changed(settings=settings), as_of_run=True)
    later = [entry for entry in answers.review.log_entries() if entry.is_owners]
    later = later[earlier.catalog.summary.n_decisions :]
    in_doubt, all_in_doubt = _decided_since(answers, later)
    if current.min_precision and (all_in_doubt or _moved_meanwhile(later, answers.snapshot, version)):
        # Any image may have had a tag above the threshold in between, even one that has none at either end.
        in_doubt = {*_paths_of(earlier.catalog), *_paths_of(answers.catalog)}
    in_doubt = set(filter(current.covers, in_doubt))
    return _changes(replace(current, scorer=earlier.now()), current, in_doubt, all_in_doubt)


def _moved_meanwhile(later: list[Decision], snapshot: Snapshot, version: int) -> bool:
    """Whether the version had probabilities that were neither those of its run nor today's.

    Each answer may move a tag on all images. Today's probabilities are those after the last step, unless
    another version has been published.
    """
    steps = {entry.its_step for entry in later if entry.action in _ANSWERS and not entry.bulk}
    return len(steps) > (snapshot.manifest.version == version)


def _paths_of(catalog: Catalog) -> Iterator[str]:
    return (printable(file.path) for file in catalog.files() if file.id >= 0)


def _decided_since(answers: Answers, later: list[Decision]) -> tuple[set[str], bool]:
    """Give the decided images' paths, and whether a classifier or a name has changed, which reaches all."""
    scorer, log_state = answers.now(), answers.review.log_state
    later = later + [entry for undo in later for entry in log_state.steps.get(undo.undoes, ())]
    # A classifier may have come and gone since, so this goes by the answers that there have ever been.
    modelled = set(scorer.tags[: scorer.n_modelled]) - set(scorer.names(scorer.taught_ids))
    seen = (entry for entry in later if entry.action in ("accept", "reject") and not entry.bulk)
    n_answers = Counter(map(log_state.name_in, seen))
    may_be_taught = any(tag not in modelled or count >= MIN_ANSWERS for tag, count in n_answers.items())
    reaches_all = may_be_taught or any(entry.action in ON_TAGS for entry in later)
    lineages = set(filter(None, (log_state.lineage_of.get(entry.content) for entry in later)))
    ids = answers.catalog.ids_of([sha256 for lineage in lineages for sha256 in lineage.sha256s])
    paths = chain.from_iterable(answers.catalog.paths(list(ids.values())))
    return set(map(printable, paths)), reaches_all


def _changes(
    earlier: Iterable[pa.Table], current: Iterable[pa.Table], in_doubt: set[str], all_in_doubt: bool
) -> Iterator[pa.Table]:
    before, unread, unlisted = dict[str, int](), map(_tag_lists, earlier), set(in_doubt)
    for table in current:
        kinds = {}
        for path, tags in _tag_lists(table).items():
            # Both come in the order of their ids, so little is held until a path is new or has moved.
            while path not in before and (more := next(unread, None)) is not None:
                before |= more
            old = before.pop(path, None)
            unlisted.discard(path)
            if old != tags or all_in_doubt or path in in_doubt:
                kinds[path] = "added" if old is None else "changed"
        changed = table.filter(pc.is_in(table["path"], pa.array(list(kinds), pa.string())))
        changes = pa.array([kinds[path] for path in changed["path"].to_pylist()], pa.string())
        yield changed.add_column(_CHANGE_POSITION, "change", changes)
    removed = dict.fromkeys([*before, *chain.from_iterable(unread), *sorted(unlisted)])
    yield pa.Table.from_pylist([{"path": path, "change": "removed"} for path in removed], CHANGES_SCHEMA)


def _tag_lists(table: pa.Table) -> dict[str, int]:
    """A hash for each path stands in for its ordered tags, content and date, to spare memory for millions."""
    files = table.group_by(["path", "sha256", "taken"], use_threads=False)
    grouped = files.aggregate([("tag", "list"), ("rank", "list")]).to_pydict()
    columns = (grouped[name] for name in ("path", "sha256", "taken", "tag_list", "rank_list"))
    return {
        path: hash((sha256, taken, *tags, *ranks))
        for path, sha256, taken, tags, ranks in zip(*columns, strict=True)
    }
