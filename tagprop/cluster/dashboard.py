"""The pages that may open a websocket to a local cluster's dashboards. By default Dask allows any page."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_ALLOWED_ORIGINS = "BOKEH_ALLOW_WS_ORIGIN"  # Dask's own setting needs the port, which is not known yet.
_LOOPBACK = ["127.0.0.1", "localhost"]


@contextmanager
def only_our_origins(dashboard_address: str) -> Iterator[None]:
    """The scheduler runs in this process, and the workers inherit its environment. The user's value wins."""
    if _ALLOWED_ORIGINS in os.environ:
        yield
        return
    os.environ[_ALLOWED_ORIGINS] = ",".join(dashboard_hosts(dashboard_address))
    try:
        yield
    finally:
        os.environ.pop(_ALLOWED_ORIGINS, None)


def dashboard_hosts(dashboard_address: str) -> list[str]:
    """The names under which a browser finds a dashboard that listens at this address.

    >>> dashboard_hosts("127.0.0.1:8787"), dashboard_hosts("nas.local:8787")
    (['127.0.0.1', 'localhost'], ['127.0.0.1', 'localhost', 'nas.local'])
    """
    host = dashboard_address.rpartition(":")[0].rpartition("/")[2].lower()
    hosts = [host]
    if host in ("", "0.0.0.0"):  # Dask then listens on every interface.
        addresses = [address for interface in psutil.net_if_addrs().values() for address in interface]
        hosts = [socket.gethostname().lower()]
        hosts += [address.address for address in addresses if address.family == socket.AF_INET]
    return list(dict.fromkeys(_LOOPBACK + hosts))
