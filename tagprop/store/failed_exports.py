"""Exports that skipped sidecars.

One of a run fails that run. One of the `export` command is noted in the store until it is made again in full.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tagprop.store import records
from tagprop.store.files.locations import EXAMPLES, Location, some_of
from tagprop.store.root import Store


def failure_in(result: Mapping[str, Any]) -> str:
    """The message for an export that skipped anything, from what its format's `write` gave. Else empty."""
    paths_by_reason: dict[str, list[str]] = defaultdict(list)
    for entry in result["skipped"]:
        paths_by_reason[entry["reason"].removesuffix(".")].append(entry["path"])
    if not paths_by_reason:
        return ""
    commonest = sorted(paths_by_reason.items(), key=lambda pair: -len(pair[1]))[:EXAMPLES]
    causes = " ".join(f"For {some_of(paths)}: {reason}." for reason, paths in commonest)
    n_skipped = len(result["skipped"])
    return f"The export is incomplete. Images skipped: {n_skipped:,}. {causes} Mend that, and export again."


def failed_exports(store: Store) -> list[str]:
    """The message of each, oldest first."""
    return [failure["message"] for failure in records.read_or(_location(store), [])]


def note_export(store: Store, format_name: str, folder: str, failure: str = "") -> None:
    """An export of a folder, or with "" of everything, supersedes those of that folder and below it."""
    before = records.read_or(_location(store), [])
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


def _location(store: Store) -> Location:
    return store.location / "failed-exports.json"
