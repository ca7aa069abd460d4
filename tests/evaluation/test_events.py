"""Grouping images into events."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from tagprop.evaluation import checks
from tagprop.evaluation.events import (
    MAX_EVENT_DAYS,
    NO_EVENT,
    TagCounts,
    apply_limits,
    bear_on_tags,
    by_time,
    find_events,
    probability_limits,
)
from tagprop.model.blending import ridge
from tagprop.model.probability.adjustment import Adjustment, Spreads


def days_from(first, offsets):
    return np.datetime64(first) + np.asarray(offsets)


def undated(n_images):
    return np.full(n_images, np.datetime64("NaT", "D"))


def groups_of(events):
    return sorted(np.flatnonzero(events == event).tolist() for event in set(events.tolist()) - {NO_EVENT})


def events_of(days, folders, is_tagged, labels):
    """Each image's event, by way of the groups that share a day and a folder, as in a run."""
    _, firsts, groups = np.unique([days.astype(int), folders], axis=1, return_index=True, return_inverse=True)
    members = sparse.csr_array(np.eye(len(firsts))[groups[is_tagged]].T)
    tagged = TagCounts(members.sum(axis=1), members @ labels)
    events = find_events(days[firsts], folders[firsts], np.bincount(groups), tagged)
    return np.where(bear_on_tags(events, tagged), events[groups], NO_EVENT)


def counted(events, labels):
    return TagCounts(np.ones(len(events)), sparse.csr_array(labels)).by_event(events)


def labels_for(places, n_things=6):
    """A tag for each image's place, and some things that occur anywhere."""
    things = np.random.default_rng(0).random((len(places), n_things)) < 0.3
    return sparse.csr_array(np.hstack([np.eye(max(places) + 1, dtype=bool)[places], things]))


def test_a_trip_stays_together_over_days_without_a_photo_and_two_weekends_stay_apart():
    days = np.append(days_from("2015-05-16", [0, 0, 1, 4, 6, 9, 35, 36, 42, 43]), undated(1))
    assert groups_of(by_time(days, np.zeros(11, int))) == [[0, 1, 2, 3, 4, 5], [6, 7], [8, 9]]


@pytest.mark.parametrize("chance", [1, 0.7])
def test_years_of_daily_photos_are_many_events_which_later_photos_leave_alone(chance):
    days = days_from("2015-03-05", np.flatnonzero(np.random.default_rng(0).random(1500) < chance))
    events = by_time(days, np.zeros(len(days), int))
    spans = [int(np.ptp(days[group].astype(int))) + 1 for group in groups_of(events)]
    assert max(spans) <= MAX_EVENT_DAYS and np.median(spans) >= 10
    earlier = groups_of(by_time(days[:-100], np.zeros(len(days) - 100, int)))
    assert earlier[:-3] == groups_of(events)[: len(earlier) - 3]


def test_folders_tell_apart_the_occasions_of_a_clock_that_was_never_set():
    offsets, folders = [0, 1, 0, 2], np.array([0, 0, 1, 1])
    assert groups_of(by_time(days_from("2000-01-01", offsets), folders)) == [[0, 1], [2, 3]]
    assert groups_of(by_time(days_from("2000-03-01", offsets), folders)) == [[0, 1, 2, 3]]


def test_an_undated_image_joins_its_folders_event_and_an_undated_folder_is_an_event():
    folders = np.repeat([0, 1, 2], 30)
    days = np.concatenate([days_from("2015-05-16", [0] * 25), undated(35), days_from("2016-07-12", [0] * 30)])
    events = events_of(days, folders, np.ones(90, bool), labels_for(folders))
    assert groups_of(events) == groups_of(folders)


def test_the_undated_images_of_a_flat_folder_are_in_no_event():
    days = np.concatenate([days_from("2015-05-16", np.repeat([0, 100], 30)), undated(30)])
    events = events_of(days, np.zeros(90, int), np.ones(90, bool), labels_for(np.repeat([0, 1, 2], 30)))
    assert groups_of(events) == [list(range(30)), list(range(30, 60))]


def test_one_tagged_trip_and_one_untagged_are_two_events():
    trips = np.repeat([0, 1], 30)
    events = events_of(days_from("2015-05-16", 100 * trips), 0 * trips, trips == 0, labels_for(trips[:30]))
    assert groups_of(events) == groups_of(trips)


NUMBERS = np.arange(120)
THIRDS, IS_TAGGED = NUMBERS // 40, NUMBERS < 80


