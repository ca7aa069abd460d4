"""The owner's decisions at one moment, on the rows and tags of one version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from tagprop.catalog.decisions.decided_labels import DecidedLabels
from tagprop.catalog.decisions.entries import OwnersAction
from tagprop.catalog.rows import checks_of
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.compiled import Array
from tagprop.errors import InputError, unknown
from tagprop.store.artifacts.rows import Check, Reviewed
from tagprop.store.catalog.catalog import Catalog

_ENTRY = np.dtype(
    [("row", np.int32), ("tag_id", np.int32), ("holds", bool), ("seen", bool), ("teaches", bool)], align=True
)


@dataclass(frozen=True)
class LabelTable:
    """Tags that are new since the run have the ids after the catalog's."""

    vocabulary: Vocabulary
    n_modelled: int
    merged: Mapping[int, int]
    descriptions: Mapping[str, str]  # Of the tags that the owner has defined.
    done: Array
    tags: Sequence[str] = ()
    # In the order of their rows. A check, an acceptance in bulk and a test image teach no lesson.
    columns: Mapping[str, Array] = field(default_factory=lambda: _columns([]))
    drawn: Mapping[int, list[Check]] = field(default_factory=dict)

    def updated(self, catalog: Catalog, by_row: Mapping[int, DecidedLabels]) -> "LabelTable":
        """With other verdicts for some rows. Nothing here goes through the other decisions one by one."""
        entries, done, drawn = [], self.done.copy(), dict(self.drawn)
        for row, decided_labels in sorted(by_row.items()):
            done[row], is_test = decided_labels.done, catalog.test[row]
            checks = [Check(row, *rest) for rest in checks_of(decided_labels, self.vocabulary) if not is_test]
            if checks or row in drawn:
                drawn[row] = checks
            asked, seen = (
                {check.tag_id for check in checks},
                self.vocabulary.decided(decided_labels.tags.values()),
            )
            decided = dict.fromkeys(self.vocabulary.ids_of(decided_labels.unseen.values()), True) | seen
            entries += [
                (row, tag_id, holds, tag_id in seen, tag_id in seen and tag_id not in asked and not is_test)
                for tag_id, holds in sorted(decided.items())
            ]
        changed, new = np.array(sorted(by_row), np.int32), _columns(entries)
        starts, stops = (np.searchsorted(self.columns["row"], changed, side) for side in ("left", "right"))
        pieces = np.searchsorted(new["row"], changed[1:])
        columns = {
            name: _spliced(old, starts, stops, np.split(new[name], pieces))
            for name, old in self.columns.items()
        }
        return replace(self, done=done, tags=tuple(self.vocabulary.tags), columns=columns, drawn=drawn)

    def answers(self, tag_id: int) -> tuple[Array, Array]:
        """The rows whose decisions on a tag teach, and whether it holds on each."""
        entries = np.flatnonzero(self.columns["tag_id"] == tag_id)
        entries = entries[self.columns["teaches"][entries]]
        return self.columns["row"][entries], self.columns["holds"][entries]

    def seen_answers(self) -> tuple[Array, Array, Array]:
        """The row and the tag id of every decision but those in bulk, and whether the tag holds."""
        columns, is_seen = self.columns, self.columns["seen"]
        return columns["row"][is_seen], columns["tag_id"][is_seen], columns["holds"][is_seen]

    def state(self, row: int, tag: str | None) -> OwnersAction:
        """The action that stands on an image and a tag, or on the image as a whole."""
        if not tag:
            return "done" if self.done[row] else "reopen"
        entries = slice(*np.searchsorted(self.columns["row"], np.array([row, row + 1], np.int32)))
        holds = self.columns["holds"][entries][self.columns["tag_id"][entries] == self.find(tag)]
        return "clear" if not len(holds) else "accept" if holds[0] else "reject"

    def is_in_use(self, tag_id: int) -> bool:
        """A new tag goes with its last decision, unless it was defined."""
        if tag_id < self.n_modelled or tag_id >= len(self.tags):
            return tag_id < self.n_modelled and tag_id not in self.merged
        return self.tags[tag_id] in self.descriptions or bool((self.columns["tag_id"] == tag_id).any())

    def tag_ids(self) -> list[int]:
        return list(filter(self.is_in_use, range(len(self.tags))))

    def find(self, tag: str) -> int | None:
        """The id of a tag, in any of its spellings and earlier names."""
        return next(filter(self.is_in_use, self.vocabulary.ids_of([tag])), None)

    def tag_id(self, tag: str) -> int:
        if (tag_id := self.find(tag)) is None:
            raise self.unknown(tag)
        return tag_id

    def unknown(self, name: str) -> InputError:
        return unknown("tag", name, [self.tags[tag_id] for tag_id in self.tag_ids()])

    @cached_property
    def reviewed(self) -> Reviewed:
        drawn = [check for checks in self.drawn.values() for check in checks]
        answered = sorted(check for check in drawn if check.right is not None)
        in_use = set(filter(self.is_in_use, {check.tag_id for check in drawn}))
        unanswered = (check for check in drawn if check.right is None)
        waiting = [check for check in unanswered if check.tag_id in in_use and not self.done[check.row]]
        holds = self.columns["holds"]
        return Reviewed(self._matrix(holds), self._matrix(~holds), self.done, answered, waiting)

    def _matrix(self, among: Array) -> sparse.csr_array:
        entries, offsets = np.flatnonzero(among), np.zeros(len(self.done) + 1, np.int32)
        np.cumsum(np.bincount(self.columns["row"][entries], minlength=len(self.done)), out=offsets[1:])
        parts = np.ones(len(entries), bool), self.columns["tag_id"][entries], offsets
        return sparse.csr_array(parts, (len(self.done), len(self.tags)))


def _columns(entries: list[tuple[int, int, bool, bool, bool]]) -> dict[str, Array]:
    table = np.array(entries, _ENTRY)
    return {name: np.ascontiguousarray(table[name]) for name in _ENTRY.names or ()}


def _spliced(old: Array, starts: Array, stops: Array, pieces: list[Array]) -> Array:
    """`old`, with a piece in the place of each range."""
    kept = [old[start:stop] for start, stop in zip([0, *stops], [*starts, len(old)], strict=True)]
    return np.concatenate([kept[0], *(part for pair in zip(pieces, kept[1:], strict=False) for part in pair)])
