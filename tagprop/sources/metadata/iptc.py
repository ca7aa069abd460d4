"""Parsing IPTC-IIM, the binary metadata from before XMP. Each field is a numbered "dataset"."""

import codecs
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import webencodings

KEYWORDS = (2, 25)
_CHARACTER_SET = (1, 90)
_USUAL_ENCODING = "windows-1252"
_MIN_LENGTH_LIMIT = 31  # In bytes. The shortest datasets of text hold 32, of which one may be a final zero.
# The parts of ISO 8859, by the last letter of the escape sequence that declares them.
_DECLARED = {"A": 1, "B": 2, "C": 3, "D": 4, "L": 5, "G": 6, "F": 7, "H": 8, "M": 9, "b": 15}


class Iptc:
    def __init__(self, block: bytes, encoding: str) -> None:
        """`encoding` is for text that is not UTF-8, where the block does not say what it is."""
        self._datasets: dict[tuple[int, int], list[bytes]] = defaultdict(list)
        position = max(block.find(b"\x1c"), 0)
        while len(header := block[position : position + 5]) == 5 and header[0] == 0x1C:
            length, position = int.from_bytes(header[3:]), position + 5
            if length >= 0x8000:  # Then it says how many bytes the length has.
                n_bytes = length - 0x8000
                length, position = int.from_bytes(block[position : position + n_bytes]), position + n_bytes
            self._datasets[header[1], header[2]].append(block[position : position + length])
            position += length
        escape = b"".join(self._datasets[_CHARACTER_SET]).decode("latin-1")
        part = _DECLARED.get(escape[-1:]) if escape[-2:-1] in ("-", ".", "/") and "%" not in escape else None
        named = webencodings.lookup(f"iso-8859-{part}" if part else encoding)
        self._encoding = named if named and not named.name.startswith("utf") else None
        self._declares_utf8 = "%" in escape

    def texts(self, dataset: tuple[int, int]) -> list[str]:
        """The values of a dataset. Text of unknown encoding is read as windows-1252."""
        return _trimmed(
            self.decode_if_known(value) or webencodings.decode(value, _USUAL_ENCODING)[0]
            for value in self._datasets[dataset]
        )

    def guessed_texts(self, dataset: tuple[int, int]) -> set[str]:
        """The values of a dataset whose encoding is unknown."""
        certain = _trimmed(filter(None, map(self.decode_if_known, self._datasets[dataset])))
        return set(self.texts(dataset)).difference(certain)

    def decode_if_known(self, value: bytes) -> str | None:
        """Decode as UTF-8, which programs write without declaring it, else in a named code page, if any."""
        with suppress(UnicodeDecodeError):
            text, n_decoded = codecs.utf_8_decode(value := value.rstrip(b"\0"), "strict", False)
            # Writers cut a text at its dataset's limit, even inside a letter. But a word of another code
            # page, such as `café`, ends in the same way, so something else must show that this is UTF-8.
            may_be_cut = len(value) >= _MIN_LENGTH_LIMIT and (self._declares_utf8 or not text.isascii())
            if n_decoded == len(value) or may_be_cut:
                return text
        return webencodings.decode(value, self._encoding)[0] if self._encoding else None


def _trimmed(texts: Iterable[str]) -> list[str]:
    return [trimmed for text in texts if (trimmed := text.rstrip("\0").strip())]
