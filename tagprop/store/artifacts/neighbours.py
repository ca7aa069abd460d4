"""Artifacts of the search for neighbours: the search index, the candidates, the neighbours and the folds."""

import numpy as np
from pydantic import Field

from tagprop.compiled import Array
from tagprop.model.blocks import Neighbourhoods
from tagprop.store.arrays import StoredArray
from tagprop.store.artifacts.base import ArrayField, Artifact, Record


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


class SortedRuns(Artifact[None]):
    """Working data: the first pass of putting rows in the order of their cells."""

    kind = "runs"

    def positions(self, run: int) -> StoredArray:
        """Where each of a run's rows goes in the new segment."""
        return self.array(f"{run}/places")

    def vectors(self, run: int, recipe: str, name: str) -> StoredArray:
        return self.array(f"{run}/{recipe}-{name}")


class CandidatesSummary(Record):
    serves: int  # The most neighbours that can be chosen from the lists.


class Candidates(Artifact[CandidatesSummary]):
    kind = "candidates"
    made_from = (Centroids,)
    keys = ArrayField()  # Images × lists × depth.


class NeighboursSummary(Record):
    selection: str
    n_neighbours: int = Field(alias="count")


class Neighbours(Artifact[NeighboursSummary]):
    kind = "neighbours"
    made_from = (Candidates,)
    ids = ArrayField()  # Images × K.
    distances = ArrayField()  # Images × K × descriptors.

    def of_rows(self, rows: Array, n_neighbours: int) -> Neighbourhoods:
        """The first neighbours of the given rows of the catalog."""
        ids, distances = (array.take(rows)[:, :n_neighbours] for array in (self.ids, self.distances))
        return Neighbourhoods(np.ascontiguousarray(ids), distances)


class FoldsSummary(Record):
    near_duplicates: int


class Folds(Artifact[FoldsSummary]):
    """Each row's group of near-duplicates, and its fold."""

    kind = "folds"
    made_from = (Neighbours,)
    groups = ArrayField()
    folds = ArrayField()
