"""Stored votes, their ceilings and their highest, beside a dense matrix."""

import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tagprop.store import strips
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts import votes as stored_votes
from tagprop.store.artifacts.votes import AllVotesSummary, Votes
from tagprop.store.locations import Location
from tagprop.store.partitions import Layout, plan_rows

N_TAGS = 4


def written(location, matrix, band_rows, has_peaks=True, borrowed=(), layout=None):
    votes, bands = Votes(location), Chunking(len(matrix), band_rows)
    for number in range(len(bands)):
        part, band = votes.part(number), matrix[bands.row_range(number)]
        blocks = list(map(sparse.csr_array, np.array_split(band, 3)))
        votes.write_band(part, blocks, bands)
        if has_peaks:
            votes.write_peaks(part, blocks, bands)
        if layout and not number:
            votes.runs.write_whole(part, layout.runs)
        part.finish()
    shape = {"rows": len(matrix), "block_rows": band_rows, "n_tags": N_TAGS}
    votes.seal(len(bands), AllVotesSummary(**shape, has_peaks=has_peaks, borrowed=list(borrowed)))
    return votes


def drawn(random, n_rows):
    return (random.random((n_rows, N_TAGS)) * (random.random((n_rows, N_TAGS)) < 0.3)).astype(np.float32)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(2, 9), st.sampled_from([23, 40]), st.booleans())
def test_ceilings_hold_after_rows_have_left_and_changed(seed, strip_rows, band_rows, had_peaks):
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(strips, "MIN_STRIP", strip_rows)
        patch.setattr(stored_votes, "MIN_STRETCH", 30)
        old = drawn(random, 120)
        written(Location(folder) / "old", old, band_rows, had_peaks)
        earlier_rows = np.append(np.flatnonzero(random.random(120) > 0.1), [-1] * 10)
        earlier_rows[random.random(len(earlier_rows)) < 0.05] = -1
        plan, expected = plan_rows(Layout.of_one_partition(120), [120], earlier_rows), old[earlier_rows]
        expected[plan.rows] = drawn(random, len(plan.rows))
        votes = written(Location(folder) / "new", expected[plan.rows], 7, True, ["old"], plan.layout)

        rows, tag_ids = np.flatnonzero(random.random(len(expected)) < 0.5), np.array([0, 2, 3])
        assert np.array_equal(votes.at(tag_ids, rows), expected[rows][:, tag_ids].T)
        highest = np.maximum.reduceat(expected, votes.strips.starts)
        assert (votes.ceilings >= highest).all()
        assert not had_peaks or votes.ceilings.mean() < (highest.mean() + 1) / 2
        assert sorted(votes.highest(1, 5)) == sorted(np.argsort(-expected[:, 1])[:5])
        assert sorted(votes.highest(1, 500)) == np.flatnonzero(expected[:, 1]).tolist()
