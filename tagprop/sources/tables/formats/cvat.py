"""The XML of "CVAT for images". An image's tags are the labels of its tags and of its shapes."""

from collections.abc import Iterator
from xml.parsers import expat

from tagprop.errors import InputError
from tagprop.sources.tables.formats.boxes import MAX_BOXES, named_box
from tagprop.sources.tables.formats.raw_table import SPLIT_NAMES, LabelledImage
from tagprop.sources.user_files import open_text_stream
from tagprop.store.files.locations import Location

_MAX_DEPTH = 100
_CORNERS = ("xtl", "ytl", "xbr", "ybr")


def images_in(location: Location, encoding: str) -> Iterator[LabelledImage]:
    """Yield each image's tags. The XML is streamed, so no tree is built and no entity is defined."""
    open_names: list[str] = []
    images: list[LabelledImage] = []
    size: list[str | None] = []  # Of the latest image.

    def refuse(cause: str) -> None:
        raise InputError(f'{location} {cause}. In CVAT, export the task as "CVAT for images".')

    def enter(name: str, attributes: dict[str, str]) -> None:
        if (not open_names and name != "annotations") or len(open_names) > _MAX_DEPTH:
            refuse("is XML, but not CVAT's")
        if open_names == ["annotations"] and name == "track":
            refuse("has the tracks of a video")
        if open_names == ["annotations"] and name == "image":
            subset = attributes.get("subset", "").casefold()
            images.append((attributes.get("name"), [], subset if subset in SPLIT_NAMES else None, []))
            size[:] = map(attributes.get, ("width", "height"))
        elif open_names == ["annotations", "image"]:
            (_, tags, _, boxes), label = images[-1], attributes.get("label")
            tags += [label] * (label not in tags)
            if name == "box" and len(boxes) < MAX_BOXES:
                boxes += named_box(label, list(map(attributes.get, _CORNERS)), size, is_corner=True)
        open_names.append(name)

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = enter, lambda _: open_names.pop()
    parser.StartDoctypeDeclHandler = lambda *_: refuse("has a document type declaration")
    try:
        with open_text_stream(location, encoding) as stream:
            for text in stream.chunks(row_mark="<"):
                parser.Parse(text)
                yield from images[:-1]  # The last may go on in the next chunk.
                del images[:-1]
        parser.Parse("", True)
    except expat.ExpatError as error:
        raise InputError(f"{location} is not well-formed XML ({error}).") from None
    yield from images
