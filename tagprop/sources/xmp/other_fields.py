"""Keywords in XMP outside the three usual fields: other programs' hierarchies, and the names of people."""

import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from lxml import etree

from tagprop.sources.xmp.packets import Packet, member_of, qualified
from tagprop.sources.xmp.records import BRANCH, is_proposal
from tagprop.sources.xmp.regions import owners_regions

WINDOWS_FIELDS = ("MicrosoftPhoto:LastKeywordXMP", "MicrosoftPhotoOld:LastKeywordXMP")
_WINDOWS_IPTC_FIELDS = ("MicrosoftPhoto:LastKeywordIPTC", "MicrosoftPhotoOld:LastKeywordIPTC")
_SEPARATORS = dict.fromkeys([*WINDOWS_FIELDS, *_WINDOWS_IPTC_FIELDS], "/")
_SEPARATORS |= dict.fromkeys(["mediapro:CatalogSets", "expressionmedia:CatalogSets", "acdsee:keywords"], "|")
_CATEGORIES = "acdsee:categories"
# digiKam's marks for a face that no one has named, and the tag that it keeps them under. It translates both.
_FACE_MARKS = {
    *("unknown", "unconfirmed", "ignored"),
    *("unbekannt", "unbestätigt", "nicht bestätigt", "ignoriert"),
    *("inconnu", "non confirmé", "ignoré"),
    *("desconocido", "sin confirmar", "ignorado"),
}
PEOPLE_TAGS = ("people", "personen", "personnes", "personas")
# Fields that hold all of a photo's keywords in one text. ExifTool's `-XMP:Keywords` writes the first.
JOINED_FIELDS = ("pdf:Keywords", "xmp:Keywords")


def other_hierarchies(packet: Packet) -> list[list[str]]:
    """The keywords in the fields of Windows, iView, ACDSee, the Metadata Working Group and PDF."""
    found = [text.split(separator) for name, separator in _SEPARATORS.items() for text in packet.items(name)]
    for text in packet.items(_CATEGORIES):
        found += _categories(text)
    level_of = cache(partial(member_of, name="mwg-kw:Keyword"))  # Many keywords share their ancestors.
    for keyword in filter(_is_applied, packet.structures("mwg-kw:Keyword")):
        found.append([level_of(level) for level in [keyword, *keyword.iterancestors()]][::-1])
    joined = (text for name in JOINED_FIELDS for text in packet.items(name))
    found += (item.split("|") for text in joined for item in re.split("[;,]", text.replace('"', "")))
    return list(filter(None, ([part.strip() for part in keyword if part.strip()] for keyword in found)))


def remove_our_branch(packet: Packet) -> None:
    """Remove proposals from other programs' fields. digiKam copies them there, and may read them back."""
    for name in _SEPARATORS:
        packet.remove(name, list(filter(is_proposal, packet.items(name))))
    for text in packet.items(_CATEGORIES):
        root = _parsed_categories(text)
        if ours := [category for category in root if category.text == BRANCH]:
            for category in ours:
                root.remove(category)
            packet.put(_CATEGORIES, "", [etree.tostring(root, encoding="unicode")])


def people(packet: Packet) -> list[str]:
    """The names on the faces and pets in a photo."""
    return [name for name in _names_on_faces(packet) if name and name.casefold() not in _FACE_MARKS]


def without_face_marks(packet: Packet, keywords: list[list[str]]) -> list[list[str]]:
    """Remove digiKam's marks for unnamed faces, which it copies as `People|Ignored` and as `Ignored`.

    The same word in another branch is the owner's, and so is a flat one where nothing shows it to be a mark.
    """

    def is_mark(keyword: list[str]) -> bool:
        is_under_people = len(keyword) == 2 and keyword[0].casefold() in PEOPLE_TAGS
        return is_under_people and keyword[-1].casefold() in _FACE_MARKS

    if not any(keyword[-1].casefold() in _FACE_MARKS for keyword in keywords):
        return keywords
    marks = _FACE_MARKS.intersection(map(str.casefold, _names_on_faces(packet)))
    marks.update(keyword[-1].casefold() for keyword in filter(is_mark, keywords))
    kept = [keyword for keyword in keywords if not is_mark(keyword)]
    return [keyword for keyword in kept if len(keyword) > 1 or keyword[0].casefold() not in marks]


def _names_on_faces(packet: Packet) -> list[str]:
    on_regions = [region.name for region in owners_regions(packet) if region.is_someone]
    return packet.items("Iptc4xmpExt:PersonInImage") + on_regions


def _parsed_categories(text: str) -> Any:
    """Parse the XML document that ACDSee keeps as text inside its property."""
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
