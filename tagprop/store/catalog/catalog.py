"""One version's catalog. Nothing here holds an array as long as the collection.

A task asks for its own images by id. The driver and the queries ask about all images in SQL.
"""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import chain
from operator import xor
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from tagprop.compiled import Array, Ids, Mask
from tagprop.store.artifact import Artifact, Record
from tagprop.store.cache import cached_read
from tagprop.store.catalog.facts import FACTS_SCHEMA
from tagprop.store.catalog.files import File, files_in
from tagprop.store.catalog.images import CatalogImages
from tagprop.store.catalog.schema import Flag, Table
from tagprop.store.catalog.tables import NO_ID, Partition, Tables, Totals
from tagprop.store.files.locations import Location, printable
from tagprop.store.records import fingerprint

MAX_ID = 2**31 - 1


class Check(NamedTuple):
    """A proposal that was drawn at random for the owner to judge."""

    image_id: int
    tag_id: int
    inclusion_probability: float
    rank: int  # Among its image's proposals, when it was drawn.
    right: bool | None = None


class IdRange(NamedTuple):
    """The images with a flag, from one id up to another. It tells a task which images are its own."""

    flag: Flag = "all"
    first: int = 0
    stop: int = MAX_ID


Block = IdRange | Ids  # The images of one task. Listed ids ascend.


class CatalogSummary(Record):
    vocabulary: list[str]
    parents: dict[str, list[str]]  # Each tag's levels in the owner's hierarchy.
    decoders: str = ""
    keyword_rules: str = ""  # The rules by which the files' keywords were read.
    n_decisions: int = 0
    renames: list[str] = []  # The ids of the log's renames that the vocabulary has had.
    listed: dict[str, str] = {}  # The tags that a list of words gave, each with any description.
    synonyms: dict[str, str] = {}  # The synonyms in that list.
    has_everyday_words: bool = False  # Whether that list is the built-in one.


class StoredSummary(CatalogSummary):
    partitions: list[Partition]  # In the order of their ids. The skipped files are in a first, of NO_ID.
    checks: list[Check]  # The answered ones, in order.
    totals: Totals


