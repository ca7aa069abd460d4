"""The catalog's tables, beside the dense arrays that they were written from."""

import json
import tempfile
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagprop.catalog.changes import added_ids, changed_examples
from tagprop.errors import DamagedError
from tagprop.query.search.by_facts import ids_with_words
from tagprop.store import cache
from tagprop.store.catalog import writing
from tagprop.store.catalog.catalog import CatalogSummary, IdRange
from tagprop.store.catalog.files import FILE_SCHEMA, File, as_table
from tagprop.store.catalog.writing import NARROW_RANGE, WIDE_RANGE, partition_starts
from tagprop.store.files.locations import Location
from tagprop.store.segments import SegmentIds

N_TAGS = 5


def ids_with_gaps(random, n_ids, fraction_kept):
    return (7 + np.union1d(0, np.flatnonzero(random.random(n_ids) < fraction_kept))).astype(np.int32)


class Drawn:
    """Random images, each with one or two files, and one file that is skipped."""

    def __init__(self, seed, fraction_kept=0.5):
        random = np.random.default_rng(seed)
        self.ids = ids_with_gaps(random, 90, fraction_kept)
        self.sha256s = [random.bytes(32).hex() for _ in self.ids]
        self.test, self.complete = random.random((2, len(self.ids))) < [[0.2], [0.7]]
        self.given, self.accepted, self.rejected = random.random((3, len(self.ids), N_TAGS)) < 0.2

    @property
    def truth(self):
        return (self.given | self.accepted) & ~self.rejected & self.complete[:, None]

    def write(self, folder, captions=None):
        files = [File("broken.jpg", problem="is no image")]
        for image_id, sha256 in zip(self.ids.tolist(), self.sha256s, strict=True):
            facts = json.dumps({"caption": captions[image_id]}) if captions else ""
            files.append(
                File(
                    f"a/{image_id}.jpg", sha256=sha256, id=image_id, taken="2020-05-02T10:00:00", facts=facts
                )
            )
            if image_id % 2:
                files.append(File(f"b/{image_id}.jpg", sha256=sha256, id=image_id, taken="2019-01-03"))
        tag_lists = {
            name: [np.flatnonzero(row).tolist() for row in getattr(self, name)]
            for name in ("truth", "given", "accepted", "rejected")
        }
        labelled = pa.table(
            {"id": self.ids, "content": self.sha256s, "path": [f"a/{image_id}.jpg" for image_id in self.ids]}
            | {"test": self.test, "complete": self.complete, "marked_done": self.ids == 7}
            | tag_lists
            | {"accepted_in_bulk": [[]] * len(self.ids)},
            schema=writing.LABELLED_SCHEMA,
        )
        tables = as_table(files, File, FILE_SCHEMA), labelled
        rows = (
            writing.PartitionRows(*(table.filter(in_range(first, stop)) for table in tables))
            for first, stop in pairwise([-1, 0, 30, 60, 100])
        )
        summary, checks = CatalogSummary(vocabulary=list("abcde"), parents={}), [(2, 0.5, 1, True)]
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(writing._ENCODING, "row_group_size", 7)
            folder = Location(str(folder))
            partitions = [writing.write_partition(folder, some) for some in rows if len(some.files)]
            return writing.write_catalog(folder, summary, {self.sha256s[-1]: checks}, partitions)


def in_range(first, stop):
    return (pc.field("id") >= first) & (pc.field("id") < stop)


@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from([0.5, 1]))
def test_a_catalog_gives_what_was_written(seed, fraction_kept):
    drawn, random = Drawn(seed, fraction_kept), np.random.default_rng(seed)
    ids, truth, training = drawn.ids, drawn.truth, drawn.complete & ~drawn.test
    is_open = (~drawn.complete & ~drawn.test)[:, None]
    partial = np.where(drawn.rejected, -1, drawn.given | drawn.accepted) * is_open
    examples = truth & training[:, None] | (partial > 0)
    with tempfile.TemporaryDirectory() as folder:
        catalog, rows = drawn.write(folder), np.union1d(0, np.flatnonzero(random.random(len(ids)) < 0.4))
        some = catalog.at(ids[rows])
        assert np.array_equal(some.training, training[rows])
        assert np.array_equal(some.truth.toarray(), truth[rows])
        assert np.array_equal(some.partial_labels.toarray(), partial[rows])
        assert np.array_equal(some.examples.toarray(), examples[rows])
        assert np.array_equal(some.given_outside_test.toarray(), (drawn.given & ~drawn.test[:, None])[rows])
        assert some.fold_hashes.tolist() == [int(drawn.sha256s[row], 16) % 2**48 for row in rows]
        assert np.array_equal(some.done, (drawn.complete & ~drawn.given.any(axis=1))[rows] | (rows == 0))
        assert catalog.at(ids[:0]).truth.shape == (0, N_TAGS)
        assert catalog.first_paths(ids[[3, 1, 3]]) == [f"a/{ids[row]}.jpg" for row in (3, 1, 3)]
        assert catalog.paths([7]) == [["a/7.jpg", "b/7.jpg"]] and catalog.taken_at(7) == "2019-01-03"
        assert catalog.ids_at(["b/7.jpg", "broken.jpg", "absent.jpg"]) == {"b/7.jpg": 7}
        assert catalog.ids_of([drawn.sha256s[2], "0" * 64]) == {drawn.sha256s[2]: ids[2]}
        assert catalog.skipped() == [{"path": "broken.jpg", "reason": "is no image"}]

        assert (np.flatnonzero(catalog.has(np.arange(-1, 120), "training")) - 1).tolist() == ids[
            training
        ].tolist()
        neighbours = random.choice(np.append(np.flatnonzero(training), -1), (6, 4))
        positions, labels = catalog.labels_of(np.where(neighbours < 0, -1, ids[neighbours]))
        assert np.array_equal(positions < 0, neighbours < 0)
        assert np.array_equal(labels.toarray()[positions[positions >= 0]], truth[neighbours[neighbours >= 0]])
        assert (catalog.n_images, catalog.n_training) == (len(ids), training.sum())
        assert catalog.count("teaches") == (training | partial.any(axis=1)).sum()
        assert catalog.training_counts.tolist() == truth[training].sum(axis=0).tolist()
        assert catalog.example_counts.tolist() == examples.sum(axis=0).tolist()
        assert catalog.checks == [(ids[-1], 2, 0.5, 1, True)]

        blocks = [catalog.ids_in(id_range) for id_range in catalog.id_ranges("training", 4)]
        assert np.concatenate(blocks).tolist() == ids[training].tolist()
        assert {len(block) for block in blocks[:-1]} == {4}
        by_hash = [ids[row] for row in np.argsort(drawn.sha256s) if training[row]]
        assert catalog.sample("training", 5).tolist() == sorted(by_hash[:5])
        assert catalog.sample_of(ids[training], 5).tolist() == sorted(by_hash[:5])


