"""Reading a list of words to tag with: plain lines, a table, or Lightroom's or darktable's keyword list."""

import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from tagprop.errors import InputError
from tagprop.sources.names.separators import COMMAS, SEMICOLONS
from tagprop.sources.names.spelling import spelling
from tagprop.sources.names.tag_limits import problem_with
from tagprop.sources.tables.formats.delimited import DELIMITERS, MAX_TITLE_ROWS, numbered_rows
from tagprop.sources.tables.formats.raw_table import column_key
from tagprop.sources.user_files import read_text
from tagprop.store.files.locations import Location

MAX_WORDS, MAX_BYTES = 50_000, 16 * 2**20
_WORD_COLUMNS = ("tag", "tags", "word", "words", "keyword", "keywords", "label", "labels", "term", "name")
_UNMISTAKABLE_COLUMNS = ("tag", "tags", "keyword", "keywords", "words")
_REMARK = re.compile(r'\A"?sep=.*|^"?# .*', re.MULTILINE)  # Excel's hint, and comments. `#sunset` is a word.
# Markdown's marks: the fence of a code block, a rule, a heading, and the marks before the items of a list.
_MARKDOWN_LINE = re.compile(r"^[ \t]*(?:(?:`{3,}|~{3,})[^`\n]*|[-*_=]{3,}[ \t]*|#{2,6} .*)$", re.MULTILINE)
_BULLET = re.compile(r"^([ \t]*)[-*+\N{BULLET}] +(?=\S)", re.MULTILINE)
_NUMBER = re.compile(r"^([ \t]*)[0-9]+[.)] +(?=\S)", re.MULTILINE)
_SEPARATORS = re.compile(f"[{COMMAS}{SEMICOLONS}]")
_DESCRIPTION_COLUMNS = ("description", "descriptions", "meaning", "prompt")
_SYNONYM_COLUMNS = ("synonyms", "synonym")
_BINARY_SUFFIXES = ("xlsx", "xls", "ods", "numbers", "docx", "doc", "odt", "rtf", "pdf", "parquet", "json")


@dataclass
class ListedWord:
    keyword: tuple[str, ...]  # Its path through the hierarchy, which ends in the word.
    description: str = ""
    synonyms: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.description = " ".join(self.description.split())


def read_word_list(location: Location, encoding: str) -> list[ListedWord]:
    """Read the file of `--vocabulary`, in whichever form it has. Bad input is an `InputError`."""
    suffix = location.name.rpartition(".")[2].lower()
    if suffix in _BINARY_SUFFIXES:
        raise InputError(f"{location} must be plain text or CSV. Save the list as one of those.")
    text = _without_markup(read_text(location, encoding, MAX_BYTES))
    if header := _header(location, text, is_table=suffix in ("csv", "tsv")):
        found = _below_header(location, text, *header)
    elif suffix in ("csv", "tsv") and not re.search(r"^\t+\S", text, re.MULTILINE):
        found = _without_header(location, text)
    else:
        found = _outline(location, text)
    words = list(islice((word for word in found if word.keyword), MAX_WORDS + 1))
    if len(words) > MAX_WORDS:
        raise InputError(f"{location} is past the limit of {MAX_WORDS:,} words.")
    for word in words:
        if problem := problem_with(["|".join(word.keyword), *word.synonyms]):
            raise InputError(f"{location}: {problem}.")
    if not words:
        raise InputError(f"{location} lists no words. Put one on each line.")
    return words


def read_everyday_words() -> list[ListedWord]:
    """The built-in list. None of its words has levels or synonyms."""
    return read_word_list(Location(str(Path(__file__).with_name("everyday_words.txt"))), "utf-8")


def _without_markup(text: str) -> str:
    """Strip the Markdown from a list that was copied from a chat. Line numbers and indents stay."""
    text = _MARKDOWN_LINE.sub("", _REMARK.sub("", re.sub(r"\r\n?", "\n", text)))
    # A word may itself begin with a number, as `1. FC Köln` does.
    is_numbered = 2 * len(_NUMBER.findall(text)) > len(re.findall(r"^\S", text, re.MULTILINE)) > 1
    return _BULLET.sub(r"\1", _NUMBER.sub(r"\1", text) if is_numbered else text)


def _lines(text: str) -> io.StringIO:
    return io.StringIO(text, newline="")


def _keyword(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(spelling, text.split("|"))))


