"""The loose forms of a path, by which a path that a person wrote is matched to a file."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable

from tagprop.store.files.locations import printable


def roots_of(root: str | None) -> list[str]:
    """The prefixes that make a path absolute: the images' folder as it was named, and with links resolved."""
    return [_tidy(form).rstrip("/") + "/" for form in ({root, os.path.realpath(root)} if root else ())]


def loose_forms(path: str) -> tuple[str, str, str]:
    """A file's path in normal form, the same in one letter case, and the first without its extension.

    >>> loose_forms("./Trips/Rome.JPG")
    ('Trips/Rome.JPG', 'trips/rome.jpg', 'Trips/Rome')
    """
    tidy = _tidy(printable(path))
    return tidy, tidy.casefold(), posixpath.splitext(tidy)[0]


def written_forms(written: str, roots: Iterable[str]) -> tuple[str, str, str]:
    """The texts to compare with each of a file's three `loose_forms`."""
    tidy = _tidy(written)
    for root in roots:
        tidy = tidy.removeprefix(root)
    return tidy, tidy.casefold(), tidy


def _tidy(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path.strip()).replace("\\", "/"))
