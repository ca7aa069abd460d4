"""Votes in Parquet: a file for each band of rows, sorted by tag so that one tag can be read alone."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import Field
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.base import ArrayField, Artifact, Record
from tagprop.store.artifacts.model import FittedCalibration, FittedModel
from tagprop.store.artifacts.partitioned import Partitioned, PartitionedField, PartitionedSummary
from tagprop.store.locations import Location
from tagprop.store.lookup import spans_of
from tagprop.store.pieces import Part
from tagprop.store.strips import Strips, strip_rows

MAX_BLOCKS_A_BAND = 32
MIN_STRETCH = 32_768
_MIN_BANDS = 16
_ROW_GROUP, _ENTRIES_A_PASS = 32768, 262_144


def bands(blocks: Chunking) -> Chunking:
    """A search opens every file, so in a large collection each holds several blocks of rows."""
    return Chunking(
        blocks.rows, blocks.block_rows * min(max(len(blocks) // _MIN_BANDS, 1), MAX_BLOCKS_A_BAND)
    )


class VotesSummary(PartitionedSummary):
    rows: int  # Those that the piece holds itself.
    block_rows: int
    n_tags: int = Field(alias="words")


class AllVotesSummary(VotesSummary):
    has_originals: bool = False  # Release 0.1.0 did not look for copies.
    has_peaks: bool = False
    model_digest: str = ""  # A damaged model is fitted again under its name, with other parameters.


class HeldOutSummary(VotesSummary):
    fold_sigmoids: list[list[list[float]]] | None  # α and β, each as folds × tags.
    counts_every_row: bool = True  # As those of format 1 do. Later ones count only the evaluated rows.


SomeSummary = TypeVar("SomeSummary", bound=VotesSummary)


class VoteTable(Partitioned[SomeSummary]):
    """A pair that is not listed has the vote 0."""

    @property
    def own_chunking(self) -> Chunking:
        return Chunking(self.summary.rows, self.summary.block_rows)

    @property
    def bands(self) -> Chunking:
        return self.chunking

    @cached_property
    def stretches(self) -> Chunking:
        """The rows, as many at a time as are read together for a few tags."""
        band_rows = self.bands.block_rows
        return Chunking(self.bands.rows, -(-MIN_STRETCH // band_rows) * band_rows)

    @staticmethod
    def write_band(part: Part, blocks: Sequence[sparse.csr_array], chunking: Chunking) -> None:
        """The blocks hold the rows of the band that has the part's number."""
        by_tag, rows = sparse.vstack(blocks, "csr").tocsc(), chunking.rows_of(part.number)
        table = pa.table(
            {
                "word": np.repeat(np.arange(by_tag.shape[1], dtype=np.int32), np.diff(by_tag.indptr)),
                "row": rows.astype(np.int32)[by_tag.indices],
                "vote": by_tag.data,
            }
        )
        part.write_table(
            _key(part.number),
            table,
            row_group_size=_ROW_GROUP,
            use_dictionary=["word"],
            column_encoding={"row": "DELTA_BINARY_PACKED", "vote": "BYTE_STREAM_SPLIT"},
        )

    def of_rows(self, rows: Array) -> sparse.csr_array:
        """Some rows, which ascend, × all tags. It takes as long to read one row of a band as all."""
        positions, shares = [rows[:0]], [sparse.csr_array((0, self.summary.n_tags), dtype=np.float32)]
        for partition, its_positions, stored_rows in self.layout.places(rows).by_partition():
            positions.append(its_positions)
            piece = self.partitions[partition]
            shares += map(piece._of_band, piece.own_chunking.group(stored_rows))
        votes = sparse.vstack(shares, "csr")
        return votes[np.argsort(np.concatenate(positions))] if len(positions) > 2 else votes

    def at(self, tag_ids: Array, rows: Array) -> Array:
        """The given tags × the given rows, which both ascend. Only the bands of those rows are read."""
        votes = np.zeros((len(tag_ids), len(rows)), np.float32)
        for piece, number, positions, within in self._in_bands(rows):
            found, stored_rows, values = piece.entries(number, tag_ids)
            band = np.zeros((len(tag_ids), piece.summary.block_rows), np.float32)
            lengths = np.diff(np.searchsorted(found, tag_ids.astype(found.dtype)), append=len(found))
            firsts = (np.arange(len(tag_ids)) - number) * piece.summary.block_rows
            band.ravel()[np.repeat(firsts, lengths) + stored_rows] = values
            votes[:, positions] = band[:, within]
        return votes

    def of_pairs(self, rows: Array, tag_ids: Array) -> Array:
        """The vote of each pair of a row and a tag, in any order. It is 0 for a tag newer than the run."""
        votes, is_stored = np.zeros(len(rows)), tag_ids < self.summary.n_tags
        for in_stretch in self.stretches.group(np.unique(rows[is_stored])):
            here = is_stored & np.isin(rows, in_stretch)
            for wanted in dense.batches(np.unique(tag_ids[here]), self.bands.block_rows):
                among = here & np.isin(tag_ids, wanted)
                positions = np.searchsorted(wanted, tag_ids[among]), np.searchsorted(in_stretch, rows[among])
                votes[among] = self.at(wanted, in_stretch)[positions]
        return votes

    def _in_bands(self, rows: Array) -> Iterator[tuple[Self, int, Array, Array]]:
        """Each stored band with any of the rows: its piece, its number, and their places here and there."""
        for partition, positions, stored_rows in self.layout.places(rows).by_partition():
            piece = self.partitions[partition]
            numbers, within = np.divmod(stored_rows, piece.summary.block_rows)
            bounds = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(numbers)]
            for share in map(slice, bounds, bounds[1:]):
                yield piece, int(numbers[share.start]), positions[share], within[share]

    def _of_band(self, stored_rows: Array) -> sparse.csr_array:
        number = int(stored_rows[0]) // self.summary.block_rows
        first, position_of = number * self.summary.block_rows, np.full(self.summary.block_rows, -1, np.int32)
        position_of[stored_rows - first] = np.arange(len(stored_rows))
        found = [(np.empty(0, np.float32), position_of[:0], position_of[:0])]
        with self.parquet(_key(number)) as file:
            for batch in file.iter_batches(_ENTRIES_A_PASS, use_threads=False):
                tag_ids, rows, votes = (column.to_numpy() for column in batch.columns)
                positions = position_of[rows - first]
                kept = np.flatnonzero(positions >= 0)
                found.append((votes[kept], positions[kept], tag_ids[kept]))
        votes, *places = map(np.concatenate, zip(*found, strict=True))
        return sparse.csr_array((votes, tuple(places)), shape=(len(stored_rows), self.summary.n_tags))

    @cached_property
    def _footers(self) -> dict[int, tuple[Any, Array]]:
        """For each band that was opened, its file's metadata and each row group's span of tag ids."""
        return {}

    def entries(self, number: int, tag_ids: Array) -> list[Array]:
        """The tag id, the stored row and the vote of some tags' entries in one of this piece's own bands."""
        footer, spans = self._footers.get(number, (None, np.empty(0)))
        with self.parquet(_key(number), footer) as file:
            if footer is None:
                spans = spans_of(file.metadata, "word")
                self._footers[number] = file.metadata, spans
            groups = np.flatnonzero(np.diff(np.searchsorted(tag_ids, spans)))
            table = file.read_row_groups(groups.tolist(), use_threads=False)
        columns = [column.to_numpy() for column in table.columns]
        starts, stops = (
            np.searchsorted(columns[0], tag_ids.astype(np.int32), side) for side in ("left", "right")
        )
        return [
            np.concatenate([column[:0], *map(column.__getitem__, map(slice, starts, stops))])
            for column in columns
        ]


