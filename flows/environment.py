"""What Prefect and its HTTP clients must find in the environment, before they are imported."""

import atexit
import gc
import os
import shutil
import tempfile
from pathlib import Path

from tagprop.telemetry import turn_off_telemetry

_DEFAULTS = {
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # No page of another origin may use our servers. Prefect's own page asks the address that it came from.
    "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "",
    "PREFECT_UI_API_URL": "/api",
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
}
_LOOPBACK = ("127.0.0.1", "localhost")


def prepare_environment() -> None:
    """The user's own values win."""
    turn_off_telemetry()
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    _keep_loopback_from_proxies()
    if "PREFECT_HOME" not in os.environ and not _has_writable_home():
        os.environ["PREFECT_HOME"] = tempfile.mkdtemp(prefix="tagprop-prefect-")
        atexit.register(shutil.rmtree, os.environ["PREFECT_HOME"], ignore_errors=True)


def _keep_loopback_from_proxies() -> None:
    """A proxy on another machine cannot reach the servers that a run starts on this one."""
    excepted = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if excepted.strip() != "*":
        hosts = dict.fromkeys(filter(None, [*excepted.split(","), *_LOOPBACK]))
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(hosts)


def _has_writable_home() -> bool:
    try:
        home = Path.home()
    except RuntimeError:  # A container's user need not have one.
        return False
    return os.access(home / ".prefect", os.W_OK) or os.access(home, os.W_OK)


def collect_garbage_less_often() -> None:
    """The libraries make many objects that live on. Searching those takes a quarter of a command's start.

    Only our own programs call this, as it changes the whole process.
    """
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
