"""Notices to the addresses that the user has set, through Apprise. The addresses are secrets."""

import logging
import socket
from typing import Any

from tagprop.errors import InputError, RunError
from tagprop.settings import Settings
from tagprop.store.files.locations import printable


def check_addresses(settings: Settings) -> None:
    if settings.notify and (unknown := _services(settings)[1]):
        raise InputError(
            f"Address {unknown[0]} of `notify` is not one that Apprise knows, such as ntfys://host/topic, "
            "mailtos://user:password@host or, for a webhook, jsons://host/path."
        )


def send_notice(settings: Settings, title: str, text: str, is_bad: bool) -> None:
    """Send a notice to every valid address, even if another address is mistyped."""
    if not settings.notify:
        return
    body = printable(f"{text}\n\nStore: {settings.store or 'unknown'}\nMachine: {socket.gethostname()}")
    kind = "failure" if is_bad else "success"
    if not _services(settings)[0].notify(body, f"TagProp: {title}", kind, body_format="text"):
        raise RunError("A notice could not be sent. Check `notify`, with `tagprop health --test-notice`.")


def _services(settings: Settings) -> tuple[Any, list[int]]:
    """Apprise with the valid addresses, and the positions of the invalid ones, counted from 1."""
    import apprise  # It loads a module for each of its services.

    logging.getLogger("apprise").disabled = True  # It would show an address that it refuses.
    services = apprise.Apprise()
    return services, [
        number for number, address in enumerate(settings.notify, 1) if not services.add(address)
    ]
