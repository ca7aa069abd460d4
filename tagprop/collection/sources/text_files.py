"""Tags in a text file beside each image, as Hydrus and the tools for training sets write them."""

import re
from collections.abc import Sequence
from functools import partial

import webencodings

from tagprop.collection.folders import Listing
from tagprop.collection.keywords import Keywords, once_each
from tagprop.collection.sidecar_names import stem_name
from tagprop.collection.sidecars import UNREAD
from tagprop.collection.sources.flat_items import unpacked
from tagprop.collection.sources.protocol import Findings, Metadata, Reader
from tagprop.settings import Settings
from tagprop.store.locations import Location

MOST_BYTES, MOST_WORDS_A_TAG = 65_536, 5
_SENTENCE = re.compile(r"\S+\s+\S+\s+\S.*\w{3}[.!?]")
_COORDINATES = re.compile(r"\S+( +-?[0-9.]+(e-?[0-9]+)?){4,}")  # A box, as YOLO's labels have.
_NO_TAGS = (
    "Text files that hold sentences or numbers, and were not read as tags: {}. If they do list tags, name "
    "what separates those with --tag-separator. If not, pass --exclude '*.txt'."
)


class TextFiles:
    name = "text files"

    def is_used(self, settings: Settings) -> bool:
        return settings.reads_keywords

    def open(self, settings: Settings, listing: Listing) -> Reader:
        return partial(_read, listing, settings)


def _read(listing: Listing, settings: Settings, paths: Sequence[str], metadata: Metadata) -> Findings:
    names, findings = listing.sidecar_names, Findings()
    if not names.has_any(".txt"):
        return findings
    beside = {path: names.named(f"{path}.txt") + names.named(stem_name(path, ".txt")) for path in paths}
    parsed = metadata.beside(beside, partial(_lines, settings.encoding))
    for path, files in beside.items():
        tags = []
        for name in files:
            items = _items([line for [line] in parsed[name].owned], settings.tag_separator)
            if parsed[name].problem:
                findings.unreadable.append(f"{name}: {parsed[name].problem}")
                if parsed[name].problem.startswith(UNREAD):  # Any other fault would last.
                    findings.in_doubt.add(path)
            elif items is None or "too long" in parsed[name].doubts:
                findings.doubts.see(_NO_TAGS, name)
            else:
                tags += items
        if tags:
            findings.keywords[path] = once_each(unpacked(([tag] for tag in tags), settings, findings))
            findings.read.see("tags in a text file", path)
    return findings


def _lines(encoding: str, location: Location) -> Keywords:
    """Each line stands as one keyword, so that what is remembered does not depend on the separator."""
    with location.open() as file:
        data = file.read(MOST_BYTES + 1)
    if len(data) > MOST_BYTES:
        return Keywords(doubts=["too long"])
    try:
        text = webencodings.decode(data, encoding, errors="strict")[0]
    except (UnicodeDecodeError, LookupError):
        return Keywords(problem=f"it is not {encoding} text, so name its encoding with --encoding")
    return Keywords([[line.strip()] for line in text.replace("\0", "").splitlines() if line.strip()])


def _items(lines: list[str], separator: str | None) -> list[str] | None:
    """With a tag on each line, a comma is part of one. None is for a caption, or any other text."""
    if separator is None and len(lines) == 1:
        separator = next(filter(lines[0].__contains__, ";\t"), ",")
    items = [
        item.strip()
        for line in lines
        for item in (line.split(separator) if separator else [line])
        if item.strip()
    ]
    is_prose = any(len(item.split()) > MOST_WORDS_A_TAG or _SENTENCE.fullmatch(item) for item in items)
    return None if is_prose or any(map(_COORDINATES.fullmatch, lines)) else items