@pytest.mark.parametrize(
    ("days", "folders", "labels"),
    [
        pytest.param(undated(120), 0 * NUMBERS, labels_for(THIRDS), id="flat and undated"),
        pytest.param(undated(120), THIRDS // 2, labels_for(THIRDS), id="train and inbox"),
        pytest.param(undated(120), THIRDS, labels_for(NUMBERS % 4), id="train, val and inbox"),
        pytest.param(undated(120), NUMBERS // 10, labels_for(NUMBERS // 10, 0), id="folders are classes"),
        pytest.param(days_from("2015-05-16", THIRDS), 0 * NUMBERS, labels_for(THIRDS), id="a single trip"),
        pytest.param(days_from("2015-05-16", 9 * NUMBERS), 0 * NUMBERS, labels_for(THIRDS), id="lone dates"),
        pytest.param(
            days_from("2015-05-16", 9 * THIRDS), 0 * NUMBERS, labels_for(NUMBERS % 4), id="dates of imports"
        ),
    ],
)
def test_groups_that_tell_nothing_are_no_events(days, folders, labels):
    assert (events_of(days, folders, IS_TAGGED, labels[IS_TAGGED]) == NO_EVENT).all()


def test_nothing_tagged_gives_no_events():
    days, labels = days_from("2015-05-16", 9 * THIRDS), sparse.csr_array((0, 3), dtype=bool)
    assert (events_of(days, THIRDS, np.zeros(120, bool), labels) == NO_EVENT).all()


def test_the_explained_variance_is_the_adjusted_r_squared_of_the_groups_means():
    groups = np.random.default_rng(1).integers(5, size=60)
    labels = labels_for(groups // 2).toarray().astype(float)
    means = np.array([labels[groups == group].mean(axis=0) for group in groups])
    expected = 1 - ((labels - means) ** 2).sum() / (60 - 5) / labels.var(axis=0, ddof=1).sum()
    assert counted(7 * groups, labels > 0).explained_variance() == pytest.approx(expected)


def test_an_example_without_an_event_counts_as_an_event_of_its_own():
    labels = sparse.csr_array(
        np.array([[1, 1, 0, 0], [1, 0, 0, 0], [0, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 0]])
    )
    assert counted(np.array([4, 4, 0, NO_EVENT, NO_EVENT]), labels).events_by_tag().tolist() == [1, 3, 2, 0]


def test_coverage_is_the_fraction_of_an_examples_companions_that_have_its_tag():
    random = np.random.default_rng(0)
    groups, labels = random.integers(-1, 4, size=50), random.random((50, 3)) < [0.1, 0.5, 1]
    companions = (groups[:, None] == groups) & (groups != NO_EVENT) & ~np.eye(50, dtype=bool)
    expected = [companions[has][:, has].sum() / (companions[has].sum() + 1) for has in labels.T]
    np.testing.assert_allclose(counted(groups, labels).coverage(), expected)


@pytest.mark.parametrize(
    ("n_events", "n_tagged", "covered", "distance", "by_name", "can_be_likely"),
    [
        pytest.param(1, 5, 1, 0.9, 0.1, False, id="a country"),
        pytest.param(1, 1, 1, 0.9, 0.1, False, id="the only tagged trip's country"),
        pytest.param(2, 5, 1, 0.6, 0.1, False, id="a town that was visited twice"),
        pytest.param(2, 2, 1, 1.0, 0.0, True, id="the camera of every event"),
        pytest.param(1, 5, 0.2, 0.9, 0.1, True, id="on a few of a day's photos"),
        pytest.param(1, 5, 1, 0.3, 0.1, True, id="a day of one kind of apple"),
        pytest.param(1, 5, 1, 0.6, 0.8, True, id="a day with the dog"),
        pytest.param(3, 50, 1, 0.9, 0.1, True, id="the folds can tell"),
    ],
)
def test_only_the_name_of_an_occasion_is_limited(
    n_events, n_tagged, covered, distance, by_name, can_be_likely
):
    assert (probability_limits(n_events, n_tagged, covered, distance, by_name) > 0.5) == can_be_likely


def test_a_limit_multiplies_the_probability():
    logits, limits = np.linspace(-30, 30, 13)[:, None], np.array([0.05, 0.5, 1])
    np.testing.assert_allclose(expit(apply_limits(logits, limits)), expit(logits) * limits)


def test_a_tag_whose_logits_say_nothing_in_the_folds_loses_its_slope_and_the_others_keep_theirs():
    random = np.random.default_rng(0)
    logits, tag_ids = random.normal(scale=3, size=6000), np.arange(6000) % 3
    labels = random.random(6000) < np.where(tag_ids == 1, 0.2, expit(logits))
    adjustment = Adjustment.fit(logits, tag_ids, labels, Spreads(0.3, 0.1, 0.8, 0.3))
    np.testing.assert_allclose(expit(adjustment.apply(3.0, np.arange(3))), [0.95, 0.2, 0.95], atol=0.06)


def test_one_inverse_gives_what_a_regression_without_each_group_misses():
    random = np.random.default_rng(0)
    points, targets = random.normal(size=(40, 3)), random.random((40, 4))
    groups, kernel = random.permutation(40) % 7, np.exp(-np.linalg.norm(points[:, None] - points, axis=2))
    residuals = ridge.group_residuals(kernel, targets, groups, 0.3)
    for group in range(7):
        out, kept = groups == group, groups != group
        fit = np.linalg.solve(kernel[kept][:, kept] + 0.3 * np.eye(kept.sum()), targets[kept])
        np.testing.assert_allclose(residuals[out], targets[out] - kernel[out][:, kept] @ fit, atol=1e-9)


def test_a_flight_begins_an_event_but_a_walk_and_a_photo_from_home_do_not():
    days = days_from("2015-05-16", [0, 1, 2, 2, 3, 4, 5, 6])
    kilometres = np.array([0, 40, 80, 900, 120, np.nan, 1000, 1010])
    points = kilometres[:, None] * [1, 0, 0]
    assert groups_of(by_time(days, np.zeros(8, int), points)) == [[0, 1, 2, 3, 4, 5], [6, 7]]


def test_checks_cover_the_events_and_keep_their_weights():
    probabilities, events = np.linspace(0.79, 0.61, 400), np.arange(400) % 8
    positions, weights = checks.draw(probabilities, 16, np.random.default_rng(0), events)
    assert set(np.bincount(events[positions], minlength=8)) <= {1, 2, 3}
    assert np.mean(1 / weights) == pytest.approx(400, rel=0.05)
