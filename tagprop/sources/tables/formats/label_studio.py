"""Label Studio's full JSON. Its CSV and its short JSON are ordinary tables, with results in their cells."""

from typing import Any

from tagprop.errors import InputError
from tagprop.sources.tables.formats.boxes import named_box
from tagprop.sources.tables.formats.raw_table import BOXES_COLUMN
from tagprop.store.files.locations import Location

_ANSWERS = ("annotations", "completions")  # The second is its older name. `predictions` are a model's.
_SIDES, _PERCENT = ("x", "y", "width", "height"), (100, 100)


def is_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and any(key in record for key in (*_ANSWERS, "predictions"))


def of_task(location: Location, line: int, task: dict[str, Any]) -> dict[str, Any]:
    """A task as a flat record: its data, and as `tags` the labels of every answer that is no skip."""
    try:
        answers = [answer for key in _ANSWERS for answer in task.get(key) or ()]
        answers = [answer for answer in answers if not answer.get("was_cancelled")]
        values = [result.get("value") or {} for answer in answers for result in answer.get("result") or ()]
        labelled = [(tag, value) for value in values for tag in labels_in(value) or ()]
        found = (named_box(tag, list(map(value.get, _SIDES)), _PERCENT) for tag, value in labelled)
        boxes = [box for of_label in found for box in of_label]
        return (
            task["data"] | {"tags": [tag for tag, _ in labelled]} | ({BOXES_COLUMN: boxes} if boxes else {})
        )
    except (TypeError, AttributeError):
        raise InputError(f"{location}, row {line}: this is not a whole task of Label Studio.") from None


def labels_in(result: dict[str, Any]) -> list[Any] | None:
    """The labels of choices or regions, or the leaves of a taxonomy. None for any other object."""
    keys = [key for key in result if key in ("choices", "taxonomy") or key.endswith("labels")]
    lists = [result[key] for key in keys if isinstance(result[key], list)]
    labels = [label[-1] if isinstance(label, list) and label else label for value in lists for label in value]
    return labels if lists else None
