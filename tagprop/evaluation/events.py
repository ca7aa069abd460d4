"""Grouping images into events, such as a trip or a party: by gaps in time, or else by folder.

An event's images share tags that their pixels do not show, such as a place. Folds that split an event
therefore flatter a model, since most of what is still to be tagged comes from other events.
"""

import numpy as np
from scipy import sparse

from tagprop.compiled import Array

NO_EVENT = -1
MAX_GAP_DAYS = 3  # A trip survives two days without a photo, and two weekends stay apart.
MAX_EVENT_DAYS = 31
# Of the tags' variance. Groups that explain less are arbitrary, as `train/` and `val/` are. Folders that
# explain more are the classes of a dataset, and a folder of new images then holds the same classes again.
MIN_EXPLAINED, MAX_EXPLAINED_BY_FOLDERS = 0.03, 0.8
MIN_GROUPED = 0.2  # The fraction of the tagged images that must share an event with another tagged one.
MIN_EVENTS = 3  # With examples in fewer, folds cannot tell a thing that is seen from the name of an occasion.
# Across each of these ranges, a tag passes between a thing that is seen and the name of an occasion.
_COVERAGE_RANGE, _DISTANCE_RANGE, _BY_NAME_RANGE = (0.5, 0.8), (0.35, 0.55), (0.3, 0.6)
_FIRST_EVENT_DISCOUNT = 0.75  # A tag's first event is little sign that it will occur in another.


def find_events(days: Array, folders: Array, is_tagged: Array, labels: sparse.csr_array) -> Array:
    """Each image's event, numbered from 0, or NO_EVENT. No image has one where events would tell nothing.

    `days` has each image's day as datetime64, or NaT, and `folders` a number from 0 for its folder.
    `labels` is the tagged images × tags.
    """
    events = by_time(days, folders)
    by_folders = explained_variance(folders[is_tagged], labels)
    if by_folders is not None and MIN_EXPLAINED < by_folders < MAX_EXPLAINED_BY_FOLDERS:
        events = _with_folders(events, folders)
    of_tagged = each_alone(events[is_tagged])
    is_grouped = np.bincount(of_tagged)[of_tagged] > 1
    explained = explained_variance(of_tagged, labels)
    if (
        events.min() == events.max()
        or np.count_nonzero(is_grouped) <= MIN_GROUPED * len(of_tagged)
        or (explained is not None and explained <= MIN_EXPLAINED)
    ):
        return np.full(len(events), NO_EVENT, np.int32)
    return events.astype(np.int32)


def by_time(days: Array, folders: Array) -> Array:
    """Events from the days alone, so that it matters little whether the hour or the time zone is right."""
    events, is_dated = np.full(len(days), NO_EVENT), ~np.isnat(days)
    distinct, day_of_image = np.unique(days[is_dated], return_inverse=True)
    if not len(distinct):
        return events
    starts = _event_starts(distinct.astype(np.int64))
    periods = (np.searchsorted(starts, np.arange(len(distinct)), "right") - 1)[day_of_image]
    # A clock that was never set counts from a 1 January, and a year alone is read as that day. Images of
    # many occasions may then have the same dates, and only their folders tell them apart.
    is_doubtful = distinct[starts] == distinct[starts].astype("datetime64[Y]")
    keys = periods * (folders.max() + 1) + np.where(is_doubtful[periods], folders[is_dated], 0)
    events[is_dated] = np.unique(keys, return_inverse=True)[1]
    return events


def _event_starts(days: Array) -> Array:
    """The positions at which events begin, among distinct day numbers that ascend."""
    gaps = np.diff(days)
    starts = [0, *(np.flatnonzero(gaps > MAX_GAP_DAYS) + 1).tolist()]
    periods = list(zip(starts, [*starts[1:], len(days)], strict=True))
    # Someone who takes photos every day leaves no long gap, so a long period is cut at its widest. Among
    # equal gaps the day number with the most factors of two wins, so that later photos do not move the cut.
    roundness = days[1:] & -days[1:]
    while periods:
        start, stop = periods.pop()
        if days[stop - 1] - days[start] >= MAX_EVENT_DAYS:
            within = slice(start, stop - 1)
            cut = start + 1 + int(np.lexsort((roundness[within], gaps[within]))[-1])
            starts.append(cut)
            periods += [(start, cut), (cut, stop)]
    return np.sort(starts)


