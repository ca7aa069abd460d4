"""The secrets of the Prefect servers that we start. Whoever can use such a server can run code.

Prefect takes a secret from its settings, so each function here puts it into this process's environment, which
other users cannot read, and which the processes that we start inherit.
"""

import os
import secrets
from pathlib import Path
from urllib.parse import urlsplit

from prefect.context import refresh_global_settings_context
from prefect.settings import get_current_settings
from pydantic import SecretStr

from .secret_files import read_or_create_secret, read_secret

_SERVER_SECRET, _CLIENT_SECRET = "PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING"
# Prefect's secrets have the form user:password. The user's name tells a secret of ours, which a parent
# process may have handed down for another server, from one that the user chose.
_GENERATED = "tagprop-generated:"


def secret_file(api: str) -> Path:
    """Each address has its own secret, so a secret is never sent to a server that we did not start."""
    host_and_port = urlsplit(api).netloc.rpartition("@")[2].replace("localhost:", "127.0.0.1:")
    return get_current_settings().home / "tagprop" / f"{host_and_port.replace(':', '-')}.secret"


def chosen_secret() -> str | None:
    """The secret that the user gave to Prefect, for its server or else for its clients."""
    settings = get_current_settings()
    return _if_chosen(settings.server.api.auth_string) or _if_chosen(settings.api.auth_string)


def protect_server(api: str) -> None:
    """Set the secret of the server that is about to start at this address. It outlasts restarts."""
    secret = chosen_secret() or read_or_create_secret(secret_file(api), _GENERATED)
    _set_in_environment({_SERVER_SECRET: secret, _CLIENT_SECRET: secret})


def prepare_access() -> None:
    """Make flows ready for the configured server, or else for the temporary one that Prefect starts."""
    settings = get_current_settings()
    if not settings.api.url:
        # The temporary server has no page, and only this process uses it, so its secret is not stored.
        secret = chosen_secret() or _GENERATED + secrets.token_hex(24)
        _set_in_environment({_SERVER_SECRET: secret, _CLIENT_SECRET: secret})
    elif not _if_chosen(settings.api.auth_string) and (stored := read_secret(secret_file(settings.api.url))):
        _set_in_environment({_CLIENT_SECRET: stored})


def _if_chosen(setting: SecretStr | None) -> str | None:
    secret = setting.get_secret_value() if setting else ""
    return secret if secret and not secret.startswith(_GENERATED) else None


def _set_in_environment(values: dict[str, str]) -> None:
    os.environ.update(values)
    refresh_global_settings_context()  # Prefect has read its settings already, when it was imported.
