"""The metadata inside an image file: its keywords, and all that a sidecar would hide."""

import copy
from typing import IO

from PIL import ExifTags

from tagprop.collection import dates, xmp
from tagprop.collection.containers import blocks_in
from tagprop.collection.iptc import KEYWORDS, Iptc
from tagprop.collection.keywords import GUESSED_ENCODING, Keywords, Rules, read_keywords

_RATING = 0x4746
_Tag = ExifTags.Base
# Each XMP property, with its kind of list, and the IPTC dataset and the EXIF tags that may say the same.
_COUNTERPARTS: dict[str, tuple[str, int, tuple[int, ...]]] = {
    "dc:title": ("Alt", 5, (_Tag.XPTitle,)),
    "dc:description": ("Alt", 120, (_Tag.ImageDescription, _Tag.XPComment)),
    "dc:creator": ("Seq", 80, (_Tag.Artist, _Tag.XPAuthor)),
    "dc:rights": ("Alt", 116, (_Tag.Copyright,)),
    "xmp:Rating": ("", 0, (_RATING,)),
    "photoshop:Instructions": ("", 40, ()),
    "photoshop:AuthorsPosition": ("", 85, ()),
    "photoshop:City": ("", 90, ()),
    "Iptc4xmpCore:Location": ("", 92, ()),
    "photoshop:State": ("", 95, ()),
    "Iptc4xmpCore:CountryCode": ("", 100, ()),
    "photoshop:Country": ("", 101, ()),
    "photoshop:TransmissionReference": ("", 103, ()),
    "photoshop:Headline": ("", 105, ()),
    "photoshop:Credit": ("", 110, ()),
    "photoshop:Source": ("", 115, ()),
    "photoshop:CaptionWriter": ("", 122, ()),
}
_OF_WINDOWS = (_Tag.XPTitle, _Tag.XPComment, _Tag.XPAuthor, _Tag.XPKeywords)


class Embedded:
    def __init__(self, file: IO[bytes], name: str, rules: Rules) -> None:
        blocks, self._packet, self._rules = blocks_in(file, name), xmp.Packet(), rules
        for number, data in enumerate(blocks.xmp):
            with blocks.reading_xmp():
                if data and number:
                    self._packet.absorb(xmp.Packet(data))
                elif data:
                    self._packet = xmp.Packet(data)
        self._iptc, self._exif, self._problem = Iptc(blocks.iptc, rules.encoding), blocks.exif, blocks.problem

    def keywords(self) -> Keywords:
        of_iptc, of_windows = self._iptc.texts(KEYWORDS), self._exif_text(_Tag.XPKeywords).split(";")
        keywords = read_keywords(self._packet, of_iptc, of_windows, tool=self._rules.tool, is_sidecar=False)
        if self._iptc.has_guessed and any([text] in keywords.owned for text in of_iptc):
            keywords.doubts.append(GUESSED_ENCODING)
        keywords.problem = self._problem and f"its XMP was passed over, as {self._problem}"
        keywords.taken = dates.date_in_image(self._exif, self._packet, self._iptc)
        return keywords

    def as_xmp(self) -> xmp.Packet:
        """Its XMP, with what only IPTC or EXIF say. A tool that finds a sidecar looks at those no more."""
        packet = copy.deepcopy(self._packet)
        for name, (kind, dataset, tags) in _COUNTERPARTS.items():
            texts = self._iptc.texts((2, dataset)) if dataset else []
            texts = texts or [text for text in map(self._exif_text, tags) if text][:1]
            if texts and not packet.has(name):
                packet.put(name, kind, texts)
        return packet

    def _exif_text(self, tag: int) -> str:
        value = self._exif.get(tag, "")
        if isinstance(value, tuple) and all(isinstance(byte, int) and 0 <= byte < 256 for byte in value):
            value = bytes(value)
        if isinstance(value, bytes):
            text = value.decode("utf-16-le", "replace") if tag in _OF_WINDOWS else self._iptc.decoded(value)
        else:  # Pillow takes EXIF's text for Latin-1.
            text = "" if tag in _OF_WINDOWS else self._iptc.decoded(str(value).encode("latin-1", "replace"))
        return text.partition("\0")[0].strip()
