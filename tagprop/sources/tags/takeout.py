"""The JSON file that Google Takeout puts beside each photo: its name, and the people and facts in it."""

import posixpath
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from tagprop.sources.folders.sidecar_names import SidecarIndex
from tagprop.sources.metadata.facts import Facts, facts_of
from tagprop.sources.xmp.keywords import Keywords, deduplicated

IN_THE_BIN = "in the bin"  # A value of `Keywords.doubts`.

_ENDING, _MAX_STEM_LENGTH = ".supplemental-metadata", 46  # Takeout cuts longer stems short.
# An edited copy has its original's name, a hyphen and one of these, in the language of the account.
_EDITED = (
    *("edited", "effects", "smile", "mix", "bearbeitet", "bewerkt", "modifié", "modificato", "ha editado"),
    *("editado", "editada", "editat", "edytowane", "redigeret", "redigerad", "redigert", "muokattu"),
    *("upraveno", "upravené", "szerkesztett", "düzenlendi", "diedit", "измененный", "изменено"),
    *("編集済み", "已修改", "已编辑", "编辑", "已編輯", "수정됨", "편집"),
)
# An edited copy is a JPEG, whatever its original is.
_SUFFIXES_OF_ORIGINALS = (".heic", ".jpg", ".jpeg", ".png", ".dng")
_NUMBERED = re.compile(r"(.*?)(\([0-9]+\))?", re.DOTALL)


def file_of(names: SidecarIndex, path: str) -> list[str]:
    """Find a photo's JSON file. Return a list of that one name, or an empty list."""
    folder, name = posixpath.split(path)
    for original, number in _originals(unicodedata.normalize("NFC", name)):
        whole = original + _ENDING
        stems = [whole[:length] for length in range(len(whole), len(original) - 1, -1)]
        for stem in (*stems, whole[:_MAX_STEM_LENGTH], posixpath.splitext(original)[0]):
            if found := names.named(posixpath.join(folder, f"{stem}{number}.json")):
                return found[:1]
    return []


def _originals(name: str) -> Iterator[tuple[str, str]]:
    """The names and numbers that a photo's JSON file may be named after, with the likeliest first.

    `a(1).jpg` has `a.jpg(1).json`, and `a-edited.jpg` shares `a.jpg.json` with its original.
    """
    yield name, ""
    whole_stem, suffix = posixpath.splitext(name)
    stem, number = _without_number(whole_stem)
    if number:
        yield stem + suffix, number
    original, hyphen, ending = stem.rpartition("-")
    may_be_cut, ending = len(stem) >= _MAX_STEM_LENGTH, ending.casefold()
    if hyphen and any(word.startswith(ending) if may_be_cut else word == ending for word in _EDITED):
        unnumbered, its_number = _without_number(original)
        for its_suffix in dict.fromkeys([suffix, *_SUFFIXES_OF_ORIGINALS]):
            yield original + its_suffix, number
            if its_number:
                yield unnumbered + its_suffix, its_number


def _without_number(stem: str) -> tuple[str, str]:
    parts = _NUMBERED.fullmatch(stem)
    assert parts
    return parts[1], parts[2] or ""


def keywords_in(document: dict[str, Any]) -> Keywords:
    people = document.get("people")
    entries = people if isinstance(people, list) else []
    given = [person.get("name") for person in entries if isinstance(person, dict)]
    names = [name.encode(errors="replace").decode().strip() for name in given if isinstance(name, str)]
    return Keywords(
        deduplicated([name] for name in names if name),
        doubts=[IN_THE_BIN] if document.get("trashed") is True else [],
        has_only_people=any(names),
        taken=_date_taken(document),
        facts=_facts_in(document),
    )


def _facts_in(document: dict[str, Any]) -> Facts:
    """Takeout's `title` is only the file's name. `geoData` is what the owner sees, and may be 0, 0."""
    description = document.get("description")
    facts = facts_of({"Description": description}) if isinstance(description, str) else {}
    for position in map(document.get, ("geoDataExif", "geoData")):
        if isinstance(position, dict):
            facts |= facts_of({f"GPS{name.title()}": str(degrees) for name, degrees in position.items()})
    return facts


def _date_taken(document: dict[str, Any]) -> str:
    """In UTC, as Takeout does not say where the photo's clock was. It writes 0 for a date that it lacks."""
    try:
        seconds = int(document["photoTakenTime"]["timestamp"])
        return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat() if seconds else ""
    except (LookupError, TypeError, ValueError, OverflowError):
        return ""
