"""An owner's keywords, from one source: an image's own metadata, or a sidecar.

A keyword is its path through a hierarchy, and its tag is the leaf. Our proposals, and other programs'
bookkeeping, are told apart from the owner's keywords here.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, field

from tagprop.collection.hierarchy import is_shorter_form
from tagprop.collection.spelling import tag_key
from tagprop.collection.xmp import DIGIKAM, FLAT, LIGHTROOM, Packet

Keyword = list[str]

BRANCH = "TagProp"
MACHINE_BRANCHES = ("darktable", "auto")
SEPARATORS = {LIGHTROOM: "|", DIGIKAM: "/"}

# What an export notes in a sidecar. docs/sidecars.md describes each.
PROPOSED, CARRIED, MIRRORED = "tagprop:Proposed", "tagprop:Carried", "tagprop:Mirrored"
ACCEPTED = "tagprop:Accepted"

_STORED_NAMES = ("own", "machine", "carried", "problem")  # Of the fields of `Keywords`, in a catalog.


@dataclass
class Keywords:
    owned: list[Keyword] = field(default_factory=list)
    machine: list[Keyword] = field(default_factory=list)
    carried: list[Keyword] = field(default_factory=list)  # Copied from the image by an export.
    problem: str = ""

    def to_text(self) -> str:
        return (
            json.dumps(dict(zip(_STORED_NAMES, astuple(self), strict=True)))
            if any(vars(self).values())
            else ""
        )

    @classmethod
    def from_text(cls, text: str) -> "Keywords":
        return cls(*map(json.loads(text).get, _STORED_NAMES)) if text else cls()


def leaves(keywords: Iterable[Keyword]) -> set[str]:
    return {tag_key(keyword[-1]) for keyword in keywords}


def without(keywords: Iterable[Keyword], others: Iterable[Keyword]) -> list[Keyword]:
    unwanted = leaves(others)
    return [keyword for keyword in keywords if tag_key(keyword[-1]) not in unwanted]


def is_proposal(text: str) -> bool:
    return text.casefold().startswith((f"{BRANCH}|".casefold(), f"{BRANCH}/".casefold()))


def recorded(packet: Packet, name: str) -> list[list[str]]:
    """The items of one of our records, each a JSON list of texts. Spoilt ones are passed over."""
    found = []
    for item in packet.items(name):
        try:
            parts = json.loads(item)
        except (ValueError, RecursionError):
            continue
        if isinstance(parts, list) and parts and all(isinstance(part, str) for part in parts):
            found.append(parts)
    return found


def read_keywords(packet: Packet, *fallbacks: Sequence[str]) -> Keywords:
    """The union of the XMP fields. Where that is empty, the first of the flat lists that is not."""
    mirrored = {tuple(entry) for entry in recorded(packet, MIRRORED)}
    texts = {
        name: [text for text in packet.items(name) if (name, text) not in mirrored] for name in SEPARATORS
    }
    flat = packet.items(FLAT)
    tree = [_split(text, "|") for text in texts[LIGHTROOM]]
    # digiKam cannot tell "AC/DC" from a hierarchy, but the other fields can.
    known = {"/".join(keyword) for keyword in tree} | set(flat)
    tree += [_split(text, "/", flat) for text in texts[DIGIKAM] if text not in known or is_proposal(text)]
    tree += [[text] for text in texts[DIGIKAM] if text in flat and not is_proposal(text)]
    proposals = [keyword for keyword in tree if keyword and tag_key(keyword[0]) == tag_key(BRANCH)]
    machine = [keyword for keyword in tree if len(keyword) > 1 and keyword[0] in MACHINE_BRANCHES]
    owned = [keyword for keyword in tree if keyword and keyword not in proposals and keyword not in machine]

    # Photo tools copy a hierarchy's leaves, and often all its levels, into the flat fields.
    noted = packet.items(PROPOSED)
    copies = {
        tag_key(part) for keyword in proposals for part in ([keyword[0], keyword[-1]] if noted else keyword)
    }
    copies |= {tag_key(text) for text in noted} | {tag_key(part) for keyword in machine for part in keyword}
    copies -= {tag_key(part) for keyword in owned for part in keyword}
    for texts_of_field in (flat, *fallbacks):
        for text in filter(None, map(str.strip, texts_of_field)):
            if "|" in text and text.partition("|")[0] in MACHINE_BRANCHES:
                machine.append(_split(text, "|"))
            elif tag_key(text) not in copies and not is_proposal(text):
                owned.append([text])
        if owned:
            break
    # Tools keep `dc:subject` up to date, but may leave a deleted keyword in a field that we filled.
    carried = recorded(packet, CARRIED)
    owned = without(owned, without(carried, [[text] for text in flat]))
    return Keywords(once_each(owned), once_each(machine), carried)


def once_each(keywords: Iterable[Keyword]) -> list[Keyword]:
    """Each keyword in its fullest form. Two branches that end in the same leaf are both kept."""
    by_leaf: dict[str, list[Keyword]] = {}
    for keyword in keywords:
        kept = by_leaf.setdefault(tag_key(keyword[-1]), [])
        if not any(is_shorter_form(keyword, other) for other in kept):
            kept[:] = [*(other for other in kept if not is_shorter_form(other, keyword)), keyword]
    return [keyword for kept in by_leaf.values() for keyword in kept]


def _split(text: str, separator: str, whole_leaves: Sequence[str] = ()) -> Keyword:
    leaf = max((leaf for leaf in whole_leaves if text.endswith(separator + leaf)), key=len, default="")
    return [part.strip() for part in [*text.removesuffix(leaf).split(separator), leaf] if part.strip()]


def choose(sidecars: Sequence[Keywords]) -> int:
    """Which of a photo's sidecars counts: the first with keywords of its own, else one that we filled."""
    ranks = [
        2 if without(sidecar.owned, sidecar.carried) else 1 if sidecar.carried else 0 for sidecar in sidecars
    ]
    return ranks.index(max(ranks))


def combine(embedded: Keywords, sidecar: Keywords) -> list[Keyword]:
    """A sidecar's keywords replace the image's, unless we carried them over: then edits to either count."""
    if not sidecar.carried:
        return sidecar.owned or embedded.owned
    deleted = without(sidecar.carried, sidecar.owned)
    return once_each(without(sidecar.owned, sidecar.carried) + without(embedded.owned, deleted))
