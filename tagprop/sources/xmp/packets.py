"""Parsing, reading and editing XMP packets. Size and depth are limited, and entities are refused."""

import copy
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any
from xml.parsers import expat

from lxml import etree

MAX_BYTES = 16 * 2**20
MAX_DEPTH = 100
MAX_ELEMENTS = 200_000

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "exifEX": "http://cipa.jp/exif/1.0/",
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "pdf": "http://ns.adobe.com/pdf/1.3/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "darktable": "http://darktable.sf.net/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "MicrosoftPhotoOld": "http://ns.microsoft.com/photo/1.0",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "expressionmedia": "http://ns.microsoft.com/expressionmedia/1.0/",
    "acdsee": "http://ns.acdsee.com/iptc/1.0/",
    "acdsee-rs": "http://ns.acdsee.com/regions/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "acdsee-stArea": "http://ns.acdsee.com/sType/Area#",
    "mwg-kw": "http://www.metadataworkinggroup.com/schemas/keywords/",
    "tagprop": "urn:tagprop:xmp:1/",
}
FLAT, LIGHTROOM, DIGIKAM = "dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList"

TOOLKIT = "TagProp"
# darktable splits `lr:hierarchicalSubject` at commas, so one is written there as this, and read back as one.
SMALL_COMMA = "\ufe50"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_BLANK = f"""<x:xmpmeta xmlns:x="{NAMESPACES["x"]}" x:xmptk="{TOOLKIT}">
 <rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}">
  <rdf:Description rdf:about=""/>
 </rdf:RDF>
</x:xmpmeta>""".encode()


class BrokenXmp(Exception):
    """A packet cannot be read. The message is a clause that says why."""


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise BrokenXmp(f"it has {size:,} bytes, past the limit of {MAX_BYTES:,}")


def _validated(data: bytes) -> bytes:
    """Check the XML in one streaming pass, which stops at the first fault before any tree is built.

    Return the data without trailing junk, which a program may leave when it overwrites a longer packet.
    """
    depth = elements = last_end_tag = 0

    def enter(*_: Any) -> None:
        nonlocal depth, elements
        depth, elements = depth + 1, elements + 1
        if depth > MAX_DEPTH or elements > MAX_ELEMENTS:
            raise BrokenXmp(f"it is past the limit of {MAX_DEPTH} levels or {MAX_ELEMENTS:,} elements")

    def leave(*_: Any) -> None:
        nonlocal depth, last_end_tag
        depth, last_end_tag = depth - 1, parser.CurrentByteIndex

    def refuse(*_: Any) -> None:
        raise BrokenXmp("it has a document type declaration, which XMP does not allow")

    parser = expat.ParserCreate()
    parser.StartElementHandler = enter
    parser.EndElementHandler = leave
    parser.StartDoctypeDeclHandler = refuse
    try:
        parser.Parse(data, True)
    except expat.ExpatError:
        end = data.find(b">", last_end_tag) + 1
        # A second whole packet is no junk, and an edit must not drop it.
        if depth or not elements or b"<rdf:RDF" in data[end:]:
            raise
        return data[:end]
    return data


def qualified(name: str) -> str:
    """Expand `prefix:name` to lxml's `{namespace}name`. A name that is expanded already stays as it is."""
    prefix, _, local = name.partition(":")
    return name if name.startswith("{") else f"{{{NAMESPACES[prefix]}}}{local}"


def member_of(structure: Any, name: str) -> str:
    return (structure.get(qualified(name)) or structure.findtext(qualified(name)) or "").strip()


def _is_content(attribute: str) -> bool:
    return attribute.startswith("{") and not attribute.startswith((qualified("rdf:"), _LANGUAGE))


def clean(text: str) -> str:
    """Replace the characters that XML cannot hold, and strip outer spaces."""
    return _NOT_IN_XML.sub("\ufffd", text).strip()


def escape_commas(text: str, field: str) -> str:
    return text.replace(",", SMALL_COMMA) if field == LIGHTROOM else text


