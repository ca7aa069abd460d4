"""Datumaro's JSON, which CVAT exports too."""

from collections.abc import Iterator
from typing import Any

from tagprop.errors import InputError
from tagprop.sources.tables.formats.boxes import named_box
from tagprop.sources.tables.formats.raw_table import LabelledImage
from tagprop.store.files.locations import Location


def images_in(location: Location, document: dict[str, Any]) -> Iterator[LabelledImage]:
    try:
        names = [label["name"] for label in document["categories"]["label"]["labels"]]
        for item in document["items"]:
            labelled = [entry for entry in item.get("annotations", ()) if entry.get("label_id") is not None]
            tags, size = (
                [names[entry["label_id"]] for entry in labelled],
                (item.get("image") or {}).get("size") or (),
            )
            found = (
                named_box(tag, entry.get("bbox"), size[::-1])
                for tag, entry in zip(tags, labelled, strict=True)
            )
            yield item["id"], tags, None, [box for boxes in found for box in boxes]
    except (LookupError, TypeError, AttributeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{location} is not whole Datumaro JSON ({cause}).") from None
