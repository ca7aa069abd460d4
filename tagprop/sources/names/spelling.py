"""Normalising the spelling of tags, so that "Beach" and " beach" are the same tag."""

import unicodedata

# Marks of direction, zero-width spaces, soft hyphens and byte order marks, which come along with pasted text.
_INVISIBLE = (
    "\u00ad\u061c\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
)
_WITHOUT_INVISIBLE = dict.fromkeys(map(ord, _INVISIBLE))
# Within a word a non-joiner is part of Persian spelling. At an end it does nothing.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_AT_THE_ENDS = _INVISIBLE + "\N{ZERO WIDTH NON-JOINER}" + _SPACES


def spelling(tag: str) -> str:
    """A tag as it is shown: in Unicode's composed form, without spaces or invisible marks at its ends."""
    return unicodedata.normalize("NFC", tag).strip(_AT_THE_ENDS)


def tag_key(tag: str) -> str:
    """The key by which tags are compared. It ignores case, outer spaces, invisible marks and Unicode form.

    >>> tag_key(" Straße") == tag_key("STRASSE")
    True
    """
    if tag.isascii():  # Most tags are, and skip four passes over their text.
        return tag.strip().lower()
    return spelling(spelling(tag.translate(_WITHOUT_INVISIBLE)).casefold())
