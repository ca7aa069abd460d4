"""Tags in a text file beside each image, as Hydrus and the tools for training sets write them."""

import re
from collections.abc import Sequence
from functools import partial

from tagprop.settings import Settings
from tagprop.sources.folders.listing import Listing
from tagprop.sources.folders.sidecar_names import SidecarIndex, stem_name
from tagprop.sources.metadata.sidecars import read_sidecar
from tagprop.sources.names.separators import has_separator, split_at
from tagprop.sources.tags.flat_items import split_flat_keywords
from tagprop.sources.tags.protocol import Findings, Metadata
from tagprop.sources.tags.sidecar_tags import add_keywords, decoded, is_readable
from tagprop.sources.xmp.keywords import Keywords
from tagprop.store.files.locations import Location

MAX_BYTES, MAX_WORDS_PER_TAG = 65_536, 5
# Between a caption's commas there are clauses, which seldom have so few words.
_MAX_WORDS_BETWEEN_COMMAS, _MIN_WORDS_PER_SENTENCE = 2, 3
_SENTENCE_END = re.compile(r"\w{3}[.!?\N{ARABIC QUESTION MARK}]")
_NAMESPACE = re.compile(r"[a-z_]+:[^\s/]")  # As Hydrus's `series:the long way home`.
# Chinese and Japanese have no spaces to count words by.
_UNSPACED_LETTER, _UNSPACED_LETTERS_PER_WORD = re.compile("[\u3040-\u30ff\u4e00-\u9fff]"), 3
_COORDINATES = re.compile(r"\S+( +-?[0-9.]+(e-?[0-9]+)?){4,}")  # A box, as YOLO's labels have.
_NO_TAGS = (
    "Text files with sentences or numbers, which were not read as tags: {}. If those are lists of tags, name "
    "what separates the tags with --tag-separator. If not, pass --exclude '*.txt'."
)


def read_tags(listing: Listing, settings: Settings, paths: Sequence[str], metadata: Metadata) -> Findings:
    names, findings = listing.sidecar_names, Findings()
    if not names.has_any(".txt"):
        return findings
    sidecars = {path: names.of_all_files(path, partial(_files_of, names)) for path in paths}
    parsed = metadata.parse_sidecars(sidecars, partial(_read_lines, settings.encoding))
    for path, files in sidecars.items():
        tags = []
        for name in files:
            if is_readable(findings, path, name, parsed[name]):
                lines = [line for [line] in parsed[name].owned]
                items, has_prose = _tags_in_lines(lines, settings.tag_separator)
                if has_prose or "too long" in parsed[name].doubts:
                    findings.doubts.count(_NO_TAGS, name)
                tags += items
        if tags:
            add_keywords(findings, path, split_flat_keywords(([tag] for tag in tags), settings, findings))
            findings.read.count("tags in a text file", path)
    return findings


def _files_of(names: SidecarIndex, path: str) -> list[str]:
    """A photo's text files: `a.jpg.txt` and `a.txt`."""
    return names.named(f"{path}.txt") + names.named(stem_name(path, ".txt"))


def _read_lines(encoding: str, location: Location) -> Keywords:
    """Return each line as one keyword, so that the stored result does not depend on the separator."""
    data = read_sidecar(location, MAX_BYTES)
    if len(data) > MAX_BYTES:
        return Keywords(doubts=["too long"])
    if not isinstance(text := decoded(data, encoding), str):
        return text
    return Keywords([[line.strip()] for line in text.replace("\0", "").splitlines() if line.strip()])


def _tags_in_lines(lines: list[str], separator: str | None) -> tuple[list[str], bool]:
    """Return the tags, and whether prose was skipped. With one tag to a line, a comma is part of a tag."""
    if any(map(_COORDINATES.fullmatch, lines)):
        return [], True
    if separator is None and len(lines) == 1:
        separator = next((mark for mark in ";\t" if has_separator(lines[0], mark)), ",")
    parts = (part for line in lines for part in (split_at(line, separator) if separator else [line]))
    items = list(filter(None, map(str.strip, parts)))
    tags = [item for item in items if not _is_sentence(item)]
    if len(tags) == len(items) and all(_n_words(tag) <= MAX_WORDS_PER_TAG for tag in tags):
        return tags, False
    # Some items look like prose. They may still be titles in a list, if most of the others are plainly tags.
    is_one_line = len(lines) == 1
    max_words = _MAX_WORDS_BETWEEN_COMMAS if is_one_line else MAX_WORDS_PER_TAG
    n_plain = sum(_n_words(tag) <= max_words for tag in tags)
    if 2 * n_plain <= len(items) or (is_one_line and len(tags) < len(items)):
        return [], True
    return tags, len(tags) < len(items)


def _is_sentence(item: str) -> bool:
    if _NAMESPACE.match(item):
        return False
    return "\N{IDEOGRAPHIC FULL STOP}" in item or (
        len(item.split()) >= _MIN_WORDS_PER_SENTENCE and bool(_SENTENCE_END.fullmatch(item[-4:]))
    )


def _n_words(item: str) -> int:
    """A tag in a namespace counts as one word, however long it is."""
    if _NAMESPACE.match(item):
        return 1
    return max(len(item.split()), len(_UNSPACED_LETTER.findall(item)) // _UNSPACED_LETTERS_PER_WORD)
