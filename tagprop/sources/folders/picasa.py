"""Parsing the `.picasa.ini` of a folder, which has a section of faces and keywords for each image."""

import posixpath
import re
from collections import defaultdict
from typing import Any, NamedTuple

from tagprop.sources.folders.sidecar_names import name_key

FILE_NAMES = (".picasa.ini", "picasa.ini")  # Picasa 2 did not hide it.
_CONTACTS = "contacts2"
_RECTANGLE = re.compile(r"rect64\(([0-9a-fA-F]{1,16})\)")
_NOBODY = ("0" * 16, "f" * 16)  # The ids of faces that are not named, or that are ignored.


class Section(NamedTuple):
    keywords: list[str]
    people: list[str]
    has_unknown_people: bool  # Their names are only in Picasa's own database.
    regions: list[list[Any]]  # Each person's name, and the sides of their box.


def is_picasa_file(path: str) -> bool:
    return posixpath.basename(path).lower() in FILE_NAMES


def section_name(picasa_file: str, image: str) -> str:
    """The name under which an image's section is listed as a sidecar, such as `2009/.picasa.ini/a.jpg`.

    A scan then stores only that section with the image, and sends the two to the same task.
    """
    return f"{picasa_file}/{posixpath.basename(image)}"


class PicasaFile:
    """A parsed file. configparser cannot read one: Picasa repeats sections, and leaves torn lines."""

    def __init__(self, text: str) -> None:
        self._sections: dict[str, dict[str, str]] = defaultdict(dict)
        values: dict[str, str] = {}
        for line in map(str.strip, text.replace("\0", "").splitlines()):
            if line.startswith("[") and line.endswith("]"):
                values = self._sections[name_key(line[1:-1])]
            else:
                key, _, value = line.partition("=")
                values[key.strip().lower()] = value.strip()
        # A contact is written `id=name;address;account`, and an id may lack its leading zeros.
        contacts = self._sections[_CONTACTS].items()
        self._names = {contact.zfill(16): text.partition(";")[0].strip() for contact, text in contacts}

    def section(self, image_name: str) -> Section:
        values = self._sections.get(name_key(image_name), {})
        faces = values.get("faces", "").split(";")  # Each is `rect64(box),id`.
        contacts = [face.partition(",")[2].strip().lower().zfill(16) for face in faces]
        names = [self._names.get(contact, "") for contact in contacts if contact not in _NOBODY]
        keywords = map(str.strip, values.get("keywords", "").split(","))
        regions = [
            [self._names[contact], *_box(digits[1])]
            for face, contact in zip(faces, contacts, strict=True)
            if self._names.get(contact) and (digits := _RECTANGLE.match(face.strip()))
        ]
        return Section(list(filter(None, keywords)), list(filter(None, names)), not all(names), regions)


def _box(digits: str) -> list[float]:
    """Four sides of 16 bits each, without leading zeros."""
    return [round(int(digits.zfill(16)[first : first + 4], 16) / 0xFFFF, 4) for first in range(0, 16, 4)]
