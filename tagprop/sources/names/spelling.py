"""Which spellings are one tag."""

import unicodedata
from functools import lru_cache

# Marks of direction, zero-width spaces, soft hyphens and byte order marks, which come along with pasted text.
_INVISIBLE = (
    "\u00ad\u061c\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
)
_WITHOUT_INVISIBLE = dict.fromkeys(map(ord, _INVISIBLE))
# Within a word a non-joiner is part of Persian spelling. At an end it does nothing.
_AT_THE_ENDS = (
    _INVISIBLE + "\N{ZERO WIDTH NON-JOINER}" + "".join(filter(str.isspace, map(chr, range(0x3001))))
)


def spelling(tag: str) -> str:
    return unicodedata.normalize("NFC", tag).strip(_AT_THE_ENDS)


@lru_cache(maxsize=16_384)  # A scan asks for the same few, several times for each photo.
def tag_key(tag: str) -> str:
    """Equal for tags that differ only in letter case, outer spaces, invisible marks or Unicode form."""
    if tag.isascii():  # As most are, which spares them four passes.
        return tag.strip().lower()
    return spelling(spelling(tag.translate(_WITHOUT_INVISIBLE)).casefold())
