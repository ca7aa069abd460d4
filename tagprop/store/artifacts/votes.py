"""Votes in Parquet: a file for each band of rows, sorted by tag so that one tag can be read alone."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import Field
from scipy import sparse

from tagprop.compiled import Array
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.base import ArrayField, Artifact, Record
from tagprop.store.artifacts.model import FittedCalibration, FittedModel
from tagprop.store.artifacts.partitioned import Partitioned, PartitionedField, PartitionedSummary
from tagprop.store.locations import Location
from tagprop.store.lookup import spans_of
from tagprop.store.pieces import Part

MOST_BLOCKS_A_BAND = 32
LEAST_STRETCH = 32_768
_LEAST_BANDS = 16
_ROW_GROUP = 32768


def bands(blocks: Chunking) -> Chunking:
    """A search opens every file, so in a large collection each holds several blocks of rows."""
    return Chunking(
        blocks.rows, blocks.block_rows * min(max(len(blocks) // _LEAST_BANDS, 1), MOST_BLOCKS_A_BAND)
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

    def columns(self, tag_ids: Sequence[int] | Array) -> sparse.csc_array:
        """All rows × the given tags, whose ids ascend."""
        wanted, parts = np.asarray(tag_ids), []
        for partition, piece in enumerate(self.partitions):
            in_bands = (piece._entries(number, wanted) for number in range(len(piece.own_chunking)))
            found, rows, votes = map(np.concatenate, zip(*in_bands, strict=True))
            if self.borrowed():
                rows = self.layout.rows_at(partition, rows)
                found, rows, votes = (column[rows >= 0] for column in (found, rows, votes))
            parts.append((found, rows, votes))
        found, rows, votes = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csc_array(
            (votes, (rows, np.searchsorted(wanted, found))), shape=(self.bands.rows, len(wanted))
        )

    def at(self, tag_ids: Array, rows: Array) -> Array:
        """The given tags × the given rows, which both ascend. Only the bands of those rows are read."""
        votes = np.zeros((len(tag_ids), len(rows)), np.float32)
        for piece, number, positions, within in self._in_bands(rows):
            found, stored_rows, values = piece._entries(number, tag_ids)
            band = np.zeros((len(tag_ids), piece.summary.block_rows), np.float32)
            band[np.searchsorted(tag_ids, found), stored_rows - number * piece.summary.block_rows] = values
            votes[:, positions] = band[:, within]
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
        row_range = self.own_chunking.row_range(number)
        tag_ids, rows, votes = (column.to_numpy() for column in self.table(_key(number)).columns)
        shape = (row_range.stop - row_range.start, self.summary.n_tags)
        band = sparse.csr_array((votes, (rows - row_range.start, tag_ids)), shape=shape)
        return band if len(stored_rows) == shape[0] else band[stored_rows - row_range.start]

    @cached_property
    def _footers(self) -> dict[int, tuple[Any, Array]]:
        """For each band that was opened, its file's metadata and each row group's span of tag ids."""
        return {}

    def _entries(self, number: int, tag_ids: Array) -> list[Array]:
        footer, spans = self._footers.get(number, (None, np.empty(0)))
        with self.parquet(_key(number), footer) as file:
            if footer is None:
                spans = spans_of(file.metadata, "word")
                self._footers[number] = file.metadata, spans
            groups = np.flatnonzero(np.diff(np.searchsorted(tag_ids, spans)))
            table = file.read_row_groups(groups.tolist(), use_threads=False)
        columns = [column.to_numpy() for column in table.columns]
        chosen = np.isin(columns[0], tag_ids)
        return [column[chosen] for column in columns]


class Votes(VoteTable[AllVotesSummary]):
    """Every image's votes."""

    kind = "votes"
    version = 2
    made_from = (FittedModel,)
    remoteness = PartitionedField()  # Chunked by band, as is the next.
    originals = PartitionedField()  # The id of the training image that a row is a copy of, or −1.
    peaks = ArrayField()  # Bands × tags: the highest vote. By it a search passes over most bands.

    def write_peaks(self, part: Part, blocks: Sequence[sparse.csr_array], chunking: Chunking) -> None:
        """As `write_band`."""
        peaks = np.zeros((1, blocks[0].shape[1]), np.float32)
        for block in blocks:
            np.maximum.at(peaks[0], block.indices, block.data)
        self.peaks.write_chunk(part, peaks, Chunking(len(chunking), 1))

    @cached_property
    def stretches(self) -> Chunking:
        """The version's rows, as many at a time as a search looks at."""
        band_rows = self.bands.block_rows
        return Chunking(self.bands.rows, -(-LEAST_STRETCH // band_rows) * band_rows)

    @cached_property
    def ceilings(self) -> Array:
        """Stretches × tags: what no vote exceeds."""
        ceilings = np.zeros((len(self.stretches), self.summary.n_tags), np.float32)
        for stretch, ceiling in enumerate(ceilings):
            for piece, number, _, _ in self._in_bands(self.stretches.rows_of(stretch)):
                peaks = piece.peaks.chunk(number)[0] if piece.summary.has_peaks else 1
                np.maximum(ceiling, peaks, out=ceiling)
        return ceilings


class Corrections(Artifact[dict[str, Any]]):
    """The summary says how the owner's checks correct the calibration."""

    kind = "corrections"
    made_from = (Votes, FittedCalibration)


class HeldOutVotes(VoteTable[HeldOutSummary]):
    """The votes that are measured, which owe nothing to an image's near-duplicates."""

    kind = "held-out"
    made_from = (FittedModel,)


class ProposalsSummary(Record):
    keys: list[str]  # For each file, a fingerprint of all that it follows from.


class ProposalTable(Artifact[ProposalsSummary | None]):
    """The best tags of the images that were not trained on. Those of format 1 have no summary.

    Other programs read its folder as one table, so it cannot borrow, and has every file itself.
    """

    kind = "proposals"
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
