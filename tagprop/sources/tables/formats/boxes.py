"""The boxes in a tag table. Each is a list of its tag and of x0, y0, x1, y1, as fractions of the image."""

from collections.abc import Callable, Sequence
from typing import Any

from tagprop.sources.tables.formats.raw_table import BOXES_COLUMN, RawTable, column_key
from tagprop.sources.xmp.regions import box_from

NamedBox = list[Any]
BoxesOf = Callable[[Sequence[Any], Sequence[str]], list[NamedBox]]  # From a row's cells and its tags.
MAX_BOXES = 100  # Of one image.

_CORNERS = (("x0", "y0", "x1", "y1"), ("xmin", "ymin", "xmax", "ymax"))
_SIZE = ("width", "height")


def named_box(
    tag: Any, sides: Any, image_size: Sequence[Any] = (1, 1), is_corner: bool = False
) -> list[NamedBox]:
    """A box as a list of one, or of none if it is no box. A bad box never costs its image the tag.

    `sides` are x, y, width and height, or with `is_corner` x0, y0, x1 and y1.

    >>> named_box("cat", [10, 20, 30, 40], (100, 200)), named_box("cat", None)
    ([['cat', 0.1, 0.1, 0.4, 0.3]], [])
    """
    numbers = _numbers([*sides, *image_size]) if isinstance(sides, list | tuple) else []
    if len(numbers) != 6 or not min(numbers[4:]) > 0 or not isinstance(tag, str):
        return []
    x, y, across, down = (number / side for number, side in zip(numbers, numbers[4:] * 2, strict=False))
    box = box_from([x, y, across - is_corner * x, down - is_corner * y])
    return [[tag, *box]] if box else []


def boxes_reader(table: RawTable) -> tuple[list[int], BoxesOf | None]:
    """The columns that hold boxes, and the function that gives a row's boxes, if there are any."""
    keys = list(map(column_key, table.header))
    if BOXES_COLUMN in table.header:
        column = table.header.index(BOXES_COLUMN)
        return [column], lambda cells, _: _checked(cells[column])
    corners = next(([*map(keys.index, names)] for names in _CORNERS if set(names) <= set(keys)), [])
    size = [*map(keys.index, _SIZE)] if corners and set(_SIZE) <= set(keys) else []

    def read(cells: Sequence[Any], tags: Sequence[str]) -> list[NamedBox]:
        sides, image_size = [cells[column] for column in corners], [cells[column] for column in size]
        is_in_pixels = size and max(_numbers(sides), default=0) > 1
        return [
            box for tag in tags for box in named_box(tag, sides, image_size if is_in_pixels else (1, 1), True)
        ]

    return corners + size, read if corners else None


def _checked(cell: Any) -> list[NamedBox]:
    entries = [entry for entry in cell if isinstance(entry, list) and entry] if isinstance(cell, list) else []
    return [box for tag, *sides in entries[:MAX_BOXES] for box in named_box(tag, sides, is_corner=True)]


def _numbers(cells: Sequence[Any]) -> list[float]:
    """The cells as numbers, or none if any is not one."""
    try:
        return [float(str(cell).replace(",", ".")) for cell in cells]
    except ValueError:
        return []
