"""Proposed tags as a table, from the stored votes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.evaluation.measures import best_tags
from tagprop.model import dense
from tagprop.scoring.calibration.probabilities import LIKELY, Basis
from tagprop.scoring.completeness import declared
from tagprop.scoring.head import Head
from tagprop.scoring.scorer import Scorer
from tagprop.store.artifacts.votes import Votes
from tagprop.store.locations import printable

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


def by_image(table: pa.Table) -> pa.Table:
    """One row for each path, whose entries lie together, with lists in the order of their ranks."""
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


@dataclass(frozen=True)
class Proposals:
    """The tags of each file that reach `min_precision`, and by default those that are probably right.

    Training images come on request, or where their tags are said to be partial, and less the tags that they
    have. No tag that is decided is proposed. An accepted one comes first, as the owner's own, with rank 0.
    """

    scorer: Scorer
    top: int | None = None  # Only so many of an image's best.
    include_tagged: bool = False
    min_precision: float = LIKELY
    only_rows: Array | None = None
    # These two leave out some of the table's rows, and change none.
    only_tags: tuple[str, ...] = ()
    folder: str = ""

    @property
    def head(self) -> Head:
        return self.scorer.head

    @property
    def is_default(self) -> bool:
        """Whether these are the proposals with no options, which a run stores."""
        is_narrowed = self.only_rows is not None or self.only_tags or self.folder
        return self.min_precision == LIKELY and not (self.top or self.include_tagged or is_narrowed)

    def n_wanted(self) -> int:
        """The number of images that get proposals."""
        catalog = self.scorer.catalog
        wanted = self._are_wanted(np.arange(catalog.n_rows), catalog.training, self.scorer.reviewed.done)
        return int(np.count_nonzero(wanted))

    def _are_wanted(self, rows: Array, training: Array, done: Array) -> Array:
        if self.only_rows is not None:
            return np.isin(rows, self.only_rows)
        is_whole = training & (declared(self.head.snapshot) != "partial")
        wanted = ~(is_whole | done) | self.include_tagged
        return wanted & self._is_in_folder[rows] if self.folder else wanted

    @cached_property
    def _is_in_folder(self) -> Array:
        return self.scorer.catalog.rows_under(self.folder)

    def _bases(self, tag_ids: Array) -> pa.Array:
        """What each tag's probabilities rest on."""
        distinct, positions = np.unique(tag_ids, return_inverse=True)
        return pa.array(map(self._basis_of, distinct.tolist()), pa.string()).take(positions)

    @cached_property
    def _basis_of(self) -> Callable[[int], Basis]:
        return cache(self.scorer.basis)

    def covers(self, path: str) -> bool:
        return not self.folder or path.startswith(printable(f"{self.folder}/"))

    def __iter__(self) -> Iterator[pa.Table]:
        return self.tables()

    def tables(self, row_range: slice = slice(None)) -> Iterator[pa.Table]:
        catalog = self.head.snapshot.catalog
        vocabulary = pa.array(self.scorer.tags)
        for rows, tag_ids, *figures in self.entries(row_range):
            batch, images = np.unique(rows, return_inverse=True)
            copies = catalog.paths(batch)
            image_of_file = np.repeat(np.arange(len(batch)), list(map(len, copies)))
            by_image = sparse.csr_array(
                (np.ones(len(images)), (images, np.arange(len(images)))), (len(batch), len(images))
            )
            files, entries = by_image[image_of_file].nonzero()
            names = pa.array([printable(path) for paths in copies for path in paths])
            scores, ranks, chances = (column[entries] for column in figures)
            sources = pa.array(["owner", "proposed"]).take(np.sign(ranks))
            bases = pc.if_else(ranks > 0, self._bases(tag_ids[entries]), _BASIS_OF_ACCEPTED)
            sha256s = pa.array(catalog.sha256s(batch)).take(image_of_file[files])
            dates = pa.array(chain.from_iterable(catalog.dates(batch)), pa.string()).take(files)
            paths, tags = names.take(files), vocabulary.take(tag_ids[entries])
            table = pa.table(
                [paths, tags, scores, ranks, chances, sources, bases, sha256s, dates], schema=SCHEMA
            )
            if self.folder:  # An image there may have copies elsewhere.
                table = table.filter(pc.starts_with(table["path"], printable(f"{self.folder}/")))
            if self.only_tags:
                table = table.filter(pc.is_in(table["tag"], pa.array(self.only_tags)))
            yield table

    def entries(self, row_range: slice = slice(None)) -> Iterator[list[Array]]:
        """For a few images at a time, each entry's row, tag id, score, rank and probability."""
        scorer, stored = self.scorer, self.head.snapshot[Votes]
        for rows in stored.bands.within(row_range):
            reviewed = scorer.reviewed_at(rows)
            wanted = self._are_wanted(rows, scorer.catalog.at(rows).training, reviewed.done)
            is_listed = wanted | (np.diff(reviewed.accepted.indptr) > 0)
            rows = rows[is_listed]
            wanted, votes = wanted[is_listed], stored.of_rows(rows)
            for batch in dense.batches(np.arange(len(rows)), len(self.scorer.tags)):
                images, *columns = self._best(rows[batch], wanted[batch], votes[batch])
                if len(images):
                    yield [rows[batch][images], *columns]

    def _best(self, rows: Array, wanted: Array, votes: sparse.csr_array) -> list[Array]:
        """As `entries`, with positions among the rows. An image's entries come by rank."""
        scorer, batch = self.scorer, self.scorer.batch_at(rows)
        labelled, reviewed = scorer.catalog.at(rows), scorer.reviewed_at(rows)
        probabilities = scorer.of_all_tags(batch, votes)
        logits = scorer.logits(votes, probabilities)
        logits[probabilities < self.min_precision] = -np.inf
        accepted, given = reviewed.accepted, labelled.given_outside_test
        for known in (given, accepted, reviewed.rejected):
            logits[known.nonzero()] = -np.inf
        for tag_id, into in scorer.merged.items():
            logits[given[:, [tag_id]].nonzero()[0], into] = -np.inf
        # Few tags reach a threshold, and to pick those is much quicker than to sort all.
        n_best = self.top or max(int(np.isfinite(logits).sum(axis=1).max()), 1)
        best = best_tags(scorer.ranking(batch, logits), n_best)
        images, ranks = np.nonzero(np.isfinite(np.take_along_axis(logits, best, axis=1)) & wanted[:, None])
        tag_ids, ones = best[images, ranks], np.ones(accepted.nnz, int)
        proposed = images, tag_ids, expit(logits[images, tag_ids]), ranks + 1, probabilities[images, tag_ids]
        return list(
            map(np.concatenate, zip((*accepted.nonzero(), ones, 0 * ones, ones), proposed, strict=True))
        )
