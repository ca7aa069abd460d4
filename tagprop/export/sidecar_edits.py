"""Writing proposals and accepted tags into a sidecar's packet, and taking them out again.

`propose` and `withdraw` both remove what the last export added, and then write afresh. The owner's keywords
must read the same before and after. `Record` describes the notes that make this possible.
"""

import re
from collections.abc import Collection, Sequence

from tagprop.sources.metadata import copied_metadata
from tagprop.sources.names.hierarchy import path_key
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp import keywords, old_releases, other_fields, records, rejections
from tagprop.sources.xmp.deletions import deleted_copies
from tagprop.sources.xmp.keywords import Keyword, Keywords
from tagprop.sources.xmp.packets import FLAT, LIGHTROOM, Packet, clean, qualified
from tagprop.sources.xmp.records import BRANCH, EMPTIED, FIELDS, SEPARATORS, Record, is_proposal
from tagprop.sources.xmp.rejections import ExportedKeyword


def state(packet: Packet) -> dict[str, list[str]]:
    """All that an edit may change, without order or layout. An equal state means that no write is needed."""
    # A sidecar of an earlier release is not rewritten only to give it the record of revisions.
    revisions = [f"{entry.revision} {path_key(entry.keyword)}" for entry in rejections.last_written(packet)]
    return packet.properties() | {qualified(Record.WRITTEN): sorted(revisions)}


def shown_keywords(packet: Packet) -> set[str]:
    """The keywords of all three fields as a person would list them: each once, with `|` between levels."""
    paths: dict[str, str] = {}
    for name, separator in SEPARATORS.items():
        for text in packet.items(name):
            paths.setdefault(path_key([text]), text.replace(separator, "|"))
    levels = {level for key in paths for level in key.split("|")}
    only_flat = {text for text in packet.items(FLAT) if not levels.issuperset(path_key([text]).split("|"))}
    return only_flat.union(paths.values())


def has_our_records(packet: Packet) -> bool:
    has_branch = any(is_proposal(text) for name in FIELDS for text in packet.items(name))
    return has_branch or any(map(packet.items, Record))


def _is_taken_over(packet: Packet, sidecar: Keywords) -> bool:
    """Whether a tool has written the sidecar, which then stays and must keep the carried keywords."""
    people = [[name] for name in other_fields.people(packet)]
    owned, carried = (keywords.without(some, people) for some in (sidecar.owned, sidecar.carried))
    has_edits = set(map(tuple, owned)) != set(map(tuple, carried))
    return has_edits or keywords.lists_all_keywords(packet) or copied_metadata.is_edited(packet)


def copy_metadata(packet: Packet, metadata: Packet, embedded: Keywords) -> None:
    """Copy the image's metadata. A face whose name is no longer a keyword is recorded as deleted."""
    before = set(other_fields.people(packet))
    copied_metadata.update_copies(packet, metadata)
    new = [[name] for name in other_fields.people(packet) if name not in before]
    records.append(packet, Record.DELETED, keywords.without(new, embedded.owned))


def withdraw(
    packet: Packet, embedded: Keywords, tool: str | None = None, deleted_keys: Collection[str] = ()
) -> None:
    """Undo an export. An edited sidecar will replace the image's keywords, so it keeps an up-to-date copy."""
    _replace(packet, embedded, [], [], tool, deleted_keys)
    packet.clear(Record.DROPPED)
    before = keywords.read_keywords(packet, tool=tool)
    keep_carried = bool(before.carried) and _is_taken_over(packet, before)
    _remove_additions(packet, before, keep_carried)
    _fill_up_fields(packet, FIELDS if keep_carried else (), before.owned)
    _keep_emptied(packet, before)
    copied_metadata.remove_copies(packet)


def propose(
    packet: Packet,
    embedded: Keywords,
    proposals: Sequence[Keyword],
    accepted: Sequence[Keyword] = (),
    tool: str | None = None,
    deleted_keys: Collection[str] = (),
    min_revision: int = 1,
) -> None:
    """Replace our proposals and the accepted tags in a packet.

    `embedded` has the keywords that the photo would have without this sidecar. `deleted_keys` are the keys of
    keywords that the owner has deleted, though some field still holds them.
    """
    _replace(packet, embedded, proposals, accepted, tool, deleted_keys, min_revision)
    if not any(packet.items(name) for name in (Record.PROPOSED, Record.ACCEPTED, Record.CARRIED)):
        copied_metadata.remove_copies(packet)


