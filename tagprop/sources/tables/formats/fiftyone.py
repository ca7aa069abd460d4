"""FiftyOne's exports: `labels.json`, of classifications or detections, and `samples.json`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tagprop.errors import InputError
from tagprop.sources.tables.formats.boxes import NamedBox, named_box
from tagprop.sources.tables.formats.cells import number_in
from tagprop.sources.tables.formats.raw_table import SPLIT_NAMES, LabelledImage
from tagprop.store.files.locations import Location

_LISTS = ("classifications", "detections", "polylines", "keypoints")


def images_in(location: Location, document: dict[str, Any]) -> Iterator[LabelledImage]:
    """Read `labels.json`, where a label is a name, or an index into `classes`."""
    for path, value in document["labels"].items():
        targets = value if isinstance(value, list) else [value]
        labels = [target.get("label") if isinstance(target, dict) else target for target in targets]
        try:
            tags = [_class_name(label, document["classes"]) for label in labels]
        except (LookupError, TypeError):
            raise InputError(f"{location}: a label of {path!r} is not among its `classes`.") from None
        yield path, tags, None, _boxes_of(tags, targets)


def _boxes_of(tags: list[Any], labels: list[Any]) -> list[NamedBox]:
    pairs = ((tag, label) for tag, label in zip(tags, labels, strict=False) if isinstance(label, dict))
    return [box for tag, label in pairs for box in named_box(tag, label.get("bounding_box"))]


def _class_name(label: Any, classes: Any) -> Any:
    """Look up a label that is an index, which may have been saved as `1.0` or as text."""
    number = number_in(label) if classes and label not in classes else None
    if number is None or not number.is_integer() or (isinstance(label, str) and number >= len(classes)):
        return label
    return classes[int(number)]


def samples_in(lists: Callable[[str], Iterable[Any]]) -> Iterator[LabelledImage]:
    """Read `samples.json`. A sample's `tags` hold its split, and are labels only if no sample has any."""
    has_labels = any(map(_labels_of, lists("samples")))
    for sample in lists("samples"):
        fields = sample if isinstance(sample, dict) else {}
        marks = fields["tags"] if isinstance(fields.get("tags"), list) else []
        path = fields.get("filepath")
        labels = _labels_of(sample)
        tags = (
            [label["label"] for label in labels]
            if has_labels
            else [mark for mark in marks if mark not in SPLIT_NAMES]
        )
        split = next((mark for mark in marks if mark in SPLIT_NAMES), None)
        yield (
            path.removeprefix("data/") if isinstance(path, str) else path,
            tags,
            split,
            _boxes_of(tags, labels),
        )


def _labels_of(sample: Any) -> list[Any]:
    """A sample's labels without a model's, which have a confidence under 1 or a field named for that."""
    labels: list[Any] = []
    for name, value in sample.items() if isinstance(sample, dict) else ():
        if isinstance(value, dict) and "_cls" in value and "predict" not in name and "negative" not in name:
            labels += next((value[key] for key in _LISTS if isinstance(value.get(key), list)), [value])
    labels = [label for label in labels if isinstance(label, dict) and "label" in label]
    return [label for label in labels if label.get("confidence") in (None, 1)]
