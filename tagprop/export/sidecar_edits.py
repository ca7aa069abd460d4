"""Putting proposals into a sidecar's packet, and taking them out again."""

import re
from collections.abc import Collection, Sequence

from tagprop.sources.metadata import copied_metadata
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp import keywords, other_fields, rejections
from tagprop.sources.xmp.deletions import lost_copies
from tagprop.sources.xmp.keywords import Keyword, Keywords
from tagprop.sources.xmp.our_records import (
    ACCEPTED,
    ANSWERED,
    BRANCH,
    CARRIED,
    DELETED,
    DROPPED,
    EMPTIED,
    FIELDS,
    MIRRORED,
    PROPOSED,
    RECORDS,
    SEPARATORS,
    WRITTEN,
    is_machines,
    is_proposal,
    record,
    recorded,
    split_off,
    written,
)
from tagprop.sources.xmp.packets import FLAT, LIGHTROOM, Packet, clean, qualified
from tagprop.sources.xmp.rejections import ExportedKeyword, path_key


def state(packet: Packet) -> dict[str, list[str]]:
    """All that an edit may change, without its order or layout."""
    # A sidecar of an earlier release is not rewritten only to give it the record of revisions.
    revisions = [f"{entry.revision} {path_key(entry.keyword)}" for entry in rejections.last_written(packet)]
    return packet.properties() | {qualified(WRITTEN): sorted(revisions)}


def shown_keywords(packet: Packet) -> set[str]:
    """The keywords of all three fields as a person would list them: each once, with `|` between levels."""
    shown: dict[str, str] = {}
    for name in SEPARATORS:
        for text in packet.items(name):
            shown.setdefault(path_key([text]), text.replace(SEPARATORS[name], "|"))
    levels = {level for key in shown for level in key.split("|")}
    return {
        *shown.values(),
        *(text for text in packet.items(FLAT) if not levels.issuperset(path_key([text]).split("|"))),
    }


def has_our_records(packet: Packet) -> bool:
    has_branch = any(is_proposal(text) for name in FIELDS for text in packet.items(name))
    return has_branch or any(map(packet.items, RECORDS))


def _must_carry(packet: Packet, sidecar: Keywords) -> bool:
    """Whether its keywords stand for the photo's even without our proposals, as a tool has written it."""
    people = [[name] for name in other_fields.people(packet)]
    owned, carried = (keywords.without(some, people) for some in (sidecar.owned, sidecar.carried))
    has_edits = set(map(tuple, owned)) != set(map(tuple, carried))
    return has_edits or keywords.speaks_for_all(packet) or copied_metadata.is_edited(packet)


def seed(packet: Packet, metadata: Packet, embedded: Keywords) -> None:
    """A face comes along with the rest, though its name may no longer be among the photo's keywords."""
    before = set(other_fields.people(packet))
    copied_metadata.seed(packet, metadata)
    new = [[name] for name in other_fields.people(packet) if name not in before]
    record(packet, DELETED, keywords.without(new, embedded.owned))


def withdraw(
    packet: Packet, embedded: Keywords, tool: str | None = None, deleted_keys: Collection[str] = ()
) -> None:
    """Undo an export. An edited sidecar will replace the image's keywords, so it keeps an up-to-date copy."""
    _replace(packet, embedded, [], [], tool, deleted_keys)
    packet.clear(DROPPED)
    before = keywords.read_keywords(packet, tool=tool)
    keep_carried = bool(before.carried) and _must_carry(packet, before)
    _strip(packet, before, keep_carried)
    _complete(packet, FIELDS if keep_carried else (), before.owned)
    _keep_emptied(packet, before)
    copied_metadata.release(packet)


def propose(
    packet: Packet,
    embedded: Keywords,
    proposals: Sequence[Keyword],
    accepted: Sequence[Keyword] = (),
    tool: str | None = None,
    deleted_keys: Collection[str] = (),
    min_revision: int = 1,
) -> None:
    """Replace our proposals and the accepted tags, leaving the owner's keywords as they read before.

    `deleted_keys` are those of keywords that the owner has deleted, though some field still holds them.
    """
    _replace(packet, embedded, proposals, accepted, tool, deleted_keys, min_revision)
    if not any(packet.items(name) for name in (PROPOSED, ACCEPTED, CARRIED)):
        copied_metadata.release(packet)