class Catalog(Artifact[StoredSummary]):
    kind = "catalog"
    nbytes = 1_000_000  # What an open catalog counts for in the cache of reads.

    def borrowed(self) -> list[str]:
        return [partition.name for partition in self.summary.partitions]

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.location.parent, self.summary.partitions)

    @property
    def vocabulary(self) -> list[str]:
        return self.summary.vocabulary

    @property
    def checks(self) -> list[Check]:
        return self.summary.checks

    # Counts

    @property
    def totals(self) -> Totals:
        return self.summary.totals

    @property
    def n_images(self) -> int:
        return self.totals.n_images

    @property
    def n_training(self) -> int:
        return self.totals.n_training

    @cached_property
    def training_counts(self) -> Array:
        return np.array(self.totals.training_counts, np.int64)

    @cached_property
    def example_counts(self) -> Array:
        return np.array(self.totals.example_counts, np.int64)

    @property
    def facts_present(self) -> list[str]:
        """The columns of `facts` that some image has."""
        counts = zip(FACTS_SCHEMA.names, self.totals.fact_counts, strict=True)
        return [name for name, count in counts if count and name != "id"]

    def count(self, flag: Flag) -> int:
        totals = self.totals
        return {
            "all": totals.n_images,
            "complete": totals.n_training + totals.n_tagged_test,
            "training": totals.n_training,
            "tagged_test": totals.n_tagged_test,
            "teaches": totals.n_teaching,
        }[flag]

    @property
    def has_test_split(self) -> bool:
        return self.totals.n_tagged_test > 0

    @property
    def evaluated(self) -> Flag:
        """The images that measures are taken on."""
        return "tagged_test" if self.has_test_split else "training"

    @cached_property
    def evaluated_counts(self) -> Array:
        """For each tag, the evaluated images that have it."""
        return np.array(self.totals.test_counts) if self.has_test_split else self.training_counts

    @property
    def is_measurable(self) -> bool:
        """With no tagged image there is nothing to be right about, and a single one always ranks first."""
        return bool(self.evaluated_counts.any()) and (self.has_test_split or self.n_training > 1)

    # Sets of images

    def ids_in(self, block: Block) -> Ids:
        if isinstance(block, IdRange):
            return np.concatenate([np.empty(0, np.int32), *self.id_batches(block)])
        return block

    def id_batches(self, id_range: IdRange) -> Iterator[Ids]:
        """The ids of a range of any length, ascending, a few thousand at a time. No batch is empty."""
        flag, first, stop = id_range
        for ids, *flags in self.tables.image_columns(first, stop, ["id"] if flag == "all" else ["id", flag]):
            if len(chosen := ids[np.all([ids >= first, ids < stop, *flags], axis=0)]):
                yield chosen

    def id_ranges(self, flag: Flag, n_images: int) -> list[IdRange]:
        """The images with a flag, in ranges of `n_images` each. The last may have fewer."""
        firsts, n_before = [], 0
        for ids in self.id_batches(IdRange(flag)):
            firsts += ids[-n_before % n_images :: n_images].tolist()
            n_before += len(ids)
        return [
            IdRange(flag, first, stop) for first, stop in zip(firsts, [*firsts[1:], MAX_ID], strict=False)
        ]

    def partition_ranges(self) -> dict[str, IdRange]:
        """The ids of each partition that has images, by the partition's name."""
        with_images = (entry for entry in self.summary.partitions if entry.first_id != NO_ID)
        return {entry.name: IdRange("all", entry.first_id, entry.stop_id) for entry in with_images}

    def has(self, ids: Ids, flag: Flag = "all") -> Mask:
        """Whether the catalog has each of some ids, which ascend, as an image with the flag."""
        rows, is_found = self.tables.rows_of("images", ids), np.zeros(len(ids), bool)
        is_found[rows.owners] = True if flag == "all" else rows.column(flag).to_numpy()
        return is_found

    def select(self, query: str, **values: Any) -> Ids:
        return ids_from(self.tables.sql(query, **values))

    def sample(self, condition: str, n_images: int) -> Ids:
        """The ids of some of the images that meet a condition in SQL, by the order of their hashes."""
        return self.select(f"SELECT id FROM images WHERE {condition} ORDER BY hash_prefix LIMIT {n_images}")

    def sample_of(self, ids: Ids, n_images: int) -> Ids:
        """As `sample`, from ids that ascend."""
        if len(ids) <= n_images:
            return ids
        return np.sort(ids[np.argpartition(self.at(ids).hash_prefixes, n_images)[:n_images]])

    def sample_of_examples(self, n_examples: int) -> pa.Table:
        """The columns `tag_id` and `id`, sorted: up to so many of each tag's examples, by their hashes."""
        return self.tables.sql(f"""
            SELECT tag_id, unnest(min_by(id, hash_prefix, {n_examples})) AS id
            FROM labels JOIN images USING (id) WHERE example GROUP BY tag_id ORDER BY tag_id, id
        """)

    def ids_of(self, sha256s: Sequence[str]) -> dict[str, int]:
        """The id of each hash that the collection has."""
        ids = self.ids_starting_with(sha256s)
        found = dict(zip(self.sha256s(ids), ids.tolist(), strict=True))
        return {sha256: found[sha256] for sha256 in sha256s if sha256 in found}

    def ids_starting_with(self, hashes: Sequence[str]) -> Ids:
        """The images whose hashes share their first eight digits with any of some hashes."""
        if not hashes:
            return np.empty(0, np.int32)
        keys = np.array([int(digits[:8], 16) for digits in hashes])
        return self.tables.ids_with_keys("SELECT hash_prefix >> 32, id FROM images", keys)

    def ids_at(self, paths: Sequence[str]) -> dict[str, int]:
        """The id of the image at each of the paths that has one. Paths are as `printable` gives them."""
        if not paths:
            return {}
        wanted = pa.table({"path": pa.array([path.encode() for path in paths], pa.binary())})
        keys = self.tables.sql("SELECT hash(path) >> 32 FROM wanted", wanted=wanted)[0].to_numpy()
        ids = self.tables.ids_with_keys("SELECT hash(path) >> 32, id FROM files", keys)
        if any("\\x" in path for path in paths):
            ids = np.append(
                ids, self.select("SELECT id FROM files WHERE id >= 0 AND try(decode(path)) IS NULL")
            )
        images = zip(ids.tolist(), self.paths(ids), strict=True)
        found = {printable(path): image_id for image_id, its_paths in images for path in its_paths}
        return {path: found[path] for path in paths if path in found}

    # Images by id

    def at(self, ids: Ids) -> CatalogImages:
        """The flags and the labels of some images, whose ids ascend."""
        return CatalogImages(self.tables, ids, len(self.vocabulary))

    def labels_of(self, training_ids: Ids) -> tuple[Array, sparse.csr_array]:
        """Ids of any shape as row numbers of a small matrix of their tags, and that matrix. −1 stays −1."""
        is_filled, positions = training_ids >= 0, np.full(training_ids.shape, -1, np.int32)
        ids, positions[is_filled] = np.unique(training_ids[is_filled], return_inverse=True)
        return positions, self.at(ids).truth

    def values(self, table: Table, column: str, ids: Ids | Sequence[int]) -> list[list[Any]]:
        """For each of some images, in any order, a column's values in that image's rows of a table."""
        distinct, positions = np.unique(np.asarray(ids, np.int32), return_inverse=True)
        rows, found = self.tables.rows_of(table, distinct), [list[Any]() for _ in distinct]
        for owner, value in zip(rows.owners.tolist(), rows.column(column).to_pylist(), strict=True):
            found[owner].append(value)
        return [found[position] for position in positions.tolist()]

    def sha256s(self, ids: Ids | Sequence[int]) -> list[str]:
        return [sha256 for [sha256] in self.values("images", "content", ids)]

    def first_paths(self, ids: Ids | Sequence[int]) -> list[str]:
        """Each image's first path, as printable text."""
        return [path for [path] in self.values("images", "path", ids)]

    def paths(self, ids: Ids | Sequence[int]) -> list[list[str]]:
        """For each image, the paths of all its identical files."""
        return [list(map(os.fsdecode, names)) for names in self.values("files", "path", ids)]

    def dates(self, ids: Ids | Sequence[int]) -> list[list[str | None]]:
        """As `paths`: each file's date as text, or None."""
        return [[date or None for date in dates] for dates in self.values("files", "taken", ids)]

    def facts(self, ids: Ids, columns: Sequence[str] = FACTS_SCHEMA.names) -> pa.Table:
        """The rows of `facts` for some images, whose ids ascend."""
        rows, present = self.tables.rows_of("facts", ids), {"id", "folder", *self.facts_present}
        return pa.table(
            {
                name: rows.column(name).combine_chunks()
                if name in present
                else pa.nulls(len(rows.owners), FACTS_SCHEMA.field(name).type)
                for name in columns
            }
        )

    def taken_at(self, image_id: int) -> str:
        """An image's date as text, or empty."""
        return self.values("facts", "taken", [image_id])[0][0] or ""

    def tags_in_files(self, image_id: int) -> list[str]:
        """An image's tags as the owner wrote them, with those that are not in the vocabulary."""
        return list(dict.fromkeys(chain.from_iterable(self.values("files", "tags", [image_id])[0])))

    # Files

    def files(self) -> Iterator[File]:
        for partition in map(self.tables.open, self.summary.partitions):
            yield from files_in(partition.table("files.parquet"))

    def keyword_edits(self) -> Iterator[tuple[str, str]]:
        """The path and the `edits` of each file that has any."""
        table = self.tables.sql("SELECT path, edits FROM files WHERE edits != ''")
        return zip(map(os.fsdecode, table["path"].to_pylist()), table["edits"].to_pylist(), strict=True)

    def skipped(self) -> list[dict[str, str]]:
        [paths], [problems] = (self.values("files", column, [NO_ID]) for column in ("path", "problem"))
        return [
            {"path": printable(os.fsdecode(path)), "reason": problem}
            for path, problem in zip(paths, problems, strict=True)
        ]

    # Fingerprints, for the names of artifacts

    def fingerprint(self, query: str) -> str:
        """A fingerprint of a query's rows, in any order. No two of them may be equal."""
        return fingerprint(*self.tables.checksums(query))

    @property
    def images_key(self) -> str:
        """A fingerprint of the images, and of which are training images."""
        return self._key("images")

    @property
    def training_images_key(self) -> str:
        return self._key("training images")

    @property
    def evaluated_key(self) -> str:
        """A fingerprint of the tagged test images and their tags. `training_key` covers the others."""
        return self._key("test tags")

    @property
    def training_key(self) -> str:
        """A fingerprint of all that is learnt from, so not of untagged images, test images or paths."""
        return fingerprint(self.vocabulary, self._key("learnt"))

    def facts_key(self, flag: Literal["all", "teaches", "tagged_test"]) -> str:
        """A fingerprint of some images' facts."""
        return self._key(f"facts of {flag}")

    def _key(self, name: str) -> str:
        checksums = (int(partition.checksums[name]) for partition in self.summary.partitions)
        return fingerprint(str(reduce(xor, checksums, 0)))


