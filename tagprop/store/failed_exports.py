"""Exports that skipped sidecars.

One of a run fails that run. One of the `export` command is noted in the store until it is made again in full.
"""

from collections.abc import Mapping
from typing import Any

from tagprop.errors import DamagedError
from tagprop.store import records
from tagprop.store.locations import Location, some_of
from tagprop.store.root import Store


def failure_in(result: Mapping[str, Any]) -> str:
    """The message for an export that skipped anything, from what its format's `write` gave. Else empty."""
    skipped = [f"{entry['path']}: {entry['reason'].removesuffix('.')}" for entry in result["skipped"]]
    if not skipped:
        return ""
    return f"The export is incomplete. Sidecars skipped: {some_of(skipped)}. Mend that, and export again."


def failed_exports(store: Store) -> list[str]:
    """The message of each, oldest first."""
    return [failure["message"] for failure in _read(store)]


def note_export(store: Store, format_name: str, folder: str, failure: str = "") -> None:
    """An export of a folder, or with "" of everything, supersedes those of that folder and below it."""
    before = _read(store)
    after = [
        earlier
        for earlier in before
        if earlier["format"] != format_name
        or (folder and not f"{earlier['folder']}/".startswith(f"{folder}/"))
    ]
    if failure:
        after.append({"format": format_name, "folder": folder, "message": failure})
    if after and after != before:
        _location(store).write(records.encode(after))
    elif before and not after:
        _location(store).remove()


def _read(store: Store) -> list[dict[str, str]]:
    try:
        return list(records.read(_location(store)))
    except DamagedError:
        return []


def _location(store: Store) -> Location:
    return store.location / "failed-exports.json"
