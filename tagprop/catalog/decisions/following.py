"""Keeping decisions with their images. A decision names a hash, so an edit needs an entry in the log."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tagprop.catalog.decisions.log_state import LogState
from tagprop.store.catalog.files import File
from tagprop.store.files.locations import printable


class Edit(NamedTuple):
    """A file that lies where an image with decisions once lay. It may be another picture altogether."""

    old: str  # The hash of the image with the decisions.
    file: File


def follow(was: str, sha256: str, path: str) -> dict[str, Any]:
    return {"action": "follow", "was": was, "content": sha256, "path": path}


def possible_edits(log_state: LogState, files: Sequence[File], earlier: Mapping[str, File]) -> list[Edit]:
    """The files that may be edits of images with decisions. `earlier` has the last run's files by path."""
    usable = {printable(file.path): file for file in files if not file.problem}
    present = {file.sha256 for file in usable.values()}
    known = {file.sha256 for file in earlier.values()}
    edits = [
        Edit(earlier[file.path].sha256, file)
        for file in usable.values()
        if file.sha256 not in known
        and file.path in earlier
        and earlier[file.path].sha256 in log_state.lineage_of
    ]
    for lineage in log_state.lineages():
        if lineage.sha256s.isdisjoint(present):
            # A decision may have been made on an older version, after a run had seen the edit.
            edits += [
                Edit(lineage.sha256, file)
                for path in lineage.paths
                if (file := usable.get(path))
                and (file.sha256 not in known or (path == lineage.path and _has_stayed(file, earlier)))
            ]
    once_each = {(log_state.lineage_of[edit.old], edit.file.sha256): edit for edit in reversed(edits)}
    return [edit for (lineage, sha256), edit in once_each.items() if sha256 not in lineage.sha256s]


def _has_stayed(file: File, earlier: Mapping[str, File]) -> bool:
    return file.path in earlier and earlier[file.path].sha256 == file.sha256


def moves(
    log_state: LogState, files: Sequence[File], judged: Sequence[tuple[Edit, bool | None]]
) -> list[dict[str, Any]]:
    """Entries for the log: the edits that are the same picture, and the images that have moved or gone.

    `judged` says whether each edit is the same picture. None means that the file could not be read, and
    keeps the image's last path for the next run.
    """
    usable = [file for file in files if not file.problem]
    path_of = {file.sha256: printable(file.path) for file in reversed(usable)}
    at_path = {printable(file.path): file.sha256 for file in usable}
    skipped = {printable(file.path) for file in files if file.problem}
    settled = {log_state.lineage_of[edit.old] for edit, is_same in judged if is_same is not False}
    entries = []
    for lineage in log_state.lineages():
        sha256_at_path = at_path.get(lineage.path)
        if lineage in settled or lineage.path in skipped or sha256_at_path == lineage.sha256:
            continue
        present = sorted(sha256 for sha256 in lineage.sha256s if sha256 in path_of)
        sha256 = present[0] if present and lineage.sha256 not in present else lineage.sha256
        path = lineage.path if sha256_at_path == sha256 else path_of.get(sha256, "")
        if (sha256, path) != (lineage.sha256, lineage.path):
            entries.append(follow(lineage.sha256, sha256, path))
    return entries + [
        follow(old, file.sha256, printable(file.path)) for (old, file), is_same in judged if is_same
    ]
