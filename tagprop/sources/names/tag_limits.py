"""Limits on a tag's length and on an image's number of tags. A file past them does not hold tags."""

from collections.abc import Collection

MAX_TAG_LETTERS = 1000  # With all the levels of its hierarchy.
MAX_TAGS_AN_IMAGE = 25_000
TOO_MANY_TAGS = f"one image's tags are past the limit of {MAX_TAGS_AN_IMAGE:,}"
_LETTERS_SHOWN = 30


def problem_with(tags: Collection[str]) -> str:
    """Say which limit one image's tags exceed, as a clause for a message. Return "" if they exceed none."""
    if len(tags) > MAX_TAGS_AN_IMAGE and len(set(tags)) > MAX_TAGS_AN_IMAGE:
        return TOO_MANY_TAGS
    for tag in tags:
        if len(tag) > MAX_TAG_LETTERS:
            return (
                f"the tag that begins {tag[:_LETTERS_SHOWN]!r} has {len(tag):,} characters, past the limit "
                f"of {MAX_TAG_LETTERS:,}"
            )
    return ""
