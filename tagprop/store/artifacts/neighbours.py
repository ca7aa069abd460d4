"""Artifacts of the search for neighbours: the search index, the candidates, the neighbours and the folds."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array, Ids
from tagprop.store.arrays import StoredArray, ranges
from tagprop.store.artifact import ArrayField, Artifact, Record
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.layers import Layer, LayerSummary
from tagprop.store.cache import cached_read
from tagprop.store.catalog.schema import Flag


class Sketcher(Artifact[None]):
    """The projections that make a sketch: one for each descriptor, and one for them all joined."""

    kind = "sketcher"
    joint = ArrayField()
    fitted_on = ArrayField()  # Hash prefixes.

    def projection(self, position: int) -> StoredArray:
        return self.array(f"part-{position}")

    def projected_sample(self, position: int) -> StoredArray:
        return self.array(f"sample-{position}")


class Centroids(Artifact[None]):
    kind = "centroids"
    made_from = (Sketcher,)
    centroids = ArrayField()
    fitted_on = ArrayField()  # Hash prefixes.


class InvertedLists(Artifact[list[tuple[int, int]]]):
    """For one segment, the ids in each cell. The summary has each shard's first and last cell."""

    kind = "inverted-lists"

    @staticmethod
    def write_shard(output: TaskOutput, ids: Ids, cells: Array) -> tuple[int, int]:
        order = np.argsort(cells, kind="stable")
        table = pa.table({"cell": cells[order].astype(np.int32), "id": ids[order].astype(np.int32)})
        output.write_table(f"{output.number:06}.parquet", table)
        return int(cells.min()), int(cells.max())

    @cached_read
    def shard(self, number: int) -> pa.Table:
        """The columns `cell` and `id`, sorted by cell."""
        return self.table(f"{number:06}.parquet").combine_chunks()

    def in_cells(self, cells: Array) -> tuple[Ids, Array]:
        """The ids in some cells, which ascend, and the cell of each."""
        found = [np.empty((2, 0), np.int32)]
        for number, (first, last) in enumerate(self.summary):
            if len(wanted := cells[(cells >= first) & (cells <= last)].astype(np.int32)):
                stored_cells, ids = (column.to_numpy() for column in self.shard(number).columns)
                starts = np.searchsorted(stored_cells, wanted, "left")
                rows = ranges(starts, np.searchsorted(stored_cells, wanted, "right") - starts)
                found.append(np.stack([ids[rows], stored_cells[rows]]))
        ids, of_ids = np.concatenate(found, axis=1)
        return ids, of_ids


class SortedRuns(Artifact[None]):
    """Working data: the first pass of putting new images' descriptors in the order of their cells."""

    kind = "runs"
    moves = ArrayField()  # A chunk for each run: its rows' ids, and where each goes in the new segment.

    def positions(self, run: int) -> StoredArray:
        """Where each of a run's rows goes in the new segment."""
        return self.array(f"{run}/positions")

    def vectors(self, run: int, config_hash: str, name: str) -> StoredArray:
        return self.array(f"{run}/{config_hash}-{name}")


class CandidatesSummary(LayerSummary):
    flag: Flag  # The images that have lists.
    n_needed: int  # The most neighbours that can be chosen from a list.
    depth: int


class Candidates(Layer[CandidatesSummary]):
    kind = "candidates"
    made_from = (Centroids,)
    keys = ArrayField()  # Images × lists × depth.


class NeighboursSummary(LayerSummary):
    flag: Flag  # The images whose neighbours are stored.


class Neighbours(Layer[NeighboursSummary]):
    kind = "neighbours"
    made_from = (Candidates,)
    neighbour_ids = ArrayField()  # Images × K, with −1 in empty places.
    distances = ArrayField()  # Images × K × descriptors.


class FoldsSummary(Record):
    near_duplicates: int


class Folds(Artifact[FoldsSummary]):
    """The training images that have near-duplicates, each with its group and its fold."""

    kind = "folds"
    made_from = (Neighbours,)
    ids = ArrayField()
    groups = ArrayField()
    folds = ArrayField()


class ImagePairs(NamedTuple):
    """Each field has ids as pairs × 2."""

    copies: Ids  # Near-duplicates that their pixels confirm.
    frames: Ids  # Consecutive frames of a burst.
    near: Ids  # Near-duplicates by their descriptors alone.


class DuplicatePairs(Artifact[None]):
    """A table for each field of `ImagePairs`, among all images. Some pairs may be of deleted images."""

    kind = "duplicate-pairs"

    def write(self, pairs: ImagePairs) -> None:
        output = self.output(0)
        for name, ids in pairs._asdict().items():
            output.write_table(f"{name}.parquet", pa.table({"id": ids[:, 0], "other_id": ids[:, 1]}))
        output.finish()
        self.seal(1, None)

    def pairs(self) -> ImagePairs:
        tables = (self.table(f"{name}.parquet") for name in ImagePairs._fields)
        return ImagePairs(*(np.column_stack([table["id"], table["other_id"]]) for table in tables))
