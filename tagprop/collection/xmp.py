"""XMP packets: parsing them within limits, and the lists of text that they hold."""

from collections.abc import Iterable
from typing import Any
from xml.parsers import expat

from lxml import etree

MOST_BYTES = 16 * 2**20
MOST_DEPTH = 100
MOST_ELEMENTS = 200_000

NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "tagprop": "urn:tagprop:xmp:1/",
}
FLAT, LIGHTROOM, DIGIKAM = "dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList"

_TOOLKIT = "TagProp"
_BLANK = f"""<x:xmpmeta xmlns:x="{NAMESPACES["x"]}" x:xmptk="{_TOOLKIT}">
 <rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}">
  <rdf:Description rdf:about=""/>
 </rdf:RDF>
</x:xmpmeta>""".encode()


class BrokenXmp(Exception):
    pass


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise BrokenXmp(f"it has {size:,} bytes, past the limit of {MOST_BYTES:,}")


def _check_structure(data: bytes) -> None:
    """A streaming pass that stops at the first fault, before any tree is built or entity is defined."""
    depth = elements = 0

    def enter(*_: Any) -> None:
        nonlocal depth, elements
        depth, elements = depth + 1, elements + 1
        if depth > MOST_DEPTH or elements > MOST_ELEMENTS:
            raise BrokenXmp(f"it is past the limit of {MOST_DEPTH} levels or {MOST_ELEMENTS:,} elements")

    def leave(*_: Any) -> None:
        nonlocal depth
        depth -= 1

    def refuse(*_: Any) -> None:
        raise BrokenXmp("it has a document type declaration, which XMP does not allow")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.StartDoctypeDeclHandler = (
        enter,
        leave,
        refuse,
    )
    parser.Parse(data, True)


def _qualified(name: str) -> str:
    prefix, _, local = name.partition(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"


class Packet:
    """An XMP packet, which is new and empty where no bytes are given. Edits leave the rest as it is."""

    def __init__(self, data: bytes = _BLANK) -> None:
        check_size(len(data))
        # Writers pad packets with spaces, and some end them as C strings.
        data = data.lstrip() if data[:2] in (b"\xff\xfe", b"\xfe\xff") else data.strip(b"\0 \t\r\n")
        try:
            _check_structure(data)
            parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False)
            self._root = etree.fromstring(data, parser)
        except (expat.ExpatError, etree.XMLSyntaxError, LookupError, ValueError) as error:
            raise BrokenXmp(f"it is not well-formed XML ({error})") from None
        self._rdf: Any = next(self._root.iter(_qualified("rdf:RDF")), None)
        if self._rdf is None:
            raise BrokenXmp("it is XML, but not XMP")

    def _descriptions(self) -> list[Any]:
        return self._rdf.findall(_qualified("rdf:Description"))

    def _properties(self, name: str) -> list[Any]:
        return [
            found for description in self._descriptions() for found in description.findall(_qualified(name))
        ]

    def items(self, name: str) -> list[str]:
        """A list's items. A plain value, as an element or an attribute, is a list of one."""
        texts = [description.get(_qualified(name), "") for description in self._descriptions()]
        for found in self._properties(name):
            texts += ["".join(item.itertext()) for item in list(found.iter(_qualified("rdf:li"))) or [found]]
        return [text.strip() for text in texts if text.strip()]

    def add(self, name: str, texts: Iterable[str]) -> None:
        present = set(self.items(name))
        if new := [text for text in dict.fromkeys(texts) if text and text not in present]:
            container = self._container(name)
            for text in new:
                _append(container, "rdf:li").text = text

    def _container(self, name: str) -> Any:
        for found in self._properties(name):
            for container in found.iterchildren(_qualified("rdf:Bag"), _qualified("rdf:Seq")):
                return container
        plain = self.items(name)
        self.clear(name)
        description = (self._descriptions() or [_append(self._rdf, "rdf:Description")])[0]
        container = _append(_append(description, name), "rdf:Seq" if name == DIGIKAM else "rdf:Bag")
        for text in plain:
            _append(container, "rdf:li").text = text
        return container

    def remove(self, name: str, texts: Iterable[str]) -> None:
        unwanted = set(texts) & set(self.items(name))
        if unwanted and unwanted == set(self.items(name)):
            self.clear(name)
        for found in self._properties(name):
            for item in list(found.iter(_qualified("rdf:li"))):
                if "".join(item.itertext()).strip() in unwanted:
                    _detach(item)

    def clear(self, name: str) -> None:
        for found in self._properties(name):
            _detach(found)
        for description in self._descriptions():
            description.attrib.pop(_qualified(name), None)

    def is_ours_and_empty(self) -> bool:
        about = {_qualified("rdf:about")}
        has_properties = any(
            len(description) or set(description.attrib) - about for description in self._descriptions()
        )
        return self._root.get(_qualified("x:xmptk")) == _TOOLKIT and not has_properties

    def to_bytes(self) -> bytes:
        return etree.tostring(self._root.getroottree(), encoding="utf-8") + b"\n"


def _append(parent: Any, name: str) -> Any:
    """A new last child, on a line of its own."""
    prefix, depth = name.partition(":")[0], len(list(parent.iterancestors()))
    declared = {} if NAMESPACES[prefix] in parent.nsmap.values() else {prefix: NAMESPACES[prefix]}
    closing = parent[-1].tail if len(parent) else "\n" + " " * depth
    indent = parent.text if len(parent) else closing + " "
    if len(parent):
        parent[-1].tail = indent
    parent.text = indent
    child = etree.SubElement(parent, _qualified(name), nsmap=declared)
    child.tail = closing
    return child


def _detach(element: Any) -> None:
    if (before := element.getprevious()) is not None:
        before.tail = element.tail
    element.getparent().remove(element)
