"""The probabilities that people see: a head's, corrected by the owner's checks, and raised for copies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import expit, logit

from tagprop.compiled import Array
from tagprop.heads.completeness import declared, is_partial
from tagprop.heads.head import Head, Images
from tagprop.model import dense
from tagprop.model.odds import Correction
from tagprop.store.artifacts.model import FittedCalibration
from tagprop.store.artifacts.rows import Check
from tagprop.store.artifacts.votes import Corrections, Votes

LIKELY = 0.5  # From this probability on, a tag is probably right.
OF_A_COPY = 0.97
MOST_OF_A_GUESS = 0.49  # So that no guess passes for a likely tag.
_EPSILON, _ABOVE_ALL = 1e-9, 1e6
_VOTE_GRID, _REMOTENESS_GRID = np.linspace(0, 1, 1025), np.linspace(0, 2, 17)
_GRID_MARGIN = 0.5  # In log-odds.

Basis = Literal["checks", "answers", "tags", "done", "incomplete tags", "guess"]


@dataclass(frozen=True)
class Probabilities:
    head: Head
    checks: Sequence[Check]  # Those that are answered.

    @classmethod
    def of_run(cls, head: Head) -> "Probabilities":
        """With the checks that the run found."""
        return cls(head, head.snapshot.catalog.checks)

    @cached_property
    def correction(self) -> Correction:
        """The run's, unless checks have been answered or taken back since."""
        snapshot = self.head.snapshot
        if not self.checks:
            return Correction()
        if Corrections in snapshot and self.checks == snapshot.catalog.checks:
            return Correction(**snapshot[Corrections].summary)
        rows, _, _, _, right = map(np.array, zip(*self.checks, strict=True))
        odds = odds_of(self.head.probability(self._remoteness)(*self.votes_of(self.checks)))
        return Correction.fit(odds, snapshot.catalog.training[rows], right, self._calibrated_on != "done")

    @property
    def basis(self) -> Basis:
        if self.correction:
            return "checks"
        return (
            "incomplete tags"
            if self._calibrated_on == "tags" and is_partial(self.head.snapshot)
            else self._calibrated_on
        )

    @property
    def statement(self) -> str:
        """What the probabilities rest on, for wherever one is shown."""
        catalog = self.head.snapshot.catalog
        tagged, cure = (
            f"{catalog.n_references:,} tagged images",
            "Answer `tagprop checks` to measure them.",
        )
        if self.basis == "checks":
            return f"Probabilities rest on your answers to {len(self.checks):,} checks."
        if self.basis == "guess":
            return f"Probabilities are guesses, kept under 50 %: too few images are tagged. {cure}"
        if self.basis == "done":
            n_done = np.count_nonzero(catalog.training & catalog.reviewed.done)
            return f"Probabilities rest on the {n_done:,} images that you marked as done."
        if self.basis == "incomplete tags":
            reason = "are incomplete" if declared(self.head.snapshot) == "partial" else "seem incomplete"
            return f"Probabilities are lower bounds: they rest on {tagged}, whose tags {reason}. {cure}"
        caveat = (
            ""
            if declared(self.head.snapshot) == "complete"
            else " If tags are missing there, they are too low."
        )
        return f"Probabilities rest on {tagged}.{caveat}"

    def of(self, remote: Array, is_tagged: Array, originals: Array | None = None) -> dense.Score:
        """A function from votes to probabilities. The arrays have an entry for each image in question.

        `is_tagged` says that the image has tags, and the ones asked about are not among them.
        """
        of_head = self.head.probability(remote)

        def probabilities(votes: Array, images: Any, tag_ids: Any) -> Array:
            chances = of_head(votes, images, tag_ids)
            if self.correction:
                chances = expit(self.correction.apply(odds_of(chances), is_tagged[images]))
            if self._calibrated_on == "guess":
                is_checked = np.where(
                    is_tagged[images], bool(self.correction.of_tagged), bool(self.correction.of_untagged)
                )
                chances = np.where(is_checked, chances, MOST_OF_A_GUESS * chances)
            return (
                chances if originals is None else self.raised_for_copies(chances, originals[images], tag_ids)
            )

        return probabilities

    def of_rows(self, rows: Array, is_given: bool = False, with_copies: bool = True) -> dense.Score:
        """As `of`, for some rows of the catalog. With `is_given`, for tags that the rows have."""
        is_tagged = self.head.snapshot.catalog.training[rows] & (not is_given)
        return self.of(self._remoteness[rows], is_tagged, self.originals[rows] if with_copies else None)

    def of_pairs(self, votes: Array, rows: Array, tag_ids: Array | int, is_given: bool = False) -> Array:
        return self.of_rows(rows, is_given)(votes, slice(None), tag_ids)

    def most_with(self, votes: Array, tag_id: int) -> Array:
        """What an image that is no copy does not exceed with each vote, or with any lower one.

        A head's function may have any smooth shape, so it is tried on a grid, with a margin for the gaps.
        """
        fitted = self.head.snapshot[FittedCalibration].summary
        corners = [fitted[end] for end in ("nearest", "farthest") if end in fitted]
        remote, is_tagged = (
            axis.ravel() for axis in np.meshgrid([*_REMOTENESS_GRID, *corners], [False, True])
        )
        chances = self.of(remote, is_tagged)(_VOTE_GRID[:, None], slice(None), tag_id).max(axis=1)
        bounds = expit(odds_of(np.maximum.accumulate(chances)) + _GRID_MARGIN)
        return np.append(bounds, 1)[np.searchsorted(_VOTE_GRID, votes)]

    def raised_for_copies(self, chances: Array, originals: Array, tag_ids: Any) -> Array:
        return np.where(self.are_copied(originals, tag_ids), np.maximum(chances, OF_A_COPY), chances)

    def are_copied(self, originals: Array, tag_ids: Any) -> Array:
        """Whether an image's original has a tag. The two arguments broadcast together."""
        if not (originals >= 0).any():
            return np.zeros((), bool)
        positions, labels = self.head.snapshot.catalog.labels_of(originals)
        ids, tag_ids = np.broadcast_arrays(positions, np.arange(labels.shape[1])[tag_ids])
        are_copied = ids >= 0
        are_copied[ids >= 0] = labels[ids[ids >= 0], tag_ids[ids >= 0]]
        return are_copied

    def copies_first(self, logits: Array, originals: Array) -> Array:
        """What proposals rank by: the logits, with the tags of an image's original above the rest."""
        ranking = logits.copy()
        n_modelled = len(self.head.snapshot.catalog.vocabulary)
        ranking[:, :n_modelled] += _ABOVE_ALL * self.are_copied(originals[:, None], slice(None))
        return ranking

    def originals_of(self, images: Images) -> Array:
        """A version that was not looked through for copies finds none among new images either."""
        if (images.ids >= 0).all():
            return self.originals_at(self.head.snapshot.catalog.find(images.ids)[1])
        if self.head.snapshot[Votes].summary.has_originals:
            return self.head.originals(images)
        return np.full(len(images.ids), -1)

    def originals_at(self, rows: Array) -> Array:
        """As `originals`, for some rows, which ascend."""
        votes = self.head.snapshot[Votes]
        return votes.originals.take(rows) if votes.summary.has_originals else np.full(len(rows), -1)

    @cached_property
    def originals(self) -> Array:
        """For each row, the id of the tagged image that it is a copy of, or −1."""
        votes = self.head.snapshot[Votes]
        return votes.originals.whole() if votes.summary.has_originals else np.full(votes.bands.rows, -1)

    @cached_property
    def copies_with(self) -> Callable[[int], Array]:
        """From a tag to the rows that are copies of images with it, ascending."""
        rows = np.flatnonzero(self.originals >= 0)
        positions, labels = self.head.snapshot.catalog.labels_of(self.originals[rows])
        by_tag = labels[positions].tocsc()
        return lambda tag_id: rows[by_tag.indices[slice(*by_tag.indptr[tag_id : tag_id + 2])]]

    @property
    def _calibrated_on(self) -> Basis:
        return self.head.snapshot[FittedCalibration].summary.get("on", "tags")

    @cached_property
    def _remoteness(self) -> Array:
        return self.head.snapshot[Votes].remoteness.whole()

    def votes_of(self, checks: Sequence[Check]) -> tuple[Array, Array, Array]:
        """The vote, the row and the tag id of each check. No stored vote owes anything to its own answer."""
        rows, tag_ids = (np.array(column) for column in list(zip(*checks, strict=True))[:2])
        votes, stored = np.zeros(len(rows)), self.head.snapshot[Votes]
        for in_stretch in stored.stretches.group(np.unique(rows)):
            here = np.isin(rows, in_stretch)
            for wanted in dense.slabs(np.unique(tag_ids[here]), stored.bands.block_rows):
                among = here & np.isin(tag_ids, wanted)
                positions = np.searchsorted(wanted, tag_ids[among]), np.searchsorted(in_stretch, rows[among])
                votes[among] = stored.at(wanted, in_stretch)[positions]
        return votes, rows, tag_ids


def odds_of(chances: Array) -> Array:
    return logit(np.clip(chances, _EPSILON, 1 - _EPSILON))
