"""Keywords in XMP outside the three usual fields: other programs' hierarchies, and the names of people."""

from collections.abc import Iterator
from typing import Any

from lxml import etree

from tagprop.collection.our_records import BRANCH, is_proposal
from tagprop.collection.xmp import Packet, member_of, qualified

WINDOWS_FIELDS = ("MicrosoftPhoto:LastKeywordXMP", "MicrosoftPhotoOld:LastKeywordXMP")
_SEPARATORS = dict.fromkeys(WINDOWS_FIELDS, "/")
_SEPARATORS |= dict.fromkeys(["mediapro:CatalogSets", "expressionmedia:CatalogSets", "acdsee:keywords"], "|")
_CATEGORIES = "acdsee:categories"
# A region's name, and the member that says what kind of region it is.
_REGIONS = {"mwg-rs:Name": "mwg-rs:Type", "acdsee-rs:Name": "acdsee-rs:Type", "MPReg:PersonDisplayName": ""}
_NAMED_KINDS = ("", "face", "pet")
_NO_NAMES = ("", "unknown", "unconfirmed", "ignored")  # digiKam's, for a face that no one has named.


def other_hierarchies(packet: Packet) -> list[list[str]]:
    """Those of Windows, iView and its heirs, ACDSee, and the Metadata Working Group."""
    found = [
        text.split(separator)
        for name, separator in _SEPARATORS.items()
        if packet.may_have(name.partition(":")[0])
        for text in packet.items(name)
    ]
    for text in packet.items(_CATEGORIES) if packet.may_have("acdsee") else ():
        found += _categories(text)
    if packet.may_have("mwg-kw"):
        found += map(_path_to, filter(_is_applied, packet.structures("mwg-kw:Keyword")))
    return list(filter(None, ([part.strip() for part in keyword if part.strip()] for keyword in found)))


def remove_our_branch(packet: Packet) -> None:
    """digiKam copies every tag into these fields, and reads them where its own is empty."""
    for name in _SEPARATORS:
        packet.remove(name, list(filter(is_proposal, packet.items(name))))
    for text in packet.items(_CATEGORIES):
        root = _parsed_categories(text)
        if ours := [category for category in root if category.text == BRANCH]:
            for category in ours:
                root.remove(category)
            packet.clear(_CATEGORIES)
            packet.put(_CATEGORIES, "", [etree.tostring(root, encoding="unicode")])


def people(packet: Packet) -> list[str]:
    names = packet.items("Iptc4xmpExt:PersonInImage") if packet.may_have("Iptc4xmpExt") else []
    for name, kind in _REGIONS.items():
        for region in packet.structures(name) if packet.may_have(name.partition(":")[0]) else ():
            if not kind or member_of(region, kind).casefold() in _NAMED_KINDS:
                names.append(member_of(region, name))
    return [name for name in names if name.casefold() not in _NO_NAMES]


def _parsed_categories(text: str) -> Any:
    """ACDSee keeps a document of its own in the property."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, recover=True)
    root = etree.fromstring(text.encode(), parser) if text.startswith("<Categories") else None
    return etree.Element("Categories") if root is None else root


def _categories(text: str) -> Iterator[list[str]]:
    for category in _parsed_categories(text).iter("Category"):
        if category.get("Assigned") == "1":
            yield [level.text or "" for level in [category, *category.iterancestors("Category")]][::-1]


def _is_applied(keyword: Any) -> bool:
    is_leaf = keyword.find(qualified("mwg-kw:Children")) is None
    return (member_of(keyword, "mwg-kw:Applied") or str(is_leaf)).casefold() == "true"


def _path_to(keyword: Any) -> list[str]:
    return [member_of(level, "mwg-kw:Keyword") for level in [keyword, *keyword.iterancestors()]][::-1]
