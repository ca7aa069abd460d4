"""Walking a tree of folders in steps, which workers can share. Each step looks at whole folders."""

import hashlib
import os
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from tagprop.errors import InputError
from tagprop.sources.decoding.images import IMAGE_SUFFIXES
from tagprop.sources.folders.ignored import holds_no_originals, is_marked
from tagprop.sources.folders.picasa import is_picasa_file
from tagprop.store.locations import Location, as_os_errors

MAX_FILES_FIRST_TASK, MAX_FILES_PER_TASK = (
    2000,
    20_000,
)  # A step begins no folder once it has found so many files.
_FOLDERS_A_LEG = 2000
# The time to resolve a path grows with the square of its depth, and systems refuse very long ones anyway.
MAX_DEPTH = 200
_TOO_DEEP = f"is past the limit of {MAX_DEPTH} folders within each other"


class Entry(NamedTuple):
    size: int
    stamp: str


@dataclass
class FoundFiles:
    """Paths are relative to the root and use "/". Those of folders end in one."""

    files: list[tuple[str, int, str]] = field(default_factory=list)  # The path, the size and the stamp.
    failures: dict[str, str] = field(default_factory=dict)  # What could not be looked at, and why.
    ignored: set[str] = field(default_factory=set)  # Folders that hold no originals.

    def fingerprints(self) -> list[int]:
        """One for each folder, and each failure. A store that gives no stamps gets new ones each time."""
        by_folder: dict[str, list[str]] = defaultdict(list)
        for path, size, stamp in self.files:
            by_folder[path.rpartition("/")[0]].append(f"{path}\0{size}\0{stamp or uuid.uuid4()}")
        texts = [
            *("\0".join(sorted(files)) for files in by_folder.values()),
            *map(repr, self.failures.items()),
        ]
        return [int.from_bytes(hashlib.sha256(os.fsencode(text)).digest()[:8]) for text in texts]


class WalkResult(NamedTuple):
    found: Any  # What the walk's `digest` makes of a `FoundFiles`.
    folders: list[str]  # Those that are left.
    links: list[str]
    seen: list[str]  # Real paths.


class WalkTask(NamedTuple):
    folders: list[str]
    seen: AbstractSet[str]
    max_files: int


MapTasks = Callable[[Callable[[WalkTask], WalkResult], list[WalkTask]], Iterable[WalkResult]]