def _outline(location: Location, text: str) -> Iterator[ListedWord]:
    """Read an indented list, in which indents make the hierarchy. `[Category]` groups, and is no word."""
    lines = [(number, line.rstrip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    if len(lines) == 1 and len(_SEPARATORS.findall(lines[0][1])) > 1 and " = " not in lines[0][1]:
        raise InputError(f"{location} has all its words on one line. Put each on a line of its own.")
    above: list[tuple[int, ListedWord]] = []
    for number, line in lines:
        # An editor may have turned the tabs into spaces, but a single space is a slip.
        depth, entry = len(re.split(r"\S", line.expandtabs(4))[0]) // 2, line.strip()
        while above and above[-1][0] >= depth:
            above.pop()
        if entry[0] + entry[-1] == "{}":
            if not above:
                raise InputError(
                    f"{location}, line {number}: the synonym {entry} must be indented under its word."
                )
            above[-1][1].synonyms += filter(None, [spelling(entry[1:-1])])
            continue
        name, *description = re.split(r"\s+=\s+|\s*\t\s*", entry, maxsplit=1)
        is_category = name[0] + name[-1] == "[]"
        parents = above[-1][1].keyword if above else ()
        word = ListedWord(parents + _keyword(name[1:-1] if is_category else name), "".join(description))
        above.append((depth, word))
        if not is_category:
            yield word


def _header(location: Location, text: str, is_table: bool) -> tuple[int, str, list[str]] | None:
    """Find the first row that names the column of words. Return its line, delimiter and column keys.

    Such a name, like `label`, may also be a word of the list. So it must share its row with another column's
    name. In a CSV or TSV file it may also come first, or after a title and an empty row.
    """
    headers = []
    for delimiter in DELIMITERS.replace("|", ""):
        is_first, follows_gap = True, False
        for line, cells in islice(
            numbered_rows(location, _lines(text), delimiter, strict=False), MAX_TITLE_ROWS
        ):
            keys = list(map(column_key, cells))
            has_company = not set(keys).isdisjoint(_DESCRIPTION_COLUMNS + _SYNONYM_COLUMNS)
            opens_table = is_first or (follows_gap and not set(keys).isdisjoint(_UNMISTAKABLE_COLUMNS))
            if not set(keys).isdisjoint(_WORD_COLUMNS) and (has_company or (is_table and opens_table)):
                headers.append((line, delimiter, keys))
            is_first, follows_gap = is_first and not any(keys), not any(keys)
    return min(headers, key=lambda found: (found[0], -len(found[2])), default=None)


def _below_header(
    location: Location, text: str, start: int, delimiter: str, keys: list[str]
) -> Iterator[ListedWord]:
    def cell(cells: list[str], names: Iterable[str]) -> str:
        columns = [keys.index(name) for name in names if name in keys]
        return cells[columns[0]] if columns and columns[0] < len(cells) else ""

    for line, cells in numbered_rows(location, _lines(text), delimiter, strict=True):
        if line <= start or list(map(column_key, cells)) == keys:  # Joined files repeat their header.
            continue
        if any(cells[len(keys) :]):
            raise InputError(
                f"{location}, row {line}: there are more cells than the header has columns. "
                f"Put a text that holds {delimiter!r} in quotation marks."
            )
        written = re.split(f"[{SEMICOLONS}\n]", cell(cells, _SYNONYM_COLUMNS))
        synonyms = list(filter(None, map(spelling, written)))
        yield ListedWord(_keyword(cell(cells, _WORD_COLUMNS)), cell(cells, _DESCRIPTION_COLUMNS), synonyms)


def _without_header(location: Location, text: str) -> Iterator[ListedWord]:
    """Read a table whose first column has the words, and whose optional second has descriptions."""
    rows = {
        delimiter: list(numbered_rows(location, _lines(text), delimiter, strict=False))
        for delimiter in "\t;,"
    }
    delimiter = max(rows, key=lambda tried: sum(len(cells) > 1 for _, cells in rows[tried]))
    for line, cells in numbered_rows(location, _lines(text), delimiter, strict=True):
        if any(cells[2:]):
            raise InputError(
                f"{location}, row {line}: there are more than two cells. Put one word in each row, or add a "
                "header such as `tag,description,synonyms`."
            )
        if cells:
            yield ListedWord(_keyword(cells[0]), "".join(cells[1:]))
