"""One writer at a time, by a lease that works on any file system and on S3.

Leases are numbered, and the highest holds the store. Taking over from a dead writer means claiming the next
number, which only one process can do. A writer that was only paused finds a higher number, or its own gone.
"""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from tagprop.errors import RunError
from tagprop.store.files.locations import Location

RENEW_SECONDS = 15
EXPIRY_SECONDS = 120
_LEASE = "lease.json"


class LockedError(RunError):
    """Another writer holds the store."""


class BusyError(LockedError):
    """It did so before this one began, which therefore has done nothing."""


class Lock:
    def __init__(self, store: Location) -> None:
        self._store = store
        self._leases = store / "lock"
        self._token = uuid.uuid4().hex
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def __enter__(self) -> Self:
        earlier = self._all()
        if earlier and _is_alive(holder := earlier[max(earlier)]):
            raise BusyError(
                f"Another run is writing to {self._store} (process {holder['pid']} on {holder['host']}). "
                f"If it has died, its lock lapses within {EXPIRY_SECONDS} seconds."
            )
        self._claimed = self._leases / f"{max(earlier, default=0) + 1:06}"
        if not self._claimed.claim(_LEASE, self._lease()) or not self.is_held():
            self._drop()
            raise BusyError(f"Another run has just started writing to {self._store}.")
        for number in earlier:
            (self._leases / f"{number:06}").remove()
        self._renewer.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(OSError):  # The lease lapses by itself.
            self._drop()
            if self._store.is_local:
                Path(self._leases.url).rmdir()

    @property
    def lease_location(self) -> Location:
        return self._claimed / _LEASE

    def is_held(self) -> bool:
        leases = self._all()
        return bool(leases) and leases[max(leases)].get("token") == self._token

    def is_taken(self) -> bool:
        """By any writer that is still alive."""
        leases = self._all()
        return bool(leases) and _is_alive(leases[max(leases)])

    def confirm(self) -> None:
        if not self.is_held():
            raise LockedError("This run stalled, and another has taken over the store. It published nothing.")

    def _drop(self) -> None:
        if self._all().get(int(self._claimed.name), {}).get("token") == self._token:
            self._claimed.remove()

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(Exception):  # Eight renewals must fail in a row before the lease lapses.
                if not self.is_held():
                    return
                self.lease_location.write(self._lease())

    def _lease(self) -> bytes:
        lease = {
            "token": self._token,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "renewed": time.time(),
        }
        return json.dumps({**lease, "processes": _process_table()}).encode()

    def _all(self) -> dict[int, dict[str, Any]]:
        leases = {}
        for name in self._leases.names("[0-9]+"):
            try:
                leases[int(name)] = json.loads((self._leases / name / _LEASE).read())
            except FileNotFoundError:
                continue
            except ValueError:
                leases[int(name)] = {"renewed": 0}
        return leases


def _process_table() -> str:
    """Names the processes that this one can see. Containers may share a host name, yet not their pids."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}"


def _is_alive(lease: dict[str, Any]) -> bool:
    if abs(time.time() - lease["renewed"]) > EXPIRY_SECONDS:  # Its clock may have been ahead.
        return False
    if lease["processes"] != _process_table():
        return True
    try:
        return psutil.Process(lease["pid"]).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