def _text(element: Any) -> str:
    return "".join(element.itertext()).replace(SMALL_COMMA, ",").strip()


def _as_xml(data: bytes) -> bytes:
    """Convert a packet from any form of Unicode to UTF-8, and cut off its padding and null bytes."""
    if not (encoding := json.detect_encoding(data)).startswith("utf-8"):
        data = re.sub(r"\A<\?xml\s[^>]*>", "", data.decode(encoding, "ignore").lstrip()).encode()
    ending = re.search(rb"<\?xpacket end=[^>]{0,20}>", data)
    return data[: ending.end() if ending else None].strip(b"\0 \t\r\n")


class Packet:
    """An XMP document, which is new and empty if no bytes are given. An edit changes nothing else in it.

    >>> packet = Packet()
    >>> packet.add("dc:subject", ["sea", "sky"])
    >>> Packet(packet.to_bytes()).items("dc:subject")
    ['sea', 'sky']
    """

    def __init__(self, data: bytes = _BLANK) -> None:
        check_size(len(data))
        parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False, huge_tree=True)
        try:
            data = _validated(_as_xml(data))
            self._root = etree.fromstring(data, parser)
        except (expat.ExpatError, etree.XMLSyntaxError, LookupError, ValueError) as error:
            raise BrokenXmp(f"it is not well-formed XML ({error})") from None
        self._rdf: Any = next(self._root.iter(qualified("rdf:RDF")), None)
        if self._rdf is None:
            raise BrokenXmp("it is XML, but not XMP")
        self._unindented: Any = None  # The description that has had properties copied into it.

    def __deepcopy__(self, memo: Any) -> "Packet":
        duplicate = Packet()
        duplicate.absorb(self)
        return duplicate

    @property
    def toolkit(self) -> str:
        """The name of the library that last wrote the packet."""
        return self._root.get(qualified("x:xmptk"), "")

    def _descriptions(self) -> list[Any]:
        return list(self._rdf.iterchildren(qualified("rdf:Description")))

    def _properties(self, name: str) -> list[Any]:
        return [found for parent in self._descriptions() for found in parent.iterchildren(qualified(name))]

    def items(self, name: str) -> list[str]:
        """The items of a list property. A plain value, as an element or an attribute, is a list of one."""
        texts = [description.get(qualified(name), "") for description in self._descriptions()]
        for found in self._properties(name):
            texts += map(_text, list(found.iter(qualified("rdf:li"))) or [found])
        return [text.strip() for text in texts if text.strip()]

    def has(self, name: str) -> bool:
        """Whether the packet has a property, even an empty one."""
        is_attribute = any(qualified(name) in description.attrib for description in self._descriptions())
        return is_attribute or bool(self._properties(name))

    def names(self) -> set[str]:
        """The qualified names of the properties."""
        in_descriptions = ([*node.keys(), *(child.tag for child in node)] for node in self._descriptions())
        return {name for names in in_descriptions for name in names}

    def structures(self, member: str) -> list[Any]:
        """The XMP structures that have `member`, at any depth and in any of RDF's notations."""
        prefix = member.partition(":")[0]
        return self._rdf.xpath(f".//*[@{member} or {member}]", namespaces={prefix: NAMESPACES[prefix]})

    def properties(self) -> dict[str, list[str]]:
        """The texts in each property, by qualified name. They are sorted, to be the same in any notation."""
        found: dict[str, list[str]] = {}
        for description in self._descriptions():
            found |= {name: [text.strip()] for name, text in description.items() if _is_content(name)}
            for element in description.iterchildren("*"):
                nodes = list(element.iter("*"))
                texts = [text for node in nodes for name, text in node.items() if _is_content(name)]
                texts += [node.text or "" for node in nodes]
                found.setdefault(element.tag, []).extend(filter(None, map(str.strip, texts)))
        return {name: sorted(texts) for name, texts in found.items()}

    def absorb(self, other: "Packet") -> None:
        """Copy all properties of another packet into this one."""
        self._rdf.extend(map(copy.deepcopy, other._descriptions()))

    def copy_from(self, other: "Packet", name: str) -> None:
        """Copy a property with its prefixes, as Exiv2 goes by those where it does not know a namespace."""
        home = self.first_description()
        for description in other._descriptions():
            if name in description.attrib:
                prefixes = {prefix: uri for prefix, uri in description.nsmap.items() if f"{{{uri}}}" in name}
                etree.SubElement(home, name, nsmap=prefixes).text = description.get(name)
            home.extend(map(copy.deepcopy, description.findall(name)))
        self._unindented = home

    def put(self, name: str, kind: str, texts: Sequence[str]) -> None:
        """Set a property. `kind` is the type of list (`Bag`, `Seq` or `Alt`), or "" for a plain value."""
        self.clear(name)
        element = append_element(self.first_description(), name)
        if not kind:
            element.text = clean(texts[0])
            return
        container = append_element(element, f"rdf:{kind}")
        for text in texts[:1] if kind == "Alt" else texts:
            (item := append_element(container, "rdf:li")).text = clean(text)
            item.attrib.update({_LANGUAGE: "x-default"} if kind == "Alt" else {})

    def first_description(self) -> Any:
        return (self._descriptions() or [append_element(self._rdf, "rdf:Description")])[0]

    def add(self, name: str, texts: Iterable[str]) -> None:
        """Append the texts that a list property lacks, and create the property if necessary."""
        present = set(self.items(name))
        if new := [text for text in dict.fromkeys(texts) if text and text not in present]:
            container = self._container(name)
            for text in new:
                append_element(container, "rdf:li").text = escape_commas(text, name)

    def _container(self, name: str) -> Any:
        for found in self._properties(name):
            for container in found.iterchildren(qualified("rdf:Bag"), qualified("rdf:Seq")):
                return container
        self.put(name, "Seq" if name == DIGIKAM else "Bag", self.items(name))  # Any plain value is an item.
        return self._container(name)

    def remove(self, name: str, texts: Iterable[str]) -> None:
        """Remove some items from a list property. If none is left, remove the property too."""
        unwanted = set(texts) & set(self.items(name))
        if unwanted and unwanted == set(self.items(name)):
            self.clear(name)
        for found in self._properties(name):
            for item in list(found.iter(qualified("rdf:li"))):
                if _text(item) in unwanted:
                    detach(item)

    def clear(self, name: str) -> None:
        for found in self._properties(name):
            detach(found)
        for description in self._descriptions():
            description.attrib.pop(qualified(name), None)

    def is_ours_and_empty(self) -> bool:
        about = {qualified("rdf:about")}
        has_properties = any(len(node) or set(node.attrib) - about for node in self._descriptions())
        return self.toolkit == TOOLKIT and not has_properties

    def to_bytes(self) -> bytes:
        if self._unindented is not None:
            etree.indent(self._unindented, " ", level=len(list(self._unindented.iterancestors())))
        return etree.tostring(self._root.getroottree(), encoding="utf-8") + b"\n"


def append_element(parent: Any, name: str) -> Any:
    """Append a child element, on a line of its own."""
    prefix, depth = name.partition(":")[0], len(list(parent.iterancestors()))
    declared = {} if NAMESPACES[prefix] in parent.nsmap.values() else {prefix: NAMESPACES[prefix]}
    last = next(parent.iterchildren(reversed=True), None)  # lxml's `len` would count all the children.
    if last is None:
        closing = "\n" + " " * depth
        parent.text = closing + " "
    else:
        closing, last.tail = last.tail, parent.text
    child = etree.SubElement(parent, qualified(name), nsmap=declared)
    child.tail = closing
    return child


def detach(element: Any) -> None:
    if (before := element.getprevious()) is not None:
        before.tail = element.tail
    element.clear()  # lxml takes quadratic time to move a whole list away from its namespaces.
    element.getparent().remove(element)
