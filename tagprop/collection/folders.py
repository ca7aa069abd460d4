"""Finding the images in an untidy folder."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tagprop.collection.images import IMAGE_SUFFIXES, is_raw
from tagprop.errors import InputError
from tagprop.store.locations import Location, as_os_errors

# Thumbnails and waste baskets of NAS boxes and operating systems.
_IGNORED_FOLDERS = {"@eadir", "#recycle", "#snapshot", "@recycle", "$recycle.bin", "__macosx"}
_IGNORED_FOLDERS |= {"system volume information", "lost+found"}


class Entry(NamedTuple):
    size: int
    stamp: str


@dataclass
class Listing:
    """Paths are relative to the root and use "/"."""

    images: dict[str, Entry] = field(default_factory=dict)
    sidecars: dict[str, Entry] = field(default_factory=dict)
    companions: dict[str, str] = field(
        default_factory=dict
    )  # From a RAW file to the JPEG that stands for it.
    left_out: list[str] = field(default_factory=list)  # Images that the patterns refuse.
    failures: dict[str, str] = field(default_factory=dict)  # What could not be looked at, and why.

    def failed_at(self, path: str) -> bool:
        if not self.failures:
            return False
        return path in self.failures or any(
            f"{folder}/" in self.failures for folder in PurePosixPath(path).parents
        )


def list_folder(
    root: Location, store: Location | None, include: Sequence[str], exclude: Sequence[str]
) -> Listing:
    listing = Listing()
    try:
        with as_os_errors():
            entries = sorted(
                _walk(root, store, exclude, listing.failures) if root.is_local else _find(root, store)
            )
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"There is no folder at {root}. If it is a share, is it mounted?") from None
    except PermissionError:
        raise InputError(f"No permission to list {root}.") from None
    for path, entry in entries:
        if suffix_of(path) == ".xmp":
            listing.sidecars[path] = entry
        elif suffix_of(path) in IMAGE_SUFFIXES:
            if (not include or _matches(path, include)) and not _matches(path, exclude):
                listing.images[path] = entry
            else:
                listing.left_out.append(path)
    _pair_raw_files(listing)
    if not listing.images:
        advice = (
            "Check `include` and `exclude`." if include or exclude else "If it is a share, is it mounted?"
        )
        raise InputError(f"{root} holds no images. {advice}")
    return listing


def _pair_raw_files(listing: Listing) -> None:
    def stem(path: str) -> tuple[str, str]:
        folder, _, name = path.rpartition("/")
        return folder, name.rpartition(".")[0].casefold()

    jpegs = {stem(path): path for path in listing.images if suffix_of(path) in (".jpg", ".jpeg")}
    for path in [path for path in listing.images if is_raw(path) and stem(path) in jpegs]:
        listing.companions[path] = jpegs[stem(path)]
        del listing.images[path]


def suffix_of(path: str) -> str:
    return "." + path.rpartition(".")[2].lower()


def _matches(path: str, patterns: Sequence[str]) -> bool:
    """A pattern may match the path, a folder above it, or any one name in it. Letter case is ignored."""
    if not patterns:
        return False
    whole = PurePosixPath(path.casefold())
    forms = {str(whole), *whole.parts, *map(str, whole.parents[:-1])}
    return any(fnmatchcase(form, pattern.casefold().strip("/")) for pattern in patterns for form in forms)


def _is_ignored(name: str) -> bool:
    return name.startswith(".") or name.lower() in _IGNORED_FOLDERS


def _walk(
    root: Location, store: Location | None, exclude: Sequence[str], failures: dict[str, str]
) -> Iterator[tuple[str, Entry]]:
    """Links are followed last, and only to folders not yet seen, which also ends loops."""
    seen = {Path(store.url).resolve()} if store and store.is_local else set()
    folders = [""]
    links: list[str] = []
    while folders or links:
        prefix = folders.pop() if folders else links.pop(0)
        real = Path(root.url, prefix).resolve()
        if real in seen or (prefix and real in Path(root.url).resolve().parents):
            continue
        seen.add(real)
        try:
            with os.scandir(real) as found:
                entries = sorted(found, key=lambda entry: entry.name)
        except OSError as error:
            if not prefix:
                raise
            failures[prefix] = f"cannot be listed: {error.strerror}"
            continue
        for entry in entries:
            path = prefix + entry.name
            if _is_ignored(entry.name) or (entry.is_dir(follow_symlinks=False) and _matches(path, exclude)):
                continue
            try:
                if entry.is_dir():
                    (links if entry.is_symlink() else folders).append(f"{path}/")
                elif entry.is_file() or entry.is_symlink():
                    status = entry.stat()
                    if entry.is_file():
                        yield path, Entry(status.st_size, str(status.st_mtime_ns))
            except OSError as error:
                # A broken link may lead to a folder on a share that is away.
                failures[path if suffix_of(path) in {*IMAGE_SUFFIXES, ".xmp"} else f"{path}/"] = (
                    f"cannot be read: {error.strerror}"
                )


def _find(root: Location, store: Location | None) -> Iterator[tuple[str, Entry]]:
    prefix = root.filesystem._strip_protocol(root.url).rstrip("/") + "/"
    for key, details in root.filesystem.find(root.url, detail=True).items():
        path = key.removeprefix(prefix)
        in_store = store is not None and (root / path).url.startswith(f"{store.url}/")
        if key.startswith(prefix) and not in_store and not any(map(_is_ignored, path.split("/"))):
            stamp = details.get("ETag") or details.get("etag") or details.get("mtime") or ""
            yield path, Entry(details["size"], str(stamp))
