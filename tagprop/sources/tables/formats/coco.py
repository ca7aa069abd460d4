"""COCO's JSON. An image's tags are the categories of its annotations."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tagprop.errors import InputError
from tagprop.sources.tables.formats.raw_table import LabelledImage
from tagprop.store.files.locations import Location

KEYS = frozenset(["info", "licenses", "images", "annotations", "categories"])


def images_in(location: Location, lists: Callable[[str], Iterable[Any]]) -> Iterator[LabelledImage]:
    """Yield each image's tags. `lists(name)` streams one of the document's lists, such as `images`."""
    try:
        categories = {str(category["id"]): category["name"] for category in lists("categories")}
        tags: dict[str, list[str]] = defaultdict(list)
        for annotation in lists("annotations"):
            its_tags = tags[str(annotation["image_id"])]
            for segment in annotation.get("segments_info", [annotation]):  # The panoptic form has several.
                if (tag := categories[str(segment["category_id"])]) not in its_tags:
                    its_tags.append(tag)
        for image in lists("images"):
            path = image.get("file_name") or image["coco_url"]
            yield path, tags.pop(str(image["id"]), []), image.get("split")
        if tags:
            raise KeyError(f"the image with the id {next(iter(tags))}")
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else "a value has the wrong type"
        raise InputError(f"{location} is neither a list of records nor whole COCO JSON: {cause}.") from None
