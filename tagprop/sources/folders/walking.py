"""Walking a tree of folders, in tasks that can run on workers. Each task lists whole folders."""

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
from tagprop.sources.decoding.contents import MEDIA_SUFFIXES
from tagprop.sources.folders.ignored import holds_no_originals, is_marked_by_contents
from tagprop.sources.folders.picasa import is_picasa_file
from tagprop.store.files.locations import Location, as_os_errors

# A task begins no further folder once it has found so many files. The first task runs in this process.
MAX_FILES_FIRST_TASK = 2000
MAX_FILES_PER_TASK = 20_000
_MAX_FOLDERS_PER_TASK = 2000
# The time to resolve a path grows with the square of its depth, and systems refuse very long ones anyway.
MAX_DEPTH = 200
_TOO_DEEP = f"is past the limit of {MAX_DEPTH} folders within each other"


class Entry(NamedTuple):
    size: int
    stamp: str  # Changes when the file does: a modification time in nanoseconds, or an ETag.


@dataclass
class FoundFiles:
    """What one task has found. Paths are relative to the root and use "/", which also ends a folder's."""

    files: list[tuple[str, int, str]] = field(default_factory=list)  # The path, the size and the stamp.
    failures: dict[str, str] = field(default_factory=dict)  # Unreadable files and folders, with the reasons.
    ignored: set[str] = field(default_factory=set)  # Folders that hold no originals.

    def fingerprints(self) -> list[int]:
        """A hash of each folder and each failure. Files without stamps always count as changed."""
        by_folder: dict[str, list[str]] = defaultdict(list)
        for path, size, stamp in self.files:
            by_folder[path.rpartition("/")[0]].append(f"{path}\0{size}\0{stamp or uuid.uuid4()}")
        texts = ["\0".join(sorted(files)) for files in by_folder.values()]
        texts += map(repr, self.failures.items())
        return [int.from_bytes(hashlib.sha256(os.fsencode(text)).digest()[:8]) for text in texts]


class WalkResult(NamedTuple):
    found: Any  # What the walk's `digest` makes of a `FoundFiles`.
    folders: list[str]  # The folders that are still to be listed.
    links: list[str]  # The links to folders that the task met.
    seen: list[str]  # The real paths of the folders that it listed.


class WalkTask(NamedTuple):
    folders: list[str]
    seen: AbstractSet[str]
    max_files: int


MapTasks = Callable[[Callable[[WalkTask], WalkResult], list[WalkTask]], Iterable[WalkResult]]


@dataclass(frozen=True)
class Walk:
    """A walk of `root`, which skips the store, hidden files, excluded folders and caches of previews."""

    root: Location
    store: Location | None
    exclude: Sequence[str]
    digest: Callable[[FoundFiles], Any]  # Runs in each task, to shrink what a worker sends back.

    def run(self, map_tasks: MapTasks = map, n_tasks: int = 1) -> Iterator[Any]:
        """Yield each task's digest. Links are followed last, and only to new folders, which ends loops."""
        seen = {os.path.realpath(self.store.url)} if self.store and self.store.is_local else set()
        starts = [""]  # The root, and then each link.
        for start in starts:
            first = self._run_task(WalkTask([start], seen, MAX_FILES_FIRST_TASK))
            yield first.found
            seen.update(first.seen)
            folders, links = first.folders, first.links
            # One start reaches no folder twice, so its tasks need only the folders below it that are done.
            top = os.path.realpath(Path(self.root.url, start))
            done = {real for real in seen if real.startswith(top)} if folders else set()
            while batch := folders[: n_tasks * _MAX_FOLDERS_PER_TASK]:
                del folders[: len(batch)]
                groups = [batch[offset::n_tasks] for offset in range(min(n_tasks, len(batch)))]
                tasks = [WalkTask(group, done, MAX_FILES_PER_TASK) for group in groups]
                for result in map_tasks(self._run_task, tasks):
                    yield result.found
                    seen.update(result.seen)
                    folders += result.folders
                    links += result.links
            starts += sorted(links, key=_order_of_discovery)

    def _run_task(self, task: WalkTask) -> WalkResult:
        found, result = FoundFiles(), WalkResult(None, list(task.folders), [], [])
        try:
            with as_os_errors():
                while result.folders and len(found.files) < task.max_files:
                    if self.root.is_local:
                        self._list_local(result.folders.pop(), task.seen, found, result)
                    else:
                        self._list_remote(result.folders.pop(), found, result)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"There is no folder at {self.root}. If it is a share, is it mounted?") from None
        except PermissionError:
            raise InputError(f"No permission to list {self.root}.") from None
        return result._replace(found=self.digest(found))

    def _list_local(self, prefix: str, seen: AbstractSet[str], found: FoundFiles, result: WalkResult) -> None:
        """List one folder into `found`, and add its subfolders and links to `result`."""
        if prefix.count("/") > MAX_DEPTH:
            found.failures[prefix] = _TOO_DEEP
            return
        real = Path(os.path.realpath(Path(self.root.url, prefix)))
        if str(real) in seen or (prefix and real in Path(self.root.url).resolve().parents):
            return
        result.seen.append(str(real))
        try:
            with os.scandir(real) as listed:
                entries = sorted(listed, key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise
            found.failures[prefix] = f"cannot be listed: {error.strerror}"
            return
        name = prefix.rstrip("/").rpartition("/")[2] or self.root.name
        if prefix and is_marked_by_contents(name, {entry.name for entry in entries}):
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
                    (result.links if entry.is_symlink() else result.folders).append(f"{path}/")
                elif entry.is_file() or entry.is_symlink():
                    status = entry.stat()
                    if entry.is_file():
                        found.files.append((path, status.st_size, str(status.st_mtime_ns)))
            except OSError as error:
                # A broken link may lead to a folder on a share that is away.
                is_file = suffix_of(path) in {*MEDIA_SUFFIXES, ".xmp"}
                found.failures[path if is_file else f"{path}/"] = f"cannot be read: {error.strerror}"

    def _list_remote(self, prefix: str, found: FoundFiles, result: WalkResult) -> None:
        """List the root, or a folder's whole tree in one request, as object stores are slow by folder."""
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
                stamp = next(filter(None, map(details.get, ("ETag", "etag", "mtime", "modify"))), "")
                found.files.append((path, details["size"], str(stamp)))
            elif not prefix:
                result.folders.append(f"{path.rstrip('/')}/")

    def _first_ignored(self, folders: list[str], marked: AbstractSet[str]) -> str | None:
        """Given the names on a path, return the outermost folder that holds no originals, if any."""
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
    return {
        folder
        for folder in entries
        if folder and is_marked_by_contents(folder.rpartition("/")[2], entries[folder])
    }


def _order_of_discovery(link: str) -> tuple[object, ...]:
    """Sort links depth first, with the last subfolder first.

    This order must never change: where two links lead to one folder, the first gives the images their paths.
    """
    *parents, name, _ = link.split("/")
    return [[*(-ord(letter) for letter in parent), 1] for parent in parents], name


def suffix_of(path: str) -> str:
    return "." + path.rpartition(".")[2].lower()


def matches(path: str, patterns: Sequence[str]) -> bool:
    """Whether a glob pattern matches the path, a folder above it or one name in it, in any letter case."""
    if not patterns:
        return False
    whole = PurePosixPath(path.casefold())
    forms = {str(whole), *whole.parts, *map(str, whole.parents[:-1])}
    return any(fnmatchcase(form, pattern.casefold().strip("/")) for pattern in patterns for form in forms)
