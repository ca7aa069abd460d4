"""Which of an image's proposals go into its keywords.

Every run moves the probabilities a little. A sidecar that followed each move would be rewritten most nights,
and so be backed up, synchronised and read by the owner's tools again. So a proposal that is there already
stays a little below the threshold, and under a cap it gives way only to a clearly better one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tagprop.catalog.decisions.entries import Decision
from tagprop.query.faces import confirmed_faces
from tagprop.query.proposals.table import Proposals
from tagprop.scoring.calibration.probabilities import LIKELY
from tagprop.sources.names.hierarchy import keyword_of, path_key
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp.keywords import Keyword, leaves, read_keywords, rejected_in
from tagprop.sources.xmp.packets import Packet
from tagprop.sources.xmp.records import Record
from tagprop.sources.xmp.rejections import last_written, recorded_revisions
from tagprop.store.files.locations import printable

_THRESHOLD_MARGIN = 0.05  # How far a written proposal may fall below the threshold.
_SPARE_RANKS = 10  # How far a written proposal may fall below a cap.
_CAP_MARGIN = 0.1  # By how much another tag must be more probable to take its place under a cap.


class Candidate(NamedTuple):
    keyword: Keyword
    probability: float
    qualifies: bool  # It is within the threshold and the cap. Any other candidate can only stay.


class Wanted(NamedTuple):
    candidates: Sequence[Candidate] = ()  # By rank.
    accepted: Sequence[Keyword] = ()
    faces: Sequence[tuple[str, list[float]]] = ()  # The name and the upright box of some accepted people.

    @property
    def adds_keywords(self) -> bool:
        """Whether a file without any of our keywords would get some."""
        return bool(self.accepted) or any(candidate.qualifies for candidate in self.candidates)

    def without(self, rejections: Iterable[Decision]) -> "Wanted":
        # A tag whose leaf is shared is named by its whole path.
        keys = {tag_key(rejection.tag.rpartition("|")[2]) for rejection in rejections}
        return Wanted(
            [candidate for candidate in self.candidates if tag_key(candidate.keyword[-1]) not in keys],
            [keyword for keyword in self.accepted if tag_key(keyword[-1]) not in keys],
            [(name, box) for name, box in self.faces if tag_key(name) not in keys],
        )


def wanted_by_path(proposals: Proposals) -> Iterator[tuple[str, Wanted]]:
    """Each image's accepted tags, and its proposals with those just past the cutoff, for `select`."""
    label_table, top, threshold = proposals.scorer.label_table, proposals.top, proposals.min_precision
    parents = label_table.vocabulary.parents if label_table else proposals.scorer.catalog.summary.parents
    widened = replace(
        proposals, top=top and top + _SPARE_RANKS, min_precision=max(threshold - _THRESHOLD_MARGIN, 0)
    )
    faces = confirmed_faces(proposals.scorer) if label_table else {}
    paths = proposals.scorer.catalog.paths(np.array(sorted(faces), np.int32))
    faces_at = {
        printable(path): faces[image_id]
        for image_id, own in zip(sorted(faces), paths, strict=True)
        for path in own
    }
    for table in widened:
        for path, rows in groupby(table.to_pylist(), lambda row: row["path"]):
            candidates, accepted, n_too_unlikely = [], [], 0
            for row in rows:
                keyword, is_likely = keyword_of(row["tag"], parents), row["probability"] >= threshold
                if row["source"] == "owner":
                    accepted.append(keyword)
                    continue
                # Ranks follow the scores, so a tag below the threshold may rank above one that reaches it.
                n_too_unlikely += not is_likely
                is_within_cap = top is None or row["rank"] - n_too_unlikely <= top
                candidates.append(Candidate(keyword, row["probability"], is_likely and is_within_cap))
            named = ((keyword_of(tag, parents), box) for tag, box in faces_at.get(path, ()))
            yield (
                path,
                Wanted(
                    candidates,
                    accepted,
                    [(keyword[-1], box) for keyword, box in named if keyword in accepted],
                ),
            )


def select(candidates: Sequence[Candidate], packet: Packet, top: int | None) -> list[Keyword]:
    """The candidates that qualify or that the packet was given before, by rank, and at most `top` of them."""
    entries = (
        last_written(packet)
        + recorded_revisions(packet, Record.ANSWERED)
        + recorded_revisions(packet, Record.DROPPED)
    )
    offered = {path_key(entry.levels) for entry in entries if entry.is_proposal}

    def is_offered(candidate: Candidate) -> bool:
        return path_key(candidate.keyword) in offered

    eligible = [candidate for candidate in candidates if candidate.qualifies or is_offered(candidate)]
    if top is None:
        return [candidate.keyword for candidate in eligible]

    def merit(candidate: Candidate) -> float:
        return candidate.probability + _CAP_MARGIN * is_offered(candidate)

    # An answer leaves a free place. The owner has not asked for the next unlikely tag to fill it.
    n_places = top - len(_answered(packet).difference(path_key(one.keyword) for one in candidates))
    chosen = [
        candidate
        for place, candidate in enumerate(sorted(eligible, key=merit, reverse=True)[:top])
        if place < n_places or candidate.probability >= LIKELY - _THRESHOLD_MARGIN * is_offered(candidate)
    ]
    return [candidate.keyword for candidate in eligible if candidate in chosen]


def _answered(packet: Packet) -> set[str]:
    """The proposals that the owner has deleted from the packet, or has made keywords of."""
    answered = recorded_revisions(packet, Record.ANSWERED)
    if entries := last_written(packet):
        found = read_keywords(packet)
        owned = leaves(found.owned)
        answered += rejected_in([found], found.owned)
        answered += [entry for entry in entries if tag_key(entry.keyword[-1]) in owned]
    return {path_key(entry.levels) for entry in answered if entry.is_proposal}