def _replace(
    packet: Packet,
    embedded: Keywords,
    proposals: Sequence[Keyword],
    accepted: Sequence[Keyword],
    tool: str | None,
    deleted_keys: Collection[str],
    min_revision: int = 1,
) -> None:
    earlier, rejected = rejections.last_written(packet), set(rejections.deleted_by_owner(packet))
    dropped = rejections.recorded_revisions(packet, DROPPED) + rejections.dropped_by_tool(packet)
    withheld = {path_key(entry.keyword) for entry in rejections.dropped_twice(packet)}
    proposals = [keyword for keyword in proposals if path_key([BRANCH, *keyword]) not in withheld]
    accepted = [keyword for keyword in accepted if path_key(keyword) not in withheld]
    for name in FIELDS:
        packet.remove(name, [written(keyword, name) for keyword in recorded(packet, ACCEPTED)])
    before = keywords.read_keywords(packet, tool=tool)
    packet.clear(ACCEPTED)
    owned = keywords.without(keywords.combine(embedded, before), ([key] for key in deleted_keys))
    proposals, accepted = keywords.without(proposals, owned), keywords.without(accepted, owned)
    _write_keywords(packet, embedded, before, owned, proposals, accepted, tool)

    # The owner has answered a proposal by deleting it, or by giving the photo that keyword.
    owned_keys, answered = keywords.leaves(owned), rejections.recorded_revisions(packet, ANSWERED)
    answered += [entry for entry in earlier if entry in rejected or tag_key(entry.keyword[-1]) in owned_keys]
    if not (proposals or accepted):  # Only the answers that keep the photo untagged are still of use.
        is_tagged = owned_keys - keywords.partial_keys(
            owned, {*before.faces, *before.proposed, *embedded.faces, *embedded.proposed}
        )
        answered = [entry for entry in answered if tag_key(entry.keyword[-1]) in owned_keys and not is_tagged]
    now = _cleaned([*([BRANCH, *keyword] for keyword in proposals), *accepted])
    _record_revisions(
        packet, now, [entry for entry in earlier if entry not in rejected], answered, min_revision
    )
    still_wanted = withheld.union(map(path_key, now))
    rejections.record_revisions(
        packet, DROPPED, [entry for entry in dropped if path_key(entry.keyword) in still_wanted]
    )


def _record_revisions(
    packet: Packet,
    now: list[Keyword],
    earlier: list[ExportedKeyword],
    answered: list[ExportedKeyword],
    min_revision: int,
) -> None:
    """A keyword keeps its revision for as long as it stays, and new ones share the next."""
    revisions = {path_key(entry.keyword): entry.revision for entry in earlier}
    new_revision = max([min_revision, *(entry.revision + 1 for entry in (*earlier, *answered))])
    entries = {
        path_key(keyword): ExportedKeyword(revisions.get(path_key(keyword), new_revision), keyword)
        for keyword in now
    }
    latest_answers = {path_key(entry.keyword): entry for entry in answered}
    rejections.record_revisions(packet, WRITTEN, entries.values())
    rejections.record_revisions(
        packet, ANSWERED, [entry for key, entry in latest_answers.items() if key not in entries]
    )


