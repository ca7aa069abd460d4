"""Grouping images into events, such as a trip or a party: by gaps in time and place, or else by folder.

An event's images share tags that their pixels do not show, such as a place. Folds that split an event
therefore flatter a model, since most of what is still to be tagged comes from other events.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from tagprop.compiled import Array, Ids

NO_EVENT = -1
MAX_GAP_DAYS = 3  # A trip survives two days without a photo, and two weekends stay apart.
MAX_EVENT_DAYS = 31
MAX_JUMP_KM = 300  # A longer way from one day's photos to the next day's is a journey to somewhere else.
# Fractions of the tags' variance. Groups that explain less are arbitrary, as `train/` and `val/` are. Folders
# that explain more are the classes of a dataset, and new images will then be of the same classes again.
MIN_EXPLAINED, MAX_EXPLAINED_BY_FOLDERS = 0.03, 0.8
MIN_GROUPED = 0.2  # The fraction of the tagged images that must share an event with another tagged one.
MIN_EVENTS = 3  # With examples in fewer events, folds cannot tell a visible thing from an occasion's name.
# Across each of these ranges, a tag goes from counting as a visible thing to an occasion's name, or back.
_COVERAGE_RANGE, _DISTANCE_RANGE, _BY_NAME_RANGE = (0.5, 0.8), (0.35, 0.55), (0.3, 0.6)
_FIRST_EVENT_DISCOUNT = 0.75  # A tag's first event is little sign that it will occur in another.


class TagCounts(NamedTuple):
    """The tagged images of some groups of images."""

    sizes: Array  # How many each group has.
    counts: sparse.csr_array  # Groups × tags: how many of those have each tag.

    def by_event(self, events: Ids) -> "EventCounts":
        """Add the groups up, given each one's event. An image with NO_EVENT is an event of its own."""
        is_alone = events == NO_EVENT
        membership = _membership(np.unique(events[~is_alone], return_inverse=True)[1])
        return EventCounts(
            membership @ self.sizes[~is_alone],
            membership @ self.counts[~is_alone].astype(np.float64),
            int(self.sizes[is_alone].sum()),
            self.counts[is_alone].sum(axis=0),
        )


class EventCounts(NamedTuple):
    """As `TagCounts` for events, with the number and the tags' counts of the images that are alone."""

    sizes: Array
    counts: sparse.csr_array
    n_alone: int
    counts_alone: Array

    @property
    def n_events(self) -> int:
        """The number of events that have a tagged image."""
        return int(np.count_nonzero(self.sizes)) + self.n_alone

    def explained_variance(self) -> float | None:
        """Measure the fraction of the tags' variance that lies between events, as adjusted R².

        Return None where it is undefined: with one event, with single images, or with the same tags on all.
        """
        n_images = self.sizes.sum() + self.n_alone
        if not 1 < self.n_events < n_images:
            return None
        by_tag = self.counts.sum(axis=0) + self.counts_alone
        total = by_tag.sum() - (by_tag**2).sum() / n_images
        within = self.counts.sum() - (self.counts.power(2).sum(axis=1) / np.maximum(self.sizes, 1)).sum()
        return (
            float(1 - within / (n_images - self.n_events) / (total / (n_images - 1))) if total > 0 else None
        )

    def events_by_tag(self) -> Array:
        """Count the events in which each tag has an example."""
        return (self.counts > 0).sum(axis=0) + self.counts_alone

    def coverage(self) -> Array:
        """For each tag, measure how often another image of an example's event has the tag too."""
        n_pairs = (self.sizes - 1) @ self.counts
        # One more pair, without the tag, keeps a chance meeting of two examples from counting as certainty.
        return (self.counts.power(2).sum(axis=0) - self.counts.sum(axis=0)) / (n_pairs + 1)


def find_events(
    days: Array, folders: Ids, n_images: Array, tagged: TagCounts, points: Array | None = None
) -> Ids:
    """Number each group's event from 0, or give NO_EVENT.

    A group is `n_images` images with one day and one folder. `days` are datetime64, or NaT, and `folders`
    are numbered from 0. `points` are the groups' positions as `on_the_globe` gives them, or NaN.
    """
    events = by_time(days, folders, points)
    folders_explain = tagged.by_event(folders).explained_variance()
    if folders_explain is not None and MIN_EXPLAINED < folders_explain < MAX_EXPLAINED_BY_FOLDERS:
        events = _add_undated_by_folder(events, folders, n_images)
    return events.astype(np.int32)


def bear_on_tags(events: Ids, tagged: TagCounts) -> bool:
    """Whether the events say anything of the tags, so that folds must keep them whole."""
    by_event = tagged.by_event(events)
    explained = by_event.explained_variance()
    are_few_grouped = by_event.sizes[by_event.sizes > 1].sum() <= MIN_GROUPED * tagged.sizes.sum()
    are_arbitrary = explained is not None and explained <= MIN_EXPLAINED
    return not (events.min() == events.max() or are_few_grouped or are_arbitrary)


