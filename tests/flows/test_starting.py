"""Which runs are flows, and that none fails on Prefect's temporary server."""

import os
import subprocess
import sys

import psutil
import pytest

from helpers import COMMAND, cli, wait_until
from servers import running

FLAGS = ["--descriptors", "gist,rgb", "--neighbours", 10, "--workers", 1]
GOES_ON = "Prefect's temporary server is not available"


def test_a_night_with_one_new_photo_loads_no_prefect_and_starts_no_dask(collection, tmp_path):
    collection.run()
    collection.add(109, tagged=False)
    code = "import sys; from tagprop_flows.cli import app; app(sys.argv[1:], standalone_mode=False); "
    code += "sys.exit('prefect' in sys.modules)"
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    command = [sys.executable, "-c", code, *collection.arguments()]
    result = subprocess.run(
        command, env=environment, cwd=tmp_path, check=True, capture_output=True, text=True
    )
    assert "Warning" not in result.stderr
    record = collection.stored.status()["last_run"]
    assert (record["outcome"], record["described"], record["links"]) == ("published", 1, {})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("home/profiles.toml", 'active = "own"\n[profiles.own]\nPREFECT_API_URL = "{}"'),
        ("prefect.toml", 'api.url = "{}"'),
        ("pyproject.toml", '[tool.prefect]\napi.url = "{}"'),
        (".env", "PREFECT_API_URL={}"),
    ],
)
@pytest.mark.slow
def test_a_server_is_found_wherever_prefect_reads_its_address(tmp_path, name, text):
    (tmp_path / "home").mkdir()
    (tmp_path / name).write_text(text.format("http://127.0.0.1:4200/api"))  # No request is made.
    code = "from tagprop_flows.starting import _has_configured_server as has; assert has()"
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "home")}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=tmp_path, check=True)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["a time-out", "a damaged database"])
def test_a_run_goes_on_where_the_temporary_server_does_not_start(collection, tmp_path, fault):
    environment = {"PREFECT_HOME": str(tmp_path)}
    if fault == "a time-out":
        environment["PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS"] = "0"
    else:
        (tmp_path / "prefect.db").write_bytes(b"not a database" * 1000)
    result = cli(*collection.arguments(), *FLAGS, env=environment)
    assert [GOES_ON in line for line in result.stderr.splitlines() if "server" in line] == [True]
    assert [run["outcome"] for run in collection.stored.status()["runs"]] == ["published"]


@pytest.mark.slow
def test_a_run_goes_on_where_the_temporary_server_dies(collection, tmp_path):
    environment = {"PREFECT_HOME": str(tmp_path), "PREFECT_CLIENT_MAX_RETRIES": "0"}
    with running([*COMMAND, *collection.arguments(), *FLAGS], log := tmp_path / "log", environment) as run:
        wait_until(lambda: "Reading the photos" in log.read_text())
        [server] = [child for child in psutil.Process(run.pid).children() if "uvicorn" in child.cmdline()]
        server.kill()
        assert run.wait(300) == 0, log.read_text()
    assert GOES_ON in log.read_text() and "Traceback" not in log.read_text()
    assert [run["outcome"] for run in collection.stored.status()["runs"]] == ["published"]
