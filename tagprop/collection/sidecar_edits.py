"""Putting proposals into a sidecar's packet, and taking them out again."""

import json
import re
from collections.abc import Iterable, Sequence

from tagprop.collection import keywords
from tagprop.collection.keywords import (
    ACCEPTED,
    BRANCH,
    CARRIED,
    MIRRORED,
    PROPOSED,
    SEPARATORS,
    Keyword,
    Keywords,
)
from tagprop.collection.spelling import tag_key
from tagprop.collection.xmp import FLAT, LIGHTROOM, Packet

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FIELDS = (FLAT, *SEPARATORS)


def state(packet: Packet) -> dict[str, set[str]]:
    """All that an edit may change, without its order or layout."""
    return {name: set(packet.items(name)) for name in (*_FIELDS, PROPOSED, CARRIED, MIRRORED, ACCEPTED)}


def has_our_records(packet: Packet) -> bool:
    has_branch = any(keywords.is_proposal(text) for name in _FIELDS for text in packet.items(name))
    return has_branch or any(packet.items(name) for name in (PROPOSED, CARRIED, MIRRORED, ACCEPTED))


def _has_owners_edits(sidecar: Keywords) -> bool:
    return set(map(tuple, sidecar.owned)) != set(map(tuple, sidecar.carried))


def withdraw(packet: Packet, embedded: Keywords) -> None:
    """Undo an export. An edited sidecar will replace the image's keywords, so it keeps an up-to-date copy."""
    propose(packet, embedded, [])
    _strip(packet, keep_carried=_has_owners_edits(keywords.read_keywords(packet)))


def _strip(packet: Packet, keep_carried: bool) -> None:
    """Remove what we added. Names that a tool has copied from our branch stay, and stay noted as ours."""
    before = keywords.read_keywords(packet)
    proposed = [text for name in SEPARATORS for text in packet.items(name) if keywords.is_proposal(text)]
    names = {*packet.items(PROPOSED), *(part for text in proposed for part in re.split("[|/]", text))}
    ours = {tag_key(name) for name in names} - keywords.leaves(before.owned)
    mirrored = keywords.recorded(packet, MIRRORED)
    for name in _FIELDS:
        carried = [_written(keyword, name) for keyword in before.carried if not keep_carried]
        copies = [entry[-1] for entry in mirrored if entry[0] == name]
        packet.remove(name, [*carried, *copies, *filter(keywords.is_proposal, packet.items(name))])
    for name in (PROPOSED, CARRIED, MIRRORED):
        packet.clear(name)
    packet.add(PROPOSED, [text for text in packet.items(FLAT) if tag_key(text) in ours])


def propose(
    packet: Packet, embedded: Keywords, proposals: Sequence[Keyword], accepted: Sequence[Keyword] = ()
) -> None:
    """Replace our proposals and the accepted tags, leaving the owner's keywords as they read before."""
    for name in _FIELDS:
        packet.remove(name, [_written(keyword, name) for keyword in keywords.recorded(packet, ACCEPTED)])
    packet.clear(ACCEPTED)
    before = keywords.read_keywords(packet)
    owned = keywords.combine(embedded, before)
    proposals, accepted = keywords.without(proposals, owned), keywords.without(accepted, owned)
    deleted = keywords.without(before.carried, before.owned)
    follows_image = bool(before.carried) or not before.owned
    _strip(packet, keep_carried=False)
    if not (proposals or accepted) and not _has_owners_edits(before):
        return

    # A tool that reads the sidecar may ignore the image, and would lose the keywords inside it.
    if follows_image:
        carried = keywords.without(embedded.owned, keywords.without(before.owned, before.carried))
        _record(packet, CARRIED, [list(map(_clean, keyword)) for keyword in carried])
        for name in _FIELDS:
            packet.add(name, [_written(keyword, name) for keyword in keywords.without(carried, deleted)])
    if not (proposals or accepted):
        return
    for name in SEPARATORS:
        # A tool that reads only the first field that is filled would find nothing there but proposals.
        if not packet.items(name):
            mirror = [_written(keyword, name) for keyword in owned]
            packet.add(name, mirror)
            _record(packet, MIRRORED, [[name, text] for text in mirror if text])
        packet.add(name, [_written([BRANCH, *keyword], name) for keyword in proposals])
    _record(packet, ACCEPTED, [list(map(_clean, keyword)) for keyword in accepted])
    for name in _FIELDS:
        packet.add(name, [_written(keyword, name) for keyword in accepted])
    if not proposals:
        return
    names = [part for keyword in proposals for text in keyword for part in {text, *re.split("[|/]", text)}]
    packet.add(
        PROPOSED,
        sorted(
            {BRANCH, *(_clean(name) for name in names if tag_key(name) not in keywords.leaves(owned))} - {""}
        ),
    )


def _clean(text: str) -> str:
    return _NOT_IN_XML.sub("\ufffd", text).strip()


def _written(keyword: Keyword, field: str) -> str:
    """Empty where the field cannot hold the keyword: it would read back as another."""
    if field == LIGHTROOM and keyword[0] != BRANCH and any("|" in part for part in keyword):
        return ""
    return _clean(SEPARATORS[field].join(keyword) if field in SEPARATORS else keyword[-1])


def _record(packet: Packet, name: str, entries: Iterable[Sequence[str]]) -> None:
    packet.add(name, [json.dumps(entry, ensure_ascii=False) for entry in entries])
