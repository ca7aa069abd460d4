"""Splitting a flat keyword that holds more than one name: a whole path, or several keywords."""

from collections.abc import Iterable, Iterator

from tagprop.settings import Remembered
from tagprop.sources.names.separators import COMMAS, SEMICOLONS, split_at
from tagprop.sources.tags.protocol import Findings
from tagprop.sources.xmp.keywords import Keyword

# The separators of levels in Lightroom, Bridge, Photo Mechanic and IMatch. With " < ", the leaf comes first.
_DOWNWARDS, _UPWARDS = ("|", " > "), " < "
_JOINED = (
    "Keywords that hold {!r}, and are read as one tag each: {{}}. To split them, pass --tag-separator {!r}. "
    "To keep them whole without this note, name a separator that they lack."
)
_PATHS = "keywords with {!r} that are read as one name, unless you pass --hierarchy-separator {!r}"


def split_flat_keywords(
    keywords: Iterable[Keyword], settings: Remembered, findings: Findings
) -> Iterator[Keyword]:
    """Split at the separators in the settings. Where none is set, note the marks that look like one."""
    for keyword in keywords:
        if keyword[1:]:
            yield keyword
            continue
        items = split_at(keyword[0], settings.tag_separator) if settings.tag_separator else keyword
        yield from filter(None, (_levels(item, settings.hierarchy_separator) for item in items))
        for mark in COMMAS + SEMICOLONS if settings.tag_separator is None else "":
            if mark in keyword[0]:
                findings.doubts.count(_JOINED.format(mark, mark), keyword[0])
        for mark in "/\\" if settings.hierarchy_separator is None else "":
            if mark in keyword[0]:
                findings.passed_over.count(_PATHS.format(mark, mark), keyword[0])


def _levels(text: str, separator: str | None) -> Keyword:
    if separator is None:
        separator = next(filter(text.__contains__, (*_DOWNWARDS, _UPWARDS)), "|")
    levels = [level.strip() for level in text.split(separator) if level.strip()]
    return levels[::-1] if separator == _UPWARDS else levels
