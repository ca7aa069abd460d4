"""Decisions and their images: those that match none, and the owner's word on which belong together."""

import uuid
from collections.abc import Sequence
from typing import Any

from tagprop.catalog.decisions.entries import Decision
from tagprop.catalog.decisions.following import follow
from tagprop.catalog.decisions.log_state import Lineage, LogState
from tagprop.errors import InputError
from tagprop.query.review.state import Review


def unmatched(review: Review) -> list[dict[str, Any]]:
    """Each image that has decisions and is not in this version, with the last path that it had."""
    with review.log.lock:
        log_state = review.log_state
        absent = [(lineage, log_state.decided_labels(lineage)) for lineage in _absent(review, log_state)]
    return [
        {
            "image": lineage.sha256,
            "path": "".join(lineage.paths[-1:]),
            "accepted": [*decided_labels.that_are(True), *decided_labels.unseen.values()],
            "rejected": decided_labels.that_are(False),
            "done": decided_labels.done,
        }
        for lineage, decided_labels in absent
        if decided_labels.says_anything
    ]


def attach(review: Review, old: str, image_id: int) -> list[Decision]:
    """Give an image the decisions of an unmatched one, which `old` names by its last path or its hash."""
    with review.log.lock:
        found = [entry["image"] for entry in unmatched(review) if old in (entry["image"], entry["path"])]
        if not found:
            raise InputError(
                f"No unmatched decisions are on {old}. `tagprop decisions --unmatched` lists them."
            )
        if len(found) > 1:
            raise InputError(f"Several images have been at {old}. Name one by its hash: {', '.join(found)}.")
        [sha256] = review.catalog.sha256s([image_id])
        entry = follow(found[0], sha256, review.catalog.first_paths([image_id])[0])
        return review.log.record([entry], uuid.uuid4().hex)


def separate(review: Review, image_id: int) -> int:
    """Undo each note that an image is an edit of another, or the reverse. Gives how many others there were.

    Each decision then stays with the picture that it was made on.
    """
    with review.log.lock:
        [sha256] = review.catalog.sha256s([image_id])
        lineage = review.log_state.lineage_of.get(sha256, Lineage(set()))
        links = [
            entry
            for entry in lineage.entries
            if entry.was not in (None, entry.content) and sha256 in (entry.was, entry.content)
        ]
        if not links:
            raise InputError("This image shares its decisions with no other.")
        others = {entry.was if entry.content == sha256 else entry.content for entry in links}
        present = review.catalog.ids_of(sorted(filter(None, others)))
        # Without a path, the next run does not take this image for an edit again.
        gone = [follow(other, other, "") for other in others if other and other not in present]
        review.log.record([*({"action": "undo", "undoes": entry.its_step} for entry in links), *gone])
        return len(others)


def take_in(review: Review, decisions: Sequence[Decision]) -> tuple[int, int]:
    """Import decisions. Gives how many were new, and how many of their images this version lacks."""
    with review.log.lock:
        before = {decision.content for decision in review.log.read_any()}
        added = review.log.add(decisions)
        absent = _absent(review, LogState(review.log.read_any()))
    return added, sum(lineage.sha256s.isdisjoint(before) for lineage in absent)


def _absent(review: Review, log_state: LogState) -> list[Lineage]:
    ids = review.catalog.ids_of(list(log_state.lineage_of))
    return [lineage for lineage in log_state.lineages() if lineage.sha256s.isdisjoint(ids)]
