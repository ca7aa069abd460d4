"""Which of an image's best proposals go into its keywords.

Every run moves the probabilities a little. A sidecar that followed each move would be rewritten most nights,
and so be backed up, synchronised and read by the owner's tools again.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from tagprop.catalog.decisions.entries import Decision
from tagprop.collection.hierarchy import keyword_of
from tagprop.collection.keywords import Keyword, leaves, read_keywords, rejected_in
from tagprop.collection.our_records import ANSWERED, DROPPED
from tagprop.collection.rejections import (
    last_written,
    path_key,
    recorded_revisions,
)
from tagprop.collection.spelling import tag_key
from tagprop.collection.xmp import Packet
from tagprop.query.proposals import Proposals

_SPARE_RANKS = 10  # A proposal that is in a sidecar may stay until it is this far below the cut.
_MARGIN = 0.1  # By how much another tag must be more probable to take its place.
_LIKELY = 0.5


class Candidate(NamedTuple):
    keyword: Keyword
    rank: int
    probability: float


class Wanted(NamedTuple):
    candidates: Sequence[Candidate] = ()
    accepted: Sequence[Keyword] = ()

    def without(self, rejections: Iterable[Decision]) -> "Wanted":
        # A tag whose leaf is shared is named by its whole path.
        keys = {tag_key(rejection.tag.rpartition("|")[2]) for rejection in rejections}
        return Wanted(
            [candidate for candidate in self.candidates if tag_key(candidate.keyword[-1]) not in keys],
            [keyword for keyword in self.accepted if tag_key(keyword[-1]) not in keys],
        )


def wanted_by_path(proposals: Proposals) -> Iterator[tuple[str, Wanted]]:
    """Each image's accepted tags, and its best proposals with some to spare, for `select` to choose from."""
    tally, top = proposals.scorer.tally, proposals.top
    parents = tally.vocabulary.parents if tally else proposals.scorer.catalog.summary.parents
    for table in replace(proposals, top=top and top + _SPARE_RANKS):
        for path, rows in groupby(table.to_pylist(), lambda row: row["path"]):
            candidates, accepted = [], []
            for row in rows:
                keyword = keyword_of(row["tag"], parents)
                if row["source"] == "owner":
                    accepted.append(keyword)
                else:
                    candidates.append(Candidate(keyword, row["rank"], row["probability"]))
            yield path, Wanted(candidates, accepted)


def select(candidates: Sequence[Candidate], packet: Packet, top: int | None) -> list[Keyword]:
    """Give at most `top` of the candidates, which lack the tags that the owner has answered, by rank."""
    if top is None:
        return [candidate.keyword for candidate in candidates]
    entries = (
        last_written(packet) + recorded_revisions(packet, ANSWERED) + recorded_revisions(packet, DROPPED)
    )
    offered = {path_key(entry.levels) for entry in entries if entry.is_proposal}

    def merit(candidate: Candidate) -> float:
        return candidate.probability + _MARGIN * (path_key(candidate.keyword) in offered)

    eligible = [one for one in candidates if one.rank <= top or path_key(one.keyword) in offered]
    best = sorted(eligible, key=merit, reverse=True)[:top]
    # An answer leaves a free place. The owner has not asked for the next unlikely tag to fill it.
    n_places = top - len(_answered(packet).difference(path_key(one.keyword) for one in candidates))
    chosen = [
        candidate
        for place, candidate in enumerate(best)
        if place < n_places or candidate.probability >= _LIKELY
    ]
    return [candidate.keyword for candidate in sorted(chosen, key=lambda candidate: candidate.rank)]


def _answered(packet: Packet) -> set[str]:
    """The proposals that the owner has deleted from the packet, or has made keywords of."""
    answered = recorded_revisions(packet, ANSWERED)
    if entries := last_written(packet):
        found = read_keywords(packet)
        owned = leaves(found.owned)
        answered += rejected_in([found], found.owned)
        answered += [entry for entry in entries if tag_key(entry.keyword[-1]) in owned]
    return {path_key(entry.levels) for entry in answered if entry.is_proposal}
