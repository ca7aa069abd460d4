"""Layers of votes and their zone map, beside a dense matrix."""

import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tagprop.store.arrays import Chunking
from tagprop.store.artifacts import votes as stored_votes
from tagprop.store.artifacts.layers import MAX_LAYERS, first_to_merge
from tagprop.store.artifacts.votes import Votes, VotesSummary
from tagprop.store.files.locations import Location

N_TAGS, N_IDS = 4, 150


def written(location, matrix, ids, shard_size, earlier):
    """A layer with some rows of a matrix that has a row for each id."""
    votes, shards = Votes(location), Chunking(len(ids), shard_size)
    for number, of_shard in enumerate(shards.split(ids)):
        output = votes.output(number)
        blocks = list(map(sparse.csr_array, np.array_split(matrix[of_shard], 3)))
        votes.ids.write_chunk(output, of_shard, shards)
        votes.write_shard(output, of_shard, blocks)
        votes.write_zone_map(output, of_shard, blocks)
        votes.neighbour_distance.write_chunk(output, matrix[of_shard].sum(axis=1), shards)
        output.finish()
    first_ids = ids[::shard_size].tolist()
    votes.seal(
        len(shards), VotesSummary(earlier=earlier, n_images=len(ids), first_ids=first_ids, n_tags=N_TAGS)
    )
    return votes


def drawn(random, n_images):
    return (random.random((n_images, N_TAGS)) * (random.random((n_images, N_TAGS)) < 0.3)).astype(np.float32)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(2, 9), st.sampled_from([23, 40]), st.sampled_from([0.8, 1]))
def test_the_newest_layer_of_each_image_counts(seed, zone_size, shard_size, fraction_stored):
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored_votes, "MIN_ZONE_IDS", zone_size)
        patch.setattr(stored_votes, "MIN_BATCH_IMAGES", 30)
        expected, live, layers = np.zeros((N_IDS, N_TAGS), np.float32), np.zeros(N_IDS, bool), []
        for fraction, size in ((fraction_stored, shard_size), (0.1, 7), (0.05, 7)):
            ids = np.union1d(40, np.flatnonzero(random.random(N_IDS) < fraction)).astype(np.int32)
            expected[ids], live[ids] = drawn(random, len(ids)), True
            earlier = [layer.name for layer in layers]
            layers.append(written(Location(folder) / f"layer-{len(layers)}", expected, ids, size, earlier))
        votes, tag_ids = layers[-1], np.array([0, 2, 3])
        assert votes.ids_written_since(layers[1]).tolist() == ids.tolist()
        # A run that takes a change back may arrive at an artifact that the store has already.
        assert layers[1].ids_written_since(votes).tolist() == ids.tolist()

        ids = np.flatnonzero(live & (random.random(N_IDS) < 0.5))
        assert np.array_equal(votes.of_tags(tag_ids, ids), expected[ids][:, tag_ids].T)
        assert np.array_equal(votes.of_images(ids).toarray(), expected[ids])
        assert np.array_equal(votes.take("neighbour_distance", ids), expected[ids].sum(axis=1))
        pairs = random.choice(ids, 20), random.integers(N_TAGS, size=20)
        assert np.array_equal(votes.of_pairs(*pairs), expected[pairs])
        assert len(votes.batches(ids)) > 1 and np.concatenate(votes.batches(ids)).tolist() == ids.tolist()
        highest = np.maximum.reduceat(expected[:, 1], np.arange(0, N_IDS, zone_size))[: votes.n_zones]
        assert (votes.max_votes(1) >= highest).all() and votes.max_votes(1).mean() < (highest.mean() + 1) / 2


def test_three_years_of_nights_write_a_new_image_a_few_times_and_the_first_images_once():
    sizes, n_written = [50_000], 0
    for _ in range(1000):
        n_kept = min(first_to_merge([*sizes, 10]), len(sizes))
        sizes = [*sizes[:n_kept], sum(sizes[n_kept:]) + 10]
        n_written += sizes[-1]
        assert sizes[0] == 50_000 and len(sizes) <= MAX_LAYERS
    assert n_written <= 10 * 10_000
