"""URLs that name a host, a user or an account."""

import sys

import pytest

from helpers import sidecar, tags_in, wait_until
from servers import free_ports, running
from tagprop import InputError, Settings
from tagprop.store.locations import Location


def test_images_and_their_sidecars_on_an_ftp_server(collection, tmp_path):
    (collection.images / "000.jpg.xmp").write_bytes(sidecar(dc=["sea"]))
    [port] = free_ports(1)
    command = [sys.executable, "-m", "pyftpdlib", "-i", "127.0.0.1", "-p", port, "-d", tmp_path]
    with running(command, tmp_path / "ftp.log"):
        wait_until(lambda: "starting FTP" in (tmp_path / "ftp.log").read_text())
        url = f"ftp://anonymous@127.0.0.1:{port}/images"
        assert (Location(url) / "000.jpg").read() == (collection.images / "000.jpg").read_bytes()
        assert tags_in(url) == tags_in(collection.images)


def test_an_azure_container_is_no_credential_but_a_password_is():
    url = "abfss://photos@account.dfs.core.windows.net/2019"
    assert Settings.load(images=url).images == url
    for secret in ("sftp://ann:1234@host/a", "https://token@host/a"):
        with pytest.raises(InputError, match="credentials"):
            Settings.load(images=secret)
