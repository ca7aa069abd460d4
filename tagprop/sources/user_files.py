"""Reading a file that the user has named: whole, or as a stream of text."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, TypeVar

import webencodings

from tagprop.errors import InputError
from tagprop.store.locations import Location

MAX_ROW_LETTERS = 16 * 2**20
_CHUNK_BYTES = 2**18

Row = TypeVar("Row")


@contextmanager
def naming_the_cause(location: Location) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise InputError(f"There is no file at {location}.") from None
    except PermissionError:
        raise InputError(f"No permission to read {location}.") from None


def size_of(location: Location) -> int:
    with naming_the_cause(location):
        return location.filesystem.size(location.url)


def read_bytes(location: Location, max_bytes: int | None = None) -> bytes:
    if max_bytes and size_of(location) > max_bytes:
        raise InputError(f"{location} is past the limit of {max_bytes:,} bytes.")
    with naming_the_cause(location):
        return location.read()


def read_text(location: Location, encoding: str, max_bytes: int | None = None) -> str:
    """A byte order mark overrules `encoding`."""
    with _decoding(location, encoding, 0):
        return webencodings.decode(read_bytes(location, max_bytes), encoding, errors="strict")[0]


@contextmanager
def _decoding(location: Location, encoding: str, n_earlier_lines: int) -> Iterator[None]:
    try:
        yield
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or windows-1252.") from None
    except UnicodeDecodeError as error:
        line = n_earlier_lines + error.object[: error.start].count(b"\n") + 1
        raise InputError(
            f"{location}, line {line}: this is not {encoding} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding windows-1252."
        ) from None


class TextStream:
    """A file's text, a chunk at a time. It stops a parser that takes too much for one row."""

    def __init__(self, location: Location, file: IO[bytes], encoding: str) -> None:
        self._location, self._file, self._encoding = location, file, encoding
        self._n_lines = self._since_row = 0

    def chunks(self, row_mark: str = "") -> Iterator[str]:
        """Where the rows are not `batched`, a `row_mark` in the text stands for the end of one."""
        with _decoding(self._location, self._encoding, 0):
            decoder = webencodings.IncrementalDecoder(self._encoding, errors="strict")
        is_last = False
        while not is_last:
            is_last = not (data := self._file.read(_CHUNK_BYTES))
            with _decoding(self._location, self._encoding, self._n_lines):
                text = decoder.decode(data, final=is_last)
            if self._since_row > MAX_ROW_LETTERS + _CHUNK_BYTES:
                raise InputError(
                    f"{self._location}, before line {self._n_lines + 2:,}: one row is past the limit of "
                    f"{MAX_ROW_LETTERS:,} characters. Check its quotation marks."
                )
            self._n_lines += text.count("\n")
            self._since_row = 0 if row_mark and row_mark in text else self._since_row + len(text)
            yield text

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(self._lists_of_lines())

    def _lists_of_lines(self) -> Iterator[list[str]]:
        """The last line of a chunk waits for the next, as even its line break may go on there."""
        begun = ""
        for text in self.chunks():
            *lines, begun = io.StringIO(begun + text, newline="").readlines() or [""]
            yield lines
        yield [begun] if begun else []

    def batched(self, rows: Iterable[Row]) -> Iterator[list[Row]]:
        """The rows that are parsed from this text, in lists of about a chunk's worth."""
        batch = []
        for row in rows:
            batch.append(row)
            if self._since_row:
                self._since_row = 0
                yield batch
                batch = []
        yield batch


@contextmanager
def open_text_stream(location: Location, encoding: str) -> Iterator[TextStream]:
    with naming_the_cause(location):
        file = location.open()
    with file:
        yield TextStream(location, file, encoding)
