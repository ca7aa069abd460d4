"""The metadata inside an image file: its keywords, its facts, and all that a new sidecar must repeat."""

import copy
from typing import IO

from PIL import ExifTags

from tagprop.sources.metadata import dates
from tagprop.sources.metadata.containers import blocks_in
from tagprop.sources.metadata.exif import exif_text
from tagprop.sources.metadata.facts import facts_of, fields_in_image, regions_in
from tagprop.sources.metadata.iptc import KEYWORDS, Iptc
from tagprop.sources.metadata.reconciling import reconcile
from tagprop.sources.xmp import packets
from tagprop.sources.xmp.keywords import GUESSED_ENCODING, Keyword, Keywords, Rules, read_keywords


class Embedded:
    """The parsed XMP, IPTC and EXIF of one image file. `name` is used only for its suffix."""

    def __init__(self, file: IO[bytes], name: str, rules: Rules) -> None:
        self._blocks, self._rules = blocks_in(file, name), rules
        self._iptc = Iptc(self._blocks.iptc, rules.encoding)
        self._packet = packets.Packet()
        for number, data in enumerate(self._blocks.xmp):
            with self._blocks.reading_xmp():
                if data and number == 0:
                    self._packet = packets.Packet(data)
                elif data:  # An extension of the main packet.
                    self._packet.absorb(packets.Packet(data))

    def keywords(self) -> Keywords:
        """Read the keywords of the XMP, else of the IPTC, else of the EXIF tag that Windows writes."""
        exif, problem, of_iptc = self._blocks.exif, self._blocks.problem, self._iptc.texts(KEYWORDS)
        of_windows = (exif_text(exif, ExifTags.Base.XPKeywords, self._iptc) or "").split(";")
        keywords = read_keywords(self._packet, of_iptc, of_windows, tool=self._rules.tool, is_sidecar=False)
        if self.with_guessed_encoding(keywords.owned):
            keywords.doubts.append(GUESSED_ENCODING)
        keywords.problem = problem and f"its XMP was passed over, as {problem}"
        keywords.taken = dates.date_in_image(exif, self._packet, self._iptc)
        keywords.facts = facts_of(fields_in_image(self._blocks, self._packet, self._iptc))
        keywords.facts |= regions_in(self._packet)
        if self.size and min(self.size) > 0:
            width, height = self.size[::-1] if self.orientation > 4 else self.size
            keywords.facts["aspect_ratio"] = round(width / height, 3)
        if self.orientation != 1:
            keywords.facts["orientation"] = self.orientation
        return keywords

    @property
    def orientation(self) -> int:
        found = self._blocks.exif.get(ExifTags.Base.Orientation)
        return found if isinstance(found, int) else 1

    @property
    def size(self) -> tuple[int, ...]:
        """The width and height as the image is stored, if its metadata shows them."""
        return self._blocks.size

    @property
    def has_regions(self) -> bool:
        return bool(regions_in(self._packet))

    def with_guessed_encoding(self, keywords: list[Keyword]) -> list[Keyword]:
        """Select the keywords that were read from IPTC in a code page that may be the wrong one."""
        guessed = self._iptc.guessed_texts(KEYWORDS)
        return [keyword for keyword in keywords if len(keyword) == 1 and keyword[0] in guessed]

    def as_xmp(self) -> packets.Packet:
        """A copy of the image's XMP that agrees with its EXIF and IPTC, from which a new sidecar starts."""
        packet = copy.deepcopy(self._packet)
        reconcile(packet, self._blocks, self._iptc)
        return packet

    def text_of_unknown_encoding(self) -> list[str]:
        """The properties that `as_xmp` lacks, as the image does not say how their text is encoded."""
        return reconcile(copy.deepcopy(self._packet), self._blocks, self._iptc)