class Votes(VoteTable[AllVotesSummary]):
    """Every image's votes."""

    kind = "votes"
    version = 3
    made_from = (FittedModel,)
    remoteness = PartitionedField()  # Chunked by band, as is the next.
    originals = PartitionedField()  # The id of the training image that a row is a copy of, or −1.
    peaks = ArrayField()  # Strips × tags: the highest vote. A chunk has the equal strips of one band.

    def write_peaks(self, part: Part, blocks: Sequence[sparse.csr_array], chunking: Chunking) -> None:
        """As `write_band`."""
        n_tags, n_before = blocks[0].shape[1], 0
        n_strips = -(-chunking.block_rows // strip_rows(n_tags))
        peaks, length = np.zeros(n_strips * n_tags, np.float32), -(-chunking.block_rows // n_strips)
        for block in blocks:
            strips = (n_before + np.arange(block.shape[0])) // length
            np.maximum.at(
                peaks, np.repeat(strips * n_tags, np.diff(block.indptr)) + block.indices, block.data
            )
            n_before += block.shape[0]
        self.peaks.write_chunk(
            part, peaks.reshape(n_strips, n_tags), Chunking(len(chunking) * n_strips, n_strips)
        )

    @cached_property
    def strips(self) -> Strips:
        return Strips(self.stretches, strip_rows(self.summary.n_tags))

    @cached_property
    def ceilings(self) -> Array:
        """The version's strips × tags: what no vote exceeds."""
        ceilings = np.zeros((len(self.strips), self.summary.n_tags), np.float32)
        # From each of these rows to the next, neither the version's strip nor the stored one changes.
        firsts = [self.strips.starts, self.layout.starts[:-1]]
        firsts += [
            self.layout.rows_at(number, piece._stored_strips())
            for number, piece in enumerate(self.partitions)
        ]
        rows = np.setdiff1d(np.concatenate(firsts), [-1])
        for piece, number, positions, within in self._in_bands(rows):
            peaks = piece.peaks.chunk(number) if piece.summary.has_peaks else np.ones((1, 1), np.float32)
            strips, starts = np.unique(self.strips.of(rows[positions]), return_index=True)
            highest = np.maximum.reduceat(peaks[within // piece._stored_strip_rows], starts)
            ceilings[strips] = np.maximum(ceilings[strips], highest)
        return ceilings

    @cached_property
    def _stored_strip_rows(self) -> int:
        return -(
            -self.summary.block_rows // (self.peaks.chunking.block_rows if self.summary.has_peaks else 1)
        )

    def _stored_strips(self) -> Array:
        """The first stored row of each."""
        bands = self.own_chunking
        return np.concatenate(
            [bands.rows_of(number)[:: self._stored_strip_rows].copy() for number in range(len(bands))]
        )

    def highest(self, tag_id: int, n_rows: int) -> Array:
        """The rows with a tag's highest votes, in any order. None has the vote 0."""
        ceilings, rows, votes = self.ceilings[:, tag_id], np.empty(0, int), np.empty(0, np.float32)
        by_stretch = self.strips.by_stretch(np.arange(len(self.strips)))
        for strips in sorted(by_stretch, key=lambda strips: -ceilings[strips].max()):
            least = votes.min() if len(votes) == n_rows else 0
            more = self.strips.rows_of(strips[ceilings[strips] > least])
            [of_more] = self.at(np.array([tag_id]), more)
            rows, votes = np.append(rows, more[of_more > least]), np.append(votes, of_more[of_more > least])
            if len(rows) > n_rows:
                kept = np.argpartition(-votes, n_rows)[:n_rows]
                rows, votes = rows[kept], votes[kept]
        return rows


class Corrections(Artifact[dict[str, Any]]):
    """The summary says how the owner's checks correct the calibration."""

    kind = "corrections"
    version = 2
    made_from = (Votes, FittedCalibration)


class HeldOutVotes(VoteTable[HeldOutSummary]):
    """The votes that are measured, which owe nothing to an image's near-duplicates."""

    kind = "held-out"
    made_from = (FittedModel,)


class Hits(VoteTable[VotesSummary]):
    """Working data: of some held-out votes, those for the tags that the images have, even if they are 0."""

    kind = "hits"
    made_from = (HeldOutVotes,)
    folds = ArrayField()  # Chunked by band, with −1 for a row that does not count.


class ProposalsSummary(Record):
    keys: list[str]  # For each file, a fingerprint of all that it follows from.


class ProposalTable(Artifact[ProposalsSummary | None]):
    """The likely tags of the images that were not trained on. Those of format 1 have no summary.

    Other programs read its folder as one table, so it cannot borrow, and has every file itself.
    """

    kind = "proposals"
    version = 2
    made_from = (Corrections,)

    @property
    def folder(self) -> Location:
        return self.location / "table"

    @staticmethod
    def write_file(part: Part, table: pa.Table) -> None:
        part.write_table(_table_key(part.number), table)

    def file(self, number: int) -> pa.Table:
        return self.table(_table_key(number))

    def take_over(self, number: int, earlier: "ProposalTable", earlier_number: int) -> None:
        [(earlier_key, checksum)], part = earlier.checksums(earlier_number).items(), self.part(number)
        try:
            (self.location / _table_key(number)).share(earlier.location / earlier_key)
        except FileNotFoundError:  # Its task writes it anew.
            return
        part.checksums[_table_key(number)] = checksum
        part.finish()


def _table_key(number: int) -> str:
    return f"table/{number:06}.parquet"


def _key(number: int) -> str:
    return f"votes/{number:06}.parquet"