def _with_folders(events: Array, folders: Array) -> Array:
    """An undated image joins the event that most of its folder is in. Otherwise its folder is its event."""
    is_dated, sizes = events != NO_EVENT, np.bincount(folders)
    of_folder = events.max() + 1 + np.arange(len(sizes))
    counts = _membership(events[is_dated]) @ _membership(folders[is_dated], len(sizes)).T
    shared = sparse.coo_array(counts)
    is_most = 2 * shared.data >= sizes[shared.col]
    of_folder[shared.col[is_most]] = shared.row[is_most]
    return np.where(is_dated, events, of_folder[folders])


def explained_variance(groups: Array, labels: sparse.csr_array) -> float | None:
    """The fraction of the tags' variance that lies between groups, beyond what chance gives (adjusted R²).

    It is None where it cannot be told: with one group, with single images, or with the same tags on all.
    """
    membership = _membership(np.unique(groups, return_inverse=True)[1])
    n_groups, n_images = membership.shape
    if not 1 < n_groups < n_images:
        return None
    counts = membership @ labels.astype(np.float64)
    n_labels, sizes = counts.sum(), membership.sum(axis=1)
    total = n_labels - (counts.sum(axis=0) ** 2).sum() / n_images
    within = n_labels - (counts.power(2).sum(axis=1) / sizes).sum()
    return float(1 - within / (n_images - n_groups) / (total / (n_images - 1))) if total > 0 else None


def each_alone(events: Array) -> Array:
    """The same grouping, in which each image with NO_EVENT is an event of its own.

    Events are numbered in the order of their first images, so equal groupings give equal arrays.
    """
    keys = np.where(events == NO_EVENT, events.max(initial=0) + 1 + np.arange(len(events)), events)
    _, firsts, positions = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[positions]


def count_events(events: Array, labels: sparse.csr_array) -> Array:
    """For each tag, the number of events in which it has an example. `labels` is images × tags."""
    counts = _membership(each_alone(events)) @ labels.astype(np.float64)
    return (counts > 0).sum(axis=0)


def coverage(groups: Array, labels: sparse.csr_array) -> Array:
    """For each tag, the fraction of its examples' companions in their groups that have the tag too."""
    membership = _membership(each_alone(groups))
    counts = membership @ labels.astype(np.float64)
    n_pairs = (membership.sum(axis=1) - 1) @ counts
    # One more pair, without the tag, keeps a chance meeting of two examples from counting as certainty.
    return (counts.power(2).sum(axis=0) - counts.sum(axis=0)) / (n_pairs + 1)


def probability_limits(
    n_events: Array, n_tagged_events: int, coverages: Array, distances: Array, by_name: Array
) -> Array:
    """For each tag, the probability that it cannot exceed in a new event.

    `distances` has the mean distance among a tag's examples, and `by_name` its mean probability on them from
    its name alone. A tag that names an occasion is only as likely as it is to recur from event to event.
    """
    names_occasion = (
        np.interp(coverages, _COVERAGE_RANGE, (0, 1))
        * np.interp(distances, _DISTANCE_RANGE, (0, 1))
        * np.interp(by_name, _BY_NAME_RANGE, (1, 0))
    )
    recurrence = np.clip((n_events - _FIRST_EVENT_DISCOUNT) / n_tagged_events, 0, 1)
    return np.where(n_events < MIN_EVENTS, 1 - names_occasion * (1 - recurrence), 1)


def limited(logits: Array, limits: Array) -> Array:
    """The logits of the probabilities times the limits, which keeps their order."""
    with np.errstate(divide="ignore"):
        return logits + np.log(limits) - np.logaddexp(0, logits + np.log1p(-limits))


def _membership(groups: Array, n_groups: int | None = None) -> sparse.csr_array:
    """Groups × images."""
    shape = n_groups or groups.max(initial=-1) + 1, len(groups)
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape)
