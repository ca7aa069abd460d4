"""Reading and replacing a sidecar's file."""

from pathlib import Path

from tagprop.collection.sidecars import read_sidecar
from tagprop.store.locations import Location


class LeftAlone(Exception):
    """The export skips a sidecar, for the reason in the message."""


def read_if_there(location: Location) -> bytes | None:
    try:
        return read_sidecar(location)
    except FileNotFoundError:
        return None


def replace_sidecar(target: Location, image: Location, expected: bytes | None, data: bytes | None) -> None:
    """Write `data`, or with None delete the sidecar, provided that it still holds `expected`."""

    def confirm() -> None:
        if target.is_local and Path(target.url).is_symlink():
            raise LeftAlone(f"{target} is a link, which other images may share.")
        if read_if_there(target) != expected:
            raise LeftAlone(f"{target} changed during the export.")

    if data is None:
        confirm()
        target.remove()
    else:
        target.write(data, confirm)
