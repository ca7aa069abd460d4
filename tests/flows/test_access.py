"""Who can use the Prefect servers that we start, and which servers are sent our secrets."""

import os
import subprocess
import sys

import httpx
import psutil
import pytest

from servers import assert_closed_to_strangers, prefect_secret_file

FLOWS_SECRETS = """
import prefect.settings  # Before our flows, as a user's program may import it.
import tagprop_flows.tagging
settings = prefect.settings.get_current_settings()
for secret in settings.api.auth_string, settings.server.api.auth_string:
    print(secret.get_secret_value() if secret else "none")
"""


@pytest.fixture
def access(tmp_path, monkeypatch):
    """Our module, with a Prefect that has no settings but a home."""
    from prefect.context import refresh_global_settings_context

    from tagprop_flows import access

    clean = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", clean | {"PREFECT_HOME": str(tmp_path)})
        refresh_global_settings_context()
        yield access
    refresh_global_settings_context()


def secrets_after(prepare, **environment):
    """The secrets of Prefect's client and server, in a process that starts with only this environment."""
    from prefect.context import refresh_global_settings_context
    from prefect.settings import get_current_settings

    home = os.environ["PREFECT_HOME"]
    os.environ.clear()
    os.environ.update(environment, PREFECT_HOME=home)
    refresh_global_settings_context()
    prepare()
    settings = get_current_settings()
    return [
        secret and secret.get_secret_value()
        for secret in (settings.api.auth_string, settings.server.api.auth_string)
    ]


def test_each_temporary_server_has_a_new_secret_that_is_not_stored(access, tmp_path):
    (client, server), (other, _) = (secrets_after(access.prepare_access) for _ in range(2))
    assert client == server != other and len(server) > 40
    assert not (tmp_path / "tagprop").exists()


def test_a_stored_secret_goes_only_to_the_server_that_it_was_made_for(access):
    def start():
        access.protect_server("http://127.0.0.1:4200/api")

    client, secret = secrets_after(start)
    assert [client, secret] == secrets_after(start) == [secret, secret]
    # These addresses are only looked up in our folder of secrets. No request is made.
    for address, expected in {
        "http://127.0.0.1:4200/api": secret,
        "http://localhost:4200/api": secret,
        "http://127.0.0.1:4201/api": None,
        "https://prefect.example:4200/api": None,
    }.items():
        assert secrets_after(access.prepare_access, PREFECT_API_URL=address) == [expected, None]


@pytest.mark.parametrize("name", ["PREFECT_API_AUTH_STRING", "PREFECT_SERVER_API_AUTH_STRING"])
def test_the_users_own_secret_wins(access, tmp_path, name):
    for prepare in access.prepare_access, lambda: access.protect_server("http://127.0.0.1:4200/api"):
        assert secrets_after(prepare, **{name: "me:mine"}) == ["me:mine", "me:mine"]
    assert not (tmp_path / "tagprop").exists()


@pytest.mark.slow
def test_our_server_needs_its_secret_which_is_on_no_command_line(prefect_api):
    assert_closed_to_strangers(prefect_api["PREFECT_API_URL"])
    user, password = prefect_secret_file(prefect_api).read_text().strip().split(":")
    assert httpx.post(f"{prefect_api['PREFECT_API_URL']}/flows/count", auth=(user, password)).is_success
    commands = [" ".join(child.cmdline()) for child in psutil.Process().children()]
    assert any("prefect_server" in command for command in commands) and password not in str(commands)


@pytest.mark.slow
def test_a_program_that_imports_prefect_first_is_protected_too(tmp_path):
    environment = os.environ | {"PREFECT_HOME": str(tmp_path)}
    client, server = subprocess.check_output([sys.executable, "-c", FLOWS_SECRETS], env=environment).split()
    assert client == server != b"none"
