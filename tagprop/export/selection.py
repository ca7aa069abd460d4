"""Which of an image's best proposals go into its sidecar.

Every run moves the probabilities a little. A sidecar that followed each move would be rewritten most nights,
and so be backed up, synchronised and read by the owner's tools again.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tagprop.collection.keywords import Keyword, leaves, read_keywords
from tagprop.collection.our_records import ANSWERED
from tagprop.collection.rejections import deleted_by_owner, last_written, path_key, recorded_revisions
from tagprop.collection.spelling import tag_key
from tagprop.collection.xmp import Packet

SPARE_RANKS = 10  # A proposal that is in a sidecar may stay until it is this far below the cut.
_MARGIN = 0.1  # By how much another tag must be more probable to take its place.
_LIKELY = 0.5


class Candidate(NamedTuple):
    keyword: Keyword
    rank: int
    probability: float


def select(candidates: Sequence[Candidate], sidecar: Packet, top: int | None) -> list[Keyword]:
    """Give at most `top` of the candidates, which lack the tags that the owner has answered, by rank."""
    if top is None:
        return [candidate.keyword for candidate in candidates]
    entries = last_written(sidecar) + recorded_revisions(sidecar, ANSWERED)
    offered = {path_key(entry.levels) for entry in entries if entry.is_proposal}

    def merit(candidate: Candidate) -> float:
        return candidate.probability + _MARGIN * (path_key(candidate.keyword) in offered)

    eligible = [one for one in candidates if one.rank <= top or path_key(one.keyword) in offered]
    best = sorted(eligible, key=merit, reverse=True)[:top]
    # An answer leaves a free place. The owner has not asked for the next unlikely tag to fill it.
    n_places = top - len(_answered(sidecar).difference(path_key(one.keyword) for one in candidates))
    chosen = [
        candidate
        for place, candidate in enumerate(best)
        if place < n_places or candidate.probability >= _LIKELY
    ]
    return [candidate.keyword for candidate in sorted(chosen, key=lambda candidate: candidate.rank)]


def _answered(sidecar: Packet) -> set[str]:
    """The proposals that the owner has deleted from the sidecar, or has made keywords of."""
    entries = last_written(sidecar)
    owned = leaves(read_keywords(sidecar).owned) if entries else set()
    accepted = [entry for entry in entries if tag_key(entry.keyword[-1]) in owned]
    answered = [*recorded_revisions(sidecar, ANSWERED), *deleted_by_owner(sidecar), *accepted]
    return {path_key(entry.levels) for entry in answered if entry.is_proposal}
