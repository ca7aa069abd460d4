"""The labelled images whose facts other images are compared with, and some images' neighbours among them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array, Ids, Mask
from tagprop.features.facts.protocol import FactKind
from tagprop.model.fact_rules import Labels
from tagprop.neighbours.facts import Nearest, PointIndex, TokenIndex, are_known, index_of
from tagprop.store.arrays import shared_positions
from tagprop.store.catalog.catalog import Catalog


@dataclass(frozen=True)
class References:
    """They are in the order of their hashes, which is a random one."""

    facts: pa.Table
    groups: Array  # Near-duplicates have the same number, and do not vote for each other.
    labels: Labels
    _indexes: dict[str, tuple[PointIndex | TokenIndex, Mask]] = field(default_factory=dict)

    @property
    def ids(self) -> Ids:
        return self.facts["id"].to_numpy()

    def index(self, kind: FactKind) -> tuple[PointIndex | TokenIndex, Mask]:
        """The index of one kind, and whether each reference has the fact."""
        if kind.name not in self._indexes:
            values = kind.values(self.facts)
            self._indexes[kind.name] = index_of(values), are_known(values)
        return self._indexes[kind.name]

    def groups_of(self, ids: Ids) -> Array:
        """The group of each image that is a reference, and −1 for any other."""
        order, groups = np.argsort(self.ids), np.full(len(ids), -1)
        found, positions = shared_positions(ids, self.ids[order])
        groups[found] = self.groups[order[positions]]
        return groups


@dataclass(frozen=True)
class FactNeighbours:
    """Each kind is searched when it is first asked for."""

    references: References
    facts: pa.Table  # Of the images, with an `id` of −1 for any that is not stored.
    # Given the ids of each image's neighbours, marks further ones that must not vote.
    barred: Callable[[Ids], Mask] | None = None
    _found: dict[str, tuple[Nearest, Mask]] = field(default_factory=dict)

    def by(self, kind: FactKind) -> tuple[Nearest, Mask]:
        """The neighbours by one kind, and whether each image has the fact."""
        if kind.name not in self._found:
            values, references = kind.values(self.facts), self.references
            positions, distances = references.index(kind)[0].nearest(values)  # type: ignore[arg-type]
            own_groups = references.groups_of(self.facts["id"].to_numpy())
            distances[references.groups[positions] == own_groups[:, None]] = np.inf
            if self.barred:
                distances[self.barred(references.ids[positions])] = np.inf
            self._found[kind.name] = Nearest(positions, distances), are_known(values)
        return self._found[kind.name]

    def within(self, kind: FactKind, reach: int) -> Nearest:
        """Give distances in units of a reach. Any stand-in compares the pairs that lack the fact."""
        (positions, distances), has_fact = self.by(kind)
        if not kind.stand_in:
            return Nearest(positions, distances / kind.reaches[reach])
        others = self.within(kind.stand_in, reach)
        are_compared = has_fact[:, None] & self.references.index(kind)[1][others.positions]
        return Nearest(
            np.hstack([positions, others.positions]),
            np.hstack([distances / kind.reaches[reach], np.where(are_compared, np.inf, others.distances)]),
        )


def are_tagged(catalog: Catalog, ids: Ids) -> Mask:
    """Whether each image is complete. The ids ascend, but for the −1 of any image that is not stored."""
    is_tagged = ids >= 0
    is_tagged[ids >= 0] = catalog.at(ids[ids >= 0]).complete
    return is_tagged
