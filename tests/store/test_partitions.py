"""Layouts beside plain lists, and the budget of merging."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tagprop.store.partitions import MAX_PARTITIONS, NARROW_RANGE, WIDE_RANGE, Layout, id_ranges, plan_rows


class Table:
    """Each row's value is the number of the change that made it."""

    def __init__(self, n_rows):
        self.values, self.n_changes, self.n_written = np.arange(n_rows), n_rows, 0
        self.layout, self.partitions = Layout.of_one_partition(n_rows), [self.values]

    def change(self, earlier_rows):
        self.values, is_new = self.values[earlier_rows], earlier_rows < 0
        self.values[is_new] = self.n_changes + np.arange(is_new.sum())
        borrowed, self.layout, rows = plan_rows(self.layout, list(map(len, self.partitions)), earlier_rows)
        self.partitions = [self.partitions[position] for position in borrowed]
        self.partitions += [self.values[rows]] if len(rows) else []
        self.n_changes, self.n_written = self.n_changes + is_new.sum(), self.n_written + len(rows)


@given(st.integers(0, 10_000), st.sampled_from([0, 0.01, 0.2, 0.7]), st.sampled_from([0, 0.01, 0.2]))
def test_a_layout_finds_every_row_after_any_changes(seed, changing, leaving):
    random, table = np.random.default_rng(seed), Table(200)
    for _ in range(15):
        kept = np.flatnonzero(random.random(len(table.values)) >= leaving)
        kept[random.random(len(kept)) < changing] = -1
        table.change(np.concatenate([kept, np.full(random.integers(1, 30), -1)]))
        places = table.layout.places(np.arange(len(table.layout)))
        assert [table.partitions[at][row] for at, row in zip(*places, strict=True)] == list(table.values)
        row_of = {value: row for row, value in enumerate(table.values)}
        for position, stored in enumerate(table.partitions):
            found = table.layout.rows_at(position, np.arange(len(stored)))
            assert found.tolist() == [row_of.get(value, -1) for value in stored]
        assert len(table.partitions) <= MAX_PARTITIONS
        assert sum(map(len, table.partitions)) <= 1.5 * len(table.values)


def test_three_years_of_nights_write_a_new_row_a_few_times_and_the_first_rows_once():
    table = Table(50_000)
    first = table.partitions[0]
    for _ in range(1000):
        table.change(np.concatenate([np.arange(len(table.values)), np.full(10, -1)]))
    assert table.partitions[0] is first and len(table.layout.runs) <= MAX_PARTITIONS
    assert table.n_written <= 10 * 10_000


@given(st.integers(0, 10_000), st.integers(1, 4 * WIDE_RANGE))
def test_a_new_id_moves_no_range_but_the_newest(seed, n_ids):
    ids = np.flatnonzero(np.random.default_rng(seed).random(n_ids) < 0.8)
    before, after = id_ranges(ids), id_ranges(np.append(ids, n_ids))
    assert [row for span in before for row in range(span.start, span.stop)] == list(range(len(ids)))
    assert len(after) <= n_ids // WIDE_RANGE + WIDE_RANGE // NARROW_RANGE
    fills_a_wide_one = len(ids) and (n_ids + 1) // WIDE_RANGE > (ids[-1] + 1) // WIDE_RANGE
    moved = sum(span.stop - span.start for span in after if span not in before)
    assert moved <= (WIDE_RANGE + 1 if fills_a_wide_one else NARROW_RANGE)
