"""Giving a file that is being written the owner, mode and extended attributes that it should have."""

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_ACL = "system.posix_acl_access"
_GROUP, _OTHERS = stat.S_IRWXG, stat.S_IRWXO


def copy_permissions(old: Path, descriptor: int) -> bool:
    """Give an open file the owner, group, mode and extended attributes of `old`. True if it got them all."""
    if sys.platform == "win32":
        return False
    wanted = old.stat()
    _set_owner(descriptor, wanted)
    has_attributes = _copy_attributes(old, descriptor)
    with suppress(OSError):  # Some shares have no modes.
        os.fchmod(descriptor, stat.S_IMODE(wanted.st_mode))
    got = os.fstat(descriptor)
    is_alike = (got.st_uid, got.st_gid, got.st_mode) == (wanted.st_uid, wanted.st_gid, wanted.st_mode)
    return is_alike and has_attributes


def inherit_permissions(source: Path, descriptor: int, target: Path) -> None:
    """Let only those read the open file, which is to become `target`, who can read `source`."""
    if sys.platform == "win32":
        return
    wanted = source.stat()
    _set_owner(descriptor, wanted)
    mode = wanted.st_mode & 0o664 & _let_through(source, target, wanted.st_gid) | 0o600
    if os.fstat(descriptor).st_gid != wanted.st_gid:
        # The members of either group now count as others to one of the two files.
        common = mode & (mode >> 3) & _OTHERS
        mode = 0o600 | common << 3 | common
    if not _copy_attributes(source, descriptor, only=_ACL) and sys.platform == "linux":
        mode = 0o600
    with suppress(OSError):  # Some shares have no modes.
        os.fchmod(descriptor, mode)


def _let_through(source: Path, target: Path, group: int) -> int:
    """A mask of mode bits, without the classes of users that a folder keeps from `source` alone."""
    mask = 0o777
    for folder in set(source.resolve().parents) - set(target.resolve().parents):
        status = folder.stat()
        if not status.st_mode & stat.S_IXOTH:
            mask &= ~_OTHERS
        if not status.st_mode & (stat.S_IXGRP if status.st_gid == group else stat.S_IXOTH):
            mask &= ~_GROUP
    return mask


def _set_owner(descriptor: int, wanted: os.stat_result) -> None:
    """Only root may give a file away, but its owner may choose any group that they belong to."""
    for user, group in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, user, group)


def _copy_attributes(source: Path, descriptor: int, only: str = "") -> bool:
    """Python can reach extended attributes, which hold the access control list too, only on Linux."""
    if sys.platform != "linux":
        return False
    try:
        names, present = os.listxattr(source), os.listxattr(descriptor)
        if _ACL in present and _ACL not in names:  # The folder's default list would let more users in.
            os.removexattr(descriptor, _ACL)
        for name in names:
            if only in ("", name):
                os.setxattr(descriptor, name, os.getxattr(source, name))
    except OSError as error:
        return error.errno == errno.ENOTSUP
    return True
