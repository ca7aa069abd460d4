"""Groups of identical files, of copies that the pixels confirm, of bursts, and of similar images."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from tagprop.compiled import Ids
from tagprop.neighbours import duplicates
from tagprop.scoring.duplicates import find_pairs, still_true
from tagprop.sources.decoding.films import is_film
from tagprop.store.artifacts.neighbours import DuplicatePairs
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.catalog.tables import NO_ID
from tagprop.store.files.locations import Location, printable
from tagprop.store.snapshot import Snapshot

Kind = Literal["identical", "alike", "burst", "similar"]


class Group(NamedTuple):
    kind: Kind
    paths: list[str]
    sha256s: list[str]


class _File(NamedTuple):
    taken: str
    path: str
    sha256: str
    image_id: int


def duplicate_groups(snapshot: Snapshot) -> list[Group]:
    """Group the pairs that the run has found, largest group first. A group's files are in order of date.

    Copies may lie within a burst, and either within a group of similar images. The wider group then has only
    the first file of the narrower one.
    """
    catalog = snapshot.catalog
    if DuplicatePairs in snapshot:
        pairs = still_true(catalog, snapshot[DuplicatePairs].pairs())
    else:  # An early or a converted version.
        pairs = find_pairs(lambda label, task, blocks: list(map(task, blocks)), snapshot)
    with_many_files = catalog.select(
        f"SELECT id FROM files WHERE id != {NO_ID} GROUP BY id HAVING count() > 1"
    )
    files = _files_of(catalog, np.union1d(with_many_files, np.vstack(pairs)))

    by_kind: dict[Kind, Ids] = {"alike": pairs.copies, "burst": pairs.frames, "similar": pairs.near}
    groups, linked = [], np.empty((0, 2), np.int32)
    for kind, of_kind in by_kind.items():
        linked, by_number = np.vstack([linked, of_kind]), defaultdict(list)
        numbers = duplicates.groups(linked, np.array([file.image_id for file in files], np.int32))
        for number, file in zip(numbers.tolist(), files, strict=True):
            by_number[number].append(file)
        groups += [_group(kind, members) for members in by_number.values() if len(members) > 1]
        files = [members[0] for members in by_number.values()]
    return sorted(groups, key=lambda group: (-len(group.paths), group.paths))


def as_they_stand(snapshot: Snapshot, groups: Sequence[Group]) -> list[dict[str, Any]]:
    """Add to each group the files that are `gone` since the run, so that nobody deletes the last copy."""
    url = snapshot.manifest.settings["images"]
    folder = Location(url) if url and groups and Location(url).exists() else None
    return [
        {
            "kind": group.kind,
            "paths": list(map(printable, group.paths)),
            "images": list(group.sha256s),
            "gone": [printable(path) for path in group.paths if folder and not (folder / path).exists()],
        }
        for group in groups
    ]


def files_to_compare(snapshot: Snapshot, group: dict[str, Any], n_files: int) -> list[dict[str, Any]]:
    """Describe the first files of a group from `as_they_stand`. One copy says why it is `best`."""
    catalog, files = snapshot.catalog, []
    id_of = catalog.ids_of(group["images"][:n_files])
    for path, sha256 in list(zip(group["paths"], group["images"], strict=True))[:n_files]:
        ids = np.array([id_of[sha256]], np.int32)
        [facts], position = (
            catalog.facts(ids).to_pylist(),
            list(map(printable, catalog.paths(ids)[0])).index(path),
        )
        n_bytes, stamp, sidecars = (
            catalog.values("files", name, ids)[0][position] for name in ("size", "stamp", "sidecars")
        )
        file = {"path": path, "image": sha256, "best": "", "is_gone": path in group["gone"], "bytes": n_bytes}
        file |= {"size": facts["size"], "taken": facts["taken"], "has_sidecar": bool(sidecars)}
        files.append(file | {"modified": int(stamp) if stamp.isdigit() else 0})
    left = [file for file in files if not file["is_gone"]]
    if group["kind"] in ("identical", "alike") and left:
        knows_sizes = all(file["size"] for file in left)
        merits: dict[str, Callable[[dict[str, Any]], int]] = {
            "it is a file, where another is only a link": lambda file: not _is_link(snapshot, file["path"]),
            "it has the most pixels": lambda file: _n_pixels(file["size"]) if knows_sizes else 0,
            "it knows when it was taken": lambda file: bool(file["taken"]),
            "it is the largest file": lambda file: file["bytes"],
            "it has a sidecar": lambda file: file["has_sidecar"],
            "they are equally good, and it is the oldest": lambda file: -file["modified"],
        }
        best, *others = sorted(left, key=lambda file: [-merit(file) for merit in merits.values()])
        reasons = [
            reason for reason, merit in merits.items() if any(merit(best) > merit(other) for other in others)
        ]
        best["best"] = next(iter(reasons), "they are equally good" if others else "it is the only one left")
    return files


def _is_link(snapshot: Snapshot, path: str) -> bool:
    """Whether a file, or a folder of the collection above it, is a symbolic link."""
    folder = Location(snapshot.manifest.settings["images"] or "/")
    return folder.is_local and Path(folder.url, path).resolve() != Path(folder.url).resolve() / path


def _n_pixels(size: str) -> int:
    return math.prod(map(int, size.split("x")))


def _group(kind: Kind, files: list[_File]) -> Group:
    sha256s = [file.sha256 for file in files]
    if any(is_film(file.path) for file in files):  # A few frames say nothing of the sound, or of the rest.
        kind = "similar"
    return Group(kind if len(set(sha256s)) > 1 else "identical", [file.path for file in files], sha256s)


def _files_of(catalog: Catalog, ids: Ids) -> list[_File]:
    """List the images' files by date, and then by path. Files without a time of day come last."""
    files = []
    columns = catalog.values("facts", "taken", ids), catalog.paths(ids), catalog.sha256s(ids), ids.tolist()
    for [taken], paths, sha256, image_id in zip(*columns, strict=True):
        files += [
            _File(taken if "T" in (taken or "") else "unknown", path, sha256, image_id) for path in paths
        ]
    return sorted(files)
