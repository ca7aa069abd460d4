"""The probabilities that people see: a head's, corrected by the owner's checks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import expit, logit

from tagprop.compiled import Array
from tagprop.heads.completeness import declared, is_partial
from tagprop.heads.head import Head
from tagprop.model import dense
from tagprop.model.odds import Correction
from tagprop.store.artifacts.model import FittedCalibration
from tagprop.store.artifacts.rows import Check
from tagprop.store.artifacts.votes import Corrections, Votes

LIKELY = 0.5  # From this probability on, a tag is probably right.
MOST_OF_A_GUESS = 0.49  # So that no guess passes for a likely tag.
_EPSILON = 1e-9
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

    def of(self, remote: Array, is_lacking: Callable[[Any, Any], Array]) -> dense.Score:
        """A function from votes to probabilities. `remote` has an entry for each image in question.

        `is_lacking` says of images and tags that the image has tags, and that this one is not among them.
        """
        of_head = self.head.probability(remote)

        def probabilities(votes: Array, images: Any, tag_ids: Any) -> Array:
            chances = of_head(votes, images, tag_ids)
            is_tagged = is_lacking(images, tag_ids) if self.correction else np.zeros((), bool)
            if self.correction:
                chances = expit(self.correction.apply(odds_of(chances), is_tagged))
            if self._calibrated_on == "guess":
                is_checked = np.where(
                    is_tagged, bool(self.correction.of_tagged), bool(self.correction.of_untagged)
                )
                chances = np.where(is_checked, chances, MOST_OF_A_GUESS * chances)
            return chances

        return probabilities

    def most_with(self, votes: Array, tag_id: int) -> Array:
        """What an image that is no copy does not exceed with each vote, or with any lower one.

        A head's function may have any smooth shape, so it is tried on a grid, with a margin for the gaps.
        """
        fitted = self.head.snapshot[FittedCalibration].summary
        corners = [fitted[end] for end in ("nearest", "farthest") if end in fitted]
        remote, is_tagged = (
            axis.ravel() for axis in np.meshgrid([*_REMOTENESS_GRID, *corners], [False, True])
        )
        chances = self.of(remote, lambda *_: is_tagged)(_VOTE_GRID[:, None], slice(None), tag_id).max(axis=1)
        bounds = expit(odds_of(np.maximum.accumulate(chances)) + _GRID_MARGIN)
        return np.append(bounds, 1)[np.searchsorted(_VOTE_GRID, votes)]

    @property
    def _calibrated_on(self) -> Basis:
        return self.head.snapshot[FittedCalibration].summary.get("on", "tags")

    @cached_property
    def _remoteness(self) -> Array:
        return self.head.snapshot[Votes].remoteness.whole()

    def votes_of(self, checks: Sequence[Check]) -> tuple[Array, Array, Array]:
        """The vote, the row and the tag id of each check. No stored vote owes anything to its own answer."""
        rows, tag_ids = (np.array(column) for column in list(zip(*checks, strict=True))[:2])
        return self.head.snapshot[Votes].of_pairs(rows, tag_ids), rows, tag_ids


def odds_of(chances: Array) -> Array:
    return logit(np.clip(chances, _EPSILON, 1 - _EPSILON))
