"""Replacing a file on a disk, so that no reader sees a part of it and a power cut leaves the old or the new.

The content goes to a hidden partial file beside the target, is synced, and is renamed into place. Then the
folder is synced. A writer locks its partial file, so an unlocked one was left by a killed writer.
"""

import errno
import os
import re
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from tagprop.errors import DiskFullError
from tagprop.store.files.permissions import copy_permissions, inherit_permissions

if sys.platform != "win32":
    import fcntl

RESCUE_SUFFIX = ".tagprop-rescue"
_PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")
_PAUSES_SECONDS = (0.01, 0.03, 0.1, 0.3, 1)


@contextmanager
def replacing_file(
    target: Path,
    confirm: Callable[[], None] = lambda: None,
    readable_as: Path | None = None,
    keep_identity: bool = False,
) -> Iterator[IO[bytes]]:
    """Gives a stream for the new content of `target`. `confirm` may raise just before that takes effect.

    An old file hands on its owner, mode and extended attributes, and a new one is as readable as the file
    `readable_as`. With `keep_identity`, an old file is overwritten where a rename would lose any of those, or
    its hard links.
    """
    with explaining_errors_in(target.parent), ExitStack() as stack:
        exists, may_rename = target.exists(), True
        partial = partial_beside(target)
        stack.callback(partial.unlink, missing_ok=True)
        mode = 0o600 if exists or readable_as else 0o666
        with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as sink:
            _lock(sink.fileno(), stack)
            if exists:
                is_alike = copy_permissions(target, sink.fileno())
                may_rename = not keep_identity or (is_alike and target.stat().st_nlink == 1)
            elif readable_as:
                inherit_permissions(readable_as, sink.fileno(), target)
            yield sink
            sink.flush()
            os.fsync(sink.fileno())

        def confirmed(change: Callable[[Path, Path], object]) -> None:
            confirm()
            change(partial, target)

        try:
            wait_for_readers(lambda: confirmed(os.replace if may_rename else _overwrite))
        except PermissionError:
            if not (exists and may_rename):
                raise
            # Windows renames nothing over a file that a reader keeps open, but lets it be written.
            confirmed(_overwrite)
        sync_folder(target.parent)


def wait_for_readers(change: Callable[[], None]) -> None:
    """Windows denies a change to a file that is open. Most readers, such as virus scanners, soon let go."""
    for seconds in _PAUSES_SECONDS:
        with suppress(PermissionError):
            return change()
        time.sleep(seconds)
    return change()


def _overwrite(partial: Path, target: Path) -> None:
    """This is not atomic, so the new content lies whole in a rescue copy until the file has it."""
    rescue = rescue_copy_of(target)
    with target.open("r+b", buffering=0) as file:
        old_size, new_size = file.seek(0, os.SEEK_END), partial.stat().st_size
        try:
            # A full disk shows here, before anything is lost. Trailing spaces leave XML valid.
            while n_missing := max(0, new_size - file.tell()):
                file.write(b" " * min(n_missing, 2**20))
            os.fsync(file.fileno())
            partial.replace(rescue)
        except OSError:
            file.truncate(old_size)
            raise
    sync_folder(target.parent)
    finish_overwriting(target)


def rescue_copy_of(target: Path) -> Path:
    return target.with_name(f".{target.name}{RESCUE_SUFFIX}")


def finish_overwriting(target: Path) -> None:
    """Copy the rescue copy into the file, and remove the copy."""
    rescue = rescue_copy_of(target)
    with rescue.open("rb") as source, target.open("r+b") as file:
        shutil.copyfileobj(source, file)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())
    rescue.unlink(missing_ok=True)


def partial_beside(target: Path) -> Path:
    """A new name in the target's folder, which is created if need be."""
    _create_folder(target.parent)
    return target.with_name(partial_name())


def partial_name() -> str:
    return f".{uuid.uuid4().hex}.partial"


def _create_folder(folder: Path) -> None:
    if not folder.is_dir():
        _create_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """Bring a folder's names to the disk."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows opens no folder, and nor may one who can only write to it.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some shares cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def _lock(descriptor: int, until_end_of: ExitStack) -> None:
    """Windows needs no lock, as it removes no file that is open."""
    if sys.platform != "win32":
        with suppress(OSError):  # Some shares have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        until_end_of.callback(os.close, os.dup(descriptor))


def remove_abandoned(folder: Path) -> None:
    """Remove the partial files that killed writers have left in a folder."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if _PARTIAL_NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                with suppress(OSError):
                    if not _is_locked(Path(entry.path)):
                        Path(entry.path).unlink()


def _is_locked(partial: Path) -> bool:
    if sys.platform != "win32":
        with partial.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except OSError as error:
                return isinstance(error, BlockingIOError)
    return False


def has_room(folder: Path, n_bytes: int) -> bool:
    """Only a write can tell, as the free space that the system reports knows nothing of quotas."""
    try:
        with explaining_errors_in(folder), tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(n_bytes))  # Zeros could be compressed away.
            file.flush()
            os.fsync(file.fileno())
    except DiskFullError:
        return False
    return True


@contextmanager
def explaining_errors_in(folder: Path) -> Iterator[None]:
    """The system's own error for a write names no file, or a partial one, which means nothing to a user."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and not isinstance(error, DiskFullError):
            raise DiskFullError(error.errno, error.strerror, str(folder)) from None
        if _PARTIAL_NAME.fullmatch(Path(str(error.filename)).name) and not error.filename2:
            error.filename = str(folder)
        raise
