"""Proposed tags as a table, from the stored votes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import expit

from tagprop.catalog.image_sets import NO_IDS, ImageSet, union
from tagprop.compiled import Array, Ids, Mask
from tagprop.evaluation.measures import best_tags
from tagprop.scoring.calibration.probabilities import LIKELY, Basis
from tagprop.scoring.completeness import declared
from tagprop.scoring.scorer import Scorer
from tagprop.store.arrays import ranges
from tagprop.store.artifacts.votes import ProposalTable
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.files.locations import printable

SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "tag": pa.string(),
        "score": pa.float64(),
        "rank": pa.int32(),
        "probability": pa.float64(),
        "source": pa.string(),
        "basis": pa.string(),
        "sha256": pa.string(),
        "taken": pa.string(),
    }
)
_AS_LISTS = {
    "tag": "tags",
    "score": "scores",
    "probability": "probabilities",
    "source": "sources",
    "basis": "bases",
}
_BASIS_OF_ACCEPTED: Basis = "answers"
_ALL_IDS = IdRange()


def by_image(table: pa.Table) -> pa.Table:
    """Gather each path's rows, which lie together, into one row of lists in the order of the ranks."""
    paths, has_tag = table["path"].to_numpy(), table["tag"].is_valid().to_numpy()
    firsts = np.flatnonzero(np.append(True, paths[1:] != paths[:-1])[: len(paths)])
    offsets = pa.array(np.append(0, np.cumsum(has_tag))[np.append(firsts, len(paths))], pa.int32())
    columns = {}
    for name in table.drop_columns("rank").column_names:
        if name in _AS_LISTS:
            entries = table[name].filter(has_tag).combine_chunks()
            columns[_AS_LISTS[name]] = pa.ListArray.from_arrays(offsets, entries)
        else:
            columns[name] = table[name].take(firsts)
    return pa.table(columns)


class Entries(NamedTuple):
    """Pairs of an image and a tag. An accepted tag has the rank 0."""

    ids: Ids
    tag_ids: Ids
    scores: Array
    ranks: Array
    probabilities: Array

    @classmethod
    def joined(cls, batches: Iterable["Entries"]) -> "Entries":
        empty = cls(NO_IDS, NO_IDS, np.empty(0), NO_IDS, np.empty(0))
        return cls(*map(np.concatenate, zip(empty, *batches, strict=True)))

    def only(self, chosen: Array) -> "Entries":
        return Entries(*(column[chosen] for column in self))


