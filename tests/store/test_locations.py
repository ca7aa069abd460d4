"""URLs that name a host, a user or an account, and a network that loses a reply."""

import os
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import suppress
from select import select

import pytest

from helpers import sidecar, tags_in, wait_until
from servers import free_ports, running
from tagprop import InputError, Settings
from tagprop.store.files.locations import Location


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


@pytest.mark.slow
def test_a_claim_whose_reply_was_lost_knows_its_own_write(s3, bucket):
    lost, port = [], int(s3["AWS_ENDPOINT_URL"].rpartition(":")[2])

    class LosingTheFirstSuccess(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                other_end = {self.request: server, server: self.request}
                while data := (end := select(list(other_end), [], [])[0][0]).recv(65536):
                    if b"HTTP/1.1 200" in data and not lost:
                        lost.append(data)
                        return
                    other_end[end].sendall(data)

    code = f"""from tagprop.store.files.locations import Location
print([Location("{bucket}/version").claim("manifest", data) for data in (b"ours", b"a rival's")])"""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), LosingTheFirstSuccess) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        environment = os.environ | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.server_address[1]}"}
        try:
            printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        finally:
            relay.shutdown()
    assert lost and printed == "[True, False]\n"
