"""JSON and JSON Lines: lists of records, pandas's shapes, and the documents of labelling tools."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import ijson

from tagprop.errors import InputError
from tagprop.sources.tables.formats import coco, datumaro, fiftyone, label_studio
from tagprop.sources.tables.formats.raw_table import RawTable, Row, in_batches
from tagprop.sources.user_files import TextStream, open_text_stream, read_text, size_of
from tagprop.store.locations import Location

MAX_WHOLE_BYTES, MAX_COLUMNS = 64 * 2**20, 100_000
_MAX_WHOLE_LIST_BYTES = 32 * 2**20  # The streaming parser refuses NaN, which Python writes.

Records = Callable[[], Iterable[list[tuple[int, Any]]]]  # In batches, each with its number.


def open_json_lines(location: Location, encoding: str) -> RawTable:
    def records() -> Iterator[list[tuple[int, Any]]]:
        with open_text_stream(location, encoding) as feed:
            for batch in feed.batched(enumerate(feed.lines(), 1)):
                yield [(number, _parsed(location, line, number)) for number, line in batch if line.strip()]

    return _of_records(location, records)


def open_json(location: Location, encoding: str) -> RawTable:
    with open_text_stream(location, encoding) as feed:
        start = next(feed.chunks()).lstrip()
    size = size_of(location)
    if start.startswith("[") and size > _MAX_WHOLE_LIST_BYTES:
        return _of_records(location, partial(_streamed_records, location, encoding))
    if size <= MAX_WHOLE_BYTES:
        return _of_document(location, _parsed(location, read_text(location, encoding), 1))
    first_key, lists = start.partition('"')[2].partition('"')[0], partial(_streamed_list, location, encoding)
    if first_key in coco.KEYS:
        return RawTable.from_images(location, partial(coco.images_in, location, lists))
    if first_key == "samples":
        return RawTable.from_images(location, partial(fiftyone.samples_in, lists))
    raise InputError(
        f"{location} is past the limit of {MAX_WHOLE_BYTES:,} bytes for a document that must be read whole. "
        "A list of records, JSON Lines, CSV and COCO may have any size."
    )


def _of_document(location: Location, document: Any) -> RawTable:
    if isinstance(document, dict):
        if "items" in document and "categories" in document:
            return RawTable.from_images(location, partial(datumaro.images_in, location, document))
        if isinstance(document.get("samples"), list):
            return RawTable.from_images(location, partial(fiftyone.samples_in, document.__getitem__))
        if isinstance(document.get("labels"), dict) and "classes" in document:
            return RawTable.from_images(location, partial(fiftyone.images_in, location, document))
        if any(isinstance(document.get(key), list) for key in coco.KEYS):
            return RawTable.from_images(location, partial(coco.images_in, location, document.__getitem__))
    records = (
        _as_records(document)
        if isinstance(document, dict)
        else document
        if isinstance(document, list)
        else [document]
    )
    return _of_records(location, lambda: in_batches(enumerate(records, 1)))


def _as_records(document: dict[str, Any]) -> list[Any]:
    """From each of pandas's shapes, or from an object that has the paths as its keys."""
    if isinstance(rows := document.get("data"), list):
        names = list(map(str, document["columns"])) if isinstance(document.get("columns"), list) else []
        return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in rows]
    if _are_paths(document):
        return [
            {"path": path} | (row if isinstance(row, dict) else {"tags": row})
            for path, row in document.items()
        ]
    if all(map(str.isdecimal, document)):
        return list(document.values())
    columns = {
        name: dict(enumerate(cells)) if isinstance(cells, list) else cells for name, cells in document.items()
    }
    columns = {name: cells for name, cells in columns.items() if isinstance(cells, dict)}
    labels = dict.fromkeys(label for cells in columns.values() for label in cells)
    records = [{name: cells.get(label) for name, cells in columns.items()} for label in labels]
    return (
        [{"path": path} | record for path, record in zip(labels, records, strict=True)]
        if _are_paths(labels)
        else records
    )


def _are_paths(labels: Iterable[Any]) -> bool:
    return all(isinstance(label, str) and "." in label for label in labels)


def _of_records(location: Location, records: Records) -> RawTable:
    def flattened() -> Iterator[list[tuple[int, dict[str, Any]]]]:
        return ([(line, _flat(location, line, record)) for line, record in batch] for batch in records())

    names: dict[str, str] = {}
    for batch in flattened():
        for name in dict.fromkeys(name for _, record in batch for name in record):
            names.setdefault(name.strip().casefold(), name.strip())
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"{location} is past the limit of {MAX_COLUMNS:,} different names in its records."
            )

    def batches() -> Iterator[list[Row]]:
        for batch in flattened():
            by_key = ({name.strip().casefold(): cell for name, cell in record.items()} for _, record in batch)
            yield [
                (line, list(map(cells.get, names))) for (line, _), cells in zip(batch, by_key, strict=True)
            ]

    return RawTable(location, list(names.values()), batches)


def _flat(location: Location, line: int, record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise InputError(f'{location}, row {line}: expected an object, such as {{"path": …, "tags": […]}}.')
    return label_studio.of_task(location, line, record) if label_studio.is_task(record) else record


def _parsed(location: Location, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{location}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg})."
        ) from None
    except (RecursionError, ValueError):
        raise InputError(
            f"{location} is nested too deeply, or has too long a number, to be a tag table."
        ) from None


class _AsBytes:
    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks, self._waiting = filter(None, chunks), b""

    def read(self, size: int) -> bytes:
        if size and not self._waiting:
            self._waiting = next(self._chunks, "").encode()
        taken, self._waiting = self._waiting[:size], self._waiting[size:]
        return taken


@contextmanager
def _streaming(location: Location, encoding: str) -> Iterator[TextStream]:
    try:
        with open_text_stream(location, encoding) as feed:
            yield feed
    except ijson.JSONError as error:
        raise InputError(
            f"{location} is not valid JSON ({str(error).splitlines()[0]}). "
            "If it holds NaN or very long numbers, save it as JSON Lines."
        ) from None


def _streamed_records(location: Location, encoding: str) -> Iterator[list[tuple[int, Any]]]:
    with _streaming(location, encoding) as feed:
        yield from feed.batched(enumerate(ijson.items(_AsBytes(feed.chunks()), "item", use_float=True), 1))


def _streamed_list(location: Location, encoding: str, key: str) -> Iterator[Any]:
    with _streaming(location, encoding) as feed:
        yield from ijson.items(_AsBytes(feed.chunks(row_mark="}")), f"{key}.item", use_float=True)
