"""The generated secrets of our servers, each in a file that only its owner can read."""

import os
import secrets
import tempfile
from pathlib import Path

_GROUP_AND_OTHERS = 0o077


def read_secret(path: Path) -> str | None:
    """The file's secret, or None if there is none, or if other users could have read or written it."""
    try:
        status, text = path.stat(), path.read_text(encoding="ascii", errors="replace")
    except FileNotFoundError:
        return None
    # Windows has no such modes. There, a user's home folder is closed to the others.
    is_exposed = os.name == "posix" and status.st_mode & _GROUP_AND_OTHERS
    return None if is_exposed or not text.isascii() else text.strip() or None


def read_or_create_secret(path: Path, prefix: str = "") -> str:
    """The file's secret, which is generated if `read_secret` finds none. A new one starts with `prefix`."""
    if secret := read_secret(path):
        return secret
    secret = prefix + secrets.token_hex(24)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A temporary file has mode 600 from its first moment, and no reader sees half a secret.
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write(f"{secret}\n")
    Path(file.name).replace(path)
    return secret
