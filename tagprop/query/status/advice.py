"""Whether the model beats guessing and the names alone, and what would help it most."""

from typing import Any

import numpy as np

from tagprop.model.variants import NAME_VARIANT
from tagprop.scoring.completeness import is_partial
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.scorer import Scorer
from tagprop.store.artifacts.evaluation import Baselines
from tagprop.store.snapshot import Snapshot

FEW_EXAMPLES = 10
FIRST_CHECKS, ENOUGH_CHECKS = 24, 96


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


def next_step(scorer: Scorer, n_checks: int, has_proposals: bool) -> str:
    """The one thing that would help most. It continues a sentence, and `n_checks` are the answered ones."""
    snapshot, catalog = scorer.head.snapshot, scorer.catalog
    settings = snapshot.manifest.settings
    if settings["images"] and not _has_embeddings(snapshot):
        return "`--descriptors fast`, which sees far better what a photo shows, and needs the extra `fast`."
    if catalog.n_training == catalog.n_images:
        if is_partial(snapshot):
            return "let the tagged photos get keywords too, with `--completeness partial`."
        return "every photo has your tags, so look for missing and wrong ones with `tagprop audit`."
    checking = "on the page Checks of `tagprop ui`. Each answer corrects the keywords of all photos."
    is_uncalibrated = scorer.basis() == "guess" or is_partial(snapshot) or not has_proposals
    if n_checks < FIRST_CHECKS and is_uncalibrated:
        return f"say yes or no to {FIRST_CHECKS} proposals {checking}"
    if catalog.summary.has_everyday_words:
        return "list the words that you want in a text file, one on each line, and name it with --vocabulary."
    if n_checks < ENOUGH_CHECKS and (n_checks or is_uncalibrated):
        return f"say yes or no to {ENOUGH_CHECKS - n_checks} more proposals {checking}"
    return "teach the tag that you miss most, on the page Teach of `tagprop ui`."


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