@dataclass(frozen=True)
class Walk:
    root: Location
    store: Location | None
    exclude: Sequence[str]
    digest: Callable[[FoundFiles], Any]

    def run(self, map_tasks: MapTasks = map, n_tasks: int = 1) -> Iterator[Any]:
        """Links are followed last, and only to folders not yet seen, which also ends loops."""
        seen = {os.path.realpath(self.store.url)} if self.store and self.store.is_local else set()
        starts = [""]
        for start in starts:
            steps: Iterable[WalkResult] = [self.step(WalkTask([start], seen, MAX_FILES_FIRST_TASK))]
            top, folders, links = os.path.realpath(Path(self.root.url, start)), list[str](), []
            passed = None
            while True:
                for step in steps:
                    yield step.found
                    seen.update(step.seen)
                    folders += step.folders
                    links += step.links
                if not folders:
                    break
                if passed is None:  # No folder is reached twice from one start.
                    passed = {real for real in seen if real.startswith(top)}
                now, folders = folders[: n_tasks * _FOLDERS_A_LEG], folders[n_tasks * _FOLDERS_A_LEG :]
                tasks = [
                    WalkTask(now[first::n_tasks], passed, MAX_FILES_PER_TASK)
                    for first in range(min(n_tasks, len(now)))
                ]
                steps = map_tasks(self.step, tasks)
            starts += sorted(links, key=_order_of_discovery)

    def step(self, task: WalkTask) -> WalkResult:
        found, step = FoundFiles(), WalkResult(None, list(task.folders), [], [])
        try:
            with as_os_errors():
                while step.folders and len(found.files) < task.max_files:
                    if self.root.is_local:
                        self._scan(step.folders.pop(), task.seen, found, step)
                    else:
                        self._find(step.folders.pop(), found, step)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"There is no folder at {self.root}. If it is a share, is it mounted?") from None
        except PermissionError:
            raise InputError(f"No permission to list {self.root}.") from None
        return step._replace(found=self.digest(found))

    def _scan(self, prefix: str, seen: AbstractSet[str], found: FoundFiles, step: WalkResult) -> None:
        if prefix.count("/") > MAX_DEPTH:
            found.failures[prefix] = _TOO_DEEP
            return
        real = Path(os.path.realpath(Path(self.root.url, prefix)))
        if str(real) in seen or (prefix and real in Path(self.root.url).resolve().parents):
            return
        step.seen.append(str(real))
        try:
            with os.scandir(real) as listed:
                entries = sorted(listed, key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise
            found.failures[prefix] = f"cannot be listed: {error.strerror}"
            return
        name = prefix.rstrip("/").rpartition("/")[2] or self.root.name
        if prefix and is_marked(name, {entry.name for entry in entries}):
            found.ignored.add(prefix)
            return
        for entry in entries:
            path = prefix + entry.name
            if _is_hidden(entry.name):
                continue
            if not entry.is_file(follow_symlinks=False) and holds_no_originals(name, entry.name):
                found.ignored.add(f"{path}/")
                continue
            if entry.is_dir(follow_symlinks=False) and matches(path, self.exclude):
                continue
            try:
                if entry.is_dir():
                    (step.links if entry.is_symlink() else step.folders).append(f"{path}/")
                elif entry.is_file() or entry.is_symlink():
                    status = entry.stat()
                    if entry.is_file():
                        found.files.append((path, status.st_size, str(status.st_mtime_ns)))
            except OSError as error:
                # A broken link may lead to a folder on a share that is away.
                is_file = suffix_of(path) in {*IMAGE_SUFFIXES, ".xmp"}
                found.failures[path if is_file else f"{path}/"] = f"cannot be read: {error.strerror}"

    def _find(self, prefix: str, found: FoundFiles, step: WalkResult) -> None:
        """Below the root, one listing has every key of a prefix. Folder by folder takes far more requests."""
        filesystem, url = self.root.filesystem, f"{self.root.url}/{prefix}"
        top = filesystem._strip_protocol(self.root.url).rstrip("/") + "/"
        listed = filesystem.find(url, detail=True).values() if prefix else filesystem.ls(url, detail=True)
        below = [details for details in listed if details["name"].startswith(top)]
        marked = _marked_folders(details["name"].removeprefix(top) for details in below)
        for details in below:
            path = details["name"].removeprefix(top)
            in_store = self.store is not None and f"{self.root.url}/{path}/".startswith(f"{self.store.url}/")
            if not path or in_store or any(map(_is_hidden, path.split("/"))):
                continue
            folders = path.split("/")[: None if details["type"] == "directory" else -1]
            if ignored := self._first_ignored(folders[:MAX_DEPTH], marked):
                found.ignored.add(ignored)
            elif len(folders) > MAX_DEPTH:
                found.failures["/".join(folders[: MAX_DEPTH + 1]) + "/"] = _TOO_DEEP
            elif details["type"] != "directory":
                stamp = (
                    details.get("ETag")
                    or details.get("etag")
                    or details.get("mtime")
                    or details.get("modify")
                    or ""
                )
                found.files.append((path, details["size"], str(stamp)))
            elif not prefix:
                step.folders.append(f"{path.rstrip('/')}/")

    def _first_ignored(self, folders: list[str], marked: AbstractSet[str]) -> str | None:
        """The path of the outermost of some nested folders that holds no originals."""
        path, parent = "", self.root.name
        for name in folders:
            if path + name in marked or holds_no_originals(parent, name):
                return f"{path}{name}/"
            path, parent = f"{path}{name}/", name
        return None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") and not is_picasa_file(name)


def _marked_folders(paths: Iterable[str]) -> set[str]:
    """The folders below the root that the files in them mark as caches."""
    entries = defaultdict(set)
    for path in paths:
        folder, _, name = path.rpartition("/")
        entries[folder].add(name)
    return {folder for folder in entries if folder and is_marked(folder.rpartition("/")[2], entries[folder])}


def _order_of_discovery(link: str) -> tuple[object, ...]:
    """Of two links to one folder, the first names its images. So this order must never change.

    It is depth first, with the last subfolder first.
    """
    *parents, name, _ = link.split("/")
    return [[*(-ord(letter) for letter in parent), 1] for parent in parents], name


def suffix_of(path: str) -> str:
    return "." + path.rpartition(".")[2].lower()


def matches(path: str, patterns: Sequence[str]) -> bool:
    """A pattern may match the path, a folder above it, or any one name in it. Letter case is ignored."""
    if not patterns:
        return False
    whole = PurePosixPath(path.casefold())
    forms = {str(whole), *whole.parts, *map(str, whole.parents[:-1])}
    return any(fnmatchcase(form, pattern.casefold().strip("/")) for pattern in patterns for form in forms)
