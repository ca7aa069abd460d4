"""FiftyOne's exports: `labels.json`, of classifications or detections, and `samples.json`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tagprop.errors import InputError
from tagprop.sources.tables.formats.cells import number_in
from tagprop.sources.tables.formats.raw_table import LabelledImage
from tagprop.store.locations import Location

_LISTS = ("classifications", "detections", "polylines", "keypoints")
_SPLITS = ("train", "test", "validation", "val")


def images_in(location: Location, document: dict[str, Any]) -> Iterator[LabelledImage]:
    """A label is a name, or a position among the classes."""
    for path, targets in document["labels"].items():
        labels = [
            target.get("label") if isinstance(target, dict) else target
            for target in (targets if isinstance(targets, list) else [targets])
        ]
        try:
            classes = document["classes"]
            yield (
                path,
                [_named(label, classes) for label in labels],
                None,
            )
        except (LookupError, TypeError):
            raise InputError(f"{location}: a label of {path!r} is not among its `classes`.") from None


def _named(label: Any, classes: Any) -> Any:
    """A position may have been saved as `1.0` or as text."""
    number = number_in(label) if classes and label not in classes else None
    if number is None or not number.is_integer() or (isinstance(label, str) and number >= len(classes)):
        return label
    return classes[int(number)]


def samples_in(lists: Callable[[str], Iterable[Any]]) -> Iterator[LabelledImage]:
    """A sample's `tags` hold its split and other marks. They are labels only in a set that has no others."""
    has_labels = any(map(_labels_of, lists("samples")))
    for sample in lists("samples"):
        fields = sample if isinstance(sample, dict) else {}
        marks, path = fields["tags"] if isinstance(fields.get("tags"), list) else [], fields.get("filepath")
        labels = _labels_of(sample) if has_labels else [mark for mark in marks if mark not in _SPLITS]
        split = next((mark for mark in marks if mark in _SPLITS), None)
        yield path.removeprefix("data/") if isinstance(path, str) else path, labels, split


def _labels_of(sample: Any) -> list[Any]:
    """A model's are left out, which have a confidence under 1 or lie in a field that says so."""
    fields = [
        value
        for name, value in (sample.items() if isinstance(sample, dict) else ())
        if isinstance(value, dict) and "_cls" in value and "predict" not in name and "negative" not in name
    ]
    lists = (
        next((value[key] for key in _LISTS if isinstance(value.get(key), list)), [value]) for value in fields
    )
    labels = [label for found in lists for label in found if isinstance(label, dict) and "label" in label]
    return [label["label"] for label in labels if label.get("confidence") in (None, 1)]
