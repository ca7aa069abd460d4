"""IPTC's older records, and their text."""

from collections import defaultdict

import webencodings

KEYWORDS = (2, 25)
_CHARACTER_SET = (1, 90)
_USUAL_ENCODING = "windows-1252"
# The last letter of ISO 2022's escape sequence for each.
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
        self.has_guessed = False

    def texts(self, dataset: tuple[int, int]) -> list[str]:
        return [
            text for value in self._datasets[dataset] if (text := self.decoded(value).rstrip("\0").strip())
        ]

    def decoded(self, value: bytes) -> str:
        """Programs write UTF-8 without setting the marker for it, so the marker cannot be trusted."""
        try:
            return value.decode()
        except UnicodeDecodeError:
            self.has_guessed |= self._encoding is None
            return webencodings.decode(value, self._encoding or _USUAL_ENCODING)[0]