def _replace(
    packet: Packet,
    embedded: Keywords,
    proposals: Sequence[Keyword],
    accepted: Sequence[Keyword],
    tool: str | None,
    deleted_keys: Collection[str],
    min_revision: int = 1,
) -> None:
    """Replace the last export's keywords with new ones, and update the records of what was answered."""
    earlier = rejections.last_written(packet)
    rejected = set(rejections.deleted_by_owner(packet))
    dropped = rejections.recorded_revisions(packet, Record.DROPPED) + rejections.dropped_by_tool(packet)
    withheld = {path_key(entry.keyword) for entry in rejections.dropped_twice(packet)}
    proposals = [keyword for keyword in proposals if path_key([BRANCH, *keyword]) not in withheld]
    accepted = [keyword for keyword in accepted if path_key(keyword) not in withheld]

    # Accepted tags look like the owner's keywords, so they must go before those are read.
    for name in FIELDS:
        packet.remove(name, _items(records.read(packet, Record.ACCEPTED), name))
    before = keywords.read_keywords(packet, tool=tool)
    packet.clear(Record.ACCEPTED)
    owned = keywords.without(keywords.combine(embedded, before), ([key] for key in deleted_keys))
    proposals, accepted = keywords.without(proposals, owned), keywords.without(accepted, owned)
    _write_keywords(packet, embedded, before, owned, proposals, accepted, tool)

    # The owner has answered a proposal by deleting it, or by giving the photo that keyword.
    owned_keys, answered = keywords.leaves(owned), rejections.recorded_revisions(packet, Record.ANSWERED)
    answered += [entry for entry in earlier if entry in rejected or tag_key(entry.keyword[-1]) in owned_keys]
    if not (proposals or accepted):  # Only the answers that keep the photo untagged are still of use.
        partial = {*before.faces, *before.proposed, *embedded.faces, *embedded.proposed}
        is_tagged = owned_keys - keywords.partial_keys(owned, partial)
        answered = [entry for entry in answered if tag_key(entry.keyword[-1]) in owned_keys and not is_tagged]
    current = _cleaned([*([BRANCH, *keyword] for keyword in proposals), *accepted])
    not_rejected = [entry for entry in earlier if entry not in rejected]
    _record_revisions(packet, current, not_rejected, answered, min_revision)
    still_wanted = withheld.union(map(path_key, current))
    dropped = [entry for entry in dropped if path_key(entry.keyword) in still_wanted]
    rejections.record_revisions(packet, Record.DROPPED, dropped)


def _record_revisions(
    packet: Packet,
    current: list[Keyword],
    earlier: list[ExportedKeyword],
    answered: list[ExportedKeyword],
    min_revision: int,
) -> None:
    """A keyword keeps its revision for as long as it stays, and new keywords share the next revision."""
    revisions = {path_key(entry.keyword): entry.revision for entry in earlier}
    new_revision = max([min_revision, *(entry.revision + 1 for entry in (*earlier, *answered))])
    by_key = {path_key(keyword): keyword for keyword in current}
    written = [ExportedKeyword(revisions.get(key, new_revision), keyword) for key, keyword in by_key.items()]
    rejections.record_revisions(packet, Record.WRITTEN, written)
    answers = {key: entry for entry in answered if (key := path_key(entry.keyword)) not in by_key}
    rejections.record_revisions(packet, Record.ANSWERED, answers.values())


def _write_keywords(
    packet: Packet,
    embedded: Keywords,
    before: Keywords,
    owned: list[Keyword],
    proposals: Sequence[Keyword],
    accepted: Sequence[Keyword],
    tool: str | None,
) -> None:
    """Rewrite the fields. `before` has the sidecar's keywords so far, and `owned` the photo's."""
    follows_image = bool(before.carried) or not before.is_decisive
    is_taken_over = _is_taken_over(packet, before)
    mirrored_fields = {entry[0] for entry in records.read(packet, Record.MIRRORED)}
    _finish_deletions(packet, tool)
    _remove_additions(packet, before, keep_carried=False)
    if not follows_image:
        _fill_up_fields(packet, [name for name in SEPARATORS if name in mirrored_fields], owned)
        _keep_emptied(packet, before)
    elif proposals or accepted or is_taken_over:
        _carry(packet, embedded, before)
    if not (proposals or accepted):
        return
    # The empty lists are about to be filled, and they may be all that overrules the image's keywords.
    needs_mark = embedded.owned or not keywords.lists_all_keywords(packet)
    if before.is_emptied and not follows_image and needs_mark:
        records.append(packet, Record.DELETED, [EMPTIED])
    for name in SEPARATORS:
        # A tool that reads only the first field that is filled would find nothing there but proposals.
        mirror = ([] if packet.items(name) else owned) + (embedded.machine if follows_image else [])
        present = {"", *packet.items(name)}
        texts = [text for text in _items(mirror, name) if text not in present]
        packet.add(name, texts)
        records.append(packet, Record.MIRRORED, [[name, text] for text in texts])
        packet.add(name, _items([[BRANCH, *keyword] for keyword in proposals], name))
    records.append(packet, Record.ACCEPTED, _cleaned(accepted))
    for name in FIELDS:
        packet.add(name, _items(accepted, name))
    if proposals:
        levels = [level for keyword in proposals for level in keyword]
        names = {*levels, *(part for level in levels for part in re.split("[|/]", level))}
        owned_keys = keywords.leaves(owned)
        unowned = (clean(name) for name in names if tag_key(name) not in owned_keys)
        packet.add(Record.PROPOSED, sorted({BRANCH, *unowned} - {""}))


