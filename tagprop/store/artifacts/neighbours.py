"""Artifacts of the search for neighbours: the search index, the candidates, the neighbours and the folds."""

import numpy as np
from pydantic import Field

from tagprop.compiled import Array
from tagprop.model.blocks import Neighbourhoods
from tagprop.store.arrays import Chunking, StoredArray
from tagprop.store.artifacts.base import ArrayField, Artifact, Record
from tagprop.store.artifacts.partitioned import Partitioned, PartitionedField, PartitionedSummary

_ROWS_A_CHUNK = 262_144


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


class Cells(Artifact[None]):
    """For one segment, the cell of each row."""

    kind = "cells"
    cells = ArrayField()

    def write(self, cells: Array) -> None:
        part = self.part(0)
        self.cells.write_whole(part, cells, min(len(cells), _ROWS_A_CHUNK))
        part.finish()
        self.seal(1, None)


class SortedRuns(Artifact[None]):
    """Working data: the first pass of putting descriptors, or a catalog, in the order of the cells."""

    kind = "runs"
    moves = ArrayField()  # A chunk for each run: its rows' ids, and where each goes in the new segment.

    def positions(self, run: int) -> StoredArray:
        """Where each of a run's rows goes in the new segment."""
        return self.array(f"{run}/places")

    def vectors(self, run: int, recipe: str, name: str) -> StoredArray:
        return self.array(f"{run}/{recipe}-{name}")


class CandidatesSummary(PartitionedSummary):
    serves: int  # The most neighbours that can be chosen from the lists.


class Candidates(Partitioned[CandidatesSummary]):
    kind = "candidates"
    made_from = (Centroids,)
    keys = PartitionedField()  # Images × lists × depth.

    @property
    def own_chunking(self) -> Chunking:
        return self.keys.own.chunking


class NeighboursSummary(PartitionedSummary):
    selection: str
    n_neighbours: int = Field(alias="count")


class Neighbours(Partitioned[NeighboursSummary]):
    kind = "neighbours"
    made_from = (Candidates,)
    ids = PartitionedField()  # Images × K.
    distances = PartitionedField()  # Images × K × descriptors.

    @property
    def own_chunking(self) -> Chunking:
        return self.ids.own.chunking

    def of_rows(self, rows: Array, n_neighbours: int) -> Neighbourhoods:
        """The first neighbours of the given rows of the catalog."""
        ids, distances = (array.take(rows)[:, :n_neighbours] for array in (self.ids, self.distances))
        return Neighbourhoods(np.ascontiguousarray(ids), distances)


class FoldsSummary(Record):
    near_duplicates: int
    lists_every_row: bool = True  # As those of format 1 do, in the catalog's order and without `ids`.


class Folds(Artifact[FoldsSummary]):
    """The training images that have near-duplicates, each with its group and its fold."""

    kind = "folds"
    made_from = (Neighbours,)
    ids = ArrayField()
    groups = ArrayField()
    folds = ArrayField()
