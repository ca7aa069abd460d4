"""A version's calibration: from its votes to the logit that a tag is right, with the owner's checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter
from scipy import sparse
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.evaluation.events import apply_limits
from tagprop.model import dense
from tagprop.model.probability.adjustment import Adjustment
from tagprop.model.probability.correction import Checked, Correction, Logits
from tagprop.model.probability.curves import NEVER_LOGIT
from tagprop.scoring.calibration.events import in_new_event
from tagprop.scoring.completeness import declared, is_partial
from tagprop.scoring.head import Curve, Head
from tagprop.store.artifacts.model import FittedCalibration
from tagprop.store.artifacts.votes import Corrections, Votes
from tagprop.store.catalog.catalog import Check

LIKELY = 0.5  # From this probability on, a tag is probably right.
MIN_CHECKS = 20  # Each check counts, but with fewer the probabilities are not said to rest on them.
_MIN_FRACTION_MISSING = 0.05  # Where tags may be incomplete, checks must be able to show that they are.
_CHECK_FOLDS = 10
_VOTE_GRID, _DISTANCE_GRID = np.linspace(0, 1, 1025), np.linspace(0, 2, 17)
_GRID_MARGIN = 0.5  # In logits.

Basis = Literal["checks", "answers", "tags", "done", "incomplete tags", "guess"]


@dataclass(frozen=True)
class Calibration:
    head: Head
    checks: Sequence[Check]  # The answered ones, on tags that the model speaks for.

    @classmethod
    def of_run(cls, head: Head) -> "Calibration":
        """The calibration with the checks that the run found."""
        return cls(head, head.snapshot.catalog.checks)

    def logits(
        self, votes: Array, neighbour_distance: Array, is_new: Array, tag_ids: Any, is_lacking: Any = False
    ) -> Array:
        """The logit that each tag is right. The arguments broadcast together.

        `is_new` says that the image lies in a new event. `is_lacking` says that it has tags from the owner,
        and that this one is not among them.
        """
        return self.correction.apply(
            self._unchecked(votes, neighbour_distance, is_new, tag_ids), tag_ids, is_lacking
        )

    def of_untagged(self, votes: sparse.csr_array, neighbour_distance: Array, is_new: Array) -> Array:
        """Images × tags: the probabilities of measured images, taken as if they had no tags."""

        def logits(values: Array, images: Array, tag_ids: Array) -> Array:
            return self.logits(values, neighbour_distance[images], is_new[images], tag_ids)

        return expit(dense.scores(votes, logits))

    def max_logits(self, votes: Array, tag_id: int) -> Array:
        """What no image exceeds with each vote, or with any lower one.

        A head's curve may have any smooth shape, so it is tried on a grid, with a margin for the gaps.
        """
        corners = [self._stored[end] for end in ("nearest", "farthest") if end in self._stored]
        neighbour_distance, is_lacking = (
            axis.ravel() for axis in np.meshgrid([*_DISTANCE_GRID, *corners], [False, True])
        )
        # A new event only lowers a logit.
        logits = self.logits(_VOTE_GRID[:, None], neighbour_distance, np.zeros((), bool), tag_id, is_lacking)
        bounds = np.maximum.accumulate(logits.max(axis=1)) + _GRID_MARGIN
        return np.append(bounds, np.inf)[np.searchsorted(_VOTE_GRID, votes)]

    @cached_property
    def correction(self) -> Correction:
        """The run's correction, unless checks have been answered or taken back since."""
        snapshot = self.head.snapshot
        if not self.checks:
            return Correction(self._are_incomplete)
        is_stored = Corrections in snapshot and snapshot.manifest.is_current(Corrections)
        if is_stored and self.checks == snapshot.catalog.checks:
            return snapshot[Corrections].summary
        return self._corrected_by(self._checked)

    @cached_property
    def held_out_logits(self) -> Array:
        """Each check's logit without its own answer, which would flatter a precision by probability."""
        logits, folds = np.zeros(len(self.checks)), np.arange(len(self.checks)) % _CHECK_FOLDS
        for fold in np.unique(folds):
            left_out = self._checked.only(folds == fold)
            correction = self._corrected_by(self._checked.only(folds != fold))
            logits[folds == fold] = correction.apply(left_out.logits, left_out.tag_ids, left_out.is_lacking)
        return logits

    def basis(self, tag_id: int | None = None) -> Basis:
        """What one tag's probabilities rest on, or else those of most."""
        if len(self.checks) >= MIN_CHECKS:
            return "checks"
        if self.is_guess(tag_id):
            return "guess"
        basis: Basis = self._stored["on"]
        return "incomplete tags" if basis == "tags" and is_partial(self.head.snapshot) else basis

    def is_guess(self, tag_id: int | None) -> bool:
        """Whether the tagged images say next to nothing of a tag's probabilities, or else of all."""
        return self._stored["on"] == "guess" or (tag_id is not None and bool(self._is_unlabelled[tag_id]))

    def statement(self, tag_id: int | None = None) -> str:
        """Say in a sentence what `basis` names."""
        catalog, basis = self.head.snapshot.catalog, self.basis(tag_id)
        tagged, cure = f"{catalog.n_training:,} tagged images", "Answer `tagprop checks` to measure them."
        if basis == "checks":
            return f"Probabilities rest on your answers to {len(self.checks):,} checks."
        if basis == "guess":
            return f"Probabilities are unchecked estimates: too few images are tagged. {cure}"
        if basis == "done":
            n_done = catalog.totals.n_done_training
            return f"Probabilities rest on the {n_done:,} images that you marked as done."
        if basis == "incomplete tags":
            return f"Probabilities are estimates from {tagged}, whose tags may be incomplete. {cure}"
        is_complete = declared(self.head.snapshot) == "complete"
        return f"Probabilities rest on {tagged}." + (
            "" if is_complete else " If tags are missing there, they are too low."
        )

    def _unchecked(self, votes: Array, neighbour_distance: Array, is_new: Array, tag_ids: Any) -> Logits:
        right, is_unlabelled = self._curve(votes, neighbour_distance, tag_ids), self._is_unlabelled[tag_ids]
        label_frequency = self._stored["label_frequency"]
        given = self._given.apply(unadjusted := right + np.log(label_frequency), tag_ids)
        if (
            self.head.person_ids
        ):  # Tagged photos show few strangers, so they make a face seem surer than it is.
            given = np.where(self._is_person[tag_ids], np.minimum(given, unadjusted), given)
        if self._are_incomplete:
            missing = right + np.log(max(1 - label_frequency, _MIN_FRACTION_MISSING))
            given = np.where(is_unlabelled, NEVER_LOGIT, given)
            missing = np.where(is_unlabelled, right, missing)
        else:
            by_name = np.minimum(right, self._stored["unlabelled_slope"] * np.maximum(right, 0))
            given = missing = np.where(is_unlabelled, by_name, given)
        logits = Logits(given, missing, np.zeros(np.shape(given)))
        if "new_events" not in self._stored or not is_new.any():
            return logits
        return logits._replace(in_new_event=is_new * self._loss_in_new_event(logits, tag_ids))

    def _loss_in_new_event(self, logits: Logits, tag_ids: Any) -> Array:
        """What a new event adds to a logit, which is 0 or less.

        Only tags that have recurred can be tried in event folds, so a gain there would flatter the others.
        """
        right = Correction(self._are_incomplete).apply(logits, tag_ids, np.zeros((), bool))
        adjustment, limits = self._new_events
        by_folds = np.minimum(adjustment.apply(logits.given, tag_ids) - logits.given, 0)
        return apply_limits(right + by_folds * ~self._is_unlabelled[tag_ids], limits[tag_ids]) - right

    def _corrected_by(self, checked: Checked) -> Correction:
        return Correction.fit(checked, self._are_incomplete, self.head.snapshot.catalog.training_counts)

    @cached_property
    def _checked(self) -> Checked:
        """No stored vote owes anything to its own answer."""
        snapshot = self.head.snapshot
        ids, tag_ids, _, _, is_right = map(np.array, zip(*self.checks, strict=True))
        distinct, positions = np.unique(ids, return_inverse=True)
        votes = snapshot[Votes].of_pairs(ids, tag_ids)
        neighbour_distance = snapshot[Votes].take("neighbour_distance", distinct)
        is_lacking = snapshot.catalog.at(distinct).training[positions]
        logits = self._unchecked(
            votes, neighbour_distance[positions], in_new_event(snapshot, distinct)[positions], tag_ids
        )
        return Checked(logits, tag_ids, is_lacking, is_right)

    @cached_property
    def _stored(self) -> dict[str, Any]:
        return self.head.snapshot[FittedCalibration].summary

    @cached_property
    def _curve(self) -> Curve:
        return self.head.curve(self._stored)

    @cached_property
    def _given(self) -> Adjustment:
        return TypeAdapter(Adjustment).validate_python(self._stored["given"])

    @cached_property
    def _new_events(self) -> tuple[Adjustment, Array]:
        stored = self._stored["new_events"]
        return TypeAdapter(Adjustment).validate_python(stored["adjustment"]), np.array(stored["limits"])

    @cached_property
    def _is_unlabelled(self) -> Array:
        return np.isin(np.arange(len(self.head.snapshot.catalog.vocabulary)), self._stored["unlabelled"])

    @cached_property
    def _is_person(self) -> Array:
        return np.isin(np.arange(len(self.head.snapshot.catalog.vocabulary)), self.head.person_ids)

    @property
    def _are_incomplete(self) -> bool:
        return self._stored["are_incomplete"]
