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
from tagprop.store.files.locations import Location

MAX_WHOLE_BYTES, MAX_COLUMNS = 64 * 2**20, 100_000
_MAX_WHOLE_LIST_BYTES = 32 * 2**20  # The streaming parser refuses NaN, which Python writes.

Records = Callable[[], Iterable[list[tuple[int, Any]]]]  # Gives batches of numbered records.


def open_json_lines(location: Location, encoding: str) -> RawTable:
    def records() -> Iterator[list[tuple[int, Any]]]:
        with open_text_stream(location, encoding) as stream:
            for batch in stream.batched(enumerate(stream.lines(), 1)):
                yield [(number, _parsed(location, line, number)) for number, line in batch if line.strip()]

    return _table_of_records(location, records)


def open_json(location: Location, encoding: str) -> RawTable:
    """Open a JSON file. A small one is parsed whole, and a large one is streamed if its shape allows."""
    with open_text_stream(location, encoding) as stream:
        start = next(stream.chunks()).lstrip()
    size = size_of(location)
    if start.startswith("[") and size > _MAX_WHOLE_LIST_BYTES:
        return _table_of_records(location, partial(_streamed_records, location, encoding))
    if size <= MAX_WHOLE_BYTES:
        return _table_of_document(location, _parsed(location, read_text(location, encoding), 1))
    first_key, lists = start.partition('"')[2].partition('"')[0], partial(_streamed_list, location, encoding)
    if first_key in coco.KEYS:
        return RawTable.from_images(location, partial(coco.images_in, location, lists))
    if first_key == "samples":
        return RawTable.from_images(location, partial(fiftyone.samples_in, lists))
    raise InputError(
        f"{location} is past the limit of {MAX_WHOLE_BYTES:,} bytes for a document that must be read whole. "
        "A list of records, JSON Lines, CSV and COCO may have any size."
    )


def _table_of_document(location: Location, document: Any) -> RawTable:
    if isinstance(document, dict):
        if "items" in document and "categories" in document:
            return RawTable.from_images(location, partial(datumaro.images_in, location, document))
        if isinstance(document.get("samples"), list):
            return RawTable.from_images(location, partial(fiftyone.samples_in, document.__getitem__))
        if isinstance(document.get("labels"), dict) and "classes" in document:
            return RawTable.from_images(location, partial(fiftyone.images_in, location, document))
        if any(isinstance(document.get(key), list) for key in coco.KEYS):
            return RawTable.from_images(location, partial(coco.images_in, location, document.__getitem__))
        document = _as_records(document)
    records = document if isinstance(document, list) else [document]
    return _table_of_records(location, lambda: in_batches(enumerate(records, 1)))


def _as_records(document: dict[str, Any]) -> list[Any]:
    """Convert any `orient` of pandas's `to_json`, or an object keyed by path, to a list of records."""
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
    if _are_paths(labels):
        return [{"path": path} | record for path, record in zip(labels, records, strict=True)]
    return records


def _are_paths(labels: Iterable[Any]) -> bool:
    return all(isinstance(label, str) and "." in label for label in labels)


def _table_of_records(location: Location, records: Records) -> RawTable:
    """Read the records once to collect their names, which become the columns."""

    def flattened() -> Iterator[list[tuple[int, dict[str, Any]]]]:
        return (
            [(line, _as_flat_record(location, line, record)) for line, record in batch] for batch in records()
        )

    names: dict[str, str] = {}
    for batch in flattened():
        for name in dict.fromkeys(name for _, record in batch for name in record):
            names.setdefault(name.strip().casefold(), name.strip())
        if len(names) > MAX_COLUMNS:
            raise InputError(
                f"{location} is past the limit of {MAX_COLUMNS:,} different names in its records."
            )

    def cells_of(record: dict[str, Any]) -> list[Any]:
        by_key = {name.strip().casefold(): cell for name, cell in record.items()}
        return list(map(by_key.get, names))

    def batches() -> Iterator[list[Row]]:
        return ([(line, cells_of(record)) for line, record in batch] for batch in flattened())

    return RawTable(location, list(names.values()), batches)


def _as_flat_record(location: Location, line: int, record: Any) -> dict[str, Any]:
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


def _items(chunks: Iterator[str], prefix: str) -> Iterator[Any]:
    """Stream the values at a path in the JSON. ijson would take an empty chunk for the end of the file."""
    return ijson.items(ijson.from_iter(chunk.encode() for chunk in chunks if chunk), prefix, use_float=True)


@contextmanager
def _streaming(location: Location, encoding: str) -> Iterator[TextStream]:
    try:
        with open_text_stream(location, encoding) as stream:
            yield stream
    except ijson.JSONError as error:
        raise InputError(
            f"{location} is not valid JSON ({str(error).splitlines()[0]}). "
            "If it holds NaN or very long numbers, save it as JSON Lines."
        ) from None


def _streamed_records(location: Location, encoding: str) -> Iterator[list[tuple[int, Any]]]:
    with _streaming(location, encoding) as stream:
        yield from stream.batched(enumerate(_items(stream.chunks(), "item"), 1))


def _streamed_list(location: Location, encoding: str, key: str) -> Iterator[Any]:
    with _streaming(location, encoding) as stream:
        yield from _items(stream.chunks(row_mark="}"), f"{key}.item")
