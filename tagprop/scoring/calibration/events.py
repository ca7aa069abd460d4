"""A version's events, and which of its images lie in a new one, where no image is tagged yet."""

import numpy as np
import pyarrow.compute as pc

from tagprop.compiled import Array
from tagprop.evaluation.events import NO_EVENT, count_events, coverage, each_alone, find_events
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.artifacts.events import Events, EventsSummary
from tagprop.store.snapshot import Snapshot

_ROWS_A_CHUNK = 65_536
_FIRST_DAY = np.datetime64("0001-01-01")


def assign_events(snapshot: Snapshot) -> Snapshot:
    """The snapshot with its events. The driver finds them, from the catalog alone."""
    catalog, folder_tags = snapshot.catalog, snapshot.manifest.settings.get("folder_tags", False)
    stored = snapshot.store.artifact_for(Events, folder_tags, catalog.name)
    if stored.is_whole():
        return snapshot.holding(stored)
    folders = np.zeros(catalog.n_rows, np.int32) if folder_tags else _folder_numbers(catalog)
    days, labels = _first_days(catalog), catalog.truth[catalog.training]
    events = find_events(days, folders, catalog.training, labels)
    if (events == NO_EVENT).all():
        stored.seal(0, EventsSummary(n_tagged=0))
        return snapshot.holding(stored)
    part, of_training = stored.part(0), events[catalog.training]
    is_new = (events != NO_EVENT) & ~np.isin(events, of_training)
    for array, values in ((stored.events, events), (stored.is_new, is_new)):
        array.write_whole(part, values, min(len(values), _ROWS_A_CHUNK))
    part.finish()
    rows = np.flatnonzero(np.diff(catalog.examples.indptr))
    on_one_day = np.where(np.isnat(days), NO_EVENT, (days - _FIRST_DAY).astype(np.int64))[catalog.training]
    summary = EventsSummary(
        n_tagged=each_alone(of_training).max() + 1,
        by_tag=count_events(events[rows], catalog.examples[rows]).tolist(),
        coverage=np.maximum(coverage(of_training, labels), coverage(on_one_day, labels)).tolist(),
    )
    stored.seal(1, summary)
    return snapshot.holding(stored)


def has_events(snapshot: Snapshot) -> bool:
    return Events in snapshot and snapshot[Events].summary.n_tagged > 0


def in_new_event(snapshot: Snapshot, rows: Array) -> Array:
    """Whether each of some rows, which ascend, lies in an event without a training image."""
    return snapshot[Events].is_new.take(rows) if has_events(snapshot) else np.zeros(len(rows), bool)


def events_of_ids(snapshot: Snapshot, ids: Array) -> Array:
    """The event of each id, in any shape. An empty place among neighbours, −1, has NO_EVENT."""
    distinct, positions = np.unique(ids, return_inverse=True)
    (found, rows), events = snapshot.catalog.find(distinct), np.full(len(distinct), NO_EVENT)
    events[found] = snapshot[Events].events.take(rows)
    return events[positions].reshape(ids.shape)


def _first_days(catalog: Catalog) -> Array:
    """Each row's day, or NaT. Of identical files with different dates, the earliest counts."""
    days = np.full(catalog.n_rows, np.datetime64("NaT", "D"))
    if catalog.has_dates:
        np.fmin.at(days, *catalog.days_taken)
    return days


def _folder_numbers(catalog: Catalog) -> Array:
    folders = pc.replace_substring_regex(catalog.row_paths, "[^/]+$", "")
    return pc.index_in(folders, pc.unique(folders)).to_numpy()