def by_time(days: Array, folders: Ids, points: Array | None = None) -> Ids:
    """Group the dated images into events by their days, so that a wrong hour or time zone matters little."""
    events, is_dated = np.full(len(days), NO_EVENT), ~np.isnat(days)
    distinct, day_of_image = np.unique(days[is_dated], return_inverse=True)
    if not len(distinct):
        return events
    arrivals = np.empty(0, int) if points is None else _arrivals(day_of_image, points[is_dated])
    starts = _event_starts(distinct.astype(np.int64), arrivals)
    periods = (np.searchsorted(starts, np.arange(len(distinct)), "right") - 1)[day_of_image]
    # A clock that was never set counts from a 1 January, and a year alone is read as that day. Images of
    # many occasions may then have the same dates, and only their folders tell them apart.
    is_unset_clock = distinct[starts] == distinct[starts].astype("datetime64[Y]")
    keys = periods * (folders.max() + 1) + np.where(is_unset_clock[periods], folders[is_dated], 0)
    events[is_dated] = np.unique(keys, return_inverse=True)[1]
    return events


def _arrivals(days: Ids, points: Array) -> Ids:
    """Find the days on which every position is far from every position of the last day that has any."""
    is_located = ~np.isnan(points[:, 0])
    order = np.argsort(days[is_located], kind="stable")
    located_days, starts = np.unique(days[is_located][order], return_index=True)
    by_day = np.split(points[is_located][order], starts[1:])
    gaps = [KDTree(before).query(after)[0].min() for before, after in pairwise(by_day)]
    return located_days[1:][np.greater(gaps, MAX_JUMP_KM)]


def _event_starts(days: Array, arrivals: Ids) -> Array:
    """Find the positions at which events begin, among distinct day numbers in ascending order."""
    gaps = np.diff(days)
    starts = [0, *np.union1d(np.flatnonzero(gaps > MAX_GAP_DAYS) + 1, arrivals).tolist()]
    periods = list(zip(starts, [*starts[1:], len(days)], strict=True))
    # Someone who takes photos every day leaves no long gap, so a long period is cut at its widest. Among
    # equal gaps the day number with the most factors of two wins, so that later photos do not move the cut.
    power_of_two = days[1:] & -days[1:]
    while periods:
        start, stop = periods.pop()
        if days[stop - 1] - days[start] >= MAX_EVENT_DAYS:
            within = slice(start, stop - 1)
            cut = start + 1 + int(np.lexsort((power_of_two[within], gaps[within]))[-1])
            starts.append(cut)
            periods += [(start, cut), (cut, stop)]
    return np.sort(starts)


def _add_undated_by_folder(events: Ids, folders: Ids, n_images: Array) -> Ids:
    """Put an undated image in the event that most of its folder is in, or else in an event for its folder."""
    is_dated, sizes = events != NO_EVENT, np.bincount(folders, n_images)
    folder_events = events.max() + 1 + np.arange(len(sizes))
    counts = (_membership(events[is_dated]) * n_images[is_dated]) @ _membership(
        folders[is_dated], len(sizes)
    ).T
    shared = sparse.coo_array(counts)
    is_majority = 2 * shared.data >= sizes[shared.col]
    folder_events[shared.col[is_majority]] = shared.row[is_majority]
    return np.where(is_dated, events, folder_events[folders])


def with_singleton_events(events: Ids) -> Ids:
    """Renumber the events, giving each image that has NO_EVENT an event of its own.

    Events are numbered in the order of their first images, so equal groupings give equal arrays.
    """
    keys = np.where(events == NO_EVENT, events.max(initial=0) + 1 + np.arange(len(events)), events)
    _, firsts, positions = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[positions]


def in_turns(events: Ids, n_at_a_time: int) -> Ids:
    """Order some ranked images so that the events take turns, each with so many of its best at a time.

    >>> in_turns(np.array([7, 7, 7, 2, NO_EVENT, NO_EVENT]), 2).tolist()
    [0, 1, 3, 4, 5, 2]
    """
    order = np.argsort(events := with_singleton_events(events), kind="stable")
    ranks = np.empty(len(events), int)
    ranks[order] = np.arange(len(events)) - np.searchsorted(events[order], events[order])
    return np.argsort(ranks // n_at_a_time, kind="stable")


def probability_limits(
    n_events: Array, n_tagged_events: int, coverages: Array, distances: Array, by_name: Array
) -> Array:
    """Bound each tag's probability in a new event. Each array has an entry for each tag.

    `distances` has the mean distance among a tag's examples, and `by_name` the mean probability that its name
    alone gives them. A tag that names an occasion is only as likely as it is to recur from event to event.
    """
    names_occasion = (
        np.interp(coverages, _COVERAGE_RANGE, (0, 1))
        * np.interp(distances, _DISTANCE_RANGE, (0, 1))
        * np.interp(by_name, _BY_NAME_RANGE, (1, 0))
    )
    recurrence = np.clip((n_events - _FIRST_EVENT_DISCOUNT) / n_tagged_events, 0, 1)
    return np.where(n_events < MIN_EVENTS, 1 - names_occasion * (1 - recurrence), 1)


def apply_limits(logits: Array, limits: Array) -> Array:
    """Multiply probabilities by their limits, which keeps their order. Takes and returns logits."""
    with np.errstate(divide="ignore"):
        return logits + np.log(limits) - np.logaddexp(0, logits + np.log1p(-limits))


def _membership(groups: Ids, n_groups: int | None = None) -> sparse.csr_array:
    """Build the 0/1 matrix of groups × images."""
    shape = n_groups or groups.max(initial=-1) + 1, len(groups)
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), shape)