def _write_keywords(
    packet: Packet,
    embedded: Keywords,
    before: Keywords,
    owned: list[Keyword],
    proposals: Sequence[Keyword],
    accepted: Sequence[Keyword],
    tool: str | None,
) -> None:
    deleted = keywords.without(before.carried, before.owned)
    follows_image = bool(before.carried) or not before.has_a_say
    must_carry = _must_carry(packet, before)
    mirrors = {entry[0] for entry in recorded(packet, MIRRORED)}
    _finish_deletions(packet, tool)
    _strip(packet, before, keep_carried=False)
    if not follows_image:
        _complete(packet, [name for name in SEPARATORS if name in mirrors], owned)
        _keep_emptied(packet, before)
    if not (proposals or accepted or must_carry):
        return

    # A tool that reads the sidecar may ignore the image, and would lose the keywords inside it.
    if follows_image:
        carried = keywords.without(embedded.owned, keywords.without(before.owned, before.carried))
        record(packet, CARRIED, _cleaned(carried))
        record(packet, DELETED, _cleaned(keywords.without(carried, keywords.without(carried, deleted))))
        for name in FIELDS:
            packet.add(name, [written(keyword, name) for keyword in keywords.without(carried, deleted)])
    if not (proposals or accepted):
        return
    # Its empty lists are about to be filled, and they may be all that overrules the image's keywords.
    if before.is_emptied and not follows_image and (embedded.owned or not keywords.speaks_for_all(packet)):
        record(packet, DELETED, [EMPTIED])
    for name in SEPARATORS:
        # A tool that reads only the first field that is filled would find nothing there but proposals.
        mirror = [] if packet.items(name) else owned
        mirror = mirror + embedded.machine * follows_image
        present = set(packet.items(name))
        texts = [text for keyword in mirror if (text := written(keyword, name)) and text not in present]
        packet.add(name, texts)
        record(packet, MIRRORED, [[name, text] for text in texts])
        packet.add(name, [written([BRANCH, *keyword], name) for keyword in proposals])
    record(packet, ACCEPTED, _cleaned(accepted))
    for name in FIELDS:
        packet.add(name, [written(keyword, name) for keyword in accepted])
    if proposals:
        names = [
            part for keyword in proposals for text in keyword for part in {text, *re.split("[|/]", text)}
        ]
        owned_keys = keywords.leaves(owned)
        unowned = (clean(name) for name in names if tag_key(name) not in owned_keys)
        packet.add(PROPOSED, sorted({BRANCH, *unowned} - {""}))


def _finish_deletions(packet: Packet, tool: str | None) -> None:
    """Only our record shows that the owner has deleted a keyword which other fields still have.

    The record is about to go, so the keyword goes from those too.
    """
    if not packet.has(MIRRORED) or not (deleted := lost_copies(packet, tool)):
        return
    for name in FIELDS:
        texts, separator = packet.items(name), SEPARATORS.get(name, "\0")
        packet.remove(
            name,
            [
                text
                for text in texts
                if not is_proposal(text) and tag_key(text.split(separator)[-1]) in deleted
            ],
        )


def _complete(packet: Packet, names: Sequence[str], owned: list[Keyword]) -> None:
    """A field that we filled stays once the owner has added to it, and must then not lack the others."""
    for name in filter(packet.items, names):
        present = [text.split(SEPARATORS.get(name, "\0")) for text in packet.items(name)]
        packet.add(name, [written(keyword, name) for keyword in keywords.without(owned, present)])


def _keep_emptied(packet: Packet, before: Keywords) -> None:
    """Without an empty list, the keywords inside the image would count again."""
    if before.is_emptied and not packet.has(FLAT) and not keywords.read_keywords(packet).has_a_say:
        packet.put(FLAT, "Bag", [])


def _strip(packet: Packet, before: Keywords, keep_carried: bool) -> None:
    """Remove what we added. Names that a tool has copied from our branch stay, and stay noted as ours."""
    proposed = [text for name in SEPARATORS for text in packet.items(name) if is_proposal(text)] + split_off(
        packet
    )
    names = {*packet.items(PROPOSED), *(part for text in proposed for part in re.split("[|/]", text))}
    ours = {tag_key(name) for name in names} - keywords.leaves(before.owned)
    mirrored = recorded(packet, MIRRORED)
    packet.remove(LIGHTROOM, split_off(packet))
    other_fields.remove_our_branch(packet)
    for name in FIELDS:
        carried = [written(keyword, name) for keyword in before.carried if not keep_carried]
        copies = [entry[-1] for entry in mirrored if entry[0] == name]
        if keywords.speaks_for_all(packet):  # The tool has copied their levels, which must stay a machine's.
            copies = [text for text in copies if not is_machines(text, name)]
        packet.remove(name, [*carried, *copies, *filter(is_proposal, packet.items(name))])
    for name in (PROPOSED, CARRIED, MIRRORED, DELETED):
        packet.clear(name)
    record(packet, DELETED, keywords.without(([name] for name in other_fields.people(packet)), before.owned))
    packet.add(PROPOSED, [text for text in packet.items(FLAT) if tag_key(text) in ours])


def _cleaned(some: Sequence[Keyword]) -> list[Keyword]:
    return [list(map(clean, keyword)) for keyword in some]
