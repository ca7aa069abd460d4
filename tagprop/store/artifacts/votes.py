"""Votes in Parquet: a file for each shard, sorted by tag so that one tag can be read alone."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from tagprop.compiled import Array, Ids
from tagprop.model import dense
from tagprop.model.probability.correction import Correction
from tagprop.store.arrays import Chunking, Footer, footer_of, shared_positions
from tagprop.store.artifact import ArrayField, Artifact, Record
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.layers import Layer, LayerSummary
from tagprop.store.artifacts.model import FittedCalibration, FittedModel
from tagprop.store.cache import cached_read
from tagprop.store.files.locations import Location

MAX_BLOCKS_A_SHARD = 32
MIN_BATCH_IMAGES = 32_768  # So many images are read together for a few tags.
MIN_ZONE_IDS = 256
_MIN_SHARDS = 16
_ROW_GROUP, _ENTRIES_A_PASS = 32768, 262_144


def shard_size(blocks: Chunking) -> int:
    """A search opens many files, so in a large collection each shard holds several blocks of images."""
    return blocks.block_rows * min(max(len(blocks) // _MIN_SHARDS, 1), MAX_BLOCKS_A_SHARD)


def zone_size(n_tags: int) -> int:
    """A zone is this many consecutive ids. Zones grow with the vocabulary, which keeps the zone map small."""
    return max(MIN_ZONE_IDS, n_tags // 2)


class VotesSummary(LayerSummary):
    n_tags: int
    model_digest: str = ""  # A damaged model is fitted again under its name, with other parameters.
    has_originals: bool = True  # Whether copies were looked for. If not, a new image is no copy either.


class HeldOutSummary(VotesSummary):
    fold_sigmoids: list[list[list[float]]] | None = None  # α and β, each as folds × tags.


SomeSummary = TypeVar("SomeSummary", bound=VotesSummary)


class VoteTable(Layer[SomeSummary]):
    """A pair of an image and a tag that is not listed has the vote 0."""

    @staticmethod
    def write_shard(output: TaskOutput, ids: Ids, blocks: Sequence[sparse.csr_array]) -> None:
        """Together, the blocks are the shard's images × tags."""
        by_tag = sparse.vstack(blocks, "csr").tocsc()
        tag_ids = np.repeat(np.arange(by_tag.shape[1], dtype=np.int32), np.diff(by_tag.indptr))
        output.write_table(
            _votes_key(output.number),
            pa.table({"tag_id": tag_ids, "id": ids.astype(np.int32)[by_tag.indices], "vote": by_tag.data}),
            row_group_size=_ROW_GROUP,
            use_dictionary=["tag_id"],
            column_encoding={"id": "DELTA_BINARY_PACKED", "vote": "BYTE_STREAM_SPLIT"},
        )

    @cached_property
    def shard_starts(self) -> Ids:
        """The first ids of the oldest layer's shards, and of the later layers' shards beyond those."""
        starts = [0]
        for layer in self.layers:
            starts += [first for first in layer.summary.first_ids if first > starts[-1]]
        return np.array(starts, np.int32)

    @cached_property
    def batch_starts(self) -> Ids:
        """Where to cut ids into batches that are quick to read for a few tags."""
        return self.shard_starts[np.unique(self.shard_starts // MIN_BATCH_IMAGES, return_index=True)[1]]

    def batches(self, ids: Ids) -> list[Ids]:
        """Ids that ascend, cut at `batch_starts`. No batch is empty."""
        return [batch for batch in np.split(ids, np.searchsorted(ids, self.batch_starts)) if len(batch)]

    def in_dense_batches(self, ids: Ids, n_tags: int) -> Iterator[tuple[Ids, sparse.csr_array]]:
        """Some images, whose ids ascend, with their votes, in batches whose dense scores fit in memory."""
        for in_shard in filter(len, np.split(ids, np.searchsorted(ids, self.shard_starts))):
            votes = self.of_images(in_shard)
            for batch in dense.batches(np.arange(len(in_shard)), n_tags):
                yield in_shard[batch], votes[batch]

    def of_images(self, ids: Ids) -> sparse.csr_array:
        """Some images, whose ids ascend, × all tags. One image of a shard takes as long to read as all."""
        entries = [(np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32))]
        for layer, shard, positions, _ in self.locate(ids):
            wanted = ids[positions]
            with layer.parquet(_votes_key(shard)) as file:
                for batch in file.iter_batches(_ENTRIES_A_PASS, use_threads=False):
                    tag_ids, stored_ids, votes = (column.to_numpy() for column in batch.columns)
                    kept, images = shared_positions(stored_ids, wanted)
                    entries.append((votes[kept], positions[images].astype(np.int32), tag_ids[kept]))
        votes, images, tag_ids = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csr_array((votes, (images, tag_ids)), shape=(len(ids), self.summary.n_tags))

    def of_tags(self, tag_ids: Ids, ids: Ids) -> Array:
        """Some tags × some images, whose ids both ascend. Only those tags' row groups are read."""
        votes = np.zeros((len(tag_ids), len(ids)), np.float32)
        for layer, shard, positions, _ in self.locate(ids):
            footer, wanted = layer._footer(shard), ids[positions]
            groups = np.flatnonzero(np.diff(np.searchsorted(tag_ids, footer.spans))).tolist()
            with layer.parquet(_votes_key(shard), footer.metadata) as file:
                table = file.read_row_groups(groups, use_threads=False)
            stored_tags, stored_ids, values = (column.to_numpy() for column in table.columns)
            spans = np.searchsorted(stored_tags, np.stack([tag_ids, tag_ids + 1], axis=1).astype(np.int32))
            for of_tag, (first, stop) in zip(votes, spans, strict=True):
                kept, images = shared_positions(stored_ids[first:stop], wanted)
                of_tag[positions[images]] = values[first:stop][kept]
        return votes

    def of_pairs(self, ids: Ids, tag_ids: Ids) -> Array:
        """The vote of each pair of an image and a tag, in any order. It is 0 for a tag newer than the run."""
        votes, is_stored = np.zeros(len(ids)), tag_ids < self.summary.n_tags
        for batch in self.batches(np.unique(ids[is_stored])):
            in_batch = is_stored & np.isin(ids, batch)
            for wanted in dense.batches(np.unique(tag_ids[in_batch]), len(batch)):
                pairs = in_batch & np.isin(tag_ids, wanted)
                positions = np.searchsorted(wanted, tag_ids[pairs]), np.searchsorted(batch, ids[pairs])
                votes[pairs] = self.of_tags(wanted, batch)[positions]
        return votes

    @cached_read
    def _footer(self, shard: int) -> Footer:
        with self.parquet(_votes_key(shard)) as file:
            return footer_of(file.metadata, "tag_id")


class Votes(VoteTable[VotesSummary]):
    """Every image's votes, with a zone map: each tag's highest vote in each zone of ids.

    The index gives like images neighbouring ids, so most zones have no high vote for a tag.
    """

    kind = "votes"
    version = 3
    made_from = (FittedModel,)
    neighbour_distance = ArrayField()
    originals = ArrayField()  # The id of the training image that an image is a copy of, or −1.

    @staticmethod
    def write_zone_map(output: TaskOutput, ids: Ids, blocks: Sequence[sparse.csr_array]) -> None:
        """The arguments are those of `write_shard`."""
        n_tags, n_before = blocks[0].shape[1], 0
        zones, zone_of_image = np.unique(ids // zone_size(n_tags), return_inverse=True)
        max_votes = np.zeros(len(zones) * n_tags, np.float32)
        for block in blocks:
            starts = n_tags * zone_of_image[n_before : n_before + block.shape[0]]
            np.maximum.at(max_votes, np.repeat(starts, np.diff(block.indptr)) + block.indices, block.data)
            n_before += block.shape[0]
        table = pa.table({"zone": zones, "max_votes": pa.FixedSizeListArray.from_arrays(max_votes, n_tags)})
        output.write_table(_zones_key(output.number), table)

    @cached_read
    def _chunk(self, name: str, shard: int) -> Array:
        """These arrays have one number an image, and every probability needs them."""
        return super()._chunk(name, shard)

    @property
    def zone_size(self) -> int:
        return zone_size(self.summary.n_tags)

    @cached_property
    def n_zones(self) -> int:
        layers = (layer for layer in self.layers if layer.summary.n_images)
        last_shards = (layer.shard_ids(len(layer.summary.first_ids) - 1) for layer in layers)
        return max(int(ids[-1]) for ids in last_shards) // self.zone_size + 1

    @cached_read
    def max_votes(self, tag_id: int) -> Array:
        """For each zone, an upper bound on one tag's votes. It is 0 where a zone has no image."""
        bounds = np.zeros(self.n_zones, np.float32)
        for layer in self.layers:
            for shard in range(len(layer.summary.first_ids)):
                zones, max_votes = layer._zone_map(shard)
                bounds[zones] = np.maximum(bounds[zones], max_votes[:, tag_id])
        return bounds

    @cached_read
    def _zone_map(self, shard: int) -> tuple[Array, Array]:
        """One shard's zones, and their highest votes as zones × tags."""
        table = self.table(_zones_key(shard))
        max_votes = table["max_votes"].combine_chunks().flatten().to_numpy()
        return table["zone"].to_numpy(), max_votes.reshape(len(table), -1)

    @cached_property
    def copy_ids(self) -> Ids:
        """The images that some layer has as copies, ascending. Some may be so no longer, or be deleted."""
        found = [np.empty(0, np.int32)]
        for layer in self.layers:
            for shard in range(len(layer.summary.first_ids)):
                found.append(layer.shard_ids(shard)[layer.originals.chunk(shard) >= 0])
        return np.unique(np.concatenate(found))


class Corrections(Artifact[Correction]):
    """The summary says how the owner's checks correct the calibration."""

    kind = "corrections"
    version = 2
    made_from = (Votes, FittedCalibration)


class HeldOutVotes(VoteTable[HeldOutSummary]):
    """The votes that are measured, which owe nothing to an image's near-duplicates.

    In a run it is a layer on top of `Votes`, with only the images that have near-duplicates.
    """

    kind = "held-out"
    made_from = (FittedModel,)


class ProposalsSummary(Record):
    keys: list[str]  # For each file, a fingerprint of all that it follows from.


class ProposalTable(Artifact[ProposalsSummary]):
    """The likely tags of the images that were not trained on, in a file for each partition of the catalog.

    Other programs read its folder as one table, so it cannot have layers, and holds every file itself.
    """

    kind = "proposals"
    version = 2
    made_from = (Corrections,)

    @property
    def folder(self) -> Location:
        return self.location / "table"

    @staticmethod
    def write_file(output: TaskOutput, table: pa.Table) -> None:
        output.write_table(_table_key(output.number), table)

    def file(self, number: int) -> pa.Table:
        return self.table(_table_key(number))

    def take_over(self, number: int, earlier: "ProposalTable", earlier_number: int) -> None:
        """Make one file a hard link to an earlier version's, or a copy of it."""
        [(earlier_key, checksum)], output = earlier.checksums(earlier_number).items(), self.output(number)
        try:
            (self.location / _table_key(number)).share(earlier.location / earlier_key)
        except FileNotFoundError:  # Its task writes it anew.
            return
        output.checksums[_table_key(number)] = checksum
        output.finish()


def _table_key(number: int) -> str:
    return f"table/{number:06}.parquet"


def _votes_key(shard: int) -> str:
    return f"votes/{shard:06}.parquet"


def _zones_key(shard: int) -> str:
    return f"zones/{shard:06}.parquet"
