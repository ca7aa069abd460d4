"""Proposed tags as a table, from the stored votes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.evaluation.measures import best_tags
from tagprop.heads.completeness import declared
from tagprop.heads.head import Head
from tagprop.heads.probabilities import odds_of
from tagprop.model import dense
from tagprop.query.standing import Standing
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
    }
)
_AS_LISTS = {"tag": "tags", "score": "scores", "probability": "probabilities", "source": "sources"}


def by_image(table: pa.Table) -> pa.Table:
    """One row for each path, whose entries lie together, with lists in the order of their ranks."""
    paths, has_tag = table["path"].to_numpy(), table["tag"].is_valid().to_numpy()
    firsts = np.flatnonzero(np.append(True, paths[1:] != paths[:-1])[: len(paths)])
    offsets = pa.array(np.append(0, np.cumsum(has_tag))[np.append(firsts, len(paths))], pa.int32())
    lists = {
        plural: pa.ListArray.from_arrays(offsets, table[name].filter(has_tag).combine_chunks())
        for name, plural in _AS_LISTS.items()
    }
    further = {name: table[name].take(firsts) for name in table.column_names if name not in SCHEMA.names}
    return pa.table({"path": table["path"].take(firsts), **lists, **further})


def require_share(min_precision: float) -> None:
    if not 0 <= min_precision <= 1:
        raise InputError(f"The least precision must be between 0 and 1, such as 0.8, and is {min_precision}.")


@dataclass(frozen=True)
class Proposals:
    """The `top` best tags of each file. Training images come on request, or where their tags are said to be
    partial, and less the tags that they have.

    No tag that is decided is proposed. An accepted one comes first, as the owner's own, with the rank 0.
    """

    standing: Standing
    top: int | None  # None is every tag.
    include_tagged: bool = False
    min_precision: float = 0
    only_rows: Array | None = None
    # These two leave out some of the table's rows, and change none.
    only_tags: tuple[str, ...] = ()
    folder: str = ""

    @property
    def head(self) -> Head:
        return self.standing.head

    def n_wanted(self) -> int:
        """The number of images that get proposals."""
        catalog = self.standing.catalog
        wanted = self._are_wanted(np.arange(catalog.n_rows), catalog.training, self.standing.reviewed.done)
        return int(np.count_nonzero(wanted))

    def _are_wanted(self, rows: Array, training: Array, done: Array) -> Array:
        if self.only_rows is not None:
            return np.isin(rows, self.only_rows)
        is_whole = training & (declared(self.head.snapshot) != "partial")
        wanted = ~(is_whole | done) | self.include_tagged
        return wanted & self._is_in_folder[rows] if self.folder else wanted

    @cached_property
    def _is_in_folder(self) -> Array:
        return self.standing.catalog.rows_under(self.folder)

    def covers(self, path: str) -> bool:
        return not self.folder or path.startswith(printable(f"{self.folder}/"))

    def __iter__(self) -> Iterator[pa.Table]:
        return self.tables()

    def tables(self, row_range: slice = slice(None)) -> Iterator[pa.Table]:
        catalog = self.head.snapshot.catalog
        vocabulary = pa.array(self.standing.tags)
        for rows, tag_ids, *figures in self.entries(row_range):
            slab, images = np.unique(rows, return_inverse=True)
            copies = catalog.paths(slab)
            image_of_file = np.repeat(np.arange(len(slab)), list(map(len, copies)))
            by_image = sparse.csr_array(
                (np.ones(len(images)), (images, np.arange(len(images)))), (len(slab), len(images))
            )
            files, entries = by_image[image_of_file].nonzero()
            names = pa.array([printable(path) for paths in copies for path in paths])
            scores, ranks, chances = (column[entries] for column in figures)
            sources = pa.array(["owner", "proposed"]).take(np.sign(ranks))
            table = pa.table(
                [names.take(files), vocabulary.take(tag_ids[entries]), scores, ranks, chances, sources],
                schema=SCHEMA,
            )
            if self.folder:  # An image there may have copies elsewhere.
                table = table.filter(pc.starts_with(table["path"], printable(f"{self.folder}/")))
            if self.only_tags:
                table = table.filter(pc.is_in(table["tag"], pa.array(self.only_tags)))
            yield table

    def entries(self, row_range: slice = slice(None)) -> Iterator[list[Array]]:
        """For a few images at a time, each entry's row, tag id, score, rank and probability."""
        standing, stored = self.standing, self.head.snapshot[Votes]
        for rows in stored.bands.within(row_range):
            reviewed = standing.reviewed_at(rows)
            wanted = self._are_wanted(rows, standing.catalog.at(rows).training, reviewed.done)
            is_listed = wanted | (np.diff(reviewed.accepted.indptr) > 0)
            rows = rows[is_listed]
            arrays = (
                wanted[is_listed],
                stored.of_rows(rows),
                stored.remoteness.take(rows),
                self.standing.probabilities.originals_at(rows),
            )
            for slab in dense.slabs(np.arange(len(rows)), len(self.standing.tags)):
                images, *columns = self._best(rows[slab], *(array[slab] for array in arrays))
                if len(images):
                    yield [rows[slab][images], *columns]

    def _best(
        self, rows: Array, wanted: Array, votes: sparse.csr_array, remote: Array, originals: Array
    ) -> list[Array]:
        """As `entries`, with positions among the rows. An image's entries come by rank."""
        standing, probabilities = self.standing, self.standing.probabilities
        labelled, reviewed = standing.catalog.at(rows), standing.reviewed_at(rows)
        probability = probabilities.of(remote, labelled.training, originals)
        logits = self.head.all_logits(votes)
        if self.min_precision:
            logits[dense.scores(votes, probability) < self.min_precision] = -np.inf
        n_new = len(standing.tags) - standing.n_modelled
        logits = np.pad(logits, ((0, 0), (0, n_new)), constant_values=-np.inf) if n_new else logits
        if standing.lessons:
            taught = standing.taught(rows)
            is_taught = ~np.isnan(taught)
            logits[is_taught] = np.where(taught < self.min_precision, -np.inf, odds_of(taught))[is_taught]
        accepted, given = reviewed.accepted, labelled.given_outside_test
        for known in (given, accepted, reviewed.rejected):
            logits[known.nonzero()] = -np.inf
        for tag_id, into in standing.merged.items():
            logits[:, tag_id], logits[given[:, [tag_id]].nonzero()[0], into] = -np.inf, -np.inf
        best = best_tags(probabilities.copies_first(logits, originals), self.top or logits.shape[1])
        images, ranks = np.nonzero(np.isfinite(np.take_along_axis(logits, best, axis=1)) & wanted[:, None])
        tag_ids, ones = best[images, ranks], np.ones(accepted.nnz, int)
        modelled = np.minimum(tag_ids, standing.n_modelled - 1)
        chances = probability(votes.toarray()[images, modelled], images, modelled)
        if standing.lessons:
            chances = np.where(is_taught[images, tag_ids], taught[images, tag_ids], chances)
        proposed = images, tag_ids, expit(logits[images, tag_ids]), ranks + 1, chances
        return list(
            map(np.concatenate, zip((*accepted.nonzero(), ones, 0 * ones, ones), proposed, strict=True))
        )
