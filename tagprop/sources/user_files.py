"""Reading a file that the user has named, such as a tag table: whole, or as a stream of text."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import IO, TypeVar

import webencodings

from tagprop.errors import InputError
from tagprop.store.files.locations import Location

MAX_ROW_CHARACTERS = 16 * 2**20
_CHUNK_BYTES = 2**18

Row = TypeVar("Row")


@contextmanager
def as_input_errors(location: Location) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise InputError(f"There is no file at {location}.") from None
    except PermissionError:
        raise InputError(f"No permission to read {location}.") from None


def size_of(location: Location) -> int:
    with as_input_errors(location):
        return location.filesystem.size(location.url)


def sha256_of_file(location: Location) -> str:
    with as_input_errors(location), location.open() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def read_bytes(location: Location, max_bytes: int | None = None) -> bytes:
    if max_bytes and size_of(location) > max_bytes:
        raise InputError(f"{location} is past the limit of {max_bytes:,} bytes.")
    with as_input_errors(location):
        return location.read()


def read_text(location: Location, encoding: str, max_bytes: int | None = None) -> str:
    """Read a whole text file. A byte order mark overrules `encoding`."""
    with _explaining_decoding_errors(location, encoding, 0):
        return webencodings.decode(read_bytes(location, max_bytes), encoding, errors="strict")[0]


@contextmanager
def _explaining_decoding_errors(location: Location, encoding: str, n_earlier_lines: int) -> Iterator[None]:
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
    """Decodes a file a chunk at a time, and refuses a row so long that it would fill the memory."""

    def __init__(self, location: Location, file: IO[bytes], encoding: str) -> None:
        self._location, self._file, self._encoding = location, file, encoding
        self._n_lines = self._characters_since_row = 0

    def chunks(self, row_mark: str = "") -> Iterator[str]:
        """Yield the text. A caller that does not use `batched` names a `row_mark` that every row holds."""
        with _explaining_decoding_errors(self._location, self._encoding, 0):
            decoder = webencodings.IncrementalDecoder(self._encoding, errors="strict")
        for data in chain(iter(lambda: self._file.read(_CHUNK_BYTES), b""), [b""]):
            with _explaining_decoding_errors(self._location, self._encoding, self._n_lines):
                text = decoder.decode(data, final=not data)
            if self._characters_since_row > MAX_ROW_CHARACTERS + _CHUNK_BYTES:
                raise InputError(
                    f"{self._location}, before line {self._n_lines + 2:,}: one row is past the limit of "
                    f"{MAX_ROW_CHARACTERS:,} characters. Check its quotation marks."
                )
            self._n_lines += text.count("\n")
            has_row = row_mark and row_mark in text
            self._characters_since_row = 0 if has_row else self._characters_since_row + len(text)
            yield text

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(self._lists_of_lines())

    def _lists_of_lines(self) -> Iterator[list[str]]:
        """Yield each chunk's lines. The last line waits for the next chunk, where it may continue."""
        unfinished = ""
        for text in self.chunks():
            *lines, unfinished = io.StringIO(unfinished + text, newline="").readlines() or [""]
            yield lines
        yield [unfinished] if unfinished else []

    def batched(self, rows: Iterable[Row]) -> Iterator[list[Row]]:
        """Group the rows that a parser makes of this stream into lists, about one for each chunk."""
        batch = []
        for row in rows:
            batch.append(row)
            if self._characters_since_row:
                self._characters_since_row = 0
                yield batch
                batch = []
        yield batch


@contextmanager
def open_text_stream(location: Location, encoding: str) -> Iterator[TextStream]:
    with as_input_errors(location):
        file = location.open()
    with file:
        yield TextStream(location, file, encoding)
