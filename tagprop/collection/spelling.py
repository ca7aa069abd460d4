"""Which spellings are one tag."""

import unicodedata


def spelling(tag: str) -> str:
    return unicodedata.normalize("NFC", tag).strip()


def tag_key(tag: str) -> str:
    """Equal for tags that differ only in letter case, outer spaces or Unicode form."""
    return spelling(spelling(tag).casefold())
