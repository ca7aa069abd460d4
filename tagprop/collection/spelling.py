"""Which spellings are one tag."""

import unicodedata
from functools import lru_cache


def spelling(tag: str) -> str:
    return unicodedata.normalize("NFC", tag).strip()


@lru_cache(maxsize=16_384)  # A scan asks for the same few, several times for each photo.
def tag_key(tag: str) -> str:
    """Equal for tags that differ only in letter case, outer spaces or Unicode form."""
    return spelling(spelling(tag).casefold())
