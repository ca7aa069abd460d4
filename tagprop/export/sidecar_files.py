"""Replacing a sidecar's file safely: no edit is lost, and no sidecar is more readable than its photo."""

import filecmp
import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tagprop.sources.folders.listing import Listing
from tagprop.sources.metadata.sidecars import read_sidecar
from tagprop.sources.xmp.packets import BrokenXmp, Packet
from tagprop.store.files import local_files
from tagprop.store.files.locations import Location


class LeftAlone(Exception):
    """The export skips a sidecar, for the reason in the message."""


def read_if_there(location: Location) -> bytes | None:
    try:
        return read_sidecar(location)
    except FileNotFoundError:
        return None


def check_replaceable(target: Location) -> None:
    """Refuse a link, a special file or a read-only file, even as root, who could write to it."""
    if not target.is_local or not os.path.lexists(target.url):
        return
    mode = Path(target.url).lstat().st_mode
    if stat.S_ISLNK(mode):
        raise LeftAlone(f"{target} is a link, which other images may share.")
    if not stat.S_ISREG(mode):
        raise LeftAlone(f"{target} is not a regular file.")
    if not mode & stat.S_IWUSR or not os.access(target.url, os.W_OK):
        raise LeftAlone(f"{target} is read-only.")


def replace_sidecar(target: Location, image: Location, expected: bytes | None, data: bytes | None) -> None:
    """Write `data`, or with None delete the sidecar, provided that it still holds `expected`."""

    def confirm() -> None:
        check_replaceable(target)
        if read_if_there(target) != expected:
            raise LeftAlone(f"{target} changed during the export.")

    confirm()
    path = Path(target.url)
    if data is None:
        local_files.wait_for_readers(target.remove)
        if target.is_local:
            local_files.sync_folder(path.parent)
    elif target.is_local:
        photo = Path(image.url) if image.is_local else None
        with local_files.replacing_file(path, confirm, readable_as=photo, keep_identity=True) as sink:
            sink.write(data)
    else:
        target.write(data)


def shared_by_hard_link(root: Location, listing: Listing) -> set[str]:
    """Find sidecars that are hard links to a different photo's sidecar, as deduplication tools leave.

    Writing to one would give the other photo its keywords.
    """
    by_inode: dict[tuple[int, int], list[tuple[str, str]]] = defaultdict(list)
    for image in listing.images if root.is_local else ():
        for name in listing.sidecar_names.of(image):
            with suppress(OSError):
                if (status := Path(root.url, name).stat()).st_nlink > 1:
                    by_inode[status.st_dev, status.st_ino].append((name, image))
    return {
        name
        for links in by_inode.values()
        if not _are_identical([Path(root.url, image) for _, image in links])
        for name, _ in links
    }


def _are_identical(photos: list[Path]) -> bool:
    first, *others = photos
    try:
        return all(first.samefile(other) or filecmp.cmp(first, other, shallow=False) for other in others)
    except OSError:
        return False


def clear_up(root: Location, images: Iterable[str]) -> None:
    """Remove a killed export's temporary files from these images' folders, and repair torn sidecars."""
    for name in {image.rpartition("/")[0] for image in images} if root.is_local else ():
        folder = Path(root.url, name)
        local_files.remove_abandoned(folder)
        for rescue in folder.glob(f".*.[xX][mM][pP]{local_files.RESCUE_SUFFIX}"):
            with suppress(OSError, LeftAlone):  # The export reports any sidecar that stays broken.
                _rescue(folder / rescue.name[1:].removesuffix(local_files.RESCUE_SUFFIX))


def _rescue(sidecar: Path) -> None:
    """Restore a torn sidecar from its rescue copy. A whole sidecar stays, as it may have new edits."""
    location, rescue = Location(str(sidecar)), local_files.rescue_copy_of(sidecar)
    data = read_if_there(location)
    if data is not None and _is_torn(data, read_sidecar(Location(str(rescue)))):
        check_replaceable(location)
        local_files.finish_overwriting(sidecar)
    else:
        rescue.unlink()


def _is_torn(data: bytes, intended: bytes) -> bool:
    try:
        Packet(data)
    except BrokenXmp:
        return True
    return data.startswith(intended)  # The end of the longer, older content was not yet cut off.