def _carry(packet: Packet, embedded: Keywords, before: Keywords) -> None:
    """Copy the image's keywords into the sidecar, as a tool that finds a sidecar may ignore the image."""
    added_by_owner = keywords.without(before.owned, before.carried)
    deleted_by_owner = keywords.without(before.carried, before.owned)
    carried = keywords.without(embedded.owned, added_by_owner)
    kept = keywords.without(carried, deleted_by_owner)
    records.append(packet, Record.CARRIED, _cleaned(carried))
    records.append(packet, Record.DELETED, _cleaned(keywords.without(carried, kept)))
    for name in FIELDS:
        packet.add(name, _items(kept, name))


def _finish_deletions(packet: Packet, tool: str | None) -> None:
    """Remove a keyword from all fields if the owner has deleted one copy, as our record of that will go."""
    if not packet.has(Record.MIRRORED) or not (deleted := deleted_copies(packet, tool)):
        return
    for name in FIELDS:
        texts = [text for text in packet.items(name) if not is_proposal(text)]
        packet.remove(name, [text for text in texts if tag_key(records.levels_in(text, name)[-1]) in deleted])


def _fill_up_fields(packet: Packet, names: Sequence[str], owned: list[Keyword]) -> None:
    """Give all the owner's keywords to fields that we created, and that stay as the owner added to them."""
    for name in filter(packet.items, names):
        present = [records.levels_in(text, name) for text in packet.items(name)]
        packet.add(name, _items(keywords.without(owned, present), name))


def _keep_emptied(packet: Packet, before: Keywords) -> None:
    """Keep an empty list in a sidecar that the owner emptied, or the image's keywords would count again."""
    if before.is_emptied and not packet.has(FLAT) and not keywords.read_keywords(packet).is_decisive:
        packet.put(FLAT, "Bag", [])


def _remove_additions(packet: Packet, before: Keywords, keep_carried: bool) -> None:
    """Remove what we added. Names that a tool has copied from our branch stay, and stay noted as ours."""
    fragments = old_releases.comma_fragments(packet)
    proposed = [text for name in SEPARATORS for text in packet.items(name) if is_proposal(text)]
    levels = [level for text in proposed + fragments for level in re.split("[|/]", text)]
    our_keys = set(map(tag_key, packet.items(Record.PROPOSED) + levels)) - keywords.leaves(before.owned)
    mirrored = records.read(packet, Record.MIRRORED)
    packet.remove(LIGHTROOM, fragments)
    other_fields.remove_our_branch(packet)
    for name in FIELDS:
        carried = [] if keep_carried else _items(before.carried, name)
        copies = [entry[-1] for entry in mirrored if entry[0] == name]
        if keywords.lists_all_keywords(packet):  # Without these, flat copies would read as the owner's.
            copies = [text for text in copies if not records.is_machine_keyword(text, name)]
        packet.remove(name, [*carried, *copies, *filter(is_proposal, packet.items(name))])
    for name in (Record.PROPOSED, Record.CARRIED, Record.MIRRORED, Record.DELETED):
        packet.clear(name)
    people = [[name] for name in other_fields.people(packet)]
    records.append(packet, Record.DELETED, keywords.without(people, before.owned))
    packet.add(Record.PROPOSED, [text for text in packet.items(FLAT) if tag_key(text) in our_keys])


def _items(some: Sequence[Keyword], field: str) -> list[str]:
    return [records.item_text(keyword, field) for keyword in some]


def _cleaned(some: Sequence[Keyword]) -> list[Keyword]:
    return [list(map(clean, keyword)) for keyword in some]
