"""Whether the model beats guessing and the names alone, and what would help it most."""

from typing import Any, Literal, NamedTuple

import numpy as np

from tagprop.catalog.decisions.entries import ON_TAGS
from tagprop.model.variants import NAME_VARIANT
from tagprop.query.answers import Answers
from tagprop.scoring.completeness import is_partial
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.scorer import Scorer
from tagprop.store.artifacts.evaluation import Baselines
from tagprop.store.snapshot import Snapshot

FEW_EXAMPLES = 10
FIRST_CHECKS, ENOUGH_CHECKS = 24, 96
_ANSWERS_WORTH_A_RUN = 100


def baselines_of(snapshot: Snapshot) -> dict[str, Any] | None:
    """The mAP of the model and of its two baselines on the same images."""
    if Baselines not in snapshot:
        return None
    return {**snapshot[Baselines].summary.model_dump(), "warnings": warnings_of(snapshot)}


def warnings_of(snapshot: Snapshot) -> list[str]:
    """Warn of each baseline that the model does not beat. Without examples, it only matches names."""
    found, warnings = snapshot[Baselines].summary, []
    if not found.beats_frequency:
        warnings.append(f"The model does no better than guessing by frequency. {_cure(snapshot)}")
    if found.names is not None and found.model <= found.names and snapshot.catalog.example_counts.any():
        cure = (
            _cure(snapshot)
            if open_head(snapshot).reads_names
            else f"`--variant {NAME_VARIANT}` uses the names too."
        )
        warnings.append(f"The model does no better than the tags' names alone. {cure}")
    return warnings


class Step(NamedTuple):
    """The one thing that would help most."""

    kind: Literal["encoder", "partial", "audit", "checks", "words", "teach"]
    advice: str  # For the command line. It continues a sentence.


def next_step(scorer: Scorer, n_checks: int, has_proposals: bool) -> Step:
    """`n_checks` are the answered ones."""
    snapshot, catalog = scorer.head.snapshot, scorer.catalog
    if snapshot.manifest.settings["images"] and not _has_embeddings(snapshot):
        advice = "`--descriptors fast`, which sees far better what a photo shows, and needs the extra `fast`."
        return Step("encoder", advice)
    if catalog.n_training == catalog.n_images:
        if is_partial(snapshot):
            return Step("partial", "let the tagged photos get keywords too, with `--completeness partial`.")
        return Step(
            "audit", "every photo has your tags, so look for missing and wrong ones with `tagprop audit`."
        )
    checking = "on the page Checks of `tagprop ui`. Each answer corrects the keywords of all photos."
    is_uncalibrated = scorer.basis() == "guess" or is_partial(snapshot) or not has_proposals
    if n_checks < FIRST_CHECKS and is_uncalibrated:
        return Step("checks", f"say yes or no to {FIRST_CHECKS} proposals {checking}")
    if catalog.summary.has_everyday_words and not (scorer.label_table and scorer.label_table.descriptions):
        advice = (
            "list the words that you want in a text file, one on each line, and name it with --vocabulary."
        )
        return Step("words", advice)
    if n_checks < ENOUGH_CHECKS and (n_checks or is_uncalibrated):
        return Step("checks", f"say yes or no to {ENOUGH_CHECKS - n_checks} more proposals {checking}")
    return Step("teach", "teach the tag that you miss most, on the page Teach of `tagprop ui`.")


def reasons_to_run(answers: Answers) -> list[str]:
    """Say in sentences why a run would help now. Only a run can see whether there are new photos."""
    label_table, steps = answers.review.current(), answers.review.log_state.steps
    owners = [entry for entry in answers.review.log_entries() if entry.is_owners]
    unlearnt = owners[answers.catalog.summary.n_decisions :]
    undone = [entry for undo in unlearnt for entry in steps.get(undo.undoes, ())[:1]]
    has_new_tags = any(tag_id >= label_table.n_modelled for tag_id in label_table.tag_ids())
    has_other_words = has_new_tags or any(entry.action in ON_TAGS for entry in (*unlearnt, *undone))
    reasons = {
        "The first run has not seen all your photos yet.": answers.snapshot.manifest.to_come,
        "Your words have changed since the last run.": has_other_words,
        f"It would learn from your {len(unlearnt):,} new answers.": len(unlearnt) >= _ANSWERS_WORTH_A_RUN,
    }
    return [reason for reason, holds in reasons.items() if holds]


def _has_embeddings(snapshot: Snapshot) -> bool:
    return any(descriptor.distance == "cosine" for descriptor in snapshot.manifest.descriptors)


def _cure(snapshot: Snapshot) -> str:
    if not _has_embeddings(snapshot):
        return "These descriptors may not see what the tags mean: try `--descriptors fast`."
    if np.median(snapshot.catalog.training_counts) < FEW_EXAMPLES:
        return "Most tags have few examples: teach those that matter to you in `tagprop ui`."
    if is_partial(snapshot):
        return "Missing tags count as mistakes here: `tagprop checks` measures the true precision."
    return "Try other descriptors, and look for wrong tags with `tagprop audit`."
