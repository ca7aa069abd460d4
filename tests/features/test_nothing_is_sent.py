"""No process of a run reaches for another host. Each attempt is refused and recorded inside the process."""

import os
import socket
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from helpers import COMMAND, wait_until
from servers import answers, assert_closed_to_strangers, loopback_only, running
from small_siglip import write_siglip

ATTEMPTS = """
import contextlib, ctypes, socket, sys
address = "127.0.0.2", int(sys.argv[1])
with contextlib.suppress(OSError):
    socket.socket().connect(address)
with contextlib.suppress(OSError):
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"", address)
ctypes.CDLL(None).getaddrinfo(b"127.0.0.2", None, None, ctypes.byref(ctypes.c_void_p()))
"""


def test_the_watch_refuses_and_records_attempts_from_python_and_from_native_code(tmp_path):
    with socket.create_server(("127.0.0.2", 0)) as server:  # Our own, in place of another host.
        environment, refused = loopback_only(tmp_path)
        command = [sys.executable, "-c", ATTEMPTS, str(server.getsockname()[1])]
        subprocess.run(command, env=environment, check=True)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert refused() == ["connect 127.0.0.2", "sendto 127.0.0.2", "getaddrinfo 127.0.0.2"]


def test_a_worker_of_the_users_own_starts_no_telemetry_of_onnx_runtime(tmp_path):
    """Such a worker inherits nothing from a run, and only imports our modules."""
    environment, refused = loopback_only(tmp_path)
    (home := tmp_path / "home").mkdir()
    code = "import tagprop.features.encoders.fast.networks"
    subprocess.run([sys.executable, "-c", code], env=environment | {"HOME": str(home)}, check=True)
    assert not refused() and not list(home.rglob("*"))


def temporary_server(run):
    """Its address, once it answers."""
    assert run.poll() is None
    for child in run.children():
        with suppress(psutil.Error):
            if "prefect.server.api.server:create_app" in (words := child.cmdline()):
                api = f"http://127.0.0.1:{words[words.index('--port') + 1]}/api"
                return answers(f"{api}/health") and api
    return None


@pytest.mark.slow
def test_a_whole_run_reaches_no_other_host_and_its_temporary_server_admits_no_stranger(collection, tmp_path):
    environment, refused = loopback_only(tmp_path)
    (home := tmp_path / "home").mkdir()
    # The libraries keep quiet where they find the variables of a CI service, so the run inherits none.
    environment |= {"HOME": str(home), "PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1"}
    command = ["env", "-i", *(f"{name}={value}" for name, value in environment.items()), *COMMAND]
    options = ["--descriptors", f"fast:{write_siglip(tmp_path / 'small')}", "--workers", 1]
    options += ["--export", tmp_path / "proposals.csv"]
    with running([*command, *collection.arguments(), *options], tmp_path / "log") as run:
        assert_closed_to_strangers(wait_until(lambda: temporary_server(run), pause=0.2))
        assert run.wait(600) == 0, (tmp_path / "log").read_text()
    search = [*command, "search", "--text", "boat", "--top", "1", "--store", collection.store]
    assert ".jpg" in subprocess.check_output(search, text=True)
    assert not refused()
    assert not list(home.rglob("Microsoft"))  # Where ONNX Runtime keeps its id of the device.
