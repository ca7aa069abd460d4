"""Files at a path or an fsspec URL. Only the URL travels: each process finds its own credentials."""

import errno
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

import fsspec

from tagprop.errors import InputError
from tagprop.store.files.local_files import explaining_errors_in, partial_beside, replacing_file, sync_folder

EXAMPLES = 5
_READ_AHEAD = 2**17  # s3fs would fetch 50 MiB for an image's header.


@contextmanager
def as_os_errors() -> Iterator[None]:
    """s3fs lets botocore's own errors through, such as a refused connection or missing credentials."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith(("botocore", "aiobotocore", "aiohttp")):
            raise
        raise OSError(str(error)) from None


@dataclass(frozen=True)
class Location:
    url: str

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url}/{name}")

    def __str__(self) -> str:
        return printable(self.url)

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def name(self) -> str:
        return self.url.replace(os.sep, "/").rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.url[: -len(self.name) - 1])

    @property
    def filesystem(self) -> Any:
        protocol, _, rest = ("file", "", "") if self.is_local else self.url.partition("://")
        try:
            options = _options_in(protocol, rest.partition("/")[0])
            # Other processes write here, so a remembered listing would be stale.
            return fsspec.filesystem(protocol, use_listings_cache=False, **options)
        except (ImportError, ValueError) as error:
            advice = ' Install it with: pip install ".[s3]"' if protocol == "s3" else ""
            raise InputError(f"Cannot open {self}: {error}.{advice}") from None

    @property
    def _path(self) -> str:
        """Some file systems, such as FTP's, take a whole URL for a path on their host."""
        return self.url if self.is_local else self.filesystem._strip_protocol(self.url)

    @as_os_errors()
    def exists(self) -> bool:
        return self.filesystem.exists(self.url)

    @as_os_errors()
    def names(self, pattern: str = "(?s).*") -> list[str]:
        """What a folder holds, leaving out unfinished writes. An absent folder holds nothing.

        File managers, shares and synchronisers leave files everywhere, so ours are known by a `pattern`.
        """
        try:
            found = [Location(path.rstrip("/")).name for path in self.filesystem.ls(self.url, detail=False)]
        except FileNotFoundError:
            return []
        return sorted(name for name in found if re.fullmatch(pattern, name) and not name.endswith(".partial"))

    @as_os_errors()
    def sizes(self) -> dict[str, int]:
        """The bytes of each file in a folder."""
        if self.is_local:
            sizes = {}
            with suppress(FileNotFoundError), os.scandir(self.url) as entries:
                for entry in entries:
                    # A file may be renamed before its size is asked for.
                    with suppress(FileNotFoundError):
                        if entry.is_file() and not entry.name.endswith(".partial"):
                            sizes[entry.name] = entry.stat().st_size
            return sizes
        try:
            return {
                Location(entry["name"]).name: entry["size"]
                for entry in self.filesystem.ls(self.url, detail=True)
                if entry["type"] == "file"
            }
        except FileNotFoundError:
            return {}

    @as_os_errors()
    def stamp(self) -> int:
        """A number from a file's size and times, or from its ETag."""
        return self.filesystem.checksum(self.url)

    @as_os_errors()
    def open(self) -> IO[bytes]:
        if self.is_local:  # For a small file, fsspec's own work takes longer than the reading.
            return self._regular_file().open("rb")
        return self.filesystem.open(self._path, "rb", block_size=_READ_AHEAD)

    @as_os_errors()
    def read(self) -> bytes:
        return self._regular_file().read_bytes() if self.is_local else self.filesystem.cat_file(self._path)

    def _regular_file(self) -> Path:
        """A named pipe or a device could keep its reader waiting for ever. A shell's own pipe does end."""
        path = Path(self.url)
        if not self.url.startswith(("/dev/stdin", "/dev/fd/", "/proc/self/fd/")):
            mode = path.stat().st_mode
            if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
                raise OSError(errno.EINVAL, "Not a regular file", self.url)
        return path

    @as_os_errors()
    def write(self, data: bytes) -> None:
        """Replace the file in one step, so that no reader sees a part. On return, the disk has it."""
        if self.is_local:
            with replacing_file(Path(self.url)) as sink:
                sink.write(data)
        else:
            self.filesystem.pipe_file(self._path, data)

    @as_os_errors()
    def share(self, source: "Location") -> None:
        """Become a file that never changes: by a hard link where the disk has them, or else by a copy."""
        if not self.is_local:
            self.filesystem.cp_file(source._path, self._path)
            return
        target = Path(self.url)
        with explaining_errors_in(target.parent):
            partial = partial_beside(target)
            try:
                partial.hardlink_to(source.url)
            except OSError:
                with source.open() as content, replacing_file(target) as sink:
                    shutil.copyfileobj(content, sink)
            else:
                partial.replace(target)
                sync_folder(target.parent)
            finally:
                partial.unlink(missing_ok=True)

    @as_os_errors()
    def claim(self, name: str, data: bytes) -> bool:
        """Create this folder with one whole file in it. False where another process was first."""
        if not self.is_local:
            try:
                self.filesystem.pipe_file((self / name)._path, data, mode="create")
            except OSError:  # Servers word a failed condition in different ways.
                if not (self / name).exists():
                    raise
                # Where the reply to a write is lost, the client tries again and meets its own file.
                return (self / name).read() == data
            return True
        # Renaming a folder fails where the target is not empty, on every system and without hard links.
        target = Path(self.url)
        with explaining_errors_in(target.parent):
            partial = partial_beside(target)
            try:
                Location(str(partial / name)).write(data)
                # A file manager's own files may have kept an earlier folder of this name from being removed.
                for stray in set(self.names()) - {name}:
                    (self / stray).remove()
                partial.rename(target)
            except OSError:
                if (self / name).exists():
                    return False
                raise
            finally:
                shutil.rmtree(partial, ignore_errors=True)
            sync_folder(target.parent)
        return True

    @as_os_errors()
    def remove(self) -> None:
        if self.is_local and Path(self.url).is_dir() and not Path(self.url).is_symlink():
            shutil.rmtree(self.url)
        elif self.is_local:
            Path(self.url).unlink(missing_ok=True)
        else:
            # `rm` would read brackets and stars in the URL as a pattern.
            for path in self.filesystem.find(self.url):
                self.filesystem.rm_file(path)


@cache
def _options_in(protocol: str, host: str) -> dict[str, Any]:
    """What a file system takes from its URLs, such as a host, a port, a user or an account."""
    return fsspec.get_filesystem_class(protocol)._get_kwargs_from_urls(f"{protocol}://{host}")


def printable(path: str) -> str:
    """A path as valid text: bytes that are not UTF-8 appear as \\xNN."""
    return path.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def some_of(names: Sequence[str], n_names: int = 0) -> str:
    """A count with examples, such as `7 (a, b, c, d, e, …)`. With `n_names`, the first few are enough."""
    n_names = n_names or len(names)
    shown = ", ".join(map(printable, names[:EXAMPLES])) + ", …" * (n_names > EXAMPLES)
    return f"{n_names:,} ({shown})"