@dataclass(frozen=True)
class Proposals:
    """The tags of each file that reach `min_precision`, and by default those that are probably right.

    Training images get proposals only on request, or where their tags are said to be partial. A tag that an
    image has, or that was decided, is never proposed. An accepted tag is listed first, as the owner's own.
    """

    scorer: Scorer
    top: int | None = None  # Only so many of an image's best.
    include_tagged: bool = False
    min_precision: float = LIKELY
    # These two leave out some of the table's rows, and change none.
    only_tags: tuple[str, ...] = ()
    folder: str = ""

    @property
    def is_default(self) -> bool:
        """Whether these are the proposals with no options, which a run stores."""
        has_options = self.top or self.include_tagged or self.only_tags or self.folder
        return self.min_precision == LIKELY and not has_options

    def n_wanted(self) -> int:
        """Count the images that get proposals."""
        return sum(int(self._are_wanted(ids).sum()) for ids in ImageSet(self.scorer.catalog).batches())

    def covers(self, path: str) -> bool:
        return not self.folder or path.startswith(printable(f"{self.folder}/"))

    def __iter__(self) -> Iterator[pa.Table]:
        return self.tables()

    def tables(self, id_range: IdRange = _ALL_IDS) -> Iterator[pa.Table]:
        """Give the rows of a range of images, a few images at a time."""
        starts = self.scorer.votes.shard_starts
        cuts = [id_range.first, *starts[(starts > id_range.first) & (starts < id_range.stop)], id_range.stop]
        for first, stop in pairwise(cuts):
            for entries in self.entries(self.scorer.catalog.ids_in(IdRange("all", first, stop))):
                table = self._table(entries)
                if self.folder:  # An image there may have copies elsewhere.
                    table = table.filter(pc.starts_with(table["path"], printable(f"{self.folder}/")))
                yield (
                    table.filter(pc.is_in(table["tag"], pa.array(self.only_tags)))
                    if self.only_tags
                    else table
                )

    def entries(self, ids: Ids) -> Iterator[Entries]:
        """Give some images' entries, a few images at a time. They are sorted by id, and then by rank."""
        is_listed = self._are_wanted(ids) | (np.diff(self.scorer.reviewed_at(ids).accepted.indptr) > 0)
        for batch, votes in self.scorer.votes.in_dense_batches(ids[is_listed], len(self.scorer.tags)):
            entries = self._best(batch, votes)
            if len(entries.ids):
                yield entries.only(np.argsort(entries.ids, kind="stable"))

    def _are_wanted(self, ids: Ids) -> Mask:
        scorer = self.scorer
        has_all_tags = scorer.catalog.at(ids).training & (declared(scorer.head.snapshot) != "partial")
        is_wanted = (~has_all_tags | self.include_tagged) & ~scorer.reviewed_at(ids).done
        if self.folder:
            is_wanted &= ImageSet(scorer.catalog).in_folder(self.folder).contains(ids)
        return is_wanted

    def _best(self, ids: Ids, votes: sparse.csr_array) -> Entries:
        scorer, batch, reviewed = self.scorer, self.scorer.batch_at(ids), self.scorer.reviewed_at(ids)
        probabilities = scorer.of_all_tags(batch, votes)
        logits = scorer.logits(votes, probabilities)
        logits[probabilities < self.min_precision] = -np.inf
        logits[~self._are_wanted(ids)] = -np.inf
        given = batch.in_catalog.given_outside_test
        for known in (given, reviewed.accepted, reviewed.rejected):
            logits[known.nonzero()] = -np.inf
        for tag_id, into in scorer.merged.items():
            logits[given[:, [tag_id]].nonzero()[0], into] = -np.inf
        # Few tags reach a threshold, and to pick those is much quicker than to sort all.
        n_best = self.top or max(int(np.isfinite(logits).sum(axis=1).max()), 1)
        best = best_tags(scorer.ranking(batch, logits), n_best)
        images, ranks = np.nonzero(np.isfinite(np.take_along_axis(logits, best, axis=1)))
        pairs = images, best[images, ranks]
        proposed = Entries(ids[images], pairs[1], expit(logits[pairs]), ranks + 1, probabilities[pairs])
        images, tag_ids = reviewed.accepted.nonzero()
        ones = np.ones(len(images))
        accepted = Entries(ids[images], tag_ids, ones, np.zeros(len(images), int), ones)
        return Entries.joined([accepted, proposed])

    def _table(self, entries: Entries) -> pa.Table:
        """Repeat each image's entries for each of its identical files."""
        catalog = self.scorer.catalog
        ids, starts, counts = np.unique(entries.ids, return_index=True, return_counts=True)
        paths = catalog.paths(ids)
        image_of_file = np.repeat(np.arange(len(ids)), list(map(len, paths)))
        files = np.repeat(np.arange(len(image_of_file)), counts[image_of_file])
        entries = entries.only(ranges(starts[image_of_file], counts[image_of_file]))
        tag_ids, tag_positions = np.unique(entries.tag_ids, return_inverse=True)
        bases = pa.array(map(self.scorer.basis, tag_ids.tolist()), pa.string()).take(tag_positions)
        columns = {
            "path": pa.array(map(printable, chain.from_iterable(paths)), pa.string()).take(files),
            "tag": pa.array(self.scorer.names(tag_ids)).take(tag_positions),
            "score": entries.scores,
            "rank": entries.ranks,
            "probability": entries.probabilities,
            "source": pa.array(["owner", "proposed"]).take(np.sign(entries.ranks)),
            "basis": pc.if_else(entries.ranks > 0, bases, _BASIS_OF_ACCEPTED),
            "sha256": pa.array(catalog.sha256s(ids)).take(image_of_file[files]),
            "taken": pa.array(chain.from_iterable(catalog.dates(ids)), pa.string()).take(files),
        }
        return pa.table(columns, schema=SCHEMA)


def default_tables(scorer: Scorer) -> Iterator[pa.Table]:
    """Give the proposals with no options, in one table for each partition of the catalog.

    The run's own table serves where no decision has reached the partition since, which spares the scoring.
    """
    snapshot = scorer.head.snapshot
    can_reuse = ProposalTable in snapshot and not scorer.differs_from_run
    decided = _ever_decided_ids(scorer)
    for number, id_range in enumerate(scorer.catalog.partition_ranges().values()):
        its_decided = decided[slice(*np.searchsorted(decided, [id_range.first, id_range.stop]))]
        if can_reuse and not _has_new_decisions(scorer, its_decided):
            yield snapshot[ProposalTable].file(number)
        else:
            yield pa.concat_tables([SCHEMA.empty_table(), *Proposals(scorer).tables(id_range)])


def _ever_decided_ids(scorer: Scorer) -> Ids:
    """The images that have a decision now, or had one at the run."""
    at_run = scorer.catalog.select("""
        SELECT id FROM labels WHERE accepted OR accepted_in_bulk OR rejected
        UNION ALL SELECT id FROM images WHERE done
    """)
    now = scorer.label_table
    return union(at_run, now.labels["id"], now.done_ids) if now else at_run


def _has_new_decisions(scorer: Scorer, ids: Ids) -> bool:
    now, at_run = scorer.reviewed_at(ids), scorer.catalog.at(ids).reviewed
    return any((current != earlier).sum() for current, earlier in zip(now, at_run, strict=True))
