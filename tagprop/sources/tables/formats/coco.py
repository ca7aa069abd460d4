"""COCO's JSON. An image's tags are the categories of its annotations."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tagprop.errors import InputError
from tagprop.sources.tables.formats.boxes import named_box
from tagprop.sources.tables.formats.cells import number_in
from tagprop.sources.tables.formats.raw_table import LabelledImage
from tagprop.store.files.locations import Location

KEYS = frozenset(["info", "licenses", "images", "annotations", "categories"])


def images_in(location: Location, lists: Callable[[str], Iterable[Any]]) -> Iterator[LabelledImage]:
    """Yield each image's tags. `lists(name)` streams one of the document's lists, such as `images`."""
    try:
        categories = {str(category["id"]): category["name"] for category in lists("categories")}
        tags: dict[str, list[str]] = defaultdict(list)
        bboxes: dict[str, dict[str, Any]] = defaultdict(dict)  # The largest of each tag, in pixels.
        for annotation in lists("annotations"):
            its_tags = tags[str(annotation["image_id"])]
            for segment in annotation.get("segments_info", [annotation]):  # The panoptic form has several.
                if (tag := categories[str(segment["category_id"])]) not in its_tags:
                    its_tags.append(tag)
                largest = bboxes[str(annotation["image_id"])]
                if _area(segment.get("bbox")) > _area(largest.get(tag)) and not segment.get("iscrowd"):
                    largest[tag] = tuple(segment["bbox"])
        for image in lists("images"):
            path = image.get("file_name") or image["coco_url"]
            size, its_bboxes = (image.get("width"), image.get("height")), bboxes.pop(str(image["id"]), {})
            boxes = [box for tag, sides in its_bboxes.items() for box in named_box(tag, sides, size)]
            yield path, tags.pop(str(image["id"]), []), image.get("split"), boxes
        if tags:
            raise KeyError(f"the image with the id {next(iter(tags))}")
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else "a value has the wrong type"
        raise InputError(f"{location} is neither a list of records nor whole COCO JSON: {cause}.") from None


def _area(bbox: Any) -> float:
    is_box = isinstance(bbox, list | tuple) and len(bbox) == 4
    return (number_in(bbox[2]) or 0) * (number_in(bbox[3]) or 0) if is_box else 0
