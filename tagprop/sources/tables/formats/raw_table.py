"""A table as any format gives it: a header, and rows of cells that are not interpreted yet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from tagprop.store.files.locations import Location

Row = tuple[int, Sequence[Any]]  # The row's number, for messages, and a cell for each column.
LabelledImage = tuple[Any, Any, Any, list[Any]]  # An image's path, its tags, its split and its boxes.
BOXES_COLUMN = "boxes of the labelling tool"
SPLIT_NAMES = ("train", "test", "validation", "val")  # The subsets in labelling tools that are splits.
MAX_CELLS_PER_BATCH = 2**18
_ROWS_PER_BATCH = 1024


@dataclass(frozen=True)
class RawTable:
    """Each call of `batches` reads the file again from its start, so no table is ever whole in memory."""

    location: Location
    header: list[str]
    batches: Callable[[], Iterable[list[Row]]]
    has_lists: bool = True  # Whether the format can hold a list in a cell.

    @classmethod
    def from_images(cls, location: Location, images: Callable[[], Iterable[LabelledImage]]) -> "RawTable":
        return cls(
            location, ["path", "tags", "split", BOXES_COLUMN], lambda: in_batches(enumerate(images(), 1))
        )

    def rows(self) -> Iterator[Row]:
        return chain.from_iterable(self.batches())


def in_batches(rows: Iterable[Any], n_rows: int = _ROWS_PER_BATCH) -> Iterator[list[Any]]:
    remaining = iter(rows)
    while batch := list(islice(remaining, n_rows)):
        yield batch


def column_key(name: str) -> str:
    """The key by which headers are compared, so that `File Name` equals `file_name`."""
    return "".join(filter(str.isalnum, name.casefold()))
