"""Datumaro's JSON, which CVAT exports too."""

from collections.abc import Iterator
from typing import Any

from tagprop.errors import InputError
from tagprop.sources.tables.formats.raw_table import LabelledImage
from tagprop.store.files.locations import Location


def images_in(location: Location, document: dict[str, Any]) -> Iterator[LabelledImage]:
    try:
        names = [label["name"] for label in document["categories"]["label"]["labels"]]
        for item in document["items"]:
            numbers = (annotation.get("label_id") for annotation in item.get("annotations", ()))
            yield item["id"], [names[number] for number in numbers if number is not None], None
    except (LookupError, TypeError, AttributeError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{location} is not whole Datumaro JSON ({cause}).") from None
