"""Notices to the addresses that the user has set, through Apprise. The addresses are secrets."""

import socket
from typing import Any

from tagprop.errors import InputError, RunError
from tagprop.settings import Settings
from tagprop.store.locations import printable


def check_addresses(settings: Settings) -> None:
    if settings.notify:
        _services(settings)


def send_notice(settings: Settings, title: str, text: str, is_bad: bool) -> None:
    if not settings.notify:
        return
    body = printable(f"{text}\n\nStore: {settings.store}\nMachine: {socket.gethostname()}")
    kind = "failure" if is_bad else "success"
    if not _services(settings).notify(body, f"TagProp: {title}", kind, body_format="text"):
        raise RunError("A notice could not be sent. Check `notify`, with `tagprop health --test-notice`.")


def _services(settings: Settings) -> Any:
    import apprise  # It loads a module for each of its services.

    services = apprise.Apprise()
    for number, address in enumerate(settings.notify, 1):
        if not services.add(address):
            raise InputError(
                f"Address {number} of `notify` is not one that Apprise knows, such as ntfys://host/topic, "
                "mailtos://user:password@host or, for a webhook, jsons://host/path."
            )
    return services
