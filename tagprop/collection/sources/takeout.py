"""The people that Google Photos has named, from the JSON file that Takeout puts beside each photo."""

import json
import posixpath
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from tagprop.collection.folders import Listing
from tagprop.collection.keywords import Keywords, once_each
from tagprop.collection.sidecar_names import Sidecars
from tagprop.collection.sidecars import UNREAD
from tagprop.collection.sources.protocol import Findings, Metadata, Reader
from tagprop.settings import Settings
from tagprop.store.locations import Location

MOST_BYTES = 2**20
_ENDING, _MOST_LETTERS = ".supplemental-metadata", 46  # Takeout cuts a name off there, before `.json`.
_EDITED = (
    "edited|bearbeitet|modifié|editado|modificato|bewerkt|edytowane|redigeret|redigerad|編集済み|effects"
)
_NAME = re.compile(
    rf"(?P<stem>.*?)(?:-(?:{_EDITED}))?(?P<number>\([0-9]+\))?(?P<suffix>\.[^.]*)", re.I | re.S
)


class Takeout:
    name = "takeout"

    def is_used(self, settings: Settings) -> bool:
        return settings.reads_keywords

    def open(self, settings: Settings, listing: Listing) -> Reader:
        return partial(_read, listing.sidecar_names)


def _read(names: Sidecars, paths: Sequence[str], metadata: Metadata) -> Findings:
    findings = Findings()
    beside = {path: json_file_of(names, path) for path in paths} if names.has_any(".json") else {}
    parsed = metadata.beside(beside, read_json_file)
    for path, name in ((path, name) for path, files in beside.items() for name in files):
        if parsed[name].problem:
            findings.unreadable.append(f"{name}: {parsed[name].problem}")
            if parsed[name].problem.startswith(UNREAD):  # Any other fault would last.
                findings.in_doubt.add(path)
        elif parsed[name].owned:
            findings.keywords[path] = parsed[name].owned
            findings.read.see("people in Google Takeout's JSON", path)
        else:
            findings.passed_over.see("JSON files beside images that name no people", name)
    return findings


def json_file_of(names: Sidecars, path: str) -> list[str]:
    """`a(1).jpg` has `a.jpg(1).json`, and `a-edited.jpg` shares that of `a.jpg`."""
    folder, name = posixpath.split(path)
    originals = [(name, "")]
    if parts := _NAME.fullmatch(name):
        originals.append((parts["stem"] + parts["suffix"], parts["number"] or ""))
    for original, number in originals:
        whole = original + _ENDING
        stems = [whole[:length] for length in range(len(whole), len(original) - 1, -1)]
        for stem in (*stems, whole[:_MOST_LETTERS], posixpath.splitext(original)[0]):
            if found := names.named(posixpath.join(folder, f"{stem}{number}.json")):
                return found[:1]
    return []


def read_json_file(location: Location) -> Keywords:
    with location.open() as file:
        data = file.read(MOST_BYTES + 1)
    try:
        document = json.loads(data) if len(data) <= MOST_BYTES else None  # Then it is another program's.
    except (ValueError, RecursionError):
        return Keywords(problem="it is not valid JSON")
    people = document.get("people") if isinstance(document, dict) else None
    found = (
        [person.get("name") for person in people if isinstance(person, dict)]
        if isinstance(people, list)
        else []
    )
    texts = (name.encode(errors="replace").decode().strip() for name in found if isinstance(name, str))
    return Keywords(once_each([text] for text in texts if text), taken=_date_taken(document))


def _date_taken(document: Any) -> str:
    """In UTC, as Takeout gives no time zone. It writes 0 for a date that it does not know."""
    try:
        seconds = int(document["photoTakenTime"]["timestamp"])
        return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat() if seconds else ""
    except (KeyError, TypeError, ValueError, OverflowError):
        return ""
