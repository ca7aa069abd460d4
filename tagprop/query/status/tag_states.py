"""Each tag as it stands now: its examples, its proposals, and whether those can be trusted."""

from collections import Counter
from typing import Literal, NamedTuple

from tagprop.query.status.outcome import outcome_of
from tagprop.query.status.summary import tag_figures
from tagprop.scoring.scorer import Scorer

Verdict = Literal["reliable", "mixed", "weak", "unchecked", "silent"]

_RELIABLE, _MIXED = 0.8, 0.6  # Fractions of a tag's proposals that are right.


class TagState(NamedTuple):
    tag: str
    description: str
    n_examples: int
    n_proposed: int
    precision: float  # The mean probability of its proposals, which the checks have corrected.
    n_checks: int
    n_checks_right: int
    n_answers: int
    is_taught: bool
    follows: dict[str, float]
    verdict: Verdict


def tag_states(scorer: Scorer) -> list[TagState]:
    """The tags with the most photos come first."""
    label_table, catalog, by_tag = scorer.decisions, scorer.catalog, outcome_of(scorer).by_tag
    figures = {row["tag"]: row for row in tag_figures(scorer.head.snapshot)}
    checks, states = Counter((check.tag_id, check.right) for check in scorer.answered_checks), []
    for tag_id in label_table.tag_ids():
        tag, of_run = scorer.tags[tag_id], catalog.vocabulary[tag_id] if tag_id < scorer.n_modelled else ""
        n_proposed, expected_right = by_tag.get(tag, (0, 0))
        precision, measured = expected_right / max(n_proposed, 1), figures.get(of_run, {})
        verdict = _verdict(
            n_proposed, precision, scorer.basis(tag_id) == "guess", measured.get("trust") == "poor"
        )
        n_right, is_decided = checks[tag_id, True], tag_id in label_table.decided_tag_ids
        states.append(
            TagState(
                tag=tag,
                description=label_table.descriptions.get(tag) or catalog.summary.listed.get(of_run, ""),
                n_examples=sum(len(scorer.ids_tagged(member)) for member in scorer.with_merged(tag_id)),
                n_proposed=n_proposed,
                precision=precision,
                n_checks=n_right + checks[tag_id, False],
                n_checks_right=n_right,
                n_answers=len(label_table.answers(tag_id)) if is_decided else 0,
                is_taught=scorer.is_taught(tag_id),
                follows=measured.get("follows", {}),
                verdict=verdict,
            )
        )
    return sorted(states, key=lambda state: (-state.n_examples - state.n_proposed, state.tag))


def _verdict(n_proposed: int, precision: float, is_guess: bool, measures_poorly: bool) -> Verdict:
    if not n_proposed:
        return "silent"
    if is_guess:
        return "unchecked"
    return (
        "weak" if measures_poorly or precision < _MIXED else "mixed" if precision < _RELIABLE else "reliable"
    )