def test_a_change_writes_its_own_partition_and_is_found_again(tmp_path):
    drawn = Drawn(0)
    before, [trained, *_] = drawn.write(tmp_path), np.flatnonzero(drawn.complete & ~drawn.test)
    drawn.given[trained], drawn.accepted[trained], drawn.rejected[trained] = (
        ~drawn.truth[trained],
        False,
        False,
    )
    after = drawn.write(tmp_path)
    assert len(after.tables.without(before.tables).partitions) == 1
    assert changed_examples(before, after).tolist() == [drawn.ids[trained]]
    assert after.training_key != before.training_key and after.images_key == before.images_key
    drawn.test[trained] = True
    assert added_ids(drawn.write(tmp_path), after, "training").tolist() == [drawn.ids[trained]]


@pytest.mark.parametrize("name", ["plain", "a [b] *?", "back\\slash", "caf\udce9", "it's $1 :x"])
def test_sql_reads_a_store_in_a_folder_of_any_name_and_believes_no_damaged_file(tmp_path, name):
    catalog = Drawn(0).write(tmp_path / name)
    assert len(catalog.select("SELECT id FROM facts WHERE folder = $folder", folder="a")) == catalog.n_images
    file = Path(catalog.tables.open(catalog.summary.partitions[1]).location.url, "images.parquet")
    content = file.read_bytes()
    for position in (10, len(content) - 20):  # In a page, and in the footer.
        file.write_bytes(content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :])
        cache.clear()
        for read in (lambda: catalog.sample("true", 1), lambda: catalog.ids_in(IdRange())):
            with pytest.raises(DamagedError):
                read()
    file.write_bytes(content)
    assert len(catalog.ids_in(IdRange())) == catalog.n_images


@given(st.integers(0, 4 * WIDE_RANGE))
def test_a_new_id_moves_no_partition_but_those_that_fill_a_wide_one(last_id):
    before, after = partition_starts(last_id), partition_starts(last_id + 1)
    assert (
        before[-2] <= last_id < before[-1]
        and len(after) <= 3 + last_id // WIDE_RANGE + WIDE_RANGE // NARROW_RANGE
    )
    assert after[: len(before)] == before or (last_id + 2) % WIDE_RANGE == 0


@pytest.mark.parametrize("fraction_kept", [0, 0.5, 0.95, 1])
def test_a_segments_gaps_give_every_id_and_row(fraction_kept):
    ids = ids_with_gaps(np.random.default_rng(0), 200, fraction_kept)
    found = SegmentIds(np.array_split(ids, min(3, len(ids))))
    assert found.at(np.arange(len(ids))).tolist() == ids.tolist()
    assert found.rows_of(ids).tolist() == list(range(len(ids)))
    assert (found.first, found.last) == (ids[0], ids[-1])


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_words_are_found_in_whichever_partitions_have_them(seed):
    drawn, random = Drawn(seed), np.random.default_rng(seed)
    words, frequencies = ["sea", "seal", "sky", "old", "bold", "東京駅"], [0.5, 0.04, 0.3, 0.08, 0.04, 0.04]
    captions = {image_id: random.choice(words, 2, p=frequencies).tolist() for image_id in drawn.ids.tolist()}
    with tempfile.TemporaryDirectory() as folder:
        catalog = drawn.write(folder, {image_id: ", ".join(its) for image_id, its in captions.items()})
        for wanted in [*combinations(words, 1), *combinations(words, 2), ("se",)]:
            expected = [image_id for image_id, its in captions.items() if set(wanted) <= set(its)]
            assert ids_with_words(catalog, " ".join(wanted).upper()).tolist() == expected
        assert ids_with_words(catalog, "京駅").tolist() == ids_with_words(catalog, "東京駅").tolist()
        assert not catalog.tables.mentioning([" se "]).partitions
