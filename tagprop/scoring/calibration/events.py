"""A version's events, and which of its images lie in a new one, where no image is tagged yet."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tagprop.compiled import Array, Ids, Mask
from tagprop.errors import InputError
from tagprop.evaluation.events import NO_EVENT, TagCounts, bear_on_tags, find_events
from tagprop.features.facts.place import points_of
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.events import Events, EventsSummary
from tagprop.store.cache import cached_read
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.snapshot import Snapshot

_FIRST_DAY = np.datetime64("0001-01-01")


def assign_events(snapshot: Snapshot) -> Snapshot:
    """The snapshot with its events. They are found among groups of images with one day and one folder."""
    catalog, settings = snapshot.catalog, snapshot.manifest.settings
    stored = snapshot.store.artifact_for(Events, settings["folder_tags"], settings["facts"], catalog.name)
    if stored.is_whole():
        return snapshot.holding(stored)
    groups = catalog.tables.sql("""
        SELECT day, folder, count(*) AS n_images, count(*) FILTER (training) AS n_training,
            row_number() OVER (ORDER BY day, folder) - 1 AS number,
            dense_rank() OVER (ORDER BY folder) - 1 AS folder_number,
            arg_min(COLUMNS(['latitude', 'longitude']), hash_prefix) FILTER (NOT test)
        FROM facts JOIN images USING (id) GROUP BY day, folder ORDER BY number
    """)
    days, n_training = groups["day"].to_numpy(), groups["n_training"].to_numpy()
    folders = groups["folder_number"].to_numpy() * (not settings["folder_tags"])
    tagged = TagCounts(n_training, _examples_by_group(catalog, groups, "truth"))
    events = find_events(
        days, folders, groups["n_images"].to_numpy(), tagged, points_of(groups) if settings["facts"] else None
    )
    if (events == NO_EVENT).all():
        stored.seal(0, EventsSummary(n_tagged=0))
        return snapshot.holding(stored)
    is_new = (events != NO_EVENT) & ~np.isin(events, events[n_training > 0])
    output = stored.output(0)
    output.write_table(
        Events.TABLE,
        pa.table({"day": groups["day"], "folder": groups["folder"], "event": events, "is_new": is_new}),
    )
    output.finish()
    if not bear_on_tags(events, tagged):
        stored.seal(1, EventsSummary(n_tagged=0, has_table=True))
        return snapshot.holding(stored)
    day_numbers = np.where(np.isnat(days), NO_EVENT, (days - _FIRST_DAY).astype(np.int64))
    examples = tagged._replace(counts=_examples_by_group(catalog, groups, "true"))
    summary = EventsSummary(
        n_tagged=tagged.by_event(events).n_events,
        has_table=True,
        by_tag=examples.by_event(events).events_by_tag().tolist(),
        coverage=np.maximum(
            tagged.by_event(events).coverage(), tagged.by_event(day_numbers).coverage()
        ).tolist(),
    )
    stored.seal(1, summary)
    return snapshot.holding(stored)


def _examples_by_group(catalog: Catalog, groups: pa.Table, condition: str) -> sparse.csr_array:
    """Groups × tags: how many examples meet a condition on their label."""
    counted = catalog.tables.sql(
        f"""SELECT number, tag_id, count(*) FROM labels JOIN facts USING (id)
        JOIN groups ON groups.day IS NOT DISTINCT FROM facts.day AND groups.folder = facts.folder
        WHERE example AND {condition} GROUP BY ALL""",
        groups=groups,
    )
    numbers, tag_ids, counts = (column.to_numpy() for column in counted.columns)
    return sparse.csr_array((counts, (numbers, tag_ids)), (len(groups), len(catalog.vocabulary)))


def has_events(snapshot: Snapshot) -> bool:
    return Events in snapshot and snapshot[Events].summary.n_tagged > 0


def in_new_event(snapshot: Snapshot, ids: Ids) -> Mask:
    """Whether each of some images, whose ids ascend, lies in an event without a training image."""
    if not (has_events(snapshot) and (is_new := _table(snapshot[Events])["is_new"].to_numpy()).any()):
        return np.zeros(len(ids), bool)
    return is_new[_groups_of(snapshot, ids)]


def events_of(snapshot: Snapshot, ids: Ids) -> Array:
    """The event of each id, in any shape. A deleted image has NO_EVENT, and so has the id −1."""
    distinct, events = np.unique(ids[ids >= 0]), np.full(ids.shape, NO_EVENT)
    if not (has_events(snapshot) or (Events in snapshot and snapshot[Events].summary.has_table)):
        return events
    distinct = distinct[snapshot.catalog.has(distinct)]
    found, positions = shared_positions(ids.ravel(), distinct)
    of_distinct = _table(snapshot[Events])["event"].to_numpy()[_groups_of(snapshot, distinct)]
    events.flat[found] = of_distinct[positions]
    return events


def ids_of_event(snapshot: Snapshot, image_id: int) -> Ids:
    """List the images of one image's event."""
    if (event := events_of(snapshot, np.array([image_id]))[0]) == NO_EVENT:
        raise InputError("That photo belongs to no event, as it has no date. Choose by its folder instead.")
    groups = _table(snapshot[Events]).filter(pc.field("event") == event)
    query = """SELECT id FROM facts SEMI JOIN groups
        ON groups.day IS NOT DISTINCT FROM facts.day AND groups.folder = facts.folder"""
    return snapshot.catalog.select(query, groups=groups)


def _groups_of(snapshot: Snapshot, ids: Ids) -> Array:
    """Each image's row in the table of events."""
    facts = snapshot.catalog.tables.rows_of("facts", ids)
    keys = _keys(facts.column("day"), facts.column("folder"))
    return pc.index_in(keys, _table(snapshot[Events])["key"].combine_chunks()).to_numpy()


@cached_read
def _table(events: Events) -> pa.Table:
    table = events.table(Events.TABLE)
    return table.append_column("key", _keys(table["day"], table["folder"]))


def _keys(days: pa.ChunkedArray, folders: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(days.cast(pa.string()), folders, "/", null_handling="replace")
