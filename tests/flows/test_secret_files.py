import os
import stat

import pytest

from tagprop_flows.secret_files import read_or_create_secret, read_secret


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_secret_is_generated_once_and_only_its_owner_can_read_it(tmp_path):
    path = tmp_path / "secrets/server"
    assert read_secret(path) is None
    umask = os.umask(0)
    try:
        secret = read_or_create_secret(path, "name:")
    finally:
        os.umask(umask)
    assert (mode(path), mode(path.parent)) == (0o600, 0o700)
    assert secret.startswith("name:") and len(secret) > 40
    assert read_secret(path) == read_or_create_secret(path) == path.read_text().strip() == secret
    assert read_or_create_secret(tmp_path / "secrets/other", "name:") != secret


@pytest.mark.parametrize(("content", "permissions"), [(b"known", 0o640), (b"\n", 0o600), (b"\xff", 0o600)])
def test_an_exposed_or_damaged_secret_is_replaced(tmp_path, content, permissions):
    path = tmp_path / "server"
    path.write_bytes(content)
    path.chmod(permissions)
    assert read_secret(path) is None
    assert len(read_or_create_secret(path)) > 40 and mode(path) == 0o600