# All that is learnt, as rows of (id, hash_prefix, tag_id, label). Each training image has one with no tag.
LEARNT = """
    SELECT id, hash_prefix, -1 AS tag_id, 0 AS label FROM images WHERE training
    UNION ALL SELECT id, 0, tag_id, partial_label FROM labels WHERE example OR partial_label != 0
"""
# What a model sees of each image's facts. It passes over some of them on the images that are complete.
FACTS_SEEN = "SELECT id, complete, hash(facts) AS hashed FROM facts JOIN images USING (id)"
# The rows of which each partition keeps a checksum, so that no run passes over all images for its keys.
CHECKSUMMED = {
    "images": "SELECT id, hash_prefix, training FROM images",
    "training images": "SELECT id, hash_prefix FROM images WHERE training",
    "test tags": """SELECT id, hash_prefix, tag_id
        FROM images LEFT JOIN (FROM labels WHERE truth) USING (id) WHERE tagged_test""",
    "learnt": LEARNT,
    "facts of all": FACTS_SEEN,
    "facts of teaches": f"{FACTS_SEEN} WHERE teaches",
    "facts of tagged_test": f"{FACTS_SEEN} WHERE tagged_test",
}


def ids_from(result: pa.Table) -> Ids:
    """The ids in the first column of a query's result, ascending and without repeats."""
    return np.unique(result[0].to_numpy()).astype(np.int32)


@cached_read
def open_catalog(location: Location) -> Catalog:
    return Catalog(location)
