"""Tags in a text file beside each image, as Hydrus and the tools for training sets write them."""

import re
from collections.abc import Sequence
from functools import partial

import webencodings

from tagprop.settings import Settings
from tagprop.sources.folders.listing import Listing
from tagprop.sources.folders.sidecar_names import SidecarIndex, stem_name
from tagprop.sources.names.separators import has_separator, split_at
from tagprop.sources.tags.flat_items import unpacked
from tagprop.sources.tags.protocol import Findings, Metadata, Reader
from tagprop.sources.tags.sidecar_tags import add_keywords, is_readable
from tagprop.sources.xmp.keywords import Keywords
from tagprop.store.locations import Location

MAX_BYTES, MAX_WORDS_A_TAG = 65_536, 5
# Between a caption's commas there are clauses, which seldom have so few words.
_MAX_WORDS_OF_NO_CLAUSE, _MIN_WORDS_A_SENTENCE = 2, 3
_SENTENCE_END = re.compile(r"\w{3}[.!?\N{ARABIC QUESTION MARK}]")
_NAMESPACE = re.compile(r"[a-z_]+:[^\s/]")  # As Hydrus's `series:the long way home`.
# Chinese and Japanese have no spaces to count words by.
_UNSPACED_LETTER, _UNSPACED_LETTERS_A_WORD = re.compile("[\u3040-\u30ff\u4e00-\u9fff]"), 3
_COORDINATES = re.compile(r"\S+( +-?[0-9.]+(e-?[0-9]+)?){4,}")  # A box, as YOLO's labels have.
_NO_TAGS = (
    "Text files with sentences or numbers, which were not read as tags: {}. If those are lists of tags, name "
    "what separates the tags with --tag-separator. If not, pass --exclude '*.txt'."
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
    beside = {path: names.of_all_files(path, partial(_files_of, names)) for path in paths}
    parsed = metadata.parse_sidecars(beside, partial(_lines, settings.encoding))
    for path, files in beside.items():
        tags = []
        for name in files:
            if is_readable(findings, path, name, parsed[name]):
                items, has_prose = _items([line for [line] in parsed[name].owned], settings.tag_separator)
                if has_prose or "too long" in parsed[name].doubts:
                    findings.doubts.count(_NO_TAGS, name)
                tags += items
        if tags:
            add_keywords(findings, path, unpacked(([tag] for tag in tags), settings, findings))
            findings.read.count("tags in a text file", path)
    return findings


def _files_of(names: SidecarIndex, path: str) -> list[str]:
    return names.named(f"{path}.txt") + names.named(stem_name(path, ".txt"))


def _lines(encoding: str, location: Location) -> Keywords:
    """Each line stands as one keyword, so that what is remembered does not depend on the separator."""
    with location.open() as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        return Keywords(doubts=["too long"])
    try:
        text = webencodings.decode(data, encoding, errors="strict")[0]
    except (UnicodeDecodeError, LookupError):
        return Keywords(problem=f"it is not {encoding} text, so name its encoding with --encoding")
    return Keywords([[line.strip()] for line in text.replace("\0", "").splitlines() if line.strip()])


def _items(lines: list[str], separator: str | None) -> tuple[list[str], bool]:
    """The tags, and whether any text was passed over. With a tag on each line, a comma is part of one."""
    if any(map(_COORDINATES.fullmatch, lines)):
        return [], True
    if separator is None and len(lines) == 1:
        separator = next((mark for mark in ";\t" if has_separator(lines[0], mark)), ",")
    parts = (part for line in lines for part in (split_at(line, separator) if separator else [line]))
    items = list(filter(None, map(str.strip, parts)))
    tags = [item for item in items if not _is_sentence(item)]
    if len(tags) == len(items) and all(_n_words(tag) <= MAX_WORDS_A_TAG for tag in tags):
        return tags, False
    # Some items look like prose. They may still be titles in a list, if most of the others are plainly tags.
    is_one_line = len(lines) == 1
    max_words = _MAX_WORDS_OF_NO_CLAUSE if is_one_line else MAX_WORDS_A_TAG
    n_plain = sum(_n_words(tag) <= max_words for tag in tags)
    if 2 * n_plain <= len(items) or (is_one_line and len(tags) < len(items)):
        return [], True
    return tags, len(tags) < len(items)


def _is_sentence(item: str) -> bool:
    if _NAMESPACE.match(item):
        return False
    return "\N{IDEOGRAPHIC FULL STOP}" in item or (
        len(item.split()) >= _MIN_WORDS_A_SENTENCE and bool(_SENTENCE_END.fullmatch(item[-4:]))
    )


def _n_words(item: str) -> int:
    """A tag in a namespace counts as one word, however long it is."""
    if _NAMESPACE.match(item):
        return 1
    return max(len(item.split()), len(_UNSPACED_LETTER.findall(item)) // _UNSPACED_LETTERS_A_WORD)
